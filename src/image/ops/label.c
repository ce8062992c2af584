// Connected components, and the holes that they enclose.
//
// A first sweep finds each tile's parts. Tiles overlap by a plane and a row, so two neighbours see
// the same runs of voxels there, in the same order, and their parts are joined run by run. A second
// sweep finds the parts again and paints them.
#include <stdlib.h>
#include <string.h>

#include "image/flow.h"
#include "image/union_find.h"

enum { LABEL, FILL_HOLES };

enum { BOX, CROSS };
static const char *const connectivities[] = {[BOX] = "box", [CROSS] = "cross", NULL};

typedef struct {
  int connectivity;
  int64_t min_size;
} label_keys;

static const airy_opt label_options[] = {
    {"connectivity", AIRY_OPT_CHOICE, offsetof(label_keys, connectivity), .preset = "box",
     .choices = connectivities, .help = "26 or 6 neighbours"},
    {"min_size", AIRY_OPT_INTEGER, offsetof(label_keys, min_size), .preset = "0", .value = "N",
     .max = 0x1p53, .help = "components of fewer voxels become 0"},
    {0}};

// Its parts follow, and then for each face the part of each run.
typedef struct {
  int64_t tile, bytes, parts;
  int64_t runs[2][2]; // [z, y][low, high]
} record;

typedef struct {
  const record *record;
  int64_t numbered; // of its parts
} tile_parts;

// Beside its record, a part has a value and a total.
enum { BYTES_A_PART = sizeof(uint32_t) + sizeof(int64_t) };

typedef struct {
  airy_image_flow *flow;
  const airy_image_step *step;
  airy_pool pool;
  airy_buffer records;
  int64_t needed_bytes; // for this rank's tiles; records are dropped once these do not fit
  int64_t *starts;      // of each tile's parts among all
  uint32_t *values;     // for each part
} labelling;

static int find_parts(const labelling *l, airy_image_worker *w, int64_t tile, const airy_view *in,
                      airy_err *err) {
  const airy_image_phase *phase = l->flow->phase;
  const label_keys *keys = l->step->keys;
  bool holes = l->step->op.variant == FILL_HOLES;
  airy_box core = airy_tiles_box(phase->form.size, phase->tile, tile);
  image_rule rule = {.diagonals = !holes && keys->connectivity == BOX, .on_border = holes};
  for (int a = 0; a < 3; a++) {
    rule.core_at[a] = core.at[a];
    rule.size[a] = phase->form.size[a];
  }
  if (!holes && image_bits(in->type) == 8) return w->kernels->find_parts(w, in, &rule, err);
  airy_view mask = airy_image_spare(w, 0, in->box, AIRY_U8);
  int rc = w->kernels->point(
      w, in, NULL, (airy_image_formula){.how = holes ? IMAGE_EQUAL : IMAGE_OR}, &mask, err);
  return rc ? rc : w->kernels->find_parts(w, &mask, &rule, err);
}

static int note_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                     const airy_view *out, airy_err *err) {
  (void)out;
  int rc;
  labelling *l = self;
  const airy_image_phase *phase = l->flow->phase;
  airy_box core = airy_tiles_box(phase->form.size, phase->tile, tile);
  airy_buffer *own = w->own;
  TRY(find_parts(l, w, tile, in, err));
  record head = {.tile = tile, .parts = w->parts.used / (int64_t)sizeof(airy_image_part)};
  own->used = sizeof head;
  TRY(airy_buffer_append(own, w->parts.at, w->parts.used, err));
  for (int a = 0; a < AXIS_X; a++)
    for (int high = 0; high < 2; high++) {
      if (high ? airy_box_end(&core, a) == phase->form.size[a] : !core.at[a]) continue;
      airy_box face = in->box;
      int64_t before = own->used;
      face.at[a] += high * (face.size[a] - 1);
      face.size[a] = 1;
      TRY(w->kernels->list_runs(w, face, own, err));
      head.runs[a][high] = (own->used - before) / 4;
    }
  TRY(airy_buffer_append(own, (char[8]){0}, own->used % 8, err));
  head.bytes = own->used;
  memcpy(own->at, &head, sizeof head);
  pthread_mutex_lock(&l->flow->lock);
  l->needed_bytes += own->used + head.parts * BYTES_A_PART;
  if (l->needed_bytes <= l->flow->job->list_bytes)
    rc = airy_image_flow_append(l->flow, &l->records, own->at, own->used, err);
  pthread_mutex_unlock(&l->flow->lock);
done:
  return rc;
}

