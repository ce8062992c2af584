// PNG plots with axes and a colour bar. Labels are ASCII, which cairo draws even without fonts.
#pragma once

#include "core/error.h"

typedef struct {
  const char *title, *x_label, *y_label, *colour_label;
  bool log_y; // points that are not positive are then left out
  int64_t points;
  const double *x, *y, *colour;
} airy_scatter;

int airy_plot_scatter(const char *path, const airy_scatter *scatter, airy_err *err);
