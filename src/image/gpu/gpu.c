// The GPU's table of kernels: launches of gpu/kernels/image.
#include <stdlib.h>
#include <string.h>

#include "image/kernels.h"

extern const airy_gpu_program airy_image_program;

enum {
  POINT,
  FILTER,
  ALONG_ROWS,
  ACROSS_ROWS,
  MEDIAN_1X3,
  MEDIAN_1X5,
  MEDIAN_3X3,
  RESAMPLE,
  DESKEW,
  REDUCE,
  ENVELOPE,
  MULTIPLY,
  RANGE,
  COUNT,
  PARTS,
  KERNELS
};
enum { MOST_HISTOGRAM_ITEMS = 1 << 16 }; // each takes many voxels
enum { PARENTS = 1, OF_ROOT, LIST };     // spares

struct airy_image_device {
  airy_kernel kernels[KERNELS][2]; // by precision, each found when first needed
  airy_buf table;
  int64_t table_bytes;
};

static int equip(airy_image_worker *w, airy_err *err) {
  int rc;
  ALLOC(&w->worker->pool, w->device, 1);
done:
  return rc;
}

static image_view describe(const airy_view *view) {
  image_view shared = {.first = (int64_t)view->buf.offset / airy_sample_bytes(view->type),
                       .type = view->type};
  memcpy(shared.at, view->box.at, sizeof shared.at);
  memcpy(shared.size, view->box.size, sizeof shared.size);
  memcpy(shared.stride, view->stride, sizeof shared.stride);
  return shared;
}

#define VIEW(view)                                                      \
  {.buf = &(airy_buf){(view)->buf.handle}}, {                           \
    .value = (image_view[]){describe(view)}, .size = sizeof(image_view) \
  }
#define NUMBER(number) \
  { .value = &(double){number}, .size = sizeof(double) }

static bool is_wide(const airy_view *a, const airy_view *b) {
  return airy_sample_is_wide(a->type) || airy_sample_is_wide(b->type);
}

static int find(airy_image_worker *w, int which, bool wide, const airy_kernel **found,
                airy_err *err) {
  static const char *const names[] = {
      [POINT] = "image_point",           [FILTER] = "image_filter",
      [RESAMPLE] = "image_resample",     [DESKEW] = "image_deskew",
      [REDUCE] = "image_reduce",         [ENVELOPE] = "image_envelope",
      [MULTIPLY] = "image_multiply",     [RANGE] = "image_range",
      [COUNT] = "image_count",           [PARTS] = "image_parts",
      [ALONG_ROWS] = "image_along_rows", [ACROSS_ROWS] = "image_across_rows",
      [MEDIAN_1X3] = "image_median_1x3", [MEDIAN_1X5] = "image_median_1x5",
      [MEDIAN_3X3] = "image_median_3x3"};
  airy_kernel *kernel = &w->device->kernels[which][wide];
  *found = kernel;
  return kernel->handle
             ? AIRY_OK
             : airy_gpu_kernel(w->worker->stream, &airy_image_program,
                               wide ? AIRY_DOUBLE : AIRY_SINGLE, names[which], kernel, err);
}

static int launch(airy_image_worker *w, int which, bool wide, int64_t items, const airy_arg *args,
                  airy_err *err) {
  const airy_kernel *kernel;
  int rc = find(w, which, wide, &kernel, err);
  return rc ? rc
            : airy_gpu_launch(w->worker->stream, kernel, (airy_grid){{(size_t)items, 1, 1}}, args,
                              err);
}

static int fit_table(airy_image_worker *w, int64_t bytes, airy_err *err) {
  struct airy_image_device *device = w->device;
  if (device->table_bytes && bytes <= device->table_bytes) return AIRY_OK;
  device->table_bytes = airy_max(airy_max(bytes, 4096), 2 * device->table_bytes);
  return airy_gpu_alloc(w->worker->stream, device->table_bytes, &device->table, err);
}

static int bring_back(airy_image_worker *w, airy_buf from, int64_t bytes, airy_buffer *room,
                      airy_err *err) {
  int rc = airy_buffer_fit(room, bytes, err);
  if (!rc) rc = airy_gpu_download(w->worker->stream, room->at, from, bytes, err);
  room->used = bytes;
  return rc ? rc : airy_stream_sync(w->worker->stream, err);
}

