// A unit is a point of the sweep, and its pieces are its wavelengths. With too few of those for the
// ranks or the threads, ranks work together: they take wavelengths in turn, or share each as slabs,
// and threads share lines. A GPU takes a point as one piece, and keeps its sum. Wavelengths are
// added in order either way, so the bits are the same.
#include <inttypes.h>

#include "optics/job.h"

// Above this a worker, threads had better share one wavefront.
static const int64_t most_apart_bytes = INT64_C(256) << 20;

static int64_t result_count(const airy_optics_job *job) {
  return airy_optics_sheet_offset(&job->sample, job->sample.sheets, job->slabs);
}

// Counts the wavelengths that the busiest rank does. Sharing lines among threads costs a little.
static bool is_quicker_together(const airy_plan *plan, int ranks, int threads) {
  int64_t apart = airy_round_up(airy_div_up(plan->units, ranks) * plan->pieces, threads);
  return 1.15 * (double)(plan->units * airy_div_up(plan->pieces, ranks)) < (double)apart;
}

static int adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err) {
  int rc;
  airy_optics_job *job = self;
  int ranks = airy_comm_size(ctx->comm), threads = ctx->device.gpu ? 1 : ctx->settings.threads;
  int64_t size = airy_optics_complex_bytes(ctx->settings.precision),
          sharers = job->style.slabs ? ranks : 1;
  NEED(!job->style.slabs || !ctx->device.gpu, AIRY_EINPUT,
       "--slabs runs on the CPU only; pass --device cpu");
  job->style.on_gpu = ctx->device.gpu;
  const airy_comm *comm = sharers > 1 ? ctx->comm : airy_comm_alone();
  job->slabs = (airy_optics_slabs){
      .comm = comm, .rank = airy_comm_rank(comm), .ranks = airy_comm_size(comm)};
  int64_t fields = airy_times(job->field_samples, size) / sharers * (sharers > 1 ? 2 : 1),
          scratch = airy_times(job->scratch_samples, size);
  int64_t screens = job->pairs > 1 || job->runs_again || ctx->device.gpu
                        ? airy_times(job->screen_samples, 8) / sharers
                        : 0,
          result = result_count(job) * 8;
  *plan = (airy_plan){.units = job->sweep.points,
                      .pieces = job->most_wavelengths,
                      .units_per_input = 1,
                      .result_bytes = result,
                      .worker_bytes = screens,
                      .device_buffer_bytes = ctx->device.gpu ? job->gpu_buffer_bytes : 0,
                      .seconds = ctx->device.gpu ? job->gpu_seconds : job->seconds,
                      .gpu_seconds = job->gpu_seconds};
  if (ctx->device.gpu) {
    plan->device_worker_bytes =
        fields + screens + 2 * result + scratch +
        2 * airy_min(AIRY_OPTICS_GPU_BATCH_BYTES, 8 * size * job->field_samples);
    plan->worker_bytes += result + AIRY_OPTICS_GPU_STAGING_BYTES;
  } else {
    plan->worker_bytes += fields + scratch;
  }
  plan->together = sharers > 1 || is_quicker_together(plan, ranks, threads) ||
                   (threads > 1 && ranks == 1 && plan->worker_bytes + result > most_apart_bytes);
  plan->together |= job->runs_again && (threads == 1 ? !ctx->device.gpu : job->pairs == 1);
  job->together = plan->together;
  job->sums_on_gpu = ctx->device.gpu && !plan->together && !job->scales_late;
  if (job->sums_on_gpu) plan->pieces = 1;
  if (plan->together)
    plan->worker_bytes += (threads - 1) * airy_min(scratch, size * 32 * job->base.grid);
done:
  return rc;
}

static void clear_tracer(void *self) {
  airy_optics_tracer *tracer = self;
  airy_optics_engine_clear(&tracer->engine);
  airy_pool_free(&tracer->pool);
}

static int go_to_point(const airy_optics_job *job, airy_optics_tracer *tracer, int64_t point,
                       airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_system *base = &job->base;
  airy_optics_system *s = &tracer->system;
  if (tracer->point == point && !job->renewals) goto done;
  airy_pool_free(&tracer->pool);
  tracer->point = -1;
  tracer->first_flux = job->first_flux;
  *s = *base;
  if (point) TRY(airy_optics_point(job, point, NULL, &tracer->pool, s, err));
  if (point && (s->plane->swept_layers >> AIRY_OPTICS_T & 1 || s->npix != base->npix ||
                s->diameter_m != base->diameter_m || s->grid != base->grid))
    TRY(airy_optics_first_flux(s, tracer->engine.threads, &tracer->first_flux, err));
  tracer->point = point;
done:
  return rc;
}

