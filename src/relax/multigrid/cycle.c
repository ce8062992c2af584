#include "relax/multigrid/cycle.h"

#include "relax/halo.h"

double airy_relax_total(const airy_relax_job *job, airy_relax_tally *tally) {
  airy_exact_share(job->comm, &tally->sum, 1);
  return airy_exact_value(&tally->sum);
}

// The terms read both colours of z near the tile, and then change it. A residual's exchange covers
// that, and all that the way up reads.
static void exchange_smoothed(airy_relax_job *job) {
  airy_relax_complete(job, 0, AIRY_RELAX_Z_DOWN, AIRY_RELAX_HALO_RESIDUAL);
}

static void descend(airy_relax_job *job, int level, bool from_zero, airy_relax_tally *tally) {
  bool regroups = level == 0 && job->regrouping.any;
  job->kernels->descend(job, level, from_zero, tally);
  if (regroups) {
    exchange_smoothed(job);
    job->kernels->add_terms(job, AIRY_RELAX_DOWN_TERMS);
  }
  airy_relax_complete(job, level + 1, AIRY_RELAX_RESIDUAL, AIRY_RELAX_HALO_RESIDUAL);
  if (!regroups) airy_relax_complete(job, level, AIRY_RELAX_Z_DOWN, AIRY_RELAX_HALO_SMOOTHED);
}

static void visit(airy_relax_job *job, int level) {
  if (level == job->tail) {
    job->kernels->finish_cycle(job);
    return;
  }
  for (int again = 0; again < job->level[level].visits; again++) {
    descend(job, level, !again, NULL);
    visit(job, level + 1);
    job->kernels->ascend(job, level, 0, NULL);
    bool last = again == job->level[level].visits - 1;
    airy_relax_complete(job, level, AIRY_RELAX_Z_UP,
                        last ? AIRY_RELAX_HALO_RESULT : AIRY_RELAX_HALO_REVISIT);
  }
}

// With S the smoother, M = S + S' - S' A S + (1 - S' A) P M1 P' (1 - A S).
double airy_relax_cycle_down(airy_relax_job *job) {
  airy_relax_tally tally = {0};
  airy_relax_complete(job, 0, AIRY_RELAX_RESIDUAL, AIRY_RELAX_HALO_RESIDUAL);
  descend(job, 0, true, &tally);
  visit(job, 1);
  if (job->shared_levels > 1 || airy_comm_rank(job->comm) == 0)
    job->kernels->coarse_dot(job, &tally);
  return airy_relax_total(job, &tally);
}

double airy_relax_cycle_up(airy_relax_job *job, double keep, double *most) {
  airy_relax_tally tally = {0};
  if (job->regrouping.any) {
    job->kernels->add_terms(job, AIRY_RELAX_UP_TERMS);
    exchange_smoothed(job);
  }
  job->kernels->ascend(job, 0, (float)keep, &tally);
  airy_relax_complete(job, 0, AIRY_RELAX_Z_UP, AIRY_RELAX_HALO_RESULT);
  airy_comm_max_reals(job->comm, &tally.most, 1);
  *most = tally.most;
  return airy_relax_total(job, &tally);
}