static int64_t voxels(const airy_view *view) { return airy_voxels(view->box.size); }

static int64_t span_items(const airy_view *view) {
  const int64_t *size = view->box.size;
  return size[AXIS_Z] * size[AXIS_Y] * airy_div_up(size[AXIS_X], IMAGE_SPAN) * IMAGE_LANES;
}

// Makes one row of views that are packed and have the same box, as short rows leave items idle.
static void join_rows(airy_view *views, int count) {
  const airy_box box = views->box;
  if (voxels(views) > AIRY_LONGEST_AXIS) return;
  for (int i = 0; i < count; i++)
    if (!airy_view_is_packed(&views[i]) || memcmp(&views[i].box, &box, sizeof box) != 0) return;
  for (int i = 0; i < count; i++) views[i].box = (airy_box){.size = {1, 1, airy_voxels(box.size)}};
}

static int point(airy_image_worker *w, const airy_view *in, const airy_view *other,
                 airy_image_formula formula, const airy_view *out, airy_err *err) {
  airy_view views[] = {*in, *out, other ? *other : (airy_view){.buf = in->buf, .type = in->type}};
  join_rows(views, other ? 3 : 2);
  return launch(w, POINT, is_wide(in, out) || is_wide(in, &views[2]), span_items(&views[1]),
                AIRY_ARGS(VIEW(&views[0]), VIEW(&views[2]), AIRY_INDEX(formula.how),
                          NUMBER(formula.b), NUMBER(formula.c), VIEW(&views[1])),
                err);
}

static int64_t cells_of(const image_window *shape) {
  int64_t cells = 1;
  for (int a = 0; a < 3; a++) cells *= shape->brick[a] + shape->chunk[a] - 1;
  return cells;
}

// A brick is 32 voxels wide, for whole cache lines, and grows where that saves the most halo. Both
// it and the chunks follow from the window alone, so that the order of a sum is the same in any
// tile.
static void shape_bricks(image_window *shape, int64_t voxels_of_brick) {
  int64_t *brick = shape->brick, *chunk = shape->chunk;
  brick[AXIS_Z] = brick[AXIS_Y] = 1;
  brick[AXIS_X] = airy_min(32, voxels_of_brick);
  while (airy_voxels(brick) < voxels_of_brick) {
    int best = AXIS_Y;
    for (int a = 0; a < 3; a++)
      if ((shape->size[a] - 1) * brick[best] > (shape->size[best] - 1) * brick[a]) best = a;
    brick[best] *= 2;
  }
  memcpy(chunk, shape->size, sizeof shape->chunk);
  while (cells_of(shape) > IMAGE_CELLS) {
    int most = AXIS_Z;
    for (int a = 1; a < 3; a++)
      if ((chunk[a] - 1) * brick[most] > (chunk[most] - 1) * brick[a]) most = a;
    chunk[most] = airy_div_up(chunk[most], 2);
  }
}

// The one axis along which a window reaches, or -1.
static int only_axis(const airy_image_window *window) {
  if (window->reach || window->how == IMAGE_MEDIAN) return -1;
  for (int a = 0; a < 3; a++)
    if (window->size[a] == airy_voxels(window->size)) return a;
  return -1;
}

// The kernel that is made for a window, or else FILTER.
static int kernel_for(const airy_image_window *window) {
  const int64_t *size = window->size;
  int axis = only_axis(window);
  if (axis >= 0) return axis == AXIS_X ? ALONG_ROWS : ACROSS_ROWS;
  if (window->how != IMAGE_MEDIAN || window->reach || size[AXIS_Y] != size[AXIS_X]) return FILTER;
  if (size[AXIS_X] == 3 && size[AXIS_Z] <= 3) return size[AXIS_Z] == 1 ? MEDIAN_1X3 : MEDIAN_3X3;
  return size[AXIS_X] == 5 && size[AXIS_Z] == 1 ? MEDIAN_1X5 : FILTER;
}

