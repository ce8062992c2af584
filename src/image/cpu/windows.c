// Kernels of any weights, long sums and balls on the CPU. Rows are copied into padded lines, a
// strip at a time, so that the loops meet no edge and stay in cache.
#include <string.h>

#include "image/cpu/rows.h"

enum { MOST_STRIP = 2048, PANEL_BYTES = 192 << 10 };

// A view's rows are indexed along one of the slow axes, and across the other.
#define ZY(axis, along, across) \
  (axis) == AXIS_Z ? (along) : (across), (axis) == AXIS_Z ? (across) : (along)

typedef struct {
  int32_t along, across, x;
} tap_place;

// The lines that a block of rows needs, and each row's weight for them. Returns their number.
static int64_t list_taps(const airy_image_window *window, int axis, int64_t bytes,
                         tap_place *places, char *weights) {
  const int64_t *size = window->size, stride[] = {size[1] * size[2], size[2]};
  int64_t count = 0;
  for (int32_t across = 0; across < size[1 - axis]; across++)
    for (int32_t x = 0; x < size[AXIS_X]; x++)
      for (int32_t along = 0; along < size[axis] + AIRY_IMAGE_BLOCK_ROWS - 1; along++) {
        bool used = false;
        for (int row = 0; row < AIRY_IMAGE_BLOCK_ROWS; row++) {
          int64_t tap = along - row;
          char *weight = memset(weights + (count * AIRY_IMAGE_BLOCK_ROWS + row) * bytes, 0, bytes);
          if (tap < 0 || tap >= size[axis]) continue;
          int64_t index = tap * stride[axis] + across * stride[1 - axis] + x;
          memcpy(weight, (const char *)window->weights + index * bytes, bytes);
          used |= memcmp(weight, &(double){0}, bytes) != 0;
        }
        places[count] = (tap_place){.along = along, .across = across, .x = x};
        count += used;
      }
  return count;
}

// Blocks of rows advance along an axis, through a ring of lines for each place across it.
static int weigh_rows(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                      const airy_view *out, airy_err *err) {
  int rc;
  const airy_box *box = &out->box;
  const int64_t *size = window->size, *before = window->before;
  int axis = size[AXIS_Y] > 1 || size[AXIS_Z] == 1 ? AXIS_Y : AXIS_Z, other = 1 - axis;
  int64_t ring = size[axis] + AIRY_IMAGE_BLOCK_ROWS - 1, most = ring * size[other] * size[AXIS_X],
          pitch;
  int64_t strip = airy_div_up(box->size[AXIS_X], airy_div_up(box->size[AXIS_X], MOST_STRIP)),
          end = airy_box_end(box, axis);
  int64_t bytes = airy_sample_bytes(out->type);
  char *lines;
  TRY(airy_image_lines_fit(w, ring * size[other] + 1, (strip + size[AXIS_X]) * bytes, &lines,
                           &pitch, err));
  TRY(airy_buffer_fit(
      &w->table,
      most * ((int64_t)(sizeof(char *) + sizeof(tap_place)) + AIRY_IMAGE_BLOCK_ROWS * bytes), err));
  const char **sources = (const char **)w->table.at;
  char *weights = (char *)(sources + most), *unwanted = lines + ring * size[other] * pitch;
  tap_place *places = (tap_place *)(weights + most * AIRY_IMAGE_BLOCK_ROWS * bytes);
  int64_t taps = list_taps(window, axis, bytes, places, weights);
  for (int64_t x = box->at[AXIS_X]; x < airy_box_end(box, AXIS_X); x += strip)
    for (int64_t across = box->at[other]; across < airy_box_end(box, other); across++)
      for (int64_t done = 0, loaded = 0; done < box->size[axis]; done += AIRY_IMAGE_BLOCK_ROWS) {
        int64_t count = airy_min(strip, airy_box_end(box, AXIS_X) - x),
                along = box->at[axis] + done, turn = done % ring;
        for (; loaded < done + ring; loaded++)
          for (int64_t k = 0; k < size[other]; k++)
            airy_image_line_load(
                w, in, ZY(axis, box->at[axis] + loaded - before[axis], across + k - before[other]),
                x - before[AXIS_X], count + size[AXIS_X] - 1, out->type,
                lines + (k * ring + loaded % ring) * pitch);
        for (int64_t i = 0; i < taps; i++) {
          int64_t place = turn + places[i].along;
          sources[i] = lines +
                       (places[i].across * ring + (place < ring ? place : place - ring)) * pitch +
                       places[i].x * bytes;
        }
        char *rows[AIRY_IMAGE_BLOCK_ROWS];
        for (int i = 0; i < AIRY_IMAGE_BLOCK_ROWS; i++)
          rows[i] = along + i < end ? airy_view_at(out, ZY(axis, along + i, across), x) : unwanted;
        airy_image_sums_of(w, out->type)->weigh_block(sources, weights, taps, count, rows);
      }
done:
  return rc;
}

void airy_image_line_finish(const airy_image_worker *w, const airy_image_window *window,
                            airy_sample type, const char *line, int64_t count, char *out) {
  if (window->how == IMAGE_SUM && window->divisor != 1)
    airy_image_points_of(w, type == AIRY_F64)
        ->apply((airy_image_formula){.how = IMAGE_DIVIDE, .b = window->divisor},
                (airy_sample[]){type, type, type}, line, NULL, count, out);
  else
    memcpy(out, line, count * airy_sample_bytes(type));
}

