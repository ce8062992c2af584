#include "gpu/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/pool.h"
#include "core/text.h"
#include "gpu/back_end.h"

const char *const airy_back_end_names[] = {
    [AIRY_CUDA] = "cuda", [AIRY_OPENCL] = "opencl", [AIRY_BACK_ENDS] = NULL};

typedef struct made {
  airy_made_kind kind;
  void *handle;
  const airy_gpu_program *source; // of a program
  airy_precision precision;
  struct made *older;
} made;

struct airy_gpu {
  const airy_back_end_table *table;
  void *device;
  pthread_mutex_t lock; // guards the programs
  made *programs;
  _Atomic int64_t counts[AIRY_GPU_COUNTS];
};

struct airy_stream {
  const airy_back_end_table *table;
  airy_gpu *gpu;
  void *handle;
  made *newest;
};

// Before the module, since loading cuBLAS and cuFFT takes up to a second.
static int check_cuda_driver(airy_err *err) {
  int rc, version = 0, (*get_version)(int *);
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  NEED(driver, AIRY_EINPUT, "no NVIDIA driver (%s)", dlerror());
  *(void **)&get_version = dlsym(driver, "cuDriverGetVersion");
  NEED(!get_version || get_version(&version) || version / 1000 >= AIRY_CUDA_MAJOR, AIRY_ERUN,
       "the NVIDIA driver is for CUDA %d, but airy was built with CUDA %d", version / 1000,
       AIRY_CUDA_MAJOR);
done:
  return rc;
}

// Modules stay loaded, as drivers leave threads and exit handlers behind.
int airy_back_end_load(airy_back_end back_end, const airy_back_end_table **table, airy_err *err) {
  static const char *const modules[] = {
      [AIRY_CUDA] = "libairy-cuda.so", [AIRY_OPENCL] = "libairy-opencl.so"};
  int rc;
  const char *name = modules[back_end];
  if (back_end == AIRY_CUDA) TRY(check_cuda_driver(err));
  void *module = dlopen(name, RTLD_NOW);
  NEED(module, AIRY_EINPUT, "%s was not built, or lacks a library (%s)", name, dlerror());
  *table = dlsym(module, "airy_back_end_module");
  NEED(*table && !strcmp((*table)->version, airy_version()), AIRY_EINPUT,
       "%s is from another version of airy", name);
done:
  return rc;
}

int airy_gpu_list(airy_back_end back_end, airy_gpu_info infos[AIRY_MOST_GPUS], int *count,
                  airy_err *err) {
  int rc;
  const airy_back_end_table *table;
  *count = 0;
  TRY(airy_back_end_load(back_end, &table, err));
  TRY(table->list(infos, count, err) ? AIRY_EINPUT : AIRY_OK);
  NEED(*count, AIRY_EINPUT, "the driver lists no device");
done:
  return rc;
}

int airy_gpu_open_table(const airy_back_end_table *table, int index, airy_gpu **out,
                        airy_err *err) {
  int rc;
  airy_gpu *gpu = calloc(1, sizeof *gpu);
  *out = NULL;
  HAVE_MEMORY(gpu);
  gpu->table = table;
  TRY(table->open(index, &gpu->device, err));
  pthread_mutex_init(&gpu->lock, NULL);
  *out = gpu;
done:
  if (rc) free(gpu);
  return rc;
}

int airy_gpu_open(airy_back_end back_end, int index, airy_gpu **out, airy_err *err) {
  const airy_back_end_table *table;
  *out = NULL;
  int rc = airy_back_end_load(back_end, &table, err);
  return rc ? rc : airy_gpu_open_table(table, index, out, err);
}

// Enters what a back end has just made in a list, or releases it again.
static int keep(airy_gpu *gpu, made **list, airy_made_kind kind, void *handle, airy_err *err) {
  made *entry = calloc(1, sizeof *entry);
  if (!entry) {
    gpu->table->release(gpu->device, kind, handle);
    return OUT_OF_MEMORY;
  }
  *entry = (made){.kind = kind, .handle = handle, .older = *list};
  *list = entry;
  return AIRY_OK;
}

static void release_first(airy_gpu *gpu, made **list) {
  made *entry = *list;
  gpu->table->release(gpu->device, entry->kind, entry->handle);
  *list = entry->older;
  free(entry);
}

void airy_gpu_close(airy_gpu *gpu) {
  if (!gpu) return;
  while (gpu->programs) release_first(gpu, &gpu->programs);
  gpu->table->close(gpu->device);
  pthread_mutex_destroy(&gpu->lock);
  free(gpu);
}

int airy_gpu_free_bytes(airy_gpu *gpu, int64_t *bytes, airy_err *err) {
  return gpu->table->free_bytes(gpu->device, bytes, err);
}

