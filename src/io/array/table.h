// All array formats, and how an input's name and first bytes choose among them.
#pragma once

#include "io/array/format.h"

extern const airy_array_format airy_memory_format, airy_npy_format, airy_tiff_format,
    airy_fits_format, airy_fit2d_mask_format, airy_edf_format, airy_cbf_format, airy_hdf5_format;

// In the order in which they are tried. Ends with NULL.
extern const airy_array_format *const airy_array_formats[];

// Reads the start of an open source into `head`, which must outlast it. *format is NULL if none
// knows it.
int airy_array_source_recognise(airy_array_source *source, char head[AIRY_ARRAY_HEAD_BYTES + 1],
                                const airy_array_format **format, airy_err *err);

// "FILE is of an unknown format, expected ...", as AIRY_EINPUT.
int airy_array_refuse_unknown(const char *path, airy_err *err);

// Splits FILE::/dataset or FILE:/dataset, unless a file has that whole name. *dataset points into
// the name, or is NULL.
int airy_array_split_name(const char *name, airy_pool *pool, const char **path,
                          const char **dataset, airy_err *err);

// Refuses a dataset's name for a format that has none.
int airy_array_check_dataset(const airy_array_format *format, const char *path, const char *dataset,
                             airy_err *err);
