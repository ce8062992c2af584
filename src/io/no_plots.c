// Stands in for plot.c in a build without cairo.
#include "io/plot.h"

const bool airy_plots_are_built = false;

static int refuse(const char *path, airy_err *err) {
  return FAILURE(AIRY_EINPUT, "%s: this airy was built without plots", path);
}

int airy_plot_scatter(const char *path, const airy_scatter *scatter, airy_err *err) {
  (void)scatter;
  return refuse(path, err);
}

int airy_plot_picture(const char *path, const airy_picture *picture, airy_err *err) {
  (void)picture;
  return refuse(path, err);
}

int airy_plot_pictures(const char *path, const airy_picture *pictures, int count, airy_err *err) {
  (void)pictures;
  (void)count;
  return refuse(path, err);
}
