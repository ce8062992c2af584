// A map's summed intensity, several curves as an image, or else the first row's curve or cake.
#include "io/plot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "integrate/command/output/nexus.h"
#include "integrate/command/output/output.h"
#include "integrate/command/output/text_output.h"

// Small-angle data falls by decades, and a cake's rings drown in the strongest few.
static const double logarithmic_from = 30;

enum { MOST_SAMPLES = 10007, MOST_LINES = 1024, MOST_PICTURE_VALUES = 1 << 24 };

typedef struct {
  const airy_integrate_reduction *reduction;
  hid_t file; // unless the output is text
  float *row;
  airy_pool pool;
} reading;

// With NaN for the empty bins. Unless one set of weights made all rows, only their value shows
// them.
static int read_row(const reading *in, int64_t row, double *values, airy_err *err) {
  const airy_integrate_reduction *r = in->reduction;
  const airy_integrate_model *model = &r->job.model;
  airy_integrate_share share = airy_integrate_share_of_rows(&r->job, row, 1, NULL);
  share.results.intensity = in->row;
  int rc = r->texts ? airy_integrate_text_output_read(r, row, in->row, err)
                    : airy_integrate_nexus_read(r, in->file, false, &share, err);
  for (int64_t i = 0; !rc && i < model->weights.bins; i++) {
    bool empty = r->job.poses || r->job.next ? in->row[i] == (float)model->setup.empty
                                             : !model->weights.total[i].entries;
    values[i] = empty ? NAN : in->row[i];
  }
  return rc;
}

// If nearly all values are positive, and the peak is far above their geometric mean.
static bool suits_logarithm(const double *values, int64_t count) {
  double positive = 0, negative = 0, logarithms = 0, peak = 0;
  for (const double *v = values; v < values + count; v++) {
    if (*v > 0) {
      positive++;
      logarithms += log(*v);
      peak = fmax(peak, *v);
    }
    negative += *v < 0;
  }
  return positive > 20 * negative && peak > logarithmic_from * exp(logarithms / positive);
}

static int compare(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)a, *(const double *)b);
}

// Slivers of pixels would stretch a logarithmic colour scale, and bins without counts fall off it.
static int raise_lowest(double *values, int64_t count, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t kept = 0, step = count / MOST_SAMPLES + 1;
  double *sample;
  ALLOC(pool, sample, MOST_SAMPLES + 1);
  for (int64_t i = 0; i < count; i += step)
    if (values[i] > 0) sample[kept++] = values[i];
  qsort(sample, kept, sizeof *sample, compare);
  for (int64_t i = 0; i < count; i++)
    if (values[i] < sample[kept / 100]) values[i] = sample[kept / 100];
done:
  return rc;
}

static int draw_picture(reading *in, const char *png, airy_picture picture, double *values,
                        airy_err *err) {
  int64_t count = picture.x.count * picture.y.count;
  picture.values = values;
  picture.log = suits_logarithm(values, count);
  int rc = picture.log ? raise_lowest(values, count, &in->pool, err) : AIRY_OK;
  return rc ? rc : airy_plot_picture(png, &picture, err);
}

// Of three axes, it is the first plane.
static int draw_map(reading *in, const char *png, const char *name, airy_err *err) {
  int rc;
  const airy_integrate_scan *scan = &in->reduction->scan;
  int64_t bins = in->reduction->job.model.weights.bins, index[AIRY_INTEGRATE_MOST_SCAN_AXES];
  int64_t lines = scan->shape[scan->rank - 2], points = scan->shape[scan->rank - 1];
  double *row, *sums;
  ALLOC(&in->pool, row, bins);
  ALLOC(&in->pool, sums, lines * points);
  for (int64_t i = 0; i < lines * points; i++) {
    double sum = NAN;
    TRY(read_row(in, i, row, err));
    for (int64_t bin = 0; bin < bins; bin++)
      if (!isnan(row[bin])) sum = isnan(sum) ? row[bin] : sum + row[bin];
    airy_integrate_scan_place(scan, i, index);
    sums[index[scan->rank - 2] * points + index[scan->rank - 1]] = sum;
  }
  airy_phrase title = airy_text_print("%s%s", name, scan->rank > 2 ? ", plane 0" : "");
  airy_picture picture = {.labels = {title.text, "Point", "Line", "Summed intensity"},
                          .x = {points, 0, 1},
                          .y = {lines, 0, 1}};
  rc = draw_picture(in, png, picture, sums, err);
done:
  return rc;
}

