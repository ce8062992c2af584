#include "integrate/weights.h"

#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/text.h"

static const airy_integrate_shape_kernels *const shapes_at[] = {
    AIRY_LEVEL_ADDRESSES(airy_integrate_shapes)};
static const airy_integrate_share_kernels *const shares_at[] = {
    AIRY_LEVEL_ADDRESSES(airy_integrate_shares)};

// Moves to the strip that starts at `pixel`, and returns its length. Strips end with rows and
// tiles.
static int64_t start_strip(const airy_integrate_geometry *geometry, int64_t pixel,
                           airy_integrate_strip *strip) {
  strip->row = pixel / geometry->columns;
  strip->first_column = pixel % geometry->columns;
  strip->count = airy_min(airy_min(AIRY_INTEGRATE_STRIP, geometry->columns - strip->first_column),
                          AIRY_INTEGRATE_TILE_PIXELS - pixel % AIRY_INTEGRATE_TILE_PIXELS);
  return strip->count;
}

static int64_t tile_end(int64_t tile, int64_t pixels) {
  return airy_min((tile + 1) * AIRY_INTEGRATE_TILE_PIXELS, pixels);
}

static int threads_for(const airy_ctx *ctx, int64_t tiles) {
  return (int)airy_clamp(tiles / 4, 1, ctx->settings.threads);
}

int airy_integrate_weights_find_limits(const airy_ctx *ctx, const airy_integrate_geometry *geometry,
                                       const uint8_t *mask, airy_integrate_binning *binning,
                                       airy_err *err) {
  int rc;
  const airy_integrate_shape_kernels *shapes = shapes_at[ctx->cpu_level];
  int64_t pixels = geometry->rows * geometry->columns,
          tiles = airy_div_up(pixels, AIRY_INTEGRATE_TILE_PIXELS);
  int threads = threads_for(ctx, tiles);
  airy_pool pool = {0};
  airy_integrate_strip *strips;
  airy_integrate_extremes *found;
  ALLOC(&pool, strips, threads);
  ALLOC(&pool, found, threads);
  for (airy_integrate_extremes *own = found; own < found + threads; own++)
    for (int axis = 0; axis < 2; axis++)
      for (int p = 0; p < AIRY_INTEGRATE_STRIP; p++) {
        own->low[axis][p] = INFINITY;
        own->high[axis][p] = -INFINITY;
      }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int64_t tile = 0; tile < tiles; tile++) {
    airy_integrate_strip *strip = &strips[omp_get_thread_num()];
    for (int64_t at = tile * AIRY_INTEGRATE_TILE_PIXELS; at < tile_end(tile, pixels);
         at += strip->count) {
      if (!memchr(mask + at, 0, start_strip(geometry, at, strip))) continue;
      shapes->outline(geometry, binning, mask + at, strip);
      shapes->extend(binning, strip, &found[omp_get_thread_num()]);
    }
  }
  for (int axis = 0; axis < 2; axis++) {
    if (!isnan(binning->low[axis])) continue;
    double low = INFINITY, high = -INFINITY;
    for (const airy_integrate_extremes *own = found; own < found + threads; own++)
      for (int p = 0; p < AIRY_INTEGRATE_STRIP; p++) {
        low = fmin(low, own->low[axis][p]);
        high = fmax(high, own->high[axis][p]);
      }
    airy_integrate_quantity kind = geometry->unit[axis].kind;
    if (binning->periodic[axis]) {
      low = fmax(low, geometry->chi_start_deg);
      high = fmin(high, geometry->chi_start_deg + 360);
    } else if (airy_integrate_is_radial(kind) && kind != AIRY_INTEGRATE_RADIAL_LOG_Q) {
      low = fmax(low, 0);
    }
    binning->low[axis] = low;
    binning->high[axis] = high;
  }
done:
  airy_pool_free(&pool);
  return rc;
}

typedef struct {
  const airy_integrate_shape_kernels *shapes;
  const airy_integrate_share_kernels *shares;
  const airy_integrate_geometry *geometry;
  const airy_integrate_binning *binning;
  airy_integrate_corrections corrections;
  airy_integrate_weights *weights;
  airy_pool *pool;
  int64_t most_groups, most_tile_groups;

  // Changed for one tile after the other.
  airy_integrate_weight_group *slab;
  int64_t slab_room, groups;
  atomic_int rc;
} builder;