int64_t airy_gpu_buffer_limit(const airy_gpu *gpu) {
  return gpu && gpu->table->buffer_limit ? gpu->table->buffer_limit(gpu->device) : INT64_MAX;
}

void airy_gpu_take_counts(airy_gpu *gpu, double counts[AIRY_GPU_COUNTS]) {
  for (int i = 0; i < AIRY_GPU_COUNTS; i++) counts[i] = (double)atomic_exchange(&gpu->counts[i], 0);
}

int airy_stream_create(airy_gpu *gpu, airy_stream **out, airy_err *err) {
  int rc;
  airy_stream *stream = calloc(1, sizeof *stream);
  *out = NULL;
  HAVE_MEMORY(stream);
  *stream = (airy_stream){.table = gpu->table, .gpu = gpu};
  TRY(gpu->table->make_stream(gpu->device, &stream->handle, err));
  TRY(keep(gpu, &stream->newest, AIRY_MADE_STREAM, stream->handle, err));
  *out = stream;
done:
  if (rc) free(stream);
  return rc;
}

const airy_gpu *airy_stream_gpu(const airy_stream *stream) { return stream->gpu; }

int airy_stream_sync(airy_stream *stream, airy_err *err) {
  stream->gpu->counts[AIRY_WAITS]++;
  return stream->table->sync(stream->handle, err);
}

void airy_stream_free(airy_stream *stream) {
  if (!stream) return;
  airy_stream_sync(stream, &(airy_err){""});
  while (stream->newest) release_first(stream->gpu, &stream->newest);
  free(stream);
}

int airy_gpu_alloc(airy_stream *stream, int64_t bytes, airy_buf *buf, airy_err *err) {
  int rc;
  void *handle;
  bytes = airy_round_up(airy_max(bytes, 1), 16);
  TRY(stream->table->make_buffer(stream->handle, bytes, &handle, err));
  TRY(keep(stream->gpu, &stream->newest, AIRY_MADE_BUFFER, handle, err));
  *buf = (airy_buf){handle, 0};
  TRY(airy_gpu_zero(stream, *buf, bytes, err)); // OpenCL finds the memory only now
done:
  return airy_err_prefix(rc, err, "cannot get %s of device memory", airy_text_bytes(bytes).text);
}

int airy_gpu_pin(airy_stream *stream, int64_t bytes, void **host, airy_err *err) {
  void *handle;
  int rc = stream->table->make_pinned(stream->handle, airy_max(bytes, 1), &handle, host, err);
  if (!rc) rc = keep(stream->gpu, &stream->newest, AIRY_MADE_PINNED, handle, err);
  return airy_err_prefix(rc, err, "cannot pin %s of memory", airy_text_bytes(bytes).text);
}

int airy_gpu_upload(airy_stream *stream, airy_buf to, const void *from, int64_t bytes,
                    airy_err *err) {
  stream->gpu->counts[AIRY_UPLOADED_BYTES] += bytes;
  return bytes ? stream->table->upload(stream->handle, to, from, bytes, err) : AIRY_OK;
}

int airy_gpu_download(airy_stream *stream, void *to, airy_buf from, int64_t bytes, airy_err *err) {
  stream->gpu->counts[AIRY_DOWNLOADED_BYTES] += bytes;
  return bytes ? stream->table->download(stream->handle, to, from, bytes, err) : AIRY_OK;
}

int airy_gpu_zero(airy_stream *stream, airy_buf buf, int64_t bytes, airy_err *err) {
  if (!bytes) return AIRY_OK;
  stream->gpu->counts[AIRY_LAUNCHES]++;
  return stream->table->zero(stream->handle, buf, bytes, err);
}

int airy_event_create(airy_stream *stream, airy_event **event, airy_err *err) {
  int rc;
  void *handle;
  TRY(stream->table->make_event(stream->handle, &handle, err));
  TRY(keep(stream->gpu, &stream->newest, AIRY_MADE_EVENT, handle, err));
  *event = handle;
done:
  return rc;
}

int airy_event_record(airy_stream *stream, airy_event *event, airy_err *err) {
  return stream->table->record(stream->handle, event, err);
}

int airy_stream_await(airy_stream *stream, airy_event *event, airy_err *err) {
  return stream->table->await(stream->handle, event, err);
}

int airy_event_seconds(airy_stream *stream, airy_event *from, airy_event *to, double *seconds,
                       airy_err *err) {
  return stream->table->seconds(stream->handle, from, to, seconds, err);
}

