#include "relax/layout.h"

#include <math.h>

enum {
  LEAST_SLAB = 64,      // planes, below which 3-D tiles are cut along y too
  SHARED_NODES = 32768, // smaller levels are copied to every rank
  // Within these a V-cycle takes at most two iterations more than a W-cycle. Thin walls of low k
  // take three more at a contrast of 3, and islands of high k twice as many at 1,000. An uneven
  // level leaves some axis unpaired, as the spacings differ or the grid is thin.
  MOST_V_CONTRAST = 2,
  MOST_UNEVEN_LEVELS = 3,
  // A second visit starts from the first's result, and a pair may reach into the next tile.
  CYCLE_GHOSTS = AIRY_RELAX_HALF_SWEEPS + 2
};

// An odd tile shares a pair with the next.
static int64_t size_with_ghosts(int64_t nodes, int64_t parts) {
  if (parts == 1) return nodes;
  return airy_round_up(airy_div_up(nodes, parts), 2) + INT64_C(2) * AIRY_RELAX_HALF_SWEEPS;
}

static void split_ranks(airy_relax_job *job) {
  const airy_relax_level_axis *axis = job->level->axis;
  int ranks = airy_comm_size(job->comm), rank = airy_comm_rank(job->comm);
  bool thin = axis[AIRY_RELAX_Z].nodes < (int64_t)LEAST_SLAB * ranks;
  int64_t least = INT64_MAX;
  job->parts[AIRY_RELAX_Y] = job->parts[AIRY_RELAX_Z] = 1;
  for (int along_y = 1; along_y <= (thin ? airy_min(ranks, axis[AIRY_RELAX_Y].nodes) : 1);
       along_y++) {
    int along_z = (int)airy_clamp(ranks / along_y, 1, axis[AIRY_RELAX_Z].nodes);
    int64_t size = size_with_ghosts(axis[AIRY_RELAX_Y].nodes, along_y) *
                   size_with_ghosts(axis[AIRY_RELAX_Z].nodes, along_z);
    if (size < least && (along_y * along_z > 1 || ranks == 1)) {
      least = size;
      job->parts[AIRY_RELAX_Y] = along_y;
      job->parts[AIRY_RELAX_Z] = along_z;
    }
  }
  job->parts[AIRY_RELAX_X] = 1;
  job->part[AIRY_RELAX_Y] = rank % job->parts[AIRY_RELAX_Y];
  job->part[AIRY_RELAX_Z] = rank / job->parts[AIRY_RELAX_Y]; // past the last, for an idle rank
}

// Tiles start at multiples of a power of two, so that fewer pairs straddle them. It is the largest
// that leaves the widest tile as it is.
static int64_t finest_start(int64_t nodes, int64_t parts, int64_t part) {
  int64_t widest = airy_div_up(nodes, parts), step = 1;
  while (2 * step * parts <= nodes && widest % (2 * step) == 0) step *= 2;
  return airy_min(step * (airy_div_up(nodes, step) * part / parts), nodes);
}

int64_t airy_relax_part_start(const airy_relax_job *job, int level, int axis, int part) {
  int parts = job->parts[axis];
  int64_t start = finest_start(job->level->axis[axis].nodes, parts, airy_min(part, parts));
  for (int finer = 0; finer < level; finer++)
    if (job->level[finer].axis[axis].halved) start = (start + 1) / 2;
  return start;
}

static void place_tile(airy_relax_job *job, int index) {
  airy_relax_level *level = &job->level[index];
  int64_t stride = 1, depth = index ? CYCLE_GHOSTS : airy_max(CYCLE_GHOSTS, job->sweeping.stages);
  for (int a = 0; a < 3; a++) {
    airy_relax_level_axis *axis = &level->axis[a];
    axis->split = index < job->shared_levels && (job->parts[a] > 1 || job->part[a]);
    axis->first = axis->split ? airy_relax_part_start(job, index, a, job->part[a]) : 0;
    axis->end = axis->split ? airy_relax_part_start(job, index, a, job->part[a] + 1) : axis->nodes;
    axis->ghosts = axis->split ? depth : a == AIRY_RELAX_Z || (a == AIRY_RELAX_Y && !level->flat);
    axis->stride = stride;
    level->odd_seam |= axis->periodic && axis->nodes % 2;
    int64_t layers = axis->end - axis->first + 2 * axis->ghosts;
    stride = airy_times(
        stride, a == AIRY_RELAX_X ? airy_round_up(layers + 1, AIRY_RELAX_ROW_STEP) : layers);
  }
  level->size = stride;
}

