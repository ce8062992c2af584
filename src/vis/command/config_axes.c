// The obsparam file's `freq` and `time`, which follow the same rules, and selections of them.
#include <math.h>
#include <stdlib.h>

#include "core/base.h"
#include "vis/command/observation.h"

// Where more are given than needed, earlier keys win.
enum { ARRAY, START, END, COUNT, WIDTH, LENGTH, OTHER_LENGTH, KEYS };
enum { MOST_SAMPLES = 10000000 };

// No array observes below this, and a frequency that is meant in MHz or GHz lies there.
static const double least_frequency_hz = 1e5;

typedef struct {
  const char *const *keys;      // by their role; then any others that are known
  double per_sample_unit[KEYS]; // a key's value for one unit of the samples; 0 if there is no key
  double tolerance;             // in that unit
} axis_rules;

typedef struct {
  const axis_rules *rules;
  const airy_yaml *section, *node[KEYS];
  double given[KEYS]; // in the samples' unit
  int64_t count;
  double *sample, *width; // widths in their key's unit
  double offset;          // of dates
} axis;

// pyuvsim adds time_offset to a date unless that looks whole already.
static void add_offset(const airy_vis_obsparam *r, const axis *a, int key, double *dates,
                       int64_t count) {
  double latest = -INFINITY;
  for (int64_t i = 0; i < count; i++) latest = fmax(latest, dates[i]);
  if (a->offset && latest > a->offset)
    airy_warn(r->log, "%s is above time_offset, which is not added to it",
              airy_yaml_place(a->node[key]).text);
  if (latest > a->offset) return;
  for (int64_t i = 0; i < count; i++) dates[i] += a->offset;
}

static int read_scalars(const airy_vis_obsparam *r, axis *a, airy_err *err) {
  int rc = AIRY_OK;
  for (int key = ARRAY; key < KEYS; key++) {
    double scale = a->rules->per_sample_unit[key];
    const airy_yaml *node = a->node[key] =
        scale ? airy_yaml_get(a->section, a->rules->keys[key]) : NULL;
    if (!node || key == ARRAY || (key == WIDTH && a->node[ARRAY])) continue;
    bool date = a->offset && (key == START || key == END);
    TRY((date ? airy_yaml_number : airy_yaml_positive)(node, &a->given[key], err));
    if (date) add_offset(r, a, key, &a->given[key], 1);
    a->given[key] /= scale;
    if (key == COUNT) EXPECT(airy_is_whole(a->given[key]), node, "a whole number");
  }
done:
  return rc;
}

static int read_list(airy_vis_obsparam *r, const airy_yaml *node, bool positive, int64_t *count,
                     double **values, airy_err *err) {
  int rc;
  const airy_yaml *list;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  EXPECT(list->count && (!*count || list->count == 1 || list->count == *count), list,
         *count ? "one number, or one for each sample" : "at least one number");
  if (!*count) *count = list->count;
  ALLOC(r->pool, *values, *count);
  for (int64_t i = 0; i < *count; i++)
    TRY((positive ? airy_yaml_positive : airy_yaml_number)(list->items[i % list->count],
                                                           &(*values)[i], err));
done:
  return rc;
}

static int from_array(airy_vis_obsparam *r, axis *a, airy_err *err) {
  int rc;
  TRY(read_list(r, a->node[ARRAY], !a->offset, &a->count, &a->sample, err));
  add_offset(r, a, ARRAY, a->sample, a->count);
  if (a->node[WIDTH]) return read_list(r, a->node[WIDTH], true, &a->count, &a->width, err);
  int64_t n = a->count;
  double step = n > 1 ? (a->sample[n - 1] - a->sample[0]) / (double)(n - 1) : 0;
  bool even = step != 0;
  for (int64_t i = 1; i < n; i++)
    even &= fabs(a->sample[i] - a->sample[i - 1] - step) <= a->rules->tolerance;
  NEED_AT(even, a->node[ARRAY], "has no even spacing, so %s must be given", a->rules->keys[WIDTH]);
  ALLOC(r->pool, a->width, n);
  for (int64_t i = 0; i < n; i++) a->width[i] = fabs(step) * a->rules->per_sample_unit[WIDTH];
done:
  return rc;
}

