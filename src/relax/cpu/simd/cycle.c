// The multigrid smoother on a block.
//
// The four half-sweeps on the way down or up are one wavefront with the restriction or the
// prolongation, so that a level passes through cache once each way. They work in place on a ring of
// planes, whose rows are split into halves as the level's are. Rows are short in 3-D, so whatever
// depends on y or z alone is worked out once.
#include <endian.h>

#include "relax/cpu/simd/rows.h"

enum { RED, BLACK, MOST_SLOTS = AIRY_RELAX_CYCLE_REACH + 2 };
#define EACH_LANE(i, count) INDEPENDENT for (int64_t i = 0; (i) < (count); (i)++)

// A row or a plane.
typedef struct {
  int64_t at, below;     // in the level's arrays, and the step to the link that leads here
  int64_t parent;        // its place in the next level's
  int64_t ring, near[2]; // in the ring, and the steps there; NOTHING past an edge
  float cell[3];
  int64_t row; // `at`, in rows
  bool odd;
  bool saves;  // the next has its colours, across a seam, and must see its values from before
  bool second; // of its pair
  bool restricts, own;
  bool kept; // for the way up
} layer;

static const int64_t NOTHING = INT64_MIN;

// An end of a row that differs from its middle.
typedef struct {
  int64_t x, half, lane, west, near[2];
  float cell[3];
} row_end;

typedef struct {
  const airy_relax_level *level;
  airy_relax_block *block;
  const uint8_t *free;
  const double *even_rows;     // may be NULL
  const airy_relax_cuts *cuts; // likewise
  int64_t first_lane;          // in the level's rows
  float *floats, *coarse;      // moved along x to the first lane
  int64_t at[AIRY_RELAX_ARRAYS];
  bool down, from_zero, tallies;
  bool keeps_black;
  float keep;

  airy_relax_box box;
  int64_t reach, keeping_stage;     // the second is -1 on the way up
  int64_t lanes, margin, own_lanes; // in a half: with margins, of the first margin, and without
  int64_t half, ring_half;          // from the even half to the odd one
  int64_t plane;
  float *ring, *weights, *saved_planes, *saved_rows, *spare;
  float cell[3];
  int ends;
  row_end end[2];
  const layer *rows;
  // Halves of rows defeat the processor's own prefetching, and all the first reads would come in
  // the first stage. So each half-sweep fetches the next plane of two arrays, which lie so far on.
  int64_t ahead[AIRY_RELAX_CYCLE_REACH + 1][2];
} pass;

static layer layer_at(const pass *p, int a, int64_t i, int64_t ring, int64_t before,
                      int64_t after) {
  const airy_relax_level_axis *axis = &p->level->axis[a];
  int64_t here = airy_relax_wrap(axis, i), step[2];
  airy_relax_axis_steps(axis, i, step);
  layer l = {.at = airy_relax_place(axis, i),
             .below = step[0],
             .parent = airy_relax_place(&p->level[1].axis[a], airy_relax_parent(axis, i)),
             .ring = ring,
             .near = {has_layer(axis, i - 1) ? before - ring : NOTHING,
                      has_layer(axis, i + 1) ? after - ring : NOTHING},
             .odd = here & 1,
             .saves = axis->periodic && here == axis->nodes - 1 && !(here & 1),
             .second = axis->halved && here & 1,
             .own = i < p->block->box.end[a]};
  l.kept =
      (i >= p->block->box.first[a] || (axis->split && p->block->box.first[a] == axis->first)) &&
      (l.own || (axis->split && p->block->box.end[a] == axis->end &&
                 i < axis->end + AIRY_RELAX_SMOOTHED_GHOSTS));
  l.restricts = i - l.second >= p->box.first[a]; // a pair is the block's in which it starts
  if (p->even_rows || p->cuts) l.row = l.at / airy_relax_pitch(p->level);
  if (p->even_rows || !p->level->stored) airy_relax_cell_float(axis, i, l.cell);
  return l;
}

// The links of some nodes in half a row, and the ways to their neighbours.
typedef struct {
  const float *floats;
  float *z;
  const float *weight;
  int64_t step[AIRY_RELAX_SIDES], near[AIRY_RELAX_SIDES];
  float g[AIRY_RELAX_SIDES];
  const int64_t *ahead; // see the pass
} stencil;

