// Sizes, centroids and intensities of labelled objects. All sums are of integers, so that their
// order, and with it tiles, threads and ranks, cannot matter. If the objects do not all fit in
// memory, each sweep takes the next range of labels.
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "image/flow.h"
#include "image/moments.h"
#include "io/array/element.h"
#include "num/finite.h"

typedef struct {
  int64_t label, voxels;
  double min, max;
  airy_wide_sum places[3], sum; // twice the indices, and the intensities times `scale`
} object;

typedef struct {
  object object;
  airy_image_moments moments;
} full_object;

typedef struct {
  airy_image_flow *flow;
  const airy_image_step *step;
  airy_sample intensity_type;
  double scale;        // 0 in the sweep that finds `largest`
  double largest;      // in size, of the objects' intensities
  int64_t first_label; // of this sweep
  airy_image_tally objects;
} measuring;

static void merge(void *into, const void *from) {
  object *a = into;
  const object *b = from;
  a->voxels += b->voxels;
  a->sum += b->sum;
  a->min = b->min < a->min ? b->min : a->min;
  a->max = b->max > a->max ? b->max : a->max;
  for (int axis = 0; axis < 3; axis++) a->places[axis] += b->places[axis];
}

static void merge_fully(void *into, const void *from) {
  merge(into, from);
  airy_image_moments_add(&((full_object *)into)->moments, &((const full_object *)from)->moments);
}

// Floats keep 46 bits for the further columns, so that their squares add up too.
static double moment_scale(const measuring *m) {
  return image_is_float(m->intensity_type) ? m->scale / 0x1p16 : 1;
}

// Objects are looked up by their labels' low bits. One that loses its place is listed again.
enum { PLACES = 4096 };

enum { MOST_WORKER_BYTES = 256 << 10, ROWS_AT_ONCE = 4096 };

static int measure_row(const measuring *m, const double *labels, const double *values,
                       const int64_t *at, int64_t count, airy_buffer *list, int64_t *places,
                       airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t x = 0; x < count;) {
    double label = labels[x];
    int64_t begin = x;
    while (++x < count && labels[x] == label) continue;
    if (label == 0) continue;
    NEED(label > 0 && airy_is_whole(label), AIRY_EINPUT,
         "%s: measure meets the value %g, expected labels, which are whole and not negative",
         m->step->pair->name, label);
    if (label < (double)m->first_label || (int64_t)label >= m->objects.end_key) continue;
    object run = {
        .label = (int64_t)label, .voxels = x - begin, .min = values[begin], .max = values[begin]};
    const int64_t twice_middle[] = {2 * at[AXIS_Z], 2 * at[AXIS_Y], 2 * at[AXIS_X] + begin + x - 1};
    for (int a = 0; a < 3; a++) run.places[a] = (airy_wide_sum)run.voxels * twice_middle[a];
    for (int64_t i = begin; i < x; i++) {
      run.min = values[i] < run.min ? values[i] : run.min;
      run.max = values[i] > run.max ? values[i] : run.max;
      run.sum += (int64_t)(values[i] * m->scale);
    }
    full_object full;
    full.object = run;
    if (m->step->all_columns)
      full.moments =
          airy_image_moments_of_run((int64_t[]){at[AXIS_Z], at[AXIS_Y], at[AXIS_X] + begin},
                                    run.voxels, values + begin, moment_scale(m));
    int64_t *place = &places[run.label % PLACES];
    if (*place < list->used && ((object *)(list->at + *place))->label == run.label) {
      m->objects.merge(list->at + *place, &full);
    } else {
      *place = list->used;
      TRY(airy_buffer_append(list, &full, m->objects.item_bytes, err));
    }
  }
done:
  return rc;
}

static double largest_labelled(const double *labels, const double *values, int64_t count) {
  double largest = 0;
  for (int64_t x = 0; x < count; x++) {
    if (labels[x] == 0 || fabs(values[x]) <= largest) continue;
    largest = isnan(values[x]) ? INFINITY : fabs(values[x]);
  }
  return largest;
}

// The moves pass a tile between two spares, as their kernels may use the first.
enum { FIRST_MOVE_SPARE = 1, SPARES_WITH_MOVES = 3 };

static int move_intensities(const measuring *m, airy_image_worker *w, airy_box box, airy_view *view,
                            airy_err *err) {
  int rc, turn = 0;
  const airy_image_step *step = m->step;
  airy_box boxes[AIRY_IMAGE_MOST_STEPS + 1];
  boxes[step->move_count] = box;
  for (int i = step->move_count - 1; i >= 0; i--)
    boxes[i] = airy_image_step_source(&step->moves[i], boxes[i + 1]);
  airy_view room = airy_image_spare(w, FIRST_MOVE_SPARE, *boxes, step->other->form.type);
  TRY(airy_image_fetch(w, airy_image_step_reader(w, m->flow, step), step->other,
                       airy_image_step_other_volume(step, m->flow), room.box, room.buf, view, err));
  for (int i = 0; i < step->move_count; i++) {
    const airy_image_step *move = &step->moves[i];
    turn = 1 - turn;
    room = airy_image_spare(w, FIRST_MOVE_SPARE + turn, boxes[i + 1], move->out.type);
    TRY(move->op.run(w, m->flow, move, view, &room, err));
    *view = room;
  }
done:
  return rc;
}

