// Separable windows on the CPU, in one pass. For a few planes at a time, the pass along z fills a
// ring of rows straight from the input. Blocks of those go along y into padded lines, and from
// there along x into the result.
#include <string.h>

#include "image/cpu/rows.h"

enum { ROWS = AIRY_IMAGE_FOLD_ROWS, MOST_PLANES = 8 * ROWS, BAND = 64, STRIP_BYTES = 4096 };

typedef struct {
  const airy_image_worker *w;
  const airy_view *in, *out;
  const airy_image_window *windows;
  int64_t bytes;       // of a result
  int64_t x, count;    // the strip of the result
  int64_t left, width; // and that of the input
  int64_t depth, ring_pitch, pitch;
  char *ring, *panel, *spare; // [plane][depth], [ROWS] and one line
  const char **sources;
  char **stage;
} stream;

// Windows that overlap share their middle, and grow from it to either side (van Herk 1992). Lines
// are joined in their order, so that the same one wins between 0 and -0 in any block.
static void take_extremes(const stream *s, const airy_image_window *window,
                          const char *const *sources, int64_t rows, char *const *out) {
  const int64_t taps = window->taps;
#define JOIN(a, b, to) \
  airy_image_rows_of(s->w)->combine(window->how, s->in->type, a, b, s->width, to)
  for (int64_t first = 0; first < rows; first += taps - 1) {
    const char *const *lines = sources + first;
    int64_t last = airy_min(taps - 1, rows - first) - 1;
    char *const *to = out + first;
    JOIN(lines[last], lines[last + 1], to[last]);
    for (int64_t k = last + 2; k < taps; k++)
      if (lines[k] != lines[k - 1]) JOIN(to[last], lines[k], to[last]);
    for (int64_t i = last - 1; i >= 0; i--) JOIN(lines[i], to[i + 1], to[i]);
    for (int64_t i = 1; i <= last; i++) {
      if (i > 1) JOIN(i > 2 ? s->spare : lines[taps], lines[taps + i - 1], s->spare);
      JOIN(to[i], i > 1 ? s->spare : lines[taps], to[i]);
    }
  }
}

// Blocks of sums are laid from the volume's start, so that their bits are the same in any tile.
static int64_t rows_before(const stream *s, int axis, int64_t at) {
  return s->windows[axis].how == IMAGE_SUM && s->windows[axis].taps > 1 ? at % ROWS : 0;
}

// From the lines that a block spans, to so many of its rows from `at` on.
static void cross(const stream *s, int axis, bool from_input, const char *const *lines, int64_t at,
                  int64_t rows, char *const *out) {
  const airy_image_window *window = &s->windows[axis];
  airy_sample to = s->out->type, from = from_input ? s->in->type : to;
  if (window->taps <= 1) {
    for (int64_t i = 0; i < rows; i++)
      airy_image_row_convert(s->w, from, lines[i], s->width, to, out[i]);
  } else if (image_adds(window->how)) {
    char *all[ROWS];
    for (int64_t i = 0, k = -rows_before(s, axis, at); i < ROWS; i++, k++)
      all[i] = k >= 0 && k < rows ? out[k] : s->spare;
    airy_image_sums_of(s->w, to)->fold(from, lines, window, s->width, from_input ? s->stage : NULL,
                                       all);
  } else {
    take_extremes(s, window, lines, rows, out);
  }
}

static void fill_ring(const stream *s, int64_t z, int64_t planes, int64_t y, int64_t end) {
  const int64_t radius = s->windows[AXIS_Z].before[AXIS_Z], skipped = rows_before(s, AXIS_Z, z);
  const int64_t lines = 2 * radius + airy_round_up(skipped + planes, ROWS);
  const int64_t step = s->in->stride[AXIS_Y] * airy_sample_bytes(s->in->type);
  for (int64_t k = 0; k < lines; k++)
    s->sources[k] = airy_view_at(
        s->in, airy_box_nearest(&s->in->box, AXIS_Z, z - skipped - radius + k), y, s->left);
  for (; y < end; y++) {
    char *out[MOST_PLANES] = {0}, *row = s->ring + y % s->depth * s->ring_pitch;
    for (int64_t i = 0; i < planes; i++) out[i] = row + i * s->depth * s->ring_pitch;
    for (int64_t block = 0; block < skipped + planes; block += ROWS) {
      int64_t first = airy_max(block - skipped, 0),
              count = airy_min(block + ROWS - skipped, planes) - first;
      cross(s, AXIS_Z, true, s->sources + block, z + first, count, out + first);
    }
    for (int64_t k = 0; k < lines; k++) s->sources[k] += step;
  }
}

static void run_along(const stream *s, char *line, char *out) {
  const airy_image_window *window = &s->windows[AXIS_X];
  airy_sample type = s->out->type;
  if (window->how == IMAGE_WEIGH) {
    airy_image_sums_of(s->w, type)->weigh_along(line, window->weights, window->taps, s->count, out);
    return;
  }
  int64_t apart = airy_image_lines_double_up(s->w, window->how, type, line, s->count, window->taps,
                                             1, s->spare);
  if (window->how == IMAGE_SUM)
    airy_image_line_finish(s->w, window, type, s->spare, s->count, out);
  else
    airy_image_rows_of(s->w)->combine(window->how, type, line, line + apart, s->count, out);
}

