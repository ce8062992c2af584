// Many sweeps of Jacobi or SOR in one pass over a block, as a wavefront that stays in cache. The
// result is that of plain sweeps.
//
// Stage 0 loads the potential as REAL. Each later one writes a plane over the last stage's plane
// before it, which nothing needs any more, so all stages share one ring.
#include "num/simd/lanes.h"
#include "relax/cpu/simd/rows.h"

// MEAN takes all nodes as free, for a row whose few fixed ones are then put back.
typedef enum { MEAN, MASKED_MEAN, OVER_MEAN, BY_CELLS, BY_RESISTIVITY } rule;

enum { MOST_LISTED = AIRY_RELAX_LANES - 1 };

// Comes after a row's turns: a free node's colour, and -1 at the rest.
typedef struct {
  int16_t count, at[MOST_LISTED];
} fixed_list;

typedef struct {
  const airy_relax_job *job;
  rule how;
  airy_relax_box box;                        // of the last stage
  int64_t stages, fronts, slots, turn_slots; // the last two are the rings' planes
  int64_t from, count, nodes; // along x, with the margins; `nodes` leaves out padding
  int64_t pitch, plane, first_y;
  int64_t share; // of a row, that a stage prefetches
  REAL *ring, *turns, *cut_values;
  const double *no_source;
  int ends;
  int64_t end_x[2], end_near[2][2];
} pass;

typedef struct {
  airy_relax_row row;
  const REAL *u, *turn;
  REAL *out, colour;
  int64_t near[AIRY_RELAX_SIDES];
} sweep;

// What the general rules need for nodes like the one at x.
typedef struct {
  airy_relax_row_stretch s;
  const double *resistivity, *source;
  double conductance;
} links;

AIRY_INLINE links links_at(rule how, const pass *p, airy_relax_row row, int64_t x) {
  if (how < BY_CELLS) return (links){0};
  const airy_relax_job *job = p->job;
  airy_relax_row_stretch s = airy_relax_stretch(job->level, x, row, 1);
  return (links){
      .s = s,
      .resistivity = how == BY_RESISTIVITY ? job->resistivity + s.at + p->from : p->no_source,
      .source = job->sourced ? job->source + s.at + p->from : p->no_source,
      .conductance = job->level->conductance};
}

AIRY_INLINE REAL next_value(rule how, bool flat, const sweep *s, const links *l, double omega,
                            int64_t i) {
  REAL old = s->u[i], next;
  if (how < BY_CELLS) {
    next = AIRY_RELAX_MEAN(REAL, flat, s->u + i, s->near);
    if (how == OVER_MEAN) next = old + (REAL)omega * (next - old);
  } else {
    double g[AIRY_RELAX_SIDES];
    links_of(how == BY_RESISTIVITY, flat, &l->s, l->conductance, l->resistivity + i, g);
    double defect = l->s.load * l->source[i] + AIRY_RELAX_FLUX(flat, g, s->u + i, s->near);
    next = (REAL)(old + omega / AIRY_RELAX_DIAGONAL(flat, g) * defect);
  }
  return how == MEAN || s->turn[i] == s->colour ? next : old;
}

static bool holds(const pass *p, int64_t x) { return x >= p->from && x < p->from + p->count; }

static void sweep_cuts(const pass *p, sweep s, int64_t at) {
  const airy_relax_job *job = p->job;
  EACH_CUT_NODE(job, at, cut) {
    int64_t i = cut->x - p->from;
    if (!holds(p, cut->x)) continue;
    p->cut_values[i] = s.u[i];
    if (s.turn[i] != s.colour) continue;
    s.near[0] = -1;
    s.near[1] = 1;
    for (int e = 0; e < p->ends; e++)
      if (p->end_x[e] == cut->x) memcpy(s.near, p->end_near[e], sizeof p->end_near[e]);
    bool flat = job->level->flat;
    double defect = AIRY_RELAX_CUT_FLUX(flat, cut, job->walls, s.u + i, s.near);
    if (job->sourced)
      defect += airy_relax_stretch(job->level, cut->x, s.row, 1).load * job->source[at + cut->x];
    p->cut_values[i] =
        (REAL)(s.u[i] + job->sweeping.omega / AIRY_RELAX_DIAGONAL(flat, cut->g) * defect);
  }
}

