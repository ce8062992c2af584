// For files that are compiled once per CPU level, with -DLEVEL=plain, v2, v3 or v4.
#pragma once

#if defined(__AVX512F__)
#define AIRY_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define AIRY_VECTOR_BYTES 32
#else
#define AIRY_VECTOR_BYTES 16
#endif

#define AIRY_JOIN_(a, b) a##_##b
#define AIRY_JOIN(a, b) AIRY_JOIN_(a, b)

// name_v4, and so on.
#define AIRY_AT_LEVEL(name) AIRY_JOIN(name, LEVEL)

// These are aligned to their size, and may stand over data of any type. simd/lanes.h has vectors
// for any address.
#define AIRY_VECTOR(type) AIRY_VECTOR_ALIGNED(type, AIRY_VECTOR_BYTES, AIRY_VECTOR_BYTES)
#define AIRY_PAIR(type) AIRY_VECTOR_ALIGNED(type, 2 * sizeof(type), 2 * sizeof(type))
#define AIRY_VECTOR_ALIGNED(type, bytes, alignment) \
  type __attribute__((vector_size(bytes), aligned(alignment), may_alias))

// The compiler may take these to stand only over their own type, and keeps more in registers. The
// second needs only its type's alignment.
#define AIRY_STRICT_VECTOR(type, bytes) type __attribute__((vector_size(bytes)))
#define AIRY_LOOSE_VECTOR(type) \
  type __attribute__((vector_size(AIRY_VECTOR_BYTES), aligned(sizeof(type))))

// The next loop's turns share no data. `omp simd` says so too, but keeps structs in memory.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define AIRY_UNROLL _Pragma("GCC unroll 32")
