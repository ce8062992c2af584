// Word i of the stream, as a little-endian 32-bit number, counts first_weight + i * weight_step
// times. Fletcher's two running sums give that with additions alone (J. G. Fletcher, IEEE
// Transactions on Communications 30, 247, 1982).
#include "num/checksum.h"

#include <endian.h>
#include <string.h>

enum { WORD_BYTES = 4, LANES = 8, ROW_BYTES = WORD_BYTES * LANES };

// An odd weight and an even step keep every weight odd, so any change of one word shows.
static const uint64_t first_weight = UINT64_C(0x9E3779B97F4A7C15);
static const uint64_t weight_step = UINT64_C(0xBF58476D1CE4E5BA);

static uint64_t weight(int64_t word) { return first_weight + (uint64_t)word * weight_step; }

static uint64_t sum_bytes(int64_t position, const uint8_t *data, int64_t bytes) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < bytes; i++) {
    int64_t at = position + i;
    sum += ((uint64_t)data[i] << 8 * (at % WORD_BYTES)) * weight(at / WORD_BYTES);
  }
  return sum;
}

// Words are read in pairs, and the sums of the lower ones follow from those of the whole pairs.
static uint64_t sum_rows(int64_t first_word, const uint8_t *data, int64_t rows) {
  enum { PAIRS = LANES / 2 };
  uint64_t pair_sum[PAIRS] = {0}, pair_sum_of_sums[PAIRS] = {0};
  uint64_t upper_sum[PAIRS] = {0}, upper_sum_of_sums[PAIRS] = {0};
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < PAIRS; i++) {
      uint64_t pair;
      memcpy(&pair, data + row * ROW_BYTES + i * 8, sizeof pair);
      pair_sum[i] += le64toh(pair);
      pair_sum_of_sums[i] += pair_sum[i];
      upper_sum[i] += le64toh(pair) >> 32;
      upper_sum_of_sums[i] += upper_sum[i];
    }
  }
  uint64_t total = 0;
  for (int lane = 0; lane < LANES; lane++) {
    uint64_t sum = upper_sum[lane / 2], sum_of_sums = upper_sum_of_sums[lane / 2];
    if (lane % 2 == 0) {
      sum = pair_sum[lane / 2] - (sum << 32);
      sum_of_sums = pair_sum_of_sums[lane / 2] - (sum_of_sums << 32);
    }
    // The sum of sums counts a word once for each row from its own to the end.
    total += sum * weight(first_word + rows * LANES + lane) - sum_of_sums * LANES * weight_step;
  }
  return total;
}

uint64_t airy_checksum(int64_t position, const void *data, int64_t bytes) {
  const uint8_t *start = data;
  int64_t head = (WORD_BYTES - position % WORD_BYTES) % WORD_BYTES;
  if (head >= bytes) return sum_bytes(position, start, bytes);
  int64_t rows = (bytes - head) / ROW_BYTES, tail_at = head + rows * ROW_BYTES;
  return sum_bytes(position, start, head) +
         sum_rows((position + head) / WORD_BYTES, start + head, rows) +
         sum_bytes(position + tail_at, start + tail_at, bytes - tail_at);
}
