// Moving, interpolating and pooling voxels on the CPU.
#include <string.h>

#include "image/cpu/rows.h"

static bool is_whole_map(const image_map *map, int axes) {
  for (int a = 0; a < axes; a++)
    for (int b = 0; b < 4; b++)
      if (!airy_is_whole(map->m[a][b])) return false;
  return true;
}

static bool keeps_rows(const image_map *map) {
  return map->m[AXIS_X][AXIS_X] == 1 && map->m[AXIS_Y][AXIS_X] == 0 &&
         map->m[AXIS_Z][AXIS_X] == 0 && is_whole_map(map, AXIS_X);
}

// Sets the voxel nearest to where the map leads, and says if it is in the volume.
static bool locate(const image_map *map, int64_t z, int64_t y, int64_t x, int64_t *at) {
  bool inside = true;
  for (int a = 0; a < 3; a++) {
    double place = image_place(map->m[a], z, y, x) + 1.5, end = (double)map->size[a] + 1;
    at[a] = (int64_t)(place < 0 ? 0 : place > end ? end : place) - 1;
    inside &= at[a] >= 0 && at[a] < map->size[a];
  }
  return inside;
}

// A row of the input, moved along x by any fraction.
static int shift_rows(airy_image_worker *w, const airy_view *in, const image_map *map,
                      const airy_view *out, airy_err *err) {
  int rc;
  int64_t count = out->box.size[AXIS_X], bytes = airy_sample_bytes(out->type), pitch;
  char *padded;
  TRY(airy_image_lines_fit(w, 1, (count + 1) * bytes, &padded, &pitch, err));
  AIRY_EACH_ROW(out->box, z, y) {
    int64_t at[3], loaded = count + map->linear;
    double shift = image_place(map->m[AXIS_X], z, y, 0),
           whole = floor(shift + (map->linear ? 0 : 0.5));
    int64_t x = out->box.at[AXIS_X] + (int64_t)whole;
    char *row = airy_view_row(out, z, y), *line = map->linear ? padded : row;
    locate(map, z, y, 0, at);
    airy_image_line_load(w, in, at[AXIS_Z], at[AXIS_Y], x, loaded, out->type, line);
    if (map->zero_outside) {
      bool inside = at[0] >= 0 && at[0] < map->size[0] && at[1] >= 0 && at[1] < map->size[1];
      int64_t end = inside ? airy_clamp(map->size[AXIS_X] - x, 0, loaded) : 0;
      memset(line, 0, airy_clamp(-x, 0, loaded) * bytes);
      memset(line + end * bytes, 0, (loaded - end) * bytes);
    }
    if (map->linear) airy_image_sums_of(w, out->type)->shift(line, shift - whole, count, row);
  }
done:
  return rc;
}

// Fills a square's rows along `axis` at once, if they are the input's columns and all lie within
// it.
static bool turn_rows(const airy_image_worker *w, const airy_view *in, const image_map *map,
                      int64_t step, int axis, const int64_t *to, int64_t count,
                      const airy_view *out) {
  enum { SIDE = AIRY_IMAGE_SQUARE_SIDE };
  int64_t at[3], last[3], x = to[AXIS_X], bytes = airy_sample_bytes(in->type);
  if (map->m[AXIS_X][axis] != 1 || map->m[AXIS_Y][axis] != 0 || map->m[AXIS_Z][axis] != 0 ||
      count < SIDE || to[axis] + SIDE > airy_box_end(&out->box, axis))
    return false;
  for (int corner = 3; corner >= 0; corner--) {
    memcpy(last, to, sizeof last);
    last[axis] += corner / 2 ? SIDE - 1 : 0;
    last[AXIS_X] += corner % 2 ? count - 1 : 0;
    if (!locate(map, last[0], last[1], last[2], at)) return false;
  }
  for (int64_t next = 0; next < count; next += SIDE) {
    int64_t i = airy_min(next, count - SIDE);
    airy_image_rows_of(w)->turn_square(
        in->type, airy_view_at(in, at[0], at[1], at[2]) + i * step * bytes, step,
        airy_view_at(out, to[0], to[1], x + i), out->stride[axis]);
  }
  return true;
}

// Where a row gathers from many of the input's, it goes in strips, with the axis that follows the
// input's rows innermost, so that their cache lines serve again.
static void pick_nearest(const airy_image_worker *w, const airy_view *in, const image_map *map,
                         const airy_view *out) {
  const airy_box *box = &out->box;
  const double(*m)[4] = map->m;
  bool whole = is_whole_map(map, 3);
  int inner = m[AXIS_X][AXIS_Z] != 0 ? AXIS_Z : AXIS_Y, outer = 1 - inner;
  int64_t bytes = airy_sample_bytes(in->type), end = airy_box_end(box, AXIS_X), to[3], at[3],
          last[3];
  int64_t step = whole ? (int64_t)m[0][AXIS_X] * in->stride[0] +
                             (int64_t)m[1][AXIS_X] * in->stride[1] + (int64_t)m[2][AXIS_X]
                       : 0;
  int64_t strip = step == -1 ? box->size[AXIS_X] : 128;
  for (to[outer] = box->at[outer]; to[outer] < airy_box_end(box, outer); to[outer]++)
    for (int64_t x = box->at[AXIS_X]; x < end; x += strip)
      for (to[inner] = box->at[inner]; to[inner] < airy_box_end(box, inner); to[inner]++) {
        int64_t count = airy_min(strip, end - x);
        char *row = airy_view_at(out, to[0], to[1], x);
        if (whole && turn_rows(w, in, map, step, inner, (int64_t[]){to[0], to[1], x}, count, out)) {
          to[inner] += AIRY_IMAGE_SQUARE_SIDE - 1;
          continue;
        }
        if (whole && locate(map, to[0], to[1], x, at) &&
            locate(map, to[0], to[1], x + count - 1, last)) {
          airy_image_rows_of(w)->copy_every(step, in->type, airy_view_at(in, at[0], at[1], at[2]),
                                            count, row);
          continue;
        }
        for (int64_t i = 0; i < count; i++, row += bytes) {
          bool zero = !locate(map, to[0], to[1], x + i, at) && map->zero_outside;
          for (int a = 0; a < 3; a++) at[a] = airy_box_nearest(&in->box, a, at[a]);
          memcpy(row, zero ? (char[8]){0} : airy_view_at(in, at[0], at[1], at[2]), bytes);
        }
      }
}