AIRY_INLINE double evenness_of(form f, const pass *p, const layer *y, const layer *z) {
  return f.even || (f.stored && p->even_rows) ? p->even_rows[y->row + z->row] : 0;
}

AIRY_INLINE void shape_links(form f, const pass *p, const float *x, const layer *y, const layer *z,
                             float *g) {
  float k = f.even ? (float)evenness_of(f, p, y, z) : 1;
  if (!f.stored)
    airy_relax_links_of_cells_float((float[]){k * x[0], k * x[1], k * x[2]}, y->cell, z->cell, g);
}

AIRY_INLINE stencil stencil_of(form f, const pass *p, const layer *y, const layer *z,
                               int64_t half) {
  int64_t in_ring = z->ring + y->ring + half * p->ring_half;
  stencil s = {.floats = p->floats + z->at + y->at + half * p->half, .z = p->ring + in_ring};
  s.weight = f.stored || f.even ? s.floats + p->at[AIRY_RELAX_WEIGHT] : p->weights + in_ring;
  s.step[0] = half ? -p->half : p->half - 1;
  s.step[2] = y->below;
  s.step[4] = z->below;
  s.near[0] = half ? -p->ring_half : p->ring_half - 1;
  s.near[1] = s.near[0] + 1;
  for (int high = 0; high < 2; high++) { // where there is no link, any number will do
    s.near[2 + high] = y->near[high] == NOTHING ? s.near[0] : y->near[high];
    s.near[4 + high] = z->near[high] == NOTHING ? s.near[0] : z->near[high];
  }
  shape_links(f, p, p->cell, y, z, s.g);
  return s;
}

AIRY_INLINE stencil at_end(form f, const pass *p, stencil s, const row_end *end, const layer *y,
                           const layer *z) {
  s.step[0] = end->west;
  s.near[0] = end->near[0];
  s.near[1] = end->near[1];
  shape_links(f, p, end->cell, y, z, s.g);
  return s;
}

AIRY_INLINE float node_value(form f, bool defect, const pass *p, stencil *s, int64_t i) {
  if (f.stored) airy_relax_stored_links(f.flat, p->at, s->floats + i, s->step, s->g);
  float r = s->floats[p->at[AIRY_RELAX_RESIDUAL] + i], weight = s->weight[i];
  if (!defect) return weight * (r + AIRY_RELAX_PULL(f.flat, s->g, s->z + i, s->near));
  float left = r + inflow(f, s->g, s->floats + p->at[AIRY_RELAX_LEAK] + i, s->z + i, s->near);
  return weight > 0 ? left : 0;
}

// Where links are not stored, a row's cut nodes are done again from their list.
typedef struct {
  const airy_relax_cut_node *first, *end;
} cut_row;

AIRY_INLINE cut_row cuts_of(form f, const pass *p, const layer *y, const layer *z) {
  if (f.stored || !p->cuts) return (cut_row){0};
  const int64_t *start = p->cuts->rows + y->row + z->row;
  return (cut_row){p->cuts->nodes + start[0], p->cuts->nodes + start[1]};
}

// Negative if it lies outside the block.
AIRY_INLINE int64_t lane_of(const pass *p, const airy_relax_cut_node *cut) {
  int64_t lane = (cut->x >> 1) - p->first_lane;
  return lane < p->lanes ? lane : -1;
}

AIRY_INLINE float cut_value(form f, bool defect, const pass *p, const stencil *s,
                            const airy_relax_cut_node *cut, int64_t i) {
  float g[AIRY_RELAX_SIDES], leak = airy_relax_cut_links(cut, g);
  float r = s->floats[p->at[AIRY_RELAX_RESIDUAL] + i];
  if (!defect) return s->weight[i] * (r + AIRY_RELAX_PULL(f.flat, g, s->z + i, s->near));
  return r + (AIRY_RELAX_FLUX(f.flat, g, s->z + i, s->near) - leak * s->z[i]);
}

