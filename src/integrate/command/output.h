// The output of airy integrate. The partial file is always NeXus, and text is made from it.
#pragma once

#include "integrate/command/reduction.h"

extern const airy_format airy_integrate_format;

int64_t airy_integrate_output_bytes(const airy_integrate_reduction *reduction);

// Rows of AIRY_INTEGRATE_OUT_INTENSITY, AIRY_INTEGRATE_OUT_ERRORS or AIRY_INTEGRATE_OUT_FAULT, from
// a whole NeXus file.
int airy_integrate_read_rows(const airy_integrate_reduction *reduction, hid_t file, int which,
                             int64_t first, int64_t count, void *values, airy_err *err);

int airy_integrate_plot(const void *job, const char *output, const char *png, airy_err *err);
