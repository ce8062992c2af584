// The files that airy relax writes.
#pragma once

#include "io/array/formats/npy.h"
#include "relax/command/task.h"

extern const airy_format airy_relax_format;

// Settles what the output holds, and so the job's units. AIRY_EINPUT if it cannot hold that.
int airy_relax_plan_output(airy_relax_task *task, const airy_relax_config *config, bool numbered,
                           airy_err *err);

// Collective. The same for the fixed values, once they are loaded.
int airy_relax_check_range(const airy_relax_task *task, airy_err *err);

// Adds the files of a family.
int airy_relax_list_targets(airy_relax_task *task, airy_targets *targets, airy_err *err);

// Of an output that is not HDF5. Returns its length.
int airy_relax_plain_header(const airy_relax_task *task, char header[AIRY_NPY_HEADER_BYTES]);

int64_t airy_relax_output_bytes(const airy_relax_task *task);

// The figures of the first unit, from the job or else from its finished output.
airy_relax_result airy_relax_find_result(const airy_relax_task *task);

int airy_relax_plot(const void *job, const char *output, const char *png, airy_err *err);
