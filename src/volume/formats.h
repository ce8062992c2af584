// What the readers of each format's headers share. They leave a voxel's side 0 if it is unknown.
#pragma once

#include <jansson.h>

#include "volume/stack.h"

// Sets the stack's sizes and calibration, and lays the array out with the five axes TCZYX.
int airy_stack_open_tiff(const airy_array_source *source, airy_stack_choice choice, airy_pool *pool,
                         airy_stack *stack, airy_stored_array *array, airy_err *err);

enum { AIRY_MOST_NAMED_AXES = 16 };

// An array's axes as its file names them, the slowest first.
typedef struct {
  char letters[AIRY_MOST_NAMED_AXES + 1];
  int64_t lengths[AIRY_MOST_NAMED_AXES];
} airy_named_axes;

// Sets the calibration from a dataset's attributes, and the letters if those name the axes.
int airy_stack_read_h5(airy_stack_choice choice, airy_stack *stack, airy_named_axes *axes,
                       airy_err *err);

// Sets the stack's sizes and `axis_of`, and the voxels to the next along each of TCZYX. One axis
// with another letter may stand for Z.
int airy_stack_take_axes(airy_stack *stack, const airy_named_axes *axes, int64_t stride[5],
                         airy_err *err);

// Sets the axes and the calibration, and *page_of[t][c][z] to pages of the file's `pages`.
int airy_ome_read(const char *xml, airy_stack_choice choice, int64_t pages, airy_pool *pool,
                  airy_stack *stack, int64_t **page_of, airy_err *err);

// A number from a header times its unit's factor. Leaves *value as it is if `number` is NULL, or
// is 0 or NaN, as writers give for what they do not know.
int airy_stack_quantity(const airy_stack *stack, const char *key, const char *number,
                        const char *unit, const airy_unit *units, double *value, airy_err *err);

// The same for a whole number, from `least` up.
int airy_stack_count(const airy_stack *stack, const char *key, const char *number, int64_t least,
                     int64_t *value, airy_err *err);

// JSON as Python writes it, whose NaN and Infinity become 0 in the text. NULL if it is none.
json_t *airy_stack_parse_json(char *text);
