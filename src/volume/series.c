#include "volume/series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "volume/numbered.h"

static const char marker[] = "{name}";

enum { ZARR_0_5, ZARR_0_4 };
const char *const airy_zarr_versions[] = {[ZARR_0_5] = "0.5", [ZARR_0_4] = "0.4", NULL};

static const char *stem_of(const char *input, airy_pool *pool) {
  const char *file, *dataset;
  if (airy_array_split_name(input, pool, &file, &dataset, &(airy_err){""}))
    file = input; // refused when it is opened
  char *path = airy_pool_printf(pool, "%s", file);
  if (!path) return NULL;
  for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';) path[--length] = 0;
  char *name = basename(path);
  if (!airy_file_exists(path)) // the markers of numbered files are no part of their name
    for (char *at; (at = (char *)airy_numbered_find_marker(name));)
      memmove(at, at + strlen("{z}"), strlen(at) - strlen("{z}") + 1);
  char *dot = strrchr(name, '.');
  if (dot && dot != name) *dot = 0;
  if (dot && airy_text_ends_with(name, ".ome")) name[strlen(name) - strlen(".ome")] = 0;
  return name;
}

int airy_series_name(const char *pattern, const char *input, bool several, airy_pool *pool,
                     const char **path, airy_err *err) {
  int rc;
  const char *name = stem_of(input, pool), *head = "";
  HAVE_MEMORY(name);
  NEED(!several || strstr(pattern, marker), AIRY_EINPUT,
       "several inputs would all go to %s; put {name} in that path", pattern);
  for (const char *at; (at = strstr(pattern, marker)); pattern = at + strlen(marker))
    PRINT(pool, head, "%s%.*s%s", head, (int)(at - pattern), pattern, name);
  PRINT(pool, *path, "%s%s", head, pattern);
done:
  return rc;
}

int airy_series_first_output(const char *const *words, airy_pool *pool, const char **output,
                             airy_err *err) {
  return airy_series_name(*output, words[0], words[1], pool, output, err);
}

// Such as 0,2-3.
static int select_from(const char *option, const char *text, const airy_stack *stack,
                       airy_pool *pool, int64_t *count, int64_t **chosen, airy_err *err) {
  int rc = AIRY_OK;
  int64_t all = *count;
  bool *taken;
  if (!text) goto done;
  ALLOC(pool, *chosen, all);
  ALLOC(pool, taken, all);
  *count = 0;
  for (const char *at = text;; at++) {
    char *end;
    int64_t first = strtoll(at, &end, 10), last = first;
    if (end != at && *end == '-') last = strtoll(at = end + 1, &end, 10);
    NEED(end != at && (!*end || *end == ',') && first >= 0 && first <= last && last < all,
         AIRY_EINPUT,
         "--%s is '%s', expected a list such as 0,2-3 of numbers from 0 to %" PRId64 " for %s",
         option, text, all - 1, stack->path);
    for (; first <= last; first++) {
      NEED(!taken[first], AIRY_EINPUT, "--%s is '%s', which names %" PRId64 " twice", option, text,
           first);
      taken[first] = true;
      (*chosen)[(*count)++] = first;
    }
    if (!*(at = end)) break;
  }
done:
  return rc;
}

static int label_channels(airy_stack_pair *pair, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  const airy_channel_label *all = pair->input.channel_labels;
  airy_channel_label *chosen;
  if (!all) goto done;
  ALLOC(pool, chosen, pair->output.channels);
  for (int64_t c = 0; c < pair->output.channels; c++)
    chosen[c] = all[pair->channels ? pair->channels[c] : c];
  pair->output.channel_labels = chosen;
done:
  return rc;
}