static void scale_values(double *values, int64_t count, double factor) {
  for (int64_t i = 0; i < count; i++) values[i] *= factor;
}

// Collective over the slabs.
static double sum_image(const airy_optics_program *program, airy_optics_slabs slabs,
                        const double *image) {
  airy_exact_sum total = {0};
  int64_t width = airy_optics_window_side(&program->sheet->window, 0),
          count = airy_optics_sheet_offset(program, 1, slabs);
  for (int64_t at = 0; at < count; at += width) {
    double sum = 0;
    for (int64_t i = 0; i < width; i++) sum += image[at + i];
    airy_exact_add(&total, sum);
  }
  airy_exact_share(slabs.comm, &total, 1);
  return airy_exact_value(&total);
}

// A flux that is known beforehand goes into the last pass.
static int propagate(const airy_optics_job *job, airy_optics_tracer *tracer, int64_t index,
                     double *result, airy_err *err) {
  int rc;
  const airy_optics_system *s = &tracer->system;
  airy_optics_slabs slabs = tracer->engine.slabs;
  airy_pool pool = {0};
  airy_optics_program program;
  TRY(airy_agree(
      slabs.comm,
      airy_optics_program_build(s, s->wavelengths_m.at[index], job->style, &pool, &program, err),
      err));
  bool by_last = s->normalization == AIRY_OPTICS_NORM_LAST, late = by_last || program.tallies;
  double weight = s->weights.at[index] / s->weight_sum;
  double flux = late || s->normalization == AIRY_OPTICS_NORM_NONE
                    ? 1
                    : tracer->first_flux * program.tally_factor;
  airy_optics_propagation propagation = {
      .system = s,
      .program = &program,
      .point = tracer->point + job->renewals,
      .scale = late ? 1 : weight / flux,
      .result = result,
      .adds = job->sums_on_gpu && index > 0,
      .holds = job->sums_on_gpu && index < s->wavelengths_m.count - 1};
  TRY(airy_optics_engine_propagate(&tracer->engine, &propagation, err));
  if (airy_worker_abandoned(tracer->engine.worker)) goto done;
  if (late)
    flux = by_last ? sum_image(&program, slabs, result)
                   : airy_exact_value(&propagation.tally) * program.tally_factor;
  NEED(isfinite(flux), AIRY_ERUN, "the flux at %g m overflows; check the sizes and transmissions",
       program.wavelength_m);
  NEED_AT(flux > 0, s->root, "leaves no light to normalize at %g m: the %s is dark",
          program.wavelength_m, by_last ? "last plane" : "pupil");
  if (late) scale_values(result, airy_optics_sheet_offset(&program, 1, slabs), weight / flux);
  for (int64_t i = 1; i < program.sheets; i++) {
    int64_t first = airy_optics_sheet_offset(&program, i, slabs);
    if (program.sheet[i].normalized || (by_last && i == program.sheets - 1))
      scale_values(result + first, airy_optics_sheet_offset(&program, i + 1, slabs) - first,
                   1 / sqrt(flux));
  }
done:
  airy_pool_free(&pool);
  return rc;
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  int rc;
  const airy_optics_job *job = self;
  const airy_settings *settings = &job->ctx->settings;
  airy_optics_tracer *tracer;
  ALLOC(&worker->pool, tracer, 1);
  tracer->point = -1;
  tracer->engine =
      (airy_optics_engine){.worker = worker,
                           .slabs = job->slabs,
                           .threads = job->together || worker->stream ? settings->threads : 1,
                           .cpu_level = job->ctx->cpu_level,
                           .precision = settings->precision,
                           .keeps_screens = job->pairs > 1 || job->runs_again};
  if (job->together) {
    int64_t count = result_count(job);
    ALLOC_HUGE(&worker->pool, tracer->sum, count);
    if (job->most_wavelengths > 1) ALLOC_HUGE(&worker->pool, tracer->image, count);
  }
  worker->scratch = tracer;
  worker->release = clear_tracer;
done:
  return rc;
}

static int run(const void *self, airy_worker *worker, int64_t point, int64_t index,
               const void *input, void *result, airy_err *err) {
  int rc;
  const airy_optics_job *job = self;
  airy_optics_tracer *tracer = worker->scratch;
  (void)input;
  TRY(go_to_point(job, tracer, point, err));
  if (job->sums_on_gpu)
    for (int64_t i = 0; i < tracer->system.wavelengths_m.count && !airy_worker_abandoned(worker);
         i++)
      TRY(propagate(job, tracer, i, result, err));
  else if (index < tracer->system.wavelengths_m.count)
    rc = propagate(job, tracer, index, result, err);
  else
    memset(result, 0, result_count(job) * 8);
done:
  return rc;
}

