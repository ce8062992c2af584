// What the two files of the OpenCL back end share.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "gpu/back_end.h"

typedef struct {
  cl_device_id id;
  cl_context context;
  cl_ulong buffer_limit_bytes;
} airy_cl_device;

typedef struct {
  airy_cl_device *device;
  cl_command_queue queue;
} airy_cl_stream;

int airy_cl_check(cl_int status, const char *call, airy_err *err);

int airy_cl_make_fft(void *self, const airy_fft_shape *shape, void **out, airy_err *err);
int airy_cl_fft(void *self, void *plan, bool inverse, airy_buf data, airy_err *err);
void airy_cl_free_fft(void *plan);
