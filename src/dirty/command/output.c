#include "dirty/command/output.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "io/file.h"
#include "io/fits.h"
#include "io/plot.h"

enum { FORMAT_VERSION = 1, MOST_PLOTTED = 1024 };
static const char dataset_name[] = "image";

static int64_t image_bytes(const airy_dirty_job *job) {
  return 4 * job->shape.size * job->shape.size;
}

static double mean_hz(const airy_uvh5_header *header) {
  double sum = 0;
  for (int64_t i = 0; i < header->channels; i++) sum += header->frequency_hz[i];
  return sum / (double)header->channels;
}

static int create_h5(const airy_dirty_job *job, const char *path, const airy_stamp *stamp,
                     const airy_card *cards, int count, airy_err *err) {
  int rc;
  hid_t file = -1;
  TRY(airy_h5_create(path, &file, err));
  TRY(airy_stamp_write_h5(file, stamp, err));
  TRY(airy_h5_add(file, dataset_name, H5T_NATIVE_FLOAT,
                  (airy_h5_dataset){.rank = 2, .shape = {job->shape.size, job->shape.size}}, err));
  for (const airy_card *card = cards; card < cards + count; card++)
    TRY(card->text ? airy_h5_set_attribute(file, dataset_name, card->key, card->text, err)
                   : airy_h5_set_numbers(file, dataset_name, card->key, H5T_NATIVE_DOUBLE,
                                         (airy_h5_dataset){.values = &card->number}, err));
done:
  return airy_h5_close(file, path, rc, err);
}

static int create(void *self, const char *path, const airy_stamp *stamp, airy_err *err) {
  enum { STAMP_CARDS = 4 };
  int rc;
  const airy_dirty_job *job = self;
  const airy_uvh5_stream *in = &job->input;
  airy_pool pool = {0};
  int64_t size = job->shape.size;
  double step_deg = job->shape.pixel_rad / AIRY_DEGREE, middle = 0.5 * (double)size + 1;
  bool in_jansky = !strcasecmp(in->unit.text, "Jy");
  const airy_card cards[] = {
      {.key = "BUNIT", .text = in_jansky ? "JY/BEAM" : in->unit.text},
      {.key = "CTYPE1", .text = "RA---SIN"},
      {.key = "CRPIX1", .number = middle},
      {.key = "CRVAL1", .number = in->pointing.ra_rad / AIRY_DEGREE},
      {.key = "CDELT1", .number = -step_deg},
      {.key = "CUNIT1", .text = "deg"},
      {.key = "CTYPE2", .text = "DEC--SIN"},
      {.key = "CRPIX2", .number = middle},
      {.key = "CRVAL2", .number = in->pointing.dec_rad / AIRY_DEGREE},
      {.key = "CDELT2", .number = step_deg},
      {.key = "CUNIT2", .text = "deg"},
      {.key = "LONPOLE", .number = 180},
      {.key = "RADESYS",
       .text = strcasecmp(in->pointing.centre_frame.text, "fk5") ? "ICRS" : "FK5"},
      {.key = "FREQ", .comment = "the mean of the channels, in Hz", .number = mean_hz(&in->header)},
      {.key = "OBJECT", .text = in->pointing.centre_name.text},
      {.key = "TELESCOP", .text = in->header.telescope_name},
      {.key = "AIRYFMT", .comment = "of this layout", .number = FORMAT_VERSION, .whole = true},
      {.key = "AIRYPRNT", .text = stamp->fingerprint.text},
      {.key = "AIRYSETS", .text = stamp->settings},
      {.key = "AIRYCMD", .text = stamp->command}};
  char *header;
  if (job->hdf5) return create_h5(job, path, stamp, cards, COUNT_OF(cards) - STAMP_CARDS, err);
  TRY(airy_fits_image_header(NULL, 4, 2, (int64_t[]){size, size}, cards, COUNT_OF(cards), &pool,
                             &header, err));
  int64_t bytes = (int64_t)strlen(header);
  rc = airy_file_create(path, header, bytes,
                        bytes + airy_round_up(image_bytes(job), AIRY_FITS_BLOCK), err);
done:
  airy_pool_free(&pool);
  return rc;
}

static int open_file(void *self, const airy_comm *comm, const char *path, airy_err *err) {
  (void)comm;
  (void)err;
  ((airy_dirty_job *)self)->output_path = path;
  return AIRY_OK;
}

static int close_file(void *self, airy_err *err) {
  (void)self;
  (void)err;
  return AIRY_OK;
}

// The header is all of a FITS file but its pixels.
static int find_pixels(const airy_dirty_job *job, const char *path, int64_t *offset,
                       airy_err *err) {
  int rc;
  TRY(airy_file_check(path, offset, err));
  *offset -= airy_round_up(image_bytes(job), AIRY_FITS_BLOCK);
  NEED(*offset > 0 && *offset % AIRY_FITS_BLOCK == 0, AIRY_EINPUT, "%s is damaged", path);
done:
  return rc;
}

