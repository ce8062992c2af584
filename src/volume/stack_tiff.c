// The axes and calibration of TIFF files, from their descriptions, and where their planes lie.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/array/formats/tiff.h"
#include "volume/formats.h"

// Among lines that each end with a zero byte, up to `end`.
static char *value_of(char *lines, const char *end, const char *key) {
  size_t length = strlen(key);
  for (; lines < end; lines += strlen(lines) + 1)
    if (!strncmp(lines, key, length) && lines[length] == '=') return lines + length + 1;
  return NULL;
}

static bool is_unit(const char *name) {
  return name && airy_words_find((const char *[]){"pixel", "pixels", "px", "null", "", " ", NULL},
                                 name) < 0;
}

// libtiff gives a float, which leaves 0.13 as 0.13000001.
static airy_phrase pixel_size(float resolution, double unit) {
  airy_phrase size;
  double exact = resolution > 0 ? unit / (double)resolution : 1;
  snprintf(size.text, sizeof size.text, "%.5g", exact);
  if (fabs(strtod(size.text, NULL) / exact - 1) > 2e-7)
    snprintf(size.text, sizeof size.text, "%.9g", exact);
  return size;
}

// Sets `stride`, in pages, along T, C and Z.
static int take_axes(const airy_named_axes *axes, const airy_frame_list *list, airy_stack *stack,
                     int64_t *stride, airy_err *err) {
  int rc;
  int64_t voxels[5], *size = stack->form.size, plane = list->at->rows * list->at->columns;
  TRY(airy_stack_take_axes(stack, axes, voxels, err));
  bool whole_planes = voxels[2 + AXIS_X] <= 1 && voxels[2 + AXIS_Y] <= size[AXIS_X];
  NEED(whole_planes && size[AXIS_Y] * size[AXIS_X] == plane, AIRY_EINPUT,
       "%s has the axes %s, expected Y and X last, and as long as in its pages", stack->path,
       axes->letters);
  for (int a = 0; a < 3; a++) stride[a] = voxels[a] / plane;
  if (stack->times * stack->channels == 1 && size[AXIS_Z] < list->count) { // more were appended
    size[AXIS_Z] = list->count;
    stride[2] = 1;
  }
  NEED(airy_times(size[AXIS_Z], stack->times * stack->channels) == list->count, AIRY_EINPUT,
       "%s is truncated or corrupt: its %" PRId64 " pages do not match its axes %s", stack->path,
       list->count, axes->letters);
done:
  return rc;
}

// Returns the end of the last.
static char *cut_lines(char *text) {
  for (; *text; text++)
    if (*text == '\n' || *text == '\r') *text = 0;
  return text;
}

#define VALUE(key) value_of(lines, end, key)

// ImageJ2 lists the axes, the fastest first.
static int read_scifio(char *lines, airy_stack_choice choice, const airy_frame_list *list,
                       airy_stack *stack, int64_t *stride, airy_err *err) {
  int rc, count = 1;
  char *end = cut_lines(lines), *names = VALUE("axes"), *lengths = VALUE("lengths");
  char *scales = VALUE("scales"), *units = VALUE("units");
  airy_named_axes axes = {""};
  if (names)
    for (const char *at = names; (at = strchr(at, ',')); at++) count++;
  NEED(names && count <= AIRY_MOST_NAMED_AXES, AIRY_EINPUT,
       "%s: its SCIFIO description lacks axes, or has too many", stack->path);
  while (count--) {
    const char *name = strsep(&names, ","), *scale = strsep(&scales, ",");
    const char *unit = strsep(&units, ",");
    int a = airy_words_find((const char *[]){"Z", "Y", "X", "Time", "Channel", NULL}, name);
    axes.letters[count] = "?ZYXTC"[a + 1];
    TRY(airy_stack_count(stack, "lengths", strsep(&lengths, ","), 1, &axes.lengths[count], err));
    if (a < 0 || a > 3 || !is_unit(unit) || (a < 3 && choice.ignores_calibration)) continue;
    TRY(airy_stack_quantity(stack, "scales", scale, unit,
                            a < 3 ? airy_micron_units : airy_second_units,
                            a < 3 ? &stack->form.voxel_um[a] : &stack->interval_s, err));
  }
  rc = take_axes(&axes, list, stack, stride, err);
done:
  return rc;
}

// Micro-Manager notes the order of the pages, the fastest axis first.
static int take_order(const char *order, const airy_frame_list *list, airy_stack *stack,
                      int64_t *stride, airy_err *err) {
  static const char letters[] = "tcz";
  const int64_t size[] = {stack->times, stack->channels, stack->form.size[AXIS_Z]};
  airy_named_axes axes = {.letters = "???yx", .lengths = {[3] = list->at->rows, list->at->columns}};
  if (!order || strlen(order) != 3 || strspn(order, letters) != 3) order = "czt";
  for (int i = 0; i < 3; i++) {
    axes.letters[i] = order[2 - i];
    axes.lengths[i] = size[strchr(letters, order[2 - i]) - letters];
  }
  return take_axes(&axes, list, stack, stride, err);
}

