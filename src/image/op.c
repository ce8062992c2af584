// The list of all ops, and their keys.
#include "image/op.h"

#include <string.h>

// A family is a file in image/ops, with a table that ends with {0}.
#define EACH_FAMILY(DO) \
  DO(filter)            \
  DO(convolve)          \
  DO(point)             \
  DO(geometry) DO(deconvolve) DO(threshold) DO(label) DO(watershed) DO(relabel) DO(measure)

#define DECLARE(family) extern const airy_image_op airy_image_##family##_ops[];
#define LIST(family) airy_image_##family##_ops,
EACH_FAMILY(DECLARE)

const airy_image_op *airy_image_op_at(int index) {
  static const airy_image_op *const families[] = {EACH_FAMILY(LIST)};
  for (int i = 0; i < COUNT_OF(families); i++)
    for (const airy_image_op *op = families[i]; op->name; op++)
      if (index-- == 0) return op;
  return NULL;
}

int airy_image_op_keys(const airy_image_op *op, airy_pool *pool, const airy_opt **keys,
                       airy_err *err) {
  int rc, count = 0;
  airy_opt *rows;
  if (op->options)
    while (op->options[count].name) count++;
  ALLOC(pool, rows, count + 1);
  *keys = rows;
  for (int i = 0; i < count; i++) {
    airy_opt row = op->options[i];
    char *name;
    if (op->adapt && !op->adapt(&row)) continue;
    PRINT(pool, name, "%s", row.name);
    for (char *dash = name; (dash = strchr(dash, '-'));) *dash = '_';
    row.name = name;
    *rows++ = row;
  }
done:
  return rc;
}

static bool parse_size(const char *text, void *field) {
  return airy_size_parse(text, &((airy_image_size_key *)field)->size);
}

const airy_opt_parser airy_image_size_parser = {
    .parse = parse_size, .expected = "one number or ZxYxX, not negative, in voxels or with um"};
