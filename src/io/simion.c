#include "io/simion.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/array/element.h"
#include "io/file.h"

enum { MODE = 0, SYMMETRY = 4, MOST_VOLTS = 8, NODES = 16, FLAGS = 28, SPACINGS = 32 };
enum { MAGNETIC = 1 << 3 };

bool airy_simion_named(const char *path) {
  const char *extension = strrchr(path, '.');
  if (!extension || strncasecmp(extension, ".pa", 3) != 0) return false;
  return !strcmp(extension + 3, "#") || !extension[3 + strspn(extension + 3, "0123456789")];
}

static double field(const airy_simion *array, int at, airy_element_kind kind) {
  airy_element type = {.kind = kind, .bytes = kind == AIRY_FLOAT ? 8 : 4};
  uint8_t bytes[8];
  double value;
  memcpy(bytes, array->header + at, type.bytes);
  airy_elements_to_native(type, bytes, 1);
  airy_elements_to_doubles(type, bytes, 1, &value);
  return value;
}

int airy_simion_read(int fd, const char *path, int64_t file_bytes, airy_simion *array,
                     airy_err *err) {
  int rc;
  TRY(airy_file_read_at(fd, path, 0, sizeof array->header, array->header, err));
  double mode = field(array, MODE, AIRY_SIGNED), symmetry = field(array, SYMMETRY, AIRY_SIGNED);
  NEED(mode == -1 || mode == -2, AIRY_EINPUT, "%s has mode %.0f, expected SIMION's -1 or -2", path,
       mode);
  NEED(symmetry == 0 || symmetry == 1, AIRY_EINPUT, "%s has symmetry %.0f, expected 0 or 1", path,
       symmetry);
  NEED(!((int)field(array, FLAGS, AIRY_SIGNED) & MAGNETIC), AIRY_EINPUT,
       "%s is a magnetic array, which is not supported", path);
  array->cylindrical = symmetry == 0;
  array->header_bytes = mode == -2 ? AIRY_SIMION_MOST_HEADER_BYTES : SPACINGS;
  array->most_volts = field(array, MOST_VOLTS, AIRY_FLOAT);
  NEED(array->most_volts > 0 && isfinite(array->most_volts), AIRY_EINPUT,
       "%s has a greatest voltage of %g, expected a positive one", path, array->most_volts);
  int64_t bytes = 8;
  for (int axis = 0; axis < 3; axis++) {
    array->nodes[axis] = (int64_t)field(array, NODES + 4 * axis, AIRY_SIGNED);
    array->spacing_mm[axis] = mode == -2 ? field(array, SPACINGS + 8 * axis, AIRY_FLOAT) : 1;
    NEED(array->nodes[axis] > 0, AIRY_EINPUT, "%s has %" PRId64 " nodes along %c", path,
         array->nodes[axis], "xyz"[axis]);
    bytes = airy_times(bytes, array->nodes[axis]);
  }
  NEED(array->header_bytes + bytes <= file_bytes, AIRY_EINPUT,
       "%s is truncated: it has %" PRId64 " bytes, expected %" PRId64, path, file_bytes,
       array->header_bytes + bytes);
done:
  return rc;
}

// The count of electrodes, their voltage in their own files, the first node of a scalable one,
// those of the numbered ones, and an end mark.
void airy_simion_trailer(const int64_t first_nodes[AIRY_SIMION_LISTED],
                         char trailer[AIRY_SIMION_TRAILER_BYTES]) {
  int32_t words[AIRY_SIMION_TRAILER_BYTES / 4] = {[3] = -1, [4 + AIRY_SIMION_LISTED] = -1};
  double volts = airy_simion_basis_volts;
  for (int i = 0; i < AIRY_SIMION_LISTED; i++) {
    words[4 + i] = first_nodes[i] > INT32_MAX ? -1 : (int32_t)first_nodes[i];
    words[0] += words[4 + i] >= 0;
  }
  airy_elements_to_native((airy_element){.kind = AIRY_SIGNED, .bytes = 4}, words, COUNT_OF(words));
  airy_elements_to_native((airy_element){.kind = AIRY_FLOAT, .bytes = 8}, &volts, 1);
  memcpy(&words[1], &volts, sizeof volts);
  memcpy(trailer, words, sizeof words);
}
