// The picture of --plot.
#include "io/plot.h"

#include <math.h>

#include "core/base.h"
#include "vis/command/output.h"

enum { MOST_PLOTTED_CHANNELS = 32, MOST_PLOTTED_POINTS = 200000 };

static double length_m(const airy_vis_model *model, int64_t baseline) {
  const double *one = model->enu_m + INT64_C(3) * model->pairs[2 * baseline];
  const double *two = model->enu_m + INT64_C(3) * model->pairs[2 * baseline + 1];
  return hypot(hypot(two[0] - one[0], two[1] - one[1]), two[2] - one[2]);
}

int airy_vis_plot(const void *job, const char *output, const char *png, airy_err *err) {
  static const char *const labels[] = {[AIRY_VIS_XX] = "|xx| (Jy)",
                                       [AIRY_VIS_XY] = "|xy| (Jy)",
                                       [AIRY_VIS_YX] = "|yx| (Jy)",
                                       [AIRY_VIS_YY] = "|yy| (Jy)"};
  int rc, product = 0;
  const airy_vis_observation *observation = job;
  const airy_vis_model *model = &observation->job.model;
  airy_pool pool = {0};
  for (int i = 0; i < model->products; i++)
    if (model->product[i] == AIRY_VIS_XX) product = i;
  int64_t rows = model->baselines;
  int64_t shown =
      airy_clamp(MOST_PLOTTED_POINTS / rows, 1, airy_min(model->channels, MOST_PLOTTED_CHANNELS));
  double *values, *x, *y, *colour;
  ALLOC(&pool, values, 2 * rows);
  ALLOC(&pool, x, shown * rows);
  ALLOC(&pool, y, shown * rows);
  ALLOC(&pool, colour, shown * rows);
  for (int64_t k = 0; k < shown; k++) {
    int64_t channel = shown > 1 ? k * (model->channels - 1) / (shown - 1) : model->channels / 2;
    TRY(airy_uvh5_read_first_time(output, &observation->header, channel, product, values, err));
    for (int64_t row = 0; row < rows; row++) {
      int64_t at = row * shown + (k + row) % shown; // so that no channel hides the others
      x[at] = length_m(model, row);
      y[at] = hypot(values[2 * row], values[2 * row + 1]);
      colour[at] = model->frequency_hz[channel] / 1e6;
    }
  }
  const char *title;
  PRINT(&pool, title, "Visibilities at JD %.5f", observation->job.utc_jd[0]);
  airy_scatter scatter = {.labels = {.title = title,
                                     .x = "Baseline length (m)",
                                     .y = labels[model->product[product]],
                                     .colour = "Frequency (MHz)"},
                          .log_y = true,
                          .points = shown * rows,
                          .x = x,
                          .y = y,
                          .colour = colour};
  rc = airy_plot_scatter(png, &scatter, err);
done:
  airy_pool_free(&pool);
  return rc;
}
