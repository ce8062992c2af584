#include "relax/surfaces/cuts.h"

#include <stdlib.h>

void airy_relax_cut_list_free(airy_relax_cut_list *list) {
  airy_buffer_free(&list->cuts);
  airy_buffer_free(&list->gaps);
}

static int check_room(const airy_relax_job *job, int64_t bytes, airy_err *err) {
  if (bytes <= job->spare_bytes) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "the surfaces need %s of memory or more, but the grid leaves %s; allow more "
                 "--memory, or use more ranks",
                 airy_text_bytes(bytes).text, airy_text_bytes(job->spare_bytes).text);
}

int airy_relax_cut_list_take(const airy_relax_job *job, airy_relax_cut_list *list,
                             airy_relax_cut_list *from, airy_err *err) {
  int rc;
  TRY(check_room(job, list->cuts.used + list->gaps.used + from->cuts.used + from->gaps.used, err));
  TRY(airy_buffer_append(&list->cuts, from->cuts.at, from->cuts.used, err));
  TRY(airy_buffer_append(&list->gaps, from->gaps.at, from->gaps.used, err));
  from->cuts.used = from->gaps.used = 0;
done:
  return rc;
}

airy_relax_box airy_relax_cut_box(const airy_relax_level *level) {
  return airy_relax_with_ghosts(level, 1);
}

double airy_relax_stretch_link(const airy_relax_level *level, const int64_t node[3], int side,
                               double k, double from, double to) {
  double g[AIRY_RELAX_SIDES];
  airy_relax_cell_links_double(level, node[0], node[1], node[2], g);
  double link = g[side] * (k * level->conductance) / (to - from);
  int axis = side / 2;
  if (!level->axis[axis].radial) return link;
  double radius = (double)node[axis], outward = side % 2 ? 1 : -1; // rings widen along it
  return link * ((radius + outward * (from + to) / 2) / (radius + outward / 2));
}

airy_relax_cut airy_relax_cut_of(const airy_relax_level *level, const int64_t node[3], int side,
                                 double k, double share) {
  share = fmax(share, airy_relax_touch);
  airy_relax_cut cut = {.at = airy_relax_node(level, node[0], node[1], node[2]),
                        .g = airy_relax_stretch_link(level, node, side, k, 0, share),
                        .share = (float)share,
                        .side = (uint16_t)side};
  // About the axis, u rises as the square of the radius.
  if (level->axis[side / 2].radial && !node[side / 2])
    cut.g /= fmax(share * share, airy_relax_touch);
  return cut;
}

// Marks the cut nodes as such, and finds where each row's will start.
static int count_nodes(airy_relax_job *job, const airy_relax_cut *cuts, int64_t count,
                       airy_err *err) {
  int rc;
  int64_t rows = airy_relax_stored_rows(job->level), pitch = airy_relax_pitch(job->level);
  ALLOC(&job->pool, job->cuts.rows, rows + 1);
  for (int64_t i = 0; i < count; i++) {
    uint8_t *mark = &job->free[cuts[i].at];
    if (!(*mark & AIRY_RELAX_IS_CUT)) job->cuts.rows[cuts[i].at / pitch + 1]++;
    *mark |= AIRY_RELAX_IS_CUT;
  }
  for (int64_t row = 0; row < rows; row++) job->cuts.rows[row + 1] += job->cuts.rows[row];
  job->cuts.count = job->cuts.rows[rows];
done:
  return rc;
}

// Each starts with the links of a node that is not cut.
static void list_row(airy_relax_job *job, airy_relax_row row) {
  const airy_relax_level *level = job->level;
  int64_t at = airy_relax_node(level, 0, row.y, row.z), step[AIRY_RELAX_SIDES];
  const int64_t *start = job->cuts.rows + at / airy_relax_pitch(level);
  airy_relax_cut_node *node = job->cuts.nodes + start[0], *end = job->cuts.nodes + start[1];
  for (int x = 0; node < end; x++) {
    if (!(job->free[at + x] & AIRY_RELAX_IS_CUT)) continue;
    *node = (airy_relax_cut_node){.share = {1, 1, 1, 1, 1, 1}, .x = x};
    airy_relax_cell_links_double(level, x, row.y, row.z, node->g);
    if (job->resistivity) {
      airy_relax_steps(level, x, row.y, row.z, step);
      airy_relax_weigh_links((int)level->flat, level->conductance, job->resistivity + at + x, step,
                             node->g);
    }
    node++;
  }
}

