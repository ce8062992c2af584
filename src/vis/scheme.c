#include "vis/scheme.h"

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "num/vector_set.h"

const char *const airy_vis_scheme_names[] = {
    [AIRY_VIS_BY_BEAM] = "by beam",         [AIRY_VIS_BY_ANTENNA] = "by antenna",
    [AIRY_VIS_BY_BASELINE] = "by baseline", [AIRY_VIS_BY_NUFFT] = "by NUFFT",
    [AIRY_VIS_DIRECT] = "direct",           [AIRY_VIS_SCHEMES] = NULL};

// On the CPU, so that a plane of their phasors stays in the L2 cache. On a GPU, longer runs put
// more of a product below the diagonal, and shorter ones read the right operand more often.
enum { MOST_SLOTS_A_RUN = 384, MOST_SLOTS_A_GPU_RUN = 128 };

// The direct sum takes its terms in strips of so many second antennas, which stay in cache. With
// more beams than this, finding each pair's fields costs more than it saves.
enum { DIRECT_STRIP = 32, MOST_PAIRED_BEAMS = 4 };

typedef struct {
  const airy_vis_model *model;
  airy_vis_scheme *scheme;
  airy_pool *pool, scratch;
  int lanes;
  int64_t most_terms;
  int32_t *slot_of; // [antenna]; first 1 for those in use, else 0
} builder;

// Some strips that hold antennas of one beam, or of any if each has its own.
typedef struct {
  int64_t first, strips;
  int32_t beam;
  int64_t beam_end; // the strip after its beam's last
} run;

// Gives each antenna in use a slot. Each beam starts at a multiple of `align`.
static int fill_slots(builder *b, int64_t align, int64_t **start, airy_err *err) {
  int rc;
  const airy_vis_model *model = b->model;
  airy_vis_scheme *scheme = b->scheme;
  int64_t *next;
  ALLOC(&b->scratch, *start, model->beams + 1);
  for (int64_t i = 0; i < model->antennas; i++) (*start)[model->beam_of[i] + 1] += b->slot_of[i];
  for (int64_t i = 0; i < model->beams; i++)
    (*start)[i + 1] = (*start)[i] + airy_round_up((*start)[i + 1], align);
  scheme->slots = airy_round_up((*start)[model->beams], b->lanes);
  COPY(&b->scratch, next, *start, model->beams);
  ALLOC(b->pool, scheme->beam_of, scheme->slots);
  for (int axis = 0; axis < 3; axis++) ALLOC(b->pool, scheme->position_m[axis], scheme->slots);
  const double *origin = model->enu_m + INT64_C(3) * model->pairs[0]; // keeps phases small
  for (int64_t i = 0; i < model->antennas; i++) {
    if (!b->slot_of[i]) continue;
    int64_t slot = next[model->beam_of[i]]++;
    b->slot_of[i] = (int32_t)slot;
    scheme->beam_of[slot] = model->beam_of[i];
    for (int axis = 0; axis < 3; axis++)
      scheme->position_m[axis][slot] = model->enu_m[3 * i + axis] - origin[axis];
  }
done:
  return rc;
}

static airy_vis_group *add_group(builder *b, int32_t left_beam, int32_t right_beam) {
  static const airy_vis_tuned_beam any[2] = {{.real = false}, {.real = false}};
  const airy_vis_tuned_beam *beam = b->scheme->own_beams ? NULL : b->model->beam;
  airy_vis_group *group = &b->scheme->group[b->scheme->groups++];
  *group =
      (airy_vis_group){.left_beam = left_beam, .right_beam = right_beam, .sums = b->scheme->sums};
  group->fields = airy_vis_fields_of(b->model, beam ? &beam[left_beam] : &any[0],
                                     beam ? &beam[right_beam] : &any[1]);
  return group;
}

static bool for_gpu(const builder *b) { return b->lanes == AIRY_VIS_GPU_LANES; }

