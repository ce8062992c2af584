#include "io/diffraction/nexus_detector.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "io/hdf5/h5.h"

enum { MOST_GROUP_DEPTH = 64, PIXEL_FLOATS = AIRY_PIXEL_CORNERS * AIRY_CORNER_FLOATS };

typedef struct {
  const char *path;
  hid_t file;
  airy_phrase group;
} source;

static herr_t note_detector(hid_t file, const char *name, const H5L_info_t *link, void *self) {
  int depth = 0;
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) depth++;
  if (depth > MOST_GROUP_DEPTH) return 1;
  if (link->type != H5L_TYPE_HARD ||
      strcmp(airy_h5_attribute(file, name, "NX_class").text, "NXdetector") != 0)
    return 0;
  ((source *)self)->group = airy_text_print("/%s", name);
  return 1;
}

static airy_phrase name_of(const source *s, const char *leaf) {
  return airy_text_print("%s/%s", s->group.text, leaf);
}

static bool has(const source *s, const char *leaf) {
  return airy_h5_has(s->file, name_of(s, leaf).text);
}

static int read_numbers(const source *s, const char *leaf, int count, double *values,
                        airy_err *err) {
  return airy_h5_read(s->file, name_of(s, leaf).text, H5T_NATIVE_DOUBLE, count, values, err);
}

// An image with `rank` axes, the last two of which may be those of the corners.
static int read_image(const source *s, const char *leaf, int rank, const int64_t frame[2],
                      airy_pool *pool, float **values, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset;
  int64_t shape[4] = {0, 0, AIRY_PIXEL_CORNERS, AIRY_CORNER_FLOATS};
  airy_phrase name = name_of(s, leaf);
  TRY(airy_h5_open_dataset(s->file, name.text, rank, &scope, &dataset, shape, err));
  NEED(shape[0] == frame[0] && shape[1] == frame[1], AIRY_EINPUT,
       "%s: %s has %" PRId64 " rows of %" PRId64 " pixels, expected %" PRId64 " of %" PRId64,
       s->path, name.text, shape[0], shape[1], frame[0], frame[1]);
  NEED(shape[2] == AIRY_PIXEL_CORNERS && shape[3] == AIRY_CORNER_FLOATS, AIRY_EINPUT,
       "%s: %s has %" PRId64 " corners of %" PRId64 " numbers, expected 4 of 3", s->path, name.text,
       shape[2], shape[3]);
  ALLOC(pool, *values, frame[0] * frame[1] * (rank == 2 ? 1 : PIXEL_FLOATS));
  rc = airy_h5_read_box(dataset, H5T_NATIVE_FLOAT, (int64_t[4]){0}, shape, *values, err);
done:
  airy_h5_release(&scope);
  return rc;
}

static int read_images(const source *s, airy_pool *pool, airy_nexus_detector *d, airy_err *err) {
  int rc;
  int64_t pixels = d->shape[0] * d->shape[1];
  airy_pool scratch = {0};
  uint8_t *mask;
  float *values;
  ALLOC(pool, mask, pixels);
  d->mask = mask;
  if (has(s, "mask")) {
    TRY(read_image(s, "mask", 2, d->shape, &scratch, &values, err));
    for (int64_t i = 0; i < pixels; i++) mask[i] = values[i] != 0;
  }
  if (!has(s, "pixel_corners")) goto done;
  TRY(read_image(s, "pixel_corners", 4, d->shape, pool, &values, err));
  d->corners = values;
  for (int64_t i = 0; i < pixels * PIXEL_FLOATS; i++) {
    if (isfinite(values[i])) continue;
    mask[i / PIXEL_FLOATS] = 1;
    values[i] = 0;
  }
done:
  airy_pool_free(&scratch);
  return rc;
}

static int read_settings(const source *s, airy_nexus_detector *d, airy_err *err) {
  int rc;
  double orientation = 0;
  TRY(read_numbers(s, "pixel_size", 2, d->pixel_m, err));
  NEED(d->pixel_m[0] > 0 && d->pixel_m[1] > 0, AIRY_EINPUT,
       "%s: pixel_size is %g by %g, expected positive metres", s->path, d->pixel_m[0],
       d->pixel_m[1]);
  if (has(s, "orientation")) TRY(read_numbers(s, "orientation", 1, &orientation, err));
  NEED(airy_is_whole(orientation) && orientation >= 0 && orientation <= 4, AIRY_EINPUT,
       "%s: orientation is %g, expected 0 to 4", s->path, orientation);
  d->orientation = (int)orientation;
  d->has_flat = has(s, "flatfield");
  d->has_dark = has(s, "darkcurrent");
  d->has_dummy = has(s, "dummy");
  if (d->has_dummy) TRY(read_numbers(s, "dummy", 1, &d->dummy, err));
  if (has(s, "delta_dummy")) TRY(read_numbers(s, "delta_dummy", 1, &d->delta_dummy, err));
  d->has_dummy &= isfinite(d->dummy + d->delta_dummy);
done:
  return rc;
}

int airy_nexus_detector_read(const char *path, const int64_t shape[2], const char *frames_name,
                             airy_pool *pool, airy_nexus_detector *detector, airy_err *err) {
  int rc;
  airy_h5_host host = airy_h5_enter();
  airy_h5_scope scope = {0};
  source s = {.path = path};
  double own[2];
  *detector = (airy_nexus_detector){.shape = {shape[0], shape[1]}};
  TRY(airy_h5_open(path, &scope, &s.file, err));
  H5Lvisit(s.file, H5_INDEX_NAME, H5_ITER_INC, note_detector, &s);
  NEED(*s.group.text, AIRY_EINPUT, "%s has no NXdetector group", path);
  PRINT(pool, detector->group, "%s", s.group.text);
  TRY(read_numbers(&s, "shape", 2, own, err));
  NEED(own[0] == (double)shape[0] && own[1] == (double)shape[1], AIRY_EINPUT,
       "the detector %s has %.0f rows of %.0f pixels, but %s has %" PRId64 " of %" PRId64, path,
       own[0], own[1], frames_name, shape[0], shape[1]);
  TRY(read_settings(&s, detector, err));
  rc = read_images(&s, pool, detector, err);
done:
  airy_h5_release(&scope);
  airy_h5_leave(host);
  return rc;
}