// Finds the count and the step from the keys of highest rank.
static int solve(axis *a, double *step, airy_err *err) {
  int rc;
  const double *given = a->given; // 0 if absent
  const char *const *keys = a->rules->keys;
  double count = given[COUNT], length = given[LENGTH] ? given[LENGTH] : given[OTHER_LENGTH];
  double extent = given[END] - given[START];
  bool both_ends = given[START] && given[END] && count != 1;
  NEED_AT(!both_ends || extent > 0 || (extent == 0 && !count), a->node[END], "must be above %s",
          keys[START]);
  *step = given[WIDTH];
  if (both_ends && count) *step = extent / (count - 1);
  if (!*step && length) *step = both_ends ? length - extent : count ? length / count : 0;
  if (!count && *step > 0) count = both_ends ? extent / *step + 1 : length / *step;
  NEED_AT((given[START] || given[END]) && count && *step > 0, a->section,
          "needs %s, or %s or %s with two more of those, %s, %s and %s", keys[ARRAY], keys[START],
          keys[END], keys[COUNT], keys[WIDTH], keys[LENGTH]);
  double whole = round(count);
  NEED_AT(whole >= 1 && fabs(count - whole) <= fmax(1e-5 * whole, a->rules->tolerance / *step),
          a->section, "spans %.6f times %s, expected a whole number", count, keys[WIDTH]);
  NEED_AT(whole <= MOST_SAMPLES, a->section, "has %.0f samples, expected at most %d", whole,
          MOST_SAMPLES);
  a->count = (int64_t)whole;
  if (both_ends && whole > 1) *step = extent / (whole - 1);
done:
  return rc;
}

static int from_steps(airy_vis_obsparam *r, axis *a, airy_err *err) {
  int rc;
  double step;
  TRY(solve(a, &step, err));
  double start = a->node[START] ? a->given[START] : a->given[END] - (double)(a->count - 1) * step;
  NEED_AT(start > 0, a->section, "starts at %g, expected a positive number", start);
  double width = step * a->rules->per_sample_unit[WIDTH];
  if (fabs(a->given[WIDTH] - step) <= a->rules->tolerance) // as typed, free of the ends' rounding
    TRY(airy_yaml_number(a->node[WIDTH], &width, err));
  ALLOC(r->pool, a->sample, a->count);
  ALLOC(r->pool, a->width, a->count);
  for (int64_t k = 0; k < a->count; k++) {
    a->sample[k] = start + (double)k * step;
    a->width[k] = width;
  }
done:
  return rc;
}

static void warn_of_surplus(const airy_vis_obsparam *r, const axis *a) {
  const double *scale = a->rules->per_sample_unit;
  int64_t last = a->count - 1;
  double length =
      fabs(a->sample[last] - a->sample[0]) + (a->width[0] + a->width[last]) / 2 / scale[WIDTH];
  double found[KEYS] = {[START] = a->sample[0],     [END] = a->sample[last],
                        [COUNT] = (double)a->count, [WIDTH] = a->width[0] / scale[WIDTH],
                        [LENGTH] = length,          [OTHER_LENGTH] = length};
  for (int key = START; key < KEYS; key++)
    if (a->given[key] && fabs(a->given[key] - found[key]) > a->rules->tolerance)
      airy_warn(r->log,
                "%s is %s, but the keys that rank above it give %.15g, which is used; remove the "
                "key that is wrong",
                airy_yaml_place(a->node[key]).text, a->node[key]->text, found[key] * scale[key]);
}

static int by_first(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)a, *(const double *)b);
}

// Refuses a repeated sample, and with `sort` puts them in order.
static int check_order(airy_vis_obsparam *r, axis *a, bool sort, airy_err *err) {
  int rc;
  double(*rows)[2];
  ALLOC(&r->scratch, rows, a->count);
  for (int64_t i = 0; i < a->count; i++) {
    rows[i][0] = a->sample[i];
    rows[i][1] = a->width[i];
  }
  qsort(rows, a->count, sizeof *rows, by_first);
  for (int64_t i = 0; i < a->count; i++) {
    NEED_AT(!i || rows[i][0] > rows[i - 1][0], a->node[ARRAY] ? a->node[ARRAY] : a->section,
            "holds %.15g twice", rows[i][0]);
    if (sort) {
      a->sample[i] = rows[i][0];
      a->width[i] = rows[i][1];
    }
  }
done:
  return rc;
}

static int read_axis(airy_vis_obsparam *r, axis *a, bool sort, airy_err *err) {
  int rc;
  TRY(airy_yaml_check_keys(a->section, a->rules->keys, NULL, err));
  TRY(airy_yaml_positive(airy_yaml_get(a->section, "time_offset"), &a->offset, err));
  TRY(read_scalars(r, a, err));
  TRY(a->node[ARRAY] ? from_array(r, a, err) : from_steps(r, a, err));
  warn_of_surplus(r, a);
  TRY(check_order(r, a, sort, err));
done:
  return rc;
}