// One thread's tile.
typedef struct {
  airy_integrate_strip strip;
  int32_t *next; // [bin], the place for its next weight; a multiple of 4 if that needs a new group
  airy_integrate_weight_group *group;
  int64_t groups, room;
} draft;

static int make_room(const builder *b, draft *d) {
  if (d->groups + AIRY_INTEGRATE_STRIP < d->room) return AIRY_OK;
  if (d->groups > b->most_tile_groups) return AIRY_EINPUT;
  int64_t room = 2 * d->room + AIRY_INTEGRATE_TILE_PIXELS;
  airy_integrate_weight_group *larger = realloc(d->group, room * sizeof *larger);
  if (!larger) return AIRY_ERUN;
  d->group = larger;
  d->room = room;
  return AIRY_OK;
}

// Without branches, as nothing predicts which weights are zero or start a group.
static void add_weights(draft *d, int64_t first_pixel, const int32_t *bin, const float *weight) {
  uint8_t kept[AIRY_INTEGRATE_STRIP + 1] = {0};
  int count = 0;
  for (int p = 0; p < d->strip.count; p++) {
    kept[count] = (uint8_t)p;
    count += weight[p] != 0;
  }
  airy_integrate_weight_group *group = d->group;
  int32_t *next = d->next;
  uint32_t free_place = (uint32_t)d->groups * AIRY_INTEGRATE_GROUP_WEIGHTS;
  for (int i = 0; i < count; i++) {
    int p = kept[i];
    uint32_t place = next[bin[p]], starts = -(uint32_t)(place % AIRY_INTEGRATE_GROUP_WEIGHTS == 0);
    place ^= (place ^ free_place) & starts;
    free_place += AIRY_INTEGRATE_GROUP_WEIGHTS & starts;
    next[bin[p]] = (int32_t)place + 1;
    airy_integrate_weight_group *g = group + place / AIRY_INTEGRATE_GROUP_WEIGHTS;
    g->bin = bin[p];
    g->weight[place % AIRY_INTEGRATE_GROUP_WEIGHTS] = weight[p];
    g->pixel[place % AIRY_INTEGRATE_GROUP_WEIGHTS] = (uint16_t)(first_pixel + p);
  }
  d->groups = free_place / AIRY_INTEGRATE_GROUP_WEIGHTS;
}

// Fills up each bin's last group, and forgets it.
static void pad_groups(draft *d) {
  for (int64_t i = 0; i < d->groups; i++) {
    int32_t *next = &d->next[d->group[i].bin];
    for (int place = *next; place % AIRY_INTEGRATE_GROUP_WEIGHTS; place++) {
      airy_integrate_weight_group *g = d->group + place / AIRY_INTEGRATE_GROUP_WEIGHTS;
      g->weight[place % AIRY_INTEGRATE_GROUP_WEIGHTS] = 0;
      g->pixel[place % AIRY_INTEGRATE_GROUP_WEIGHTS] = AIRY_INTEGRATE_TILE_PIXELS;
    }
    *next = 0;
  }
}

static builder builder_for(airy_cpu_level level, const airy_integrate_geometry *geometry,
                           const airy_integrate_binning *binning,
                           airy_integrate_corrections corrections) {
  return (builder){.shapes = shapes_at[level],
                   .shares = shares_at[level],
                   .geometry = geometry,
                   .binning = binning,
                   .corrections = corrections};
}

// Readies the strip that starts at this pixel for `weigh`. False if all of it is masked.
static bool shape_strip(const builder *b, int64_t at, airy_integrate_strip *strip, float *norm) {
  const airy_integrate_corrections *c = &b->corrections;
  if (!memchr(c->mask + at, 0, start_strip(b->geometry, at, strip))) return false;
  b->shapes->outline(b->geometry, b->binning, c->mask + at, strip);
  b->shapes->normalise(b->geometry, c->flat ? c->flat + at : NULL, c->dark ? c->dark + at : NULL,
                       strip, norm);
  b->shares->find_bins(b->binning, strip);
  return true;
}

