#include "io/codecs/md5_steps.h"
#include "num/simd/lanes.h"

#ifdef __x86_64__
#define IN_VECTOR "+v"
#else
#define IN_VECTOR "+g"
#endif

// Narrow vectors take turns, so that each has work to do while another waits.
enum { VECTORS = AIRY_MD5_LANES / AIRY_FLOATS, WORDS = AIRY_MD5_BLOCK_BYTES / 4 };

// Each of the words of the lanes' blocks at this byte.
AIRY_INLINE void load_words(const uint8_t *const *data, int64_t at, airy_counts *words) {
  AIRY_UNROLL
  for (int first = 0; first < WORDS; first += AIRY_FLOATS) {
    airy_floats rows[AIRY_FLOATS];
    AIRY_UNROLL
    for (int i = 0; i < AIRY_FLOATS; i++)
      rows[i] = *(const airy_floats *)(data[i] + at + INT64_C(4) * first);
    airy_transpose_floats(rows);
    AIRY_UNROLL
    for (int i = 0; i < AIRY_FLOATS; i++) words[first + i] = (airy_counts)rows[i];
  }
}

static void add_blocks(uint32_t state[4][AIRY_MD5_LANES], const uint8_t *const *data,
                       int64_t blocks) {
  for (int64_t block = 0; block < blocks; block++) {
    airy_counts words[VECTORS][WORDS], next[VECTORS][4];
    AIRY_UNROLL
    for (int64_t v = 0; v < VECTORS; v++) {
      load_words(data + v * AIRY_FLOATS, block * AIRY_MD5_BLOCK_BYTES, words[v]);
      AIRY_UNROLL
      for (int i = 0; i < 4; i++) next[v][i] = ((const airy_counts *)state[i])[v];
    }
#pragma GCC unroll 64
    for (int step = 0; step < 64; step++) {
      AIRY_UNROLL
      for (int v = 0; v < VECTORS; v++)
        AIRY_MD5_STEP(airy_counts, IN_VECTOR, next[v], words[v], step);
    }
    AIRY_UNROLL
    for (int v = 0; v < VECTORS; v++) {
      AIRY_UNROLL
      for (int i = 0; i < 4; i++) ((airy_counts *)state[i])[v] += next[v][i];
    }
  }
}

const airy_md5_kernels AIRY_AT_LEVEL(airy_md5) = {.add_blocks = add_blocks};
