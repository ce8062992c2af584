// A SIMION .pa-surf file, which says where electrodes' surfaces lie between an array's nodes.
//
// It is little-endian. Eight bytes of signature are followed by chunks: a uint32 length, or all
// ones and then a uint64; a tag of four letters; the data; and four spare bytes. FHDR comes first,
// and holds the version. XOFF, YOFF and ZOFF hold pairs of a uint64 node and a float64 distance.
#pragma once

#include "core/error.h"

enum { AIRY_SIMION_MOST_CHUNKS = 1024 };

typedef struct {
  int axis;
  int64_t node;    // its place in the array
  double distance; // from it up the axis, in cells, from 0 to 1
} airy_simion_surface;

typedef int airy_simion_surface_taker(void *self, const airy_simion_surface *surface,
                                      airy_err *err);

// Passes each surface of an array of so many nodes to `take`, and holds only a few at a time.
int airy_simion_read_surfaces(const char *path, int64_t nodes, airy_simion_surface_taker *take,
                              void *self, airy_err *err);