static bool has_number(const char *text, double number) {
  double found;
  return text && airy_text_number(text, &found) && found == number;
}

static int read_imagej(const airy_tiff_tags *tags, airy_stack_choice choice,
                       const airy_frame_list *list, airy_stack *stack, int64_t *stride,
                       bool *biased, airy_err *err) {
  int rc;
  char *lines = tags->description, *end = cut_lines(lines);
  int64_t pages = list->count;
  int64_t images = pages, *slices = &stack->form.size[AXIS_Z];
  TRY(airy_stack_count(stack, "images", VALUE("images"), 1, &images, err));
  TRY(airy_stack_count(stack, "channels", VALUE("channels"), 1, &stack->channels, err));
  TRY(airy_stack_count(stack, "frames", VALUE("frames"), 1, &stack->times, err));
  *slices = images / (stack->channels * stack->times);
  TRY(airy_stack_count(stack, "slices", VALUE("slices"), 1, slices, err));
  NEED(images == pages, AIRY_EINPUT,
       "%s is truncated or corrupt: it claims %" PRId64 " images and has %" PRId64, stack->path,
       images, pages);
  NEED(airy_times(*slices, stack->channels * stack->times) == images, AIRY_EINPUT,
       "%s has %" PRId64 " images, expected %" PRId64 " channels x %" PRId64 " slices x %" PRId64
       " frames",
       stack->path, images, stack->channels, *slices, stack->times);
  TRY(take_order(VALUE("order"), list, stack, stride, err));
  // ImageJ holds signed values as unsigned ones with this calibration.
  *biased = list->at->type.kind == AIRY_UNSIGNED && list->at->type.bytes == 2 &&
            has_number(VALUE("cf"), 0) && has_number(VALUE("c0"), -32768) &&
            has_number(VALUE("c1"), 1);
  TRY(airy_stack_quantity(stack, "finterval", VALUE("finterval"),
                          VALUE("tunit") ? VALUE("tunit") : "s", airy_second_units,
                          &stack->interval_s, err));
  const char *unit = VALUE("unit"), *units[3] = {VALUE("zunit"), VALUE("yunit"), unit};
  bool calibrated = is_unit(unit) && !choice.ignores_calibration;
  // As in ImageJ, only this spelling lets the resolution be in pixels per centimetre.
  double per = tags->per_cm && unit && !strcmp(unit, "um") ? 1e4 : 1;
  airy_phrase y = pixel_size(tags->y_resolution, per), x = pixel_size(tags->x_resolution, per);
  const char *sizes[3] = {VALUE("spacing") ? VALUE("spacing") : "1", y.text, x.text};
  if (!calibrated) goto done;
  for (int a = 0; a < 3; a++)
    TRY(airy_stack_quantity(stack, a ? "the resolution" : "spacing", sizes[a],
                            units[a] ? units[a] : unit, airy_micron_units, &stack->form.voxel_um[a],
                            err));
done:
  return rc;
}

// The shape of the array that tifffile saved.
typedef struct {
  airy_named_axes axes; // as many lengths as fit, and the letters if tifffile was told them
  int64_t count, long_axes, values;
} saved_shape;

static void add_axis(saved_shape *shape, int64_t length) {
  if (shape->count < AIRY_MOST_NAMED_AXES) shape->axes.lengths[shape->count] = length;
  shape->count++;
  shape->long_axes += length > 1;
  shape->values = airy_times(shape->values, length);
}

static int read_json_shape(char *description, const airy_stack *stack, saved_shape *shape,
                           airy_err *err) {
  int rc;
  json_t *root = airy_stack_parse_json(description);
  const json_t *lengths = json_object_get(root, "shape");
  const char *letters = json_string_value(json_object_get(root, "axes"));
  // Any other text may start with a brace, but a damaged shape would leave the axes unknown.
  NEED(root || !strstr(description, "\"shape\""), AIRY_EINPUT,
       "%s: the JSON that gives its shape is damaged", stack->path);
  for (size_t i = 0; i < json_array_size(lengths); i++) {
    double length = json_number_value(json_array_get(lengths, i));
    if (!airy_is_whole(length) || length < 1) break;
    add_axis(shape, (int64_t)length);
  }
  if (letters) sscanf(letters, "%16[A-Za-z]", shape->axes.letters);
done:
  json_decref(root);
  return rc;
}