AIRY_INLINE float end_value(form f, bool defect, const pass *p, stencil *s, const row_end *end,
                            cut_row cuts) {
  if (cuts.first != cuts.end) {
    const airy_relax_cut_node *cut = end->x ? cuts.end - 1 : cuts.first;
    if (cut->x == end->x) return cut_value(f, defect, p, s, cut, end->lane);
  }
  return node_value(f, defect, p, s, end->lane);
}

// The ends go first, as they may be neighbours of one colour.
AIRY_INLINE void run_half(form f, bool defect, const pass *p, stencil s, const layer *y,
                          const layer *z, int64_t half, float *out) {
  float ends[2] = {0};
  cut_row cuts = cuts_of(f, p, y, z);
  for (int e = 0; e < p->ends; e++) {
    if (p->end[e].half != half) continue;
    stencil other = at_end(f, p, s, &p->end[e], y, z);
    ends[e] = end_value(f, defect, p, &other, &p->end[e], cuts);
  }
  const float *next[2];
  for (int k = 0; k < 1 + f.stored; k++) next[k] = s.floats - half * p->half + s.ahead[k];
  for (int64_t from = 0, gap = p->half, count = p->lanes; from < count; from += AIRY_RELAX_LANES) {
    for (int k = 0; k < 1 + f.stored; k++) {
      __builtin_prefetch(next[k] + from);
      __builtin_prefetch(next[k] + from + gap);
    }
    _Pragma("GCC unroll 1") EACH_LANE(i, AIRY_RELAX_LANES) out[from + i] =
        node_value(f, defect, p, &s, from + i);
  }
  for (const airy_relax_cut_node *cut = cuts.first; cut != cuts.end; cut++) {
    int64_t lane = lane_of(p, cut);
    if ((cut->x & 1) == half && lane >= 0) out[lane] = cut_value(f, defect, p, &s, cut, lane);
  }
  for (int e = 0; e < p->ends; e++)
    if (p->end[e].half == half) out[p->end[e].lane] = ends[e];
}

AIRY_INLINE void copy_lanes(float *to, const float *from, int64_t count) {
  for (int64_t i = 0; i < count; i += WIDTH) *(lanes *)(to + i) = *(const lanes *)(from + i);
}

static void cross_seams(const pass *p, int64_t stage, const layer *y, const layer *z, bool after_y,
                        bool after_z, const float *values, int64_t near[2]) {
  float *in_plane = p->saved_planes + (stage - 1) * p->plane + y->ring;
  float *in_row = p->saved_rows + (stage - 1) * p->lanes;
  if (after_y) near[0] = in_row - values;
  if (after_z) near[1] = in_plane - values;
  if (y->saves) copy_lanes(in_row, values, p->lanes);
  if (z->saves) copy_lanes(in_plane, values, p->lanes);
}

AIRY_INLINE void sweep_row(form f, const pass *p, int64_t stage, const layer *y, const layer *z,
                           bool after_y, bool after_z) {
  int64_t half = (p->reach - stage) % 2 ^ y->odd ^ z->odd;
  stencil s = stencil_of(f, p, y, z, half);
  if (p->level->odd_seam) {
    int64_t near[2] = {s.near[2], s.near[4]};
    cross_seams(p, stage, y, z, after_y, after_z, s.z, near);
    s.near[2] = near[0];
    s.near[4] = near[1];
  }
  s.ahead = p->ahead[stage - 1];
  run_half(f, false, p, s, y, z, half, s.z);
}