static airy_relax_level finest_level(const airy_relax_grid *grid) {
  airy_relax_level level = {.axis[AIRY_RELAX_Y] = {.nodes = 1, .spacing = 1},
                            .flat = grid->dimensions == 2};
  double least = INFINITY;
  for (int a = 0; a < grid->dimensions; a++) least = fmin(least, grid->spacing_m[a]);
  for (int a = 0; a < grid->dimensions; a++)
    level.axis[airy_relax_axis(grid->dimensions, a)] =
        (airy_relax_level_axis){.nodes = grid->nodes[a],
                                .periodic = grid->edges[a][0] == AIRY_PERIODIC,
                                .radial = grid->cylindrical && a == 1,
                                .spacing = grid->spacing_m[a] / least,
                                .per_spacing = least / grid->spacing_m[a]};
  level.open_x = grid->edges[0][0] != AIRY_DIRICHLET || grid->edges[0][1] != AIRY_DIRICHLET;
  return level;
}

// Pairs nodes along the axes that are most strongly linked.
static void coarsen(airy_relax_level *fine, airy_relax_level *coarse) {
  double least = INFINITY;
  *coarse = (airy_relax_level){.flat = fine->flat, .stored = 1};
  for (int a = 0; a < 3; a++)
    if (fine->axis[a].nodes > 1) least = fmin(least, fine->axis[a].spacing);
  for (int a = 0; a < 3; a++) {
    airy_relax_level_axis *axis = &fine->axis[a];
    coarse->axis[a] = *axis;
    axis->halved = axis->nodes > 1 && axis->spacing < 1.5 * least;
    if (!axis->halved) continue;
    coarse->axis[a].nodes = (axis->nodes + 1) / 2;
    coarse->axis[a].spacing *= 2;
    coarse->axis[a].periodic &= axis->nodes > 2;
  }
  coarse->open_x = coarse->axis[AIRY_RELAX_X].periodic;
}

void airy_relax_lay_out(airy_relax_job *job) {
  airy_relax_level *level = job->level;
  *level = finest_level(&job->grid);
  job->levels = job->shared_levels = 1;
  while (job->estimates &&
         (job->levels == 1 || airy_relax_nodes(level) > AIRY_RELAX_DIRECT_NODES)) {
    coarsen(level, level + 1);
    level++;
    job->levels++;
    job->shared_levels += airy_relax_nodes(level) >= SHARED_NODES;
  }
  split_ranks(job);
  for (int index = 0; index < job->levels; index++) place_tile(job, index);
}

static int count_halvings(const airy_relax_level *level) {
  int halvings = 0;
  for (int a = 0; a < 3; a++) halvings += (int)level->axis[a].halved;
  return halvings;
}

static bool suits_v_cycle(const airy_relax_job *job) {
  int uneven = 0;
  for (int index = 0; index < job->levels - 1; index++)
    uneven += count_halvings(&job->level[index]) < job->grid.dimensions;
  return job->contrast <= MOST_V_CONTRAST && uneven <= MOST_UNEVEN_LEVELS;
}

// Matched leaks allow a V-cycle, which exchanges each level's ghosts once. The first level that all
// ranks hold is visited twice, which saves an iteration on large grids. A second visit makes the
// cycle indefinite if the first overshoots twofold, as several levels together can. So from there
// on, every second level has two.
static void plan_v_cycle(airy_relax_job *job) {
  for (int index = 1; index < job->levels; index++) {
    int depth = index - job->shared_levels;
    job->level[index].visits = depth >= 0 && depth % 2 == 0 && index < job->levels - 1 ? 2 : 1;
  }
}

