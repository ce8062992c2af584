#include "num/fft.h"

#include <fftw3.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/lock.h"
#include "core/pool.h"

typedef struct {
  airy_fft_shape shape;
  // FFTW's forward and inverse, in place and then apart, each made when first needed; or a
  // device's.
  void *plan[4];
} entry;

struct airy_fft {
  airy_stream *stream;
  int count;
  entry entries[AIRY_FFT_PLANS]; // the last used comes first
};

int airy_fft_create(airy_stream *stream, airy_fft **out, airy_err *err) {
  *out = calloc(1, sizeof **out);
  if (!*out) return OUT_OF_MEMORY;
  (*out)->stream = stream;
  return AIRY_OK;
}

static void drop(airy_fft *fft, entry *e) {
  if (fft->stream) {
    if (e->plan[0]) airy_gpu_fft_drop(fft->stream, e->plan[0]);
    return;
  }
  airy_lock(AIRY_LOCK_FFTW);
  for (int i = 0; i < COUNT_OF(e->plan); i++)
    e->shape.precision == AIRY_SINGLE ? fftwf_destroy_plan(e->plan[i])
                                      : fftw_destroy_plan(e->plan[i]);
  airy_unlock(AIRY_LOCK_FFTW);
}

void airy_fft_free(airy_fft *fft) {
  while (fft && fft->count) drop(fft, &fft->entries[--fft->count]);
  free(fft);
}

static bool same_shape(const airy_fft_shape *a, const airy_fft_shape *b) {
  return a->rank == b->rank && a->batch == b->batch && a->precision == b->precision &&
         a->real == b->real && !memcmp(a->size, b->size, a->rank * sizeof *a->size);
}

static entry *bring_to_front(airy_fft *fft, const airy_fft_shape *shape) {
  int at = 0;
  while (at < fft->count && !same_shape(&fft->entries[at].shape, shape)) at++;
  entry found = at < fft->count ? fft->entries[at] : (entry){.shape = *shape};
  if (at == AIRY_FFT_PLANS) drop(fft, &fft->entries[--at]);
  if (at == fft->count) fft->count++;
  memmove(fft->entries + 1, fft->entries, at * sizeof found);
  fft->entries[0] = found;
  return fft->entries;
}

// FFTW_ESTIMATE leaves the data alone, and unlike a timed plan gives the same bits on every run.
static void *plan_on_host(const airy_fft_shape *shape, bool inverse, void *data, void *to) {
  fftw_iodim64 axes[4]; // the batch first
  int64_t stride = 1;
  for (int axis = shape->rank; axis >= 0; axis--) {
    int64_t real_stride = shape->real && axis < shape->rank ? 2 * stride : stride;
    axes[axis] = (fftw_iodim64){axis ? shape->size[axis - 1] : shape->batch,
                                inverse ? stride : real_stride, inverse ? real_stride : stride};
    stride *= axis == shape->rank ? airy_fft_row(shape) : axes[axis].n;
  }
#define PLAN(prefix)                                                                             \
  (!shape->real ? prefix##_plan_guru64_dft(shape->rank, axes + 1, 1, axes, data, to,             \
                                           inverse ? 1 : -1, FFTW_ESTIMATE | FFTW_DESTROY_INPUT) \
   : inverse                                                                                     \
       ? prefix##_plan_guru64_dft_c2r(shape->rank, axes + 1, 1, axes, data, to, FFTW_ESTIMATE)   \
       : prefix##_plan_guru64_dft_r2c(shape->rank, axes + 1, 1, axes, data, to, FFTW_ESTIMATE))
  airy_lock(AIRY_LOCK_FFTW);
  void *plan = shape->precision == AIRY_SINGLE ? (void *)PLAN(fftwf) : (void *)PLAN(fftw);
  airy_unlock(AIRY_LOCK_FFTW);
  return plan;
}

static int run_on_host(entry *e, bool inverse, void *data, void *to, airy_err *err) {
  int rc;
  NEED(((uintptr_t)data | (uintptr_t)to) % 64 == 0, AIRY_ERUN, "its data is not aligned");
  void **plan = &e->plan[inverse + 2 * (to != data)];
  if (!*plan) *plan = plan_on_host(&e->shape, inverse, data, to);
  NEED(*plan, AIRY_ERUN, "FFTW has no plan for it");
#define EXECUTE(prefix)                                       \
  (!e->shape.real ? prefix##_execute_dft(*plan, data, to)     \
   : inverse      ? prefix##_execute_dft_c2r(*plan, data, to) \
                  : prefix##_execute_dft_r2c(*plan, data, to))
  e->shape.precision == AIRY_SINGLE ? EXECUTE(fftwf) : EXECUTE(fftw);
done:
  return rc;
}

int airy_fft_run(airy_fft *fft, const airy_fft_shape *shape, bool inverse, airy_buf data,
                 airy_err *err) {
  int rc;
  bool sound = shape->rank >= 1 && shape->rank <= 3 && shape->batch >= 1;
  for (int axis = 0; sound && axis < shape->rank; axis++) sound = shape->size[axis] >= 2;
  NEED(sound, AIRY_ERUN, "it needs one to three sizes of 2 or more");
  entry *e = bring_to_front(fft, shape);
  if (!fft->stream) {
    char *start = (char *)data.handle + data.offset;
    rc = run_on_host(e, inverse, start, start, err);
    goto done;
  }
  void *plan = e->plan[0];
  if (!plan) TRY(airy_gpu_fft_plan(fft->stream, shape, &plan, err));
  e->plan[0] = plan;
  rc = airy_gpu_fft_run(fft->stream, plan, inverse, data, err);
done:
  return airy_err_prefix(rc, err, "an FFT");
}

int airy_fft_run_apart(airy_fft *fft, const airy_fft_shape *shape, bool inverse, void *from,
                       void *to, airy_err *err) {
  return airy_err_prefix(run_on_host(bring_to_front(fft, shape), inverse, from, to, err), err,
                         "an FFT");
}
