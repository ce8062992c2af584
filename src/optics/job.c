// Checks a job before any work, and finds its size.
#include "optics/job.h"

#include <inttypes.h>

#include "io/file.h"

enum { SAMPLED_POINTS = 8, TRIED_VALUES = 64, LONG_SWEEP = 10000 };

// What a GPU's host takes to read a point and to fetch it, as measured on a card that does nothing.
static const double point_on_host_s = 2e-4;

int airy_optics_point(const airy_optics_job *job, int64_t point, airy_inputs *inputs,
                      airy_pool *pool, airy_optics_system *system, airy_err *err) {
  int rc;
  const airy_optics_system *base = system == &job->base ? NULL : &job->base;
  airy_optics_reader r = {
      .pool = pool, .inputs = inputs, .arrays = job->arrays, .array_count = job->array_count};
  TRY(airy_optics_sweep_point(&job->sweep, point, &r, err));
  TRY(airy_optics_system_read(&r, job->root, base, system, err));
  if (!base)
    for (int i = 0; i < r.changes; i++)
      NEED_AT(r.change[i].used, job->sweep.key[i].values, "%s",
              r.change[i].name ? "names no optic's parameter; give the optic that name"
                               : "cannot be swept");
  rc = airy_optics_sampling_choose(system, base, job->least, base ? 1 : job->ctx->settings.threads,
                                   pool, err);
done:
  return rc;
}

int airy_optics_first_flux(const airy_optics_system *s, int threads, double *flux, airy_err *err) {
  int rc;
  airy_optics_screen screen;
  airy_optics_screen_sums sums;
  airy_optics_screen_init(&screen, s, 0, 1, airy_optics_system_ruler(s), 1,
                          airy_optics_system_entrance(s));
  TRY(airy_optics_screen_sum(&screen, s, airy_optics_system_entrance(s), threads, &sums, err));
  *flux = sums.flux;
  NEED_AT(*flux > 0 && (s->plane->draw || s->plane->value), s->plane->node,
          "starts with a %s that passes no light on this grid: the pupil is dark",
          s->plane->class_name);
done:
  return rc;
}

static int check_shape(const airy_optics_job *job, const airy_optics_system *s,
                       const airy_optics_program *program, airy_err *err) {
  int rc;
  const airy_optics_sheet *own = program->sheet, *first = job->sample.sheet;
  const airy_optics_optic *detector = airy_optics_system_detector(s),
                          *base = airy_optics_system_detector(&job->base);
  NEED_AT(fabs(own->pixel / first->pixel - 1) < 1e-9 &&
              !memcmp(&own->window, &first->window, sizeof own->window) &&
              (!detector || !memcmp(detector->pixels, base->pixels, sizeof base->pixels)),
          s->plane[s->planes - 1].node,
          "ends with samples whose size or number varies with the wavelength or the sweep; %s",
          detector ? "keep its pixelscale, field and oversample fixed" : "end with a Detector");
done:
  return rc;
}

static int64_t largest_gpu_buffer(const airy_optics_pass *pass, int64_t field_samples,
                                  airy_precision precision) {
  int64_t layer_bytes = pass->screen ? airy_optics_window_area(&pass->screen->box) * 8 : 0;
  return airy_max(
      airy_max(airy_times(field_samples, airy_optics_complex_bytes(precision)), layer_bytes),
      airy_optics_gpu_buffer_bytes(pass, precision));
}