AIRY_INLINE void weigh_row(form f, const pass *p, const layer *y, const layer *z) {
  const uint8_t *free = p->free + z->at + y->at;
  float *even = p->weights + z->ring + y->ring, *odd = even + p->ring_half, g[AIRY_RELAX_SIDES];
  shape_links(f, p, p->cell, y, z, g);
  float weight = 1 / AIRY_RELAX_DIAGONAL(f.flat, g);
  EACH_LANE(i, p->lanes & -AIRY_RELAX_LANES) {
    uint16_t pair;
    memcpy(&pair, free + 2 * i, sizeof pair);
    int both = le16toh(pair);
    even[i] = weight * (float)(both & AIRY_RELAX_IS_FREE);
    odd[i] = weight * (float)(both >> 8 & AIRY_RELAX_IS_FREE);
  }
  for (const row_end *end = p->end; end < p->end + p->ends; end++) {
    float *own = (end->half ? odd : even) + end->lane;
    shape_links(f, p, end->cell, y, z, g);
    if (*own > 0) *own = 1 / AIRY_RELAX_DIAGONAL(f.flat, g);
  }
  cut_row cuts = cuts_of(f, p, y, z);
  for (const airy_relax_cut_node *cut = cuts.first; cut != cuts.end; cut++) {
    int64_t lane = lane_of(p, cut);
    if (lane >= 0) (cut->x & 1 ? odd : even)[lane] = 1 / (float)AIRY_RELAX_DIAGONAL(f.flat, cut->g);
  }
}

AIRY_INLINE void prolong_half(const pass *p, stencil s, const layer *y, const layer *z,
                              int64_t half) {
  int64_t count = p->lanes & -AIRY_RELAX_LANES, coarse_half = airy_relax_pitch(p->level + 1) / 2;
  const float *before = s.floats + p->at[AIRY_RELAX_Z_DOWN];
  const float *coarse = p->coarse + p->level[1].at[AIRY_RELAX_Z_UP] + z->parent + y->parent;
  if (p->level->axis[AIRY_RELAX_X].halved) {
    zip(coarse, coarse + coarse_half, count / 2, p->spare);
    coarse = p->spare;
  } else {
    coarse += half * coarse_half;
  }
  EACH_LANE(i, count) {
    float corrected = before[i] + coarse[i];
    s.z[i] = s.weight[i] > 0 ? corrected : 0;
  }
}

// A half-sweep reads only the other colour, but for across a seam. From zero, this is the first.
AIRY_INLINE void fill_row(form f, const pass *p, const layer *y, const layer *z) {
  int64_t count = p->lanes & -AIRY_RELAX_LANES, first = p->down && !p->from_zero ? BLACK : RED;
  float *gap = p->ring + z->ring + y->ring + count;
  gap[0] = gap[AIRY_RELAX_LANES - 1] = 0;
  if (!f.stored) weigh_row(f, p, y, z);
  for (int64_t other = 0; other <= p->level->odd_seam; other++) {
    int64_t half = first ^ other ^ y->odd ^ z->odd;
    stencil s = stencil_of(f, p, y, z, half);
    const float *r = s.floats + p->at[AIRY_RELAX_RESIDUAL];
    if (!p->down)
      prolong_half(p, s, y, z, half);
    else if (!p->from_zero)
      copy_lanes(s.z, s.floats + p->at[AIRY_RELAX_Z_UP], count);
    else if (other)
      memset(s.z, 0, count * sizeof *s.z);
    else
      EACH_LANE(i, count) s.z[i] = s.weight[i] * r[i];
  }
}

static void restrict_row(const pass *p, const layer *y, const layer *z) {
  int64_t count = p->own_lanes & -AIRY_RELAX_LANES, halved = p->level->axis[AIRY_RELAX_X].halved;
  float *even = p->spare + p->margin, *odd = even + p->ring_half;
  float *to_even = p->coarse + p->level[1].at[AIRY_RELAX_RESIDUAL] + z->parent + y->parent +
                   (p->margin >> halved);
  float *to_odd = to_even + airy_relax_pitch(p->level + 1) / 2;
  bool adds = y->second || z->second;
  if (halved && adds) {
    EACH_LANE(i, count / 2) {
      to_even[i] += even[2 * i] + odd[2 * i];
      to_odd[i] += even[2 * i + 1] + odd[2 * i + 1];
    }
  } else if (halved) {
    EACH_LANE(i, count / 2) {
      to_even[i] = even[2 * i] + odd[2 * i];
      to_odd[i] = even[2 * i + 1] + odd[2 * i + 1];
    }
  } else if (adds) {
    EACH_LANE(i, count) {
      to_even[i] += even[i];
      to_odd[i] += odd[i];
    }
  } else {
    copy_lanes(to_even, even, count);
    copy_lanes(to_odd, odd, count);
  }
}