int airy_image_cpu_resample(airy_image_worker *w, const airy_view *in, const image_map *map,
                            const airy_view *out, airy_err *err) {
  static const airy_image_blends *const levels[2][AIRY_CPU_V4 + 1] = {
      {AIRY_LEVEL_ADDRESSES(airy_image_blends_float)},
      {AIRY_LEVEL_ADDRESSES(airy_image_blends_double)}};
  int rc = AIRY_OK;
  const airy_image_blends *blends = levels[out->type == AIRY_F64][w->level];
  if (map->slide_axis) return blends->slide(w, in, map, out, err);
  if (map->by_axes && map->linear) return blends->scale(w, in, map, out, err);
  if (keeps_rows(map)) return shift_rows(w, in, map, out, err);
  if (!map->linear) {
    pick_nearest(w, in, map, out);
    goto done;
  }
  airy_view reals = airy_image_spare(w, 0, in->box, out->type);
  TRY(airy_image_copy(w, in, &reals, err));
  AIRY_EACH_ROW(out->box, z, y) {
    airy_image_sums_of(w, out->type)
        ->interpolate(&reals, map, z, y, out->box.at[AXIS_X], out->box.size[AXIS_X],
                      airy_view_row(out, z, y));
  }
done:
  return rc;
}

static double add_up(const double *values, int64_t count) {
  double sums[8] = {0}, sum = 0;
  int64_t i = 0;
  for (; i + 8 <= count; i += 8)
    for (int j = 0; j < 8; j++) sums[j] += values[i + j];
  if (count >= 8)
    for (int j = 0; j < 8; j++) sum += sums[j];
  for (; i < count; i++) sum += values[i];
  return sum;
}

// Planes are taken in the order in which they lie, into a band of lines that stays in cache.
int airy_image_cpu_reduce(airy_image_worker *w, const airy_view *in, const airy_image_window *block,
                          const airy_view *out, airy_err *err) {
  int rc;
  enum { BAND_BYTES = 128 << 10 };
  const airy_image_rows *rows = airy_image_rows_of(w);
  const airy_image_points *points = airy_image_points_of(w, airy_sample_is_wide(in->type));
  const airy_box *box = &out->box;
  const int64_t *side = block->size, x = box->at[AXIS_X] * side[AXIS_X],
                length = box->size[AXIS_X] * side[AXIS_X];
  bool sums = block->how == IMAGE_SUM;
  int64_t bytes = sums ? 8 : airy_sample_bytes(in->type),
          band = airy_max(BAND_BYTES / (length * bytes), 1), pitch;
  char *lines;
  TRY(airy_image_lines_fit(w, band, length * bytes, &lines, &pitch, err));
  AIRY_EACH_ROW(*box, z, y) {
    int64_t count = airy_min(band, airy_box_end(box, AXIS_Y) - y);
    if (sums) memset(lines, 0, count * pitch);
    for (int64_t k = 0; k < side[AXIS_Z]; k++)
      for (int64_t j = 0; j < count * side[AXIS_Y]; j++) {
        const char *row = airy_view_at(in, z * side[AXIS_Z] + k, y * side[AXIS_Y] + j, x);
        char *line = lines + j / side[AXIS_Y] * pitch;
        if (sums)
          points->accumulate(in->type, row, length, (double *)line);
        else
          rows->combine(block->how, in->type, k || j % side[AXIS_Y] ? line : row, row, length,
                        line);
      }
    for (int64_t j = 0; j < count; j++) {
      char *line = lines + j * pitch, *row = airy_view_row(out, z, y + j);
      if (sums)
        for (int64_t i = 0; i < box->size[AXIS_X]; i++)
          ((double *)line)[i] =
              add_up((double *)line + i * side[AXIS_X], side[AXIS_X]) / block->divisor;
      else // extremes are taken along all of x or not at all
        for (int64_t left = side[AXIS_X]; left > 1; left -= left / 2)
          rows->combine(block->how, in->type, line, line + (left - left / 2) * bytes, left / 2,
                        line);
      airy_image_row_convert(w, sums ? AIRY_F64 : in->type, line, box->size[AXIS_X], out->type,
                             row);
    }
    y += count - 1;
  }
done:
  return rc;
}
