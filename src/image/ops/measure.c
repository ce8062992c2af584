// Sizes, centroids and intensities of labelled objects. All sums are of integers, so that their
// order, and with it tiles, threads and ranks, cannot matter. If the objects do not all fit in
// memory, each sweep takes the next range of labels.
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "image/flow.h"
#include "io/array/element.h"
#include "num/finite.h"

__extension__ typedef __int128 wide_sum;

typedef struct {
  int64_t label, voxels;
  double min, max;
  wide_sum places[3], sum; // twice the indices, and the intensities times `scale`
} object;

typedef struct {
  airy_image_flow *flow;
  const airy_image_step *step;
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
    for (int a = 0; a < 3; a++) run.places[a] = (wide_sum)run.voxels * twice_middle[a];
    for (int64_t i = begin; i < x; i++) {
      run.min = values[i] < run.min ? values[i] : run.min;
      run.max = values[i] > run.max ? values[i] : run.max;
      run.sum += (int64_t)(values[i] * m->scale);
    }
    int64_t *place = &places[run.label % PLACES];
    if (*place < list->used && ((object *)(list->at + *place))->label == run.label) {
      merge(list->at + *place, &run);
    } else {
      *place = list->used;
      TRY(airy_buffer_append(list, &run, sizeof run, err));
    }
  }
done:
  return rc;
}

static double largest_labelled(const double *labels, const double *values, int64_t count) {
  double largest = 0;
  for (int64_t x = 0; x < count; x++)
    if (labels[x] != 0 && fabs(values[x]) > largest) largest = fabs(values[x]);
  return largest;
}

static int measure_tile(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                        const airy_view *out, airy_err *err) {
  (void)tile;
  (void)out;
  int rc;
  measuring *m = self;
  const airy_stack *other = m->step->other;
  airy_view labels, intensities;
  int64_t count = in->box.size[AXIS_X], places[PLACES] = {0};
  TRY(airy_image_on_host(w, in, &labels, err));
  TRY(airy_buffer_fit(&w->own[1], count * 16, err));
  TRY(airy_buffer_fit(&w->own[2], airy_voxels(in->box.size) * airy_sample_bytes(other->form.type),
                      err));
  TRY(airy_stack_read(airy_image_step_reader(w, m->flow, m->step), other,
                      airy_image_step_other_volume(m->step, m->flow), in->box, w->own[2].at,
                      &intensities, err));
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
  const object *objects = (const object *)m->objects.items.at;
  ALLOC(&pool, rows, airy_min(count, ROWS_AT_ONCE));
  for (int64_t first = 0; first < airy_max(count, 1); first += ROWS_AT_ONCE) {
    airy_image_table_piece piece = {
        .table = m->step->table_number,
        .volume = flow->chain_plan->first_volume + flow->volume,
        .objects = rows,
        .count = airy_min(count - first, ROWS_AT_ONCE),
        .first = !first && !m->first_label,
        .last = first + ROWS_AT_ONCE >= count && m->objects.end_key == AIRY_IMAGE_ALL_KEYS};
    for (int64_t i = 0; i < piece.count; i++) TRY(make_row(m, &objects[first + i], &rows[i], err));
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
  frexp(fmax(m->largest, 0x1p-900), &exponent);
  m->scale = ldexp(1, 62 - exponent);
  return AIRY_OK;
}

static int run_whole(airy_image_flow *flow, const airy_image_step *step, airy_err *err) {
  int rc = AIRY_OK;
  bool floats = image_is_float(step->other->form.type), keeps = airy_comm_rank(flow->comm) == 0;
  measuring m = {.flow = flow,
                 .step = step,
                 .scale = floats ? 0 : 1,
                 .objects = {.item_bytes = sizeof(object), .merge = merge}};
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

typedef struct {
  const char *file, *intensity;
  int64_t channel;
} measure_keys;

static const airy_opt measure_options[] = {
    {"file", AIRY_OPT_TEXT, offsetof(measure_keys, file), .value = "FILE.csv",
     .role = AIRY_OPT_TARGET, .help = "where the table goes"},
    {"intensity", AIRY_OPT_TEXT, offsetof(measure_keys, intensity), .value = "FILE",
     .role = AIRY_OPT_FILES, .help = "the stack whose values are measured [the command's input]"},
    {"channel", AIRY_OPT_INTEGER, offsetof(measure_keys, channel), .value = "N", .max = 1e9,
     .help = "of that stack, from 0 [the labels']"},
    {0}};

static AIRY_IMAGE_BIND(bind) {
  int rc;
  const measure_keys *keys = step->keys;
  if (!step->other) step->other = &step->pair->input;
  if (airy_image_step_has_key(step, "channel")) step->other_channel = keys->channel;
  step->spares = 1;
  step->halo_ns = 1.5;
  NEED(step->other_channel < step->other->channels, AIRY_EINPUT,
       "channel is %" PRId64 ", expected 0 to %" PRId64, keys->channel, step->other->channels - 1);
  rc = airy_image_step_check_other(step, false, err);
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
