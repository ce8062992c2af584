// Gives an array the axes TCZYX, and holds what the readers of its metadata share.
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/file.h"
#include "io/folder.h"
#include "volume/formats.h"
#include "volume/numbered.h"
#include "volume/zarr/ngff.h"

bool airy_stack_is_unit(const char *name) {
  static const char *const none[] = {"pixel", "pixels", "px", "null", "", " ", NULL};
  return name && airy_words_find(none, name) < 0;
}

void airy_stack_take_step(double step, double *value) {
  if (isnormal(step)) *value = fabs(step); // a stack taken downwards has a negative step
}

int airy_stack_quantity(const airy_stack *stack, const char *key, const char *number,
                        const char *unit, const airy_unit *units, double *value, airy_err *err) {
  int rc = AIRY_OK;
  double found, factor = airy_unit_factor(units, unit);
  if (!number) goto done;
  NEED(airy_text_number(number, &found), AIRY_EINPUT, "%s: %s is '%s', expected a number",
       stack->path, key, number);
  NEED(factor || units != airy_micron_units, AIRY_EINPUT,
       "%s: the unit of %s is '%s', expected um, nm, mm or cm; or pass --voxel", stack->path, key,
       unit);
  airy_stack_take_step(found * factor, value);
done:
  return rc;
}

int airy_stack_count(const airy_stack *stack, const char *key, const char *number, int64_t least,
                     int64_t *value, airy_err *err) {
  double found;
  if (!number) return AIRY_OK;
  if (!airy_text_number(number, &found) || !airy_is_whole(found) || found < (double)least ||
      found > AIRY_LONGEST_AXIS)
    return FAILURE(AIRY_EINPUT, "%s: %s is '%s', expected a whole number from %d to %d",
                   stack->path, key, number, (int)least, AIRY_LONGEST_AXIS);
  *value = (int64_t)found;
  return AIRY_OK;
}

void airy_stack_pack(airy_stack *stack) {
  stack->step[1] = airy_form_bytes(&stack->form);
  stack->step[2] = stack->step[1] / stack->form.size[AXIS_Z];
  stack->step[0] = airy_times(stack->step[1], stack->channels);
}

static int take_type(airy_stack *stack, airy_element element, airy_err *err) {
  static const char *const kinds[] = {
      [AIRY_UNSIGNED] = "uint", [AIRY_SIGNED] = "int", [AIRY_FLOAT] = "float"};
  if (airy_sample_of(element, &stack->form.type)) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s has samples of %s%" PRId64 ", expected %s", stack->path,
                 kinds[element.kind], INT64_C(8) * element.bytes,
                 airy_words_list(airy_sample_names).text);
}

void airy_stack_rename_axis(airy_stack *stack, airy_named_axes *axes, int axis, char letter) {
  if (axes->lengths[axis] > 1 && toupper((unsigned char)axes->letters[axis]) != letter)
    stack->change = "a dataset's axes are those that its file names";
  axes->letters[axis] = letter;
}

int airy_stack_place_of(char letter) {
  static const char *const letters[] = {"T", "CES", "ZIQ?", "Y", "X"};
  for (int a = 0; a < 5; a++)
    if (strchr(letters[a], toupper((unsigned char)letter))) return a;
  return -1;
}

