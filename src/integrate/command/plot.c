// The first frame's curve or cake.
#include "io/plot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "integrate/command/output.h"
#include "integrate/command/text_output.h"

// Small-angle data falls by decades, and a cake's rings drown in the strongest few.
static const double logarithmic_from = 30;

enum { MOST_SAMPLES = 10007 };

static int read_first_row(const airy_integrate_reduction *r, const char *output, float *row,
                          airy_err *err) {
  if (r->as_text) return airy_integrate_text_output_read(r, row, err);
  airy_h5_scope scope = {0};
  hid_t file;
  int rc = airy_h5_open(output, &scope, &file, err);
  if (!rc) rc = airy_integrate_read_rows(r, file, AIRY_INTEGRATE_OUT_INTENSITY, 0, 1, row, err);
  airy_h5_release(&scope);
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

int airy_integrate_plot(const void *job, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_integrate_reduction *r = job;
  const airy_integrate_model *model = &r->job.model;
  const airy_frame *frame = r->job.rows->frame;
  airy_range radial = airy_integrate_axis(model, AIRY_INTEGRATE_RADIAL);
  int64_t bins = model->weights.bins;
  airy_pool pool = {0};
  float *row;
  double *x, *y;
  char *title;
  ALLOC(&pool, row, bins);
  ALLOC(&pool, x, radial.count);
  ALLOC(&pool, y, bins);
  TRY(read_first_row(r, output, row, err));
  for (int64_t i = 0; i < radial.count; i++) x[i] = radial.first + (double)i * radial.step;
  for (int64_t i = 0; i < bins; i++) y[i] = model->weights.total[i].entries ? row[i] : NAN;
  PRINT(&pool, title, "%.60s, frame %.0f", basename(frame->path), (double)frame->index);
  for (char *c = title; *c; c++)
    if (*c < ' ' || *c > '~') *c = '?';
  const char *label = model->setup.median ? "Median intensity" : "Intensity";
  bool logarithmic = suits_logarithm(y, bins);
  if (model->binning.cake && logarithmic) TRY(raise_lowest(y, bins, &pool, err));
  if (model->binning.cake)
    rc = airy_plot_picture(
        png,
        &(airy_picture){.labels = {title, model->unit.label, "Azimuth (deg)", label},
                        .x = radial,
                        .y = airy_integrate_axis(model, AIRY_INTEGRATE_AZIMUTH),
                        .values = y,
                        .log = logarithmic},
        err);
  else
    rc = airy_plot_scatter(png,
                           &(airy_scatter){.labels = {title, model->unit.label, label},
                                           .log_y = logarithmic,
                                           .points = bins,
                                           .x = x,
                                           .y = y},
                           err);
done:
  airy_pool_free(&pool);
  return rc;
}