static void add_panel(builder *b, const run *left, const run *right) {
  airy_vis_group *group = add_group(b, left->beam, right->beam);
  group->panel = (airy_vis_panel){
      .left = left->first,
      .lefts = left->strips,
      .right = right->first,
      .rights = for_gpu(b) ? right->beam_end - right->first : right->strips,
      .triangle = left == right && !for_gpu(b),
      .stacked = for_gpu(b) && b->scheme->kind == AIRY_VIS_BY_ANTENNA && group->fields.fields > 2};
  int64_t pairs = airy_vis_tiles_before(&group->panel, left->strips) * b->lanes * b->lanes;
  group->part_stride = for_gpu(b) ? 1 : pairs;
  group->field_stride = for_gpu(b) ? 2 * group->panel.rights : 3 * pairs;
  b->scheme->sums +=
      (group->panel.stacked ? 4 : group->fields.fields) * pairs * (for_gpu(b) ? 2 : 3);
}

// Where the sums of a pair of slots start among those of its group.
static int64_t place_of_pair(const builder *b, const airy_vis_group *group, int64_t row,
                             int64_t column) {
  const airy_vis_panel *panel = &group->panel;
  int64_t lanes = b->lanes, shift = __builtin_ctz(b->lanes);
  int64_t down = (row >> shift) - panel->left, across = (column >> shift) - panel->right;
  if (panel->stacked) return 4 * (2 * down * panel->rights + across);
  if (for_gpu(b)) return down * group->fields.fields * group->field_stride + 2 * across;
  int64_t tile = airy_vis_tiles_before(panel, down) + across - (panel->triangle ? down : 0);
  return (tile * lanes + (row & (lanes - 1))) * lanes + (column & (lanes - 1));
}

// Cuts each beam's strips into runs, and returns how many there are. The CPU's are even, and a
// GPU's are full but for the last, so that they fill the library's tiles.
static int64_t cut_runs(const builder *b, const int64_t *start, run *runs, int64_t *run_of_strip) {
  bool by_beam = b->scheme->kind == AIRY_VIS_BY_BEAM;
  int64_t count = 0;
  for (int32_t beam = 0; beam < (by_beam ? b->model->beams : 1); beam++) {
    int64_t first = start[beam] / b->lanes,
            end = (by_beam ? start[beam + 1] : b->scheme->slots) / b->lanes;
    for (int64_t left = airy_div_up((end - first) * b->lanes,
                                    for_gpu(b) ? MOST_SLOTS_A_GPU_RUN : MOST_SLOTS_A_RUN);
         left; left--) {
      int64_t strips =
          for_gpu(b) ? airy_min(end - first, MOST_SLOTS_A_GPU_RUN) : (end - first) / left;
      runs[count] = (run){.first = first, .strips = strips, .beam = beam, .beam_end = end};
      for (int64_t i = 0; i < runs[count].strips; i++) run_of_strip[first++] = count;
      count++;
    }
  }
  return count;
}

static int build_panels(builder *b, airy_err *err) {
  int rc;
  const airy_vis_model *model = b->model;
  airy_vis_scheme *scheme = b->scheme;
  int64_t lanes = b->lanes, *start, *run_of_strip;
  run *runs;
  int32_t *group_of; // [left run][right run], plus one
  for (int64_t i = 0; i < 2 * model->baselines; i++) b->slot_of[model->pairs[i]] = 1;
  TRY(fill_slots(b, scheme->kind == AIRY_VIS_BY_BEAM ? lanes : 1, &start, err));
  ALLOC(&b->scratch, runs, scheme->slots / lanes);
  ALLOC(&b->scratch, run_of_strip, scheme->slots / lanes);
  int64_t count = cut_runs(b, start, runs, run_of_strip);
  ALLOC(&b->scratch, group_of, count * count);
  ALLOC(b->pool, scheme->group, airy_min(count * (count + 1) / 2, model->baselines));
  int shift = __builtin_ctz(b->lanes);
  for (int64_t i = 0; i < model->baselines; i++) {
    int64_t one = b->slot_of[model->pairs[2 * i]], two = b->slot_of[model->pairs[2 * i + 1]];
    int64_t row = airy_min(one, two), column = airy_max(one, two);
    int64_t left = run_of_strip[row >> shift], right = run_of_strip[column >> shift];
    while (for_gpu(b) && right > left && runs[right - 1].beam == runs[right].beam) right--;
    int32_t *known = &group_of[left * count + right];
    if (!*known) {
      add_panel(b, &runs[left], &runs[right]);
      *known = (int32_t)scheme->groups;
    }
    const airy_vis_group *group = &scheme->group[*known - 1];
    int64_t sum = group->sums + place_of_pair(b, group, row, column);
    scheme->lookup[i] = (airy_vis_lookup){
        .sum = sum, .group = *known - 1, .flipped = one > two, .same = one == two};
  }
done:
  return rc;
}