static airy_sample intensity_type(const airy_image_step *step) {
  return step->move_count ? step->moves[step->move_count - 1].out.type : step->other->form.type;
}

// Those of a box of the labels, on the host, and outside the staging memory.
static int read_intensities(const measuring *m, airy_image_worker *w, airy_box box, airy_view *view,
                            airy_err *err) {
  int rc;
  const airy_image_step *step = m->step;
  airy_sample type = intensity_type(step);
  airy_view moved;
  TRY(airy_buffer_fit(&w->own[2], airy_voxels(box.size) * airy_sample_bytes(type), err));
  if (!step->move_count)
    return airy_stack_read(airy_image_step_reader(w, m->flow, step), step->other,
                           airy_image_step_other_volume(step, m->flow), box, w->own[2].at, view,
                           err);
  TRY(move_intensities(m, w, box, &moved, err));
  TRY(airy_image_on_host(w, &moved, &moved, err));
  *view = airy_view_packed((airy_buf){w->own[2].at}, box, type);
  airy_view_copy(&moved, view);
done:
  return rc;
}

static int measure_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                        const airy_view *out, airy_err *err) {
  (void)tile;
  (void)out;
  int rc;
  measuring *m = self;
  airy_view labels, intensities;
  int64_t count = in->box.size[AXIS_X], places[PLACES] = {0};
  TRY(read_intensities(m, w, in->box, &intensities, err));
  TRY(airy_image_on_host(w, in, &labels, err));
  TRY(airy_buffer_fit(&w->own[1], count * 16, err));
  double *rows = (double *)w->own[1].at;
  double largest = 0;
  w->own->used = 0;
  AIRY_EACH_ROW(in->box, z, y) {
    airy_elements_to_doubles(airy_sample_element(labels.type), airy_view_row(&labels, z, y), count,
                             rows);
    airy_elements_to_doubles(airy_sample_element(intensities.type),
                             airy_view_row(&intensities, z, y), count, rows + count);
    if (!m->scale) {
      largest = fmax(largest, largest_labelled(rows, rows + count, count));
      continue;
    }
    TRY(measure_row(m, rows, rows + count, (int64_t[]){z, y, in->box.at[AXIS_X]}, count, w->own,
                    places, err));
    if (w->own->used < MOST_WORKER_BYTES) continue;
    TRY(airy_image_tally_add(m->flow, &m->objects, w->own, err));
    w->own->used = 0; // a stale place is past the end, or holds another label
  }
  pthread_mutex_lock(&m->flow->lock);
  m->largest = fmax(m->largest, largest);
  pthread_mutex_unlock(&m->flow->lock);
  rc = airy_image_tally_add(m->flow, &m->objects, w->own, err);
done:
  return rc;
}

static int make_row(const measuring *m, const object *o, airy_image_object *row, airy_err *err) {
  const airy_stack_pair *pair = m->step->pair;
  const double *um = m->step->in.voxel_um;
  int64_t source = airy_pair_source(pair, m->flow->volume);
  double voxels = (double)o->voxels, sum = (double)o->sum / m->scale;
  *row = (airy_image_object){.t = source / pair->input.channels,
                             .c = source % pair->input.channels,
                             .label = o->label,
                             .voxels = o->voxels,
                             .volume_um3 = voxels * um[0] * um[1] * um[2],
                             .mean = sum / voxels,
                             .min = o->min + 0.,
                             .max = o->max + 0.,
                             .sum = sum};
  for (int a = 0; a < 3; a++) row->centroid_um[a] = (double)o->places[a] / (2 * voxels) * um[a];
  if (isfinite(sum) && isfinite(row->volume_um3) &&
      airy_doubles_within(row->centroid_um, 3, DBL_MAX))
    return AIRY_OK;
  return FAILURE(AIRY_ERUN, "%s: the sum, volume or centroid of label %" PRId64 " overflows",
                 pair->name, o->label);
}

