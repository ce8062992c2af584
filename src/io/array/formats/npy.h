// The header of NumPy's .npy files, versions 1 to 3.
#pragma once

#include "core/text.h"
#include "io/array/element.h"

enum { AIRY_NPY_MOST_AXES = 5, AIRY_NPY_HEADER_BYTES = 192, AIRY_NPY_MOST_HEADER_BYTES = 1 << 14 };

typedef struct {
  airy_element type;
  bool fortran_order; // the first axis is the fastest
  int rank;
  int64_t shape[AIRY_NPY_MOST_AXES];
  int64_t offset; // of the values
} airy_npy;

// From a file's first bytes: all of them, or at least AIRY_NPY_MOST_HEADER_BYTES. The file's length
// must account for the shape.
int airy_npy_parse(const char *path, const void *start, int64_t file_bytes, airy_npy *npy,
                   airy_err *err);

// Fills the header of a C-ordered array of floats in this machine's byte order. Returns its length.
int airy_npy_header(int float_bytes, int rank, const int64_t *shape,
                    char header[AIRY_NPY_HEADER_BYTES]);