AIRY_INLINE void keep_colour(const pass *p, const layer *y, const layer *z, int64_t colour) {
  float *kept = p->floats + z->at + y->at + p->margin + p->at[AIRY_RELAX_Z_DOWN];
  const float *values = p->ring + z->ring + y->ring + p->margin;
  int64_t half = colour ^ y->odd ^ z->odd;
  copy_lanes(kept + half * p->half, values + half * p->ring_half, p->own_lanes);
}

// The way up needs only the red nodes, but for across a seam. They are kept once they are final,
// and blocks at a tile's edge keep what that stage covers of the ghosts too.
AIRY_INLINE void keep_row(const pass *p, const layer *y, const layer *z) {
  keep_colour(p, y, z, RED);
  if (p->level->odd_seam) keep_colour(p, y, z, BLACK);
}

AIRY_INLINE void finish_down(form f, const pass *p, const layer *y, const layer *z) {
  for (int64_t half = 0; half < 2; half++) {
    stencil s = stencil_of(f, p, y, z, half);
    s.ahead = p->ahead[p->reach - 1 + half];
    run_half(f, true, p, s, y, z, half, p->spare + half * p->ring_half);
  }
  if (y->restricts && z->restricts) restrict_row(p, y, z);
  if (!y->own || !z->own) return;
  if (p->keeps_black) keep_colour(p, y, z, BLACK);
  if (!p->tallies) return;
  const float *floats = p->floats + z->at + y->at + p->margin;
  const float *values = p->ring + z->ring + y->ring + p->margin;
  airy_exact_add(&p->block->tally.sum,
                 (double)dot(values, p->ring_half, floats + p->at[AIRY_RELAX_RESIDUAL], p->half,
                             p->own_lanes) +
                     dot(values, p->ring_half, p->spare + p->margin, p->ring_half, p->own_lanes));
}

// Sizes order as their bits do, which vectorises.
AIRY_INLINE float largest_size(const float *even, const float *odd, int64_t count) {
  int32_t most = 0, bits[2];
  for (int64_t i = 0; i < count; i++) {
    memcpy(bits, even + i, sizeof *bits);
    memcpy(bits + 1, odd + i, sizeof *bits);
    int32_t larger =
        (bits[0] & INT32_MAX) > (bits[1] & INT32_MAX) ? bits[0] & INT32_MAX : bits[1] & INT32_MAX;
    most = larger > most ? larger : most;
  }
  float size;
  memcpy(&size, &most, sizeof size);
  return size;
}

static void finish_up(const pass *p, const layer *y, const layer *z) {
  int64_t count = p->own_lanes & -AIRY_RELAX_LANES;
  float *floats = p->floats + z->at + y->at + p->margin, keep = p->keep;
  const float *values = p->ring + z->ring + y->ring + p->margin;
  for (int64_t half = 0; half < 2; half++) {
    float *kept = floats + p->at[AIRY_RELAX_Z_UP] + half * p->half;
    const float *from = values + half * p->ring_half;
    if (keep == 0)
      copy_lanes(kept, from, count);
    else
      EACH_LANE(i, count) kept[i] = from[i] + keep * kept[i];
  }
  if (!p->tallies) return;
  airy_relax_tally *tally = &p->block->tally;
  airy_exact_add(&tally->sum, dot(floats + p->at[AIRY_RELAX_RESIDUAL], p->half,
                                  floats + p->at[AIRY_RELAX_Z_UP], p->half, count));
  float size = largest_size(values, values + p->ring_half, count);
  if (size > tally->most) tally->most = size;
}

// The last stage is the defect on the way down, and a red half-sweep on the way up.
AIRY_INLINE void run_row(form f, const pass *p, int64_t stage, const layer *y, const layer *z,
                         bool after_y, bool after_z) {
  if (stage == p->reach && p->down)
    finish_down(f, p, y, z);
  else
    sweep_row(f, p, stage, y, z, after_y, after_z);
}

