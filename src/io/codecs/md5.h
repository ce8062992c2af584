// MD5 (RFC 1321), which CBF files carry against damage. Each step waits for the last, so one stream
// is slow. Several streams go together, one in each SIMD lane.
#pragma once

#include "core/machine.h"
#include "io/codecs/md5_sizes.h"

typedef struct {
  uint32_t state[4];
  int64_t bytes;
  uint8_t pending[AIRY_MD5_BLOCK_BYTES]; // those after the last whole block
} airy_md5;

// A digest in base 64, as MIME's Content-MD5 has it.
typedef struct {
  char text[25];
} airy_md5_text;

airy_md5 airy_md5_start(void);
void airy_md5_add(airy_md5 *md5, const void *data, int64_t bytes);
airy_md5_text airy_md5_finish(airy_md5 md5);

typedef struct {
  airy_md5 *md5;
  const uint8_t *data;
  int64_t bytes;
} airy_md5_run;

// As airy_md5_add for each of up to AIRY_MD5_LANES runs, which it uses up.
void airy_md5_add_together(airy_md5_run *runs, int count, airy_cpu_level level);
