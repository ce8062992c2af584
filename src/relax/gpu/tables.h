// What the GPU's kernels are told of the levels: the table of layers, and each pass over a box.
#pragma once

#include "relax/layout.h"

// It needs the shared header, which the other brings.
#include "gpu/kernels/relax/ops.h"

// The first of the small levels, which take one launch together.
int airy_relax_gpu_tail(const airy_relax_job *job);

int64_t airy_relax_layer_count(const airy_relax_job *job);
void airy_relax_list_layers(const airy_relax_job *job, airy_relax_layer *layers);

// On the level of that index. The box takes whole rows. The caller sets the colour, the target and
// the factor.
airy_relax_op airy_relax_op_on(const airy_relax_job *job, int index, int kind, airy_relax_box box);