static int check_fit(const labelling *l, airy_err *err) {
  if (l->needed_bytes <= l->flow->job->list_bytes) return AIRY_OK;
  return airy_image_flow_refuse_list(l->flow, l->step, l->needed_bytes, err);
}

static const airy_image_part *parts_of(const record *r) { return (const airy_image_part *)(r + 1); }

static const uint32_t *face_of(const record *r, int axis, int high) {
  const uint32_t *runs = (const uint32_t *)(parts_of(r) + r->parts);
  for (int face = 0; face < 2 * axis + high; face++) runs += r->runs[face / 2][face % 2];
  return runs;
}

enum { UNNUMBERED = -1 };

// Each tile's parts are in the order of their first voxels. So going through the planes, and in
// each through its tiles, meets the components in that order too.
static void number_components(const labelling *l, tile_parts *tiles, int64_t *numbers) {
  const airy_image_phase *phase = l->flow->phase;
  const int64_t *size = phase->form.size, across = airy_div_up(size[AXIS_Y], phase->tile[AXIS_Y]);
  int64_t count = 0;
  for (int64_t z = 0; z < size[AXIS_Z]; z++)
    for (int64_t i = 0; i < across; i++) {
      int64_t tile = z / phase->tile[AXIS_Z] * across + i;
      tile_parts *t = &tiles[tile];
      airy_box box = airy_image_phase_box(phase, tile);
      int64_t end = (z + 1 - box.at[AXIS_Z]) * box.size[AXIS_Y] * size[AXIS_X];
      for (; t->numbered < t->record->parts && parts_of(t->record)[t->numbered].first < end;
           t->numbered++) {
        int64_t *number = &numbers[l->values[l->starts[tile] + t->numbered]];
        if (*number == UNNUMBERED) *number = ++count;
      }
    }
}

// On entry the values are parents, and the totals the parts' weights. A root's total becomes its
// component's weight, and then its value.
static void choose_values(const labelling *l, tile_parts *tiles, int64_t *totals, int64_t parts) {
  uint32_t *values = l->values;
  for (int64_t i = 0; i < parts; i++) {
    values[i] = values[values[i]];
    if (values[i] != i) totals[values[i]] += totals[i];
  }
  if (l->step->op.variant == FILL_HOLES) {
    for (int64_t i = 0; i < parts; i++) totals[i] = !totals[i];
  } else {
    const label_keys *keys = l->step->keys;
    for (int64_t i = 0; i < parts; i++) totals[i] = totals[i] < keys->min_size ? 0 : UNNUMBERED;
    number_components(l, tiles, totals);
  }
  for (int64_t i = 0; i < parts; i++) values[i] = (uint32_t)totals[values[i]];
}

