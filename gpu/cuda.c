// The CUDA back end: the driver API on the primary context, which cuBLAS and cuFFT share. Any
// thread may call, so each entry first makes that context current.
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <stdlib.h>
#include <string.h>

#include "core/pool.h"
#include "gpu/back_end.h"

typedef struct {
  CUdevice id;
  CUcontext context;
} device;

typedef struct {
  const device *device;
  CUstream stream;
  CUevent idle; // waiting on it sleeps, where cuStreamSynchronize spins
  cublasHandle_t blas;
} queue;

typedef struct {
  airy_fft_shape shape;
  cufftHandle plan[2]; // forward, and for real data inverse
  int plans;
} transform;

static int check(CUresult result, const char *call, airy_err *err) {
  if (result == CUDA_SUCCESS) return AIRY_OK;
  const char *reason = NULL;
  cuGetErrorString(result, &reason);
  return FAILURE(AIRY_ERUN, "CUDA: %s: %s (%d)", call, reason ? reason : "unknown error",
                 (int)result);
}

static int check_library(int status, bool out_of_memory, const char *library, airy_err *err) {
  return status ? FAILURE(AIRY_ERUN, "%s: %s (%d)", library,
                          out_of_memory ? "out of memory" : "failure", status)
                : AIRY_OK;
}