// Each coarse correction may overshoot twofold where k varies, so there every level is visited
// twice. In 3-D the first with a 64th of the nodes gets four, which costs a few per cent and saves
// up to a quarter of the iterations.
static void plan_w_cycle(airy_relax_job *job, bool uniform) {
  bool doubles = !uniform && !job->level->flat;
  for (int index = 1, halvings = 0, in_all = 0; index < job->levels; index++) {
    airy_relax_level *level = &job->level[index];
    halvings += count_halvings(level - 1);
    level->visits = halvings > uniform && index < job->levels - 1 ? 2 : 1;
    if (level->visits == 1) continue;
    in_all += halvings;
    halvings = 0;
    if (doubles && in_all >= 6) {
      level->visits = 4;
      doubles = false;
    }
  }
}

void airy_relax_place_arrays(airy_relax_job *job, bool stored) {
  job->matches_leaks = suits_v_cycle(job);
  if (job->matches_leaks)
    plan_v_cycle(job);
  else
    plan_w_cycle(job, !stored && job->contrast <= 1);
  job->level->stored = stored;
  job->float_count = 0;
  if (job->estimates)
    for (airy_relax_level *level = job->level; level < job->level + job->levels; level++)
      for (int array = 0; array < (level->stored ? AIRY_RELAX_ARRAYS : AIRY_RELAX_WEIGHT);
           array++) {
        level->at[array] = job->float_count;
        // The gap keeps the arrays of a level from sharing cache sets.
        if (!level->flat || array != AIRY_RELAX_LINK + AIRY_RELAX_Y)
          job->float_count =
              airy_times(job->float_count + level->size + INT64_C(5) * AIRY_RELAX_ROW_STEP, 1);
      }
}

airy_relax_box airy_relax_tile(const airy_relax_level *level) {
  airy_relax_box box;
  for (int a = 0; a < 3; a++) {
    box.first[a] = level->axis[a].first;
    box.end[a] = level->axis[a].end;
  }
  return box;
}

airy_relax_box airy_relax_with_ghosts(const airy_relax_level *level, int64_t but_for) {
  airy_relax_box tile = airy_relax_tile(level);
  int64_t ghosts = airy_max(level->axis[AIRY_RELAX_Y].ghosts, level->axis[AIRY_RELAX_Z].ghosts);
  return airy_relax_box_rows(&tile) ? airy_relax_grown(level, tile, ghosts - but_for, 1) : tile;
}

airy_relax_box airy_relax_with_pairs(const airy_relax_level *level, airy_relax_box box) {
  for (int a = AIRY_RELAX_Y; a <= AIRY_RELAX_Z; a++)
    if (level->axis[a].halved)
      box.end[a] = airy_min(airy_round_up(box.end[a], 2), level->axis[a].nodes);
  return box;
}

airy_relax_box airy_relax_parents(const airy_relax_level *level) {
  airy_relax_box box = airy_relax_tile(level);
  for (int a = 0; a < 3; a++)
    if (level->axis[a].halved) {
      box.first[a] = (box.first[a] + 1) / 2;
      box.end[a] = (box.end[a] + 1) / 2;
    }
  return box;
}

airy_relax_pieces airy_relax_box_cut(airy_relax_box box, const int64_t shape[3]) {
  airy_relax_pieces pieces = {.box = box, .count = 1};
  for (int a = 0; a < 3; a++) {
    pieces.shape[a] = airy_clamp(shape[a], 1, airy_relax_box_side(&box, a));
    pieces.along[a] = airy_div_up(airy_relax_box_side(&box, a), pieces.shape[a]);
    pieces.count *= pieces.along[a];
  }
  return pieces;
}

airy_relax_pieces airy_relax_cut_rows(const airy_relax_level *level, int64_t nodes) {
  int64_t length = level->axis[AIRY_RELAX_X].nodes, rows = nodes / length;
  int64_t planes = level->axis[AIRY_RELAX_Y].split ? 1 : rows / level->axis[AIRY_RELAX_Y].nodes;
  return airy_relax_box_cut(airy_relax_tile(level), (int64_t[]){length, rows, planes});
}

airy_relax_box airy_relax_pieces_at(const airy_relax_pieces *pieces, int64_t index) {
  airy_relax_box box;
  for (int a = 0; a < 3; index /= pieces->along[a++]) {
    box.first[a] = pieces->box.first[a] + index % pieces->along[a] * pieces->shape[a];
    box.end[a] = airy_min(box.first[a] + pieces->shape[a], pieces->box.end[a]);
  }
  return box;
}