// `times` is the number of wavelengths that the program stands for.
static void note_needs(airy_optics_job *job, const airy_optics_system *s,
                       const airy_optics_program *program, double times) {
  int64_t fields[AIRY_OPTICS_FIELDS] = {0}, screens = 0;
  for (const airy_optics_pass *pass = program->pass; pass < program->pass + program->passes;
       pass++) {
    double lines = times * (double)airy_optics_window_side(&pass->window, 1);
    int64_t scratch = 32 * airy_optics_pass_longest(pass);
    if (!pass->to_sheet)
      fields[pass->to] =
          airy_max(fields[pass->to], airy_optics_field_pitch(&pass->to_window) *
                                         airy_optics_window_side(&pass->to_window, 1));
    int64_t largest = largest_gpu_buffer(pass, pass->to_sheet ? 0 : fields[pass->to],
                                         job->ctx->settings.precision);
    job->gpu_buffer_bytes = airy_max(job->gpu_buffer_bytes, largest);
    if (pass->screen && (pass->screen->lasting || job->style.on_gpu))
      screens += airy_optics_window_area(&pass->screen->box) *
                 (__builtin_popcount(pass->screen->layers) +
                  (job->style.on_gpu && pass->screen->swept_layers));
    job->gpu_seconds += times * airy_optics_gpu_pass_seconds(pass, s, job->ctx->settings.precision);
    job->seconds +=
        2 * lines *
        airy_optics_line_seconds(AIRY_OPTICS_LINE_AS_IS, 0,
                                 airy_optics_window_side(&pass->window, 0) + pass->out_count);
    for (const airy_optics_line_op *op = pass->op; op < pass->op + pass->ops; op++) {
      job->seconds += lines * airy_optics_line_seconds(op->kind, op->in, op->length);
      job->ffts += op->kind == AIRY_OPTICS_LINE_FFT ? (int64_t)lines : 0;
      job->matrices += airy_optics_line_is_matrix(op->kind) ? (int64_t)lines : 0;
      scratch += airy_optics_line_is_matrix(op->kind)
                     ? op->in * op->length / (job->style.on_gpu ? 1 : 2)
                     : op->in;
    }
    job->scratch_samples = airy_max(job->scratch_samples, scratch);
  }
  int64_t all_fields = 0;
  for (int i = 0; i < AIRY_OPTICS_FIELDS; i++) all_fields += fields[i];
  job->field_samples = airy_max(job->field_samples, all_fields);
  job->scales_late |= program->tallies || s->normalization == AIRY_OPTICS_NORM_LAST;
  job->screen_samples = airy_max(job->screen_samples, screens);
}

// A Fraunhofer system's needs and faults are at its ends of the band.
static int check_wavelengths(airy_optics_job *job, const airy_optics_system *s, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  const airy_optics_numbers_list *all = &s->wavelengths_m;
  double ends_m[2] = {s->band_m[0], s->band_m[1]};
  airy_optics_numbers_list tried =
      s->fresnel || all->count == 1 ? *all : (airy_optics_numbers_list){2, ends_m};
  for (int64_t i = 0; i < tried.count; i++) {
    airy_optics_program program;
    TRY(airy_optics_program_build(s, tried.at[i], job->style, &pool, &program, err));
    TRY(check_shape(job, s, &program, err));
    note_needs(job, s, &program, (double)all->count / (double)tried.count);
    airy_pool_free(&pool);
  }
  job->gpu_seconds += point_on_host_s;
  job->pairs += all->count;
  job->most_wavelengths = airy_max(job->most_wavelengths, all->count);
done:
  airy_pool_free(&pool);
  return rc;
}

// Refuses a dark entrance.
static int check_pupils(airy_optics_job *job, const airy_optics_system *s,
                        const airy_optics_program *program, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_screen *screen = program->screen;
  airy_optics_screen_sums sums;
  if (program->screens && !screen->first_plane && screen->end_plane > 1 && !screen->clear) {
    TRY(airy_optics_screen_sum(screen, s, screen->box, job->ctx->settings.threads, &sums, err));
    NEED_AT(sums.flux > 0, s->plane[screen->end_plane - 1].node, "%s",
            "passes no light up to here on this grid: the pupil is dark");
  }
done:
  return rc;
}

enum { PLANE_BITS = 10, NPIX_BITS = 21, STEPS_A_TURN = 1024 };

// Only a screen whose slopes may alias is drawn.
static int check_phases(airy_optics_job *job, const airy_optics_system *s,
                        const airy_optics_program *program, airy_err *err) {
  int rc = AIRY_OK;
  double step_turns;
  for (const airy_optics_screen *screen = program->screen;
       screen < program->screen + program->screens; screen++) {
    if (screen->at_points || !(airy_optics_screen_most_steepness(screen, s) > 0.5)) continue;
    TRY(airy_optics_screen_steepness(screen, s, &step_turns, err));
    if (!(step_turns > 0.5)) continue;
    int64_t steps = (int64_t)(fmin(step_turns, 1e6) * STEPS_A_TURN);
    job->steepest = airy_max(
        job->steepest, (steps << NPIX_BITS | s->npix) << PLANE_BITS | (screen->end_plane - 1));
  }
done:
  return rc;
}

static void warn_of_steep_phases(const airy_optics_job *job) {
  double step_turns = (double)(job->steepest >> (NPIX_BITS + PLANE_BITS)) / STEPS_A_TURN;
  int64_t npix = job->steepest >> PLANE_BITS & ((1 << NPIX_BITS) - 1),
          plane = job->steepest & ((1 << PLANE_BITS) - 1);
  airy_warn(&job->ctx->log,
            "%s has phase steps of %.3g pi between pixels, which alias; raise npix to %.0f",
            airy_yaml_place(job->base.plane[plane].node).text, 2 * step_turns,
            airy_optics_power_of_two((double)npix * step_turns / AIRY_OPTICS_MOST_STEP_TURNS));
}

