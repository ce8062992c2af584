// Vectors of a CPU level's own width, and the steps on them that C cannot spell.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "num/elementary.h"

enum { AIRY_FLOATS = AIRY_VECTOR_BYTES / 4 };

#define AIRY_VECTOR_OF(type, bytes) AIRY_VECTOR_ALIGNED(type, bytes, 1)

// They may stand at any address, over data of any type.
typedef AIRY_VECTOR_OF(float, AIRY_VECTOR_BYTES) airy_floats;
typedef AIRY_VECTOR_OF(int32_t, AIRY_VECTOR_BYTES) airy_ints;
typedef AIRY_VECTOR_OF(uint32_t, AIRY_VECTOR_BYTES) airy_counts;
typedef AIRY_VECTOR_OF(uint64_t, AIRY_VECTOR_BYTES) airy_words;
typedef AIRY_VECTOR_OF(double, AIRY_VECTOR_BYTES) airy_doubles;

// The x86 intrinsic of this level's width.
#if AIRY_VECTOR_BYTES == 64
#define AIRY_X86(name) _mm512_##name
#define AIRY_X86_BITS __m512i
#elif AIRY_VECTOR_BYTES == 32
#define AIRY_X86(name) _mm256_##name
#define AIRY_X86_BITS __m256i
#else
#define AIRY_X86(name) _mm_##name
#define AIRY_X86_BITS __m128i
#endif

AIRY_INLINE bool airy_all_zero(airy_words x) {
#if AIRY_VECTOR_BYTES == 64
  return !_mm512_test_epi64_mask((__m512i)x, (__m512i)x);
#elif AIRY_VECTOR_BYTES == 32
  return _mm256_testz_si256((__m256i)x, (__m256i)x);
#else
  return !(x[0] | x[1]);
#endif
}

// Loads AIRY_FLOATS integers of 1 or 2 bytes.
AIRY_INLINE airy_ints airy_ints_from(const void *values, int bytes, bool is_signed) {
#if AIRY_VECTOR_BYTES == 64
  if (bytes == 1)
    return (airy_ints)(is_signed ? _mm512_cvtepi8_epi32(_mm_loadu_si128(values))
                                 : _mm512_cvtepu8_epi32(_mm_loadu_si128(values)));
  return (airy_ints)(is_signed ? _mm512_cvtepi16_epi32(_mm256_loadu_si256(values))
                               : _mm512_cvtepu16_epi32(_mm256_loadu_si256(values)));
#elif AIRY_VECTOR_BYTES == 32
  if (bytes == 1)
    return (airy_ints)(is_signed ? _mm256_cvtepi8_epi32(_mm_loadu_si64(values))
                                 : _mm256_cvtepu8_epi32(_mm_loadu_si64(values)));
  return (airy_ints)(is_signed ? _mm256_cvtepi16_epi32(_mm_loadu_si128(values))
                               : _mm256_cvtepu16_epi32(_mm_loadu_si128(values)));
#else
  const uint8_t *one = values;
  uint16_t two[4];
  if (bytes == 2) memcpy(two, values, sizeof two);
  airy_ints x = bytes == 1 ? (airy_ints){one[0], one[1], one[2], one[3]}
                           : (airy_ints){two[0], two[1], two[2], two[3]};
  int sign = is_signed << (8 * bytes - 1);
  return (x ^ sign) - sign;
#endif
}

// Interleaves the bytes of a and b, apart in each 16 bytes: their first 8, then their last 8.
AIRY_INLINE void airy_zip_bytes(airy_words a, airy_words b, airy_words *zipped) {
#ifdef __x86_64__
  zipped[0] = (airy_words)AIRY_X86(unpacklo_epi8)((AIRY_X86_BITS)a, (AIRY_X86_BITS)b);
  zipped[1] = (airy_words)AIRY_X86(unpackhi_epi8)((AIRY_X86_BITS)a, (AIRY_X86_BITS)b);
#else
  for (int i = 0; i < 32; i++) ((uint8_t *)zipped)[i] = ((uint8_t *)(i % 2 ? &b : &a))[i / 2];
#endif
}

// Transposes AIRY_FLOATS rows, by interleaving each with the one that is half of them further.
AIRY_INLINE void airy_transpose_floats(airy_floats *rows) {
  AIRY_UNROLL
  for (int step = 1; step < AIRY_FLOATS; step *= 2) {
    airy_floats next[AIRY_FLOATS];
    AIRY_UNROLL
    for (int i = 0; i < AIRY_FLOATS; i++) {
#if AIRY_VECTOR_BYTES == 64
      const airy_ints first = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
      next[i] = _mm512_permutex2var_ps(rows[i / 2], (__m512i)(first + i % 2 * 8), rows[i / 2 + 8]);
#elif AIRY_VECTOR_BYTES == 32 // the halves change places, and then four rows are turned within each
      airy_floats a = rows[step == 1 ? i % 4 : i / 4 * 4 + i % 4 / 2];
      airy_floats b = rows[step == 1 ? i % 4 + 4 : i / 4 * 4 + i % 4 / 2 + 2];
      next[i] = step > 1 ? i % 2 ? _mm256_unpackhi_ps(a, b) : _mm256_unpacklo_ps(a, b)
                : i < 4 ? _mm256_permute2f128_ps(a, b, 0x20)
                         : _mm256_permute2f128_ps(a, b, 0x31);
#else
      airy_floats a = rows[i / 2], b = rows[i / 2 + 2];
      next[i] =
          i % 2 ? (airy_floats){a[2], b[2], a[3], b[3]} : (airy_floats){a[0], b[0], a[1], b[1]};
#endif
    }
    AIRY_UNROLL
    for (int i = 0; i < AIRY_FLOATS; i++) rows[i] = next[i];
  }
}