static void fold(const void *self, int64_t point, void *sum, const void *result) {
  const airy_optics_job *job = self;
  double *restrict to = sum;
  const double *restrict from = result;
  (void)point;
  for (int64_t i = 0, count = result_count(job); i < count; i++) to[i] += from[i];
}

static airy_worker *rank_worker(void *self) { return &((airy_optics_job *)self)->worker; }

static void finish(void *self) {
  airy_optics_job *job = self;
  if (!job->runs_again) airy_worker_clear(&job->worker);
}

// The wait for other ranks before a turn belongs to no stage.
static int compute_turn(const airy_optics_job *job, airy_optics_tracer *tracer, int64_t index,
                        airy_err *err) {
  int rc;
  airy_worker *worker = tracer->engine.worker;
  TRY(airy_agree(job->slabs.comm, airy_worker_begin(worker, err), err));
  TRY(propagate(job, tracer, index, index ? tracer->image : tracer->sum, err));
  rc = airy_worker_end(worker, err);
done:
  return rc;
}

// Adds the images of a turn to the sum, in order. Taker 0 holds the sum, and taker t has just
// computed wavelength `first` + t.
static void collect_turn(const airy_optics_job *job, const airy_optics_tracer *tracer,
                         int64_t point, int64_t first, int takers, int own) {
  airy_transfer transfer = {.data = tracer->image, .bytes = result_count(job) * 8};
  if (own > 0) {
    transfer.sends = true;
    if (own < takers) airy_comm_exchange(job->ctx->comm, &transfer, 1);
    return;
  }
  if (first > 0) fold(job, point, tracer->sum, tracer->image);
  for (transfer.rank = 1; transfer.rank < takers; transfer.rank++) {
    airy_comm_exchange(job->ctx->comm, &transfer, 1);
    fold(job, point, tracer->sum, tracer->image);
  }
}

// In each turn every rank takes a wavelength, or with slabs all share one.
static int solve(void *self, airy_ctx *ctx, int64_t point, const airy_checkpoint *checkpoint,
                 airy_err *err) {
  int rc;
  const airy_optics_job *job = self;
  airy_optics_tracer *tracer = job->worker.scratch;
  int per_turn = job->slabs.ranks > 1 ? 1 : airy_comm_size(ctx->comm);
  int own = airy_comm_rank(ctx->comm) % per_turn;
  (void)checkpoint;
  TRY(airy_agree(ctx->comm, go_to_point(job, tracer, point, err), err));
  int64_t count = tracer->system.wavelengths_m.count;
  for (int64_t first = 0; first < count; first += per_turn) {
    int takers = (int)airy_min(per_turn, count - first);
    if (airy_ctx_stopping(ctx, 0))
      rc = FAILURE(AIRY_ESTOPPED, "stopped with %" PRId64 " of %" PRId64 " units done", point,
                   job->sweep.points);
    TRY(airy_agree(ctx->comm, rc, err));
    if (own < takers) rc = compute_turn(job, tracer, first + own, err);
    TRY(airy_agree(ctx->comm, rc, err));
    collect_turn(job, tracer, point, first, takers, own);
    airy_ctx_progress(ctx, point * count + first + takers, job->sweep.points * count);
  }
done:
  return rc;
}

void airy_optics_bin(const airy_optics_job *job, const double *psf, int64_t binning, double *sums) {
  const airy_optics_window *window = &job->sample.sheet->window;
  int64_t width = airy_optics_window_side(window, 0) / binning;
  for (int64_t row = 0; row < airy_optics_window_side(window, 1); row++)
    if (airy_optics_slab_owner(job->slabs, row) == job->slabs.rank)
      for (int64_t x = 0; x < width; x++)
        for (int64_t k = 0; k < binning; k++) sums[row / binning * width + x] += *psf++;
}

double *airy_optics_result(const airy_optics_job *job, void *given) {
  if (given) return given;
  const airy_optics_tracer *tracer = job->worker.scratch;
  return job->slabs.ranks > 1 || airy_comm_rank(job->ctx->comm) == 0 ? tracer->sum : NULL;
}

const airy_work airy_optics_work = {
    .stage_names = (const char *const[]){"screens", "fft", "matrix", "masks", NULL},
    .adopt = adopt,
    .finish = finish,
    .equip = equip,
    .run = run,
    .fold = fold,
    .rank_worker = rank_worker,
    .solve = solve};