// Each stage is a plane behind the last. They take a row in turn, while it is still in L1. A layer
// outside a stage's box keeps its values from before, and so needs no copy at a seam.
AIRY_INLINE void run_front(form f, const pass *p, const airy_relax_box *boxes, const layer *planes,
                           int64_t front) {
  int64_t first = airy_max(front - boxes->end[AIRY_RELAX_Z] + 1, 0), end = first;
  while (end <= p->reach && front - end >= boxes[end].first[AIRY_RELAX_Z]) end++;
  while (first < end && front - first >= boxes[first].end[AIRY_RELAX_Z]) first++;
  for (int64_t row = boxes->first[AIRY_RELAX_Y]; row < (f.flat ? 1 : boxes->end[AIRY_RELAX_Y]);
       row++) {
    const layer *y = p->rows + (f.flat ? 0 : row - boxes->first[AIRY_RELAX_Y]);
    for (int64_t stage = first; stage < end; stage++) {
      const airy_relax_box *box = &boxes[stage];
      if (!f.flat && (row < box->first[AIRY_RELAX_Y] || row >= box->end[AIRY_RELAX_Y])) break;
      const layer *z = planes - stage;
      bool seam = p->level->odd_seam,
           after_y = seam && row > box->first[AIRY_RELAX_Y] && y[-1].saves;
      bool after_z = seam && front - stage > box->first[AIRY_RELAX_Z] && z[-1].saves;
      if (!stage)
        fill_row(f, p, y, z);
      else if (evenness_of(f, p, y, z))
        run_row((form){.stored = false, .flat = f.flat, .even = true}, p, stage, y, z, after_y,
                after_z);
      else
        run_row(f, p, stage, y, z, after_y, after_z);
      if (stage == p->keeping_stage && y->kept && z->kept) keep_row(p, y, z);
      if (stage == p->reach && !p->down) finish_up(p, y, z);
    }
  }
}

AIRY_INLINE void run_pass(form f, const pass *p) {
  airy_relax_box boxes[AIRY_RELAX_CYCLE_REACH + 1] = {0};
  layer planes[2 * MOST_SLOTS]; // twice over, so that the latest always lie in a row
  for (int64_t stage = 0; stage <= p->reach; stage++)
    boxes[stage] = airy_relax_grown(p->level, p->box, p->reach - stage, 0);
  int64_t slots = p->reach + 2;
  for (int64_t front = boxes->first[AIRY_RELAX_Z], slot = 0;
       front < p->box.end[AIRY_RELAX_Z] + p->reach; front++) {
    int64_t next = slot + 1 < slots ? slot + 1 : 0;
    planes[slot] = planes[slots + slot] =
        layer_at(p, AIRY_RELAX_Z, front, slot * p->plane, (slot ? slot - 1 : slots - 1) * p->plane,
                 next * p->plane);
    run_front(f, p, boxes, planes + slots + slot, front);
    slot = next;
  }
}

static void find_ends(pass *p, int64_t from) {
  const airy_relax_level *level = p->level;
  const airy_relax_level_axis *axis = &level->axis[AIRY_RELAX_X];
  airy_relax_cell_float(axis, 1, p->cell);
  if (level->open_x)
    for (int64_t x = 0; x < axis->nodes; x += axis->nodes - 1) {
      row_end *end = &p->end[p->ends];
      *end = (row_end){.x = x,
                       .half = x % 2,
                       .lane = x / 2 - from,
                       .west = airy_relax_x_slot(level, x - 1) - airy_relax_x_slot(level, x)};
      for (int high = 0; high < 2; high++) {
        int64_t other = airy_relax_wrap(axis, high ? x + 1 : x - 1);
        end->near[high] = (other >> 1) - x / 2 + ((other & 1) - end->half) * p->ring_half;
      }
      airy_relax_cell_float(axis, x, end->cell);
      p->ends += end->lane >= 0 && end->lane < p->lanes;
    }
}