double airy_image_gpu_window_instructions(const airy_image_window *window, airy_sample type) {
  double taps = (double)window->taps;
  if (only_axis(window) >= 0) return 70 + 2.5 * taps;
  if (kernel_for(window) != FILTER) return 20 * taps;
  return 500 + 20 * taps * (window->how == IMAGE_MEDIAN ? image_bits(type) : 1);
}

// A pass repeats the input's edge only along its own axis.
static bool covers_across(const airy_view *in, const airy_view *out, int axis) {
  for (int a = 0; a < 3; a++)
    if (a != axis &&
        (in->box.at[a] > out->box.at[a] || airy_box_end(&in->box, a) < airy_box_end(&out->box, a)))
      return false;
  return true;
}

static int run_pass(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                    const airy_view *out, airy_err *err) {
  static const int orders[3][3] = {[AXIS_Z] = {AXIS_Z, AXIS_X, AXIS_Y},
                                   [AXIS_Y] = {AXIS_Y, AXIS_X, AXIS_Z},
                                   [AXIS_X] = {AXIS_X, AXIS_Y, AXIS_Z}};
  int axis = only_axis(window);
  image_pass p = {.in_first = describe(in).first,
                  .in_length = in->box.size[axis],
                  .in_type = in->type,
                  .out_first = describe(out).first,
                  .out_type = out->type,
                  .how = window->how,
                  .taps = window->size[axis],
                  .shift = out->box.at[axis] - in->box.at[axis] - window->before[axis],
                  .divisor = window->divisor};
  for (int i = 0; i < 3; i++) {
    int a = orders[axis][i];
    p.size[i] = out->box.size[a];
    p.in_stride[i] = a == AXIS_X ? 1 : in->stride[a];
    p.out_stride[i] = a == AXIS_X ? 1 : out->stride[a];
    if (i) p.in_first += (out->box.at[a] - in->box.at[a]) * p.in_stride[i];
  }
  bool along_rows = axis == AXIS_X;
  p.groups[0] =
      airy_div_up(out->box.size[AXIS_X], along_rows ? IMAGE_LANES * IMAGE_OWN : IMAGE_LANES);
  p.groups[1] = along_rows ? airy_div_up(p.size[1], IMAGE_TEAMS)
                           : airy_div_up(p.size[0], (int64_t)IMAGE_TEAMS * IMAGE_OWN);
  return launch(w, kernel_for(window), is_wide(in, out),
                p.groups[0] * p.groups[1] * p.size[2] * MOST_GROUP,
                AIRY_ARGS({.buf = &(airy_buf){in->buf.handle}}, AIRY_VALUE(p),
                          AIRY_BUF(w->device->table), {.buf = &(airy_buf){out->buf.handle}}),
                err);
}

static int window(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                  const airy_view *out, airy_err *err) {
  int rc;
  const airy_kernel *kernel;
  const void *table = window->weights ? window->weights : window->reach;
  image_window shape = {.how = window->how, .has_table = table != NULL, .taps = window->taps};
  memcpy(shape.size, window->size, sizeof shape.size);
  memcpy(shape.before, window->before, sizeof shape.before);
  int64_t bytes = window->weights ? airy_sample_bytes(out->type) * airy_voxels(shape.size)
                  : table         ? 4 * shape.size[AXIS_Z] * shape.size[AXIS_Y]
                                  : 0;
  const int64_t *size = out->box.size;
  int which = kernel_for(window), axis = only_axis(window);
  if (axis < 0 && which != FILTER)
    return launch(w, which, is_wide(in, out),
                  size[AXIS_Z] * airy_div_up(size[AXIS_Y], IMAGE_WALK) * size[AXIS_X],
                  AIRY_ARGS(VIEW(in), VIEW(out)), err);
  TRY(fit_table(w, bytes, err));
  TRY(airy_gpu_upload(w->worker->stream, w->device->table, table, bytes, err));
  TRY(find(w, which, is_wide(in, out), &kernel, err));
  if (axis >= 0 && kernel->group == MOST_GROUP && covers_across(in, out, axis))
    return run_pass(w, in, window, out, err);
  TRY(find(w, FILTER, is_wide(in, out), &kernel, err));
  shape_bricks(&shape, (int64_t)kernel->group * IMAGE_PER_ITEM);
  rc = launch(w, FILTER, is_wide(in, out),
              airy_tiles_count(out->box.size, shape.brick) * (int64_t)kernel->group,
              AIRY_ARGS(VIEW(in), AIRY_VALUE(shape), AIRY_BUF(w->device->table),
                        NUMBER(window->divisor), VIEW(out)),
              err);
done:
  return rc;
}