static int draft_tile(const builder *b, int64_t tile, draft *d) {
  int rc = AIRY_OK;
  airy_integrate_strip *strip = &d->strip;
  int32_t bin[AIRY_INTEGRATE_STRIP];
  float weight[AIRY_INTEGRATE_STRIP];
  d->groups = 0;
  for (int64_t at = tile * AIRY_INTEGRATE_TILE_PIXELS; at < tile_end(tile, b->weights->pixels);
       at += strip->count) {
    if (!shape_strip(b, at, strip, b->weights->norm + at)) continue;
    for (int around = 0; around < strip->most_span[AIRY_INTEGRATE_AZIMUTH]; around++)
      for (int along = 0; along < strip->most_span[AIRY_INTEGRATE_RADIAL]; along++) {
        TRY(make_room(b, d));
        b->shares->weigh(b->binning, strip, along, around, bin, weight);
        add_weights(d, at % AIRY_INTEGRATE_TILE_PIXELS, bin, weight);
      }
  }
  pad_groups(d);
done:
  return rc;
}

void airy_integrate_weights_apply(const airy_integrate_direct_sum *sum, int64_t tile,
                                  const float *values, const float *variances) {
  const builder b = builder_for(sum->level, sum->geometry, sum->binning, sum->corrections);
  const float *dark = sum->corrections.dark;
  airy_integrate_strip *strip = sum->strip;
  int64_t first = tile * AIRY_INTEGRATE_TILE_PIXELS,
          end = tile_end(tile, b.geometry->rows * b.geometry->columns);
  int32_t bin[AIRY_INTEGRATE_STRIP];
  float weight[AIRY_INTEGRATE_STRIP], norm[AIRY_INTEGRATE_STRIP];
  for (int64_t at = first; at < end; at += strip->count) {
    if (!shape_strip(&b, at, strip, norm)) continue;
    airy_integrate_strip_pixels pixels = {.values = values + (at - first),
                                          .variances = variances ? variances + (at - first) : NULL,
                                          .dark = dark ? dark + at : NULL,
                                          .norm = norm,
                                          .least_variance = sum->least_variance,
                                          .has_errors = sum->has_errors};
    for (int around = 0; around < strip->most_span[AIRY_INTEGRATE_AZIMUTH]; around++)
      for (int along = 0; along < strip->most_span[AIRY_INTEGRATE_RADIAL]; along++) {
        b.shares->weigh(b.binning, strip, along, around, bin, weight);
        b.shares->add(&pixels, (int)strip->count, bin, weight, sum->sums);
      }
  }
}

static void add_to_totals(airy_integrate_weights *weights, int64_t tile, const draft *d) {
  float norm[AIRY_INTEGRATE_TILE_PIXELS + 1] = {0}, dark[AIRY_INTEGRATE_TILE_PIXELS + 1] = {0};
  int64_t first = tile * AIRY_INTEGRATE_TILE_PIXELS;
  size_t bytes = (tile_end(tile, weights->pixels) - first) * sizeof *norm;
  memcpy(norm, weights->norm + first, bytes);
  if (weights->dark) memcpy(dark, weights->dark + first, bytes);
  for (const airy_integrate_weight_group *g = d->group; g < d->group + d->groups; g++) {
    airy_integrate_bin_total total = weights->total[g->bin];
    for (int i = 0; i < AIRY_INTEGRATE_GROUP_WEIGHTS; i++) {
      double weight = g->weight[i];
      total.norm += weight * norm[g->pixel[i]];
      total.dark += weight * dark[g->pixel[i]];
      total.count += weight;
      total.squares += weight * weight;
      total.entries += g->pixel[i] < AIRY_INTEGRATE_TILE_PIXELS;
    }
    weights->total[g->bin] = total;
  }
}

// Finds the tile a place. Slabs grow with the matrix, so that they are few.
static int accept_tile(builder *b, int64_t tile, const draft *d,
                       airy_integrate_weight_group **place) {
  if (!d->groups) return AIRY_OK;
  if (b->groups + d->groups > b->most_groups) return AIRY_EINPUT;
  if (d->groups > b->slab_room) {
    b->slab_room = airy_max(airy_max(b->groups, b->weights->pixels) / 2, d->groups);
    b->slab = airy_pool_alloc(b->pool, b->slab_room, sizeof *b->slab);
    if (!b->slab) return AIRY_ERUN;
  }
  *place = b->slab;
  b->weights->tile[tile] = (airy_integrate_weight_tile){.group = b->slab, .groups = d->groups};
  b->slab += d->groups;
  b->slab_room -= d->groups;
  b->groups += d->groups;
  add_to_totals(b->weights, tile, d);
  return AIRY_OK;
}

