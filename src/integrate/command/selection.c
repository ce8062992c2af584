#include "integrate/command/selection.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base.h"

typedef struct {
  int64_t first, step, count;
} slice;

// Python's rules, where one number alone is an index.
static int read_slice(const char *text, int64_t total, slice *s, airy_err *err) {
  int rc = AIRY_OK;
  int64_t number[3] = {0, 0, 1};
  bool given[3] = {false};
  int parts = 0;
  const char *at = text ? text : ":";
  for (char *end;; at = end + 1) {
    int64_t value = airy_clamp(strtoll(at, &end, 10), -INT32_MAX, INT32_MAX);
    if (end != at) {
      number[parts] = value;
      given[parts] = true;
    }
    NEED((*end == ':' ? ++parts < 3 : !*end) && number[2], AIRY_EINPUT,
         "--frames is '%s', expected a slice such as 0:100 or ::10", text);
    if (!*end) break;
  }
  int64_t step = number[2], low = step > 0 ? 0 : -1, high = low + total;
  for (int i = 0; i < 2; i++)
    if (number[i] < 0) number[i] += total;
  if (!parts) {
    number[1] = number[0] + 1;
    given[1] = true;
  }
  int64_t first = given[0] ? airy_clamp(number[0], low, high) : step > 0 ? low : high;
  int64_t stop = given[1] ? airy_clamp(number[1], low, high) : step > 0 ? high : low;
  *s = (slice){.first = first,
               .step = step,
               .count = airy_div_up(step > 0 ? stop - first : first - stop, llabs(step))};
  NEED(s->count > 0, AIRY_EINPUT, "--frames %s takes none of the %" PRId64 " frames", text, total);
done:
  return rc;
}

// Keeps only the frames of the slice.
static void cut(airy_frame_list *list, slice s) {
  int64_t lowest = airy_min(s.first, s.first + (s.count - 1) * s.step);
  for (int64_t i = 0; i < s.count; i++) list->at[i] = list->at[lowest + i * llabs(s.step)];
  list->count = s.count;
  if (s.step > 0) return;
  for (int64_t i = 0, j = s.count - 1; i < j; i++, j--) {
    airy_frame frame = list->at[i];
    list->at[i] = list->at[j];
    list->at[j] = frame;
  }
}

// *model is a frame whose shape all must have, or else becomes the first sound one.
static int check_frames(const airy_frames *frames, bool skips_bad, const airy_frame **model,
                        airy_err *err) {
  int rc = AIRY_OK;
  const airy_frame *first = frames->list.at, *end = first + frames->list.count;
  for (const airy_frame *f = first; f < end && !*model; f++)
    if (!f->fault) *model = f;
  if (!*model) {
    airy_frame_refuse(first, first->fault, err);
    return AIRY_EINPUT;
  }
  for (const airy_frame *f = first; f < end; f++) {
    if (f->fault && skips_bad) continue;
    if (f->fault) {
      airy_frame_refuse(f, f->fault, err);
      return airy_integrate_offer_skip(err);
    }
    TRY(airy_integrate_images_check_shape(f, *model, err));
  }
done:
  return rc;
}

// One image, which is then held in memory, or one for each frame of the input or of the slice.
static int read_variances(airy_integrate_images *images, const airy_texts *names, int64_t total,
                          slice s, airy_frames *sources, airy_integrate_job *job, airy_err *err) {
  int rc;
  airy_frames *source = &sources[AIRY_INTEGRATE_VARIANCES];
  airy_frame_list *list = &source->list;
  source->missing_files = sources[AIRY_INTEGRATE_VALUES].missing_files;
  TRY(airy_integrate_images_list(images, names->at, names->count, source, err));
  NEED(list->count == 1 || list->count == total || list->count == s.count, AIRY_EINPUT,
       "%s: there are %" PRId64 " images of variances, expected 1 or one for each of %" PRId64
       " frames",
       names->at[0], list->count, total);
  if (list->count == total) cut(list, s);
  TRY(check_frames(source, job->skips_bad, &images->like, err));
  job->rows[AIRY_INTEGRATE_VARIANCES] = (airy_integrate_frame_rows){list->at, source};
  if (list->count == s.count) goto done;
  airy_frame *copies,
      one = {.rows = list->at->rows, .columns = list->at->columns, .type = {AIRY_FLOAT, 4}};
  const float *values;
  TRY(airy_integrate_images_average(images, AIRY_INTEGRATE_FLAT, source, &job->pool, &values, err));
  one.memory = values;
  one.bytes = airy_frame_unpacked_bytes(&one);
  ALLOC(&job->pool, copies, s.count);
  for (int64_t i = 0; i < s.count; i++) copies[i] = one;
  job->rows[AIRY_INTEGRATE_VARIANCES].frame = copies;
done:
  return rc;
}