static int list_nodes(airy_relax_job *job, const airy_relax_cut_list *list, airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_cut *cuts = (const airy_relax_cut *)list->cuts.at;
  int64_t count = list->cuts.used / (int64_t)sizeof *cuts;
  if (!count) goto done;
  TRY(count_nodes(job, cuts, count, err));
  TRY(check_room(
      job, list->cuts.used + 2 * list->gaps.used + airy_relax_bytes(job, AIRY_RELAX_CUT_NODES),
      err));
  ALLOC(&job->pool, job->cuts.nodes, job->cuts.count);
  airy_relax_box box = airy_relax_cut_box(job->level);
#pragma omp parallel for num_threads(job->threads)
  for (int64_t i = 0; i < airy_relax_box_rows(&box); i++)
    list_row(job, airy_relax_box_row(&box, i));
  for (const airy_relax_cut *cut = cuts; cut < cuts + count; cut++) {
    int64_t index = airy_relax_cut_node_at(job, cut->at) - job->cuts.nodes;
    airy_relax_cut_node *node = &job->cuts.nodes[index];
    node->g[cut->side] = cut->g;
    node->share[cut->side] = cut->share;
    node->wall[cut->side] = cut->wall;
  }
done:
  return rc;
}

// By node, side and conductor.
static int compare_places(const void *left, const void *right) {
  const airy_relax_gap *a = left, *b = right;
  if (a->at != b->at) return AIRY_ORDER(a->at, b->at);
  if (a->side != b->side) return AIRY_ORDER(a->side, b->side);
  return AIRY_ORDER(a->own, b->own);
}

// Threads find them in any order, and the first at a place must always be the same.
static int compare_gaps(const void *left, const void *right) {
  const airy_relax_gap *a = left, *b = right;
  int order = compare_places(a, b);
  if (order) return order;
  return a->other != b->other ? AIRY_ORDER(a->other, b->other) : AIRY_ORDER(a->share, b->share);
}

static int list_gaps(airy_relax_job *job, const airy_relax_cut_list *list, airy_err *err) {
  int rc = AIRY_OK;
  job->cuts.gap_count = list->gaps.used / (int64_t)sizeof *job->cuts.gaps;
  if (!job->cuts.gap_count) goto done;
  COPY(&job->pool, job->cuts.gaps, list->gaps.at, job->cuts.gap_count);
  qsort(job->cuts.gaps, job->cuts.gap_count, sizeof *job->cuts.gaps, compare_gaps);
done:
  return rc;
}

static int64_t count_walls(const airy_relax_cuts *cuts) {
  int64_t walls = 0;
  for (int64_t i = 0; i < cuts->count; i++)
    for (int side = 0; side < AIRY_RELAX_SIDES; side++) walls += cuts->nodes[i].wall[side] != 0;
  return walls;
}

int airy_relax_settle_cuts(airy_relax_job *job, airy_relax_cut_list *list, airy_err *err) {
  int rc = list_nodes(job, list, err);
  if (!rc) rc = list_gaps(job, list, err);
  airy_relax_cut_list_free(list);
  TRY(airy_agree(job->comm, rc, err));
  int64_t counts[] = {job->cuts.count, job->cuts.gap_count, count_walls(&job->cuts)};
  airy_comm_sum_integers(job->comm, counts, COUNT_OF(counts));
  job->cuts.any_nodes = counts[0] > 0;
  job->cuts.any_gaps = counts[1] > 0;
  job->any_fixed |= counts[2] > 0;
done:
  return rc;
}

const airy_relax_gap *airy_relax_gap_at(const airy_relax_job *job, int64_t at, int side) {
  const airy_relax_gap *gaps = job->cuts.gaps;
  airy_relax_gap key = {.at = at, .own = job->electrode[at], .side = side};
  const airy_relax_gap *gap = bsearch(&key, gaps, job->cuts.gap_count, sizeof key, compare_places);
  while (gap && gap > gaps && !compare_places(gap - 1, &key)) gap--;
  return gap;
}
