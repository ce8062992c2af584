// Checks a job before any work, and finds its size.
#include "optics/job.h"

#include <inttypes.h>

#include "io/file.h"

enum { SAMPLED_POINTS = 8, TRIED_VALUES = 64, LONG_SWEEP = 10000 };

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
done:
  return rc;
}

int airy_optics_first_flux(const airy_optics_system *s, int threads, double *flux, airy_err *err) {
  int rc;
  airy_optics_screen screen;
  airy_optics_screen_init(&screen, s, 0, 1, airy_optics_system_ruler(s), 1,
                          airy_optics_system_entrance(s));
  TRY(airy_optics_screen_flux(&screen, s, airy_optics_system_entrance(s), threads, flux, err));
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
static void note_needs(airy_optics_job *job, const airy_optics_program *program, double times) {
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
      screens +=
          airy_optics_window_area(&pass->screen->box) * __builtin_popcount(pass->screen->layers);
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
  job->field_samples = airy_max(job->field_samples, fields[0] + fields[1] + fields[2] + fields[3]);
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
    note_needs(job, &program, (double)all->count / (double)tried.count);
    airy_pool_free(&pool);
  }
  job->pairs += all->count;
  job->most_wavelengths = airy_max(job->most_wavelengths, all->count);
done:
  airy_pool_free(&pool);
  return rc;
}

// Refuses a dark entrance, and warns of steep phases once.
static int check_pupils(const airy_optics_job *job, const airy_optics_system *s, bool *warned,
                        airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_optics_program program;
  double shortest_m = s->band_m[0], flux, step_turns;
  TRY(airy_optics_program_build(s, shortest_m, (airy_optics_program_style){0}, &pool, &program,
                                err));
  for (const airy_optics_screen *screen = program.screen; screen < program.screen + program.screens;
       screen++) {
    const airy_yaml *node = s->plane[screen->end_plane - 1].node;
    if (!screen->first_plane && screen->end_plane > 1 && !screen->clear) {
      TRY(airy_optics_screen_flux(screen, s, screen->box, job->ctx->settings.threads, &flux, err));
      NEED_AT(flux > 0, node, "%s", "passes no light up to here on this grid: the pupil is dark");
    }
    if (*warned || s->plane[screen->first_plane].image) continue;
    TRY(airy_optics_screen_steepness(screen, s, &step_turns, err));
    *warned = step_turns > 0.5;
    if (*warned)
      airy_warn(&job->ctx->log,
                "%s has phase steps of %.3g pi between pixels at %g m, which alias; raise npix",
                airy_yaml_place(node).text, 2 * step_turns, shortest_m);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// The method takes the mask to be clear beyond its box.
static void warn_of_small_boxes(const airy_optics_job *job) {
  for (const airy_optics_optic *p = job->base.plane; p < job->base.plane + job->base.planes; p++) {
    const airy_optics_bounds *b = &p->bounds;
    double reach = fmax(fmax(-b->low[0], -b->low[1]), fmax(b->high[0], b->high[1]));
    if (p->method == AIRY_OPTICS_SEMIANALYTIC && b->clear && reach > p->box_arcsec * 1.01)
      airy_warn(&job->ctx->log,
                "%s has a %s that reaches %.4g arcsec, and is cut off at its occulter_box of %.4g",
                airy_yaml_place(p->node).text, p->class_name, reach, p->box_arcsec);
  }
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

// Ranks take the points in turn. Rank 0, which warns, also checks the pupils of a few of them.
static int check_points(airy_optics_job *job, const airy_comm *comm, airy_err *err) {
  int rc = AIRY_OK, rank = airy_comm_rank(comm), ranks = airy_comm_size(comm);
  airy_pool pool = {0};
  const airy_ctx *ctx = job->ctx;
  bool warned = false;
  int64_t points = job->sweep.points, every = airy_div_up(points, SAMPLED_POINTS);
  if (points > LONG_SWEEP) TRY(try_axes(job, err));
  for (int64_t point = 0; point < points; point++) {
    bool is_sampled = point % every == 0 || point == points - 1;
    if ((is_sampled ? 0 : point % ranks) != rank) continue;
    airy_optics_system system = job->base;
    if (point) TRY(airy_optics_point(job, point, NULL, &pool, &system, err));
    TRY(check_wavelengths(job, &system, err));
    NEED_AT(could_fit(job, system.npix), job->root,
            "has a pupil of %" PRId64
            " samples a side, and planes that need more memory than there is",
            system.npix);
    if (!point) TRY(airy_optics_first_flux(&system, ctx->settings.threads, &job->first_flux, err));
    if (is_sampled) TRY(check_pupils(job, &system, &warned, err));
    airy_pool_free(&pool);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

// Collective.
static void join_needs(airy_optics_job *job, const airy_comm *comm) {
  int64_t *const most[] = {&job->most_wavelengths, &job->field_samples, &job->screen_samples,
                           &job->scratch_samples, &job->gpu_buffer_bytes};
  int64_t *const sums[] = {&job->pairs, &job->ffts, &job->matrices};
  for (int i = 0; i < COUNT_OF(most); i++) airy_comm_max(comm, most[i]);
  for (int i = 0; i < COUNT_OF(sums); i++) airy_comm_sum_integers(comm, sums[i], 1);
  airy_comm_sum(comm, &job->seconds, 1);
  airy_comm_broadcast(comm, &job->first_flux, sizeof job->first_flux);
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
  TRY(airy_optics_program_build(&job->base, job->base.wavelengths_m.at[0], job->style, &job->pool,
                                &job->sample, err));
  TRY(airy_lockstep_meet(step, check_points(job, airy_lockstep_comm(step), err), err));
  join_needs(job, airy_lockstep_comm(step));
  warn_of_small_boxes(job);
done:
  return rc;
}

void airy_optics_job_clear(airy_optics_job *job) { airy_pool_free(&job->pool); }
