// The points of a sweep. Keys of one axis move together, and the last axis is the fastest.
#pragma once

#include "io/fits.h"
#include "optics/reader.h"

typedef struct {
  const airy_yaml *values; // a list or a range, under the key as it was written
  const char *name, *key;
  int64_t count, stride;
} airy_optics_sweep_key;

// Without a sweep there is one point, and no key.
typedef struct {
  int64_t points;
  int keys;
  airy_optics_sweep_key *key;
} airy_optics_sweep;

int airy_optics_sweep_read(const airy_yaml *root, airy_pool *pool, airy_optics_sweep *sweep,
                           airy_err *err);

// Sets the reader's changes, in its pool.
int airy_optics_sweep_point(const airy_optics_sweep *sweep, int64_t point, airy_optics_reader *r,
                            airy_err *err);

// A key's value at each point: in metres, arcseconds, degrees for a turn, or else as text.
int airy_optics_sweep_column(const airy_optics_sweep *sweep, int index, airy_pool *pool,
                             airy_column *column, airy_err *err);
