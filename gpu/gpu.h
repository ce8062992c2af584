// CUDA and OpenCL behind one interface. Each back end is a module that loads on first use.
//
// Work is queued on a stream and runs in order. A stream owns whatever is made through it, and one
// thread uses it at a time; other streams of its device may read its buffers and wait on its
// events.
#pragma once

#include <stddef.h>

#include "core/error.h"

typedef enum { AIRY_CUDA, AIRY_OPENCL, AIRY_BACK_ENDS } airy_back_end;
extern const char *const airy_back_end_names[];

typedef struct {
  char name[128];
  int64_t memory_bytes;
  int identity; // the same in every process that sees this card, whatever its place in the list
  bool is_gpu, has_doubles;
  bool is_serial; // only one thread may be using it at a time
} airy_gpu_info;

enum { AIRY_MOST_GPUS = 64 };

// GPUs come first. With none, the reason and AIRY_EINPUT, or AIRY_ERUN if a driver is unfit.
int airy_gpu_list(airy_back_end back_end, airy_gpu_info infos[AIRY_MOST_GPUS], int *count,
                  airy_err *err);

typedef struct airy_gpu airy_gpu;
typedef struct airy_stream airy_stream;

// `index` is a place in that list. Close a device after its streams are freed.
int airy_gpu_open(airy_back_end back_end, int index, airy_gpu **out, airy_err *err);
void airy_gpu_close(airy_gpu *gpu);
int airy_gpu_free_bytes(airy_gpu *gpu, int64_t *bytes, airy_err *err);

// The most that one buffer, or one piece of pinned memory, may hold. NULL is the CPU, with no
// limit.
int64_t airy_gpu_buffer_limit(const airy_gpu *gpu);

// Runs a kernel and a matrix product, which a device that opens may yet be unable to do.
int airy_gpu_prove(airy_gpu *gpu, airy_err *err);

// Its rate in a large product of doubles. That takes a few milliseconds of any card.
int airy_gpu_time_doubles(airy_gpu *gpu, double *flops_per_s, airy_err *err);

// What its streams have been asked for. Products, FFTs and zeroing count as launches.
typedef enum {
  AIRY_LAUNCHES,
  AIRY_WAITS,
  AIRY_UPLOADED_BYTES,
  AIRY_DOWNLOADED_BYTES,
  AIRY_GPU_COUNTS
} airy_gpu_count;

// Gives the counts, and starts them again from 0.
void airy_gpu_take_counts(airy_gpu *gpu, double counts[AIRY_GPU_COUNTS]);

int airy_stream_create(airy_gpu *gpu, airy_stream **out, airy_err *err);
void airy_stream_free(airy_stream *stream); // waits for its work first
const airy_gpu *airy_stream_gpu(const airy_stream *stream);

// Sleeps until the stream's work is done. Errors of queued work may show only here.
int airy_stream_sync(airy_stream *stream, airy_err *err);

// A place in device memory. On the host, `handle` is a pointer.
typedef struct {
  void *handle;
  size_t offset; // bytes
} airy_buf;

static inline airy_buf airy_buf_at(airy_buf buf, int64_t bytes) {
  return (airy_buf){buf.handle, buf.offset + (size_t)bytes};
}

// The buffer is zeroed, in stream order.
int airy_gpu_alloc(airy_stream *stream, int64_t bytes, airy_buf *buf, airy_err *err);

// Host memory whose copies overlap with kernels. It is not zeroed.
int airy_gpu_pin(airy_stream *stream, int64_t bytes, void **host, airy_err *err);

// Queued: the host memory must stay as it is until a sync.
int airy_gpu_upload(airy_stream *stream, airy_buf to, const void *from, int64_t bytes,
                    airy_err *err);
int airy_gpu_download(airy_stream *stream, void *to, airy_buf from, int64_t bytes, airy_err *err);
int airy_gpu_zero(airy_stream *stream, airy_buf buf, int64_t bytes, airy_err *err);