static int join_tiles(labelling *l, airy_err *err) {
  int rc;
  const airy_image_phase *phase = l->flow->phase;
  const int64_t *size = phase->form.size,
                apart[] = {airy_div_up(size[AXIS_Y], phase->tile[AXIS_Y]), 1};
  airy_pool scratch = {0};
  tile_parts *of_tile;
  int64_t *totals;
  ALLOC(&scratch, of_tile, phase->tiles);
  ALLOC(&l->pool, l->starts, phase->tiles + 1);
  for (int64_t at = 0; at < l->records.used;) {
    const record *r = (const record *)(l->records.at + at);
    of_tile[r->tile].record = r;
    at += r->bytes;
  }
  for (int64_t tile = 0; tile < phase->tiles; tile++)
    l->starts[tile + 1] = l->starts[tile] + of_tile[tile].record->parts;
  int64_t parts = l->starts[phase->tiles];
  NEED(parts < UINT32_MAX, AIRY_EINPUT, "%s has more components than 32 bits can number",
       l->step->pair->name);
  ALLOC(&l->pool, l->values, parts);
  ALLOC(&scratch, totals, parts);
  for (int64_t tile = 0; tile < phase->tiles; tile++) {
    const record *r = of_tile[tile].record;
    uint32_t start = (uint32_t)l->starts[tile];
    for (uint32_t i = 0; i < r->parts; i++) {
      totals[start + i] = parts_of(r)[i].weight;
      l->values[start + i] = start + i;
    }
    for (int a = 0; a < AXIS_X; a++) {
      if (!r->runs[a][0]) continue;
      const uint32_t *low = face_of(r, a, 0),
                     *high = face_of(of_tile[tile - apart[a]].record, a, 1);
      for (int64_t i = 0; i < r->runs[a][0]; i++)
        airy_image_unite(l->values, start + low[i], (uint32_t)l->starts[tile - apart[a]] + high[i]);
    }
  }
  choose_values(l, of_tile, totals, parts);
done:
  airy_pool_free(&scratch);
  return rc;
}

// A lone tile needs no first sweep.
static int paint_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                      const airy_view *out, airy_err *err) {
  int rc;
  labelling *l = self;
  bool lone = l->flow->phase->tiles == 1;
  TRY(lone ? note_tile(l, w, tile, in, NULL, err) : find_parts(l, w, tile, in, err));
  if (lone) TRY(check_fit(l, err));
  if (lone) TRY(join_tiles(l, err));
  NEED(w->parts.used == (l->starts[tile + 1] - l->starts[tile]) * (int64_t)sizeof(airy_image_part),
       AIRY_ERUN,
       "%s changed between two sweeps; all ranks need the same device and an input that stays as "
       "it is",
       l->step->pair->name);
  rc = w->kernels->paint(w, l->values + l->starts[tile], l->step->op.variant == FILL_HOLES, out,
                         err);
done:
  return rc;
}

static int run_whole(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  int rc;
  labelling l = {.flow = flow, .step = step};
  if (flow->phase->tiles > 1) {
    TRY(airy_image_flow_sweep(flow, note_tile, &l, false, err));
    airy_comm_sum_integers(flow->comm, &l.needed_bytes, 1);
    TRY(airy_agree(flow->comm, check_fit(&l, err), err));
    TRY(airy_image_flow_share(flow, &l.records, err));
    TRY(airy_agree(flow->comm, join_tiles(&l, err), err));
    airy_buffer_free(&l.records);
    l.records.at = NULL;
  }
  rc = airy_image_flow_sweep(flow, paint_tile, &l, true, err);
done:
  airy_buffer_free(&l.records);
  airy_pool_free(&l.pool);
  return rc;
}

static AIRY_IMAGE_BIND(bind) {
  step->out.type = step->op.variant == LABEL ? AIRY_U32 : AIRY_U8;
  step->paints = true;
  step->spares = 4;
  step->halo_ns = 1.5;
  return AIRY_OK;
}

const airy_image_op airy_image_label_ops[] = {
    {.name = "label",
     .summary = "uint32: components of non-zero voxels, from 1 in the order of their first voxels",
     AIRY_IMAGE_KEYS(label_options, label_keys),
     .bind = bind,
     .run_whole = run_whole,
     .stage = AIRY_IMAGE_STAGE_LABEL,
     .variant = LABEL},
    {.name = "fill_holes",
     .summary = "uint8: 1, but for the zeros that are joined by faces to the border",
     .bind = bind,
     .run_whole = run_whole,
     .stage = AIRY_IMAGE_STAGE_LABEL,
     .variant = FILL_HOLES},
    {0}};
