// Ops that drop or grow the objects of a label image. Both compute on the host.
#include <stdlib.h>
#include <string.h>

#include "image/cpu/rows.h"
#include "image/flow.h"

int airy_image_load_labels(const airy_image_worker *w, const airy_image_step *step,
                           const airy_view *view, int64_t z, int64_t y, uint32_t *labels,
                           airy_err *err) {
  enum { RUN = 512 };
  const int64_t count = view->box.size[AXIS_X], left = view->box.at[AXIS_X];
  airy_image_line_load(w, view, z, y, left, count, AIRY_U32, labels);
  if (airy_sample_element(view->type).kind == AIRY_UNSIGNED) return AIRY_OK;
  for (int64_t first = 0; first < count; first += RUN) {
    double values[RUN];
    int64_t length = airy_min(RUN, count - first);
    airy_image_line_load(w, view, z, y, left + first, length, AIRY_F64, values);
    for (int64_t x = 0; x < length; x++)
      if (values[x] != labels[first + x])
        return FAILURE(
            AIRY_EINPUT,
            "%s: %s meets the value %g, expected labels, which are whole and not negative",
            step->other ? step->other->path : step->pair->name, step->op.name, values[x]);
  }
  return AIRY_OK;
}

enum { KEEP, DROP, DROP_XY };
static const char *const borders[] = {
    [KEEP] = "keep", [DROP] = "drop", [DROP_XY] = "drop_xy", NULL};

typedef struct {
  int64_t min_size, max_size;
  int border;
} filter_keys;

static const airy_opt filter_options[] = {
    {"min_size", AIRY_OPT_INTEGER, offsetof(filter_keys, min_size), .preset = "0", .value = "N",
     .max = 0x1p53, .help = "labels of fewer voxels become 0"},
    {"max_size", AIRY_OPT_INTEGER, offsetof(filter_keys, max_size), .value = "N", .min = 1,
     .max = 0x1p53, .help = "labels of more voxels become 0 [no limit]"},
    {"border", AIRY_OPT_CHOICE, offsetof(filter_keys, border), .preset = "keep", .choices = borders,
     .help = "for labels on a face of the volume, or on one in y or x"},
    {0}};

typedef struct {
  int64_t label, voxels, on_border;
} extent;

typedef struct {
  airy_image_flow *flow;
  const airy_image_step *step;
  airy_image_tally extents;
  int64_t count;
} filtering;

static void merge(void *into, const void *from) {
  ((extent *)into)->voxels += ((const extent *)from)->voxels;
  ((extent *)into)->on_border |= ((const extent *)from)->on_border;
}

// An axis of length 1 has no faces.
static bool is_on_border(const airy_image_step *step, int64_t z, int64_t y, int64_t begin,
                         int64_t end) {
  int border = ((const filter_keys *)step->keys)->border;
  image_rule rule = {.size = {border == DROP ? step->in.size[AXIS_Z] : 1, step->in.size[AXIS_Y],
                              step->in.size[AXIS_X]},
                     .on_border = true};
  return border != KEEP && image_weigh_run(&rule, z, y, begin, end);
}

static int by_label(const void *label, const void *item) {
  return AIRY_ORDER(*(const uint32_t *)label, ((const extent *)item)->label);
}

static bool is_kept(const filtering *f, uint32_t label) {
  const filter_keys *keys = f->step->keys;
  const extent *e = bsearch(&label, f->extents.items.at, f->count, sizeof *e, by_label);
  return e && !e->on_border && e->voxels >= keys->min_size &&
         (!keys->max_size || e->voxels <= keys->max_size);
}