#if AIRY_VECTOR_BYTES == 64
typedef AIRY_LOOSE_VECTOR(REAL) reals;
#define JOINED(low, high, skipped) \
  (reals) _mm512_alignr_epi32((__m512i)(high), (__m512i)(low), (skipped) * sizeof(REAL) / 4)

// A vector that starts one node off would cross a cache line, so it is made of two that do not.
// Returns the nodes done.
AIRY_INLINE int64_t sweep_flat_means(const sweep *s, int64_t count) {
  enum { REALS = sizeof(reals) / sizeof(REAL) };
  static const int near[AIRY_RELAX_SIDES] = {0, 1, 0, 0, 2, 3};
  const reals *u = (const reals *)s->u, *below = (const reals *)(s->u + s->near[4]),
              *above = (const reals *)(s->u + s->near[5]);
  reals *out = (reals *)s->out, last = u[-1], own = u[0];
  _Pragma("GCC unroll 2") for (int64_t i = 0; i < count / REALS; i++) {
    reals next = u[i + 1];
    reals around[] = {JOINED(last, own, REALS - 1), JOINED(own, next, 1), below[i], above[i]};
    out[i] = AIRY_RELAX_MEAN(REAL, true, around, near);
    last = own;
    own = next;
  }
  return count;
}
#else
#define sweep_flat_means(s, count) 0
#endif

// The ends and the cut nodes go first, as the row overwrites what they read.
AIRY_INLINE void sweep_row(rule how, bool flat, const pass *p, sweep s) {
  double omega = p->job->sweeping.omega;
  REAL ends[2];
  for (int e = 0; e < p->ends; e++) {
    links l = links_at(how, p, s.row, p->end_x[e]);
    s.near[0] = p->end_near[e][0];
    s.near[1] = p->end_near[e][1];
    ends[e] = next_value(how, flat, &s, &l, omega, p->end_x[e] - p->from);
  }
  links l = links_at(how, p, s.row, INNER);
  if (how >= BY_CELLS) sweep_cuts(p, s, l.s.at);
  s.near[0] = -1;
  s.near[1] = 1;
  int64_t count = p->count & -AIRY_RELAX_ROW_STEP;
  int64_t done = how == MEAN && flat ? sweep_flat_means(&s, count) : 0;
  INDEPENDENT
  for (int64_t i = done; i < count; i++) s.out[i] = next_value(how, flat, &s, &l, omega, i);
  for (int e = 0; e < p->ends; e++) s.out[p->end_x[e] - p->from] = ends[e];
  if (how < BY_CELLS) return;
  EACH_CUT_NODE(p->job, l.s.at, cut) {
    if (holds(p, cut->x)) s.out[cut->x - p->from] = p->cut_values[cut->x - p->from];
  }
}

#define BY_RULE(how) \
  case how: flat ? sweep_row(how, true, p, s) : sweep_row(how, false, p, s); break

AIRY_INLINE void sweep_by_rule(const pass *p, sweep s) {
  const fixed_list *fixed = (const fixed_list *)(s.turn + p->count);
  bool flat = p->job->level->flat, listed = p->how == MASKED_MEAN && fixed->count <= MOST_LISTED;
  switch (listed ? MEAN : p->how) {
    BY_RULE(MEAN);
    BY_RULE(MASKED_MEAN);
    BY_RULE(OVER_MEAN);
    BY_RULE(BY_CELLS);
    BY_RULE(BY_RESISTIVITY);
  }
  if (listed)
    for (int i = 0; i < fixed->count; i++) s.out[fixed->at[i]] = s.u[fixed->at[i]];
}

