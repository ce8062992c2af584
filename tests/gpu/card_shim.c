// Preloaded, this makes OpenCL's devices answer as cards would:
//   $CARD_BUFFER_LIMIT  is the most bytes in one buffer, and is enforced
//   $CARD_IS_GPU        makes them GPUs, for --device auto
//   $CARD_ADDRESS       "QUERY NUMBER" answers one query for a UUID or a PCI address
//   $CARD_LOG           names a file that gets the size of each buffer
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The loader comes with the back end's module, so it is not in the scope of RTLD_NEXT.
static void *real(const char *name) { return dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), name); }

static cl_ulong buffer_limit(void) {
  const char *text = getenv("CARD_BUFFER_LIMIT");
  return text ? strtoull(text, NULL, 10) : CL_ULONG_MAX;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret) {
  char *address = getenv("CARD_ADDRESS");
  if (address && param_name == strtoul(address, &address, 0)) {
    memset(param_value, 0, param_value_size);
    ((char *)param_value)[param_value_size - 2] = (char)strtol(address, NULL, 10);
    return CL_SUCCESS;
  }
  if (address && param_name == CL_DEVICE_UUID_KHR) return CL_INVALID_VALUE; // hides the driver's
  __typeof__(clGetDeviceInfo) *ask;
  *(void **)&ask = real("clGetDeviceInfo");
  cl_int status = ask(device, param_name, param_value_size, param_value, param_value_size_ret);
  if (status || !param_value) return status;
  if (param_name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && getenv("CARD_BUFFER_LIMIT"))
    *(cl_ulong *)param_value = buffer_limit();
  if (param_name == CL_DEVICE_TYPE && getenv("CARD_IS_GPU"))
    *(cl_device_type *)param_value = CL_DEVICE_TYPE_GPU;
  return status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr,
                      cl_int *errcode_ret) {
  const char *path = getenv("CARD_LOG");
  FILE *log = path ? fopen(path, "a") : NULL;
  if (log) {
    fprintf(log, "%zu\n", size);
    fclose(log);
  }
  if (size > buffer_limit()) {
    if (errcode_ret) *errcode_ret = CL_INVALID_BUFFER_SIZE;
    return NULL;
  }
  __typeof__(clCreateBuffer) *create;
  *(void **)&create = real("clCreateBuffer");
  return create(context, flags, size, host_ptr, errcode_ret);
}
