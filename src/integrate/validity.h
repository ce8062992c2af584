// Which raw values are valid, by their type, their detector and the user's options.
#pragma once

#include "gpu/kernels/integrate/shared.h"
#include "integrate/model.h"
#include "io/array/marks.h"

// Of a dark or a flat.
airy_integrate_valid_values airy_integrate_valid_in_image(airy_element type, airy_marks marks);

// Also leaves out the set-up's dummy and saturation. The model's detector adds to the marks, here
// and below.
airy_integrate_valid_values airy_integrate_valid_in_frame(const airy_integrate_model *model,
                                                          airy_element type, airy_marks marks);

// Also leaves out negative values.
airy_integrate_valid_values airy_integrate_valid_in_variances(const airy_integrate_model *model,
                                                              airy_element type, airy_marks marks);