int airy_stack_take_axes(airy_stack *stack, const airy_named_axes *axes, airy_err *err) {
  int rc = AIRY_OK;
  int64_t size[5];
  int *place = stack->axis_of;
  for (int a = 0; a < 5; a++) {
    size[a] = 1;
    place[a] = -1;
  }
  for (int i = (int)strlen(axes->letters) - 1, spatial = 5; i >= 0; i--) {
    int a = airy_stack_place_of(axes->letters[i]);
    NEED(axes->lengths[i] >= 1 && axes->lengths[i] <= AIRY_LONGEST_AXIS, AIRY_EINPUT,
         "%s has an axis that is empty or over %d long", stack->path, AIRY_LONGEST_AXIS);
    if (axes->lengths[i] == 1) continue;
    NEED(a >= 0 && place[a] < 0 && a < spatial, AIRY_EINPUT,
         "%s has the axes %s, expected some of TCZYX, with Z, Y and X in that order", stack->path,
         axes->letters);
    if (strchr("ESes", axes->letters[i]))
      stack->change = "wavelengths and samples are channels, and not planes of z";
    if (a >= 2) spatial = a;
    place[a] = i;
    size[a] = axes->lengths[i];
  }
  stack->times = size[0];
  stack->channels = size[1];
  memcpy(stack->form.size, size + 2, sizeof stack->form.size);
done:
  return rc;
}

int airy_stack_add_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err) {
  int rc = AIRY_OK;
  if (!inputs) return AIRY_OK;
  if (stack->files) {
    for (int64_t i = 0; !rc && i < airy_voxels(stack->file_counts); i++)
      rc = airy_stack_add_inputs(&stack->files[i], inputs, err);
    airy_inputs_note(inputs, airy_size_show(stack->file_counts).text);
    if (stack->files->dataset) airy_inputs_note(inputs, stack->files->dataset);
    return rc;
  }
  if (stack->array->format == &airy_zarr_format) return airy_ngff_add_inputs(stack, inputs, err);
  // A run that was stopped while such values were misread must not be continued.
  if (stack->array->odd_type)
    airy_inputs_note_change(inputs, "HDF5 numbers of an unusual format are read rightly");
  if (stack->change) airy_inputs_note_change(inputs, stack->change);
  TRY(airy_inputs_add_bulk(inputs, stack->path, err));
  for (const airy_linked_file *file = stack->array->linked; file; file = file->next)
    TRY(airy_inputs_add_linked(inputs, file->path, err));
done:
  return rc;
}

int airy_stack_add_whole_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err) {
  int rc;
  if (stack->files || stack->array->format == &airy_zarr_format)
    return airy_stack_add_inputs(stack, inputs, err);
  TRY(airy_inputs_add(inputs, stack->path, err));
  for (const airy_linked_file *file = stack->array->linked; file; file = file->next)
    TRY(airy_inputs_add(inputs, file->path, err));
  if (stack->dataset) airy_inputs_note(inputs, stack->dataset);
  if (stack->change) airy_inputs_note_change(inputs, stack->change);
done:
  return rc;
}

// The last of TCZYX, unless an HDF5 dataset names them.
static int name_axes(airy_stack_choice choice, airy_stack *stack, airy_err *err) {
  int rc;
  const airy_stored_array *array = stack->array;
  airy_named_axes axes = {0};
  NEED(choice.series <= 0 || !stack->dataset, AIRY_EINPUT,
       "%s has no series; name a dataset as %s:/NAME", stack->path, stack->path);
  NEED(choice.series <= 0, AIRY_EINPUT,
       "--series is %" PRId64 ", but %s is no OME-TIFF and has only series 0", choice.series,
       stack->path);
  NEED(array->rank >= 2, AIRY_EINPUT, "%s has %d axes, expected 2 to 5", stack->path, array->rank);
  memcpy(axes.letters, &"TCZYX"[5 - array->rank], array -> rank);
  memcpy(axes.lengths, array->shape, sizeof array->shape);
  if (stack->dataset) TRY(airy_stack_read_h5(choice, stack, &axes, err));
  rc = airy_stack_take_axes(stack, &axes, err);
done:
  return rc;
}

// Whether the array's planes are each in one piece, and hold the voxels' own values.
static bool has_plain_planes(const airy_stack *stack) {
  const airy_stored_array *array = stack->array;
  int64_t packed = array->type.bytes;
  for (int a = AXIS_X; a > AXIS_Z; a--) {
    if (stack->form.size[a] > 1 && array->stride[stack->axis_of[2 + a]] != packed) return false;
    packed *= stack->form.size[a];
  }
  return array->layout == AIRY_ARRAY_STRIDED && !array->biased;
}