int64_t airy_image_lines_double_up(const airy_image_worker *w, int how, airy_sample type,
                                   char *panel, int64_t places, int64_t side, int64_t step,
                                   char *sums) {
  const airy_image_rows *rows = airy_image_rows_of(w);
  int64_t bytes = step * airy_sample_bytes(type), summed = 1, covered = 1;
  const int64_t whole = 64 / airy_sample_bytes(type);
  if (how == IMAGE_SUM) memcpy(sums, panel, places * bytes);
  for (; 2 * covered <= side; covered *= 2) {
    rows->combine(how, type, panel, panel + covered * bytes,
                  airy_round_up((places + side - 2 * covered) * step, whole), panel);
    if (how != IMAGE_SUM || !(side & 2 * covered)) continue;
    rows->combine(how, type, sums, panel + summed * bytes, places * step, sums);
    summed += 2 * covered;
  }
  return (side - covered) * bytes;
}

// For a window of odd length along z or y.
static int sum_rows(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                    int axis, const airy_view *out, airy_err *err) {
  int rc, other = 1 - axis;
  const airy_box *box = &out->box;
  int64_t side = window->size[axis], bytes = airy_sample_bytes(out->type), pitch;
  int64_t band = airy_min(box->size[axis], airy_max(4 * side, 32)), lines = band + side - 1;
  int64_t strip = airy_min(box->size[AXIS_X], airy_max(PANEL_BYTES / lines / 64, 8) * 64 / bytes);
  char *panel;
  TRY(airy_image_lines_fit(w, lines + band, strip * bytes, &panel, &pitch, err));
  char *sums = panel + lines * pitch;
  for (int64_t across = box->at[other]; across < airy_box_end(box, other); across++)
    for (int64_t first = box->at[axis]; first < airy_box_end(box, axis); first += band)
      for (int64_t x = box->at[AXIS_X]; x < airy_box_end(box, AXIS_X); x += strip) {
        int64_t count = airy_min(strip, airy_box_end(box, AXIS_X) - x),
                rows = airy_min(band, airy_box_end(box, axis) - first);
        for (int64_t i = 0; i < rows + side - 1; i++)
          airy_image_line_load(w, in, ZY(axis, first + i - window->before[axis], across), x, count,
                               out->type, panel + i * pitch);
        airy_image_lines_double_up(w, IMAGE_SUM, out->type, panel, rows, side, pitch / bytes, sums);
        for (int64_t i = 0; i < rows; i++)
          airy_image_line_finish(w, window, out->type, sums + i * pitch, count,
                                 airy_view_at(out, ZY(axis, first + i, across), x));
      }
done:
  return rc;
}

// The rows that reach at least so far along x are joined, and the result is taken at that offset.
static int sweep_ball(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                      const airy_view *out, airy_err *err) {
  int rc;
  const airy_image_rows *rows = airy_image_rows_of(w);
  const int64_t *size = window->size, *radius = window->before;
  int64_t count = out->box.size[AXIS_X], padded = count + size[AXIS_X] - 1,
          bytes = airy_sample_bytes(out->type), pitch;
  char *column;
  TRY(airy_image_lines_fit(w, 3, padded * bytes, &column, &pitch, err));
  char *line = column + pitch, *result = line + pitch;
  AIRY_EACH_ROW(out->box, z, y) {
    bool begun = false;
    if (airy_worker_abandoned(w->worker)) goto done;
    for (int64_t reach = radius[AXIS_X]; reach >= 0; reach--) {
      for (int64_t k = 0; k < size[AXIS_Z] * size[AXIS_Y]; k++) {
        if (window->reach[k] != (float)reach) continue;
        airy_image_line_load(
            w, in, z + k / size[AXIS_Y] - radius[AXIS_Z], y + k % size[AXIS_Y] - radius[AXIS_Y],
            out->box.at[AXIS_X] - radius[AXIS_X], padded, out->type, begun ? line : column);
        if (begun) rows->combine(window->how, out->type, column, line, padded, column);
        begun = true;
      }
      const char *left = column + (radius[AXIS_X] - reach) * bytes;
      if (reach == radius[AXIS_X])
        memcpy(result, left, count * bytes);
      else
        rows->combine(window->how, out->type, result, left, count, result);
      if (reach)
        rows->combine(window->how, out->type, result, left + 2 * reach * bytes, count, result);
    }
    airy_image_line_finish(w, window, out->type, result, count, airy_view_row(out, z, y));
  }
done:
  return rc;
}

// The rows of `box` in each plane, as one long row.
static airy_view joined(const airy_view *view, const airy_box *box) {
  airy_view part = airy_view_part(view, (airy_box){{view->box.at[AXIS_Z], box->at[1], box->at[2]}});
  part.box =
      (airy_box){{view->box.at[AXIS_Z]}, {view->box.size[AXIS_Z], 1, box->size[1] * box->size[2]}};
  return part;
}

int airy_image_cpu_window(airy_image_worker *w, const airy_view *in,
                          const airy_image_window *window, const airy_view *out, airy_err *err) {
  int axis = window->size[AXIS_Z] > 1 ? AXIS_Z : window->size[AXIS_Y] > 1 ? AXIS_Y : AXIS_X;
  int64_t width = out->box.size[AXIS_X];
  airy_view from = *in, to = *out;
  if (window->size[AXIS_Y] * window->size[AXIS_X] == 1 && !window->reach &&
      in->stride[AXIS_Y] == width && out->stride[AXIS_Y] == width) {
    from = joined(in, &out->box);
    to = joined(out, &out->box);
  }
  if (window->how == IMAGE_MEDIAN) return airy_image_cpu_median(w, in, window, out, err);
  if (window->reach) return sweep_ball(w, in, window, out, err);
  if (axis == AXIS_X)
    return airy_image_cpu_separable(w, in, (airy_image_window[3]){[AXIS_X] = *window}, out, err);
  return window->how == IMAGE_WEIGH ? weigh_rows(w, &from, window, &to, err)
                                    : sum_rows(w, &from, window, axis, &to, err);
}
