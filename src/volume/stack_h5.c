// The axes and calibration of an HDF5 dataset, from its attributes.
#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "io/hdf5/h5.h"
#include "io/hdf5/links.h"
#include "volume/vendors/vendors.h"

enum { MOST_AXISTAGS_BYTES = 1 << 16 };

static int read_h5_calibration(hid_t file, airy_stack *stack, int rank, airy_err *err) {
  int rc;
  double um[3];
  int64_t count = airy_h5_numbers(file, stack->dataset, "element_size_um", 3, um);
  bool sound = !count || count == 3 || (count == 2 && rank == 2);
  for (int64_t i = 0; sound && i < count; i++) {
    sound = um[i] > 0 && isfinite(um[i]);
    stack->form.voxel_um[3 - count + i] = um[i];
  }
  NEED(sound, AIRY_EINPUT,
       "%s: element_size_um is not three positive numbers; mend it or pass --voxel", stack->path);
done:
  return rc;
}

// HDF5's own labels, as h5py's dims[i].label sets them. An axis with any other keeps its letter.
static void read_labels(hid_t file, airy_stack *stack, airy_named_axes *axes) {
  static const char *const names[] = {"t", "time", "c", "channel", "channels", "z", "y", "x", NULL};
  static const char letters[] = "TTCCCZYX";
  airy_phrase labels = airy_h5_joined_attribute(file, stack->dataset, "DIMENSION_LABELS", "\n");
  char *rest = labels.text;
  for (int axis = 0; rest && axis < stack->array->rank; axis++) {
    int found = airy_words_find(names, strsep(&rest, "\n"));
    if (found >= 0) airy_stack_rename_axis(stack, axes, axis, letters[found]);
  }
}

// A text such as "TZYX", with a letter for each axis.
static void read_letters(hid_t file, airy_stack *stack, airy_named_axes *axes) {
  airy_phrase letters = airy_h5_attribute(file, stack->dataset, "axes");
  size_t rank = stack->array->rank;
  if (strlen(letters.text) != rank || strspn(letters.text, "TCZYXtczyx") != rank) return;
  for (int axis = 0; letters.text[axis]; axis++)
    airy_stack_rename_axis(stack, axes, axis, (char)toupper((unsigned char)letters.text[axis]));
}

// ilastik names the axes in JSON, and usually puts the channels last.
static int read_axistags(hid_t file, const airy_stack *stack, airy_named_axes *axes,
                         airy_err *err) {
  int rc, rank = stack->array->rank;
  char text[MOST_AXISTAGS_BYTES];
  airy_h5_long_attribute(file, stack->dataset, "axistags", text, sizeof text);
  if (!*text) return AIRY_OK;
  json_t *tags = airy_json_parse_python(text);
  const json_t *list = json_is_array(tags) ? tags : json_object_get(tags, "axes");
  NEED(tags, AIRY_EINPUT, "%s: the axistags of %s are not JSON of up to %d bytes", stack->path,
       stack->dataset, MOST_AXISTAGS_BYTES);
  bool matches = (int64_t)json_array_size(list) == rank;
  for (int axis = 0; axis < rank; axis++) {
    const char *key = json_string_value(json_object_get(json_array_get(list, axis), "key"));
    if (key && *key)
      axes->letters[axis] = *key;
    else
      matches = false;
  }
  NEED(matches, AIRY_EINPUT, "%s: %s has %d axes, which its axistags do not match", stack->path,
       stack->dataset, rank);
done:
  json_decref(tags);
  return rc;
}

int airy_stack_read_h5(airy_stack_choice choice, airy_stack *stack, airy_named_axes *axes,
                       airy_err *err) {
  static const char *const attributes[] = {"element_size_um", "time_increment_s", "axistags", NULL};
  int rc;
  airy_h5_scope scope = {0};
  hid_t file, dataset;
  double interval_s = 0;
  airy_h5_host host = airy_h5_enter();
  TRY(airy_h5_open(stack->path, &scope, &file, err));
  TRY(airy_h5_open_linked(file, stack->dataset, &scope, &dataset, err));
  TRY(airy_h5_check_attributes(dataset, attributes, err));
  TRY(read_axistags(file, stack, axes, err));
  read_labels(file, stack, axes);
  read_letters(file, stack, axes);
  TRY(airy_vendor_read_h5(file, choice, stack, axes, err));
  if (!choice.ignores_calibration) TRY(read_h5_calibration(file, stack, stack->array->rank, err));
  NEED(airy_h5_numbers(file, stack->dataset, "time_increment_s", 1, &interval_s) >= 0 &&
           interval_s >= 0 && isfinite(interval_s),
       AIRY_EINPUT, "%s: time_increment_s is not a positive number", stack->path);
  stack->interval_s = interval_s;
done:
  airy_h5_release(&scope);
  airy_h5_leave(host);
  return rc;
}
