// Checks a set-up against each input, and gives each channel its PSF and background.
#include <inttypes.h>
#include <string.h>

#include "deconvolve/job.h"

enum { DEFAULT_ITERATIONS = 20 };
static const double default_alpha = 0.03;

// A list has one entry, or one for each channel of the file, or one for each that was chosen.
static int pick(const airy_stack_pair *pair, int64_t channel, int64_t count, const char *what,
                int64_t *index, airy_err *err) {
  int64_t all = pair->input.channels;
  *index = count == 1 ? 0 : count == all ? airy_pair_source(pair, channel) % all : channel;
  if (count == 1 || count == all || count == pair->output.channels) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "%s has %s, but there are %" PRId64 " %s; expected one, or one for each",
                 pair->name, airy_text_count(all, "channel").text, count, what);
}

static bool same_voxels(const airy_stack *a, const airy_stack *b) {
  for (int axis = 0; axis < 3; axis++)
    if (a->form.size[axis] != b->form.size[axis] ||
        airy_form_side_um(&a->form, axis) != airy_form_side_um(&b->form, axis))
      return false;
  return true;
}

// One that an earlier channel or input has had prepared, or NULL.
static const airy_deconvolve_psf *find_psf(const airy_deconvolve_job *job,
                                           const airy_deconvolve_stack_plan *stack_plan,
                                           int64_t source) {
  for (const airy_deconvolve_stack_plan *other = job->stack_plans; other <= stack_plan; other++)
    if (same_voxels(&other->pair->input, &stack_plan->pair->input))
      for (int64_t c = 0; c < other->pair->output.channels; c++)
        if (other->channels[c].psf && other->channels[c].source == source)
          return other->channels[c].psf;
  return NULL;
}

static int check_voxels(const airy_psf_source *psf, const airy_stack_pair *pair, airy_err *err) {
  if (psf->kind == AIRY_PSF_SAMPLES)
    for (int a = 0; a < 3; a++) {
      double own = psf->voxel_um[a], image = airy_form_side_um(&pair->input.form, a);
      if (own && image && psf->size[a] > 1 && fabs(own - image) > 0.02 * image)
        return FAILURE(AIRY_EINPUT,
                       "its voxels are %g um along %c, but those of %s are %g um; resample it, or "
                       "pass --ignore-psf-voxel",
                       own, "zyx"[a], pair -> name, image);
    }
  return AIRY_OK;
}

static int bind_channel(airy_deconvolve_job *job, const airy_deconvolve_setup *setup,
                        const airy_deconvolve_stack_plan *stack_plan, int64_t c, airy_err *err) {
  int rc;
  const airy_stack_pair *pair = stack_plan->pair;
  airy_deconvolve_channel *channel = &stack_plan->channels[c];
  int64_t index;
  airy_deconvolve_psf *psf;
  if (setup->backgrounds) {
    TRY(pick(pair, c, setup->backgrounds, "backgrounds", &index, err));
    channel->background = setup->background[index];
  }
  NEED(channel->background >= 0 && isfinite(channel->background), AIRY_EINPUT,
       "the background is %g, expected 0 or more", channel->background);
  TRY(pick(pair, c, setup->psfs, "PSFs or wavelengths", &channel->source, err));
  channel->psf = find_psf(job, stack_plan, channel->source);
  if (channel->psf) goto done;
  const airy_psf_source *source = &setup->psf[channel->source];
  ALLOC(&job->pool, psf, 1);
  rc = check_voxels(source, pair, err);
  if (!rc)
    rc = airy_deconvolve_psf_prepare(source, &pair->output.form, job->ctx->settings.threads,
                                     &job->pool, psf, err);
  if (!rc && setup->wiener)
    rc = airy_deconvolve_psf_invert(psf, setup->alpha ? setup->alpha : default_alpha, &job->pool,
                                    err);
  if (source->name) airy_err_prefix(rc, err, "%s", source->name);
  if (psf->shifted) job->change = "a PSF's origin is its centroid, and not its brightest voxel";
  channel->psf = psf;
done:
  return rc;
}

