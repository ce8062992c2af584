// The image as a FITS or an HDF5 file, and its picture.
#pragma once

#include "dirty/job.h"
#include "run/files/format.h"

extern const airy_format airy_dirty_format;

int airy_dirty_plot(const void *self, const char *output, const char *png, airy_err *err);