static int check_blas(cublasStatus_t status, airy_err *err) {
  return check_library((int)status, status == CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS", err);
}

static int check_fft(cufftResult status, airy_err *err) {
  return check_library((int)status, status == CUFFT_ALLOC_FAILED, "cuFFT", err);
}

#define CU(call, ...) TRY(check(call(__VA_ARGS__), #call, err))
#define ENTER(q) CU(cuCtxSetCurrent, (q)->device->context)

static CUdeviceptr address(airy_buf buf) { return (CUdeviceptr)(uintptr_t)buf.handle + buf.offset; }

static void *pointer(airy_buf buf) { return (char *)buf.handle + buf.offset; }

static int list(airy_gpu_info infos[AIRY_MOST_GPUS], int *count, airy_err *err) {
  int rc, present;
  CU(cuInit, 0);
  CU(cuDeviceGetCount, &present);
  for (*count = 0; *count < (present < AIRY_MOST_GPUS ? present : AIRY_MOST_GPUS); ++*count) {
    airy_gpu_info *info = &infos[*count];
    CUdevice id;
    CUuuid uuid;
    size_t bytes;
    CU(cuDeviceGet, &id, *count);
    CU(cuDeviceTotalMem, &bytes, id);
    *info = (airy_gpu_info){.memory_bytes = (int64_t)bytes, .is_gpu = true, .has_doubles = true};
    CU(cuDeviceGetUuid, &uuid, id);
    memcpy(&info->identity, uuid.bytes, sizeof info->identity);
    CU(cuDeviceGetName, info->name, (int)sizeof info->name - 1, id);
  }
done:
  return rc;
}

static int open_device(int index, void **out, airy_err *err) {
  int rc;
  device *d = calloc(1, sizeof *d);
  HAVE_MEMORY(d);
  CU(cuInit, 0);
  CU(cuDeviceGet, &d->id, index);
  CU(cuDevicePrimaryCtxRetain, &d->context, d->id);
  *out = d;
done:
  if (rc) free(d);
  return rc;
}

static void close_device(void *self) {
  device *d = self;
  cuDevicePrimaryCtxRelease(d->id);
  free(d);
}

static int free_bytes(void *self, int64_t *bytes, airy_err *err) {
  int rc;
  size_t unused, total;
  CU(cuCtxSetCurrent, ((device *)self)->context);
  CU(cuMemGetInfo, &unused, &total);
  *bytes = (int64_t)unused;
done:
  return rc;
}

static void free_queue(queue *q) {
  if (q && q->blas) cublasDestroy(q->blas);
  if (q && q->idle) cuEventDestroy(q->idle);
  if (q && q->stream) cuStreamDestroy(q->stream);
  free(q);
}

static void free_transform(transform *t) {
  while (t && t->plans) cufftDestroy(t->plan[--t->plans]);
  free(t);
}

static void release(void *self, airy_made_kind kind, void *handle) {
  cuCtxSetCurrent(((device *)self)->context);
  switch (kind) {
    case AIRY_MADE_STREAM: free_queue(handle); break;
    case AIRY_MADE_BUFFER: cuMemFree(address((airy_buf){handle, 0})); break;
    case AIRY_MADE_PINNED: cuMemFreeHost(handle); break;
    case AIRY_MADE_EVENT: cuEventDestroy(handle); break;
    case AIRY_MADE_PROGRAM: cuModuleUnload(handle); break;
    case AIRY_MADE_KERNEL: break; // it goes with its module
    case AIRY_MADE_FFT: free_transform(handle); break;
  }
}

static int make_stream(void *self, void **out, airy_err *err) {
  int rc;
  queue *q = calloc(1, sizeof *q);
  HAVE_MEMORY(q);
  q->device = self;
  ENTER(q);
  CU(cuStreamCreate, &q->stream, CU_STREAM_NON_BLOCKING);
  CU(cuEventCreate, &q->idle, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
  *out = q;
done:
  if (rc) free_queue(q);
  return rc;
}

static int make_buffer(void *self, size_t bytes, void **out, airy_err *err) {
  int rc;
  CUdeviceptr buffer;
  ENTER((queue *)self);
  CU(cuMemAlloc, &buffer, bytes);
  *out = (void *)(uintptr_t)buffer; // NOLINT(performance-no-int-to-ptr): as cudaMalloc does
done:
  return rc;
}

static int make_pinned(void *self, size_t bytes, void **out, void **host, airy_err *err) {
  int rc;
  ENTER((queue *)self);
  CU(cuMemAllocHost, host, bytes);
  *out = *host;
done:
  return rc;
}

static int make_event(void *self, void **out, airy_err *err) {
  int rc;
  CUevent event;
  ENTER((queue *)self);
  CU(cuEventCreate, &event, CU_EVENT_DEFAULT);
  *out = event;
done:
  return rc;
}

static int make_program(void *self, const airy_gpu_program *program, airy_precision precision,
                        void **out, airy_err *err) {
  int rc;
  CUmodule module;
  NEED(program->fatbin[precision], AIRY_ERUN, "this program was built without CUDA");
  ENTER((queue *)self);
  CUresult result = cuModuleLoadData(&module, program->fatbin[precision]);
  NEED(result != CUDA_ERROR_NO_BINARY_FOR_GPU, AIRY_ERUN,
       "there is no code for this card; build with its number in CMAKE_CUDA_ARCHITECTURES");
  TRY(check(result, "cuModuleLoadData", err));
  *out = module;
done:
  return rc;
}

static int make_kernel(void *self, void *program, const char *name, void **out,
                       airy_kernel_limits *limits, airy_err *err) {
  int rc, threads, shared_bytes;
  CUfunction function;
  ENTER((queue *)self);
  CU(cuModuleGetFunction, &function, program, name);
  CU(cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
  CU(cuFuncGetAttribute, &shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  *limits =
      (airy_kernel_limits){.most_group = (size_t)threads, .local_bytes = (size_t)shared_bytes};
  *out = function;
done:
  return rc;
}

static cufftType fft_type(const airy_fft_shape *shape, bool inverse) {
  bool single = shape->precision == AIRY_SINGLE;
  if (!shape->real) return single ? CUFFT_C2C : CUFFT_Z2Z;
  if (inverse) return single ? CUFFT_C2R : CUFFT_Z2D;
  return single ? CUFFT_R2C : CUFFT_D2Z;
}

static int add_plan(const queue *q, transform *t, bool inverse, airy_err *err) {
  int rc;
  const airy_fft_shape *shape = &t->shape;
  // The two sides differ only for real data, whose padded rows hold twice as many numbers.
  long long size[3], extent[2][3], distance[2];
  for (int side = 0; side < 2; side++) {
    int factor = shape->real && side == inverse ? 2 : 1;
    for (int axis = 0; axis < shape->rank; axis++)
      extent[side][axis] = size[axis] = shape->size[axis];
    extent[side][shape->rank - 1] = factor * airy_fft_row(shape);
    distance[side] = factor * airy_fft_volume(shape);
  }
  size_t work_bytes;
  TRY(check_fft(cufftCreate(&t->plan[inverse]), err));
  t->plans++;
  TRY(check_fft(
      cufftMakePlanMany64(t->plan[inverse], shape->rank, size, extent[0], 1, distance[0], extent[1],
                          1, distance[1], fft_type(shape, inverse), shape->batch, &work_bytes),
      err));
  rc = check_fft(cufftSetStream(t->plan[inverse], q->stream), err);
done:
  return rc;
}

static int make_fft(void *self, const airy_fft_shape *shape, void **out, airy_err *err) {
  int rc;
  transform *t = calloc(1, sizeof *t);
  HAVE_MEMORY(t);
  t->shape = *shape;
  ENTER((queue *)self);
  TRY(add_plan(self, t, false, err));
  if (shape->real) TRY(add_plan(self, t, true, err));
  *out = t;
done:
  if (rc) free_transform(t);
  return rc;
}

static int sync_stream(void *self, airy_err *err) {
  int rc;
  const queue *q = self;
  ENTER(q);
  CU(cuEventRecord, q->idle, q->stream);
  CU(cuEventSynchronize, q->idle);
done:
  return rc;
}

static int upload(void *self, airy_buf to, const void *from, size_t bytes, airy_err *err) {
  int rc;
  const queue *q = self;
  ENTER(q);
  CU(cuMemcpyHtoDAsync, address(to), from, bytes, q->stream);
done:
  return rc;
}

static int download(void *self, void *to, airy_buf from, size_t bytes, airy_err *err) {
  int rc;
  const queue *q = self;
  ENTER(q);
  CU(cuMemcpyDtoHAsync, to, address(from), bytes, q->stream);
done:
  return rc;
}

static int zero(void *self, airy_buf buf, size_t bytes, airy_err *err) {
  int rc;
  const queue *q = self;
  ENTER(q);
  CU(cuMemsetD8Async, address(buf), 0, bytes, q->stream);
done:
  return rc;
}

static int record(void *self, void *event, airy_err *err) {
  int rc;
  const queue *q = self;
  ENTER(q);
  CU(cuEventRecord, event, q->stream);
done:
  return rc;
}

static int await(void *self, void *event, airy_err *err) {
  int rc;
  const queue *q = self;
  ENTER(q);
  CU(cuStreamWaitEvent, q->stream, event, 0);
done:
  return rc;
}

static int seconds(void *self, void *from, void *to, double *elapsed_s, airy_err *err) {
  int rc;
  float milliseconds;
  ENTER((queue *)self);
  CU(cuEventElapsedTime, &milliseconds, from, to);
  *elapsed_s = 1e-3 * milliseconds;
done:
  return rc;
}

static int launch(void *self, void *kernel, const size_t groups[3], const size_t group[3],
                  const airy_arg *args, int count, airy_err *err) {
  int rc;
  const queue *q = self;
  void *parameters[AIRY_MOST_ARGS];
  for (int i = 0; i < count; i++)
    parameters[i] = (void *)(args[i].buf ? &args[i].buf->handle : args[i].value);
  ENTER(q);
  CU(cuLaunchKernel, kernel, groups[0], groups[1], groups[2], group[0], group[1], group[2], 0,
     q->stream, parameters, NULL);
done:
  return rc;
}

// cuBLAS is column-major, so it sees each matrix transposed, and forms C^T = op(B)^T op(A)^T.
static int gemm(void *self, const airy_gemm *g, airy_err *err) {
  static const cublasOperation_t ops[] = {
      [AIRY_AS_IS] = CUBLAS_OP_N, [AIRY_TRANSPOSED] = CUBLAS_OP_T, [AIRY_ADJOINT] = CUBLAS_OP_C};
  int rc;
  queue *q = self;
  ENTER(q);
  if (!q->blas) TRY(check_blas(cublasCreate(&q->blas), err));
  TRY(check_blas(cublasSetStream(q->blas, q->stream), err));
#define GEMM(routine, one, kept)                                                         \
  routine(q->blas, ops[g->b.op], ops[g->a.op], (int)g->n, (int)g->m, (int)g->k, &(one),  \
          pointer(g->b.buf), (int)g->b.row_stride, g->b.batch_stride, pointer(g->a.buf), \
          (int)g->a.row_stride, g->a.batch_stride, &(kept), pointer(g->c.buf),           \
          (int)g->c.row_stride, g->c.batch_stride, (int)g->batch)
  const cuDoubleComplex one = {1, 0}, kept = {g->add, 0};
  const cuComplex one_f = {1, 0}, kept_f = {g->add, 0};
  if (g->precision == AIRY_DOUBLE)
    rc = check_blas(g->is_complex ? GEMM(cublasZgemmStridedBatched, one, kept)
                                  : GEMM(cublasDgemmStridedBatched, one.x, kept.x),
                    err);
  else
    rc = check_blas(g->is_complex ? GEMM(cublasCgemmStridedBatched, one_f, kept_f)
                                  : GEMM(cublasSgemmStridedBatched, one_f.x, kept_f.x),
                    err);
done:
  return rc;
}

static int fft(void *self, void *plan, bool inverse, airy_buf buf, airy_err *err) {
  int rc;
  void *data = pointer(buf);
  const transform *t = plan;
  bool single = t->shape.precision == AIRY_SINGLE;
  ENTER((queue *)self);
  cufftResult status;
  if (!t->shape.real)
    status = single ? cufftExecC2C(t->plan[0], data, data, inverse ? CUFFT_INVERSE : CUFFT_FORWARD)
                    : cufftExecZ2Z(t->plan[0], data, data, inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
  else if (inverse)
    status = single ? cufftExecC2R(t->plan[1], data, data) : cufftExecZ2D(t->plan[1], data, data);
  else
    status = single ? cufftExecR2C(t->plan[0], data, data) : cufftExecD2Z(t->plan[0], data, data);
  rc = check_fft(status, err);
done:
  return rc;
}

const airy_back_end_table airy_back_end_module = {
    .version = AIRY_VERSION,
    .list = list,
    .open = open_device,
    .close = close_device,
    .free_bytes = free_bytes,
    .make_stream = make_stream,
    .make_buffer = make_buffer,
    .make_pinned = make_pinned,
    .make_event = make_event,
    .make_program = make_program,
    .make_kernel = make_kernel,
    .make_fft = make_fft,
    .release = release,
    .sync = sync_stream,
    .upload = upload,
    .download = download,
    .zero = zero,
    .record = record,
    .await = await,
    .seconds = seconds,
    .launch = launch,
    .gemm = gemm,
    .fft = fft,
};
