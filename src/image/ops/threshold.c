// Thresholds, at a value or at a level from the whole volume's histogram.
#include <stdlib.h>

#include "image/flow.h"

enum { OTSU, TRIANGLE };
const char *const airy_image_level_methods[] = {[OTSU] = "otsu", [TRIANGLE] = "triangle", NULL};

typedef struct {
  int method;
  double value;
} threshold_keys;

static const airy_opt threshold_options[] = {
    {"method", AIRY_OPT_CHOICE, offsetof(threshold_keys, method), .preset = "otsu",
     .choices = airy_image_level_methods, .help = "finds the level from the volume's histogram"},
    {"value", AIRY_OPT_REAL, offsetof(threshold_keys, value), .value = "V", AIRY_OPT_FINITE,
     .help = "the level, in place of a method"},
    {0}};

enum { MOST_DENSE_BINS = 1 << 18 };

typedef struct {
  int64_t bin, count;
} filled_bin;

typedef struct {
  airy_image_flow *flow;
  double range[2]; // minus the least, and the greatest
  airy_image_bins bins;
  int64_t *counts;
  airy_image_tally filled; // the only count of integers that lie too far apart for a table
} histogram;

static int find_range(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                      const airy_view *out, airy_err *err) {
  (void)tile;
  (void)out;
  histogram *h = self;
  double own[2] = {0};
  int rc = w->kernels->range(w, in, own, err);
  pthread_mutex_lock(&h->flow->lock);
  h->range[0] = fmax(h->range[0], -own[0]);
  h->range[1] = fmax(h->range[1], own[1]);
  pthread_mutex_unlock(&h->flow->lock);
  return rc;
}

static int count_densely(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                         const airy_view *out, airy_err *err) {
  (void)tile;
  (void)out;
  histogram *h = self;
  const uint32_t *counts;
  int rc = w->kernels->count(w, in, &h->bins, &counts, err);
  pthread_mutex_lock(&h->flow->lock);
  for (int64_t i = 0; !rc && i < h->bins.count; i++) h->counts[i] += counts[i];
  pthread_mutex_unlock(&h->flow->lock);
  return rc;
}

static int count_sparsely(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                          const airy_view *out, airy_err *err) {
  (void)tile;
  (void)out;
  int rc;
  histogram *h = self;
  airy_view host;
  int64_t length = in->box.size[AXIS_X];
  TRY(airy_image_on_host(w, in, &host, err));
  TRY(airy_buffer_fit(w->own, length * (int64_t)sizeof(filled_bin), err));
  w->own->used = length * (int64_t)sizeof(filled_bin);
  AIRY_EACH_ROW(host.box, z, y) {
    const int32_t *row = (const int32_t *)airy_view_row(&host, z, y);
    for (int64_t x = 0; x < length; x++)
      ((filled_bin *)w->own->at)[x] = (filled_bin){
          (host.type == AIRY_U32 ? (int64_t)(uint32_t)row[x] : row[x]) - (int64_t)h->bins.low, 1};
    TRY(airy_image_tally_add(h->flow, &h->filled, w->own, err));
  }
done:
  return rc;
}

static void merge_bins(void *into, const void *from) {
  ((filled_bin *)into)->count += ((const filled_bin *)from)->count;
}

// Collective. Lists the bins that are not empty.
static int fill(histogram *h, const airy_image_step *step, int64_t *count, airy_err *err) {
  int rc;
  airy_image_flow *flow = h->flow;
  if (h->bins.count > MOST_DENSE_BINS) {
    TRY(airy_image_flow_sweep(flow, count_sparsely, h, false, err));
    TRY(airy_image_tally_finish(flow, &h->filled, count, err));
    if (h->filled.end_key == AIRY_IMAGE_ALL_KEYS) goto done;
    int64_t most = airy_min(h->bins.count, airy_voxels(step->in.size));
    return airy_image_flow_refuse_list(flow, step, airy_image_tally_bytes(flow, &h->filled, most),
                                       err);
  }
  h->counts = calloc(h->bins.count, sizeof *h->counts);
  rc = h->counts
           ? airy_buffer_fit(&h->filled.items, h->bins.count * (int64_t)sizeof(filled_bin), err)
           : OUT_OF_MEMORY;
  TRY(airy_agree(flow->comm, rc, err));
  TRY(airy_image_flow_sweep(flow, count_densely, h, false, err));
  airy_comm_sum_integers(flow->comm, h->counts, h->bins.count);
  for (int64_t i = 0; i < h->bins.count; i++)
    if (h->counts[i])
      ((filled_bin *)h->filled.items.at)[(*count)++] = (filled_bin){i, h->counts[i]};
done:
  return rc;
}

