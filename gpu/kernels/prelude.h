// Comes before every kernel file, so that one text compiles as CUDA and as OpenCL 1.2. Host C may
// include it too, for the structs and formulas that it shares with kernels.
//
// Kernels must work with any group size that is a power of two up to MOST_GROUP, and must not rely
// on warps. REAL is float or double. A shared struct's fields all have one width, so that its
// layout is the same everywhere.
#ifndef AIRY_PRELUDE_H
#define AIRY_PRELUDE_H

#define MOST_GROUP 256

#if defined(__CUDACC__)

#include <stdint.h>
#define KERNEL extern "C" __global__ void
#define DEVICE static __device__ inline
#define GLOBAL
#define LOCAL __shared__
#define IN_LOCAL // qualifies a pointer to local memory
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads() // within the group, for its writes to buffers too
#define AIRY_AXIS(vector, axis) \
  ((int64_t)((axis) == 0 ? (vector).x : (axis) == 1 ? (vector).y : (vector).z))
#define LID(axis) AIRY_AXIS(threadIdx, axis)
#define LSIZE(axis) AIRY_AXIS(blockDim, axis)
#define GROUP(axis) AIRY_AXIS(blockIdx, axis)
#define GROUPS(axis) AIRY_AXIS(gridDim, axis)

#elif defined(__OPENCL_VERSION__)

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef long int64_t;
typedef int int32_t;
typedef uint uint32_t;
typedef uchar uint8_t;
#define KERNEL __kernel void
#define DEVICE static inline
#define GLOBAL __global
#define LOCAL __local
#define IN_LOCAL __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE)
#define LID(axis) ((int64_t)get_local_id(axis))
#define LSIZE(axis) ((int64_t)get_local_size(axis))
#define GROUP(axis) ((int64_t)get_group_id(axis))
#define GROUPS(axis) ((int64_t)get_num_groups(axis))

#else

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL

#endif

#define ITEM(axis) (GROUP(axis) * LSIZE(axis) + LID(axis))

#endif
