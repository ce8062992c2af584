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

#define AIRY_UNROLL _Pragma("GCC unroll 32")
