// MD5's 64 steps, for one stream and for vectors of them.
#pragma once

#include "core/machine.h"
#include "io/codecs/md5_sizes.h"

// 2^32 |sin(step + 1)|, rounded down.
static const uint32_t airy_md5_sines[64] = {
    0xD76AA478, 0xE8C7B756, 0x242070DB, 0xC1BDCEEE, 0xF57C0FAF, 0x4787C62A, 0xA8304613, 0xFD469501,
    0x698098D8, 0x8B44F7AF, 0xFFFF5BB1, 0x895CD7BE, 0x6B901122, 0xFD987193, 0xA679438E, 0x49B40821,
    0xF61E2562, 0xC040B340, 0x265E5A51, 0xE9B6C7AA, 0xD62F105D, 0x02441453, 0xD8A1E681, 0xE7D3FBC8,
    0x21E1CDE6, 0xC33707D6, 0xF4D50D87, 0x455A14ED, 0xA9E3E905, 0xFCEFA3F8, 0x676F02D9, 0x8D2A4C8A,
    0xFFFA3942, 0x8771F681, 0x6D9D6122, 0xFDE5380C, 0xA4BEEA44, 0x4BDECFA9, 0xF6BB4B60, 0xBEBFBC70,
    0x289B7EC6, 0xEAA127FA, 0xD4EF3085, 0x04881D05, 0xD9D4D039, 0xE6DB99E5, 0x1FA27CF8, 0xC4AC5665,
    0xF4292244, 0x432AFF97, 0xAB9423A7, 0xFC93A039, 0x655B59C3, 0x8F0CCC92, 0xFFEFF47D, 0x85845DD1,
    0x6FA87E4F, 0xFE2CE6E0, 0xA3014314, 0x4E0811A1, 0xF7537E82, 0xBD3AF235, 0x2AD7D2BB, 0xEB86D391};

// Which of a block's 16 words a step takes.
static inline int airy_md5_word_of(int step) {
  static const int first[] = {0, 1, 5, 0}, stride[] = {1, 5, 3, 7};
  return (first[step / 16] + stride[step / 16] * step) % 16;
}

static inline int airy_md5_turn_of(int step) {
  static const int bits[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  return bits[step / 16][step % 4];
}

// Moves the four of `state` on, given a block's 16 `words`. Both are arrays of `type`. Only b comes
// from the last step, and the empty asm keeps the compiler from adding the rest after it.
#define AIRY_MD5_STEP(type, in_register, state, words, step)                                 \
  do {                                                                                       \
    type b = (state)[1], c = (state)[2], d = (state)[3];                                     \
    type sum = (state)[0] + (words)[airy_md5_word_of(step)] + airy_md5_sines[step];          \
    __asm__("" : in_register(sum));                                                          \
    if ((step) < 16)                                                                         \
      sum += d ^ (b & (c ^ d));                                                              \
    else if ((step) < 32)                                                                    \
      sum += (c & ~d) | (b & d);                                                             \
    else if ((step) < 48)                                                                    \
      sum += b ^ (c ^ d);                                                                    \
    else                                                                                     \
      sum += c ^ (b | ~d);                                                                   \
    (state)[0] = d;                                                                          \
    (state)[1] = b + (sum << airy_md5_turn_of(step) | sum >> (32 - airy_md5_turn_of(step))); \
    (state)[2] = b;                                                                          \
    (state)[3] = c;                                                                          \
  } while (0)

typedef struct {
  // Takes so many blocks from each lane's data into its state.
  void (*add_blocks)(uint32_t state[4][AIRY_MD5_LANES], const uint8_t *const *data, int64_t blocks);
} airy_md5_kernels;

extern const airy_md5_kernels AIRY_LEVEL_TABLES(airy_md5);
