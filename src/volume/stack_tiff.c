// The axes and calibration of TIFF files, from their descriptions or a vendor's tags.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "volume/vendors/vendors.h"

enum { IMAGEJ_NO_FUNCTION = 20 };

// Among lines that each end with a zero byte, up to `end`.
static char *value_of(char *lines, const char *end, const char *key) {
  size_t length = strlen(key);
  for (; lines < end; lines += strlen(lines) + 1)
    if (!strncmp(lines, key, length) && lines[length] == '=') return lines + length + 1;
  return NULL;
}

// libtiff gives a float, which leaves 0.13 as 0.13000001.
static airy_phrase pixel_size(float resolution, double unit) {
  airy_phrase size;
  double exact = resolution > 0 ? unit / (double)resolution : 0;
  snprintf(size.text, sizeof size.text, "%.5g", exact);
  if (fabs(strtod(size.text, NULL) / exact - 1) > 2e-7)
    snprintf(size.text, sizeof size.text, "%.9g", exact);
  return size;
}

// Returns the end of the last.
static char *cut_lines(char *text) {
  for (; *text; text++)
    if (*text == '\n' || *text == '\r') *text = 0;
  return text;
}

#define VALUE(key) value_of(lines, end, key)

// ImageJ2 lists the axes, the fastest first.
static int read_scifio(airy_tiff_pages *pages, airy_err *err) {
  static const char *const known[] = {"Z", "Y", "X", "Time", "Channel", "Spectra", "Unknown", NULL};
  static const char letters[] = "ZYXTCE?";
  int rc, count = 1;
  airy_stack *stack = pages->stack;
  char *lines = pages->tags.description, *end = cut_lines(lines);
  char *names = VALUE("axes"), *lengths = VALUE("lengths");
  char *scales = VALUE("scales"), *units = VALUE("units");
  airy_named_axes axes = {""};
  if (names)
    for (const char *at = names; (at = strchr(at, ',')); at++) count++;
  NEED(names && count <= AIRY_MOST_NAMED_AXES, AIRY_EINPUT,
       "%s: its SCIFIO description lacks axes, or has too many", stack->path);
  while (count--) {
    const char *name = strsep(&names, ","), *scale = strsep(&scales, ",");
    const char *unit = strsep(&units, ",");
    int a = airy_words_find(known, name);
    axes.letters[count] = (char)(a < 0 ? '?' : letters[a]);
    TRY(airy_stack_count(stack, "lengths", strsep(&lengths, ","), 1, &axes.lengths[count], err));
    NEED(a >= 0 || axes.lengths[count] == 1, AIRY_EINPUT, "%s has the axis '%s', expected %s",
         stack->path, name, airy_words_list(known).text);
    if (a < 0 || a > 3 || !airy_stack_is_unit(unit)) continue;
    if (a < 3 && pages->choice.ignores_calibration) continue;
    TRY(airy_stack_quantity(stack, "scales", scale, unit,
                            a < 3 ? airy_micron_units : airy_second_units,
                            a < 3 ? &stack->form.voxel_um[a] : &stack->interval_s, err));
  }
  rc = airy_tiff_pages_take_axes(pages, &axes, err);
done:
  return rc;
}

// Micro-Manager notes the order of the pages, the fastest axis first.
static int take_order(const char *order, airy_tiff_pages *pages, airy_err *err) {
  static const char letters[] = "tcz";
  const airy_stack *stack = pages->stack;
  const airy_frame_list *list = &pages->list;
  const int64_t size[] = {stack->times, stack->channels, stack->form.size[AXIS_Z]};
  airy_named_axes axes = {.letters = "???yx", .lengths = {[3] = list->at->rows, list->at->columns}};
  if (!order || strlen(order) != 3 || strspn(order, letters) != 3) order = "czt";
  for (int i = 0; i < 3; i++) {
    axes.letters[i] = order[2 - i];
    axes.lengths[i] = size[strchr(letters, order[2 - i]) - letters];
  }
  return airy_tiff_pages_take_axes(pages, &axes, err);
}

static bool has_number(const char *text, double number) {
  double found;
  return text && airy_text_number(text, &found) && found == number;
}