// The criterion is the same for the bins' numbers as for their centres, and so its sums are exact.
static int64_t otsu(const filled_bin *bins, int64_t count) {
  double all = 0, all_sum = 0, low = 0, low_sum = 0, best = -1;
  int64_t chosen = bins->bin;
  for (int64_t i = 0; i < count; i++) {
    all += (double)bins[i].count;
    all_sum += (double)bins[i].count * (double)(bins[i].bin - bins->bin);
  }
  for (int64_t i = 0; i < count - 1; i++) {
    low += (double)bins[i].count;
    low_sum += (double)bins[i].count * (double)(bins[i].bin - bins->bin);
    double gap = low_sum / low - (all_sum - low_sum) / (all - low),
           variance = low * (all - low) * gap * gap;
    if (variance > best) {
      best = variance;
      chosen = bins[i].bin;
    }
  }
  return chosen;
}

// Of a stretch of empty bins, only the one nearest to the peak can win.
static int64_t triangle(const filled_bin *bins, int64_t count) {
  const filled_bin *peak = bins, *last = bins + count - 1;
  for (const filled_bin *bin = bins; bin <= last; bin++)
    if (bin->count > peak->count) peak = bin;
  int64_t step = peak->bin - bins->bin >= last->bin - peak->bin ? 1 : -1;
  const filled_bin *start = step > 0 ? bins : last;
  double width = (double)llabs(peak->bin - start->bin), best = -INFINITY;
  int64_t chosen = start->bin;
  for (const filled_bin *bin = start; bin != peak; bin += step) {
    const filled_bin tried[] = {*bin, {bin[step].bin - step, 0}};
    for (int i = 0; i < 1 + (tried[1].bin != bin->bin); i++) {
      // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): at most two are tried
      double score = (double)llabs(tried[i].bin - start->bin) * (double)peak->count -
                     width * (double)tried[i].count;
      if (score > best) {
        best = score;
        chosen = tried[i].bin;
      }
    }
  }
  return chosen;
}

int airy_image_find_level(airy_image_flow *flow, const airy_image_step *step, int method,
                          airy_err *err) {
  int rc = AIRY_OK;
  airy_sample type = step->in.type;
  histogram h = {
      .flow = flow,
      .range = {-INFINITY, -INFINITY},
      .filled = {
          .item_bytes = sizeof(filled_bin), .merge = merge_bins, .end_key = AIRY_IMAGE_ALL_KEYS}};
  double *level = &flow->levels[step - flow->chain_plan->steps];
  int64_t count = 0;
  if (image_bits(type) <=
      16) { // counting the type's whole range is quicker than finding the volume's
    h.range[0] = -image_least(type);
    h.range[1] = image_greatest(type);
  } else {
    TRY(airy_image_flow_sweep(flow, find_range, &h, false, err));
    airy_comm_max_reals(flow->comm, h.range, 2);
  }
  double low = -h.range[0], span = h.range[1] - low;
  if (!isfinite(span))
    TRY(airy_image_flow_not_finite(flow, "threshold meets an infinite range", err));
  *level = low;
  if (span == 0) goto done;
  h.bins = image_is_float(type)
               ? (airy_image_bins){.low = low, .span = span, .count = IMAGE_FLOAT_BINS}
               : (airy_image_bins){.low = low, .count = (int64_t)span + 1};
  TRY(fill(&h, step, &count, err));
  NEED(count > 0, AIRY_ERUN, "%s: the device gave an empty histogram", step->pair->name);
  double bin = (double)(method == OTSU ? otsu : triangle)((filled_bin *)h.filled.items.at, count);
  *level += image_is_float(type) ? (bin + 0.5) * span / IMAGE_FLOAT_BINS : bin;
done:
  if (!rc) airy_image_job_note_level(flow->job, flow->chain_plan, flow->volume, step, *level);
  free(h.counts);
  airy_buffer_free(&h.filled.items);
  return rc;
}

static int run_whole(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  return airy_image_find_level(flow, step, ((const threshold_keys *)step->keys)->method, err);
}

// Floats are compared with the greatest float that is not above the level.
static AIRY_IMAGE_RUN(run) {
  const threshold_keys *keys = step->keys;
  double level = step->op.run_whole ? flow->levels[step - flow->chain_plan->steps] : keys->value;
  float near = (float)level;
  if (!airy_sample_is_wide(in->type)) level = near > level ? nextafterf(near, -INFINITY) : near;
  return w->kernels->point(w, in, NULL, (airy_image_formula){.how = IMAGE_ABOVE, .b = level}, out,
                           err);
}

static AIRY_IMAGE_BIND(bind) {
  step->out.type = AIRY_U8;
  step->halo_ns = 0.5;
  if (!airy_image_step_has_key(step, "value")) return AIRY_OK;
  step->op.run_whole = NULL;
  step->op.stage = AIRY_IMAGE_STAGE_POINTS;
  step->halo_ns = 0;
  return airy_image_step_has_key(step, "method")
             ? FAILURE(AIRY_EINPUT, "expected either method or value")
             : AIRY_OK;
}

const airy_image_op airy_image_threshold_ops[] = {
    {.name = "threshold",
     .summary = "uint8: 1 above the level",
     AIRY_IMAGE_KEYS(threshold_options, threshold_keys),
     .bind = bind,
     .run = run,
     .run_whole = run_whole,
     .stage = AIRY_IMAGE_STAGE_HISTOGRAM},
    {0}};