static void load_row(const pass *p, airy_relax_row row, REAL *out, REAL *turn) {
  const airy_relax_level *level = p->job->level;
  int64_t at = p->from + airy_relax_node(level, 0, row.y, row.z);
  const double *u = p->job->potential + at;
  const uint8_t *free = p->job->free + at;
  int count = (int)p->count, bits = p->job->sweeping.colours - 1,
      colour = airy_relax_colour(level, 0, row.y, row.z);
  INDEPENDENT
  for (int i = 0; i < count; i++) out[i] = (REAL)u[i];
  INDEPENDENT
  for (int i = 0; i < count; i++) turn[i] = (REAL)(free[i] ? (colour ^ (i & 1)) & bits : -1);
  int64_t last = p->nodes - 1;
  if (free[last])
    turn[last] = (REAL)(airy_relax_colour(level, p->from + last, row.y, row.z) & bits);
  fixed_list *fixed = (fixed_list *)(turn + count);
  fixed->count = count > INT16_MAX ? MOST_LISTED + 1 : 0;
  for (int64_t i = airy_relax_next_fixed(free, 0, p->nodes);
       i < p->nodes && fixed->count <= MOST_LISTED;
       i = airy_relax_next_fixed(free, i + 1, p->nodes))
    if (fixed->count++ < MOST_LISTED) fixed->at[fixed->count - 1] = (int16_t)i;
}

static void store_row(const pass *p, airy_relax_row row, const REAL *values) {
  double *next = p->job->next_potential + p->from + airy_relax_node(p->job->level, 0, row.y, row.z);
  int64_t end = airy_min(p->box.end[AIRY_RELAX_X] - p->from, p->nodes);
  INDEPENDENT
  for (int64_t i = p->box.first[AIRY_RELAX_X] - p->from; i < end; i++) next[i] = values[i];
}

// Past an edge the grid is mirrored, which keeps the mean right, and meets no link otherwise.
AIRY_INLINE void mirror(const airy_relax_level_axis *axis, int64_t i, int64_t below, int64_t above,
                        int64_t *near) {
  near[0] = has_layer(axis, i - 1) ? below : above;
  near[1] = has_layer(axis, i + 1) ? above : below;
}

AIRY_INLINE int64_t next_slot(int64_t slot, int64_t slots) {
  return slot + 1 < slots ? slot + 1 : 0;
}

// `slot` is the output's place in the ring.
static void sweep_plane(const pass *p, int64_t stage, const airy_relax_box *box, int64_t z,
                        int64_t slot, REAL *turns) {
  const airy_relax_level_axis *axis = p->job->level->axis;
  int64_t centre = next_slot(slot, p->slots), above = next_slot(centre, p->slots);
  sweep s = {.colour = (REAL)((stage - 1) & (p->job->sweeping.colours - 1))};
  mirror(&axis[AIRY_RELAX_Z], z, (slot - centre) * p->plane, (above - centre) * p->plane,
         s.near + 4);
  for (int64_t y = box->first[AIRY_RELAX_Y]; y < box->end[AIRY_RELAX_Y]; y++) {
    int64_t row = (y - p->first_y) * p->pitch;
    s.row = (airy_relax_row){y, z};
    s.turn = turns + row;
    s.u = p->ring + centre * p->plane + row;
    s.out = p->ring + slot * p->plane + row;
    mirror(&axis[AIRY_RELAX_Y], y, -p->pitch, p->pitch, s.near + 2);
    if (stage)
      sweep_by_rule(p, s);
    else
      load_row(p, s.row, s.out, turns + row);
    if (stage == p->stages) store_row(p, s.row, s.out);
  }
}

// Only the first stage and the last touch memory, and would wait for it. So each stage of a 2-D
// pass fetches its share of a row that the next fronts will load, and of one that they will store.
AIRY_INLINE void prefetch_share(const pass *p, int64_t stage, int64_t loaded, int64_t stored) {
  enum { LINE = 8 };
  int64_t end = airy_min((stage + 1) * p->share, p->count);
  for (int64_t x = stage * p->share; x < end; x += LINE) {
    __builtin_prefetch(p->job->potential + loaded + x, 0, 2);
    __builtin_prefetch(p->job->next_potential + stored + x, 1, 2);
  }
}

