#include "io/codecs/md5.h"

#include <string.h>

#include "core/base.h"
#include "io/codecs/md5_steps.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "MD5's words are little-endian");

enum { BLOCK = AIRY_MD5_BLOCK_BYTES, LENGTH_BYTES = 8, DIGEST_BYTES = 16 };

// A step of all lanes took as long as 2 of a lone stream with AVX-512, and 3 with AVX2 (Zen 5).
enum { LEAST_LANES = 3 };

airy_md5 airy_md5_start(void) {
  return (airy_md5){.state = {0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476}};
}

static void add_block(uint32_t state[4], const uint8_t *block) {
  uint32_t words[BLOCK / 4], next[4] = {state[0], state[1], state[2], state[3]};
  memcpy(words, block, sizeof words);
#pragma GCC unroll 64
  for (int step = 0; step < 64; step++) AIRY_MD5_STEP(uint32_t, "+r", next, words, step);
  for (int i = 0; i < 4; i++) state[i] += next[i];
}

void airy_md5_add(airy_md5 *md5, const void *data, int64_t bytes) {
  for (int64_t at = 0, count; at < bytes; at += count) {
    const uint8_t *from = (const uint8_t *)data + at;
    int64_t held = md5->bytes % BLOCK;
    count = airy_min(bytes - at, BLOCK - held);
    if (count < BLOCK) {
      memcpy(md5->pending + held, from, count);
      from = md5->pending;
    }
    if (held + count == BLOCK) add_block(md5->state, from);
    md5->bytes += count;
  }
}

airy_md5_text airy_md5_finish(airy_md5 md5) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  static const uint8_t padding[BLOCK] = {0x80};
  uint64_t bits = 8 * (uint64_t)md5.bytes;
  airy_md5_add(&md5, padding, BLOCK - (md5.bytes + LENGTH_BYTES) % BLOCK);
  airy_md5_add(&md5, &bits, LENGTH_BYTES);
  uint8_t digest[DIGEST_BYTES + 1] = {0};
  memcpy(digest, md5.state, DIGEST_BYTES);
  airy_md5_text sum = {"========================"};
  for (int bit = 0; bit < 8 * DIGEST_BYTES; bit += 6)
    sum.text[bit / 6] = digits[(digest[bit / 8] << 8 | digest[bit / 8 + 1]) >> (10 - bit % 8) & 63];
  return sum;
}

static void advance(airy_md5_run *run, int64_t bytes) {
  run->data += bytes;
  run->bytes -= bytes;
}

// Takes as many blocks as the shortest has from each run that has any. False if too few do.
static bool add_in_lanes(airy_md5_run *runs, int count, const airy_md5_kernels *kernels) {
  airy_md5_run *active[AIRY_MD5_LANES];
  int lanes = 0;
  int64_t blocks = INT64_MAX;
  for (airy_md5_run *run = runs; run < runs + count; run++) {
    if (run->bytes < BLOCK) continue;
    active[lanes++] = run;
    blocks = airy_min(blocks, run->bytes / BLOCK);
  }
  if (lanes < LEAST_LANES) return false;
  uint32_t state[4][AIRY_MD5_LANES];
  const uint8_t *data[AIRY_MD5_LANES];
  for (int lane = 0; lane < AIRY_MD5_LANES; lane++) {
    const airy_md5_run *run = active[lane < lanes ? lane : 0];
    data[lane] = run->data;
    for (int i = 0; i < 4; i++) state[i][lane] = run->md5->state[i];
  }
  kernels->add_blocks(state, data, blocks);
  for (int lane = 0; lane < lanes; lane++) {
    for (int i = 0; i < 4; i++) active[lane]->md5->state[i] = state[i][lane];
    active[lane]->md5->bytes += blocks * BLOCK;
    advance(active[lane], blocks * BLOCK);
  }
  return true;
}

void airy_md5_add_together(airy_md5_run *runs, int count, airy_cpu_level level) {
  static const airy_md5_kernels *const kernels_at[] = {AIRY_LEVEL_ADDRESSES(airy_md5)};
  for (airy_md5_run *run = runs; run < runs + count; run++) {
    int64_t to_block = airy_min(run->bytes, (BLOCK - run->md5->bytes % BLOCK) % BLOCK);
    airy_md5_add(run->md5, run->data, to_block);
    advance(run, to_block);
  }
  while (add_in_lanes(runs, count, kernels_at[level])) continue;
  for (airy_md5_run *run = runs; run < runs + count; run++)
    airy_md5_add(run->md5, run->data, run->bytes);
}
