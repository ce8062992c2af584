#include "io/array/formats/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/array/format.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1 };

// Where a key's value starts in the header, which is a Python dictionary; "" if it has none.
static const char *value_of(const char *dictionary, const char *key) {
  const char *at = strstr(dictionary, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_type(const char *text, airy_element *type) {
  type->big_endian = *text == '>';
  if (!*text || !strchr("<>|", *text++) || !*text || !strchr("buif", *text)) return false;
  type->kind = *text == 'f' ? AIRY_FLOAT : *text == 'i' ? AIRY_SIGNED : AIRY_UNSIGNED;
  type->bytes = text[1] - '0';
  return text[1] && strchr(*text == 'f' ? "248" : "1248", text[1]) && strspn(text + 2, "'\"");
}

static bool read_shape(const char *text, airy_stored_array *npy) {
  if (*text++ != '(') return false;
  for (char *end; *(text += strspn(text, "L, ")) != ')'; text = end) {
    if (npy->rank == AIRY_ARRAY_MOST_AXES) return false;
    npy->shape[npy->rank] = strtoll(text, &end, 10);
    if (end == text || npy->shape[npy->rank++] < 0) return false;
  }
  return true;
}

static bool recognise(const airy_array_source *source) {
  return !memcmp(source->head, magic, MAGIC_BYTES);
}

// The first axis is the fastest, so a box costs least if it takes all of that.
static void lay_out_as_fortran(airy_stored_array *npy) {
  int64_t bytes = npy->type.bytes;
  for (int axis = 0; axis < npy->rank; axis++) {
    npy->stride[axis] = bytes;
    npy->grain[axis] = axis ? 1 : npy->shape[0];
    bytes = airy_times(bytes, npy->shape[axis]);
  }
}

// The header must lie within the source's head.
static int open_array(const airy_array_source *source, airy_pool *pool, airy_stored_array *npy,
                      airy_err *err) {
  (void)pool;
  int rc;
  const char *path = source->path;
  const uint8_t *bytes = (const uint8_t *)source->head;
  char dictionary[AIRY_ARRAY_HEAD_BYTES] = "";
  NEED(source->bytes >= 12, AIRY_EINPUT, "%s is truncated, or its header is damaged", path);
  NEED(bytes[6] >= 1 && bytes[6] <= 3, AIRY_EINPUT, "%s has .npy version %d, expected 1 to 3", path,
       bytes[6]);
  int64_t first = bytes[6] == 1 ? 10 : 12, length = 0;
  for (int64_t i = first - 1; i >= 8; i--) length = length << 8 | bytes[i];
  npy->offset = first + length;
  NEED(npy->offset <= airy_min(source->bytes, AIRY_ARRAY_HEAD_BYTES), AIRY_EINPUT,
       "%s is truncated, or its header is damaged", path);
  memcpy(dictionary, bytes + first, length);
  const char *type = value_of(dictionary, "descr"), *order = value_of(dictionary, "fortran_order");
  NEED(read_type(type, &npy->type), AIRY_EINPUT,
       "%s holds values of type '%.*s', expected integers, or floats of up to 64 bits", path,
       (int)airy_min((int64_t)strcspn(type, "'\""), 20), type);
  NEED((*order == 'T' || *order == 'F') && read_shape(value_of(dictionary, "shape"), npy),
       AIRY_EINPUT, "%s has a damaged header, or over %d axes", path, AIRY_ARRAY_MOST_AXES);
  if (*order == 'T')
    lay_out_as_fortran(npy);
  else
    airy_array_pack(npy);
done:
  return rc;
}

const airy_array_format airy_npy_format = {
    .name = "npy", .recognise = recognise, .open = open_array};

int airy_npy_header(int float_bytes, int rank, const int64_t *shape,
                    char header[AIRY_NPY_HEADER_BYTES]) {
  memcpy(header, magic, MAGIC_BYTES);
  int used = 10;
  used += sprintf(header + used, "{'descr': '%cf%d', 'fortran_order': False, 'shape': (",
                  __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<', float_bytes);
  for (int axis = 0; axis < rank; axis++)
    used +=
        sprintf(header + used, "%" PRId64 "%s", shape[axis], axis && axis == rank - 1 ? "" : ", ");
  used += sprintf(header + used, "), }");
  int length = (int)airy_round_up(used + 1, 64);
  memset(header + used, ' ', length - used);
  header[length - 1] = '\n';
  memcpy(header + MAGIC_BYTES, (uint8_t[]){1, 0, (uint8_t)(length - 10), 0}, 4);
  return length;
}
