#include "optics/command/output.h"

#include <inttypes.h>

#include "io/array/element.h"
#include "io/file.h"

enum { PIECE_VALUES = 1 << 16 };

int airy_optics_list_images(airy_optics_task *task, airy_err *err) {
  int rc;
  airy_optics_job *job = &task->job;
  const airy_optics_optic *detector =
      job->base.fresnel ? NULL : airy_optics_system_detector(&job->base);
  ALLOC(&job->pool, task->image, job->sample.sheets + 1);
  for (int64_t i = 0; i < job->sample.sheets; i++) {
    const airy_optics_window *window = &job->sample.sheet[i].window;
    airy_optics_image *image = &task->image[task->images++];
    int64_t binning = job->sample.sheet[i].binning;
    *image = (airy_optics_image){.fits_name = NULL,
                                 .h5_name = "psf",
                                 .sheet = i,
                                 .binning = binning,
                                 .layers = i ? 2 : job->sweep.points,
                                 .width = airy_optics_window_side(window, 0) / binning,
                                 .height = airy_optics_window_side(window, 1) / binning};
    if (i) PRINT(&job->pool, image->fits_name, "PLANE%" PRId64, i - 1);
    if (i) PRINT(&job->pool, image->h5_name, "plane%" PRId64, i - 1);
    if (!i && detector)
      task->image[task->images++] =
          (airy_optics_image){.fits_name = "DET_SAMP",
                              .h5_name = "det_samp",
                              .sheet = 0,
                              .binning = image->width / detector->pixels[0],
                              .layers = image->layers,
                              .width = detector->pixels[0],
                              .height = detector->pixels[1]};
  }
done:
  return rc;
}

int64_t airy_optics_output_bytes(const airy_optics_task *task) {
  int64_t values = 0;
  for (const airy_optics_image *image = task->image; image < task->image + task->images; image++)
    values += airy_times(image->layers, image->width * image->height);
  return airy_times(values, airy_optics_value_bytes(task));
}

static int create(void *self, const char *path, const airy_stamp *stamp, airy_err *err) {
  airy_optics_task *task = self;
  return task->hdf5 ? airy_optics_create_h5(task, path, stamp, err)
                    : airy_optics_create_fits(task, path, stamp, err);
}

// From the file, as the header of a run that is resumed has its own command line.
static int find_offsets(airy_optics_task *task, const char *path, airy_err *err) {
  int rc, status = 0;
  airy_fits_image file = {0};
  TRY(airy_fits_open(path, &file, err));
  for (int i = 0; i < task->images; i++) {
    LONGLONG data = 0;
    fits_movabs_hdu(file.fits, i + 1, NULL, &status);
    fits_get_hduaddrll(file.fits, NULL, &data, NULL, &status);
    task->image[i].offset = data;
  }
  rc = airy_fits_check(status, path, "an image", err);
done:
  airy_fits_close(&file);
  return rc;
}

static int open_file(void *self, const airy_comm *comm, const char *path, airy_err *err) {
  airy_optics_task *task = self;
  task->partial = path;
  task->file = -1;
  if (task->hdf5) return airy_h5_open_shared(comm, path, &task->file, err);
  int rc = airy_agree(comm, find_offsets(task, path, err), err);
  return rc ? rc : airy_shared_file_open(comm, path, &task->fits, err);
}

static int close_file(void *self, airy_err *err) {
  airy_optics_task *task = self;
  airy_shared_file *fits = task->fits;
  task->fits = NULL;
  if (!task->hdf5) return airy_shared_file_close(task->job.ctx->comm, fits, AIRY_OK, err);
  return airy_h5_close(task->file, task->partial, AIRY_OK, err);
}

// Spoils the values.
static int write_rows(const airy_optics_task *task, const airy_optics_image *image, int64_t layer,
                      int64_t row, int64_t rows, double *values, airy_err *err) {
  int64_t count = rows * image->width, bytes = airy_optics_value_bytes(task);
  double unsound = 0;
#pragma omp simd reduction(+ : unsound)
  for (int64_t i = 0; i < count; i++)
    unsound += fabs(values[i]) < (bytes == 4 ? 3e38 : INFINITY) ? 0. : 1.;
  if (unsound)
    return FAILURE(AIRY_ERUN,
                   "%s: the result overflows; scale the maps down, or use double precision",
                   task->output);
  if (bytes == 4)
    for (int64_t i = 0; i < count; i++)
      memcpy((char *)values + 4 * i, &(float){(float)values[i]}, 4);
  if (!task->hdf5) {
    airy_elements_to_native((airy_element){AIRY_FLOAT, (int)bytes, true}, values, count);
    return airy_shared_file_write(
        task->fits, image->offset + (layer * image->height + row) * image->width * bytes, values,
        count * bytes, err);
  }
  airy_h5_scope scope = {0};
  int skip = !image->sheet && !task->job.sweep.keys;
  int rc = airy_h5_write_box(
      airy_h5_keep(&scope, H5Dopen2(task->file, image->h5_name, H5P_DEFAULT)),
      bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE, (int64_t[]){layer, row, 0} + skip,
      (int64_t[]){1, rows, image->width} + skip, values, err);
  airy_h5_release(&scope);
  if (count * bytes >= PIECE_VALUES) airy_file_write_back(task->partial);
  return rc;
}

