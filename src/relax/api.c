// The relaxation functions of airy.h.
#include <float.h>
#include <stdlib.h>

#include "core/guest.h"
#include "num/finite.h"
#include "relax/array.h"
#include "relax/tile.h"
#include "run/device.h"
#include "run/driver.h"

struct airy_relax {
  airy_ctx ctx;
  airy_relax_job job;
  airy_plan plan;
  double *potential;
};

static const airy_element doubles = {AIRY_FLOAT, 8}, bytes = {AIRY_UNSIGNED, 1};

static int load(airy_relax_job *job, const char *name, const void *values,
                airy_relax_array_role role, airy_err *err) {
  airy_relax_array array = airy_relax_array_of(&job->grid, name, values,
                                               role == AIRY_RELAX_LOAD_FIXED ? bytes : doubles);
  return airy_relax_load(job, &array, role, NULL, err);
}

int airy_relax_create(const airy_relax_setup *setup, const airy_settings *settings,
                      airy_relax **out, airy_err *err) {
  AIRY_AS_GUEST(settings ? settings->threads : 0);
  int rc;
  airy_relax *relax = calloc(1, sizeof *relax);
  *out = NULL;
  HAVE_MEMORY(relax);
  airy_relax_job *job = &relax->job;
  job->grid = setup->grid;
  job->goal = setup->goal;
  if (job->grid.dimensions == 2) job->grid.nodes[2] = 0;
  if (job->grid.cylindrical && job->grid.edges[1][0] == AIRY_DIRICHLET)
    job->grid.edges[1][0] = AIRY_NEUMANN;
  TRY(airy_relax_check_grid(&job->grid, err));
  NEED(setup->fixed, AIRY_EINPUT, "the array of fixed nodes is missing");
  TRY(airy_ctx_open_alone(&relax->ctx, settings, err));
  TRY(airy_relax_job_init(job, &relax->ctx, setup->coefficient, true, err));
  TRY(load(job, "fixed", setup->fixed, AIRY_RELAX_LOAD_FIXED, err));
  if (setup->coefficient)
    TRY(load(job, "the coefficient", setup->coefficient, AIRY_RELAX_LOAD_COEFFICIENT, err));
  airy_relax_mark_free(job, AIRY_RELAX_FREE_AS_MARKED);
  airy_relax_settle_links(job);
  TRY(airy_plan_make(&relax->ctx, &airy_relax_work, job, true, &relax->plan, err));
  *out = relax;
  relax = NULL;
done:
  airy_relax_free(relax);
  return rc;
}

static int copy_out(void *self, int64_t unit, void *result, airy_err *err) {
  const airy_relax *relax = self;
  const airy_relax_job *job = &relax->job;
  (void)unit;
  (void)result;
  double less = 0 - job->offset;
  bool finite = true;
  EACH_TILE_ROW(job, reduction(&& : finite)) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    for (int64_t x = 0; x < length; x++)
      if (job->free[at + x] || isnan(relax->potential[index * length + x]))
        relax->potential[index * length + x] = job->potential[at + x] - less;
    finite = airy_doubles_within(relax->potential + index * length, length, DBL_MAX) && finite;
  }
  return finite ? AIRY_OK : FAILURE(AIRY_ERUN, "the potential overflows");
}

int airy_relax_solve(airy_relax *relax, double *potential, const double *source,
                     airy_relax_result *result, airy_err *err) {
  AIRY_AS_GUEST(relax->ctx.settings.threads);
  int rc;
  airy_relax_job *job = &relax->job;
  relax->potential = potential;
  job->offset = job->most_source = 0;
  job->result = (airy_relax_result){.iterations = 0, .residual = NAN, .error_estimate = NAN};
  NEED(potential, AIRY_EINPUT, "the array of potentials is missing");
  TRY(load(job, "the potential", potential, AIRY_RELAX_LOAD_POTENTIAL, err));
  TRY(airy_relax_check_fixed(job, "the potential", err));
  if (source) TRY(load(job, "the source", source, AIRY_RELAX_LOAD_SOURCE, err));
  if (source) TRY(airy_relax_settle_source(job, "the source", err));
  rc = airy_run(&relax->ctx, &airy_relax_work, job, &relax->plan, NULL,
                &(airy_sink){.self = relax, .write = copy_out}, err);
done:
  if (result) *result = job->result;
  return rc;
}

void airy_relax_free(airy_relax *relax) {
  if (!relax) return;
  airy_relax_job_clear(&relax->job);
  airy_device_close(&relax->ctx);
  free(relax);
}