// This sweep's objects. A volume with none still gets its one piece.
static int keep(const measuring *m, int64_t count, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_image_object *rows;
  const airy_image_flow *flow = m->flow;
  airy_image_shape *shapes = NULL;
  if (m->step->all_columns) ALLOC(&pool, shapes, airy_min(count, ROWS_AT_ONCE));
  ALLOC(&pool, rows, airy_min(count, ROWS_AT_ONCE));
  for (int64_t first = 0; first < airy_max(count, 1); first += ROWS_AT_ONCE) {
    airy_image_table_piece piece = {
        .table = m->step->table_number,
        .volume = flow->chain_plan->first_volume + flow->volume,
        .objects = rows,
        .shapes = shapes,
        .count = airy_min(count - first, ROWS_AT_ONCE),
        .first = !first && !m->first_label,
        .last = first + ROWS_AT_ONCE >= count && m->objects.end_key == AIRY_IMAGE_ALL_KEYS};
    for (int64_t i = 0; i < piece.count; i++) {
      const void *item = m->objects.items.at + (first + i) * m->objects.item_bytes;
      TRY(make_row(m, item, &rows[i], err));
      if (shapes)
        shapes[i] = airy_image_moments_shape(&((const full_object *)item)->moments, rows[i].voxels,
                                             moment_scale(m), &m->step->in);
    }
    if (flow->job->keep) TRY(flow->job->keep(flow->job, &piece, err));
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// Collective. Floats take a first sweep, for the scale that gives the largest of them 62 bits.
static int find_scale(measuring *m, airy_err *err) {
  int exponent, rc = airy_image_flow_sweep(m->flow, measure_tile, m, false, err);
  if (rc) return rc;
  airy_comm_max_reals(m->flow->comm, &m->largest, 1);
  if (isinf(m->largest))
    return FAILURE(AIRY_ERUN,
                   "%s: the intensities overflow on their way to measure; scale them down",
                   m->step->pair->name);
  frexp(fmax(m->largest, 0x1p-900), &exponent);
  m->scale = ldexp(1, 62 - exponent);
  return AIRY_OK;
}

static int run_whole(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  int rc = AIRY_OK;
  bool floats = image_is_float(intensity_type(step)), keeps = airy_comm_rank(flow->comm) == 0;
  measuring m = {.flow = flow,
                 .step = step,
                 .intensity_type = intensity_type(step),
                 .scale = floats ? 0 : 1,
                 .objects = {.item_bytes = step->all_columns ? sizeof(full_object) : sizeof(object),
                             .merge = step->all_columns ? merge_fully : merge}};
  if (floats) TRY(find_scale(&m, err));
  for (int64_t count; m.first_label < AIRY_IMAGE_ALL_KEYS; m.first_label = m.objects.end_key) {
    m.objects.items.used = m.objects.settled_bytes = 0;
    m.objects.end_key = AIRY_IMAGE_ALL_KEYS;
    TRY(airy_image_flow_sweep(flow, measure_tile, &m, false, err));
    TRY(airy_image_tally_finish(flow, &m.objects, &count, err));
    TRY(airy_agree(flow->comm, keeps ? keep(&m, count, err) : AIRY_OK, err));
  }
done:
  airy_buffer_free(&m.objects.items);
  return rc;
}

enum { BASIC, ALL };
static const char *const column_sets[] = {[BASIC] = "basic", [ALL] = "all", NULL};

typedef struct {
  const char *file, *intensity;
  int64_t channel;
  int columns;
} measure_keys;

static const airy_opt measure_options[] = {
    {"file", AIRY_OPT_TEXT, offsetof(measure_keys, file), .value = "FILE.csv",
     .role = AIRY_OPT_TARGET, .help = "where the table goes"},
    {"intensity", AIRY_OPT_TEXT, offsetof(measure_keys, intensity), .value = "FILE",
     .role = AIRY_OPT_FILES,
     .help = "the stack whose values are measured [the input, moved as the labels were]"},
    {"channel", AIRY_OPT_INTEGER, offsetof(measure_keys, channel), .value = "N", .max = 1e9,
     .help = "of that stack, from 0 [the labels']"},
    {"columns", AIRY_OPT_CHOICE, offsetof(measure_keys, columns), .preset = "basic",
     .choices = column_sets,
     .help = "all adds the spread of the values, their centroid, the box and the axes"},
    {0}};

static bool drops_thickness(const airy_image_step *move) {
  int lost = 0;
  for (int a = 0; a < 3; a++) lost += move->in.known[a] - move->out.known[a];
  return lost > 0;
}

// A file of intensities lies as the labels do by now, and so takes none of their moves.
static int bind_file(airy_image_step *step, airy_err *err) {
  for (int i = 0; i < step->move_count; i++)
    if (drops_thickness(&step->moves[i])) step->change = "measure gives areas after project";
  step->move_count = 0;
  return airy_image_step_check_other(step, false, err);
}

static AIRY_IMAGE_BIND(bind) {
  int rc;
  const measure_keys *keys = step->keys;
  TRY(airy_form_check_one_unit(&step->in, "a volume", err));
  if (airy_image_step_has_key(step, "channel")) step->other_channel = keys->channel;
  if (step->other)
    TRY(bind_file(step, err));
  else
    step->other = &step->pair->input;
  if (step->move_count) step->change = "measure moves the intensities as the labels have moved";
  step->spares = step->move_count ? SPARES_WITH_MOVES : 1;
  step->all_columns = keys->columns == ALL;
  step->halo_ns = 1.5;
  NEED(step->other_channel < step->other->channels, AIRY_EINPUT,
       "channel is %" PRId64 ", expected 0 to %" PRId64, keys->channel, step->other->channels - 1);
done:
  return rc;
}

const airy_image_op airy_image_measure_ops[] = {
    {.name = "measure",
     .summary = "passes labels through, and writes a table of their sizes, places and intensities",
     AIRY_IMAGE_KEYS(measure_options, measure_keys),
     .bind = bind,
     .run_whole = run_whole,
     .stage = AIRY_IMAGE_STAGE_MEASURE},
    {0}};