// The same for half as many rows of doubles.
AIRY_INLINE void airy_transpose_doubles(airy_doubles *rows) {
  enum { COUNT = AIRY_FLOATS / 2 };
  AIRY_UNROLL
  for (int step = 1; step < COUNT; step *= 2) {
    airy_doubles next[COUNT];
    AIRY_UNROLL
    for (int i = 0; i < COUNT; i++) {
      airy_doubles a = rows[i / 2], b = rows[(i + COUNT) / 2];
#if AIRY_VECTOR_BYTES == 64
      next[i] = _mm512_permutex2var_pd(a, (__m512i){0, 8, 1, 9, 2, 10, 3, 11} + (i % 2 ? 4 : 0), b);
#elif AIRY_VECTOR_BYTES == 32
      next[i] =
          i % 2 ? (airy_doubles){a[2], b[2], a[3], b[3]} : (airy_doubles){a[0], b[0], a[1], b[1]};
#else
      next[i] = (airy_doubles){a[i], b[i]};
#endif
    }
    AIRY_UNROLL
    for (int i = 0; i < COUNT; i++) rows[i] = next[i];
  }
}

// The first half of x, or the second.
AIRY_INLINE airy_doubles airy_widen(airy_floats x, bool second) {
#if AIRY_VECTOR_BYTES == 64
  return _mm512_cvtps_pd(second ? _mm512_extractf32x8_ps(x, 1) : _mm512_castps512_ps256(x));
#elif AIRY_VECTOR_BYTES == 32
  return _mm256_cvtps_pd(second ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
#elif defined(__x86_64__)
  return _mm_cvtps_pd(second ? _mm_movehl_ps(x, x) : _mm_movelh_ps(x, x));
#else
  return second ? (airy_doubles){x[2], x[3]} : (airy_doubles){x[0], x[1]};
#endif
}

// x w + sum, which rounds in a lane exactly as in airy_fused_one, whatever the compiler would
// choose.
AIRY_INLINE float airy_fused_one(float x, float w, float sum) {
#ifdef __FP_FAST_FMAF
  return fmaf(x, w, sum);
#else
  return x * w + sum;
#endif
}

AIRY_INLINE airy_floats airy_fused(airy_floats x, float w, airy_floats sum) {
#ifdef __FMA__
  return AIRY_X86(fmadd_ps)(x, AIRY_X86(set1_ps)(w), sum);
#elif defined(__FP_FAST_FMAF)
  for (int i = 0; i < AIRY_FLOATS; i++) sum[i] = fmaf(x[i], w, sum[i]);
  return sum;
#else
  return x * w + sum;
#endif
}

AIRY_INLINE airy_doubles airy_fused_doubles(airy_doubles x, double w, airy_doubles sum) {
#ifdef __FMA__
  return AIRY_X86(fmadd_pd)(x, AIRY_X86(set1_pd)(w), sum);
#elif defined(__FP_FAST_FMA)
  for (int i = 0; i < AIRY_FLOATS / 2; i++) sum[i] = fma(x[i], w, sum[i]);
  return sum;
#else
  return x * w + sum;
#endif
}

// A bit for each lane that holds NaN.
AIRY_INLINE unsigned airy_nan_bits(airy_floats x) {
#if AIRY_VECTOR_BYTES == 64
  return _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q);
#elif AIRY_VECTOR_BYTES == 32
  return _mm256_movemask_ps(_mm256_cmp_ps(x, x, _CMP_UNORD_Q));
#elif defined(__x86_64__)
  return _mm_movemask_ps(_mm_cmpunord_ps(x, x));
#else
  unsigned bits = 0;
  for (int i = 0; i < AIRY_FLOATS; i++) bits |= (isnan(x[i]) ? 1U : 0U) << i;
  return bits;
#endif
}

// All ones in the lanes that do not hold NaN.
AIRY_INLINE airy_ints airy_numbers(airy_floats x) { return (airy_ints)(x >= -INFINITY); }

AIRY_INLINE airy_floats airy_select(airy_ints mask, airy_floats chosen, airy_floats other) {
  return (airy_floats)((mask & (airy_ints)chosen) | (~mask & (airy_ints)other));
}

// The larger of `least` and x. NaN stays.
AIRY_INLINE airy_floats airy_at_least(float least, airy_floats x) {
#ifdef __x86_64__
  return AIRY_X86(max_ps)(AIRY_X86(set1_ps)(least), x);
#else
  return airy_select((airy_ints)(x < least), least + (airy_floats){0}, x);
#endif
}