// Of more rows than the picture has lines, it takes every so many.
static int draw_curves(reading *in, const char *png, airy_plot_labels labels, airy_err *err) {
  int rc;
  const airy_integrate_job *job = &in->reduction->job;
  airy_range radial = airy_integrate_axis(&job->model, AIRY_INTEGRATE_RADIAL);
  int64_t rows = airy_integrate_rows(job);
  int64_t step = airy_div_up(rows, airy_clamp(MOST_PICTURE_VALUES / radial.count, 2, MOST_LINES));
  int64_t lines = airy_div_up(rows, step);
  double *values;
  ALLOC(&in->pool, values, lines * radial.count);
  for (int64_t i = 0; i < lines; i++) TRY(read_row(in, i * step, values + i * radial.count, err));
  labels.y = "Row";
  rc = draw_picture(in, png,
                    (airy_picture){.labels = labels, .x = radial, .y = {lines, 0, (double)step}},
                    values, err);
done:
  return rc;
}

static int draw_first_row(reading *in, const char *png, airy_plot_labels labels, airy_err *err) {
  int rc;
  const airy_integrate_job *job = &in->reduction->job;
  const airy_integrate_model *model = &job->model;
  const airy_integrate_unit *unit = model->geometry.unit;
  airy_range radial = airy_integrate_axis(model, AIRY_INTEGRATE_RADIAL);
  double *x, *y;
  ALLOC(&in->pool, x, radial.count);
  ALLOC(&in->pool, y, model->weights.bins);
  TRY(read_row(in, 0, y, err));
  airy_phrase title =
      job->adds ? airy_text_print("%s, row 0", labels.title)
                : airy_text_print("%s, frame %.0f", labels.title, (double)job->rows->frame->index);
  labels.title = title.text;
  if (model->binning.cake) {
    labels.y = unit[1].label;
    airy_picture picture = {.labels = labels,
                            .x = radial,
                            .y = airy_integrate_axis(model, AIRY_INTEGRATE_AZIMUTH),
                            .to_scale = airy_integrate_needs_wavelength(unit[0].kind) &&
                                        !strcmp(unit[0].udunits, unit[1].udunits)};
    return draw_picture(in, png, picture, y, err);
  }
  for (int64_t i = 0; i < radial.count; i++) x[i] = radial.first + (double)i * radial.step;
  airy_scatter curve = {.labels = {labels.title, labels.x, labels.colour},
                        .log_y = suits_logarithm(y, radial.count),
                        .points = radial.count,
                        .x = x,
                        .y = y};
  rc = airy_plot_scatter(png, &curve, err);
done:
  return rc;
}

int airy_integrate_plot(const void *job, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_integrate_reduction *r = job;
  const airy_integrate_model *model = &r->job.model;
  airy_h5_scope scope = {0};
  reading in = {.reduction = r};
  airy_phrase name = airy_text_print("%.60s", basename(r->job.rows->frame->path));
  airy_plot_labels labels = {.title = name.text,
                             .x = model->geometry.unit->label,
                             .colour = model->setup.median ? "Median intensity" : "Intensity"};
  for (char *c = name.text; *c; c++)
    if (*c < ' ' || *c > '~') *c = '?';
  ALLOC(&in.pool, in.row, model->weights.bins);
  if (!r->texts) TRY(airy_h5_open(r->nexus ? r->nexus->path : output, &scope, &in.file, err));
  if (r->scan.rank > 1)
    rc = draw_map(&in, png, name.text, err);
  else if (airy_integrate_rows(&r->job) > 1 && !model->binning.cake)
    rc = draw_curves(&in, png, labels, err);
  else
    rc = draw_first_row(&in, png, labels, err);
done:
  airy_h5_release(&scope);
  airy_pool_free(&in.pool);
  return rc;
}