static int check_style(const airy_optics_job *job, airy_err *err) {
  int rc;
  const airy_optics_system *s = &job->base;
  NEED(!job->style.intermediates || (!job->sweep.keys && s->wavelengths_m.count == 1), AIRY_EINPUT,
       "--intermediates needs one wavelength and no sweep, but %s has more", job->root->path);
  if (job->style.slabs)
    for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++)
      NEED_AT(p->role != AIRY_OPTICS_TURN, p->node, "has a %s, which is not supported with --slabs",
              p->class_name);
done:
  return rc;
}

// Rank 0 needs them all for the fingerprint, though it reads only some.
static int list_swept_files(const airy_optics_job *job, airy_inputs *inputs, airy_err *err) {
  static const char *const file_keys[] = {"transmission", "opd", "surface", NULL};
  int rc = AIRY_OK;
  airy_pool pool = {0};
  const char *path;
  for (const airy_optics_sweep_key *key = job->sweep.key; key < job->sweep.key + job->sweep.keys;
       key++)
    if (airy_words_find(file_keys, key->key) >= 0)
      for (int64_t i = 0; i < key->values->count; i++) {
        const airy_yaml *name = key->values->items[i];
        // What names no file is a number, or is refused with its point.
        if (!airy_file_beside(name->text, name->path, &pool, &path, &(airy_err){""}))
          TRY(airy_inputs_add_linked(inputs, path, err));
      }
done:
  airy_pool_free(&pool);
  return rc;
}