// Each stage takes several planes in turn, so that most of what it reads is still in L1.
static void run_fronts(const pass *p, const airy_relax_box *boxes, int64_t front) {
  const airy_relax_level *level = p->job->level;
  int64_t passed = front - boxes->first[AIRY_RELAX_Z];
  int64_t first_slot = passed % p->slots, first_turn = passed % p->turn_slots;
  int64_t loaded[AIRY_RELAX_MOST_FRONTS], stored[AIRY_RELAX_MOST_FRONTS];
  for (int64_t i = 0; i < p->fronts; i++) {
    int64_t z = airy_min(front + p->fronts + i, boxes->end[AIRY_RELAX_Z] - 1);
    loaded[i] = p->from + airy_relax_place(&level->axis[AIRY_RELAX_Z], z);
    z = airy_max(z - p->stages, p->box.first[AIRY_RELAX_Z]);
    stored[i] = p->from + airy_relax_place(&level->axis[AIRY_RELAX_Z], z);
  }
  for (int64_t stage = 0; stage <= p->stages; stage++) {
    const airy_relax_box *box = &boxes[stage];
    for (int64_t i = 0, slot = first_slot, turn = first_turn; i < p->fronts; i++) {
      int64_t z = front - stage + i;
      if (level->flat) prefetch_share(p, stage, loaded[i], stored[i]);
      if (z >= box->first[AIRY_RELAX_Z] && z < box->end[AIRY_RELAX_Z])
        sweep_plane(p, stage, box, z, slot, p->turns + turn * p->plane);
      slot = next_slot(slot, p->slots);
      turn = next_slot(turn, p->turn_slots);
    }
    first_slot += first_slot < 2 ? p->slots - 2 : -2;
    first_turn += first_turn ? -1 : p->turn_slots - 1;
  }
}

static void find_ends(pass *p) {
  const airy_relax_level_axis *axis = &p->job->level->axis[AIRY_RELAX_X];
  if (p->job->level->open_x)
    for (int64_t x = 0; x < axis->nodes; x += axis->nodes - 1) {
      int64_t step[2];
      airy_relax_axis_steps(axis, x, step);
      mirror(axis, x, step[0], step[1], p->end_near[p->ends]);
      p->end_x[p->ends] = x;
      p->ends += holds(p, x);
    }
}

// Rows on a periodic x are one strip, and need no margin.
void AIRY_AT_LEVEL(AIRY_JOIN(airy_relax_sweep, REAL))(const airy_relax_block_task *task,
                                                      airy_relax_block *block) {
  const airy_relax_job *job = task->job;
  const airy_relax_level *level = task->level;
  pass p = {.job = job,
            .how = job->sweeping.plain ? (job->sweeping.colours > 1 ? OVER_MEAN : MASKED_MEAN)
                                       : (job->resistivity ? BY_RESISTIVITY : BY_CELLS),
            .box = block->box,
            .stages = task->stages,
            .from = airy_max(block->box.first[AIRY_RELAX_X] - AIRY_RELAX_ROW_STEP, 0)};
  airy_relax_box boxes[AIRY_RELAX_ROW_STEP + 1] = {airy_relax_grown(level, p.box, p.stages, 0)};
  for (int64_t stage = 1; stage <= p.stages; stage++)
    boxes[stage] = airy_relax_grown(level, p.box, p.stages - stage, 0);
  p.count =
      airy_min(p.box.end[AIRY_RELAX_X] + AIRY_RELAX_ROW_STEP, airy_relax_pitch(level)) - p.from;
  p.nodes = airy_min(p.count, level->axis[AIRY_RELAX_X].nodes - p.from);
  p.pitch = p.count + AIRY_RELAX_LANES;
  p.plane = p.pitch * airy_relax_box_side(boxes, AIRY_RELAX_Y);
  p.first_y = boxes->first[AIRY_RELAX_Y];
  p.share = airy_round_up(airy_div_up(p.count, p.stages + 1), 8);
  p.fronts = airy_relax_sweep_fronts(level);
  p.slots = 2 * p.stages + p.fronts;
  p.turn_slots = p.stages + p.fronts;
  int64_t first = boxes->first[AIRY_RELAX_Z];
  // The gaps between rows are read, and must be finite.
  double *no_source =
      memset(block->scratch, 0,
             p.count * sizeof *no_source + (p.slots * p.plane + AIRY_RELAX_LANES) * sizeof(REAL));
  p.no_source = no_source;
  p.ring = (REAL *)(no_source + p.count) + AIRY_RELAX_LANES;
  p.turns = p.ring + p.slots * p.plane;
  p.cut_values = p.turns + p.turn_slots * p.plane;
  find_ends(&p);
  for (int64_t front = first; front < p.box.end[AIRY_RELAX_Z] + p.stages; front += p.fronts)
    run_fronts(&p, boxes, front);
}
