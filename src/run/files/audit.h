// Reads stored results back for their checksum. A format names the places that hold a unit, and
// their bytes count as one stream. Main thread only.
#pragma once

#include "io/hdf5/h5.h"

// Starts zeroed, and keeps its last file open.
typedef struct {
  // Of the stream that is under way.
  int share, shares; // this rank reads only its share, and the ranks' sums add up
  int64_t known;     // bytes at its start that are not read, as their sum is known
  int64_t position;
  uint64_t sum;

  airy_pool pool;
  char *buffer;
  const char *path;
  int fd;
  airy_h5_scope scope;
  hid_t file;
} airy_audit;

void airy_audit_start(airy_audit *audit, int share, int shares, int64_t known);
void airy_audit_close(airy_audit *audit);

// Paths are borrowed. These give AIRY_EINPUT for what cannot be read.
int airy_audit_bytes(airy_audit *audit, const char *path, int64_t offset, int64_t bytes,
                     airy_err *err);

// Bytes that are not stored count as zeros.
static inline void airy_audit_skip(airy_audit *audit, int64_t bytes) { audit->position += bytes; }

// A box of an HDF5 dataset, in its stored type. It has all of the axes after the first `axes`.
int airy_audit_box(airy_audit *audit, const char *path, const char *name, int axes,
                   const int64_t *start, const int64_t *count, airy_err *err);

// Every attribute and dataset of an HDF5 file but for those that units fill, whose names are given
// without a leading slash, and end with NULL.
int airy_audit_h5_header(airy_audit *audit, const char *path, const char *const *filled,
                         airy_err *err);