// The curvature is less than this in size.
static double most_curvature(const airy_form *form) {
  double sum = 0;
  for (int a = 0; a < 3; a++)
    sum += form->size[a] > 1 ? 2 * form->voxel_um[AXIS_X] / form->voxel_um[a] : 0;
  return sum;
}

static int bind_stack_plan(airy_deconvolve_job *job, const airy_deconvolve_setup *setup,
                           airy_deconvolve_stack_plan *stack_plan, airy_err *err) {
  int rc;
  airy_stack_pair *pair = stack_plan->pair;
  airy_form form = pair->input.form;
  int64_t volumes = pair->output.times * pair->output.channels;
  form.type = AIRY_F32;
  airy_pair_set_form(pair, &form);
  if (setup->tv > 0)
    TRY(airy_err_prefix(airy_form_check_one_unit(&form, "total variation", err), err, "%s",
                        pair->name));
  double curvature = most_curvature(&pair->output.form);
  NEED(setup->tv * curvature < 1, AIRY_EINPUT,
       "the weight of total variation is %g, expected below %.4g for the voxels of %s; 0.002 is "
       "usual",
       setup->tv, 1 / curvature, pair->name);
  ALLOC(&job->pool, stack_plan->means, volumes);
  for (int64_t volume = 0; volume < volumes; volume++) stack_plan->means[volume] = NAN;
  job->volumes += volumes;
  ALLOC(&job->pool, stack_plan->channels, pair->output.channels);
  for (int64_t c = 0; c < pair->output.channels; c++)
    TRY(bind_channel(job, setup, stack_plan, c, err));
done:
  return rc;
}

int airy_deconvolve_job_bind(airy_deconvolve_job *job, const airy_deconvolve_setup *setup,
                             airy_err *err) {
  int rc;
  airy_deconvolve_method *method = &job->method;
  NEED(setup->psfs > 0 && setup->psf, AIRY_EINPUT, "there is no PSF");
  NEED(setup->backgrounds >= 0 && (setup->background || !setup->backgrounds), AIRY_EINPUT,
       "the backgrounds are missing");
  NEED(setup->iterations >= 0 && setup->iterations <= AIRY_MOST_ITERATIONS, AIRY_EINPUT,
       "there are %" PRId64 " iterations, expected 1 to %d", setup->iterations,
       AIRY_MOST_ITERATIONS);
  NEED(setup->tv >= 0, AIRY_EINPUT, "the weight of total variation is %g, expected 0 or more",
       setup->tv);
  NEED(!setup->wiener || !setup->tv, AIRY_EINPUT,
       "the wiener method takes no total variation; raise alpha to damp noise");
  NEED(setup->alpha >= 0 && isfinite(setup->alpha), AIRY_EINPUT,
       "alpha is %g, expected a positive number", setup->alpha);
  job->streams = setup->streams;
  method->iterations = setup->iterations ? setup->iterations
                       : setup->wiener   ? AIRY_WIENER_ITERATIONS
                                         : DEFAULT_ITERATIONS;
  method->momentum = !setup->plain && !setup->wiener;
  method->periodic = setup->periodic;
  method->tv = setup->tv;
  for (int a = 0; a < 3; a++) {
    job->halo[a] = setup->halo ? setup->halo[a] : -1;
    job->series.tile[a] = setup->tile[a];
    NEED(setup->tile[a] >= 0 && !setup->tile[a] == !*setup->tile &&
             (!setup->halo || job->halo[a] >= 0),
         AIRY_EINPUT, "a side of the tile is not positive, or one of the halo is negative");
  }
  NEED(!*setup->tile || !setup->periodic, AIRY_EINPUT,
       "tiles need free edges, but the edges are periodic");
  ALLOC(&job->pool, job->divergence, 2 * method->iterations);
  job->voxels = job->divergence + method->iterations;
  ALLOC(&job->pool, job->stack_plans, job->series.count);
  for (int64_t i = 0; i < job->series.count; i++) {
    job->stack_plans[i].pair = &job->series.at[i];
    TRY(bind_stack_plan(job, setup, &job->stack_plans[i], err));
  }
done:
  return rc;
}
