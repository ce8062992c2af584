// The jobs whose numbers differ from those of airy 0.1.0, and whose files of then must not be
// continued.
#pragma once

#include "integrate/command/reduction.h"

// Of a job that has been read. `corrections_changed` is true if the marks or masks of a dark, a
// flat or a lone image of variances left out a pixel.
void airy_integrate_note_changes(const airy_integrate_reduction *reduction,
                                 bool corrections_changed, airy_inputs *inputs);
