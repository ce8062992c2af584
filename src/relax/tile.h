// Passes over a tile on the host, before and after the iterations. All collective.
#pragma once

#include "relax/layout.h"

// Threads run the statement for each `index` of the `rows` of the `tile`, which have `length`
// nodes.
#define AIRY_RELAX_PRAGMA(text) _Pragma(#text)
// NOLINTBEGIN(bugprone-macro-parentheses): clauses of a pragma
#define EACH_TILE_ROW(job, clauses)                                                                    \
  airy_relax_box tile = airy_relax_tile((job)->level);                                                 \
  const int64_t length = airy_relax_box_side(&tile, AIRY_RELAX_X),                                     \
                rows = airy_relax_box_rows(&tile);                                                     \
  AIRY_RELAX_PRAGMA(omp parallel for num_threads((job)->threads) if (rows * length > 1 << 14) clauses) \
  for (int64_t index = 0; index < rows; index++)
// NOLINTEND(bugprone-macro-parentheses)

static inline int64_t airy_relax_tile_place(const airy_relax_job *job, const airy_relax_box *tile,
                                            int64_t index) {
  airy_relax_row row = airy_relax_box_row(tile, index);
  return airy_relax_node(job->level, 0, row.y, row.z);
}

#define EACH_FIXED(free, length, x)                                        \
  for (int64_t x = airy_relax_next_fixed(free, 0, length); (x) < (length); \
       (x) = airy_relax_next_fixed(free, (x) + 1, length))

// Which nodes of an array of potentials are free.
typedef enum {
  AIRY_RELAX_FREE_AS_MARKED,
  AIRY_RELAX_FREE_IF_ZERO,
  AIRY_RELAX_FREE_IF_NAN
} airy_relax_free_rule;

bool airy_relax_on_dirichlet_edge(const airy_relax_grid *grid, int axis, int64_t i);

// Marks them, and fixes the Dirichlet edges.
void airy_relax_mark_free(airy_relax_job *job, airy_relax_free_rule rule);

// NaN on a Dirichlet edge becomes 0, and at another fixed node is refused. Agrees on failure.
int airy_relax_check_fixed(airy_relax_job *job, const char *name, airy_err *err);

// Once the free nodes and k are loaded: turns k into resistivities, or drops it if it is uniform.
void airy_relax_settle_links(airy_relax_job *job);

// Once the source is loaded. With no fixed node it must be balanced. Agrees on failure.
int airy_relax_settle_source(airy_relax_job *job, const char *name, airy_err *err);

// Collective. Takes in the k of this rank's cut links, of which low is above high if it has none.
void airy_relax_widen_contrast(airy_relax_job *job, airy_relax_range k);

// Not collective. Of the host's potential on the tile; low is above high if there is no node.
airy_relax_range airy_relax_tile_span(const airy_relax_job *job, bool fixed_only);

// Of all the tiles' spans, and of the walls that cut links.
airy_relax_range airy_relax_join_spans(const airy_relax_job *job, airy_relax_range tile);

// Of the fixed nodes and the walls.
airy_relax_range airy_relax_fixed_span(const airy_relax_job *job);

// The volume-weighted mean of an array, and if asked, that of its size.
double airy_relax_mean(const airy_relax_job *job, const double *values, double *mean_size);

// "x = 3, y = 4", from a node's place in a file of the whole grid.
airy_phrase airy_relax_show_node(const airy_relax_grid *grid, int64_t index);