static int resample(airy_image_worker *w, const airy_view *in, const image_map *map,
                    const airy_view *out, airy_err *err) {
  return launch(w, map->slide_axis ? DESKEW : RESAMPLE, is_wide(in, out), voxels(out),
                AIRY_ARGS(VIEW(in), AIRY_VALUE(*map), VIEW(out)), err);
}

static int reduce(airy_image_worker *w, const airy_view *in, const airy_image_window *block,
                  const airy_view *out, airy_err *err) {
  image_window shape = {.size = {block->size[0], block->size[1], block->size[2]},
                        .how = block->how};
  return launch(w, REDUCE, is_wide(in, out), voxels(out),
                AIRY_ARGS(VIEW(in), AIRY_VALUE(shape), NUMBER(block->divisor), VIEW(out)), err);
}

static int envelope(airy_image_worker *w, const airy_view *in, const airy_image_envelope *e,
                    const airy_view *out, airy_err *err) {
  return launch(w, ENVELOPE, is_wide(in, out), voxels(out),
                AIRY_ARGS(VIEW(in), AIRY_INDEX(e->axis), NUMBER(e->voxel_um),
                          AIRY_INDEX(e->from_mask), AIRY_INDEX(e->takes_root), VIEW(out)),
                err);
}

static int multiply(airy_image_worker *w, const airy_view *a, airy_buf b, int64_t count,
                    double scale, airy_err *err) {
  return launch(w, MULTIPLY, is_wide(a, a), count,
                AIRY_ARGS(AIRY_BUF(a->buf), AIRY_BUF(b), AIRY_INDEX(count), NUMBER(scale)), err);
}

static int64_t histogram_items(const airy_view *in) {
  return airy_round_up(airy_clamp(span_items(in), 1, MOST_HISTOGRAM_ITEMS), AIRY_GROUP);
}

static int range(airy_image_worker *w, const airy_view *in, double *low_high, airy_err *err) {
  int rc;
  airy_view all = *in;
  join_rows(&all, 1);
  int64_t items = histogram_items(&all);
  TRY(fit_table(w, 16 * items, err));
  TRY(launch(w, RANGE, is_wide(in, in), items,
             AIRY_ARGS(VIEW(&all), AIRY_INDEX(span_items(&all)), AIRY_BUF(w->device->table)), err));
  TRY(bring_back(w, w->device->table, 16 * items, &w->table, err));
  const double *ranges = (const double *)w->table.at;
  low_high[0] = INFINITY;
  low_high[1] = -INFINITY;
  for (int64_t i = 0; i < items; i++) {
    low_high[0] = fmin(low_high[0], ranges[2 * i]);
    low_high[1] = fmax(low_high[1], ranges[2 * i + 1]);
  }
done:
  return rc;
}

static int count(airy_image_worker *w, const airy_view *in, const airy_image_bins *bins,
                 const uint32_t **counts, airy_err *err) {
  int rc;
  airy_view all = *in;
  join_rows(&all, 1);
  TRY(fit_table(w, 4 * bins->count, err));
  TRY(airy_gpu_zero(w->worker->stream, w->device->table, 4 * bins->count, err));
  TRY(launch(w, COUNT, is_wide(in, in), histogram_items(&all),
             AIRY_ARGS(VIEW(&all), AIRY_INDEX(span_items(&all)), NUMBER(bins->low),
                       NUMBER(bins->span), AIRY_BUF(w->device->table)),
             err));
  rc = bring_back(w, w->device->table, 4 * bins->count, &w->table, err);
  *counts = (const uint32_t *)w->table.at;
done:
  return rc;
}