int airy_sides_read(const char *option, const char *text, int least, int64_t *sides,
                    airy_err *err) {
  airy_size size;
  bool sound = airy_size_parse(text, &size) && !size.in_um;
  for (int a = 0; sound && a < 3; a++) {
    sound = airy_is_whole(size.along[a]) && size.along[a] >= least;
    sides[a] = sound ? (int64_t)size.along[a] : 0;
  }
  return sound ? AIRY_OK
               : FAILURE(AIRY_EINPUT, "--%s is '%s', expected ZxYxX in voxels, such as 16x64x64",
                         option, text);
}

static int read_zarr_options(airy_stack_series *series, const airy_request *request,
                             airy_err *err) {
  static const char *const options[] = {"zarr", "chunk", "levels"};
  const airy_stack_config *config = request->config;
  if (request->output && !airy_stack_is_zarr(request->output))
    for (int i = 0; i < COUNT_OF(options); i++)
      if (airy_request_gives(request, options[i]))
        return FAILURE(AIRY_EINPUT, "--%s applies only to an output that ends in .ome.zarr",
                       options[i]);
  series->zarr.version = config->zarr == ZARR_0_4 ? 2 : 3;
  series->zarr.levels = config->levels;
  return airy_sides_read("chunk", config->chunk, 1, series->zarr.chunk, err);
}

static int add_store(airy_stack_pair *pair, airy_target *staging, airy_targets *targets,
                     airy_err *err) {
  airy_target store = {.name = pair->final_path,
                       .kind = AIRY_TARGET_EXPORTED,
                       .suffix = AIRY_PARTIAL_SUFFIX ".store",
                       .folder_marks = airy_zarr_marks,
                       .item = staging->item};
  staging->kind = AIRY_TARGET_STAGING;
  int rc = airy_targets_add(targets, store, &pair->store, err);
  return rc ? rc : airy_target_resolve(targets, pair->store, err);
}

int airy_series_read(airy_stack_series *series, const airy_request *request, airy_inputs *inputs,
                     airy_err *err) {
  int rc;
  const airy_stack_config *config = request->config;
  const char *const *words = request->words;
  airy_pool *pool = &series->pool;
  airy_size voxel = {0};
  bool sound = !config->voxel || airy_size_parse(config->voxel, &voxel);
  NEED(sound && (!voxel.given || voxel.along[0] * voxel.along[1] * voxel.along[2] > 0), AIRY_EINPUT,
       "--voxel is '%s', expected ZxYxX in um, such as 0.3x0.13x0.13", config->voxel);
  if (config->tile) TRY(airy_sides_read("tile", config->tile, 1, series->tile, err));
  TRY(read_zarr_options(series, request, err));
  series->targets = request->targets;
  // No series is not series 0, which would pass over the others in silence.
  airy_stack_choice choice = {.series = airy_request_gives(request, "series") ? config->series : -1,
                              .level = config->level,
                              .ignores_calibration = voxel.given,
                              .sparse = config->sparse,
                              .inputs = inputs};
  int64_t count = 0;
  while (words[count]) count++;
  ALLOC(pool, series->at, count);
  for (; series->count < count; series->count++) {
    const char *word = words[series->count];
    airy_stack_pair *pair = &series->at[series->count];
    airy_stack *in = &pair->input, *out = &pair->output;
    TRY(airy_stack_open(word, choice, pool, in, err));
    TRY(airy_stack_add_inputs(in, inputs, err));
    if (in->dataset) airy_inputs_note(inputs, in->dataset);
    if (voxel.given) airy_form_set_voxel(&in->form, voxel.along);
    pair->name = word;
    out->times = in->times;
    out->channels = in->channels;
    TRY(select_from("time", config->times, in, pool, &out->times, &pair->times, err));
    TRY(select_from("channel", config->channels, in, pool, &out->channels, &pair->channels, err));
    TRY(label_channels(pair, pool, err));
    if (!request->output) continue;
    TRY(airy_series_name(request->output, word, count > 1, pool, &pair->final_path, err));
    airy_target *target = request->targets->at[0];
    if (series->count)
      TRY(airy_targets_add(request->targets,
                           (airy_target){.name = pair->final_path, .item = series->count}, &target,
                           err));
    out->path = target->partial;
    out->trusted = true;
    if (airy_stack_is_zarr(pair->final_path)) TRY(add_store(pair, target, request->targets, err));
  }
  airy_inputs_begin_list(inputs);
done:
  return rc;
}

