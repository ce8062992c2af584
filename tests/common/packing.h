// A chunk of HDF5's filters LZ4 and bitshuffle-LZ4, made a bit at a time.
#pragma once

#include <lz4.h>
#include <string.h>

#include "core/base.h"
#include "io/array/frame.h"

enum { MOST_BLOCK_BYTES = 1 << 14 };

static inline uint8_t *put_number(uint8_t *to, int64_t number, int bytes) {
  for (int i = 0; i < bytes; i++) to[i] = (uint8_t)(number >> 8 * (bytes - 1 - i));
  return to + bytes;
}

// Returns its length.
static inline int64_t pack_lz4(const airy_frame *frame, int64_t block_values, const uint8_t *values,
                               uint8_t *stored) {
  bool shuffled = frame->storage == AIRY_STORED_BITSHUFFLE_LZ4;
  int64_t size = frame->type.bytes, left = frame->rows * frame->columns;
  uint8_t *to = put_number(put_number(stored, left * size, 8), block_values * size, 4);
  while (left >= (shuffled ? 8 : 1)) {
    int64_t count = airy_min(block_values, shuffled ? left / 8 * 8 : left), bytes = count * size;
    uint8_t planes[MOST_BLOCK_BYTES] = {0};
    for (int64_t bit = 0; shuffled && bit < 8 * bytes; bit++) {
      int64_t place = bit % (8 * size) * count + bit / (8 * size);
      planes[place / 8] |= (values[bit / 8] >> bit % 8 & 1) << place % 8;
    }
    int64_t length =
        LZ4_compress_default((const char *)(shuffled ? planes : values), (char *)to + 4, (int)bytes,
                             LZ4_compressBound((int)bytes));
    if (!shuffled && length >= bytes) memcpy(to + 4, values, length = bytes);
    to = put_number(to, length, 4) + length;
    values += bytes;
    left -= count;
  }
  memcpy(to, values, left * size);
  return to + left * size - stored;
}
