#include "deconvolve/psf.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/array/element.h"

int airy_deconvolve_psf_read(const airy_stack *stack, airy_pool *pool, airy_psf_source *source,
                             airy_err *err) {
  int rc;
  airy_stack_reader reader = {0};
  airy_view view;
  double *values;
  int64_t count = airy_voxels(stack->form.size);
  NEED(stack->times * stack->channels == 1, AIRY_EINPUT,
       "%s has %" PRId64 " volumes, expected one PSF; %s", stack->path,
       stack->times * stack->channels,
       stack->times > 1 ? "they are time points, so save them as slices if they are its planes"
                        : "give --psf once for each channel");
  ALLOC(pool, values, count);
  char *room = (char *)(values + count) - airy_form_bytes(&stack->form);
  TRY(airy_stack_read(&reader, stack, 0, airy_form_box(&stack->form), room, &view, err));
  airy_view packed = airy_view_packed((airy_buf){.handle = room}, view.box, view.type);
  if (stack->memory) airy_view_copy(&view, &packed);
  airy_elements_to_doubles(airy_sample_element(view.type), room, count, values);
  source->values = values;
  for (int a = 0; a < 3; a++) source->size[a] = stack->form.size[a];
done:
  airy_stack_reader_close(&reader);
  return rc;
}

static int by_value(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)a, *(const double *)b);
}

int airy_deconvolve_psf_find_offset(const airy_psf_source *source, double *offset, double *removed,
                                    airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const int64_t *size = source->size, width = size[AXIS_X];
  int64_t count = 0;
  double *rim, whole = 0, left = 0;
  ALLOC(&pool, rim, 2 * size[AXIS_Z] * (size[AXIS_Y] + width));
  for (int64_t row = 0; row < size[AXIS_Z] * size[AXIS_Y]; row++) {
    bool outer = row % size[AXIS_Y] == 0 || (row + 1) % size[AXIS_Y] == 0;
    for (int64_t x = 0; x < width; x += outer ? 1 : airy_max(width - 1, 1))
      rim[count++] = source->values[row * width + x];
  }
  qsort(rim, count, sizeof *rim, by_value);
  *offset = (rim[(count - 1) / 2] + rim[count / 2]) / 2;
  for (const double *v = source->values; v < source->values + airy_voxels(size); v++) {
    whole += *v > 0 ? *v : 0;
    left += *v > *offset ? *v - *offset : 0;
  }
  *removed = whole > 0 ? 1 - left / whole : 0;
done:
  airy_pool_free(&pool);
  return rc;
}

// What lies above the offset.
typedef struct {
  int64_t low[3], high[3]; // its first and last indices
  int64_t brightest[3];    // the first such voxel
  double peak;
} support;

static int find_support(const airy_psf_source *source, support *s, airy_err *err) {
  int rc;
  const airy_box all = {{0}, {source->size[0], source->size[1], source->size[2]}};
  const double *value = source->values;
  *s = (support){.low = {all.size[0], all.size[1], all.size[2]}};
  AIRY_EACH_ROW(all, z, y) {
    for (int64_t x = 0; x < all.size[AXIS_X]; x++) {
      double above = *value++ - source->offset;
      NEED(isfinite(above), AIRY_EINPUT, "the PSF has a NaN or infinite voxel");
      if (above <= 0) continue;
      const int64_t at[] = {z, y, x};
      for (int a = 0; a < 3; a++) {
        s->low[a] = airy_min(s->low[a], at[a]);
        s->high[a] = airy_max(s->high[a], at[a]);
        if (above > s->peak) s->brightest[a] = at[a];
      }
      if (above > s->peak) s->peak = above;
    }
  }
  NEED(s->peak > 0, AIRY_EINPUT, "the PSF has no value above %g", source->offset);
done:
  return rc;
}