static int write_fits(const airy_dirty_job *job, airy_err *err) {
  int rc, fd = -1;
  const char *path = job->output_path;
  int64_t offset, bytes = image_bytes(job);
  char *at = (char *)job->image;
  TRY(find_pixels(job, path, &offset, err));
  for (int64_t i = 0; i < bytes; i += 4) {
    uint32_t word;
    memcpy(&word, at + i, sizeof word);
    memcpy(at + i, &(uint32_t){htobe32(word)}, sizeof word);
  }
  fd = open(path, O_WRONLY | O_CLOEXEC);
  NEED(fd >= 0, AIRY_ERUN, "%s: %s", path, strerror(errno));
  for (int64_t written = 0, more; written < bytes; written += more) {
    more = pwrite(fd, at + written, bytes - written, offset + written);
    NEED(more > 0, AIRY_ERUN, "%s: %s", path, strerror(errno));
  }
done:
  if (fd >= 0 && close(fd) && !rc) rc = FAILURE(AIRY_ERUN, "%s: %s", path, strerror(errno));
  return rc;
}

static int write_h5(const airy_dirty_job *job, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t file = -1;
  TRY(airy_h5_open_shared(airy_comm_alone(), job->output_path, &file, err));
  rc = airy_h5_write_box(airy_h5_keep(&scope, H5Dopen2(file, dataset_name, H5P_DEFAULT)),
                         H5T_NATIVE_FLOAT, (int64_t[]){0, 0},
                         (int64_t[]){job->shape.size, job->shape.size}, job->image, err);
done:
  airy_h5_release(&scope);
  return airy_h5_close(file, job->output_path, rc, err);
}

static int write_image(void *self, int64_t unit, void *result, airy_err *err) {
  (void)unit;
  (void)result;
  const airy_dirty_job *job = self;
  if (airy_comm_rank(job->comm)) return AIRY_OK;
  return job->hdf5 ? write_h5(job, err) : write_fits(job, err);
}

static int locate(const void *self, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  const airy_dirty_job *job = self;
  if (job->hdf5 && unit == AIRY_HEADERS)
    return airy_audit_h5_header(audit, path, (const char *[]){dataset_name, NULL}, err);
  if (job->hdf5)
    return airy_audit_box(audit, path, dataset_name, 1, &(int64_t){0}, &job->shape.size, err);
  int64_t offset;
  int rc = find_pixels(job, path, &offset, err);
  if (rc) return rc;
  return unit == AIRY_HEADERS ? airy_audit_bytes(audit, path, 0, offset, err)
                              : airy_audit_bytes(audit, path, offset, image_bytes(job), err);
}

static int read_stamp(const void *self, const airy_target *target, const char *path,
                      airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  (void)target;
  int rc;
  const airy_dirty_job *job = self;
  airy_fits_image file = {0};
  if (job->hdf5) return airy_stamp_read_h5(path, pool, stamp, err);
  TRY(airy_fits_open(path, &file, err));
  TRY(airy_fits_long_text(&file, "AIRYCMD", pool, &stamp->command, err));
  TRY(airy_fits_long_text(&file, "AIRYSETS", pool, &stamp->settings, err));
  stamp->fingerprint = airy_fingerprint_from(airy_fits_text(&file, "AIRYPRNT").text);
  NEED(file.size[0] == job->shape.size && file.size[1] == job->shape.size, AIRY_EINPUT,
       "%s has another size", path);
done:
  airy_fits_close(&file);
  return rc;
}

const airy_format airy_dirty_format = {.extensions = (const char *const[]){".fits", ".h5", NULL},
                                       .create = create,
                                       .open = open_file,
                                       .close = close_file,
                                       .write = write_image,
                                       .locate = locate,
                                       .read_stamp = read_stamp};

static int read_image(const airy_dirty_job *job, const char *path, float *image, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  airy_fits_image fits = {0};
  hid_t file;
  if (job->hdf5) {
    TRY(airy_h5_open(path, &scope, &file, err));
    rc = airy_h5_read(file, dataset_name, H5T_NATIVE_FLOAT, image_bytes(job) / 4, image, err);
  } else {
    TRY(airy_fits_open(path, &fits, err));
    rc = airy_fits_read(&fits, 0, true, image, err);
  }
done:
  airy_fits_close(&fits);
  airy_h5_release(&scope);
  return rc;
}

// A large image shows the brightest pixel of each square, so that no source is lost.
int airy_dirty_plot(const void *self, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_dirty_job *job = self;
  airy_pool pool = {0};
  int64_t size = job->shape.size, step = airy_div_up(size, MOST_PLOTTED);
  int64_t side = airy_div_up(size, step);
  float *image;
  double *shown;
  const char *title;
  ALLOC(&pool, image, size * size);
  ALLOC(&pool, shown, side * side);
  TRY(read_image(job, output, image, err));
  for (int64_t y = 0; y < size; y++)
    for (int64_t x = 0; x < size; x++) {
      double *cell = &shown[y / step * side + x / step], value = image[y * size + x];
      if ((y % step == 0 && x % step == 0) || value > *cell) *cell = value;
    }
  double pixel_deg = job->shape.pixel_rad / AIRY_DEGREE;
  airy_range offsets = {.count = side,
                        .first = 0.5 * (double)(step - 1 - size) * pixel_deg,
                        .step = (double)step * pixel_deg};
  PRINT(&pool, title, "Dirty image at RA %.4f, Dec %.4f", job->input.pointing.ra_rad / AIRY_DEGREE,
        job->input.pointing.dec_rad / AIRY_DEGREE);
  airy_picture picture = {.labels = {.title = title,
                                     .x = "West (degrees)",
                                     .y = "North (degrees)",
                                     .colour = "Jy/beam"},
                          .x = offsets,
                          .y = offsets,
                          .values = shown,
                          .to_scale = true};
  rc = airy_plot_picture(png, &picture, err);
done:
  airy_pool_free(&pool);
  return rc;
}
