#include "relax/solve.h"

#include <float.h>
#include <inttypes.h>

#include "relax/derived.h"
#include "relax/halo.h"
#include "relax/multigrid/cycle.h"
#include "relax/surfaces/cuts.h"
#include "relax/tile.h"
#include "run/poll.h"

enum { SWEEPS_A_TEST = 256, PATIENCE = 10, PROGRESS_STEPS = 1000 };
static const double least_magnitude = 1e-240;

typedef struct {
  airy_relax_job *job;
  airy_ctx *ctx;
  const airy_checkpoint *checkpoint;
  int64_t unit;
  airy_relax_result result;

  airy_relax_range fixed; // of the values, less the offset
  double scale;           // a power of two on r, z and p, which keeps them well within floats
  double norm, reference_norm, most_z; // without the scale

  double *charges;     // room for two sets
  double charged_norm; // the norm when the first of them was found, or 0

  double least_norm, least_z;
  int64_t gained_at; // the last iteration that lowered one of those
  airy_poll poll;
} solver;

static void copy_whole(airy_relax_job *job, airy_relax_buffer buffer, bool to_device) {
  (to_device ? job->kernels->put : job->kernels->fetch)(job, buffer, 0,
                                                        airy_relax_bytes(job, buffer));
  job->kernels->wait(job);
}

// Fixed nodes get the unit's values: the input's again, or those of a basis.
static void set_fixed(const solver *s, double shift) {
  airy_relax_job *job = s->job;
  EACH_TILE_ROW(job, ) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    double *u = job->potential + at;
    EACH_FIXED(job->free + at, length, x)
    u[x] = s->unit ? job->electrode[at + x] == s->unit : u[x] + shift;
  }
}

static void set_walls(const solver *s, double offset) {
  airy_relax_job *job = s->job;
  if (!job->walls) return;
  for (int64_t e = 0; e <= job->electrodes; e++)
    job->walls[e] = s->unit ? e == s->unit : job->given_walls[e] - offset;
  copy_whole(job, AIRY_RELAX_WALLS, true);
}

static void set_free(airy_relax_job *job, double value) {
  EACH_TILE_ROW(job, ) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    for (int64_t x = 0, end; x < length; x = end + 1)
      for (end = airy_relax_next_fixed(job->free + at, x, length); x < end; x++)
        job->potential[at + x] = value;
  }
}

// A node may lie a millionth of a cell from a surface, and its residual would then outweigh all
// others. So it starts nearer that potential, where it has the residual of a whole link.
static void approach_surfaces(airy_relax_job *job) {
  airy_relax_exchange(job, AIRY_RELAX_POTENTIAL, false);
  EACH_TILE_ROW(job, ) {
    airy_relax_row row = airy_relax_box_row(&tile, index);
    int64_t at = airy_relax_tile_place(job, &tile, index), step[AIRY_RELAX_SIDES];
    EACH_CUT_NODE(job, at, cut) {
      double *u = job->potential + at + cut->x, pull = 0;
      airy_relax_steps(job->level, cut->x, row.y, row.z, step);
      for (int side = 0; side < AIRY_RELAX_SIDES; side++)
        if (cut->share[side] < 1)
          pull += (1. - cut->share[side]) * AIRY_RELAX_CUT_TERM(side, cut, job->walls, u, step);
      *u += pull / AIRY_RELAX_DIAGONAL(job->level->flat, cut->g);
    }
  }
}

static void send_potential(airy_relax_job *job) {
  airy_relax_exchange(job, AIRY_RELAX_POTENTIAL, false);
  copy_whole(job, AIRY_RELAX_POTENTIAL, true);
}

// Tries again at another scale if the squares came near the limits of a float.
static void measure_residual(solver *s) {
  if (s->norm > 0) s->scale = fmin(ldexp(1, -ilogb(s->norm)), 0x1p900);
  for (int tries = 0;; tries++) {
    airy_relax_tally tally = {0};
    s->job->kernels->residual(s->job, s->scale, &tally);
    double scaled = sqrt(airy_relax_total(s->job, &tally));
    s->norm = scaled / s->scale;
    if ((scaled > 0x1p-30 && scaled < 0x1p30) || tries == 3) break;
    s->scale = fmin(ldexp(s->scale, isnan(scaled) ? -40 : scaled ? -ilogb(scaled) : 40), 0x1p900);
  }
  s->result.residual = s->norm ? s->norm / s->reference_norm : 0;
  airy_relax_lap(s->job, AIRY_RELAX_STAGE_RESIDUAL);
}