// Counts the runs of each label, or with `out` zeroes those that are dropped. Rows are whole.
static int filter_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                       const airy_view *out, airy_err *err) {
  enum { PLACES = 1024 };
  int rc;
  filtering *f = self;
  const airy_image_phase *phase = f->flow->phase;
  const airy_box core = airy_tiles_box(phase->form.size, phase->tile, tile);
  const int64_t width = core.size[AXIS_X], bytes = airy_sample_bytes(f->step->in.type);
  airy_buffer *list = &w->own[0];
  int64_t places[PLACES] = {0};
  airy_view source;
  (void)in;
  TRY(airy_image_flow_read(f->flow, w, core, &w->own[2], &source, err));
  TRY(airy_buffer_fit(&w->own[1], width * (int64_t)sizeof(uint32_t), err));
  uint32_t *labels = (uint32_t *)w->own[1].at;
  list->used = 0;
  if (out) airy_view_copy(&source, out);
  AIRY_EACH_ROW(core, z, y) {
    TRY(airy_image_load_labels(w, f->step, &source, z, y, labels, err));
    for (int64_t x = 0; x < width;) {
      int64_t begin = x;
      while (++x < width && labels[x] == labels[begin]) continue;
      if (!labels[begin]) continue;
      if (out) {
        if (!is_kept(f, labels[begin]))
          memset(airy_view_at(out, z, y, begin), 0, (x - begin) * bytes);
        continue;
      }
      extent run = {.label = labels[begin],
                    .voxels = x - begin,
                    .on_border = is_on_border(f->step, z, y, begin, x)};
      int64_t *place = &places[run.label % PLACES];
      if (*place < list->used && ((extent *)(list->at + *place))->label == run.label) {
        merge(list->at + *place, &run);
      } else {
        *place = list->used;
        TRY(airy_buffer_append(list, &run, sizeof run, err));
      }
    }
    if (list->used < PLACES * (int64_t)sizeof(extent) * 8) continue;
    TRY(airy_image_tally_add(f->flow, &f->extents, list, err));
    list->used = 0;
  }
  rc = airy_image_tally_add(f->flow, &f->extents, list, err);
done:
  return rc;
}

static int run_filter(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  int rc;
  filtering f = {
      .flow = flow,
      .step = step,
      .extents = {.item_bytes = sizeof(extent), .merge = merge, .end_key = AIRY_IMAGE_ALL_KEYS}};
  TRY(airy_image_flow_sweep(flow, filter_tile, &f, false, err));
  TRY(airy_image_tally_finish(flow, &f.extents, &f.count, err));
  NEED(f.extents.end_key == AIRY_IMAGE_ALL_KEYS, AIRY_EINPUT,
       "%s: the list of filter_labels outgrows the %s that are left for it; give more --memory",
       step->pair->name, airy_text_bytes(flow->job->list_bytes).text);
  rc = airy_image_flow_sweep(flow, filter_tile, &f, true, err);
done:
  airy_buffer_free(&f.extents.items);
  return rc;
}

static AIRY_IMAGE_BIND(bind_filter) {
  const filter_keys *keys = step->keys;
  step->paints = true;
  step->halo_ns = 1.5;
  step->host_bytes = (int)airy_sample_bytes(step->in.type);
  if (!keys->max_size || keys->min_size <= keys->max_size) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "min_size is above max_size, which would leave no label");
}

typedef struct {
  const char *text;
  double um;
  bool has_unit;
} length_key;

typedef struct {
  length_key distance;
} expand_keys;

static bool parse_length(const char *text, void *field) {
  length_key *key = field;
  key->has_unit = !airy_text_number(text, &key->um);
  return (!key->has_unit || airy_text_quantity(text, airy_micron_units, &key->um)) &&
         key->um >= 0 && isfinite(key->um);
}

static const airy_opt_parser length_parser = {.parse = parse_length, .expected = "a length in um"};

static const airy_opt expand_options[] = {
    {"distance", AIRY_OPT_PARSED, offsetof(expand_keys, distance), .value = "UM",
     .parser = &length_parser, .required = true, .help = "the farthest that a label spreads"},
    {0}};

// Squared lengths are whole numbers of a decimal unit, so that sums are exact and ties are ties.
// The distance itself has seven digits in that unit.
static double square_in_units(const airy_image_step *step, double um) {
  double longest_um =
      fmax(((const expand_keys *)step->keys)->distance.um, step->in.voxel_um[AXIS_X]);
  double length = um * pow(10, floor(7.5 - log10(longest_um)));
  return rint(fmin(length * length, 1e300));
}

// The nearest label so far, for each voxel of a box.
typedef struct {
  airy_view squares, labels;
} nearest;

static int make_nearest(airy_buffer *room, airy_box box, nearest *n, airy_err *err) {
  int64_t voxels = airy_voxels(box.size);
  int rc = airy_buffer_fit(room, voxels * (int64_t)(sizeof(double) + sizeof(uint32_t)), err);
  if (rc) return rc;
  n->squares = airy_view_packed((airy_buf){room->at}, box, AIRY_F64);
  n->labels = airy_view_packed((airy_buf){room->at + voxels * sizeof(double)}, box, AIRY_U32);
  return AIRY_OK;
}

