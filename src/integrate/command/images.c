#include "integrate/command/images.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "integrate/job.h"
#include "integrate/validity.h"
#include "io/array/array.h"

static int add_input(airy_inputs *inputs, const char *name, bool given, airy_pool *pool,
                     airy_err *err) {
  int rc;
  const char *path = name, *dataset;
  if (!given) TRY(airy_array_split_name(name, pool, &path, &dataset, err));
  TRY(airy_inputs_add_bulk(inputs, path, err));
  airy_inputs_note(inputs, name + strlen(path));
done:
  return rc;
}

static int add_linked_inputs(const airy_integrate_images *images, const airy_frames *frames,
                             airy_err *err) {
  int rc = AIRY_OK;
  const airy_linked_file *file;
  const char *growing = NULL;
  for (file = frames->linked; file; file = file->next) {
    TRY(airy_inputs_add_linked(images->inputs, file->path, err));
    if (!file->growing) continue;
    airy_inputs_let_grow(images->inputs, file->path);
    growing = file->path;
  }
  for (file = frames->masters; file; file = file->next) {
    TRY(airy_inputs_add_new(images->inputs, file->path, err));
    if (file->growing) airy_inputs_let_grow(images->inputs, file->path);
  }
  if (!growing) goto done;
  airy_phrase count = airy_text_count(frames->list.count, "frame");
  airy_inputs_note_new(images->inputs, count.text); // it may have grown since its length was noted
  airy_warn(&images->ctx->log, "%s is still being written, and the input has %s so far", growing,
            count.text);
done:
  return rc;
}

int airy_integrate_images_list_again(const airy_integrate_images *images, const char *const *names,
                                     int64_t count, airy_frames *frames, airy_err *err) {
  int rc;
  frames->cpu_level = images->ctx->cpu_level;
  frames->threads = images->ctx->settings.threads;
  frames->room_bytes = airy_integrate_fetch_room(images->ctx);
  const airy_array **given = airy_pool_alloc(&frames->pool, count, sizeof(const airy_array *));
  HAVE_MEMORY(given);
  for (int64_t i = 0; i < count; i++) given[i] = airy_inputs_find_array(images->inputs, names[i]);
  rc = airy_frames_add(frames, &images->inputs->step, names, given, count, err);
done:
  return rc;
}

int airy_integrate_images_list(const airy_integrate_images *images, const char *const *names,
                               int64_t count, airy_frames *frames, airy_err *err) {
  int rc;
  frames->log = images->ctx->log;
  airy_inputs_begin_list(images->inputs);
  for (int64_t i = 0; i < count; i++)
    TRY(add_input(images->inputs, names[i], airy_inputs_find_array(images->inputs, names[i]),
                  &frames->pool, err));
  TRY(airy_integrate_images_list_again(images, names, count, frames, err));
  NEED(frames->list.count, AIRY_EINPUT, "%s holds no frames", names[0]);
  if (images->no_checksum)
    for (int64_t i = 0; i < frames->list.count; i++) *frames->list.at[i].md5.text = 0;
  TRY(add_linked_inputs(images, frames, err));
  // A run that was stopped while such values were taken as stored must not be continued.
  if (frames->converts)
    airy_inputs_note_change(images->inputs, "HDF5 numbers of an unusual format are read rightly");
done:
  return rc;
}

int airy_integrate_images_check_shape(const airy_frame *frame, const airy_frame *like,
                                      airy_err *err) {
  if (frame->fault) return airy_frame_refuse(frame, frame->fault, err);
  if (frame->rows == like->rows && frame->columns == like->columns) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "%s has %" PRId64 " rows of %" PRId64 " pixels, but %s has %" PRId64
                 " of %" PRId64,
                 airy_frame_name(frame).text, frame->rows, frame->columns, like->path, like->rows,
                 like->columns);
}

// By rank 0, which then shares what it made of them.
static int visit_all(const airy_integrate_images *images, airy_frames *frames,
                     const airy_frame_list *list, airy_frame_taker *take, void *self,
                     airy_err *err) {
  int rc = AIRY_OK;
  if (!airy_lockstep_leads(&images->inputs->step)) goto done;
  for (int64_t i = 0; i < list->count; i++) {
    TRY(airy_integrate_images_check_shape(&list->at[i], images->like, err));
    TRY(airy_frames_visit(frames, &list->at[i], take, self, err));
  }
done:
  return rc;
}

// NeXus keeps a pixel mask's upper bits for tags that do not spoil a pixel.
static void mask_low_bits(void *mask, int64_t first, int64_t count, const double *values) {
  for (int64_t i = 0; i < count; i++)
    if (values[i] != 0) ((uint8_t *)mask)[first + i] |= fmod(values[i], 1 << 16) != 0;
}

typedef struct {
  airy_integrate_images *images;
  bool drops_negatives;              // the sums would leave such a pixel out in any case
  airy_integrate_valid_values valid; // of the image that is being read
  float *mean;
  double *sums; // NULL for one image, which is its own mean
} averaging;

static void note_invalid(const averaging *a, int64_t pixel, double value) {
  bool masked = a->images->mask && a->images->mask[pixel];
  if (!masked && isfinite(value) && !(a->drops_negatives && value < 0))
    a->images->found_invalid = true;
}

static void add_values(void *self, int64_t first, int64_t count, const double *values) {
  const averaging a = *(const averaging *)self;
  for (int64_t i = 0; i < count; i++) {
    float value = airy_integrate_judge(a.valid, values[i]);
    if (isnan(value)) note_invalid(&a, first + i, values[i]);
    if (a.sums)
      a.sums[first + i] += isnan(value) ? NAN : values[i];
    else
      a.mean[first + i] = value;
  }
}