// The monitors in the order of a frame's product: keys of the frames' files, a NULL, and then the
// other sources.
typedef struct {
  const char **names;
  int keys, count;
} monitors;

static int sort_monitors(const airy_texts *given, const airy_inputs *inputs, airy_pool *pool,
                         monitors *m, airy_err *err) {
  int rc;
  *m = (monitors){.count = given->count};
  ALLOC(pool, m->names, given->count + 1);
  for (int i = 0, last = given->count; i < given->count; i++)
    m->names[airy_integrate_source_is_key(inputs, given->at[i]) ? m->keys++ : last--] =
        given->at[i];
done:
  return rc;
}

static const char *monitor_name(const monitors *m, int number) {
  return m->names[number < m->keys ? number : number + 1];
}

// A lost beam makes a monitor 0, negative or NaN.
static int fault_bad_monitors(const monitors *m, airy_frames *frames, airy_err *err) {
  int rc = AIRY_OK;
  for (airy_frame *f = frames->list.at; f < frames->list.at + frames->list.count; f++) {
    if (f->fault || f->monitors == m->count) continue;
    PRINT(&frames->pool, f->problem, "%s: the monitor %s is %s, expected a positive number",
          airy_frame_name(f).text, monitor_name(m, f->monitors),
          f->monitor ? "negative or not finite" : "missing or 0");
    f->fault = AIRY_FRAME_BAD_MONITOR;
  }
done:
  return rc;
}

static int take_monitor(const airy_integrate_selection *selection, const monitors *m, int number,
                        airy_frame *frames, airy_err *err) {
  airy_pool pool = {0};
  const double *values;
  int rc = airy_integrate_source_read(selection, "monitor", monitor_name(m, number), &pool, &values,
                                      err);
  for (int64_t i = 0; !rc && i < selection->count; i++)
    airy_frame_add_monitor(&frames[i], number, values[i]);
  airy_pool_free(&pool);
  return rc;
}

int airy_integrate_select_frames(const airy_integrate_config *config, airy_integrate_images *images,
                                 airy_integrate_selection *selection, airy_frames *sources,
                                 airy_integrate_job *job, airy_err *err) {
  int rc;
  airy_frames *source = &sources[AIRY_INTEGRATE_VALUES];
  slice s;
  monitors m;
  TRY(sort_monitors(&config->monitors, images->inputs, &source->pool, &m, err));
  source->monitor_keys = m.names;
  source->key_noun = "the monitor";
  source->missing_files = config->skip_bad ? AIRY_MISSING_TAKEN : AIRY_MISSING_OFFERED;
  TRY(airy_integrate_images_list(images, selection->names, selection->name_count, source, err));
  selection->images = images;
  selection->skips_bad = config->skip_bad;
  selection->total = source->list.count;
  TRY(read_slice(config->frames, selection->total, &s, err));
  selection->first = s.first;
  selection->step = s.step;
  selection->count = s.count;
  cut(&source->list, s);
  for (int i = m.keys; i < m.count; i++) TRY(take_monitor(selection, &m, i, source->list.at, err));
  TRY(fault_bad_monitors(&m, source, err));
  TRY(check_frames(source, config->skip_bad, &images->like, err));
  for (int64_t i = 0; i < s.count; i++) images->dectris |= source->list.at[i].marks.dectris;
  job->frames = s.count;
  job->rows[AIRY_INTEGRATE_VALUES] = (airy_integrate_frame_rows){source->list.at, source};
  if (config->variances.count)
    rc = read_variances(images, &config->variances, selection->total, s, sources, job, err);
done:
  return rc;
}