static int find_program(airy_stream *stream, const airy_gpu_program *source,
                        airy_precision precision, void **handle, airy_err *err) {
  int rc = AIRY_OK;
  airy_gpu *gpu = stream->gpu;
  pthread_mutex_lock(&gpu->lock);
  for (const made *known = gpu->programs; known; known = known->older) {
    *handle = known->handle;
    if (known->source == source && known->precision == precision) goto done;
  }
  TRY(stream->table->make_program(stream->handle, source, precision, handle, err));
  TRY(keep(gpu, &gpu->programs, AIRY_MADE_PROGRAM, *handle, err));
  gpu->programs->source = source;
  gpu->programs->precision = precision;
done:
  pthread_mutex_unlock(&gpu->lock);
  return rc;
}

int airy_gpu_kernel(airy_stream *stream, const airy_gpu_program *program, airy_precision precision,
                    const char *name, airy_kernel *kernel, airy_err *err) {
  int rc;
  void *compiled;
  airy_kernel_limits limits;
  *kernel = (airy_kernel){.name = name, .group = AIRY_GROUP};
  TRY(find_program(stream, program, precision, &compiled, err));
  TRY(stream->table->make_kernel(stream->handle, compiled, name, &kernel->handle, &limits, err));
  TRY(keep(stream->gpu, &stream->newest, AIRY_MADE_KERNEL, kernel->handle, err));
  NEED(limits.local_bytes <= AIRY_LOCAL_BYTES, AIRY_ERUN,
       "it needs %zu bytes of local memory, over %d", limits.local_bytes, AIRY_LOCAL_BYTES);
  while (kernel->group > 1 && kernel->group > limits.most_group) kernel->group /= 2;
done:
  return airy_err_prefix(rc, err, "the kernel %s", name);
}

int airy_gpu_launch(airy_stream *stream, const airy_kernel *kernel, airy_grid grid,
                    const airy_arg *args, airy_err *err) {
  int rc, count = 0;
  size_t groups[3], *group = grid.group;
  if (!group[0]) group[0] = kernel->group;
  for (int axis = 0; axis < 3; axis++) {
    if (!group[axis]) group[axis] = 1;
    groups[axis] = (grid.items[axis] + group[axis] - 1) / group[axis];
    NEED(groups[axis] <= (axis ? AIRY_MOST_GROUPS_YZ : INT32_MAX), AIRY_ERUN,
         "%zu groups are too many", groups[axis]);
  }
  NEED(group[0] * group[1] * group[2] <= kernel->group, AIRY_ERUN, "a group may have %zu items",
       kernel->group);
  for (; args[count].buf || args[count].value; count++)
    NEED(count < AIRY_MOST_ARGS && !(args[count].buf && args[count].buf->offset), AIRY_ERUN,
         "argument %d is one too many, or has an offset", count);
  if (!groups[0] || !groups[1] || !groups[2]) goto done;
  stream->gpu->counts[AIRY_LAUNCHES]++;
  rc = stream->table->launch(stream->handle, kernel->handle, groups, group, args, count, err);
done:
  return airy_err_prefix(rc, err, "the kernel %s", kernel->name);
}

int airy_gpu_gemm(airy_stream *stream, const airy_gemm *gemm, airy_err *err) {
  int rc;
  const int64_t sizes[] = {
      gemm->m,           gemm->n, gemm->k, gemm->batch, gemm->a.row_stride, gemm->b.row_stride,
      gemm->c.row_stride};
  for (int i = 0; i < COUNT_OF(sizes); i++)
    NEED(sizes[i] >= 1 && sizes[i] <= INT32_MAX, AIRY_ERUN, "a size is outside 1 to 2^31");
  stream->gpu->counts[AIRY_LAUNCHES]++;
  rc = stream->table->gemm(stream->handle, gemm, err);
done:
  return airy_err_prefix(rc, err, "a matrix product");
}

int airy_gpu_fft_plan(airy_stream *stream, const airy_fft_shape *shape, void **plan,
                      airy_err *err) {
  int rc = stream->table->make_fft(stream->handle, shape, plan, err);
  return rc ? rc : keep(stream->gpu, &stream->newest, AIRY_MADE_FFT, *plan, err);
}

int airy_gpu_fft_run(airy_stream *stream, void *plan, bool inverse, airy_buf data, airy_err *err) {
  stream->gpu->counts[AIRY_LAUNCHES]++;
  return stream->table->fft(stream->handle, plan, inverse, data, err);
}

void airy_gpu_fft_drop(airy_stream *stream, void *plan) {
  made **at = &stream->newest;
  while ((*at)->kind != AIRY_MADE_FFT || (*at)->handle != plan) at = &(*at)->older;
  airy_stream_sync(stream, &(airy_err){""}); // a failed device fails the next call too
  release_first(stream->gpu, at);
}
