// cuFFT's batched transforms, by FFTW, whose advanced layout has the same meaning.
#include <fftw3.h>
#include <stdlib.h>

#include "card.h"

#pragma GCC visibility push(default)
#include <cufft.h>
#pragma GCC visibility pop

typedef enum { COMPLEX, FROM_REAL, TO_REAL } transform_sort;

// Counted in numbers of that side's own type.
typedef struct {
  int extent[3], stride, distance;
} layout;

typedef struct {
  object object;
  CUstream stream;
  cufftType type;
  int rank, size[3], batch;
  layout in, out;
} fft_plan;

typedef struct {
  const fft_plan *plan;
  void *in, *out;
  int sign;
  size_t bytes; // read and written
} transform;

static fft_plan **plans; // by handle
static int plan_count;

static fft_plan *plan_of(cufftHandle handle) {
  REQUIRE(handle >= 0 && handle < plan_count);
  return LIVE(plans[handle], FFT);
}

static transform_sort sort_of(cufftType type) {
  if (type == CUFFT_R2C || type == CUFFT_D2Z) return FROM_REAL;
  return type == CUFFT_C2R || type == CUFFT_Z2D ? TO_REAL : COMPLEX;
}

static bool is_single(cufftType type) {
  return type == CUFFT_C2C || type == CUFFT_R2C || type == CUFFT_C2R;
}

// airy plans under a lock of its own, which this library cannot take.
__attribute__((constructor)) static void share_the_planner(void) {
  fftw_make_planner_thread_safe();
  fftwf_make_planner_thread_safe();
}

#define SIDES                                                                              \
  t->in, p->in.extent, p->in.stride, p->in.distance, t->out, p->out.extent, p->out.stride, \
      p->out.distance
#define TRANSFORM(fftw)                                                                     \
  fftw##_plan made =                                                                        \
      sort == COMPLEX                                                                       \
          ? fftw##_plan_many_dft(p->rank, p->size, p->batch, SIDES, t->sign, FFTW_ESTIMATE) \
      : sort == FROM_REAL                                                                   \
          ? fftw##_plan_many_dft_r2c(p->rank, p->size, p->batch, SIDES, FFTW_ESTIMATE)      \
          : fftw##_plan_many_dft_c2r(p->rank, p->size, p->batch, SIDES, FFTW_ESTIMATE);     \
  REQUIRE(made);                                                                            \
  fftw##_execute(made);                                                                     \
  fftw##_destroy_plan(made)

static double run_transform(void *arguments) {
  const transform *t = arguments;
  const fft_plan *p = t->plan;
  transform_sort sort = sort_of(p->type);
  double seconds = p->rank * (launch_s + (double)t->bytes / memory_bytes_per_s);
  REQUIRE(p->object.alive);
  if (is_null()) return seconds;
  if (is_single(p->type)) {
    TRANSFORM(fftwf);
  } else {
    TRANSFORM(fftw);
  }
  return seconds;
}

static size_t bytes_of(const fft_plan *p, const layout *side, bool is_real) {
  size_t last = 0;
  for (int axis = 0; axis < p->rank; axis++) {
    bool is_halved = axis == p->rank - 1 && sort_of(p->type) != COMPLEX && !is_real;
    int count = is_halved ? p->size[axis] / 2 + 1 : p->size[axis];
    REQUIRE(count <= side->extent[axis]);
    last = last * side->extent[axis] + count - 1;
  }
  size_t numbers = (size_t)(p->batch - 1) * side->distance + last * side->stride + 1;
  return numbers * (is_real ? 1 : 2) * (is_single(p->type) ? sizeof(float) : sizeof(double));
}

static cufftResult queue_transform(cufftHandle handle, cufftType type, void *in, void *out,
                                   int sign) {
  LOCKED;
  const fft_plan *p = plan_of(handle);
  REQUIRE(p->rank > 0 && p->type == type);
  REQUIRE(((uintptr_t)in | (uintptr_t)out) % (is_single(type) ? 8 : 16) == 0);
  size_t in_bytes = bytes_of(p, &p->in, sort_of(type) == FROM_REAL);
  size_t out_bytes = bytes_of(p, &p->out, sort_of(type) == TO_REAL);
  transform t = {.plan = p,
                 .in = device_range((uintptr_t)in, in_bytes, "an FFT"),
                 .out = device_range((uintptr_t)out, out_bytes, "an FFT"),
                 .sign = sign,
                 .bytes = in_bytes + out_bytes};
  tally.ffts++;
  tally.fft_bytes += (int64_t)t.bytes;
  enqueue(LIVE(p->stream, STREAM), run_transform, &t, sizeof t);
  return CUFFT_SUCCESS;
}

cufftResult cufftCreate(cufftHandle *handle) {
  LOCKED;
  fft_plan **more = reallocarray(plans, plan_count + 1, sizeof(fft_plan *));
  REQUIRE(more);
  plans = more;
  plans[plan_count] = make_object(FFT, sizeof(fft_plan));
  *handle = plan_count++;
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) {
  LOCKED;
  END(plan_of(plan), FFT);
  return CUFFT_SUCCESS;
}

static int narrowed(long long count) {
  REQUIRE(count > 0 && count <= INT32_MAX);
  return (int)count;
}

cufftResult cufftMakePlanMany64(cufftHandle plan, int rank, long long *n, long long *inembed,
                                long long istride, long long idist, long long *onembed,
                                long long ostride, long long odist, cufftType type, long long batch,
                                size_t *workSize) {
  LOCKED;
  fft_plan *p = plan_of(plan);
  REQUIRE(p->rank == 0 && rank >= 1 && rank <= 3 && inembed && onembed);
  p->type = type;
  p->rank = rank;
  p->batch = narrowed(batch);
  p->in = (layout){.stride = narrowed(istride), .distance = narrowed(idist)};
  p->out = (layout){.stride = narrowed(ostride), .distance = narrowed(odist)};
  for (int axis = 0; axis < rank; axis++) {
    p->size[axis] = narrowed(n[axis]);
    p->in.extent[axis] = narrowed(inembed[axis]);
    p->out.extent[axis] = narrowed(onembed[axis]);
  }
  *workSize = 0;
  return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  LOCKED;
  plan_of(plan)->stream = LIVE(stream, STREAM);
  return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *idata, cufftComplex *odata,
                         int direction) {
  return queue_transform(plan, CUFFT_C2C, idata, odata, direction);
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex *idata, cufftDoubleComplex *odata,
                         int direction) {
  return queue_transform(plan, CUFFT_Z2Z, idata, odata, direction);
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal *idata, cufftComplex *odata) {
  return queue_transform(plan, CUFFT_R2C, idata, odata, CUFFT_FORWARD);
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal *idata, cufftDoubleComplex *odata) {
  return queue_transform(plan, CUFFT_D2Z, idata, odata, CUFFT_FORWARD);
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex *idata, cufftReal *odata) {
  return queue_transform(plan, CUFFT_C2R, idata, odata, CUFFT_INVERSE);
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex *idata, cufftDoubleReal *odata) {
  return queue_transform(plan, CUFFT_Z2D, idata, odata, CUFFT_INVERSE);
}
