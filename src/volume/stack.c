// Opens a stack by its content, and holds what the formats' readers share.
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/file.h"
#include "volume/formats.h"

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
  // A stack taken downwards has a negative step.
  if (isnormal(found * factor)) *value = fabs(found) * factor;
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

int airy_stack_take_type(airy_stack *stack, airy_element element, airy_err *err) {
  static const char *const kinds[] = {
      [AIRY_UNSIGNED] = "uint", [AIRY_SIGNED] = "int", [AIRY_FLOAT] = "float"};
  if (airy_sample_of(element, &stack->form.type)) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s has samples of %s%" PRId64 ", expected %s", stack->path,
                 kinds[element.kind], INT64_C(8) * element.bytes,
                 airy_words_list(airy_sample_names).text);
}

int airy_stack_take_axes(airy_stack *stack, const airy_named_axes *axes, int64_t stride[5],
                         airy_err *err) {
  static const char own[] = "TCZYX";
  int rc = AIRY_OK;
  int64_t voxels = 1, size[5];
  int *place = stack->axis_of;
  for (int a = 0; a < 5; a++) {
    size[a] = 1;
    stride[a] = 0;
    place[a] = -1;
  }
  for (int i = (int)strlen(axes->letters) - 1, spatial = 5; i >= 0; i--) {
    const char *known = strchr(own, toupper((unsigned char)axes->letters[i]));
    int a = known ? (int)(known - own) : 2 + AXIS_Z;
    NEED(axes->lengths[i] >= 1 && axes->lengths[i] <= AIRY_LONGEST_AXIS, AIRY_EINPUT,
         "%s has an axis that is empty or over %d long", stack->path, AIRY_LONGEST_AXIS);
    if (axes->lengths[i] == 1) continue;
    NEED(place[a] < 0 && a < spatial, AIRY_EINPUT,
         "%s has the axes %s, expected some of TCZYX, with Z, Y and X in that order", stack->path,
         axes->letters);
    if (a >= 2) spatial = a;
    place[a] = i;
    size[a] = axes->lengths[i];
    stride[a] = voxels;
    voxels = airy_times(voxels, size[a]);
  }
  stack->times = size[0];
  stack->channels = size[1];
  memcpy(stack->form.size, size + 2, sizeof stack->form.size);
done:
  return rc;
}

bool airy_stack_has_whole_planes(const airy_stack *stack, const int64_t stride[5]) {
  return stride[2 + AXIS_X] <= 1 && stride[2 + AXIS_Y] <= stack->form.size[AXIS_X];
}

int airy_stack_add_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err) {
  if (!inputs) return AIRY_OK;
  // A run that was stopped while such values were misread must not be continued.
  if (stack->odd_type) airy_inputs_note(inputs, "converted");
  int rc = airy_inputs_add_bulk(inputs, stack->path, err);
  return !rc && stack->linked ? airy_inputs_add_linked(inputs, stack->linked, err) : rc;
}

static void complete_calibration(airy_stack *stack) {
  double *um = stack->form.voxel_um;
  stack->calibrated = um[AXIS_Z] || um[AXIS_Y] || um[AXIS_X];
  for (int a = 0; a < 3; a++) {
    stack->partly_calibrated |= stack->calibrated && !um[a] && stack->form.size[a] > 1;
    if (!um[a]) um[a] = 1;
  }
}

int airy_stack_open(const char *name, airy_stack_choice choice, airy_pool *pool, airy_stack *stack,
                    airy_err *err) {
  int rc;
  const char *mark = airy_file_exists(name) ? NULL : strstr(name, ":/");
  *stack = (airy_stack){.times = 1, .channels = 1, .sparse = choice.sparse};
  NEED(!mark || mark[2] != '/', AIRY_EINPUT, "'%s' is a URL; download it and give its path", name);
  PRINT(pool, stack->path, "%.*s", (int)(mark ? (size_t)(mark - name) : strlen(name)), name);
  TRY(airy_file_check(stack->path, NULL, err));
  if (airy_h5_is_hdf5(stack->path)) {
    NEED(choice.series <= 0, AIRY_EINPUT, "%s has no series; name a dataset as %s:/NAME", name,
         stack->path);
    PRINT(pool, stack->dataset, "%s", mark ? mark + 1 : "/data");
    airy_h5_host host = airy_h5_enter();
    rc = airy_stack_open_h5(choice, pool, stack, err);
    airy_h5_leave(host);
    TRY(rc);
  } else {
    NEED(!mark, AIRY_EINPUT, "%s is not an HDF5 file, so it has no dataset %s", stack->path,
         mark + 1);
    TRY(airy_stack_open_tiff(choice, pool, stack, err));
  }
  complete_calibration(stack);
done:
  return rc;
}
