// PNG plots with axes and a colour bar. Labels are ASCII, which cairo draws even without fonts.
#pragma once

#include "core/error.h"

extern const bool airy_plots_are_built; // if not, the calls below fail

typedef struct {
  const char *title, *x, *y, *colour;
} airy_plot_labels;

typedef struct {
  airy_plot_labels labels;
  bool log_y; // points that are not positive are then left out
  int64_t points;
  const double *x, *y;
  const double *colour; // NULL joins the points in a curve, which a NaN breaks
} airy_scatter;

int airy_plot_scatter(const char *path, const airy_scatter *scatter, airy_err *err);

// Row 0 is at the bottom. Values that cannot be shown, such as NaN, are left white.
typedef struct {
  airy_plot_labels labels;
  airy_range x, y;       // of the samples' centres
  const double *values;  // [y][x]
  const double *regions; // [y][x], or NULL. Each number but 0 tints the values, which are grey.
  bool log;
  bool contours; // filled bands between round values, in place of a cell for each sample
  bool to_scale; // a unit is as long on both axes, unless that would leave a sliver
} airy_picture;

int airy_plot_picture(const char *path, const airy_picture *picture, airy_err *err);

// Side by side, each with its own colour bar.
int airy_plot_pictures(const char *path, const airy_picture *pictures, int count, airy_err *err);
