// The axes, calibration and levels of an OME-Zarr image, of versions 0.4 and 0.5.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/file.h"
#include "io/folder.h"
#include "io/text/json.h"
#include "volume/formats.h"
#include "volume/zarr/ngff.h"

// Version 0.5 keeps all under one key.
static const json_t *ome_of(const json_t *attributes) {
  const json_t *ome = json_object_get(attributes, "ome");
  return json_is_object(ome) ? ome : attributes;
}

static int descend(const char *folder, const char *name, airy_pool *pool, const char **path,
                   airy_err *err) {
  int rc;
  const char *wrapped;
  PRINT(pool, wrapped, "/%s/", name);
  NEED(*name && *name != '/' && !strstr(wrapped, "/../"), AIRY_EINPUT,
       "%s names the path '%s', expected one within the store", folder, name);
  PRINT(pool, *path, "%s/%s", folder, name);
done:
  return rc;
}

// bioformats2raw lists its images in the group OME, or else numbers them from 0.
static int choose_series(const char *store, int64_t series, airy_pool *pool, const char **folder,
                         airy_err *err) {
  int rc;
  json_t *attributes = NULL;
  TRY(descend(store, "OME", pool, folder, err));
  TRY(airy_zarr_read_attributes(*folder, &attributes, err));
  const json_t *names = json_object_get(ome_of(attributes), "series");
  int64_t count = (int64_t)json_array_size(names);
  for (; !names; count++) {
    TRY(descend(store, airy_text_print("%" PRId64, count).text, pool, folder, err));
    if (!airy_folder_exists(*folder)) break;
  }
  NEED(count, AIRY_EINPUT, "%s has bioformats2raw's layout, but no image", store);
  NEED(series < 0 ? count == 1 : series < count, AIRY_EINPUT,
       "%s has %" PRId64 " series; pass --series with 0 to %" PRId64, store, count, count - 1);
  series = airy_max(series, 0);
  const char *name = json_string_value(json_array_get(names, series));
  rc = descend(store, name ? name : airy_text_print("%" PRId64, series).text, pool, folder, err);
done:
  json_decref(attributes);
  return rc;
}

// An axis is known by its name, or else by its type. Such axes of space count back from x.
static int name_axes(const json_t *list, airy_stack *stack, airy_named_axes *axes, airy_err *err) {
  static const char *const names[] = {"t", "c", "z", "y", "x", NULL};
  static const char *const types[] = {"time", "channel", "space", NULL};
  static const char letters[] = "TCZYX";
  int rc, rank = stack->array->rank, spatial = 0;
  NEED((int64_t)json_array_size(list) == rank, AIRY_EINPUT,
       "%s names %zu axes, but its array has %d", stack->path, json_array_size(list), rank);
  for (int i = rank - 1; i >= 0; i--) {
    const json_t *axis = json_array_get(list, i);
    const char *name =
        json_is_string(axis) ? json_string_value(axis) : airy_json_text(axis, "name");
    int place = airy_words_find(names, name);
    if (place < 0) {
      place = airy_words_find(types, airy_json_text(axis, "type"));
      if (place == 2) place = spatial < 3 ? 4 - spatial : -1;
    }
    spatial += place >= 2;
    axes->lengths[i] = stack->array->shape[i];
    NEED(place >= 0 || axes->lengths[i] == 1, AIRY_EINPUT,
         "%s has the axis '%s', expected one of time, channels or space", stack->path, name);
    axes->letters[i] = (char)(place < 0 ? '?' : letters[place]);
  }
  rc = airy_stack_take_axes(stack, axes, err);
done:
  return rc;
}

static int apply_scales(const airy_stack *stack, const json_t *owner, double *steps,
                        airy_err *err) {
  int rc = AIRY_OK, rank = stack->array->rank;
  const json_t *transforms = json_object_get(owner, "coordinateTransformations");
  for (size_t i = 0; i < json_array_size(transforms); i++) {
    const json_t *transform = json_array_get(transforms, i);
    const json_t *scale = json_object_get(transform, "scale");
    const char *type = airy_json_text(transform, "type");
    if (!strcmp(type, "translation") || !strcmp(type, "identity")) continue;
    NEED(!strcmp(type, "scale") && (int64_t)json_array_size(scale) == rank, AIRY_EINPUT,
         "%s has a transform of the type '%s', expected a translation, or a scale of %d numbers",
         stack->path, type, rank);
    for (int axis = 0; axis < rank; axis++)
      steps[axis] *= json_number_value(json_array_get(scale, axis));
  }
done:
  return rc;
}

// An axis without a unit has no calibration.
static int calibrate(const json_t *image, const json_t *dataset, const airy_named_axes *axes,
                     airy_stack_choice choice, airy_stack *stack, airy_err *err) {
  static const char spatial[] = "ZYX";
  int rc = AIRY_OK;
  double steps[] = {1, 1, 1, 1, 1};
  if (!json_array_size(json_object_get(dataset, "coordinateTransformations"))) goto done;
  TRY(apply_scales(stack, dataset, steps, err));
  TRY(apply_scales(stack, image, steps, err));
  for (int i = 0; i < stack->array->rank; i++) {
    const char *unit = airy_json_text(json_array_get(json_object_get(image, "axes"), i), "unit");
    const char *side = strchr(spatial, axes->letters[i]);
    airy_phrase step = airy_text_print("%.17g", steps[i]);
    if (!airy_stack_is_unit(unit)) continue;
    if (axes->letters[i] == 'T')
      TRY(airy_stack_quantity(stack, "scale", step.text, unit, airy_second_units,
                              &stack->interval_s, err));
    if (side && !choice.ignores_calibration)
      TRY(airy_stack_quantity(stack, "scale", step.text, unit, airy_micron_units,
                              &stack->form.voxel_um[side - spatial], err));
  }
done:
  return rc;
}

