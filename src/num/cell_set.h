// A set of cells of an endless 3-D grid. A cell's place is three finite whole numbers.
#pragma once

#include "num/vector_set.h"

// A large hash set misses the cache on every look. So it holds blocks of 4 x 4 x 4 cells, and a
// cell's 27 neighbours take three looks on average.
typedef struct {
  airy_vector_set blocks;
  uint64_t *cells; // a bit for each of a block's
} airy_cell_set;

int airy_cell_set_create(airy_cell_set *set, int64_t most_cells, airy_pool *pool, airy_err *err);

void airy_cell_set_add(airy_cell_set *set, const double cell[3]);

// Whether it holds this cell, or one that shares a corner with it.
bool airy_cell_set_touches(const airy_cell_set *set, const double cell[3]);
