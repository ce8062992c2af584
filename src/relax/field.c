// Minus the gradient, by differences to the next nodes or to the surfaces before them.
#include "relax/derived.h"
#include "relax/surfaces/cuts.h"
#include "relax/tile.h"

// The way from a node to one side.
typedef struct {
  double rise;  // of the potential
  double share; // of a link that it rises over, or 0 if there is no such way
} arm;

// Past an edge that is not periodic there is no neighbour, and the step is 0.
static void neighbours(const airy_relax_level_axis *axis, int64_t i, int64_t step[2]) {
  airy_relax_axis_steps(axis, i, step);
  if (axis->periodic) return;
  if (i == 0) step[0] = 0;
  if (i == axis->nodes - 1) step[1] = 0;
}

static arm arm_of_free(const airy_relax_job *job, int64_t at, int side, int64_t step) {
  const double *u = job->potential + at;
  if (!(job->free[at] & AIRY_RELAX_IS_CUT)) return (arm){.rise = u[step] - *u, .share = 1};
  const airy_relax_cut_node *cut = airy_relax_cut_node_at(job, at);
  double end = cut->wall[side] ? job->walls[cut->wall[side]] : u[step];
  return (arm){.rise = end - *u, .share = cut->share[side]};
}

// The last node within an electrode takes the slope outside the surface, over a whole link.
static arm arm_of_fixed(const airy_relax_job *job, int64_t at, int side, int64_t step) {
  const airy_relax_gap *gap = job->cuts.gap_count ? airy_relax_gap_at(job, at, side) : NULL;
  if (gap)
    return (arm){.rise = (job->walls[gap->other] - job->walls[gap->own]) / gap->share, .share = 1};
  if (!job->free[at + step]) return (arm){0};
  double rise = job->potential[at + step] - job->potential[at];
  if (!(job->free[at + step] & AIRY_RELAX_IS_CUT)) return (arm){.rise = rise, .share = 1};
  const airy_relax_cut_node *cut = airy_relax_cut_node_at(job, at + step);
  int wall = cut->wall[side ^ 1];
  if (wall && wall != job->electrode[at]) return (arm){0}; // another lies between
  return (arm){.rise = rise / cut->share[side ^ 1], .share = 1};
}

// The slope of the parabola through the node and both ends, for a spacing of 1.
static double fall_between(arm low, arm high) {
  if (!low.share || !high.share) return low.rise - high.rise;
  return (low.rise / low.share * high.share - high.rise / high.share * low.share) /
         (low.share + high.share);
}

static double fall_at(const airy_relax_job *job, int64_t at, int axis, const int64_t step[2]) {
  int low = 2 * axis, high = low + 1;
  if (!job->free[at])
    return fall_between(arm_of_fixed(job, at, low, step[0]), arm_of_fixed(job, at, high, step[1]));
  if (!step[0] || !step[1]) return 0; // a Neumann edge
  return fall_between(arm_of_free(job, at, low, step[0]), arm_of_free(job, at, high, step[1]));
}

static bool has_plain_links(const airy_relax_job *job, int64_t at, const int64_t step[2]) {
  const uint8_t *free = job->free + at;
  if (*free) return *free == AIRY_RELAX_IS_FREE && step[0] && step[1];
  return !job->cuts.gap_count && !((free[step[0]] | free[step[1]]) & AIRY_RELAX_IS_CUT);
}

void airy_relax_field_row(const airy_relax_job *job, int axis, airy_relax_row row, double *field) {
  int ours = airy_relax_axis(job->grid.dimensions, axis);
  int64_t at = airy_relax_node(job->level, 0, row.y, row.z), length = job->grid.nodes[0], step[2];
  const double *u = job->potential + at, per_m = 1 / job->grid.spacing_m[axis];
  const uint8_t *free = job->free + at;
  neighbours(&job->level->axis[ours], ours == AIRY_RELAX_Z ? row.z : row.y, step);
  for (int64_t x = 0; x < length; x++) {
    if (!axis && (x < 2 || x == length - 1)) neighbours(&job->level->axis[ours], x, step);
    if (!has_plain_links(job, at + x, step)) {
      field[x] = fall_at(job, at + x, ours, step) * per_m;
      continue;
    }
    int64_t low = x + step[0], high = x + step[1];
    if (!free[x] && !free[low]) low = x;
    if (!free[x] && !free[high]) high = x;
    field[x] = (u[low] - u[high]) * (low != x && high != x ? per_m / 2 : per_m);
  }
}

static bool row_meets_edge(const airy_relax_job *job, int axis, int end, airy_relax_row row) {
  int ours = airy_relax_axis(job->grid.dimensions, axis);
  int64_t layer = end * (job->grid.nodes[axis] - 1);
  int64_t inward = (end ? -1 : 1) * job->level->axis[ours].stride;
  const uint8_t *free = job->free + airy_relax_node(job->level, 0, row.y, row.z);
  if (ours == AIRY_RELAX_X) return !free[layer] && free[layer + inward];
  if (layer != (ours == AIRY_RELAX_Z ? row.z : row.y)) return false;
  EACH_FIXED(free, job->grid.nodes[0], x) {
    if (free[x + inward]) return true;
  }
  return false;
}

bool airy_relax_field_meets_edge(const airy_relax_job *job) {
  int64_t meets = false;
  EACH_TILE_ROW(job, reduction(| : meets)) {
    for (int side = 0; side < 2 * job->grid.dimensions; side++)
      if (job->grid.edges[side / 2][side % 2] == AIRY_NEUMANN)
        meets |= row_meets_edge(job, side / 2, side % 2, airy_relax_box_row(&tile, index));
  }
  airy_comm_max(job->comm, &meets);
  return meets;
}