// Baselines this close count as equal. It is 1e-9 m, or less where that would shift a phase by
// over 5e-9 rad; a power of ten, so that layouts typed in decimals do not straddle cells.
static double cells_per_m(const airy_vis_model *model) {
  double top_hz = 0, per_m = 1e9;
  for (int64_t i = 0; i < model->channels; i++) top_hz = fmax(top_hz, model->frequency_hz[i]);
  while (2 * AIRY_PI * top_hz / AIRY_VIS_LIGHT_SPEED > 5e-9 * per_m) per_m *= 10;
  return per_m;
}

// Numbers the distinct baselines in lookup->sum, and their pairs of beams in lookup->group.
static int find_distinct(builder *b, airy_vector_set *terms, airy_vector_set *groups,
                         airy_err *err) {
  int rc;
  const airy_vis_model *model = b->model;
  double per_m = cells_per_m(model);
  TRY(airy_vector_set_create(terms, b->most_terms + 1, &b->scratch, err));
  TRY(airy_vector_set_create(groups, airy_min(model->baselines, model->beams * model->beams),
                             &b->scratch, err));
  for (int64_t i = 0; i < model->baselines; i++) {
    if (terms->count > b->most_terms) break;
    int64_t one = model->pairs[2 * i], two = model->pairs[2 * i + 1];
    int32_t first = model->beam_of[one], second = model->beam_of[two];
    airy_vector_key key;
    double order = second - first; // the first difference that is not zero decides
    for (int axis = 0; axis < 3; axis++) {
      key.at[axis] = rint((model->enu_m[3 * two + axis] - model->enu_m[3 * one + axis]) * per_m);
      if (order == 0) order = key.at[axis];
    }
    if (order < 0)
      for (int axis = 0; axis < 3; axis++) key.at[axis] *= -1;
    airy_vector_key beams = {{(double)airy_min(first, second), (double)airy_max(first, second)}};
    int64_t group = airy_vector_set_add(groups, beams), known = terms->count;
    key.at[3] = (double)group;
    b->scheme->lookup[i] = (airy_vis_lookup){.sum = airy_vector_set_add(terms, key),
                                             .group = (int32_t)group,
                                             .flipped = order < 0,
                                             .same = one == two};
    if (terms->count > known) b->slot_of[one] = b->slot_of[two] = 1;
  }
done:
  return rc;
}

static int build_terms(builder *b, airy_err *err) {
  int rc;
  const airy_vis_model *model = b->model;
  airy_vis_scheme *scheme = b->scheme;
  airy_vector_set terms, groups;
  int64_t *start, *counts, *place_of; // a distinct baseline's place in its group
  TRY(find_distinct(b, &terms, &groups, err));
  if (terms.count > b->most_terms) goto done;
  TRY(fill_slots(b, 1, &start, err));
  if (scheme->own_beams) { // one group takes all pairs of beams
    groups.count = 1;
    for (int64_t i = 0; i < terms.count; i++) terms.keys[i].at[3] = 0;
    for (int64_t i = 0; i < model->baselines; i++) scheme->lookup[i].group = 0;
  }
  ALLOC(&b->scratch, counts, groups.count);
  ALLOC(&b->scratch, place_of, terms.count);
  ALLOC(b->pool, scheme->group, groups.count);
  ALLOC(b->pool, scheme->term, terms.count);
  scheme->terms = terms.count;
  for (int64_t i = 0; i < terms.count; i++) place_of[i] = counts[(int64_t)terms.keys[i].at[3]]++;
  for (int64_t i = 0, first = 0; i < groups.count; first += counts[i++]) {
    airy_vis_group *group =
        add_group(b, (int32_t)groups.keys[i].at[0], (int32_t)groups.keys[i].at[1]);
    group->first_term = first;
    group->terms = counts[i];
    group->part_stride = 1;
    group->field_stride = 2;
    scheme->sums += counts[i] * group->fields.fields * 2;
  }
  for (int64_t i = 0, seen = 0; i < model->baselines; i++) {
    airy_vis_lookup *lookup = &scheme->lookup[i];
    const airy_vis_group *group = &scheme->group[lookup->group];
    int64_t place = place_of[lookup->sum];
    if (lookup->sum == seen) { // the first baseline that has this term
      for (int end = 0; end < 2; end++)
        scheme->term[group->first_term + place][end] =
            b->slot_of[model->pairs[2 * i + (end ^ lookup->flipped)]];
      seen++;
    }
    lookup->sum = group->sums + place * group->fields.fields * 2;
  }
done:
  return rc;
}

