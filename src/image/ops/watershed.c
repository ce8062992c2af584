// The watershed, which parts objects that touch.
//
// A first sweep lists each tile's basins and passes. The passes of all tiles are then taken from
// the highest down, as in Kruskal's algorithm (Cousty et al. 2009), and a second sweep paints. The
// op's first step finds the level of `above`, if a method is to.
#include <stdlib.h>
#include <string.h>

#include "image/union_find.h"
#include "image/watershed/basins.h"
#include "image/watershed/key_map.h"

typedef struct {
  const char *text;
  int method; // or -1 for a value
  double value;
} level_key;

typedef struct {
  level_key above;
  double tolerance;
  const char *seeds;
} watershed_keys;

static bool parse_level(const char *text, void *field) {
  level_key *key = field;
  key->method = airy_words_find(airy_image_level_methods, text);
  return key->method >= 0 || (airy_text_number(text, &key->value) && isfinite(key->value));
}

static const airy_opt_parser level_parser = {.parse = parse_level,
                                             .expected = "a number, otsu or triangle"};

static const airy_opt watershed_options[] = {
    {"above", AIRY_OPT_PARSED, offsetof(watershed_keys, above), .value = "V|otsu|triangle",
     .parser = &level_parser, .help = "voxels over this take part [0, or with seeds all]"},
    {"tolerance", AIRY_OPT_REAL, offsetof(watershed_keys, tolerance), .preset = "0", .value = "V",
     .max = DBL_MAX, .help = "a peak must rise more than this above a pass to stay apart"},
    {"seeds", AIRY_OPT_TEXT, offsetof(watershed_keys, seeds), .value = "FILE",
     .role = AIRY_OPT_FILES, .help = "labels that grow, in place of the peaks"},
    {0}};

// Its basins follow, and then its passes.
typedef struct {
  int64_t tile, basins, passes;
} record;

// Beside the records: a copy, a parent, a label, a place in the order, and the hash table's room.
enum { BYTES_A_BASIN = sizeof(airy_image_basin) + 4 + 4 + 16 + 32, BYTES_A_PASS = 16 };

typedef struct {
  airy_image_landscape land;
  airy_image_flow *flow;
  const airy_image_basin_kernels *kernels;
  bool keeps_basins; // in the target, from the first sweep to the second
  airy_buffer records;
  int64_t needed_bytes;
  airy_pool pool;
  int64_t *starts;  // of each tile's labels
  uint32_t *labels; // for each tile: 0, and then those of its basins
} flooding;

static airy_image_basin *basins_of(record *r) { return (airy_image_basin *)(r + 1); }
static airy_image_pass *passes_of(record *r) {
  return (airy_image_pass *)(basins_of(r) + r->basins);
}
static record *after(record *r) { return (record *)(passes_of(r) + r->passes); }

static record *first_record(const flooding *f) { return (record *)f->records.at; }
static record *records_end(const flooding *f) {
  return (record *)(f->records.at + f->records.used);
}

static int note_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                     const airy_view *out, airy_err *err) {
  (void)in;
  flooding *f = self;
  airy_image_flow *flow = f->flow;
  airy_buffer *basins = &w->own[0], *passes = &w->own[1];
  int rc = f->kernels->find(&f->land, w, airy_image_phase_box(flow->phase, tile), basins, passes,
                            out, err);
  if (rc) return rc;
  record head = {.tile = tile,
                 .basins = basins->used / (int64_t)sizeof(airy_image_basin),
                 .passes = passes->used / (int64_t)sizeof(airy_image_pass)};
  pthread_mutex_lock(&flow->lock);
  f->needed_bytes += (int64_t)sizeof head + basins->used + passes->used +
                     head.basins * BYTES_A_BASIN + head.passes * BYTES_A_PASS;
  if (f->needed_bytes > flow->job->list_bytes) goto done;
  TRY(airy_image_flow_append(flow, &f->records, &head, sizeof head, err));
  TRY(airy_image_flow_append(flow, &f->records, basins->at, basins->used, err));
  rc = airy_image_flow_append(flow, &f->records, passes->at, passes->used, err);
done:
  pthread_mutex_unlock(&flow->lock);
  return rc;
}

// The basins of the whole volume. A root holds its group's peak and first voxel, and its seed.
typedef struct {
  airy_image_basin *at;
  uint32_t *parent;
  int64_t count;
} groups;

