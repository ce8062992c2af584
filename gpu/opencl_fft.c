// FFTs of the OpenCL back end, by VkFFT.
#include "gpu/opencl.h"

#include <locale.h>

// VkFFT sets the whole process's locale while it writes a kernel. Our threads are in C's already.
static char *leave_locale(void) { return NULL; }
#define setlocale(category, name) leave_locale()

#define VKFFT_BACKEND 3
#include <vkFFT.h>

#include "core/pool.h"

typedef struct {
  VkFFTApplication application;
  uint64_t bytes; // VkFFT keeps pointers to this and to the buffer
  cl_mem buffer;
  cl_mem scratch; // made when data first lies within a buffer
} transform;

static int check(VkFFTResult result, airy_err *err) {
  if (result == VKFFT_SUCCESS) return AIRY_OK;
  return FAILURE(AIRY_ERUN, "VkFFT: %s (%d)",
                 result == VKFFT_ERROR_FAILED_TO_ALLOCATE ? "out of memory" : "failure",
                 (int)result);
}

int airy_cl_make_fft(void *self, const airy_fft_shape *shape, void **out, airy_err *err) {
  int rc;
  airy_cl_device *device = ((airy_cl_stream *)self)->device;
  transform *t = calloc(1, sizeof *t);
  HAVE_MEMORY(t);
  t->bytes = airy_fft_volume(shape) * shape->batch * (shape->precision == AIRY_SINGLE ? 8 : 16);
  VkFFTConfiguration settings = {.FFTdim = shape->rank,
                                 .device = &device->id,
                                 .context = &device->context,
                                 .bufferSize = &t->bytes,
                                 .numberBatches = shape->batch,
                                 .doublePrecision = shape->precision == AIRY_DOUBLE,
                                 .performR2C = shape->real,
                                 .useLUT = 1}; // in place of the device's rough native sines
  for (int axis = 0; axis < shape->rank; axis++)
    settings.size[axis] = shape->size[shape->rank - 1 - axis];
  TRY(check(initializeVkFFT(&t->application, settings), err)); // it cleans up after a failure
  *out = t;
done:
  if (rc) free(t);
  return rc;
}

// Data within a buffer passes through scratch memory. A sub-buffer would need an aligned start, and
// VkFFT sizes its indices for the transform alone, so a large offset would overflow them.
int airy_cl_fft(void *self, void *plan, bool inverse, airy_buf data, airy_err *err) {
  int rc;
  airy_cl_stream *s = self;
  transform *t = plan;
  cl_int status = CL_SUCCESS;
  if (data.offset && !t->scratch)
    t->scratch = clCreateBuffer(s->device->context, CL_MEM_READ_WRITE, t->bytes, NULL, &status);
  if (data.offset && !status)
    status = clEnqueueCopyBuffer(s->queue, data.handle, t->scratch, data.offset, 0, t->bytes, 0,
                                 NULL, NULL);
  TRY(airy_cl_check(status, "a copy to scratch memory", err));
  t->buffer = data.offset ? t->scratch : data.handle;
  VkFFTLaunchParams launch = {.commandQueue = &s->queue, .buffer = &t->buffer};
  TRY(check(VkFFTAppend(&t->application, inverse ? 1 : -1, &launch), err));
  if (data.offset)
    status = clEnqueueCopyBuffer(s->queue, t->scratch, data.handle, 0, data.offset, t->bytes, 0,
                                 NULL, NULL);
  rc = airy_cl_check(status, "a copy from scratch memory", err);
done:
  return rc;
}

void airy_cl_free_fft(void *plan) {
  transform *t = plan;
  deleteVkFFT(&t->application);
  if (t->scratch) clReleaseMemObject(t->scratch);
  free(t);
}