static int open_level(const json_t *ome, airy_stack_choice choice, airy_pool *pool,
                      airy_stack *stack, airy_stored_array *array, airy_err *err) {
  static const char *const versions[] = {"", "0.3", "0.4", "0.5", NULL};
  int rc;
  const char *folder;
  airy_named_axes axes = {0};
  const json_t *image = json_array_get(json_object_get(ome, "multiscales"), 0);
  const json_t *datasets = json_object_get(image, "datasets");
  const char *version = airy_json_text(json_object_get(ome, "version") ? ome : image, "version");
  int64_t levels = (int64_t)json_array_size(datasets);
  NEED(image || (!json_object_get(ome, "plate") && !json_object_get(ome, "well")), AIRY_EINPUT,
       "%s is a plate or a well; name the folder of one of its images", stack->path);
  NEED(levels, AIRY_EINPUT, "%s is a folder, but no OME-Zarr image: it has no multiscales",
       stack->path);
  NEED(airy_words_find(versions, version) >= 0, AIRY_EINPUT,
       "%s is OME-Zarr of version %s, expected 0.4 or 0.5", stack->path, version);
  NEED(choice.level < levels, AIRY_EINPUT,
       "--level is %" PRId64 ", expected 0 to %" PRId64 " for %s", choice.level, levels - 1,
       stack->path);
  const json_t *dataset = json_array_get(datasets, choice.level);
  TRY(descend(stack->path, airy_json_text(dataset, "path"), pool, &folder, err));
  TRY(airy_zarr_open(folder, pool, array, err));
  TRY(name_axes(json_object_get(image, "axes"), stack, &axes, err));
  rc = calibrate(image, dataset, &axes, choice, stack, err);
done:
  return rc;
}

int airy_ngff_open(const char *folder, airy_stack_choice choice, airy_pool *pool, airy_stack *stack,
                   airy_stored_array *array, airy_err *err) {
  int rc, length = (int)strlen(folder);
  json_t *attributes = NULL;
  while (length > 1 && folder[length - 1] == '/') length--;
  PRINT(pool, stack->path, "%.*s", length, folder);
  TRY(airy_zarr_read_attributes(stack->path, &attributes, err));
  if (json_object_get(ome_of(attributes), "bioformats2raw.layout") &&
      !json_object_get(ome_of(attributes), "multiscales")) {
    TRY(choose_series(stack->path, choice.series, pool, &stack->path, err));
    json_decref(attributes);
    TRY(airy_zarr_read_attributes(stack->path, &attributes, err));
  } else {
    NEED(choice.series <= 0, AIRY_EINPUT, "--series is %" PRId64 ", but %s has only series 0",
         choice.series, stack->path);
  }
  rc = open_level(ome_of(attributes), choice, pool, stack, array, err);
done:
  json_decref(attributes);
  return rc;
}

typedef struct {
  airy_inputs *inputs;
  size_t folder_length;
} listing;

// A chunk's key says where its values belong, so the fingerprint covers that too. Other files,
// such as a file manager's, are no part of the image.
static int add_file(void *self, const char *path, airy_err *err) {
  const listing *l = self;
  const char *key = path + l->folder_length + 1;
  bool is_metadata = !strcmp(key, ".zattrs") || airy_words_find(airy_zarr_marks, key) >= 0;
  if (!is_metadata && key[strspn(key, "c0123456789./")]) return AIRY_OK;
  airy_inputs_note(l->inputs, key);
  return airy_inputs_add_bulk(l->inputs, path, err);
}

int airy_ngff_add_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err) {
  const char *level = stack->array->path;
  if (!airy_lockstep_leads(&inputs->step)) return AIRY_OK;
  int rc = airy_folder_walk(stack->path, 0, add_file, &(listing){inputs, strlen(stack->path)}, err);
  if (rc) return rc;
  return airy_folder_walk(level, stack->array->rank, add_file, &(listing){inputs, strlen(level)},
                          err);
}

int airy_ngff_read_stamp(const char *folder, airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  int rc;
  json_t *attributes;
  TRY(airy_zarr_read_attributes(folder, &attributes, err));
  const json_t *own = json_object_get(attributes, "airy");
  stamp->fingerprint = airy_fingerprint_from(airy_json_text(own, "fingerprint"));
  PRINT(pool, stamp->command, "%s", airy_json_text(own, "command"));
  PRINT(pool, stamp->settings, "%s", airy_json_text(own, "settings"));
  NEED(*stamp->fingerprint.text, AIRY_EINPUT, "%s is damaged, or from another job", folder);
done:
  json_decref(attributes);
  return rc;
}