int airy_series_hold(airy_stack_series *series, const airy_image_layout *layout, airy_err *err) {
  int rc;
  airy_stack in = {.path = "the array",
                   .times = layout->times,
                   .channels = layout->channels,
                   .storage = AIRY_IN_MEMORY};
  NEED(airy_sample_of(layout->type, &in.form.type) &&
           layout->type.big_endian <= (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__),
       AIRY_EINPUT, "the array's type is none of %s, in this machine's byte order",
       airy_words_list(airy_sample_names).text);
  for (int a = 0; a < 3; a++) {
    double um = layout->voxel_um[a];
    NEED(layout->size[a] >= 1 && layout->size[a] <= AIRY_LONGEST_AXIS && um >= 0 && isfinite(um),
         AIRY_EINPUT,
         "the array has %" PRId64 " voxels of %g um on an axis, expected positive sizes",
         layout->size[a], um);
    in.form.size[a] = layout->size[a];
  }
  airy_form_set_voxel(&in.form, layout->voxel_um);
  airy_stack_pack(&in);
  NEED(in.times >= 1 && in.channels >= 1 && airy_times(in.step[0], in.times) < INT64_C(1) << 52,
       AIRY_EINPUT, "the array has no volume, or is too large");
  ALLOC(&series->pool, series->at, 1);
  series->at[series->count++] = (airy_stack_pair){
      .input = in, .output = {.times = in.times, .channels = in.channels}, .name = in.path};
done:
  return rc;
}

int airy_series_make_bench(airy_stack_series *series, const airy_image_layout *layout,
                           airy_err *err) {
  int rc;
  TRY(airy_series_hold(series, layout, err));
  airy_stack *input = &series->at->input;
  input->step[0] = 0;
  input->memory = airy_pool_alloc(&series->pool, airy_form_bytes(&input->form), 1);
  HAVE_MEMORY(input->memory);
done:
  return rc;
}

void airy_series_describe(const airy_stack_series *series, airy_facts *facts) {
  const int64_t *size = series->at->output.form.size;
  double volumes = 0, bytes = 0;
  for (const airy_stack_pair *p = series->at; p < series->at + series->count; p++) {
    double own = (double)(p->output.times * p->output.channels);
    volumes += own;
    bytes += own * (double)airy_form_bytes(&p->output.form);
  }
  ADD_FACTS(facts, {"inputs", .number = (double)series->count}, {"volumes", .number = volumes},
            {"planes", .number = (double)size[AXIS_Z]}, {"rows", .number = (double)size[AXIS_Y]},
            {"columns", .number = (double)size[AXIS_X]},
            {"type", .text = airy_sample_names[series->at->output.form.type]},
            {"output_bytes", .number = bytes});
}

void airy_pair_set_form(airy_stack_pair *pair, const airy_form *form) {
  airy_stack *out = &pair->output;
  out->form = *form;
  out->interval_s = pair->input.interval_s;
  for (int a = 0; a < 3; a++)
    if (!form->known[a]) out->form.voxel_um[a] = 1;
  // Chosen time points have an interval only if they are evenly spaced.
  int64_t step = pair->times && out->times > 1 ? pair->times[1] - pair->times[0] : 1;
  if (pair->times)
    for (int64_t t = 1; t < out->times; t++)
      if (pair->times[t] - pair->times[t - 1] != step) step = 0;
  out->interval_s *= (double)airy_max(step, 0);
  airy_stack_lay_out(pair->final_path ? pair->final_path : ".h5", out);
}