static void spread_row(const airy_image_step *step, int axis, const nearest *from, int64_t z,
                       int64_t y, const nearest *to) {
  const airy_box *source = &from->labels.box;
  const int64_t left = to->labels.box.at[AXIS_X], width = to->labels.box.size[AXIS_X];
  const double unit = square_in_units(step, step->in.voxel_um[axis]);
  const double most =
      square_in_units(step, ((const expand_keys *)step->keys)->distance.um) * (1 + 1e-9);
  double *squares = (double *)airy_view_row(&to->squares, z, y);
  uint32_t *labels = (uint32_t *)airy_view_row(&to->labels, z, y);
  for (int64_t x = 0; x < width; x++) {
    squares[x] = INFINITY;
    labels[x] = 0;
  }
  for (int64_t d = -step->before[axis]; d <= step->after[axis]; d++) {
    int64_t at[] = {z, y, left};
    at[axis] += d;
    int64_t first = airy_max(source->at[AXIS_X] - at[AXIS_X], 0);
    int64_t end = airy_min(airy_box_end(source, AXIS_X) - at[AXIS_X], width);
    if (first >= end || (axis != AXIS_X && airy_box_nearest(source, axis, at[axis]) != at[axis]))
      continue;
    const double *others =
        (const double *)airy_view_at(&from->squares, at[0], at[1], at[2] + first);
    const uint32_t *theirs =
        (const uint32_t *)airy_view_at(&from->labels, at[0], at[1], at[2] + first);
    const double more = unit * (double)(d * d);
    for (int64_t x = first; x < end; x++) {
      double square = others[x - first] + more;
      if (square > most || square > squares[x] ||
          (square == squares[x] && theirs[x - first] > labels[x]))
        continue;
      squares[x] = square;
      labels[x] = theirs[x - first];
    }
  }
}

// The least pair of a squared distance and a label can be found an axis at a time.
static AIRY_IMAGE_RUN(run_expand) {
  int rc;
  airy_view host;
  airy_box box = in->box;
  nearest from, to;
  TRY(airy_image_on_host(w, in, &host, err));
  TRY(make_nearest(&w->own[1], box, &to, err));
  AIRY_EACH_ROW(box, z, y) {
    uint32_t *labels = (uint32_t *)airy_view_row(&to.labels, z, y);
    double *squares = (double *)airy_view_row(&to.squares, z, y);
    TRY(airy_image_load_labels(w, step, &host, z, y, labels, err));
    for (int64_t x = 0; x < box.size[AXIS_X]; x++) squares[x] = labels[x] ? 0 : INFINITY;
  }
  for (int axis = 0; axis < 3; axis++) {
    from = to;
    box.at[axis] = out->box.at[axis];
    box.size[axis] = out->box.size[axis];
    TRY(make_nearest(&w->own[axis % 2], box, &to, err));
    AIRY_EACH_ROW(box, z, y) { spread_row(step, axis, &from, z, y, &to); }
  }
  TRY(airy_buffer_fit(&w->own[1], airy_voxels(box.size) * airy_sample_bytes(out->type), err));
  host = airy_view_packed((airy_buf){w->own[1].at}, box, out->type);
  AIRY_EACH_ROW(box, z, y) {
    airy_image_row_convert(w, AIRY_U32, airy_view_row(&to.labels, z, y), box.size[AXIS_X],
                           out->type, airy_view_row(&host, z, y));
  }
  TRY(airy_image_upload(w, &host, airy_image_spare(w, 0, box, out->type).buf, &host, err));
  rc = airy_image_copy(w, &host, out, err);
done:
  return rc;
}

static AIRY_IMAGE_BIND(bind_expand) {
  const length_key *distance = &((const expand_keys *)step->keys)->distance;
  step->spares = 1;
  step->host_bytes = 2 * (sizeof(double) + sizeof(uint32_t));
  for (int a = 0; a < 3; a++) {
    double reach =
        fmin(distance->um / step->in.voxel_um[a] * (1 + 1e-9), (double)step->in.size[a] - 1);
    step->before[a] = step->after[a] = (int64_t)reach;
    step->halo_ns += 1 + 2 * reach;
  }
  return distance->has_unit ? airy_form_check_um(&step->in, NULL, "a size in um", err)
                            : airy_form_check_one_unit(&step->in, "a distance", err);
}

const airy_image_op airy_image_relabel_ops[] = {
    {.name = "filter_labels",
     .summary = "the labels, less those of the wrong size or on the border; numbers and type stay",
     AIRY_IMAGE_KEYS(filter_options, filter_keys),
     .bind = bind_filter,
     .run_whole = run_filter,
     .stage = AIRY_IMAGE_STAGE_LABEL},
    {.name = "expand_labels",
     .summary = "each 0 takes the nearest label within a distance, or the lowest of the nearest",
     AIRY_IMAGE_KEYS(expand_options, expand_keys),
     .bind = bind_expand,
     .run = run_expand,
     .stage = AIRY_IMAGE_STAGE_LABEL},
    {0}};