// Leaves each basin's number among all in f->labels, and in its passes.
static int merge_tiles(flooding *f, groups *g, airy_image_pass **passes, airy_err *err) {
  int rc = AIRY_OK;
  airy_key_map by_key = {0};
  for (record *r = first_record(f); r < records_end(f); r = after(r)) {
    uint32_t *numbers = f->labels + f->starts[r->tile] + 1;
    for (int64_t i = 0; i < r->basins; i++) {
      const airy_image_basin *basin = &basins_of(r)[i];
      uint32_t number = airy_key_map_find(&by_key, basin->key);
      if (number == AIRY_NO_NUMBER) {
        number = (uint32_t)g->count++;
        g->at[number] = *basin;
        g->parent[number] = number;
        TRY(airy_key_map_add(&by_key, basin->key, number, err));
      }
      g->at[number].first = airy_min(g->at[number].first, basin->first);
      numbers[i] = number;
    }
    for (airy_image_pass *pass = passes_of(r); pass < passes_of(r) + r->passes; pass++) {
      for (int side = 0; side < 2; side++) pass->basins[side] = numbers[pass->basins[side]];
      *passes++ = pass;
    }
  }
done:
  airy_buffer_free(&by_key.room);
  return rc;
}

static int by_height(const void *a, const void *b) {
  return airy_image_pass_order(*(airy_image_pass *const *)a, *(airy_image_pass *const *)b);
}

static void cross(const airy_image_landscape *land, const groups *g, const airy_image_pass *pass) {
  uint32_t a = airy_image_root(g->parent, pass->basins[0]);
  uint32_t b = airy_image_root(g->parent, pass->basins[1]);
  airy_image_basin joined = g->at[g->at[a].peak < g->at[b].peak ? b : a];
  double lower_peak = fmin(g->at[a].peak, g->at[b].peak);
  if (a == b || airy_image_stands_out(lower_peak, pass->low, land->tolerance, land->step->other))
    return;
  joined.first = airy_min(g->at[a].first, g->at[b].first);
  airy_image_unite(g->parent, a, b);
  g->at[airy_min(a, b)] = joined;
}

static int by_first(const void *a, const void *b) {
  return AIRY_ORDER((*(airy_image_basin *const *)a)->first, (*(airy_image_basin *const *)b)->first);
}

// Makes each root's key minus its label, as a seed's is.
static int number_groups(const groups *g, airy_pool *pool, airy_err *err) {
  int rc;
  airy_image_basin **roots = airy_pool_alloc(pool, g->count, sizeof(airy_image_basin *));
  int64_t count = 0;
  HAVE_MEMORY(roots);
  for (int64_t i = 0; i < g->count; i++)
    if (g->parent[i] == i) roots[count++] = &g->at[i];
  qsort(roots, count, sizeof(airy_image_basin *), by_first);
  for (int64_t i = 0; i < count; i++) roots[i]->key = -(i + 1);
done:
  return rc;
}

static int join_basins(flooding *f, airy_err *err) {
  int rc;
  const int64_t tiles = f->flow->phase->tiles;
  airy_pool scratch = {0};
  groups g = {0};
  int64_t count = 0;
  ALLOC(&f->pool, f->starts, tiles + 1);
  for (record *r = first_record(f); r < records_end(f); r = after(r)) {
    f->starts[r->tile + 1] = r->basins + 1;
    count += r->passes;
  }
  for (int64_t tile = 0; tile < tiles; tile++) f->starts[tile + 1] += f->starts[tile];
  NEED(f->starts[tiles] < UINT32_MAX, AIRY_EINPUT, "%s has more basins than 32 bits can number",
       f->land.step->pair->name);
  ALLOC(&f->pool, f->labels, f->starts[tiles]);
  ALLOC(&scratch, g.at, f->starts[tiles]);
  ALLOC(&scratch, g.parent, f->starts[tiles]);
  airy_image_pass **passes = airy_pool_alloc(&scratch, count, sizeof(airy_image_pass *));
  HAVE_MEMORY(passes);
  TRY(merge_tiles(f, &g, passes, err));
  qsort(passes, count, sizeof(airy_image_pass *), by_height);
  for (int64_t i = 0; i < count; i++) cross(&f->land, &g, passes[i]);
  if (!f->land.step->other) TRY(number_groups(&g, &scratch, err));
  for (int64_t tile = 0; tile < tiles; tile++)
    for (int64_t i = f->starts[tile] + 1; i < f->starts[tile + 1]; i++)
      f->labels[i] = (uint32_t)airy_max(-g.at[airy_image_root(g.parent, f->labels[i])].key, 0);
done:
  airy_pool_free(&scratch);
  return rc;
}

