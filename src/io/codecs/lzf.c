#include "io/codecs/lzf.h"

#include <string.h>

// The stream is runs of up to 32 literal bytes, and copies from up to 8 KiB back.
size_t airy_lzf_unpack(const uint8_t *in, size_t bytes, uint8_t *out) {
  size_t filled = 0;
  for (const uint8_t *end = in + bytes; in < end;) {
    size_t control = *in++, length = control >> 5;
    if (!length) {
      if (control >= (size_t)(end - in)) return 0;
      if (out) memcpy(out + filled, in, control + 1);
      in += control + 1;
      filled += control + 1;
      continue;
    }
    if (end - in < 1 + (length == 7)) return 0;
    length += 2 + (length == 7 ? *in++ : 0);
    size_t back = ((control & 31) << 8) + *in++ + 1;
    if (back > filled) return 0;
    if (out)
      for (size_t i = filled; i < filled + length; i++) out[i] = out[i - back];
    filled += length;
  }
  return filled;
}