static int apply_own_masks(const averaging *a, airy_frames *frames, airy_pool *scratch,
                           airy_err *err) {
  int rc;
  int64_t pixels = a->images->like->rows * a->images->like->columns;
  uint8_t *mask;
  ALLOC(scratch, mask, pixels);
  TRY(visit_all(a->images, frames, &frames->pixel_masks, mask_low_bits, mask, err));
  for (int64_t i = 0; i < pixels; i++) {
    if (!mask[i]) continue;
    note_invalid(a, i, a->mean[i]);
    a->mean[i] = NAN;
  }
done:
  return rc;
}

static int average(averaging *a, airy_frames *frames, airy_err *err) {
  int rc = AIRY_OK;
  const airy_frame *like = a->images->like;
  int64_t pixels = like->rows * like->columns, count = frames->list.count;
  airy_pool scratch = {0};
  if (count > 1) ALLOC(&scratch, a->sums, pixels);
  for (const airy_frame *f = frames->list.at; f < frames->list.at + count; f++) {
    airy_marks marks = f->marks;
    marks.dectris |= a->images->dectris;
    TRY(airy_integrate_images_check_shape(f, like, err));
    a->valid = airy_integrate_valid_in_image(f->type, marks);
    TRY(airy_frames_visit(frames, f, add_values, a, err));
  }
  if (a->sums)
    for (int64_t i = 0; i < pixels; i++) a->mean[i] = (float)(a->sums[i] / (double)count);
  if (frames->pixel_masks.count) rc = apply_own_masks(a, frames, &scratch, err);
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_integrate_images_average(airy_integrate_images *images, airy_integrate_image_kind kind,
                                  airy_frames *frames, airy_pool *pool, const float **mean,
                                  airy_err *err) {
  int rc;
  int64_t pixels = images->like->rows * images->like->columns;
  airy_lockstep *step = &images->inputs->step;
  averaging a = {.images = images,
                 .drops_negatives = kind == AIRY_INTEGRATE_FLAT && frames->list.count == 1};
  ALLOC(pool, a.mean, pixels);
  *mean = a.mean;
  if (airy_lockstep_leads(step)) TRY(average(&a, frames, err));
  TRY(airy_lockstep_share(step, AIRY_OK, a.mean, pixels * (int64_t)sizeof *a.mean, err));
  rc =
      airy_lockstep_share(step, AIRY_OK, &images->found_invalid, sizeof images->found_invalid, err);
done:
  return rc;
}

int airy_integrate_images_read_mean(airy_integrate_images *images, airy_integrate_image_kind kind,
                                    const airy_texts *names, airy_pool *pool, const float **mean,
                                    airy_err *err) {
  if (!names->count) return AIRY_OK;
  airy_frames frames = {0};
  int rc = airy_integrate_images_list(images, names->at, names->count, &frames, err);
  if (!rc) rc = airy_integrate_images_average(images, kind, &frames, pool, mean, err);
  airy_frames_clear(&frames);
  return rc;
}

typedef struct {
  uint8_t *mask;
  const airy_frame *like;
  bool flipped;
} masking;

static void mask_nonzero(void *self, int64_t first, int64_t count, const double *values) {
  const masking *m = self;
  int64_t columns = m->like->columns;
  for (int64_t length; count; first += length, values += length, count -= length) {
    int64_t row = first / columns, column = first % columns;
    uint8_t *mask = m->mask + (m->flipped ? m->like->rows - 1 - row : row) * columns + column;
    length = airy_min(count, columns - column);
    for (int64_t i = 0; i < length; i++) mask[i] |= values[i] != 0;
  }
}

static int add_mask(const airy_integrate_images *images, const char *name, int rows, uint8_t *mask,
                    airy_err *err) {
  int rc;
  airy_frames frames = {0};
  TRY(airy_integrate_images_list(images, &name, 1, &frames, err));
  bool by_name = rows == AIRY_INTEGRATE_ROWS_BY_NAME && airy_text_ends_with(name, ".mask") &&
                 frames.list.at->in_tiff;
  NEED(!by_name || images->has_orientation, AIRY_EINPUT,
       "%s is Dioptas's, which turns frames upside down, and the calibration states no "
       "orientation; pass --orientation 2 if Dioptas made that too, or 3 if pyFAI did",
       name);
  masking m = {.mask = mask,
               .like = images->like,
               .flipped = by_name || rows == AIRY_INTEGRATE_ROWS_FLIPPED};
  TRY(visit_all(images, &frames, &frames.list, mask_nonzero, &m, err));
  airy_inputs_note(images->inputs, m.flipped ? "flipped" : "");
  if (by_name)
    airy_warn(&images->ctx->log,
              "%s is taken as Dioptas's, which is upside down, so its rows are flipped; "
              "--mask-rows stored keeps them",
              name);
done:
  airy_frames_clear(&frames);
  return rc;
}

int airy_integrate_images_mask(airy_integrate_images *images, const airy_texts *masks, int rows,
                               airy_frames *frames, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  uint8_t *joined;
  if (!masks->count && !frames->pixel_masks.count) goto done;
  ALLOC(pool, joined, images->like->rows * images->like->columns);
  images->mask = joined;
  TRY(visit_all(images, frames, &frames->pixel_masks, mask_low_bits, joined, err));
  for (int i = 0; i < masks->count; i++) TRY(add_mask(images, masks->at[i], rows, joined, err));
  rc = airy_lockstep_share(&images->inputs->step, AIRY_OK, joined,
                           images->like->rows * images->like->columns, err);
done:
  return rc;
}
