// What the readers of each format's headers share. They leave a voxel's side 0 if it is unknown.
#pragma once

#include "io/text/json.h"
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

// Sets the calibration from a dataset's attributes, and the letters if those name the axes. A
// vendor's layout may also shorten the axes, or change the stack's type.
int airy_stack_read_h5(airy_stack_choice choice, airy_stack *stack, airy_named_axes *axes,
                       airy_err *err);

// Gives a dataset's axis another letter than its place does, and notes that as a change.
void airy_stack_rename_axis(airy_stack *stack, airy_named_axes *axes, int axis, char letter);

// A letter's place in TCZYX, or -1.
int airy_stack_place_of(char letter);

// Sets the stack's sizes and `axis_of`. The letters are tifffile's: besides TCZYX, E and S stand
// for C, and I, Q and ? for Z.
int airy_stack_take_axes(airy_stack *stack, const airy_named_axes *axes, airy_err *err);

// Sets the axes, the calibration and the channels' labels, and *page_of[t][c][z] to pages of the
// file's `pages`. A page of several *samples counts as one channel. The labels live in `pool`, and
// the rest in `scratch`.
int airy_ome_read(const char *xml, airy_stack_choice choice, int64_t pages, airy_pool *pool,
                  airy_pool *scratch, airy_stack *stack, int64_t **page_of, int64_t *samples,
                  airy_err *err);

// False for NULL, and for the names that writers give where there is no unit.
bool airy_stack_is_unit(const char *name);

// Leaves *value as it is if the step is 0 or NaN, as writers give for what they do not know.
void airy_stack_take_step(double step, double *value);

// The same for a number from a header, which may be NULL, times its unit's factor.
int airy_stack_quantity(const airy_stack *stack, const char *key, const char *number,
                        const char *unit, const airy_unit *units, double *value, airy_err *err);

// A whole number from a header, from `least` up. Leaves *value as it is if `number` is NULL.
int airy_stack_count(const airy_stack *stack, const char *key, const char *number, int64_t least,
                     int64_t *value, airy_err *err);