static void plan_prefetches(pass *p) {
  static const int arrays[][AIRY_RELAX_HALF_SWEEPS] = {
      {AIRY_RELAX_RESIDUAL, AIRY_RELAX_WEIGHT, AIRY_RELAX_Z_DOWN, AIRY_RELAX_Z_UP},
      {AIRY_RELAX_LEAK, AIRY_RELAX_LINK + AIRY_RELAX_X, AIRY_RELAX_LINK + AIRY_RELAX_Z,
       AIRY_RELAX_LINK + AIRY_RELAX_Y}};
  for (int64_t turn = 0; turn <= p->reach; turn++)
    for (int k = 0; k < 2; k++) {
      int array = arrays[k][turn % AIRY_RELAX_HALF_SWEEPS];
      bool idle = turn >= AIRY_RELAX_HALF_SWEEPS || (array == AIRY_RELAX_Z_UP && p->from_zero) ||
                  (array == AIRY_RELAX_LEAK && !p->down) ||
                  (array == AIRY_RELAX_WEIGHT && !p->level->stored) ||
                  (array == AIRY_RELAX_LINK + AIRY_RELAX_Y && p->level->flat);
      p->ahead[turn][k] = idle ? p->at[AIRY_RELAX_RESIDUAL]
                               : p->at[array] + (turn + 2) * p->level->axis[AIRY_RELAX_Z].stride;
    }
}

// Rows on a periodic x are one strip, and need no margin.
static void smooth(const airy_relax_block_task *task, airy_relax_block *block, airy_relax_box box,
                   bool down) {
  const airy_relax_level *level = task->level;
  int64_t half = airy_relax_pitch(level) / 2, own = box.first[AIRY_RELAX_X] / 2,
          from = airy_max(own - AIRY_RELAX_LANES, 0);
  pass p = {.level = level,
            .block = block,
            .free = task->job->free + 2 * from,
            .even_rows = level == task->job->level ? task->job->even_rows : NULL,
            .cuts = level == task->job->level && task->job->cuts.rows ? &task->job->cuts : NULL,
            .first_lane = from,
            .floats = task->job->floats + from,
            .coarse = task->job->floats + (from >> level->axis[AIRY_RELAX_X].halved),
            .down = down,
            .from_zero = task->from_zero,
            .tallies = task->tallies,
            .keeps_black = level == task->job->level && task->job->regrouping.any,
            .keep = (float)task->factor,
            .box = box,
            .reach = AIRY_RELAX_HALF_SWEEPS + (down && !task->from_zero),
            .lanes = airy_min(box.end[AIRY_RELAX_X] / 2 + AIRY_RELAX_LANES, half) - from,
            .margin = own - from,
            .own_lanes = airy_relax_box_side(&box, AIRY_RELAX_X) / 2,
            .half = half};
  memcpy(p.at, level->at, sizeof p.at);
  p.keeping_stage = down ? p.reach - (level->odd_seam ? 0 : AIRY_RELAX_SMOOTHED_GHOSTS) : -1;
  airy_relax_box widest = airy_relax_grown(level, box, p.reach, 0);
  int64_t rows = airy_relax_box_side(&widest, AIRY_RELAX_Y), pitch = 2 * p.lanes + AIRY_RELAX_LANES;
  p.ring_half = p.lanes + AIRY_RELAX_LANES;
  p.plane = rows * pitch;
  p.ring = block->scratch;
  p.weights = p.ring + (p.reach + 2) * p.plane;
  p.saved_planes = p.weights + (p.reach + 2) * p.plane;
  p.saved_rows = p.saved_planes + AIRY_RELAX_HALF_SWEEPS * p.plane;
  p.spare = p.saved_rows + AIRY_RELAX_HALF_SWEEPS * p.lanes;
  layer *table = (layer *)(p.spare + pitch);
  for (int64_t i = 0; i < rows; i++)
    table[i] = layer_at(&p, AIRY_RELAX_Y, widest.first[AIRY_RELAX_Y] + i, i * pitch,
                        (i - 1) * pitch, (i + 1) * pitch);
  p.rows = table;
  find_ends(&p, from);
  plan_prefetches(&p);
  IN_FORM(level->stored, level->flat, run_pass, &p);
}

static void descend(const airy_relax_block_task *task, airy_relax_block *block) {
  smooth(task, block, airy_relax_with_pairs(task->level, block->box), true);
}

static void ascend(const airy_relax_block_task *task, airy_relax_block *block) {
  smooth(task, block, block->box, false);
}

const airy_relax_cycle_kernels AIRY_AT_LEVEL(airy_relax_cycle) = {.descend = descend,
                                                                  .ascend = ascend};
