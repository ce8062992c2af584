// A job as the program has it, and the files that it writes.
#pragma once

#include "mpi/shared_file.h"
#include "optics/job.h"
#include "run/command.h"

enum {
  AIRY_OPTICS_FWHM,
  AIRY_OPTICS_CENTROID_X,
  AIRY_OPTICS_CENTROID_Y,
  AIRY_OPTICS_EE50,
  AIRY_OPTICS_EE80,
  AIRY_OPTICS_FIGURES
};

// An image of the output: a sheet, or the first one's sums over whole pixels.
typedef struct {
  const char *fits_name, *h5_name;
  int64_t sheet, binning, layers;
  int64_t width, height, offset; // `offset` is in a FITS file
} airy_optics_image;

typedef struct {
  airy_optics_job job; // first, as the driver takes the task for it
  bool hdf5, measures;
  const char *output; // NULL for none
  int64_t images;
  airy_optics_image *image;
  double *figures[AIRY_OPTICS_FIGURES]; // [point], once they are measured

  const char *partial;
  airy_shared_file *fits;
  hid_t file;
} airy_optics_task;

extern const airy_format airy_optics_format;

int airy_optics_list_images(airy_optics_task *task, airy_err *err);
int64_t airy_optics_output_bytes(const airy_optics_task *task);

// By rank 0: the whole file but for its images' values.
int airy_optics_create_fits(airy_optics_task *task, const char *path, const airy_stamp *stamp,
                            airy_err *err);
int airy_optics_create_h5(const airy_optics_task *task, const char *path, const airy_stamp *stamp,
                          airy_err *err);

// From a whole output.
int airy_optics_measure(void *self, const char *path, airy_err *err);
int airy_optics_plot(const void *self, const char *output, const char *png, airy_err *err);

static inline int airy_optics_value_bytes(const airy_optics_task *task) {
  return task->job.ctx->settings.precision == AIRY_SINGLE ? 4 : 8;
}