static int paint_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                      const airy_view *out, airy_err *err) {
  (void)in;
  int rc = AIRY_OK;
  const flooding *f = self;
  int64_t count = f->starts[tile + 1] - f->starts[tile] - 1;
  if (!f->keeps_basins) {
    TRY(f->kernels->find(&f->land, w, airy_image_phase_box(f->flow->phase, tile), w->own, NULL, out,
                         err));
    NEED(w->own->used == count * (int64_t)sizeof(airy_image_basin), AIRY_ERUN,
         "%s changed between two sweeps", f->land.step->pair->name);
  }
  f->kernels->look_up(f->labels + f->starts[tile], out);
done:
  return rc;
}

static int flood(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  static const airy_image_basin_kernels *const levels[2][AIRY_CPU_V4 + 1] = {
      {AIRY_LEVEL_ADDRESSES(airy_image_basins_float)},
      {AIRY_LEVEL_ADDRESSES(airy_image_basins_double)}};
  int rc;
  const watershed_keys *keys = step->keys;
  flooding f = {.land = {.flow = flow,
                         .step = step,
                         .above = keys->above.value,
                         .tolerance = keys->tolerance},
                .flow = flow,
                .kernels = levels[airy_sample_is_wide(step->in.type)][flow->job->ctx->cpu_level],
                .keeps_basins = !flow->target.stack};
  if (!keys->above.text && step->other) f.land.above = -INFINITY;
  if (keys->above.text && keys->above.method >= 0)
    f.land.above = flow->levels[step - 1 - flow->chain_plan->steps];
  TRY(airy_image_flow_sweep(flow, note_tile, &f, f.keeps_basins, err));
  airy_comm_sum_integers(flow->comm, &f.needed_bytes, 1);
  if (f.needed_bytes > flow->job->list_bytes)
    rc = airy_image_flow_refuse_list(flow, step, f.needed_bytes, err);
  TRY(airy_agree(flow->comm, rc, err));
  TRY(airy_image_flow_share(flow, &f.records, err));
  TRY(airy_agree(flow->comm, join_basins(&f, err), err));
  airy_buffer_free(&f.records);
  rc = airy_image_flow_sweep(flow, paint_tile, &f, true, err);
done:
  airy_buffer_free(&f.records);
  airy_pool_free(&f.pool);
  return rc;
}

static int find_level(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  return airy_image_find_level(flow, step, ((const watershed_keys *)step->keys)->above.method, err);
}

static AIRY_IMAGE_BIND(bind) {
  const watershed_keys *keys = step->keys;
  if (!step->part) {
    step->op.run_whole = keys->above.text && keys->above.method >= 0 ? find_level : NULL;
    step->op.stage = AIRY_IMAGE_STAGE_HISTOGRAM;
    step->takes_numbers = step->may_overflow = false;
    step->halo_ns = 0.5;
    return AIRY_OK;
  }
  step->out.type = AIRY_U32;
  step->paints = true;
  step->halo_ns = 6;
  // The values as read, as compared and around the tile, each voxel's neighbour, and the seeds.
  step->host_bytes = (airy_sample_is_wide(step->in.type) ? 24 : 12) + 4 + (step->other ? 8 : 0);
  if (!step->other) return AIRY_OK;
  if (airy_image_step_has_key(step, "tolerance"))
    return FAILURE(AIRY_EINPUT, "expected either seeds or a tolerance");
  return airy_image_step_check_other(step, false, err);
}

const airy_image_op airy_image_watershed_ops[] = {
    {.name = "watershed",
     .summary = "uint32: a label for the slopes of each peak, which parts objects that touch",
     AIRY_IMAGE_KEYS(watershed_options, watershed_keys),
     .bind = bind,
     .run_whole = flood,
     .stage = AIRY_IMAGE_STAGE_LABEL,
     .more_steps = 1},
    {0}};
