// The origin of a measured PSF. Noise picks its brightest voxel, and the deconvolved image would
// move by as much. So the origin is the centroid of its core: of what lies above half of the peak,
// and is joined to the brightest voxel.
#include <math.h>

#include "core/buffer.h"
#include "deconvolve/psf.h"

static const double least_shift = 0.25; // in voxels; a smaller one is not worth an interpolation
enum { STEPS_A_VOXEL = 1024 };          // of a shift, so that rounding cannot spoil a symmetry
enum { TAPS = 4 };

typedef struct {
  const airy_psf_source *source;
  double peak; // above the offset
  double weight, moment[3];
  int64_t low[3], high[3]; // its first and last indices
} core;

static int64_t index_of(const int64_t *size, const int64_t *at) {
  return (at[AXIS_Z] * size[AXIS_Y] + at[AXIS_Y]) * size[AXIS_X] + at[AXIS_X];
}

// A sample as a share of the peak, which is 0 below the offset and outside the array.
static double share_at(const core *c, const int64_t *at) {
  const airy_psf_source *source = c->source;
  for (int a = 0; a < 3; a++)
    if (at[a] < 0 || at[a] >= source->size[a]) return 0;
  return fmax(source->values[index_of(source->size, at)] - source->offset, 0) / c->peak;
}

static void add_voxel(core *c, const int64_t *at) {
  double weight = share_at(c, at) - 0.5;
  c->weight += weight;
  for (int a = 0; a < 3; a++) {
    c->moment[a] += weight * (double)at[a];
    c->low[a] = airy_min(c->low[a], at[a]);
    c->high[a] = airy_max(c->high[a], at[a]);
  }
}

// A flood through each voxel's 26 neighbours.
static int find_core(core *c, const int64_t *brightest, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_buffer queue = {0};
  const int64_t *size = c->source->size, item_bytes = 3 * sizeof *brightest;
  bool *queued;
  ALLOC(&pool, queued, airy_voxels(size));
  for (int a = 0; a < 3; a++) c->low[a] = c->high[a] = brightest[a];
  queued[index_of(size, brightest)] = true;
  TRY(airy_buffer_append(&queue, brightest, item_bytes, err));
  for (int64_t taken = 0; taken < queue.used; taken += item_bytes) {
    const int64_t *item = (const int64_t *)(queue.at + taken);
    const int64_t at[] = {item[0], item[1], item[2]}; // as the queue may move
    add_voxel(c, at);
    for (int i = 0; i < 27; i++) {
      const int64_t next[] = {at[0] + i / 9 - 1, at[1] + i / 3 % 3 - 1, at[2] + i % 3 - 1};
      if (share_at(c, next) <= 0.5 || queued[index_of(size, next)]) continue;
      queued[index_of(size, next)] = true;
      TRY(airy_buffer_append(&queue, next, item_bytes, err));
    }
  }
done:
  airy_buffer_free(&queue);
  airy_pool_free(&pool);
  return rc;
}

// A core that lies against one end of an axis has lost a part if it peaks there, or if it goes on
// at the other end.
static int check_whole(const core *c, const int64_t *brightest, airy_err *err) {
  static const char letters[] = "zyx";
  for (int a = 0; a < 3; a++) {
    int64_t last = c->source->size[a] - 1, end = c->low[a] == 0 ? 0 : last;
    int64_t opposite[] = {brightest[0], brightest[1], brightest[2]};
    opposite[a] = last - end;
    if (last < 2 || (c->low[a] == 0) == (c->high[a] == last)) continue;
    if (brightest[a] == end || share_at(c, opposite) > 0.5)
      return FAILURE(AIRY_EINPUT,
                     "the PSF has its peak at an end of %c, so it is cut off, or wraps round the "
                     "corners as an inverse FFT leaves it; centre it, as by fftshift",
                     letters[a]);
  }
  return AIRY_OK;
}

// Lagrange's cubic along one axis, which keeps the sum, the centroid and the width. Sample i of the
// result is at i - 2 + t, so that the axis grows by TAPS - 1. Mirrored taps are added first, to
// keep a PSF exactly symmetric if it is centred between voxels.
static void shift_axis(const double *from, int64_t *size, int axis, double t, double *to) {
  const double weights[TAPS] = {-t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2,
                                -(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6};
  int64_t length = size[axis], inner = 1;
  for (int a = axis + 1; a < 3; a++) inner *= size[a];
  int64_t outer = airy_voxels(size) / (length * inner);
  size[axis] += TAPS - 1;
  for (int64_t block = 0; block < outer; block++)
    for (int64_t i = 0; i < size[axis]; i++)
      for (int64_t j = 0; j < inner; j++) {
        double terms[TAPS] = {0};
        for (int64_t tap = 0, at = i - (TAPS - 1); tap < TAPS; tap++, at++)
          if (at >= 0 && at < length)
            terms[tap] = weights[tap] * from[(block * length + at) * inner + j];
        *to++ = (terms[0] + terms[3]) + (terms[1] + terms[2]);
      }
}

static int shift_to(const core *c, const double *centroid, airy_psf_source *source, int64_t *origin,
                    airy_pool *pool, airy_err *err) {
  int rc, turn = 0;
  int64_t *size = source->size, count = airy_voxels(size);
  int64_t most =
      airy_voxels((int64_t[]){size[0] + TAPS - 1, size[1] + TAPS - 1, size[2] + TAPS - 1});
  double *rooms[2];
  ALLOC(pool, rooms[0], most);
  ALLOC(pool, rooms[1], most);
  for (int64_t i = 0; i < count; i++)
    rooms[0][i] = fmax(source->values[i] - source->offset, 0) / c->peak;
  for (int a = 0; a < 3; a++) {
    int64_t steps = llround(centroid[a] * STEPS_A_VOXEL);
    origin[a] = steps / STEPS_A_VOXEL;
    if (steps % STEPS_A_VOXEL == 0) continue;
    shift_axis(rooms[turn], size, a, (double)(steps % STEPS_A_VOXEL) / STEPS_A_VOXEL,
               rooms[1 - turn]);
    origin[a] += TAPS / 2;
    turn = 1 - turn;
  }
  source->values = rooms[turn];
  source->offset = 0;
done:
  return rc;
}

int airy_deconvolve_psf_shift(airy_psf_source *source, int64_t *origin, bool *shifted,
                              airy_pool *pool, airy_err *err) {
  int rc;
  core c = {.source = source,
            .peak = source->values[index_of(source->size, origin)] - source->offset};
  double centroid[3];
  *shifted = false;
  TRY(find_core(&c, origin, err));
  TRY(check_whole(&c, origin, err));
  for (int a = 0; a < 3; a++) {
    centroid[a] = c.moment[a] / c.weight;
    *shifted |= fabs(centroid[a] - (double)origin[a]) > least_shift;
  }
  if (*shifted) rc = shift_to(&c, centroid, source, origin, pool, err);
done:
  return rc;
}
