#include "volume/projection.h"

#include <math.h>

#include "io/array/element.h"

enum { MOST_SIDE = 700, BAND_VOXELS = 1 << 18 };

int airy_stack_project(const airy_stack *stack, int64_t volume, airy_pool *pool,
                       airy_picture *picture, airy_err *err) {
  int rc;
  const int64_t *size = stack->form.size, width = size[AXIS_X];
  const int64_t band[] = {1, airy_max(BAND_VOXELS / width, stack->grain[AXIS_Y] + 1), width};
  int64_t shrink[3];
  airy_range *ranges[] = {NULL, &picture->y, &picture->x};
  airy_stack_reader reader = {0};
  bool in_um = stack->form.known[AXIS_Y] && stack->form.known[AXIS_X];
  double *values, *row, *room;
  for (int a = AXIS_Y; a <= AXIS_X; a++) {
    double um = in_um ? stack->form.voxel_um[a] : 1;
    shrink[a] = airy_div_up(size[a], MOST_SIDE);
    *ranges[a] = (airy_range){.count = airy_div_up(size[a], shrink[a]),
                              .first = um * (double)(shrink[a] - 1) / 2,
                              .step = um * (double)shrink[a]};
  }
  ALLOC(pool, values, picture->y.count * picture->x.count);
  ALLOC(pool, row, width);
  ALLOC(pool, room, airy_voxels(band));
  for (int64_t i = 0; i < picture->y.count * picture->x.count; i++) values[i] = -INFINITY;
  for (int64_t tile = 0; tile < airy_tiles_count(size, band); tile++) {
    airy_view view;
    TRY(airy_stack_read(&reader, stack, volume, airy_tiles_box(size, band, tile), room, &view,
                        err));
    AIRY_EACH_ROW(view.box, z, y) {
      double *cell = values + y / shrink[AXIS_Y] * picture->x.count;
      airy_elements_to_doubles(airy_sample_element(view.type), airy_view_row(&view, z, y), width,
                               row);
      for (int64_t x = 0; x < width; cell++)
        for (int64_t end = airy_min(x + shrink[AXIS_X], width); x < end; x++)
          *cell = row[x] > *cell ? row[x] : *cell;
    }
  }
  picture->values = values;
  picture->to_scale = true;
  picture->labels.x = in_um ? "x (um)" : "x (pixels)";
  picture->labels.y = in_um ? "y (um)" : "y (pixels)";
done:
  airy_stack_reader_close(&reader);
  return rc;
}