// ImageJ holds signed values as unsigned ones with a calibration. Any other would change what the
// values mean.
static int read_imagej_values(const airy_tiff_pages *pages, char *lines, const char *end,
                              bool *biased, airy_err *err) {
  airy_element type = pages->list.at->type;
  bool adds = has_number(VALUE("cf"), 0) && has_number(VALUE("c1"), 1);
  *biased =
      adds && has_number(VALUE("c0"), -32768) && type.kind == AIRY_UNSIGNED && type.bytes == 2;
  if (!VALUE("cf") || has_number(VALUE("cf"), IMAGEJ_NO_FUNCTION) || type.kind == AIRY_FLOAT ||
      *biased || (adds && has_number(VALUE("c0"), 0)))
    return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "%s has ImageJ's calibration of its values, which airy does not apply; in ImageJ, "
                 "apply it with Image > Type > 32-bit, or remove it with Analyze > Calibrate",
                 pages->stack->path);
}

// ImageJ leaves out a stack's spacing if it is 1. tifffile and airy, which both sign as version
// 1.11a, leave it out if they do not know it.
static int read_imagej_voxel(const airy_tiff_pages *pages, char *lines, const char *end,
                             airy_err *err) {
  int rc = AIRY_OK;
  const airy_tiff_tags *tags = &pages->tags;
  airy_stack *stack = pages->stack;
  const char *unit = VALUE("unit"), *units[3] = {VALUE("zunit"), VALUE("yunit"), unit};
  if (!airy_stack_is_unit(unit) || pages->choice.ignores_calibration) goto done;
  // As in ImageJ, only this spelling lets the resolution be in pixels per centimetre.
  double per = tags->per_cm && !strcmp(unit, "um") ? 1e4 : 1;
  airy_phrase y = pixel_size(tags->y_resolution, per), x = pixel_size(tags->x_resolution, per);
  const char *sizes[3] = {VALUE("spacing"), y.text, x.text};
  if (!sizes[AXIS_Z] && stack->form.size[AXIS_Z] > 1 && strcmp(VALUE("ImageJ"), "1.11a") != 0)
    sizes[AXIS_Z] = "1";
  for (int a = 0; a < 3; a++) {
    const char *own = units[a] ? units[a] : unit;
    if (!airy_stack_is_unit(own)) continue;
    TRY(airy_stack_quantity(stack, a ? "the resolution" : "spacing", sizes[a], own,
                            airy_micron_units, &stack->form.voxel_um[a], err));
    if (!stack->form.voxel_um[a] && (a != AXIS_Z || airy_unit_factor(airy_micron_units, own) != 1))
      stack->change = "a side of the voxel that ImageJ's TIFF lacks is no longer 1 of its unit";
  }
done:
  return rc;
}

