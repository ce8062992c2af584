#include "io/codecs/unpack.h"
#include "num/simd/lanes.h"

enum { WIDTH = AIRY_VECTOR_BYTES, STEP = 8 * WIDTH, PIECE = 16 };

// Turns 8 planes into one byte of each of STEP values, in pieces of 16 whose order is transposed:
// the piece of values from 16 (8 i + k) is piece i of vector k. False if all are zero.
AIRY_INLINE bool join_planes(const uint8_t *planes, int64_t stride, airy_words *bytes) {
  static const uint64_t kept[] = {0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F};
  airy_words row[8], next[8], any = {0};
  AIRY_UNROLL
  for (int k = 0; k < 8; k++) any |= row[k] = *(const airy_words *)(planes + k * stride);
  if (airy_all_zero(any)) {
    AIRY_UNROLL
    for (int k = 0; k < 8; k++) bytes[k] = any;
    return false;
  }
  AIRY_UNROLL
  for (int stage = 0; stage < 3; stage++) { // transposes each 8 by 8 bits across the rows
    int step = 1 << stage;
    AIRY_UNROLL
    for (int k = 0; k < 8; k++) {
      if (k & step) continue;
      airy_words swapped = (row[k] >> step ^ row[k + step]) & kept[stage];
      row[k + step] ^= swapped;
      row[k] ^= swapped << step;
    }
  }
  AIRY_UNROLL
  for (int stage = 0; stage < 3; stage++) {
    AIRY_UNROLL
    for (int k = 0; k < 8; k += 2) airy_zip_bytes(row[k / 2], row[k / 2 + 4], next + k);
    AIRY_UNROLL
    for (int k = 0; k < 8; k++) row[k] = next[k];
  }
  AIRY_UNROLL
  for (int k = 0; k < 8; k++) bytes[k] = row[k];
  return true;
}

AIRY_INLINE const uint8_t *piece_of(const airy_words *bytes, int64_t first) {
  return (const uint8_t *)&bytes[first / PIECE % 8] + first / PIECE / 8 * PIECE;
}

// A vector of values of 4 or 2 bytes from `first` on, each with one of these bytes as its lowest.
AIRY_INLINE airy_words spread(const airy_words *bytes, int64_t first, int value_bytes) {
  if (value_bytes == 4)
    return (airy_words)airy_ints_from(piece_of(bytes, first) + first % PIECE, 1, false);
#if AIRY_VECTOR_BYTES == 64
  return (airy_words)_mm512_cvtepu8_epi16(_mm256_loadu2_m128i(
      (const __m128i *)piece_of(bytes, first + PIECE), (const __m128i *)piece_of(bytes, first)));
#elif AIRY_VECTOR_BYTES == 32
  return (airy_words)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)piece_of(bytes, first)));
#else
  airy_words zipped[2];
  airy_zip_bytes(*(const airy_words *)piece_of(bytes, first), (airy_words){0}, zipped);
  return first % PIECE ? zipped[1] : zipped[0];
#endif
}

AIRY_INLINE void join_bytes(airy_words (*bytes)[8], int used, int value_bytes, airy_words *values) {
  AIRY_UNROLL
  for (int64_t first = 0; first < STEP; first += WIDTH / value_bytes) {
    airy_words sum = {0};
    AIRY_UNROLL
    for (int b = 0; b < used; b++) sum |= spread(bytes[b], first, value_bytes) << 8 * b;
    *values++ = sum;
  }
}

// Counts are mostly small, so that their upper bytes are often all zero.
static void unshuffle_step(const uint8_t *planes, int64_t stride, int value_bytes, void *values) {
  airy_words bytes[8][8];
  bool small = true;
  for (int b = 0; b < value_bytes; b++)
    if (join_planes(planes + stride * 8 * b, stride, bytes[b]) && b) small = false;
  if (value_bytes == 4 && small) {
    join_bytes(bytes, 1, 4, values);
  } else if (value_bytes == 4) {
    join_bytes(bytes, 4, 4, values);
  } else if (value_bytes == 2) {
    join_bytes(bytes, 2, 2, values);
  } else {
    for (int64_t first = 0; first < STEP; first += PIECE)
      for (int b = 0; b < value_bytes; b++)
        for (int i = 0; i < PIECE; i++)
          ((uint8_t *)values)[(first + i) * value_bytes + b] = piece_of(bytes[b], first)[i];
  }
}

static void unshuffle_bits(const uint8_t *planes, int64_t count, int value_bytes, void *values) {
  uint64_t last[STEP];
  for (int64_t first = 0; first < count; first += STEP) {
    uint8_t *out = (uint8_t *)values + first * value_bytes;
    unshuffle_step(planes + first / 8, count / 8, value_bytes,
                   first + STEP <= count ? out : (uint8_t *)last);
    if (first + STEP > count) memcpy(out, last, (count - first) * value_bytes);
  }
}