int airy_vis_obsparam_frequencies(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err) {
  static const char *const keys[] = {[ARRAY] = "freq_array",
                                     [START] = "start_freq",
                                     [END] = "end_freq",
                                     [COUNT] = "Nfreqs",
                                     [WIDTH] = "channel_width",
                                     [LENGTH] = "bandwidth",
                                     "Nspws",
                                     NULL};
  static const axis_rules rules = {
      .keys = keys,
      .per_sample_unit =
          {[ARRAY] = 1, [START] = 1, [END] = 1, [COUNT] = 1, [WIDTH] = 1, [LENGTH] = 1},
      .tolerance = 1e-3};
  int rc;
  axis a = {.rules = &rules, .section = section};
  TRY(read_axis(r, &a, false, err));
  for (int64_t i = 0; i < a.count; i++)
    NEED_AT(a.sample[i] >= least_frequency_hz, section,
            "has a channel at %g Hz, expected %g or more; frequencies are in Hz, not MHz",
            a.sample[i], least_frequency_hz);
  const airy_yaml *windows = airy_yaml_get(section, "Nspws");
  TRY(airy_yaml_choice(windows, (const char *[]){"1", NULL}, &(int){0}, err));
  r->header->channels = a.count;
  r->header->frequency_hz = a.sample;
  r->header->channel_width_hz = a.width;
done:
  return rc;
}

int airy_vis_obsparam_times(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err) {
  static const char *const keys[] = {[ARRAY] = "time_array",
                                     [START] = "start_time",
                                     [END] = "end_time",
                                     [COUNT] = "Ntimes",
                                     [WIDTH] = "integration_time",
                                     [LENGTH] = "duration_hours",
                                     [OTHER_LENGTH] = "duration_days",
                                     "time_offset",
                                     NULL};
  static const axis_rules rules = {.keys = keys,
                                   .per_sample_unit = {[ARRAY] = 1,
                                                       [START] = 1,
                                                       [END] = 1,
                                                       [COUNT] = 1,
                                                       [WIDTH] = 86400,
                                                       [LENGTH] = 24,
                                                       [OTHER_LENGTH] = 1},
                                   .tolerance = 1e-3 / 86400};
  int rc;
  axis a = {.rules = &rules, .section = section};
  TRY(read_axis(r, &a, true, err));
  TRY_AT(section, airy_vis_site_check_times(&r->model->site, a.sample, a.count, r->log, err));
  r->header->times = a.count;
  r->header->utc_jd = a.sample;
  r->header->integration_s = a.width;
done:
  return rc;
}

// Marks the samples that a list names, by value or, with a negative tolerance, by index.
static int mark_samples(airy_vis_obsparam *r, const airy_yaml *node, const double *sample,
                        int64_t count, double tolerance, bool *wanted, airy_err *err) {
  int rc;
  const airy_yaml *list = NULL;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  if (!list) goto done;
  EXPECT(list->count, list, "at least one number");
  for (int64_t k = 0; k < list->count; k++) {
    double value = 0;
    bool found = false;
    TRY(airy_yaml_number(list->items[k], &value, err));
    for (int64_t i = 0; i < count; i++)
      if (tolerance < 0 ? (double)i == value : fabs(sample[i] - value) <= tolerance)
        found = wanted[i] = true;
    NEED_AT(found, list, "holds %s, which is none of the %lld samples", list->items[k]->text,
            (long long)count);
  }
done:
  return rc;
}

static int select_samples(airy_vis_obsparam *r, const airy_yaml *values, const airy_yaml *indices,
                          double tolerance, int64_t *count, double *sample, double *width,
                          airy_err *err) {
  int rc = AIRY_OK;
  bool *wanted;
  if (!values && !indices) goto done;
  ALLOC(&r->scratch, wanted, *count);
  TRY(mark_samples(r, values, sample, *count, tolerance, wanted, err));
  TRY(mark_samples(r, indices, sample, *count, -1, wanted, err));
  int64_t kept = 0;
  for (int64_t i = 0; i < *count; i++)
    if (wanted[i]) {
      sample[kept] = sample[i];
      width[kept++] = width[i];
    }
  *count = kept;
done:
  return rc;
}

int airy_vis_obsparam_select_axes(airy_vis_obsparam *r, const airy_yaml *select, airy_err *err) {
  airy_uvh5_header *h = r->header;
  r->band_hz[0] = INFINITY;
  for (int64_t i = 0; i < h->channels; i++) {
    r->band_hz[0] = fmin(r->band_hz[0], h->frequency_hz[i]);
    r->band_hz[1] = fmax(r->band_hz[1], h->frequency_hz[i]);
  }
  int rc =
      select_samples(r, airy_yaml_get(select, "frequencies"), airy_yaml_get(select, "freq_chans"),
                     1e-3, &h->channels, h->frequency_hz, h->channel_width_hz, err);
  return rc ? rc
            : select_samples(r, airy_yaml_get(select, "times"), NULL, 1e-3 / 86400, &h->times,
                             h->utc_jd, h->integration_s, err);
}
