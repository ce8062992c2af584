// Surfaces that lie between nodes.
//
// Where a link from a free node meets an electrode at the share t of its length, it ends there,
// and conducts 1/t times as well. Only the node's leak changes, so the matrix stays symmetric. A
// link along or across a material's surface has a k of its own. The nodes of such links are listed,
// and the kernels redo those after each row.
#pragma once

#include "core/buffer.h"
#include "relax/layout.h"

// A surface so many cells from a node passes through it, and two so near each other touch.
static const double airy_relax_touch = 1e-6;

// One side of a free node.
typedef struct {
  int64_t at;
  double g;
  float share;
  uint16_t wall, side;
} airy_relax_cut;

// What has been found so far, in any order. Starts zeroed.
typedef struct {
  airy_buffer cuts, gaps;
} airy_relax_cut_list;

void airy_relax_cut_list_free(airy_relax_cut_list *list);

// Moves all of `from` to the end of `list`. AIRY_EINPUT if the job has no memory for so many.
int airy_relax_cut_list_take(const airy_relax_job *job, airy_relax_cut_list *list,
                             airy_relax_cut_list *from, airy_err *err);

// The nodes whose cuts a rank needs: its tile's, and those of all ghosts that have neighbours.
airy_relax_box airy_relax_cut_box(const airy_relax_level *level);

// The conductance, in the level's units, of the link on this side of a node, between two shares of
// its length.
double airy_relax_stretch_link(const airy_relax_level *level, const int64_t node[3], int side,
                               double k, double from, double to);

// That side of a free node, whose link ends at this share of its length. It has no wall yet.
airy_relax_cut airy_relax_cut_of(const airy_relax_level *level, const int64_t node[3], int side,
                                 double k, double share);

// Collective, and agrees on failure. Makes job->cuts, once the links are settled. Frees the list.
int airy_relax_settle_cuts(airy_relax_job *job, airy_relax_cut_list *list, airy_err *err);

// The node must be marked as cut.
static inline const airy_relax_cut_node *airy_relax_cut_node_at(const airy_relax_job *job,
                                                                int64_t at) {
  int64_t pitch = airy_relax_pitch(job->level);
  return job->cuts.nodes +
         airy_relax_cut_in_row(job->cuts.rows, job->cuts.nodes, at / pitch, (int)(at % pitch));
}

// The gap that the conductor of a fixed node in the tile has on this side, or NULL.
const airy_relax_gap *airy_relax_gap_at(const airy_relax_job *job, int64_t at, int side);

// The first cut node of the row that starts at `at`, or with `later` 1, of the next.
static inline const airy_relax_cut_node *airy_relax_first_cut(const airy_relax_job *job, int64_t at,
                                                              int later) {
  if (!job->cuts.rows) return NULL;
  return job->cuts.nodes + job->cuts.rows[at / airy_relax_pitch(job->level) + later];
}

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration
#define EACH_CUT_NODE(job, at, cut)                                             \
  for (const airy_relax_cut_node *cut = airy_relax_first_cut(job, at, 0),       \
                                 *past_cuts = airy_relax_first_cut(job, at, 1); \
       cut != past_cuts; cut++)
// NOLINTEND(bugprone-macro-parentheses)