int airy_series_settle(airy_stack_series *series, airy_inputs *inputs, const airy_log *log,
                       airy_err *err) {
  int rc = AIRY_OK;
  for (airy_stack_pair *p = series->at; p < series->at + series->count; p++) {
    if (p->store)
      TRY(airy_ngff_plan(&p->output, &series->zarr, p->store->partial, &series->pool, &p->pyramid,
                         err));
    if (p->input.pages_left_out)
      airy_warn(log, "%s ends within a volume; leaving out its last %s", p->name,
                airy_text_count(p->input.pages_left_out, "page").text);
    if (!airy_form_is_partly_calibrated(&p->output.form)) continue;
    airy_inputs_note_change(inputs, "an unknown side of the voxel is no longer written as 1 um");
    if (p->final_path && !airy_stack_keeps_calibration(p->final_path, &p->output.form))
      airy_warn(log,
                "%s gives the voxel's size on only some axes, so %s is left uncalibrated; pass "
                "--voxel ZxYxX, or write .ome.tif",
                p->name, p->final_path);
  }
done:
  return rc;
}

int64_t airy_pair_source(const airy_stack_pair *pair, int64_t volume) {
  int64_t t = volume / pair->output.channels, c = volume % pair->output.channels;
  return (pair->times ? pair->times[t] : t) * pair->input.channels +
         (pair->channels ? pair->channels[c] : c);
}

airy_view airy_pair_result(const airy_stack_pair *pair, int64_t volume, airy_box box, void *room) {
  const airy_stack *output = &pair->output;
  if (!output->memory) return airy_view_packed((airy_buf){room}, box, output->form.type);
  airy_view whole = airy_stack_view(output, output->memory, volume);
  return airy_view_part(&whole, box);
}

int airy_series_create(const airy_stack_series *series, const airy_stamp *stamp, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  for (const airy_stack_pair *p = series->at; p < series->at + series->count; p++) {
    airy_stamp own = *stamp;
    if (series->count > 1) TRY(airy_stamp_for_input(stamp, p->name, &pool, &own, err));
    TRY(airy_stack_create(p->final_path, &p->output, &own, err));
    airy_pool_free(&pool);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_series_open(airy_stack_series *series, const airy_comm *comm, uint64_t token,
                     airy_stack_writer *writer, airy_err *err) {
  int rc = AIRY_OK;
  *writer = (airy_stack_writer){.comm = comm, .bypasses_cache = !series->at->store, .token = token};
  for (airy_stack_pair *p = series->at; p < series->at + series->count; p++) {
    if (airy_comm_rank(comm) == 0) rc = airy_stack_find_planes(&p->output, err);
    TRY(airy_agree(comm, rc, err));
    // It may set the environment, which is not safe once workers run.
    if (airy_comm_size(comm) > 1) airy_comm_expect_path(p->output.path);
    airy_comm_broadcast(comm, &p->output.offset, sizeof p->output.offset);
  }
done:
  return rc;
}

int airy_series_read_stamp(const airy_stack_series *series, const airy_target *target,
                           const char *path, airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  if (target->folder_marks) return airy_ngff_read_stamp(path, pool, stamp, err);
  return airy_stack_inspect(&series->at[target->item].output, path, pool, stamp, &(int64_t){0},
                            err);
}

// The first output is published last.
int airy_series_export(const airy_stack_series *series, const airy_ctx *ctx,
                       const airy_stamp *stamp, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  for (int64_t i = series->count - 1; i >= 0 && series->at->store; i--) {
    const airy_stack_pair *p = &series->at[i];
    airy_stamp own = *stamp;
    if (series->count > 1) rc = airy_stamp_for_input(stamp, p->name, &pool, &own, err);
    TRY(airy_agree(ctx->comm, rc, err));
    TRY(airy_ngff_export(&p->pyramid, &own, ctx, series->targets, p->store, err));
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_series_locate_headers(const airy_stack_series *series, airy_audit *audit, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; !rc && i < series->count; i++)
    rc = airy_stack_locate_header(&series->at[i].output, audit, err);
  return rc;
}