// Values within a factor of two of their midpoint lose nothing when it is subtracted and added
// again. Others are not far enough from zero to cost digits. The test keeps a margin for rounding.
static double offset_of(airy_relax_range fixed) {
  bool narrow = 2.97 * fixed.low > fixed.high || 2.97 * fixed.high < fixed.low;
  return narrow && (fixed.low > 0 || fixed.high < 0) ? fixed.low / 2 + fixed.high / 2 : 0;
}

static int begin(solver *s, airy_err *err) {
  int rc;
  airy_relax_job *job = s->job;
  bool sweeps = job->goal.method != AIRY_MULTIGRID, untested = sweeps && job->goal.iterations;
  job->sourced = !s->unit && job->most_source > 0;
  job->sweeping.plain = !job->sourced && airy_relax_has_equal_links(job);
  if (job->sourced) copy_whole(job, AIRY_RELAX_SOURCE, true);
  if (s->unit || job->offset) set_fixed(s, job->offset);
  set_walls(s, 0);
  airy_relax_range fixed = airy_relax_fixed_span(job);
  job->offset = s->unit || untested ? 0 : offset_of(fixed);
  if (job->offset) {
    set_fixed(s, -job->offset);
    set_walls(s, job->offset);
  }
  s->fixed = (airy_relax_range){fixed.low - job->offset, fixed.high - job->offset};
  s->norm =
      fmax(s->fixed.high - s->fixed.low, job->sourced ? job->most_source * job->level->load : 0);
  NEED(!s->norm || s->norm > least_magnitude, AIRY_EINPUT,
       "the potentials or sources span only %g, expected over %g", s->norm, least_magnitude);
  NEED(job->any_fixed || job->goal.method != AIRY_JACOBI || untested, AIRY_EINPUT,
       "jacobi cannot converge with no fixed node; use multigrid or sor");
  if (job->estimates) {
    set_free(job, fixed.low / 2 + fixed.high / 2 - job->offset);
    if (job->cuts.any_nodes) approach_surfaces(job);
    send_potential(job);
    airy_relax_lap(s->job, AIRY_RELAX_STAGE_SET_UP);
    measure_residual(s);
    s->reference_norm = s->norm;
    s->result.residual = s->norm > 0;
  }
  bool from_zero = sweeps && (untested || s->norm > 0);
  if (from_zero) set_free(job, 0 - job->offset);
  airy_rows rows = airy_relax_rows(job);
  TRY(airy_checkpoint_load(s->checkpoint, job->comm, s->unit, &s->result.iterations, &rows, err));
  job->resumed_from += s->result.iterations;
  if (from_zero || s->result.iterations) send_potential(job);
  airy_relax_lap(s->job, AIRY_RELAX_STAGE_SET_UP);
  if (!sweeps && s->result.iterations) measure_residual(s);
done:
  return rc;
}

// Without a source, the fixed nodes hold the extremes.
static airy_relax_range span_of(const solver *s) {
  if (!s->job->sourced) return s->fixed;
  return airy_relax_join_spans(s->job, s->job->kernels->span(s->job));
}

// Coarse levels merge islands of high k, and hide their error.
static void estimate_error(solver *s) {
  airy_relax_range span = s->norm ? span_of(s) : s->fixed;
  double error = (2 + s->job->contrast / 30) * s->most_z;
  s->result.error_estimate = s->norm ? error / (span.high - span.low) : 0;
}

static void fetch_charged_nodes(airy_relax_job *job) {
  airy_relax_halo_array u = {.buffer = AIRY_RELAX_POTENTIAL, .element_bytes = sizeof(double)};
  if (!job->charged.length) {
    copy_whole(job, AIRY_RELAX_POTENTIAL, false);
    return;
  }
  const char *packed = job->kernels->pack(job, &job->charged, u);
  if (!job->rc) airy_relax_unpack(job, &job->charged, u, packed);
}

// A long, thin conductor carries little flux, so a small error in u can be a large one in a charge.
// Its error is taken to fall as the residual does. True also once rounding is all that is left.
static bool charges_settled(solver *s) {
  airy_relax_job *job = s->job;
  airy_err err;
  double *earlier = s->charges, *latest = earlier + job->electrodes, change = 0, most = 0;
  fetch_charged_nodes(job);
  if (airy_relax_find_charges(job, latest, &err)) {
    job->rc = AIRY_ERUN;
    job->err = err;
  }
  for (int64_t e = 0; e < job->electrodes; e++) {
    change = fmax(change, fabs(latest[e] - earlier[e]));
    most = fmax(most, fabs(latest[e]));
    earlier[e] = latest[e];
  }
  double fall = s->charged_norm - s->norm;
  s->charged_norm = s->norm;
  return s->result.residual < 1e-14 ||
         (fall > 0 && change * fmax(s->norm / fall, 0.5) <= 10 * job->goal.tolerance * most);
}