// An event marks a point in a stream, and may be recorded again.
typedef struct airy_event airy_event;
int airy_event_create(airy_stream *stream, airy_event **event, airy_err *err);
int airy_event_record(airy_stream *stream, airy_event *event, airy_err *err);
int airy_stream_await(airy_stream *stream, airy_event *event, airy_err *err); // later work waits
// Between two events that the device has passed.
int airy_event_seconds(airy_stream *stream, airy_event *from, airy_event *to, double *seconds,
                       airy_err *err);

// A file of kernels, as cmake/gpu.cmake embeds it: its text, and what nvcc made of it.
typedef struct {
  const char *text;
  const void *fatbin[2]; // by airy_precision; NULL if built without CUDA
} airy_gpu_program;

// Kernels keep to these, which any card allows.
enum { AIRY_GROUP = 256, AIRY_LOCAL_BYTES = 48 << 10, AIRY_MOST_GROUPS_YZ = 65535 };

typedef struct {
  void *handle;
  const char *name;
  size_t group; // the largest that it can run, as a power of two up to AIRY_GROUP
} airy_kernel;

// With REAL as float or double. A device compiles each program once. Borrows `name`.
int airy_gpu_kernel(airy_stream *stream, const airy_gpu_program *program, airy_precision precision,
                    const char *name, airy_kernel *kernel, airy_err *err);

// Items are rounded up to whole groups. A group of zeros is kernel->group by 1 by 1.
typedef struct {
  size_t items[3], group[3];
} airy_grid;

// A buffer, from its start, or a value. AIRY_ARGS makes a list, which ends with {0}.
typedef struct {
  const airy_buf *buf;
  const void *value;
  size_t size;
} airy_arg;
#define AIRY_BUF(buffer) \
  { .buf = &(buffer) }
#define AIRY_VALUE(lvalue) \
  { .value = &(lvalue), .size = sizeof(lvalue) }
#define AIRY_INDEX(number) \
  { .value = &(int64_t){number}, .size = sizeof(int64_t) }
#define AIRY_ARGS(...) ((airy_arg[]){__VA_ARGS__, {0}})

int airy_gpu_launch(airy_stream *stream, const airy_kernel *kernel, airy_grid grid,
                    const airy_arg *args, airy_err *err);

typedef enum { AIRY_AS_IS, AIRY_TRANSPOSED, AIRY_ADJOINT } airy_gemm_op;

// Row-major. Strides count elements, and only A's and B's batch stride may be 0.
typedef struct {
  airy_buf buf;
  int64_t row_stride, batch_stride;
  airy_gemm_op op;
} airy_gemm_matrix;

// C = op(A) op(B), or with `add` C += op(A) op(B), for each of a batch. C is m x n.
typedef struct {
  airy_precision precision;
  bool is_complex, add;
  int64_t m, n, k, batch;
  airy_gemm_matrix a, b, c;
} airy_gemm;

int airy_gpu_gemm(airy_stream *stream, const airy_gemm *gemm, airy_err *err);

// FFTs are called only by num/fft.c, whose header gives the conventions.

typedef struct {
  int rank; // 1 to 3
  int64_t size[3], batch;
  airy_precision precision;
  bool real;
} airy_fft_shape;

// Numbers in one transform's last axis, and in the whole of one, as complex ones.
static inline int64_t airy_fft_row(const airy_fft_shape *shape) {
  return shape->real ? shape->size[shape->rank - 1] / 2 + 1 : shape->size[shape->rank - 1];
}

static inline int64_t airy_fft_volume(const airy_fft_shape *shape) {
  int64_t volume = airy_fft_row(shape);
  for (int axis = 0; axis < shape->rank - 1; axis++) volume *= shape->size[axis];
  return volume;
}

int airy_gpu_fft_plan(airy_stream *stream, const airy_fft_shape *shape, void **plan, airy_err *err);
int airy_gpu_fft_run(airy_stream *stream, void *plan, bool inverse, airy_buf data, airy_err *err);
void airy_gpu_fft_drop(airy_stream *stream, void *plan); // waits for the stream's work first
