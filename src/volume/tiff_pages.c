#include "volume/tiff_pages.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

// Leaves the axes of the chosen position, and sets the voxels to the next along each of all axes.
// Returns the voxels of all positions.
static int64_t choose_position(airy_tiff_pages *pages, airy_named_axes *axes, int64_t *stride) {
  int64_t plane = pages->list.at->rows * pages->list.at->columns, voxels = 1;
  int64_t rest = airy_max(pages->choice.series, 0);
  pages->positions = 1;
  for (int i = (int)strlen(axes->letters) - 1; i >= 0; i--) {
    int64_t length = axes->lengths[i];
    stride[i] = voxels;
    voxels = airy_times(voxels, length);
    if (length <= 1 || !strchr("MR", toupper((unsigned char)axes->letters[i]))) continue;
    pages->positions = airy_times(pages->positions, length);
    pages->first_page += airy_times(rest % length, stride[i] / plane);
    pages->stack->change = "stage positions are series, and not planes of z";
    rest /= length;
    axes->lengths[i] = 1;
  }
  return voxels;
}

int airy_tiff_pages_take_axes(airy_tiff_pages *pages, const airy_named_axes *axes, airy_err *err) {
  int rc;
  airy_stack *stack = pages->stack;
  airy_named_axes own = *axes;
  const int64_t count = pages->list.count, plane = pages->list.at->rows * pages->list.at->columns;
  int64_t stride[AIRY_MOST_NAMED_AXES], along[5], *size = stack->form.size;
  int64_t voxels = choose_position(pages, &own, stride);
  TRY(airy_stack_take_axes(stack, &own, err));
  for (int a = 0; a < 5; a++) along[a] = stack->axis_of[a] < 0 ? 0 : stride[stack->axis_of[a]];
  bool whole_planes = along[2 + AXIS_X] <= 1 && along[2 + AXIS_Y] <= size[AXIS_X];
  NEED(whole_planes && size[AXIS_Y] * size[AXIS_X] == plane, AIRY_EINPUT,
       "%s has the axes %s, expected Y and X last, and as long as in its pages", stack->path,
       axes->letters);
  for (int a = 0; a < 3; a++) pages->stride[a] = along[a] / plane;
  bool one_volume = stack->times * stack->channels == 1 && pages->positions == 1;
  if (one_volume && size[AXIS_Z] < count && !pages->vendor) { // more planes were appended
    size[AXIS_Z] = count;
    pages->stride[2] = 1;
    goto done;
  }
  NEED(voxels / plane == count, AIRY_EINPUT,
       "%s is truncated or corrupt: its %" PRId64 " pages do not match its axes %s", stack->path,
       count, axes->letters);
done:
  return rc;
}

int airy_tiff_pages_take_samples(airy_tiff_pages *pages, airy_named_axes *axes, airy_err *err) {
  const airy_frame *page = pages->list.at;
  int count = (int)strlen(axes->letters), axis = count - (page->interleaved ? 1 : 3);
  if (!page->more_samples) return AIRY_OK;
  while (axis > 0 && axes->lengths[axis] == 1) axis--;
  int place = axis < 0 ? -1 : airy_stack_place_of(axes->letters[axis]);
  if (place < 0 || place > 2 || axes->lengths[axis] != 1 + page->more_samples)
    return FAILURE(AIRY_EINPUT, "%s has the axes %s, of which none fits the %d samples of a pixel",
                   pages->stack->path, axes->letters, 1 + page->more_samples);
  pages->sample_axis = place;
  axes->lengths[axis] = 1;
  return AIRY_OK;
}

int airy_tiff_pages_take_axis(airy_tiff_pages *pages, char letter, airy_err *err) {
  const airy_frame_list *list = &pages->list;
  airy_named_axes axes = {.letters = {letter, 'Y', 'X'},
                          .lengths = {list->count, list->at->rows, list->at->columns}};
  return airy_tiff_pages_take_axes(pages, &axes, err);
}

int airy_tiff_pages_place(airy_tiff_pages *pages, airy_pool *pool, airy_stored_array *array,
                          airy_err *err) {
  int rc;
  airy_stack *stack = pages->stack;
  const int64_t *page_of = pages->page_of, *stride = pages->stride;
  int64_t *size = stack->form.size, depth = size[AXIS_Z], channels = stack->channels;
  int64_t *lengths[] = {&stack->times, &stack->channels, &size[AXIS_Z]};
  const airy_frame *first = &pages->list.at[page_of ? page_of[0] : pages->first_page];
  airy_frame *planes;
  if (first->fault) return airy_frame_refuse(first, first->fault, err);
  NEED(!page_of || (size[AXIS_Y] == first->rows && size[AXIS_X] == first->columns), AIRY_EINPUT,
       "%s: SizeY and SizeX are not those of its pages", stack->path);
  size[AXIS_Y] = first->rows;
  size[AXIS_X] = first->columns;
  int samples = 1 + first->more_samples;
  NEED(!pages->named_samples || pages->named_samples == samples, AIRY_EINPUT,
       "%s: SamplesPerPixel is not that of its pages", stack->path);
  *lengths[pages->sample_axis] *= samples;
  const int64_t all[] = {stack->times, stack->channels, size[AXIS_Z]};
  ALLOC(&pages->scratch, planes, airy_voxels(all));
  for (int64_t i = 0; i < airy_voxels(all); i++) {
    int64_t at[] = {i / all[2] / all[1], i / all[2] % all[1], i % all[2]};
    int sample = (int)(at[pages->sample_axis] % samples);
    at[pages->sample_axis] /= samples;
    planes[i] = page_of ? pages->list.at[page_of[(at[0] * channels + at[1]) * depth + at[2]]]
                        : first[at[0] * stride[0] + at[1] * stride[1] + at[2] * stride[2]];
    planes[i].sample = sample;
    NEED(planes[i].fault || planes[i].more_samples == first->more_samples, AIRY_EINPUT,
         "%s differs from the first in its samples", airy_frame_name(&planes[i]).text);
  }
  array->rank = 5;
  array->shape[0] = stack->times;
  array->shape[1] = stack->channels;
  memcpy(array->shape + 2, size, sizeof stack->form.size);
  for (int a = 0; a < 5; a++) stack->axis_of[a] = a;
  TRY(airy_array_take_frames(array, planes, pool, err));
  if (array->grain[0]) {
    array->grain[2 + AXIS_Y] = airy_clamp(pages->tags.part_rows, 1, size[AXIS_Y]);
    array->grain[2 + AXIS_X] = airy_clamp(pages->tags.part_columns, 1, size[AXIS_X]);
  }
done:
  return rc;
}