static int centre(const airy_psf_source *source, const support *s, const int64_t *origin,
                  const int64_t *image, airy_pool *pool, airy_deconvolve_psf *psf, airy_err *err) {
  int rc;
  const int64_t *size = source->size;
  int64_t side[3];
  double sum = 0;
  airy_box kept; // in offsets
  for (int a = 0; a < 3; a++) {
    int64_t before = airy_min(origin[a] - s->low[a], image[a] - 1),
            after = airy_min(s->high[a] - origin[a], image[a] - 1);
    kept.at[a] = -before;
    kept.size[a] = before + 1 + after;
    psf->radius[a] = airy_max(before, after);
    side[a] = airy_deconvolve_psf_side(psf, a);
  }
  ALLOC(pool, psf->h, airy_voxels(side));
  AIRY_EACH_ROW(kept, z, y) {
    const double *from =
        source->values + ((origin[0] + z) * size[1] + origin[1] + y) * size[2] + origin[2];
    double *to = airy_deconvolve_psf_row(psf, z, y);
    for (int64_t x = kept.at[AXIS_X]; x < airy_box_end(&kept, AXIS_X); x++)
      sum += to[x] = from[x] > source->offset ? (from[x] - source->offset) / s->peak : 0;
  }
  NEED(sum > 0, AIRY_EINPUT, "the PSF is 0 as far from its origin as the image reaches");
  for (int64_t i = 0, count = airy_voxels(side); i < count; i++) psf->h[i] /= sum;
done:
  return rc;
}

static bool is_mirrored(const airy_deconvolve_psf *psf) {
  const int64_t *r = psf->radius;
  for (int64_t z = 0; z <= r[AXIS_Z]; z++)
    for (int64_t y = -r[AXIS_Y]; y <= r[AXIS_Y]; y++) {
      const double *row = airy_deconvolve_psf_row(psf, z, y),
                   *below = airy_deconvolve_psf_row(psf, -z, y),
                   *opposite = airy_deconvolve_psf_row(psf, z, -y);
      for (int64_t x = -r[AXIS_X]; x <= r[AXIS_X]; x++)
        if (row[x] != below[x] || row[x] != opposite[-x]) return false;
    }
  return true;
}

// Outside the image, s is at most the tail of h along one axis.
static int add_up(airy_pool *pool, airy_deconvolve_psf *psf, airy_err *err) {
  int rc;
  const airy_box all = {{0},
                        {airy_deconvolve_psf_side(psf, 0), airy_deconvolve_psf_side(psf, 1),
                         airy_deconvolve_psf_side(psf, 2)}};
  const int64_t row = all.size[AXIS_X] + 1, plane = (all.size[AXIS_Y] + 1) * row,
                step[] = {plane, row, 1};
  const double *h = psf->h;
  ALLOC(pool, psf->sums, airy_times(plane, all.size[AXIS_Z] + 1));
  AIRY_EACH_ROW(all, z, y) {
    double *to = psf->sums + (z + 1) * plane + (y + 1) * row + 1, along = 0;
    for (int64_t x = 0; x < all.size[AXIS_X]; x++) {
      along += *h++;
      to[x] = along + to[x - row] + to[x - plane] - to[x - row - plane];
    }
  }
  const double *total = psf->sums + plane * (all.size[AXIS_Z] + 1) - 1,
               least = AIRY_DECONVOLVE_LEAST_SENSITIVITY - 1e-9;
  for (int a = 0; a < 3; a++) {
    int64_t r = psf->radius[a], before = airy_min(r, 1), after = before;
    while (before<r && * total - total[(before - r - 1) * step[a]]> least) before++;
    while (after < r && total[-(r + after) * step[a]] > least) after++;
    psf->reach[a][0] = before;
    psf->reach[a][1] = after;
  }
done:
  return rc;
}

int airy_deconvolve_psf_prepare(const airy_psf_source *source, const airy_form *image, int threads,
                                airy_pool *pool, airy_deconvolve_psf *psf, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_psf_source samples = *source;
  support s;
  int64_t origin[3];
  if (source->kind != AIRY_PSF_SAMPLES)
    TRY(airy_deconvolve_psf_draw(image, threads, &scratch, &samples, err));
  NEED(samples.values && samples.size[0] > 0 && samples.size[1] > 0 && samples.size[2] > 0,
       AIRY_EINPUT, "the PSF has no voxels");
  TRY(find_support(&samples, &s, err));
  memcpy(origin, s.brightest, sizeof origin);
  if (airy_deconvolve_psf_is_vectorial(source)) // its pixels may be brighter in another plane
    for (int a = 0; a < 3; a++) origin[a] = samples.size[a] / 2;
  if (source->kind == AIRY_PSF_SAMPLES && !source->origin_at_peak)
    TRY(airy_deconvolve_psf_shift(&samples, origin, &psf->shifted, &scratch, err));
  if (psf->shifted) TRY(find_support(&samples, &s, err));
  TRY(centre(&samples, &s, origin, image->size, pool, psf, err));
  airy_pool_free(&scratch);
  psf->mirrored = is_mirrored(psf);
  rc = add_up(pool, psf, err);
done:
  airy_pool_free(&scratch);
  return rc;
}
