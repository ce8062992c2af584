// The axes, type and calibration of an HDF5 dataset, and where its planes lie.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/array/frame_formats.h"
#include "io/file.h"
#include "io/hdf5/values.h"
#include "volume/formats.h"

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

// ilastik names the axes in JSON, and usually puts the channels last.
static int name_axes(hid_t file, const airy_stack *stack, int rank, airy_named_axes *axes,
                     airy_err *err) {
  int rc, count = 0;
  char tags[1 << 13], letter;
  airy_h5_long_attribute(file, stack->dataset, "axistags", tags, sizeof tags);
  memcpy(axes->letters, &"TCZYX"[5 - rank], rank);
  for (const char *at = tags; count <= rank && (at = strstr(at, "\"key\"")); at++)
    if (sscanf(at, "\"key\" : \"%c", &letter) == 1) axes->letters[count++] = letter;
  NEED(!count || count == rank, AIRY_EINPUT, "%s: %s has %d axes, which its axistags do not match",
       stack->path, stack->dataset, rank);
done:
  return rc;
}

int airy_stack_open_h5(airy_stack_choice choice, airy_pool *pool, airy_stack *stack,
                       airy_err *err) {
  static const char *const attributes[] = {"element_size_um", "time_increment_s", "axistags", NULL};
  int rc;
  airy_h5_scope scope = {0};
  airy_h5_number number;
  airy_named_axes axes = {""};
  hid_t file, dataset;
  int64_t stride[5], bytes;
  hsize_t chunk[5] = {1, 1, 1, 1, 1};
  const char *path = stack->path, *name = stack->dataset, *home;
  TRY(airy_h5_open(path, &scope, &file, err));
  NEED(airy_h5_has(file, name), AIRY_EINPUT, "%s has no dataset %s; name one as %s:/NAME", path,
       name, path);
  int rank = airy_h5_rank(file, name); // if it does not open, the next call says why
  NEED(rank < 0 || (rank >= 2 && rank <= 5), AIRY_EINPUT, "%s: %s has %d axes, expected 2 to 5",
       path, name, rank);
  TRY(airy_h5_open_sparse(file, name, rank, choice.sparse ? AIRY_GAPS_TAKEN : AIRY_GAPS_OFFERED,
                          &scope, &dataset, axes.lengths, err));
  airy_h5_register_missing_filters(dataset);
  TRY(airy_h5_check_attributes(dataset, attributes, err));
  TRY(name_axes(file, stack, rank, &axes, err));
  TRY(airy_stack_take_axes(stack, &axes, stride, err));

  NEED(airy_h5_number_of(dataset, &number), AIRY_EINPUT,
       "%s: %s holds neither integers nor floats of up to 64 bits", path, name);
  airy_element element = number.element;
  int precision = (int)H5Tget_precision(airy_h5_keep(&scope, H5Dget_type(dataset)));
  stack->odd_type =
      number.converted && (element.kind == AIRY_FLOAT || precision <= 4 * element.bytes);
  TRY(airy_stack_take_type(stack, element, err));
  if (!choice.ignores_calibration) TRY(read_h5_calibration(file, stack, rank, err));
  double interval_s = 0;
  NEED(airy_h5_numbers(file, name, "time_increment_s", 1, &interval_s) >= 0 && interval_s >= 0 &&
           isfinite(interval_s),
       AIRY_EINPUT, "%s: time_increment_s is not a positive number", path);
  stack->interval_s = interval_s;

  home = airy_h5_home(dataset, pool);
  HAVE_MEMORY(home);
  if (!airy_file_same(home, path)) stack->linked = home;
  haddr_t address = H5Dget_offset(dataset);
  if (address != HADDR_UNDEF && H5Dget_storage_size(dataset) && !stack->linked &&
      !number.converted && airy_stack_has_whole_planes(stack, stride)) {
    stack->offset = (int64_t)address;
    stack->big_endian = element.big_endian;
    for (int a = 0; a < 3; a++) stack->step[a] = airy_times(stride[a], element.bytes);
    TRY(airy_file_check(path, &bytes, err));
    int64_t volumes = stack->times * stack->channels;
    NEED(stack->offset >= 0 &&
             airy_times(airy_form_bytes(&stack->form), volumes) <= bytes - stack->offset,
         AIRY_EINPUT, "%s is truncated", path);
    goto done;
  }
  stack->storage = AIRY_IN_HDF5;
  H5Pget_chunk(airy_h5_keep(&scope, H5Dget_create_plist(dataset)), rank, chunk);
  stack->chunk_bytes = element.bytes;
  for (int axis = 0; axis < rank; axis++)
    stack->chunk_bytes = airy_times(stack->chunk_bytes, (int64_t)chunk[axis]);
  for (int a = 0; a < 3; a++) {
    int axis = stack->axis_of[2 + a];
    stack->grain[a] = axis < 0 ? 1 : airy_clamp((int64_t)chunk[axis], 1, stack->form.size[a]);
  }
done:
  airy_h5_release(&scope);
  return rc;
}