static int read_imagej(airy_tiff_pages *pages, bool *biased, airy_err *err) {
  int rc;
  airy_stack *stack = pages->stack;
  char *lines = pages->tags.description, *end = cut_lines(lines);
  int64_t count = pages->list.count;
  int64_t images = count, *slices = &stack->form.size[AXIS_Z];
  TRY(airy_stack_count(stack, "images", VALUE("images"), 1, &images, err));
  TRY(airy_stack_count(stack, "channels", VALUE("channels"), 1, &stack->channels, err));
  TRY(airy_stack_count(stack, "frames", VALUE("frames"), 1, &stack->times, err));
  *slices = images / (stack->channels * stack->times);
  TRY(airy_stack_count(stack, "slices", VALUE("slices"), 1, slices, err));
  NEED(images == count, AIRY_EINPUT,
       "%s is truncated or corrupt: it claims %" PRId64 " images and has %" PRId64, stack->path,
       images, count);
  NEED(airy_times(*slices, stack->channels * stack->times) == images, AIRY_EINPUT,
       "%s has %" PRId64 " images, expected %" PRId64 " channels x %" PRId64 " slices x %" PRId64
       " frames",
       stack->path, images, stack->channels, *slices, stack->times);
  TRY(take_order(VALUE("order"), pages, err));
  TRY(read_imagej_values(pages, lines, end, biased, err));
  TRY(airy_stack_quantity(stack, "finterval", VALUE("finterval"),
                          VALUE("tunit") ? VALUE("tunit") : "s", airy_second_units,
                          &stack->interval_s, err));
  rc = read_imagej_voxel(pages, lines, end, err);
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
  json_t *root = airy_json_parse_python(description);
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

static int read_shape(airy_tiff_pages *pages, airy_err *err) {
  static const char old_start[] = "shape=("; // before tifffile wrote JSON
  int rc;
  const airy_stack *stack = pages->stack;
  const airy_frame_list *list = &pages->list;
  char *description = pages->tags.description;
  saved_shape shape = {.values = 1};
  if (*description == '{') TRY(read_json_shape(description, stack, &shape, err));
  if (!strncmp(description, old_start, strlen(old_start))) {
    char *at = strchr(description, '(');
    for (int64_t length; *at && (length = strtoll(at + 1, &at, 10)) > 0;) add_axis(&shape, length);
  }
  if (shape.count && (int64_t)strlen(shape.axes.letters) == shape.count) {
    TRY(airy_tiff_pages_take_samples(pages, &shape.axes, err));
    return airy_tiff_pages_take_axes(pages, &shape.axes, err);
  }
  int samples = 1 + list->at->more_samples;
  NEED(shape.long_axes <= (samples > 1 ? 4 : 3), AIRY_EINPUT,
       "%s has a shape of %" PRId64
       " axes in an unknown order; save it as an ImageJ hyperstack or as "
       "OME-TIFF",
       stack->path, shape.long_axes);
  NEED(shape.values <= list->count * list->at->rows * list->at->columns * samples, AIRY_EINPUT,
       "%s is truncated: its pages do not fill the shape in its description", stack->path);
done:
  return rc;
}

// Whether the pages were taken for more than uncalibrated planes of z.
static bool tells_more(const airy_tiff_pages *pages) {
  const airy_stack *stack = pages->stack;
  const double *um = stack->form.voxel_um;
  return stack->form.size[AXIS_Z] != pages->list.count || stack->interval_s || um[AXIS_Z] ||
         um[AXIS_Y] || um[AXIS_X];
}

static int check_series(const airy_tiff_pages *pages, airy_err *err) {
  int64_t series = pages->choice.series, count = airy_max(pages->positions, 1);
  const char *path = pages->stack->path;
  if (series < 0 ? count == 1 : series < count) return AIRY_OK;
  if (count == 1)
    return FAILURE(AIRY_EINPUT, "--series is %" PRId64 ", but %s has only series 0", series, path);
  return FAILURE(AIRY_EINPUT, "%s has %" PRId64 " positions; pass --series with 0 to %" PRId64,
                 path, count, count - 1);
}

// A description of ImageJ's or OME's overrules any tags that remain of a vendor's.
static int read_axes(airy_tiff_pages *pages, airy_pool *pool, bool *biased, airy_err *err) {
  int rc;
  const airy_array_source *source = &pages->source;
  const airy_frame_list *list = &pages->list;
  if (airy_tiff_find(&pages->first, AIRY_LSM_INFO_TAG)) {
    TRY(airy_vendor_read_lsm(pages, err));
    return check_series(pages, err);
  }
  TRY(airy_tiff_read_tags(source->fd, source->path, &pages->scratch, &pages->tags, err));
  char *text = pages->tags.description;
  bool imagej = !strncmp(text, "ImageJ=", 7), scifio = !strncmp(text, "SCIFIO=", 7);
  bool ome = !imagej && !scifio && (strstr(text, "<OME") || strstr(text, ":OME "));
  // TiffData counts all directories, and other series may be in colour.
  TRY(airy_tiff_list_pages(source, ome ? &pages->scratch : NULL, err));
  pages->stack->form.size[AXIS_Z] = list->count;
  if (ome)
    return airy_ome_read(text, pages->choice, list->count, pool, &pages->scratch, pages->stack,
                         &pages->page_of, &pages->named_samples, err);
  if (list->at->fault) TRY(airy_frame_refuse(list->at, list->at->fault, err));
  if (imagej) {
    TRY(read_imagej(pages, biased, err));
  } else if (scifio) {
    TRY(read_scifio(pages, err));
  } else {
    TRY(airy_vendor_read_tiff(pages, err));
    if (!pages->vendor) TRY(read_shape(pages, err));
  }
  rc = check_series(pages, err);
done:
  return rc;
}

int airy_stack_open_tiff(const airy_array_source *source, airy_stack_choice choice, airy_pool *pool,
                         airy_stack *stack, airy_stored_array *array, airy_err *err) {
  int rc;
  airy_tiff_pages pages = {
      .source = *source, .choice = choice, .stack = stack, .stride = {0, 0, 1}, .sample_axis = 1};
  pages.source.takes_samples = true;
  pages.source.list = &pages.list;
  stack->path = source->path;
  TRY(airy_tiff_directory_read(source, 0, &pages.first, err));
  TRY(read_axes(&pages, pool, &array->biased, err));
  if (pages.vendor && tells_more(&pages))
    PRINT(pool, stack->change, "the axes and calibration of %s files are read", pages.vendor);
  TRY(airy_tiff_pages_place(&pages, pool, array, err));
  if (array->biased) array->type.kind = AIRY_SIGNED;
done:
  free(pages.list.at);
  airy_pool_free(&pages.scratch);
  return rc;
}