static void build_tiles(builder *b, draft *drafts, int threads) {
#pragma omp parallel for ordered schedule(dynamic) num_threads(threads)
  for (int64_t tile = 0; tile < b->weights->tiles; tile++) {
    draft *d = &drafts[omp_get_thread_num()];
    airy_integrate_weight_group *place = NULL;
    int rc = b->rc ? b->rc : draft_tile(b, tile, d);
#pragma omp ordered
    if (!b->rc) b->rc = rc ? rc : accept_tile(b, tile, d, &place);
    if (place) memcpy(place, d->group, d->groups * sizeof *place);
  }
}

int airy_integrate_weights_find(const airy_ctx *ctx, const airy_integrate_geometry *geometry,
                                const airy_integrate_binning *binning,
                                airy_integrate_corrections corrections, airy_pool *pool,
                                airy_integrate_weights *weights, airy_err *err) {
  int rc;
  int64_t pixels = geometry->rows * geometry->columns, budget = ctx->memory_share_bytes / 2;
  *weights = (airy_integrate_weights){
      .pixels = pixels,
      .bins = binning->bins[AIRY_INTEGRATE_RADIAL] * binning->bins[AIRY_INTEGRATE_AZIMUTH],
      .tiles = airy_div_up(pixels, AIRY_INTEGRATE_TILE_PIXELS),
      .dark = corrections.dark};
  int threads = threads_for(ctx, weights->tiles);
  builder b = builder_for(ctx->cpu_level, geometry, binning, corrections);
  b.weights = weights;
  b.pool = pool;
  b.most_groups = budget / (int64_t)sizeof(airy_integrate_weight_group);
  b.most_tile_groups = airy_min(b.most_groups / 4 / threads, INT32_MAX / 16);
  airy_pool scratch = {0};
  draft *drafts = NULL;
  ALLOC(pool, weights->tile, weights->tiles);
  ALLOC(pool, weights->total, weights->bins);
  ALLOC(pool, weights->norm, pixels);
  ALLOC(&scratch, drafts, threads);
  for (int i = 0; i < threads; i++) ALLOC(&scratch, drafts[i].next, weights->bins);
  build_tiles(&b, drafts, threads);
  NEED(b.rc != AIRY_EINPUT, AIRY_EINPUT,
       "the weights need more than a rank can spare of its %s of memory; use fewer bins or ranks",
       airy_text_bytes(ctx->memory_share_bytes).text);
  HAVE_MEMORY(!b.rc);
  for (int64_t bin = 0; bin < weights->bins; bin++) {
    weights->entries += weights->total[bin].entries;
    weights->longest_bin = airy_max(weights->longest_bin, weights->total[bin].entries);
  }
done:
  if (drafts)
    for (int i = 0; i < threads; i++) free(drafts[i].group);
  airy_pool_free(&scratch);
  return rc;
}

int airy_integrate_weights_sort(airy_integrate_weights *weights, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  if (weights->entry) goto done;
  ALLOC(pool, weights->start, weights->bins + 2);
  ALLOC(pool, weights->entry, weights->entries);
  // Each bin fills from its start to the next one's, which thereby moves into place.
  int64_t *next = weights->start + 1;
  for (int64_t bin = 0; bin < weights->bins; bin++)
    next[bin + 1] = next[bin] + weights->total[bin].entries;
  for (int64_t tile = 0; tile < weights->tiles; tile++)
    for (int64_t k = 0; k < weights->tile[tile].groups; k++) {
      const airy_integrate_weight_group *g = &weights->tile[tile].group[k];
      for (int i = 0; i < AIRY_INTEGRATE_GROUP_WEIGHTS && g->pixel[i] < AIRY_INTEGRATE_TILE_PIXELS;
           i++) {
        int32_t pixel = (int32_t)(tile * AIRY_INTEGRATE_TILE_PIXELS + g->pixel[i]);
        weights->entry[next[g->bin]++] = (airy_integrate_entry){
            .pixel = pixel, .weight = g->weight[i], .norm = weights->norm[pixel]};
      }
    }
done:
  return rc;
}
