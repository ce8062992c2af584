// A SOURCE gives a number for each frame: a monitor, a motor's position or an angle. It is a
// number, FILE::NAME for an HDF5 dataset or a table's column, an array of the library's caller, or
// else a key of the frames' own files.
#pragma once

#include "integrate/command/images.h"

// The input frames, and those of them that the job takes.
typedef struct {
  const airy_integrate_images *images;
  const char *const *names;
  int64_t name_count;
  bool skips_bad;
  int64_t total, first, step, count;
} airy_integrate_selection;

bool airy_integrate_source_is_key(const airy_inputs *inputs, const char *source);

// Gives values[selection->count] in the pool, and NaN where a bad frame has none. The option is for
// messages. Collective, in lockstep.
int airy_integrate_source_read(const airy_integrate_selection *selection, const char *option,
                               const char *source, airy_pool *pool, const double **values,
                               airy_err *err);