// A bad value on a slow axis would otherwise wait for millions of points before it.
static int try_axes(const airy_optics_job *job, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  const airy_optics_sweep *sweep = &job->sweep;
  for (const airy_optics_sweep_key *key = sweep->key; key < sweep->key + sweep->keys; key++) {
    for (int64_t i = key->count - 1; i > 0; i -= airy_div_up(key->count, TRIED_VALUES)) {
      TRY(airy_optics_point(job, i * key->stride, NULL, &pool, &(airy_optics_system){0}, err));
      airy_pool_free(&pool);
    }
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// Drawing a grid that can never fit would only put off saying so.
static bool could_fit(const airy_optics_job *job, int64_t npix) {
  const airy_ctx *ctx = job->ctx;
  int64_t samples = airy_optics_window_area(&job->sample.sheet->window);
  if (!job->style.on_gpu) samples = airy_max(samples, job->field_samples);
  if (job->pairs > 1) samples = airy_max(samples, job->screen_samples);
  return airy_max(airy_times(npix, npix), airy_times(samples, 8)) <
         ctx->memory_share_bytes * airy_comm_size(ctx->comm);
}

static int check_point(airy_optics_job *job, const airy_optics_system *s, int64_t point,
                       bool is_sampled, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_optics_program program;
  TRY(check_wavelengths(job, s, err));
  NEED_AT(could_fit(job, s->npix), job->root,
          "has a pupil of %" PRId64
          " samples a side, and planes that need more memory than there is",
          s->npix);
  if (!point) TRY(airy_optics_first_flux(s, job->ctx->settings.threads, &job->first_flux, err));
  TRY(airy_optics_program_build(s, s->band_m[0], (airy_optics_program_style){0}, &pool, &program,
                                err));
  if (is_sampled) TRY(check_pupils(job, s, &program, err));
  if (is_sampled) airy_optics_sampling_warn(s, &program, &job->ctx->log, &job->said);
  TRY(check_phases(job, s, &program, err));
  job->changes |= airy_optics_sampling_changes(s);
  job->most_npix = airy_max(job->most_npix, s->npix);
done:
  airy_pool_free(&pool);
  return rc;
}

static bool is_same_grid(airy_optics_shared_grid a, airy_optics_shared_grid b) {
  return a.diameter_m == b.diameter_m && a.npix == b.npix &&
         a.detector_samples == b.detector_samples;
}

// Ranks take the points in turn. Rank 0, which warns, takes a few spread over the sweep. Once a
// point needs a larger result than the first has, the rest are only asked what they need.
static int check_points(airy_optics_job *job, const airy_comm *comm,
                        airy_optics_shared_grid *needed, airy_err *err) {
  int rc = AIRY_OK, rank = airy_comm_rank(comm), ranks = airy_comm_size(comm);
  airy_pool pool = {0};
  int64_t points = job->sweep.points, every = airy_div_up(points, SAMPLED_POINTS);
  if (points > LONG_SWEEP) TRY(try_axes(job, err));
  for (int64_t point = 0; point < points; point++) {
    bool is_sampled = point % every == 0 || point == points - 1;
    if ((is_sampled ? 0 : point % ranks) != rank) continue;
    airy_optics_system system = job->base;
    if (point) TRY(airy_optics_point(job, point, NULL, &pool, &system, err));
    airy_optics_shared_grid own = airy_optics_sampling_shared(&system);
    needed->diameter_m = fmax(needed->diameter_m, own.diameter_m);
    needed->npix = fmax(needed->npix, own.npix);
    needed->detector_samples = fmax(needed->detector_samples, own.detector_samples);
    if (is_same_grid(*needed, job->least)) TRY(check_point(job, &system, point, is_sampled, err));
    airy_pool_free(&pool);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// Collective.
static void join_needs(airy_optics_job *job, const airy_comm *comm) {
  int64_t *const most[] = {&job->most_wavelengths, &job->field_samples,    &job->screen_samples,
                           &job->scratch_samples,  &job->gpu_buffer_bytes, &job->steepest,
                           &job->scales_late,      &job->most_npix};
  int64_t *const sums[] = {&job->pairs, &job->ffts, &job->matrices};
  for (int i = 0; i < COUNT_OF(most); i++) airy_comm_max(comm, most[i]);
  for (int i = 0; i < COUNT_OF(sums); i++) airy_comm_sum_integers(comm, sums[i], 1);
  int64_t first_change = job->changes ? INT32_MAX - __builtin_ctz(job->changes) : 0;
  airy_comm_max(comm, &first_change);
  job->changes = first_change ? 1U << (INT32_MAX - first_change) : 0;
  airy_comm_sum(comm, &job->seconds, 1);
  airy_comm_sum(comm, &job->gpu_seconds, 1);
  airy_comm_broadcast(comm, &job->first_flux, sizeof job->first_flux);
}

// Collective. Goes through the points again if one of them enlarges the result of all.
static int survey(airy_optics_job *job, airy_lockstep *step, airy_err *err) {
  int rc = AIRY_OK;
  const airy_comm *comm = airy_lockstep_comm(step);
  for (bool settled = false; !settled;) {
    airy_optics_shared_grid needed = job->least = airy_optics_sampling_shared(&job->base);
    job->pairs = job->ffts = job->matrices = job->steepest = 0;
    job->seconds = job->gpu_seconds = 0;
    TRY(airy_optics_program_build(&job->base, job->base.wavelengths_m.at[0], job->style, &job->pool,
                                  &job->sample, err));
    TRY(airy_lockstep_meet(step, check_points(job, comm, &needed, err), err));
    airy_comm_max_reals(comm, &needed.diameter_m, 1);
    airy_comm_max_reals(comm, &needed.npix, 1);
    airy_comm_max_reals(comm, &needed.detector_samples, 1);
    settled = is_same_grid(needed, job->least);
    if (!settled)
      TRY(airy_optics_sampling_choose(&job->base, NULL, needed, job->ctx->settings.threads,
                                      &job->pool, err));
  }
  join_needs(job, comm);
done:
  return rc;
}

int airy_optics_job_load(airy_optics_job *job, const airy_ctx *ctx, airy_inputs *inputs,
                         airy_err *err) {
  int rc;
  airy_lockstep *step = inputs ? &inputs->step : NULL;
  job->ctx = ctx;
  TRY(airy_optics_sweep_read(job->root, &job->pool, &job->sweep, err));
  TRY(airy_optics_point(job, 0, inputs, &job->pool, &job->base, err));
  if (inputs && airy_lockstep_leads(step)) TRY(list_swept_files(job, inputs, err));
  TRY(check_style(job, err));
  TRY(survey(job, step, err));
  if (job->steepest) warn_of_steep_phases(job);
  if (inputs && job->changes)
    airy_inputs_note_change(inputs, airy_optics_sampling_change_text(job->changes));
done:
  return rc;
}

bool airy_optics_job_renew(airy_optics_job *job) {
  airy_optics_system *s = &job->base;
  bool stands = !job->sweep.keys;
  job->renewals++;
  for (airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++)
    stands &= airy_optics_optic_renew(p, airy_optics_system_is_collins(s) ||
                                             (s->chooses.npix && p->draw != airy_optics_draw_maps));
  if (!stands || !(s->plane->swept_layers & 1U << AIRY_OPTICS_T)) return stands;
  return !airy_optics_first_flux(s, job->ctx->settings.threads, &job->first_flux, &(airy_err){""});
}

void airy_optics_job_clear(airy_optics_job *job) {
  airy_worker_clear(&job->worker);
  airy_pool_free(&job->pool);
}