static void place_voxels(airy_stack *stack) {
  const airy_stored_array *array = stack->array;
  const int64_t *size = stack->form.size;
  int64_t bytes = array->type.bytes, plane = airy_times(size[AXIS_Y] * size[AXIS_X], bytes);
  if (has_plain_planes(stack)) {
    stack->storage = AIRY_IN_PLANES;
    stack->offset = array->offset;
    stack->big_endian = array->type.big_endian;
    for (int a = 0; a < 3; a++)
      stack->step[a] = stack->axis_of[a] < 0 ? 0 : array->stride[stack->axis_of[a]];
    if (!array->memory) return;
    if (size[AXIS_Z] == 1) stack->step[2] = plane;
    if (airy_stack_can_map(stack) && stack->step[2] >= plane &&
        (uintptr_t)array->memory % bytes == 0) {
      stack->storage = AIRY_IN_MEMORY;
      stack->memory = (void *)array->memory;
      return;
    }
  }
  stack->storage = AIRY_IN_ARRAY;
  stack->chunk_bytes = array->chunk_bytes;
  bool scattered = array->layout == AIRY_ARRAY_STRIDED && !array->memory && !array->biased;
  if (!array->grain[0] && !scattered) return;
  for (int a = 0; a < 3; a++) {
    int axis = stack->axis_of[2 + a];
    stack->grain[a] = axis < 0 ? 1 : airy_clamp(array->grain[axis], 1, size[a]);
  }
}

typedef struct {
  airy_stack_choice choice;
  airy_stack *stack;
} opening;

static int open_tiff(void *self, const airy_array_source *source, airy_pool *pool,
                     airy_stored_array *array, airy_err *err) {
  const opening *o = self;
  return airy_stack_open_tiff(source, o->choice, pool, o->stack, array, err);
}

// A file's own name may have braces too.
static bool is_pattern(const char *name) {
  airy_pool pool = {0};
  const char *path, *dataset;
  bool is = airy_numbered_find_marker(name) &&
            !airy_array_split_name(name, &pool, &path, &dataset, &(airy_err){""}) &&
            airy_numbered_find_marker(path) && !airy_file_exists(path);
  airy_pool_free(&pool);
  return is;
}

int airy_stack_open(const char *name, airy_stack_choice choice, airy_pool *pool, airy_stack *stack,
                    airy_err *err) {
  int rc;
  airy_stored_array *array;
  *stack = (airy_stack){.times = 1, .channels = 1, .sparse = choice.sparse};
  airy_array_choice how = {.given = airy_inputs_find_array(choice.inputs, name),
                           .default_dataset = "/data",
                           .sparse = choice.sparse,
                           .open_tiff = open_tiff,
                           .self = &(opening){.choice = choice, .stack = stack}};
  if (!how.given && is_pattern(name)) return airy_numbered_open(name, choice, pool, stack, err);
  ALLOC(pool, array, 1);
  stack->array = array;
  if (!how.given && airy_folder_exists(name)) {
    TRY(airy_ngff_open(name, choice, pool, stack, array, err));
    TRY(take_type(stack, array->type, err));
  } else {
    TRY(airy_array_open(name, how, pool, array, err));
    stack->path = array->path;
    stack->dataset = array->dataset;
    NEED(!choice.level, AIRY_EINPUT, "--level is %" PRId64 ", but %s is no OME-Zarr image",
         choice.level, stack->path);
    TRY(take_type(stack, array->type, err));
    if (array->format != &airy_tiff_format) TRY(name_axes(choice, stack, err));
  }
  place_voxels(stack);
  airy_form_set_voxel(&stack->form, stack->form.voxel_um);
done:
  return rc;
}
