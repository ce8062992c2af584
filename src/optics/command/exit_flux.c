#include "optics/command/exit_flux.h"

static int64_t last_pupil_end(const airy_optics_system *s) {
  int64_t end = s->planes;
  while (!airy_optics_role_multiplies(s->plane[end - 1].role) || s->plane[end - 1].image) end--;
  return end;
}

// True if the masks up to the last pupil can be drawn as one.
static bool is_drawn(const airy_optics_system *s) {
  bool drawn = s->normalization != AIRY_OPTICS_NORM_LAST;
  for (int64_t i = airy_optics_system_first_pupil(s), end = last_pupil_end(s); i < end; i++)
    drawn &= s->plane[i].role == AIRY_OPTICS_LENS;
  return drawn;
}

bool airy_optics_exit_flux_varies(const airy_optics_job *job) {
  const airy_optics_system *s = &job->base;
  bool varies = !is_drawn(s) || (s->normalization == AIRY_OPTICS_NORM_NONE && s->chooses.npix);
  for (int i = 0; i < job->sweep.keys; i++)
    varies |= !job->sweep.key[i].name && !strstr(job->sweep.key[i].key, "source_offset");
  for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++)
    varies |= p->swept_layers & 1U << AIRY_OPTICS_T ||
              (p->swept && p->role == AIRY_OPTICS_MASK && !p->draw);
  return varies;
}

// After the first planes.
static int draw_flux(const airy_optics_system *s, int64_t end, int threads, double *flux,
                     airy_err *err) {
  airy_optics_screen screen;
  airy_optics_screen_sums sums = {0};
  airy_optics_screen_init(&screen, s, 0, end, airy_optics_system_ruler(s), 1,
                          airy_optics_system_entrance(s));
  int rc = airy_optics_screen_sum(&screen, s, airy_optics_system_entrance(s), threads, &sums, err);
  *flux = sums.flux;
  for (const airy_optics_optic *p = s->plane; p < s->plane + end; p++)
    if (p->role == AIRY_OPTICS_MASK && !p->draw) *flux *= p->value * p->value;
  return rc;
}

// The pass that tallies keeps one sample of each line, in a field.
static void end_at_tally(airy_optics_program *program) {
  airy_optics_pass *pass = program->pass;
  while (!pass->tallies) pass++;
  program->passes = pass - program->pass + 1;
  pass->ops = 0;
  pass->transposes = pass->to_sheet = false;
  pass->to_window = pass->window;
  pass->out_first = pass->window.first[0];
  pass->out_count = 1;
  pass->to_window.end[0] = pass->out_first + 1;
  pass->to = 0;
  while (pass->to == pass->term[0].field || pass->to == pass->term[1].field) pass->to++;
}

// Each wavelength again, with a tally at the last pupil.
static int trace_flux(const airy_optics_job *job, airy_optics_system s, double *flux,
                      airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  airy_worker worker = {0};
  airy_optics_engine engine = {.worker = &worker,
                               .slabs = {.comm = airy_comm_alone(), .ranks = 1},
                               .threads = job->ctx->settings.threads,
                               .cpu_level = job->ctx->cpu_level,
                               .precision = job->ctx->settings.precision,
                               .keeps_screens = s.wavelengths_m.count > 1};
  bool by_last = s.normalization == AIRY_OPTICS_NORM_LAST;
  s.normalization = AIRY_OPTICS_NORM_EXIT_PUPIL;
  *flux = 0;
  for (int64_t i = 0; i < s.wavelengths_m.count; i++) {
    airy_optics_program program;
    airy_optics_propagation propagation = {.system = &s, .program = &program, .scale = 1};
    TRY(airy_optics_program_build(&s, s.wavelengths_m.at[i], (airy_optics_program_style){0}, &pool,
                                  &program, err));
    int64_t count = by_last ? airy_optics_window_area(&program.sheet->window) : 0;
    if (!by_last && !program.tallies) program.passes = 0;
    if (!by_last && program.tallies) end_at_tally(&program);
    ALLOC(&pool, propagation.result, count);
    TRY(airy_optics_engine_propagate(&engine, &propagation, err));
    double own = airy_exact_value(&propagation.tally) * program.tally_factor, image = !by_last;
    if (!program.tallies) TRY(draw_flux(&s, 1, engine.threads, &own, err));
    for (int64_t k = 0; k < count; k++) image += propagation.result[k];
    *flux += s.weights.at[i] / s.weight_sum * own / image;
    airy_pool_free(&pool);
  }
done:
  airy_optics_engine_clear(&engine);
  airy_worker_clear(&worker);
  airy_pool_free(&pool);
  return rc;
}

int airy_optics_exit_flux(const airy_optics_job *job, int64_t point, double *flux, airy_err *err) {
  int rc = AIRY_OK, threads = job->ctx->settings.threads;
  airy_pool pool = {0};
  airy_optics_system s = job->base;
  double entering = 1;
  if (point) TRY(airy_optics_point(job, point, NULL, &pool, &s, err));
  *flux = s.normalization == AIRY_OPTICS_NORM_EXIT_PUPIL ? 1 : NAN;
  if (*flux == 1) goto done;
  if (is_drawn(&s))
    TRY(draw_flux(&s, airy_optics_system_first_pupil(&s), threads, flux, err));
  else if (job->slabs.ranks == 1)
    TRY(trace_flux(job, s, flux, err));
  if (s.normalization == AIRY_OPTICS_NORM_FIRST)
    TRY(draw_flux(&s, s.entrance_planes, threads, &entering, err));
  *flux /= entering;
done:
  airy_pool_free(&pool);
  return rc;
}