static int read_shape(char *description, const airy_frame_list *list, airy_stack *stack,
                      int64_t *stride, airy_err *err) {
  static const char old_start[] = "shape=("; // before tifffile wrote JSON
  int rc;
  saved_shape shape = {.values = 1};
  if (*description == '{') TRY(read_json_shape(description, stack, &shape, err));
  if (!strncmp(description, old_start, strlen(old_start))) {
    char *at = strchr(description, '(');
    for (int64_t length; *at && (length = strtoll(at + 1, &at, 10)) > 0;) add_axis(&shape, length);
  }
  if (shape.count && (int64_t)strlen(shape.axes.letters) == shape.count)
    return take_axes(&shape.axes, list, stack, stride, err);
  NEED(shape.long_axes <= 3, AIRY_EINPUT,
       "%s has a shape of %" PRId64
       " axes in an unknown order; save it as an ImageJ hyperstack or as "
       "OME-TIFF",
       stack->path, shape.long_axes);
  NEED(shape.values <= list->count * list->at->rows * list->at->columns, AIRY_EINPUT,
       "%s is truncated: its pages do not fill the shape in its description", stack->path);
done:
  return rc;
}

// Puts the pages in the order TCZ. They go by `stride` if `page_of` is NULL.
static int place_planes(const airy_frame_list *list, const int64_t *page_of, const int64_t *stride,
                        airy_pool *pool, airy_stack *stack, airy_stored_array *array,
                        airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  int64_t *size = stack->form.size, depth = size[AXIS_Z], channels = stack->channels;
  int64_t count = stack->times * channels * depth;
  const airy_frame *first = &list->at[page_of ? page_of[0] : 0];
  airy_frame *planes;
  if (first->fault) return airy_frame_refuse(first, first->fault, err);
  NEED(!page_of || (size[AXIS_Y] == first->rows && size[AXIS_X] == first->columns), AIRY_EINPUT,
       "%s: SizeY and SizeX are not those of its pages", stack->path);
  size[AXIS_Y] = first->rows;
  size[AXIS_X] = first->columns;
  ALLOC(&scratch, planes, count);
  for (int64_t i = 0; i < count; i++) {
    int64_t t = i / depth / channels, c = i / depth % channels, z = i % depth;
    planes[i] = list->at[page_of ? page_of[i] : t * stride[0] + c * stride[1] + z * stride[2]];
  }
  array->rank = 5;
  array->shape[0] = stack->times;
  array->shape[1] = channels;
  memcpy(array->shape + 2, size, sizeof stack->form.size);
  for (int a = 0; a < 5; a++) stack->axis_of[a] = a;
  rc = airy_array_take_frames(array, planes, pool, err);
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_stack_open_tiff(const airy_array_source *source, airy_stack_choice choice, airy_pool *pool,
                         airy_stack *stack, airy_stored_array *array, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_frame_list list = {0};
  airy_array_source listed = *source;
  airy_tiff_tags tags;
  int64_t *page_of = NULL, stride[3] = {0, 0, 1};
  listed.list = &list;
  stack->path = source->path;
  TRY(airy_tiff_read_tags(source->fd, stack->path, &scratch, &tags, err));
  char *text = tags.description;
  bool imagej = !strncmp(text, "ImageJ=", 7), scifio = !strncmp(text, "SCIFIO=", 7);
  bool ome = !imagej && !scifio && (strstr(text, "<OME") || strstr(text, ":OME "));
  // TiffData counts all directories, and other series may be in colour.
  TRY(airy_tiff_list_pages(&listed, ome ? &scratch : NULL, err));
  stack->form.size[AXIS_Z] = list.count;
  if (ome) {
    TRY(airy_ome_read(text, choice, list.count, &scratch, stack, &page_of, err));
  } else {
    NEED(choice.series <= 0, AIRY_EINPUT,
         "--series is %" PRId64 ", but %s is no OME-TIFF and has only series 0", choice.series,
         stack->path);
    if (list.at->fault) TRY(airy_frame_refuse(list.at, list.at->fault, err));
    TRY(imagej   ? read_imagej(&tags, choice, &list, stack, stride, &array->biased, err)
        : scifio ? read_scifio(text, choice, &list, stack, stride, err)
                 : read_shape(text, &list, stack, stride, err));
  }
  TRY(place_planes(&list, page_of, stride, pool, stack, array, err));
  if (array->biased) array->type.kind = AIRY_SIGNED;
  if (array->grain[0]) {
    array->grain[2 + AXIS_Y] = airy_clamp(tags.part_rows, 1, stack->form.size[AXIS_Y]);
    array->grain[2 + AXIS_X] = airy_clamp(tags.part_columns, 1, stack->form.size[AXIS_X]);
  }
done:
  free(list.at);
  airy_pool_free(&scratch);
  return rc;
}