// The length of the offset at `at`, or 0 if it is not whole. The least number of each width says
// that one of twice the width follows.
AIRY_INLINE int read_offset(const uint8_t *at, const uint8_t *end, int64_t *offset) {
  int8_t one;
  int16_t two;
  int32_t four;
  if (end - at < 1) return 0;
  memcpy(&one, at, 1);
  if ((*offset = (int64_t)one) != INT8_MIN) return 1;
  if (end - at < 3) return 0;
  memcpy(&two, at + 1, 2);
  if ((*offset = two) != INT16_MIN) return 3;
  if (end - at < 7) return 0;
  memcpy(&four, at + 3, 4);
  if ((*offset = four) != INT32_MIN) return 7;
  if (end - at < 15) return 0;
  memcpy(offset, at + 7, 8);
  return 15;
}

#ifdef __x86_64__
AIRY_INLINE __m128i running_sums(__m128i eight) {
  eight = _mm_add_epi16(eight, _mm_slli_si128(eight, 2));
  eight = _mm_add_epi16(eight, _mm_slli_si128(eight, 4));
  return _mm_add_epi16(eight, _mm_slli_si128(eight, 8));
}

// Writes the values that 16 offsets lead to, were none an escape, and returns the offsets' sum.
AIRY_INLINE int add_sixteen(__m128i offsets, uint32_t previous, airy_counts *values) {
  __m128i low = running_sums(_mm_srai_epi16(_mm_unpacklo_epi8(offsets, offsets), 8));
  __m128i high = running_sums(_mm_srai_epi16(_mm_unpackhi_epi8(offsets, offsets), 8));
  high = _mm_add_epi16(high, _mm_shuffle_epi32(_mm_shufflehi_epi16(low, 0xFF), 0xFF));
#if AIRY_VECTOR_BYTES == 64
  values[0] = (airy_counts)_mm512_cvtepi16_epi32(_mm256_set_m128i(high, low)) + previous;
#elif AIRY_VECTOR_BYTES == 32
  values[0] = (airy_counts)_mm256_cvtepi16_epi32(low) + previous;
  values[1] = (airy_counts)_mm256_cvtepi16_epi32(high) + previous;
#else
  for (int i = 0; i < 4; i++) {
    __m128i half = i < 2 ? low : high;
    __m128i doubled = i % 2 ? _mm_unpackhi_epi16(half, half) : _mm_unpacklo_epi16(half, half);
    values[i] = (airy_counts)_mm_srai_epi32(doubled, 16) + previous;
  }
#endif
  return (int16_t)_mm_extract_epi16(high, 7);
}

// Decodes offsets of one byte up to the next escape, or nearly `most`. Returns how many.
AIRY_INLINE int64_t add_short_offsets(const uint8_t *at, int64_t most, uint64_t *value,
                                      uint32_t *values) {
  int64_t done = 0;
  for (; done + 16 < most; done += 16) {
    __m128i offsets = _mm_loadu_si128((const __m128i *)(at + done));
    int sum = add_sixteen(offsets, (uint32_t)*value, (airy_counts *)(values + done));
    int escapes = _mm_movemask_epi8(_mm_cmpeq_epi8(offsets, _mm_set1_epi8(INT8_MIN)));
    if (escapes) {
      done += __builtin_ctz(escapes);
      if (!(escapes & 1)) *value = values[done - 1];
      break;
    }
    *value += (uint64_t)sum;
  }
  return done;
}
#endif

static int64_t add_offsets(const uint8_t **from, const uint8_t *end, uint64_t *previous,
                           int64_t count, int value_bytes, void *values) {
  const uint8_t *at = *from;
  uint64_t value = *previous;
  int64_t done = 0, offset;
  for (int length; done < count; done++, at += length) {
#ifdef __x86_64__
    if (value_bytes == 4 && at < end && *at != (uint8_t)INT8_MIN) {
      int64_t most = airy_min(count - done, end - at);
      int64_t plain = add_short_offsets(at, most, &value, (uint32_t *)values + done);
      at += plain;
      done += plain;
    }
#endif
    length = read_offset(at, end, &offset);
    if (!length) break;
    value += (uint64_t)offset;
    if (value_bytes == 4)
      ((uint32_t *)values)[done] = (uint32_t)value;
    else if (value_bytes == 2)
      ((uint16_t *)values)[done] = (uint16_t)value;
    else
      memcpy((uint8_t *)values + done * value_bytes, &value, value_bytes);
  }
  *from = at;
  *previous = value;
  return done;
}

const airy_unpack_kernels AIRY_AT_LEVEL(airy_unpack) = {unshuffle_bits, add_offsets};