static int run_label_pass(airy_image_worker *w, int pass, const airy_view *view,
                          const image_rule *rule, int64_t number, airy_err *err) {
  airy_view parents = airy_image_spare(w, PARENTS, w->parts_box, AIRY_U32);
  image_view tile = describe(&parents);
  const airy_buf *spares = w->slots + AIRY_IMAGE_FIRST_SPARE;
  return launch(w, PARTS, false, pass == IMAGE_ASSIGN ? number : voxels(view),
                AIRY_ARGS(AIRY_INDEX(pass), VIEW(view), AIRY_VALUE(tile), AIRY_VALUE(*rule),
                          AIRY_BUF(spares[PARENTS]), AIRY_BUF(spares[OF_ROOT]),
                          AIRY_BUF(spares[LIST]), AIRY_INDEX(number)),
                err);
}

static int by_first(const void *a, const void *b) {
  return AIRY_ORDER(((const airy_image_part *)a)->first, ((const airy_image_part *)b)->first);
}

static int find_parts(airy_image_worker *w, const airy_view *mask, const image_rule *rule,
                      airy_err *err) {
  int rc;
  airy_buf list = w->slots[AIRY_IMAGE_FIRST_SPARE + LIST];
  w->parts_box = mask->box;
  TRY(airy_gpu_zero(w->worker->stream, list, sizeof(airy_image_part), err));
  static const int passes[] = {IMAGE_START, IMAGE_JOIN, IMAGE_TALLY, IMAGE_LIST};
  for (int i = 0; i < COUNT_OF(passes); i++) TRY(run_label_pass(w, passes[i], mask, rule, 0, err));
  TRY(bring_back(w, list, sizeof(airy_image_part), &w->parts, err));
  int64_t parts = ((airy_image_part *)w->parts.at)->first;
  TRY(bring_back(w, airy_buf_at(list, sizeof(airy_image_part)),
                 parts * (int64_t)sizeof(airy_image_part), &w->parts, err));
  qsort(w->parts.at, parts, sizeof(airy_image_part), by_first);
done:
  return rc;
}

static int list_runs(airy_image_worker *w, airy_box rows, airy_buffer *list, airy_err *err) {
  int rc;
  airy_view parents = airy_image_spare(w, PARENTS, w->parts_box, AIRY_U32),
            face = airy_view_part(&parents, rows);
  const airy_image_part *parts = (const airy_image_part *)w->parts.at;
  TRY(airy_image_on_host(w, &face, &face, err));
  AIRY_EACH_ROW(rows, z, y) {
    const uint32_t *roots = (const uint32_t *)airy_view_row(&face, z, y);
    for (int64_t x = 0; x < rows.size[AXIS_X]; x++) {
      if (roots[x] == UINT32_MAX || (x && roots[x - 1] != UINT32_MAX)) continue;
      const airy_image_part *part = bsearch(&(airy_image_part){roots[x]}, parts,
                                            w->parts.used / sizeof *parts, sizeof *parts, by_first);
      TRY(airy_buffer_append(list, &(uint32_t){(uint32_t)(part - parts)}, 4, err));
    }
  }
done:
  return rc;
}

static int paint(airy_image_worker *w, const uint32_t *values, uint32_t background,
                 const airy_view *out, airy_err *err) {
  int rc;
  airy_image_part *parts = (airy_image_part *)w->parts.at;
  int64_t count = w->parts.used / (int64_t)sizeof *parts;
  for (int64_t i = 0; i < count; i++) parts[i].weight = values[i];
  TRY(airy_gpu_upload(w->worker->stream, w->slots[AIRY_IMAGE_FIRST_SPARE + LIST], parts,
                      w->parts.used, err));
  TRY(run_label_pass(w, IMAGE_ASSIGN, out, &(image_rule){{0}}, count, err));
  TRY(run_label_pass(w, IMAGE_PAINT, out, &(image_rule){{0}}, background, err));
  rc = airy_stream_sync(w->worker->stream, err); // the next tile may move the list
done:
  return rc;
}

const airy_image_kernels airy_image_gpu = {.equip = equip,
                                           .point = point,
                                           .window = window,
                                           .resample = resample,
                                           .reduce = reduce,
                                           .envelope = envelope,
                                           .multiply = multiply,
                                           .range = range,
                                           .count = count,
                                           .find_parts = find_parts,
                                           .list_runs = list_runs,
                                           .paint = paint};
