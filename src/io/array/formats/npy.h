// NumPy's .npy files, versions 1 to 3. Reading goes through airy_npy_format.
#pragma once

#include <stdint.h>

enum { AIRY_NPY_HEADER_BYTES = 192 };

// Fills the header of a C-ordered array of floats in this machine's byte order. Returns its length.
int airy_npy_header(int float_bytes, int rank, const int64_t *shape,
                    char header[AIRY_NPY_HEADER_BYTES]);