// `ring` is the plane's, or NULL if there is no pass along z.
static void finish_block(const stream *s, const char *ring, int64_t z, int64_t y, int64_t rows) {
  const airy_image_window *along = &s->windows[AXIS_X];
  const int64_t radius = s->windows[AXIS_Y].before[AXIS_Y];
  const int64_t lead = along->before[AXIS_X] - (s->x - s->left), offset = -lead * s->bytes & 63;
  const int64_t skipped = rows_before(s, AXIS_Y, y);
  const bool direct = along->taps <= 1 && !along->weights;
  for (int64_t k = 0, last = -1, place = 0; k < 2 * radius + ROWS; k++) {
    int64_t row = airy_box_nearest(&s->in->box, AXIS_Y,
                                   y - radius + airy_clamp(k - skipped, 0, rows - 1 + 2 * radius));
    place = !k ? row % s->depth : row == last ? place : place + 1 < s->depth ? place + 1 : 0;
    s->sources[k] = ring ? ring + place * s->ring_pitch : airy_view_at(s->in, z, row, s->left);
    last = row;
  }
  char *out[ROWS] = {0};
  for (int64_t i = 0; i < rows; i++)
    out[i] = direct ? airy_view_at(s->out, z, y + i, s->x)
                    : s->panel + i * s->pitch + offset + lead * s->bytes;
  cross(s, AXIS_Y, !ring, s->sources, y, rows, out);
  if (direct) return;
  for (int64_t i = 0; i < rows; i++) {
    char *line = s->panel + i * s->pitch + offset;
    airy_image_line_pad(s->out->type, lead, s->width, s->count + along->taps - 1 - lead - s->width,
                        line);
    run_along(s, line, airy_view_at(s->out, z, y + i, s->x));
  }
}

static void run_planes(const stream *s, int64_t z, int64_t planes) {
  const airy_box *box = &s->out->box;
  const int64_t radius = s->windows[AXIS_Y].before[AXIS_Y], bottom = airy_box_end(box, AXIS_Y);
  int64_t filled = airy_box_nearest(&s->in->box, AXIS_Y, box->at[AXIS_Y] - radius);
  for (int64_t top = box->at[AXIS_Y]; top < bottom; top += BAND) {
    int64_t end = airy_min(top + BAND, bottom),
            needed = airy_box_nearest(&s->in->box, AXIS_Y, end - 1 + radius) + 1;
    if (s->ring && filled < needed) fill_ring(s, z, planes, filled, needed);
    filled = needed;
    for (int64_t i = 0; i < planes; i++)
      for (int64_t y = top, rows; y < end; y += rows) {
        rows = airy_min(ROWS - rows_before(s, AXIS_Y, y), end - y);
        finish_block(s, s->ring ? s->ring + i * s->depth * s->ring_pitch : NULL, z + i, y, rows);
      }
  }
}

int airy_image_cpu_separable(airy_image_worker *w, const airy_view *in,
                             const airy_image_window *windows, const airy_view *out,
                             airy_err *err) {
  int rc;
  const airy_box *box = &out->box;
  stream s = {
      .w = w, .in = in, .out = out, .windows = windows, .bytes = airy_sample_bytes(out->type)};
  const int64_t before = windows[AXIS_X].before[AXIS_X],
                halo = airy_max(windows[AXIS_X].taps - 1, 0);
  const int64_t strips = 1 + (box->size[AXIS_X] - 1) / (STRIP_BYTES / s.bytes + 8 * halo);
  const int64_t strip = airy_round_up((box->size[AXIS_X] - 1) / strips + 1, AIRY_IMAGE_LONG_ROW);
  // The deeper the window, the more planes share each row that is fetched.
  const int64_t group = airy_min(airy_round_up(windows[AXIS_Z].taps / 2, ROWS), MOST_PLANES),
                planes = airy_min(group, box->size[AXIS_Z]);
  const int64_t lines = airy_max(windows[AXIS_Z].taps + group, windows[AXIS_Y].taps + ROWS),
                stage_pitch = AIRY_IMAGE_STAGE_BYTES + 64;
  s.depth = airy_min(BAND + airy_max(windows[AXIS_Y].taps, 1) - 1, in->box.size[AXIS_Y]);
  s.pitch = airy_round_up((strip + halo) * s.bytes + 128, 64) | 64;
  // Short rows are packed, so that the ring fits the spares that the plan allows for.
  s.ring_pitch = airy_min(strip + halo, in->box.size[AXIS_X]) * s.bytes;
  if (s.ring_pitch > 128) s.ring_pitch = airy_round_up(s.ring_pitch, 64) | 64;
  TRY(airy_image_lines_fit(w, 1, (ROWS + 1) * s.pitch + planes * s.depth * s.ring_pitch, &s.panel,
                           &(int64_t){0}, err));
  TRY(airy_buffer_fit(&w->table, lines * (2 * (int64_t)sizeof(char *) + stage_pitch) + 64, err));
  s.spare = s.panel + ROWS * s.pitch;
  s.ring = planes ? s.spare + s.pitch : NULL;
  s.sources = (const char **)w->table.at;
  s.stage = (char **)w->table.at + lines;
  char *stage = (char *)(s.stage + lines);
  for (int64_t k = 0; k < lines; k++) s.stage[k] = stage + -(uintptr_t)stage % 64 + k * stage_pitch;
  for (s.x = box->at[AXIS_X]; s.x < airy_box_end(box, AXIS_X); s.x += strip) {
    s.count = airy_min(strip, airy_box_end(box, AXIS_X) - s.x);
    s.left = airy_box_nearest(&in->box, AXIS_X, s.x - before);
    s.width = airy_box_nearest(&in->box, AXIS_X, s.x + s.count - 1 + halo - before) + 1 - s.left;
    for (int64_t z = box->at[AXIS_Z], count; z < airy_box_end(box, AXIS_Z); z += count) {
      count =
          airy_min(planes ? group - rows_before(&s, AXIS_Z, z) : 1, airy_box_end(box, AXIS_Z) - z);
      if (!airy_worker_abandoned(w->worker)) run_planes(&s, z, count);
    }
  }
done:
  return rc;
}