// This rank's rows of a sheet, a few at a time. A field becomes its amplitude and its phase.
static int write_sheet(const airy_optics_task *task, const airy_optics_image *image, int64_t point,
                       double *values, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_optics_slabs slabs = task->job.slabs;
  int64_t start = task->job.sample.sheet[image->sheet].window.first[1],
          most = airy_max(PIECE_VALUES / image->width, 1);
  double *parts;
  ALLOC(&pool, parts, image->sheet ? most * image->width : 0);
  for (int64_t row = 0, rows; row < image->height; row += rows) {
    rows = airy_min(
        airy_min(image->height - row, most),
        slabs.ranks > 1 ? AIRY_OPTICS_BLOCK_LINES - (start + row) % AIRY_OPTICS_BLOCK_LINES : most);
    if (airy_optics_slab_owner(slabs, start + row) != slabs.rank) continue;
    if (!image->sheet) TRY(write_rows(task, image, point, row, rows, values, err));
    if (image->sheet)
      for (int layer = 0; layer < 2; layer++) {
        for (int64_t i = 0; i < rows * image->width; i++) {
          double re = values[2 * i] + 0, im = values[2 * i + 1] + 0; // -0 becomes 0
          parts[i] = layer ? atan2(im, re) : hypot(im, re);
        }
        TRY(write_rows(task, image, layer, row, rows, parts, err));
      }
    values += rows * image->width * (image->sheet ? 2 : 1);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// Collective over the slabs.
static int write_binned(const airy_optics_task *task, const airy_optics_image *image, int64_t point,
                        const double *psf, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_optics_slabs slabs = task->job.slabs;
  double *sums = airy_pool_alloc(&pool, image->width * image->height, sizeof *sums);
  TRY(airy_agree(slabs.comm, sums ? AIRY_OK : OUT_OF_MEMORY, err));
  airy_optics_bin(&task->job, psf, image->binning, sums);
  if (slabs.ranks > 1)
    for (int64_t row = 0; row < image->height; row++)
      airy_comm_sum(slabs.comm, sums + row * image->width, (int)image->width);
  if (!slabs.rank) rc = write_rows(task, image, point, 0, image->height, sums, err);
done:
  airy_pool_free(&pool);
  return rc;
}

static int write_point(void *self, int64_t point, void *given, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_task *task = self;
  double *result = airy_optics_result(&task->job, given);
  bool binned = task->images > task->job.sample.sheets;
  bool only_sums = task->image->binning > 1;
  if (result && (binned || only_sums))
    rc = write_binned(task, &task->image[binned], point, result, err);
  if (result)
    for (int64_t i = only_sums; !rc && i < task->images; i += 1 + (!i && binned))
      rc = write_sheet(task, &task->image[i], point,
                       result + airy_optics_sheet_offset(&task->job.sample, task->image[i].sheet,
                                                         task->job.slabs),
                       err);
  return rc;
}

static int64_t layer_bytes(const airy_optics_task *task, const airy_optics_image *image) {
  return image->height * image->width * airy_optics_value_bytes(task);
}

static int locate_headers(const airy_optics_task *task, const char *path, airy_audit *audit,
                          airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char **names;
  int64_t end = 0, bytes;
  if (task->hdf5) {
    ALLOC(&pool, names, task->images + 1);
    for (int64_t i = 0; i < task->images; i++) names[i] = task->image[i].h5_name;
    rc = airy_audit_h5_header(audit, path, names, err);
    goto done;
  }
  for (const airy_optics_image *image = task->image; image < task->image + task->images; image++) {
    TRY(airy_audit_bytes(audit, path, end, image->offset - end, err));
    end = image->offset + image->layers * layer_bytes(task, image);
  }
  TRY(airy_file_check(path, &bytes, err));
  rc = airy_audit_bytes(audit, path, end, bytes - end, err);
done:
  airy_pool_free(&pool);
  return rc;
}

// A point has a layer of each PSF, and all of each intermediate plane.
static int locate(const void *self, const char *path, int64_t point, airy_audit *audit,
                  airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_task *task = self;
  if (point == AIRY_HEADERS) return locate_headers(task, path, audit, err);
  for (const airy_optics_image *image = task->image; image < task->image + task->images; image++) {
    int64_t first = image->sheet ? 0 : point, layers = image->sheet ? image->layers : 1;
    int axes = image->sheet || task->job.sweep.keys;
    TRY(task->hdf5 ? airy_audit_box(audit, path, image->h5_name, axes, &first, &layers, err)
                   : airy_audit_bytes(audit, path, image->offset + first * layer_bytes(task, image),
                                      layers * layer_bytes(task, image), err));
  }
done:
  return rc;
}

static int read_stamp(const void *self, const airy_target *target, const char *path,
                      airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  (void)target;
  int rc, hdus = 0, status = 0;
  const airy_optics_task *task = self;
  airy_fits_image file = {0};
  LONGLONG end = 0;
  int64_t bytes = 0;
  if (task->hdf5) return airy_stamp_read_h5(path, pool, stamp, err);
  TRY(airy_fits_open(path, &file, err));
  TRY(airy_file_check(path, &bytes, err));
  TRY(airy_fits_long_text(&file, "AIRYCMD", pool, &stamp->command, err));
  TRY(airy_fits_long_text(&file, "AIRYSETS", pool, &stamp->settings, err));
  stamp->fingerprint = airy_fingerprint_from(airy_fits_text(&file, "AIRYPRNT").text);
  fits_get_num_hdus(file.fits, &hdus, &status);
  fits_movabs_hdu(file.fits, hdus, NULL, &status);
  fits_get_hduaddrll(file.fits, NULL, NULL, &end, &status);
  NEED(!status && hdus == task->images + (task->job.sweep.keys > 0) && bytes == end, AIRY_EINPUT,
       "%s is damaged", path);
done:
  airy_fits_close(&file);
  return rc;
}

const airy_format airy_optics_format = {.extensions = (const char *const[]){".fits", ".h5", NULL},
                                        .create = create,
                                        .open = open_file,
                                        .close = close_file,
                                        .write = write_point,
                                        .locate = locate,
                                        .read_stamp = read_stamp,
                                        .review = airy_optics_measure};
