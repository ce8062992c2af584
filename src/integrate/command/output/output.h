// The output of airy integrate. The partial file is HDF5. It is the NeXus output itself, unless the
// output is text, or the rows are so long that it holds their parts. Those are made from it.
#pragma once

#include "integrate/command/reduction.h"
#include "integrate/units.h"

extern const airy_format airy_integrate_format;

// Once the scan is read: settles the kind of output, refuses what that cannot hold, and lists its
// files. It may change the set-up's empty value.
int airy_integrate_output_check(airy_integrate_reduction *reduction, const airy_request *request,
                                airy_integrate_setup *setup, airy_err *err);

int64_t airy_integrate_output_bytes(const airy_integrate_reduction *reduction);

int airy_integrate_plot(const void *job, const char *output, const char *png, airy_err *err);