static bool potential_settled(solver *s) {
  if (s->result.residual > s->job->goal.tolerance) return false;
  estimate_error(s);
  return s->result.error_estimate <= s->job->goal.tolerance;
}

// Charges are first found when the end may be an iteration away.
static bool converged(solver *s) {
  double tolerance = s->job->goal.tolerance;
  bool near = s->result.residual <= 30 * tolerance &&
              (s->job->sourced || s->most_z <= 30 * tolerance * (s->fixed.high - s->fixed.low));
  bool charged = !s->charges || !s->norm || (near && charges_settled(s));
  return potential_settled(s) && charged;
}

// True if neither figure has fallen below `factor` times its least for so many iterations.
static bool stuck(solver *s, double factor, int64_t patience) {
  if (s->norm < factor * s->least_norm) {
    s->least_norm = s->norm;
    s->gained_at = s->result.iterations;
  }
  if (s->most_z < factor * s->least_z) {
    s->least_z = s->most_z;
    s->gained_at = s->result.iterations;
  }
  return s->result.iterations - s->gained_at >= patience;
}

// Collective.
static int save(void *self, airy_err *err) {
  solver *s = self;
  airy_relax_job *job = s->job;
  copy_whole(job, AIRY_RELAX_POTENTIAL, false);
  airy_rows rows = airy_relax_rows(job);
  int rc = airy_relax_device_failure(job, err);
  if (!rc)
    rc = airy_checkpoint_save(s->checkpoint, job->comm, s->unit, s->result.iterations, &rows, err);
  airy_relax_lap(s->job, AIRY_STAGE_WRITE);
  return rc;
}

static int give_up(solver *s, bool stalled, airy_err *err) {
  int rc;
  const airy_relax_result *result = &s->result;
  bool but_for_charges = potential_settled(s);
  if (but_for_charges && stalled) return AIRY_OK; // they are as good as rounding allows
  estimate_error(s);
  TRY(save(s, err));
  rc = FAILURE(
      AIRY_ERUN,
      "%s after %" PRId64
      " iterations: the residual is %.3g and the error estimate %.3g, expected both at most %g%s%s",
      stalled ? "progress stalled" : "not converged", result->iterations, result->residual,
      result->error_estimate, s->job->goal.tolerance,
      but_for_charges ? " and the charges to settle" : "",
      !s->checkpoint->path ? ""
      : stalled
          ? "; --resume goes on from here with a larger --tolerance"
          : "; --resume goes on from here with more --max-iterations or a larger --tolerance");
done:
  return rc;
}

static void show_progress(const solver *s) {
  const airy_relax_job *job = s->job;
  double share = job->goal.iterations ? (double)s->result.iterations / (double)job->goal.iterations
                                      : log(s->result.residual) / log(job->goal.tolerance);
  int64_t steps = (int64_t)(fmin(fmax(share, 0), 0.99) * PROGRESS_STEPS);
  airy_ctx_progress(s->ctx, s->unit * PROGRESS_STEPS + steps,
                    (1 + (job->bases ? job->electrodes : 0)) * PROGRESS_STEPS);
}

static int check_finite(const solver *s, airy_err *err) {
  if (isfinite(s->norm) && isfinite(s->most_z)) return AIRY_OK;
  return FAILURE(
      AIRY_ERUN,
      "the iteration overflowed; the potentials, sources or the range of k are too large");
}

// The residual is recomputed from u, so the step is a true line search, which rounding cannot
// upset.
static int run_conjugate_gradients(solver *s, airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_job *job = s->job;
  const airy_relax_goal *goal = &job->goal;
  for (double last_rz = 0, last_scale = 1; s->norm != 0; measure_residual(s)) {
    double rz = airy_relax_cycle_down(job), most;
    double keep = rz > 0 && last_rz > 0 ? rz / last_rz * (last_scale / s->scale) : 0;
    double rp = airy_relax_cycle_up(job, keep, &most);
    s->most_z = most / s->scale;
    last_rz = rz;
    last_scale = s->scale;
    airy_relax_lap(s->job, AIRY_RELAX_STAGE_CYCLE);
    TRY(check_finite(s, err));
    if (goal->iterations && s->result.iterations >= goal->iterations) break;
    if (!goal->iterations) {
      if (converged(s)) goto done;
      if (s->result.iterations >= goal->max_iterations) return give_up(s, false, err);
      // A hard problem has plateaus too, but not with corrections near the last bits.
      airy_relax_range span = stuck(s, 0.9, PATIENCE) ? span_of(s) : (airy_relax_range){0, 0};
      if (s->most_z < 1e4 * DBL_EPSILON * fmax(-span.low, span.high)) return give_up(s, true, err);
    }
    show_progress(s);
    TRY(airy_poll_ask(&s->poll, s->result.iterations, job->rc, err));
    airy_relax_tally tally = {0};
    job->kernels->energy(job, &tally);
    double energy = airy_relax_total(job, &tally);
    if (energy > 0) job->kernels->step(job, rp / energy / s->scale);
    s->result.iterations++;
    airy_relax_lap(s->job, AIRY_RELAX_STAGE_STEP);
  }
  if (goal->iterations) s->result.iterations = goal->iterations; // the rest would change nothing
  estimate_error(s);
done:
  return rc;
}

