// Writes a tile of one array into a file, a piece at a time.
#pragma once

#include "relax/command/task.h"

enum { AIRY_RELAX_THE_POTENTIAL = -1 };

// Of a number in a binary output.
int airy_relax_value_bytes(const airy_relax_task *task);

// Into a dataset of the open HDF5 file: all of it, or a layer along its first axis if that is not
// -1. `what` is AIRY_RELAX_THE_POTENTIAL or a component of the field.
int airy_relax_write_dataset(const airy_relax_task *task, const char *name, int64_t layer, int what,
                             airy_err *err);

// Collective, and agrees on failure. The potential, times `factor`, into a file of another format.
int airy_relax_write_plain(const airy_relax_task *task, const char *path, int64_t header_bytes,
                           double factor, airy_err *err);