static int sort_into_strips(builder *b, airy_err *err) {
  int rc;
  airy_vis_scheme *scheme = b->scheme;
  int64_t strips = airy_div_up(scheme->slots, DIRECT_STRIP), *place;
  int32_t(*unsorted)[2];
  ALLOC(&b->scratch, place, scheme->terms);
  COPY(&b->scratch, unsorted, scheme->term, scheme->terms);
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    int64_t *next, end = g->first_term + g->terms;
    ALLOC(&b->scratch, next, strips + 1);
    for (int64_t t = g->first_term; t < end; t++) next[unsorted[t][1] / DIRECT_STRIP + 1]++;
    for (int64_t i = 0; i < strips; i++) next[i + 1] += next[i];
    for (int64_t t = g->first_term; t < end; t++) {
      place[t] = next[unsorted[t][1] / DIRECT_STRIP]++;
      memcpy(scheme->term[g->first_term + place[t]], unsorted[t], sizeof unsorted[t]);
    }
  }
  for (airy_vis_lookup *at = scheme->lookup; at < scheme->lookup + b->model->baselines; at++) {
    const airy_vis_group *g = &scheme->group[at->group];
    int64_t reals = INT64_C(2) * g->fields.fields;
    at->sum = g->sums + place[g->first_term + (at->sum - g->sums) / reals] * reals;
  }
done:
  return rc;
}

int airy_vis_scheme_build(const airy_vis_model *model, airy_vis_scheme_kind kind, int lanes,
                          int64_t most_terms, airy_pool *pool, airy_vis_scheme *scheme,
                          airy_err *err) {
  int rc;
  bool dots = kind == AIRY_VIS_BY_BASELINE || kind == AIRY_VIS_BY_NUFFT || kind == AIRY_VIS_DIRECT;
  builder b = {.model = model,
               .scheme = scheme,
               .pool = pool,
               .lanes = dots ? 1 : lanes,
               .most_terms = most_terms};
  *scheme = (airy_vis_scheme){.kind = kind, .lanes = b.lanes};
  scheme->own_beams = kind == AIRY_VIS_DIRECT
                          ? lanes == AIRY_VIS_GPU_LANES || model->beams > MOST_PAIRED_BEAMS
                          : kind == AIRY_VIS_BY_ANTENNA;
  ALLOC(&b.scratch, b.slot_of, model->antennas);
  ALLOC(pool, scheme->lookup, model->baselines);
  TRY(dots ? build_terms(&b, err) : build_panels(&b, err));
  if (kind == AIRY_VIS_DIRECT) rc = sort_into_strips(&b, err);
done:
  airy_pool_free(&b.scratch);
  return rc;
}

airy_vis_reading airy_vis_reading_of(const airy_vis_model *model, const airy_vis_scheme *scheme,
                                     airy_vis_lookup at) {
  const airy_vis_group *g = &scheme->group[at.group];
  const int *field = g->fields.of_product;
  airy_vis_reading r = {0};
  for (int i = 0; i < model->products; i++) {
    // V[j][i] is the conjugate transpose of V[i][j].
    int product = model->product[i], transposed = airy_vis_transposed(product);
    bool mirrored = at.same ? product == AIRY_VIS_YX : at.flipped;
    int read = mirrored ? transposed : product;
    r.re[i] = g->panel.stacked ? 2 * (read / 2 * g->field_stride + read % 2)
                               : field[read] * g->field_stride;
    r.im[i] = r.re[i] + g->part_stride;
    r.sign[i] = at.same && field[product] == field[transposed] ? 0 : mirrored ? -1 : 1;
    r.vanishes[i] = g->fields.crosses_vanish && product != transposed;
  }
  return r;
}