static void apply_cycle(solver *s) {
  airy_relax_cycle_down(s->job);
  airy_relax_cycle_up(s->job, 0, &s->most_z);
  s->most_z /= s->scale;
  airy_relax_lap(s->job, AIRY_RELAX_STAGE_CYCLE);
}

// The cycle costs many sweeps, so it waits until the residual passes. SOR's residual rises and
// falls over as many sweeps as the grid is long.
static int test_sweeps(solver *s, bool *passed, airy_err *err) {
  int rc;
  const airy_relax_goal *goal = &s->job->goal;
  const int64_t *nodes = s->job->grid.nodes;
  int64_t done = s->result.iterations, patience = (int64_t)PATIENCE * SWEEPS_A_TEST;
  patience += done / 4 + 10 * (nodes[0] + nodes[1] + nodes[2]);
  measure_residual(s);
  if (s->result.residual <= goal->tolerance) apply_cycle(s);
  TRY(check_finite(s, err));
  *passed = converged(s);
  bool stalled = stuck(s, 1, patience);
  if (*passed || (!stalled && done < goal->max_iterations)) goto done;
  apply_cycle(s);
  rc = give_up(s, stalled, err);
  *passed = !rc;
done:
  return rc;
}

static int run_sweeps(solver *s, airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_job *job = s->job;
  const airy_relax_sweeping *sweeping = &job->sweeping;
  int64_t exactly = job->goal.iterations, limit = exactly ? exactly : job->goal.max_iterations;
  for (int64_t *done = &s->result.iterations; !exactly || *done < exactly;) {
    bool passed = false;
    if (!exactly && (*done % SWEEPS_A_TEST == 0 || *done >= limit))
      TRY(test_sweeps(s, &passed, err));
    if (passed) goto done;
    show_progress(s);
    TRY(airy_poll_ask(&s->poll, s->result.iterations, job->rc, err));
    int64_t count = airy_min(sweeping->stages / sweeping->colours,
                             airy_min(limit - *done, SWEEPS_A_TEST - *done % SWEEPS_A_TEST));
    job->kernels->sweep(job, (int)count * sweeping->colours);
    airy_relax_exchange(job, AIRY_RELAX_POTENTIAL, true);
    job->kernels->wait(job);
    *done += count;
    airy_relax_lap(s->job, AIRY_RELAX_STAGE_SWEEPS);
  }
  if (!job->estimates) goto done;
  measure_residual(s);
  apply_cycle(s);
  estimate_error(s);
done:
  return rc;
}

int airy_relax_converge(airy_relax_job *job, airy_ctx *ctx, int64_t unit,
                        const airy_checkpoint *checkpoint, airy_err *err) {
  solver s = {.job = job,
              .ctx = ctx,
              .checkpoint = checkpoint,
              .unit = unit,
              .result = {.residual = NAN, .error_estimate = NAN},
              .scale = 1,
              .least_norm = INFINITY,
              .least_z = INFINITY,
              .poll = {.ctx = ctx,
                       .comm = job->comm,
                       .bytes = airy_relax_bytes(job, AIRY_RELAX_POTENTIAL),
                       .save = save,
                       .self = &s}};
  airy_pool pool = {0};
  bool charges = job->charges && !unit;
  if (charges) s.charges = airy_pool_alloc(&pool, 2 * job->electrodes, sizeof *s.charges);
  int rc = airy_agree(job->comm, !charges || s.charges ? AIRY_OK : OUT_OF_MEMORY, err);
  if (!rc) rc = begin(&s, err);
  s.gained_at = s.result.iterations;
  if (!rc)
    rc =
        job->goal.method == AIRY_MULTIGRID ? run_conjugate_gradients(&s, err) : run_sweeps(&s, err);
  copy_whole(job, AIRY_RELAX_POTENTIAL, false);
  airy_pool_free(&pool);
  if (!rc && !job->any_fixed) job->offset = -airy_relax_mean(job, job->potential, NULL);
  if (unit) job->basis_iterations += s.result.iterations;
  if (!unit) job->result = s.result;
  // A failed device explains whatever else went wrong.
  int failed = airy_relax_device_failure(job, err);
  return failed ? failed : rc;
}
