// Fit2D's masks: a header of 1024 bytes, and a bit for each pixel.
#include <string.h>

#include "core/base.h"
#include "io/array/format.h"

enum { SIZE_AT = 16, HEADER_BYTES = 1024 };

static bool recognise(const airy_array_source *source) {
  const char *head = source->head;
  return head[0] == 'M' && head[4] == 'A' && head[8] == 'S' && head[12] == 'K';
}

static int list(const airy_array_source *source, airy_err *err) {
  int32_t size[2];
  memcpy(size, source->head + SIZE_AT, sizeof size);
  airy_frame frame = {.rows = size[1],
                      .columns = size[0],
                      .type = {.kind = AIRY_UNSIGNED, .bytes = 1},
                      .storage = AIRY_STORED_FIT2D_BITS,
                      .offset = HEADER_BYTES,
                      .bytes = airy_div_up(size[0], 32) * 4 * size[1]};
  return airy_array_source_add(source, frame, 1, err);
}

const airy_array_format airy_fit2d_mask_format = {.recognise = recognise, .list = list};
