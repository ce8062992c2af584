// The OpenCL 1.2 back end, with matrix products by CLBlast.
#include "gpu/opencl.h"

#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/pool.h"

enum { MOST_PLATFORMS = 16 };

typedef struct {
  cl_command_queue queue;
  cl_mem buffer;
  void *host;
} pinned;

int airy_cl_check(cl_int status, const char *call, airy_err *err) {
  if (status == CL_SUCCESS) return AIRY_OK;
  const char *reason = "failure";
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    reason = "out of memory";
  if (status == CL_OUT_OF_RESOURCES) reason = "out of memory or other resources";
  if (status == CL_INVALID_BUFFER_SIZE) reason = "more than the device allows in one buffer";
  return FAILURE(AIRY_ERUN, "OpenCL: %s: %s (%d)", call, reason, status);
}

#define CL(call, ...) TRY(airy_cl_check(call(__VA_ARGS__), #call, err))
// For the calls that return an object, and their status through a last argument.
#define CL_MAKE(object, call, ...)          \
  do {                                      \
    cl_int status;                          \
    (object) = call(__VA_ARGS__, &status);  \
    TRY(airy_cl_check(status, #call, err)); \
  } while (0)

// GPUs of all platforms, and then the other devices.
static int find_devices(cl_device_id ids[AIRY_MOST_GPUS], int *count, airy_err *err) {
  static const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                         CL_DEVICE_TYPE_CPU};
  int rc;
  cl_platform_id platforms[MOST_PLATFORMS];
  cl_uint found = 0;
  NEED(!clGetPlatformIDs(MOST_PLATFORMS, platforms, &found) && found, AIRY_EINPUT,
       "no OpenCL driver is installed");
  *count = 0;
  for (int type = 0; type < COUNT_OF(types); type++)
    for (int platform = 0; platform < airy_min(found, MOST_PLATFORMS); platform++) {
      cl_device_id more[AIRY_MOST_GPUS];
      cl_uint added = 0;
      if (clGetDeviceIDs(platforms[platform], types[type], AIRY_MOST_GPUS, more, &added)) continue;
      for (int i = 0; i < airy_min(added, AIRY_MOST_GPUS); i++) {
        bool known = false; // a device may be of several types
        for (int j = 0; j < *count; j++) known |= ids[j] == more[i];
        if (!known && *count < AIRY_MOST_GPUS) ids[(*count)++] = more[i];
      }
    }
done:
  return rc;
}

static bool is_oclgrind(cl_device_id id) {
  char vendor[256] = "";
  clGetDeviceInfo(id, CL_DEVICE_VENDOR, sizeof vendor, vendor, NULL);
  return !strcmp(vendor, "Oclgrind");
}

// Queries of cl_khr_device_uuid, cl_khr_pci_bus_info and cl_amd_device_attribute_query, which older
// headers lack. A device without the extension refuses its query.
static const struct {
  cl_device_info query;
  size_t bytes, first; // of the answer, and where its address starts
} address_queries[] = {{.query = 0x106A, .bytes = 16},
                       {.query = 0x410F, .bytes = 16},
                       {.query = 0x4037, .bytes = 24, .first = 21}};

// FNV-1a
static uint32_t hash_bytes(uint32_t hash, const void *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619;
  return hash;
}

// By its UUID or PCI address. Failing those, by its name and its place among devices of that name.
static int identify(cl_device_id id, const airy_gpu_info *infos, int index) {
  const char *name = infos[index].name;
  uint32_t hash = hash_bytes(2166136261, name, strlen(name));
  int queries = is_oclgrind(id) ? 0 : COUNT_OF(address_queries); // it reports a refusal as a fault
  for (int i = 0; i < queries; i++) {
    uint8_t answer[24];
    size_t bytes = address_queries[i].bytes, first = address_queries[i].first;
    if (!clGetDeviceInfo(id, address_queries[i].query, bytes, answer, NULL))
      return (int)hash_bytes(hash, answer + first, bytes - first);
  }
  int namesakes = 0;
  for (int i = 0; i < index; i++) namesakes += !strcmp(infos[i].name, name);
  return (int)hash_bytes(hash, &namesakes, sizeof namesakes);
}

static int list(airy_gpu_info infos[AIRY_MOST_GPUS], int *count, airy_err *err) {
  int rc;
  cl_device_id ids[AIRY_MOST_GPUS];
  TRY(find_devices(ids, count, err));
  for (int i = 0; i < *count; i++) {
    char name[1024];
    cl_ulong bytes;
    cl_device_type type;
    cl_device_fp_config doubles = 0; // before OpenCL 1.2, asking may fail without them
    CL(clGetDeviceInfo, ids[i], CL_DEVICE_NAME, sizeof name, name, NULL);
    CL(clGetDeviceInfo, ids[i], CL_DEVICE_GLOBAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    CL(clGetDeviceInfo, ids[i], CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(ids[i], CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
    infos[i] = (airy_gpu_info){.memory_bytes = (int64_t)bytes,
                               .is_gpu = type & CL_DEVICE_TYPE_GPU,
                               .has_doubles = doubles,
                               .is_serial = is_oclgrind(ids[i])};
    snprintf(infos[i].name, sizeof infos[i].name, "%.127s", name);
    infos[i].identity = identify(ids[i], infos, i);
  }
done:
  return rc;
}

// For large products CLBlast has a second batched routine, which under some cards' tuning ignores
// C's offset and batch stride (seen in 1.5.3), and takes memory of its own. This rules it out.
static int keep_to_direct_products(cl_device_id id, airy_err *err) {
  static const CLBlastPrecision precisions[] = {CLBlastPrecisionSingle, CLBlastPrecisionDouble,
                                                CLBlastPrecisionComplexSingle,
                                                CLBlastPrecisionComplexDouble};
  int rc = AIRY_OK;
  for (int i = 0; i < COUNT_OF(precisions); i++)
    CL(CLBlastOverrideParameters, id, "GemmRoutine", precisions[i], 1,
       (const char *[]){"XGEMM_MIN_INDIRECT_SIZE"}, (size_t[]){1 << 20});
done:
  return rc;
}

static int open_device(int index, void **out, airy_err *err) {
  int rc, count;
  cl_device_id ids[AIRY_MOST_GPUS];
  airy_cl_device *device = calloc(1, sizeof *device);
  HAVE_MEMORY(device);
  TRY(find_devices(ids, &count, err));
  NEED(index >= 0 && index < count, AIRY_EINPUT, "there is no OpenCL device %d", index);
  device->id = ids[index];
  CL(clGetDeviceInfo, device->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof device->buffer_limit_bytes,
     &device->buffer_limit_bytes, NULL);
  TRY(keep_to_direct_products(device->id, err));
  CL_MAKE(device->context, clCreateContext, NULL, 1, &device->id, NULL, NULL);
  *out = device;
done:
  if (rc) free(device);
  return rc;
}

static void close_device(void *self) {
  CLBlastClearCache(); // its programs keep the context alive
  clReleaseContext(((airy_cl_device *)self)->context);
  free(self);
}

// OpenCL cannot tell what others are using.
static int free_bytes(void *self, int64_t *bytes, airy_err *err) {
  int rc;
  cl_ulong total;
  CL(clGetDeviceInfo, ((airy_cl_device *)self)->id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof total, &total,
     NULL);
  *bytes = (int64_t)total;
done:
  return rc;
}

// airy_gpu_alloc rounds sizes up to 16 bytes.
static int64_t buffer_limit(const void *self) {
  return (int64_t)((const airy_cl_device *)self)->buffer_limit_bytes / 16 * 16;
}

static void free_pinned(pinned *p) {
  if (p && p->host) {
    clEnqueueUnmapMemObject(p->queue, p->buffer, p->host, 0, NULL, NULL);
    clFinish(p->queue);
  }
  if (p && p->buffer) clReleaseMemObject(p->buffer);
  free(p);
}

static void release(void *self, airy_made_kind kind, void *handle) {
  (void)self;
  switch (kind) {
    case AIRY_MADE_STREAM:
      clReleaseCommandQueue(((airy_cl_stream *)handle)->queue);
      free(handle);
      break;
    case AIRY_MADE_BUFFER: clReleaseMemObject(handle); break;
    case AIRY_MADE_PINNED: free_pinned(handle); break;
    case AIRY_MADE_EVENT:
      if (*(cl_event *)handle) clReleaseEvent(*(cl_event *)handle);
      free(handle);
      break;
    case AIRY_MADE_PROGRAM: clReleaseProgram(handle); break;
    case AIRY_MADE_KERNEL: clReleaseKernel(handle); break;
    case AIRY_MADE_FFT: airy_cl_free_fft(handle); break;
  }
}

static int make_stream(void *self, void **out, airy_err *err) {
  int rc;
  airy_cl_stream *s = calloc(1, sizeof *s);
  HAVE_MEMORY(s);
  s->device = self;
  CL_MAKE(s->queue, clCreateCommandQueue, s->device->context, s->device->id,
          CL_QUEUE_PROFILING_ENABLE);
  *out = s;
done:
  if (rc) free(s);
  return rc;
}

static int make_buffer(void *self, size_t bytes, void **out, airy_err *err) {
  int rc;
  CL_MAKE(*out, clCreateBuffer, ((airy_cl_stream *)self)->device->context, CL_MEM_READ_WRITE, bytes,
          NULL);
done:
  return rc;
}

static int make_pinned(void *self, size_t bytes, void **out, void **host, airy_err *err) {
  int rc;
  const airy_cl_stream *s = self;
  pinned *p = calloc(1, sizeof *p);
  HAVE_MEMORY(p);
  p->queue = s->queue;
  CL_MAKE(p->buffer, clCreateBuffer, s->device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
          bytes, NULL);
  CL_MAKE(p->host, clEnqueueMapBuffer, s->queue, p->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
          bytes, 0, NULL, NULL);
  *out = p;
  *host = p->host;
done:
  if (rc) free_pinned(p);
  return rc;
}

// OpenCL makes a new event at each recording, so ours is a place that holds the last.
static int make_event(void *self, void **out, airy_err *err) {
  (void)self;
  *out = calloc(1, sizeof(cl_event));
  return *out ? AIRY_OK : FAILURE(AIRY_ERUN, "out of memory");
}

static int explain_build(const airy_cl_device *device, cl_program program, airy_err *err) {
  size_t bytes = 0;
  clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
  char *log = calloc(bytes + 1, 1);
  if (log) clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
  const char *error = log ? strstr(log, "error") : NULL, *line = error ? error : log ? log : "";
  airy_err_set(err, "the OpenCL driver cannot compile it: %.*s", (int)strcspn(line, "\n"), line);
  free(log);
  return AIRY_ERUN;
}

static int make_program(void *self, const airy_gpu_program *source, airy_precision precision,
                        void **out, airy_err *err) {
  int rc;
  const airy_cl_device *device = ((airy_cl_stream *)self)->device;
  const char *text = source->text;
  char options[64];
  // Oclgrind cannot run what its own optimiser makes of a function that returns a struct.
  snprintf(options, sizeof options, "-cl-std=CL1.2 -DREAL=%s%s",
           precision == AIRY_SINGLE ? "float" : "double",
           is_oclgrind(device->id) ? " -cl-opt-disable" : "");
  cl_program program = NULL;
  CL_MAKE(program, clCreateProgramWithSource, device->context, 1, &text, NULL);
  cl_int built = clBuildProgram(program, 1, &device->id, options, NULL, NULL);
  TRY(built == CL_BUILD_PROGRAM_FAILURE ? explain_build(device, program, err)
                                        : airy_cl_check(built, "clBuildProgram", err));
  *out = program;
done:
  if (rc && program) clReleaseProgram(program);
  return rc;
}

static int make_kernel(void *self, void *program, const char *name, void **out,
                       airy_kernel_limits *limits, airy_err *err) {
  int rc;
  cl_device_id id = ((airy_cl_stream *)self)->device->id;
  cl_kernel kernel = NULL;
  cl_ulong local_bytes;
  CL_MAKE(kernel, clCreateKernel, program, name);
  CL(clGetKernelWorkGroupInfo, kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t),
     &limits->most_group, NULL);
  CL(clGetKernelWorkGroupInfo, kernel, id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
     &local_bytes, NULL);
  limits->local_bytes = local_bytes;
  *out = kernel;
done:
  if (rc && kernel) clReleaseKernel(kernel);
  return rc;
}

static cl_command_queue queue_of(void *stream) { return ((airy_cl_stream *)stream)->queue; }

// clFinish need not report a command that failed, but a marker behind it does.
static int sync_stream(void *self, airy_err *err) {
  int rc;
  cl_event marker = NULL;
  CL(clEnqueueMarkerWithWaitList, queue_of(self), 0, NULL, &marker);
  CL(clFinish, queue_of(self));
  CL(clWaitForEvents, 1, &marker);
done:
  if (marker) clReleaseEvent(marker);
  if (rc) clFinish(queue_of(self));
  return rc;
}

static int upload(void *self, airy_buf to, const void *from, size_t bytes, airy_err *err) {
  return airy_cl_check(clEnqueueWriteBuffer(queue_of(self), to.handle, CL_FALSE, to.offset, bytes,
                                            from, 0, NULL, NULL),
                       "clEnqueueWriteBuffer", err);
}

static int download(void *self, void *to, airy_buf from, size_t bytes, airy_err *err) {
  return airy_cl_check(clEnqueueReadBuffer(queue_of(self), from.handle, CL_FALSE, from.offset,
                                           bytes, to, 0, NULL, NULL),
                       "clEnqueueReadBuffer", err);
}

static int zero(void *self, airy_buf buf, size_t bytes, airy_err *err) {
  size_t width = (buf.offset | bytes) % 8 ? 1 : 8; // of the pattern, which must divide both
  return airy_cl_check(clEnqueueFillBuffer(queue_of(self), buf.handle, &(cl_ulong){0}, width,
                                           buf.offset, bytes, 0, NULL, NULL),
                       "clEnqueueFillBuffer", err);
}

static int record(void *self, void *event, airy_err *err) {
  int rc;
  cl_event marker, *last = event;
  CL(clEnqueueMarkerWithWaitList, queue_of(self), 0, NULL, &marker);
  if (*last) clReleaseEvent(*last);
  *last = marker;
  CL(clFlush, queue_of(self)); // or another queue could wait for it for ever
done:
  return rc;
}

static int await(void *self, void *event, airy_err *err) {
  if (!*(cl_event *)event) return AIRY_OK;
  return airy_cl_check(clEnqueueBarrierWithWaitList(queue_of(self), 1, event, NULL),
                       "clEnqueueBarrierWithWaitList", err);
}

static int seconds(void *self, void *from, void *to, double *elapsed_s, airy_err *err) {
  (void)self;
  int rc;
  cl_ulong start_ns, end_ns;
  CL(clGetEventProfilingInfo, *(cl_event *)from, CL_PROFILING_COMMAND_END, sizeof start_ns,
     &start_ns, NULL);
  CL(clGetEventProfilingInfo, *(cl_event *)to, CL_PROFILING_COMMAND_END, sizeof end_ns, &end_ns,
     NULL);
  *elapsed_s = end_ns > start_ns ? 1e-9 * (double)(end_ns - start_ns) : 0;
done:
  return rc;
}

static int launch(void *self, void *kernel, const size_t groups[3], const size_t group[3],
                  const airy_arg *args, int count, airy_err *err) {
  int rc;
  size_t items[3] = {groups[0] * group[0], groups[1] * group[1], groups[2] * group[2]};
  for (int i = 0; i < count; i++)
    CL(clSetKernelArg, kernel, i, args[i].buf ? sizeof(cl_mem) : args[i].size,
       args[i].buf ? &args[i].buf->handle : args[i].value);
  CL(clEnqueueNDRangeKernel, queue_of(self), kernel, 3, NULL, items, group, 0, NULL, NULL);
done:
  return rc;
}

// CLBlast's kernels index a buffer with an int.
static bool is_in_reach(const airy_gemm_matrix *x, int64_t rows, int64_t columns, int64_t batch,
                        size_t bytes) {
  int64_t stored_rows = x->op == AIRY_AS_IS ? rows : columns;
  return (int64_t)(x->buf.offset / bytes) + (batch - 1) * x->batch_stride +
             stored_rows * x->row_stride <=
         INT32_MAX;
}

static int gemm(void *self, const airy_gemm *g, airy_err *err) {
  static const CLBlastTranspose ops[] = {[AIRY_AS_IS] = CLBlastTransposeNo,
                                         [AIRY_TRANSPOSED] = CLBlastTransposeYes,
                                         [AIRY_ADJOINT] = CLBlastTransposeConjugate};
  size_t bytes = (size_t)(g->precision == AIRY_SINGLE ? 4 : 8) << g->is_complex;
  if (!is_in_reach(&g->a, g->m, g->k, g->batch, bytes) ||
      !is_in_reach(&g->b, g->k, g->n, g->batch, bytes) ||
      !is_in_reach(&g->c, g->m, g->n, g->batch, bytes))
    return FAILURE(AIRY_ERUN, "CLBlast cannot reach past element 2^31; lower --memory");
#define MATRIX(x) (x).buf.handle, (x).buf.offset / bytes, (x).row_stride, (x).batch_stride
#define GEMM(routine, one, kept)                                                                  \
  routine(CLBlastLayoutRowMajor, ops[g->a.op], ops[g->b.op], g->m, g->n, g->k, one, MATRIX(g->a), \
          MATRIX(g->b), kept, MATRIX(g->c), g->batch, &((airy_cl_stream *)self)->queue, NULL)
  const cl_double2 one = {{1, 0}}, kept = {{g->add, 0}};
  const cl_float2 one_f = {{1, 0}}, kept_f = {{g->add, 0}};
  CLBlastStatusCode status;
  if (g->precision == AIRY_DOUBLE)
    status = g->is_complex ? GEMM(CLBlastZgemmStridedBatched, one, kept)
                           : GEMM(CLBlastDgemmStridedBatched, 1, g->add);
  else
    status = g->is_complex ? GEMM(CLBlastCgemmStridedBatched, one_f, kept_f)
                           : GEMM(CLBlastSgemmStridedBatched, 1, g->add);
  return airy_cl_check(status, "CLBlast", err);
}

const airy_back_end_table airy_back_end_module = {
    .version = AIRY_VERSION,
    .list = list,
    .open = open_device,
    .close = close_device,
    .free_bytes = free_bytes,
    .buffer_limit = buffer_limit,
    .make_stream = make_stream,
    .make_buffer = make_buffer,
    .make_pinned = make_pinned,
    .make_event = make_event,
    .make_program = make_program,
    .make_kernel = make_kernel,
    .make_fft = airy_cl_make_fft,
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
    .fft = airy_cl_fft,
};
