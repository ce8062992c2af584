#include "integrate/command/reduction.h"

#include <inttypes.h>
#include <math.h>

#include "core/base.h"
#include "integrate/command/changes.h"
#include "integrate/command/detectors.h"
#include "integrate/command/first_frame.h"
#include "integrate/command/output/output.h"
#include "integrate/command/selection.h"

// One detector, while the job is read.
typedef struct {
  airy_integrate_job *job;
  airy_frames *sources;
  airy_calibration calibration;
  airy_integrate_images images;
} detector;

typedef struct {
  const airy_ctx *ctx;
  const airy_request *request;
  const airy_integrate_config *config;
  airy_inputs *inputs;
  airy_integrate_reduction *reduction;
  airy_integrate_setup setup;  // what all detectors share
  airy_goniometer *goniometer; // may be NULL
  airy_pool scratch;
  detector *detectors;
  int64_t count;
} reading;

static int read_geometry(reading *r, const char *poni_path, airy_calibration *calibration,
                         airy_err *err) {
  int rc;
  const airy_integrate_config *config = r->config;
  airy_pool *pool = &r->reduction->job.pool;
  if (config->goniometer_path) {
    ALLOC(pool, r->goniometer, 1);
    TRY(airy_inputs_add(r->inputs, config->goniometer_path, err));
    TRY(airy_goniometer_read(config->goniometer_path, pool, r->goniometer, err));
    *calibration = r->goniometer->calibration;
  } else if (poni_path) {
    TRY(airy_inputs_add(r->inputs, poni_path, err));
    rc = airy_poni_read(poni_path, pool, calibration, err);
  } else {
    NEED(config->poni_map, AIRY_EINPUT,
         "the calibration is missing; pass --poni FILE, or a --config that holds one");
    rc = airy_poni_from_map(config->poni_map, pool, calibration, err);
  }
done:
  return rc;
}

static int read_calibration(reading *r, const char *poni_path, detector *d, airy_err *err) {
  int rc;
  airy_calibration *calibration = &d->calibration;
  const airy_integrate_detector *named;
  TRY(read_geometry(r, poni_path, calibration, err));
  if (r->config->ignore_parallax) calibration->parallax = false;
  if (r->config->orientation) calibration->poni.orientation = (int)r->config->orientation;
  if (calibration->poni.spline_path)
    TRY(airy_inputs_add(r->inputs, calibration->poni.spline_path, err));
  if (calibration->nexus_path) TRY(airy_inputs_add(r->inputs, calibration->nexus_path, err));
  rc = airy_integrate_detector_find(calibration->poni.detector, &named, err);
  TRY(airy_err_prefix(rc, err, "%s", calibration->source));
  d->images.dectris = named->kind == AIRY_INTEGRATE_DETECTOR_dectris;
  // Dioptas writes neither a goniometer nor a NexusDetector.
  d->images.has_orientation =
      calibration->poni.orientation || r->goniometer || calibration->nexus_path;
done:
  return rc;
}

static int note_calibration(const reading *r, const detector *d, airy_err *err) {
  int rc = AIRY_OK;
  airy_integrate_reduction *reduction = r->reduction;
  const airy_calibration *c = &d->calibration;
  if (!r->config->detectors_path) {
    reduction->poni_text = c->text;
    goto done;
  }
  airy_phrase source = airy_text_print("%s", c->source);
  airy_text_repair(source.text);
  PRINT(&reduction->job.pool, reduction->poni_text, "%s# %s\n%s\n",
        reduction->poni_text ? reduction->poni_text : "", source.text, c->text);
done:
  return rc;
}

// The first detector's frames settle the scan and the output's files.
static int join_scan(reading *r, const detector *d, const airy_integrate_selection *selection,
                     airy_err *err) {
  int rc;
  airy_integrate_reduction *reduction = r->reduction;
  airy_integrate_job *first = &reduction->job;
  if (d->job == first) {
    TRY(airy_integrate_scan_read(r->config, selection, first, &reduction->scan, err));
    reduction->input_frames = selection->total;
    TRY(airy_integrate_output_check(reduction, r->request, &r->setup, err));
  }
  NEED(selection->total == reduction->input_frames, AIRY_EINPUT,
       "%s: the detector of %s has %s, but the first has %" PRId64, r->config->detectors_path,
       selection->names[0], airy_text_count(selection->total, "frame").text,
       reduction->input_frames);
  d->job->merge = first->merge;
  d->job->adds = first->merge > 1 || r->count > 1;
done:
  return rc;
}

static void take_pose(airy_integrate_pose pose, airy_poni *poni, airy_integrate_setup *setup) {
  poni->distance_m = pose.distance_m;
  poni->poni1_m = pose.poni1_m;
  poni->poni2_m = pose.poni2_m;
  poni->rot1_rad = pose.rot1_rad;
  poni->rot2_rad = pose.rot2_rad;
  poni->rot3_rad = pose.rot3_rad;
  setup->incidence_deg = pose.incidence_deg;
}

// All but its limits and weights.
static int read_detector(reading *r, const airy_integrate_detector_files *files, detector *d,
                         airy_err *err) {
  int rc;
  const airy_integrate_config *config = r->config;
  airy_integrate_job *job = d->job;
  airy_integrate_images *images = &d->images;
  airy_integrate_selection selection = {.names = files->frames, .name_count = files->frame_names};
  airy_integrate_pose pose;
  *images = (airy_integrate_images){
      .ctx = r->ctx, .inputs = r->inputs, .no_checksum = config->no_checksum};
  job->keeps_sums = config->sums;
  job->skips_bad = config->skip_bad;
  job->model.per_steradian = config->goniometer_path || config->detectors_path;
  TRY(read_calibration(r, files->poni_path, d, err));
  TRY(note_calibration(r, d, err));
  TRY(airy_integrate_select_frames(config, images, &selection, d->sources, job, err));
  TRY(airy_integrate_scan_poses(config, &selection, r->goniometer, &d->calibration.poni, job, &pose,
                                err));
  TRY(join_scan(r, d, &selection, err));
  const airy_input *last_frames = r->inputs->last;
  airy_pool *pool =
      job->poses ? &job->pool : &r->scratch; // each frame's weights will need all this
  airy_integrate_setup setup = r->setup;
  take_pose(pose, &d->calibration.poni, &setup);
  setup.rows = images->like->rows;
  setup.columns = images->like->columns;
  setup.normalization *= files->normalization;
  TRY(airy_integrate_images_mask(images, files->masks, config->mask_rows, d->sources, &r->scratch,
                                 err));
  setup.mask = images->mask;
  TRY(airy_integrate_images_read_mean(images, AIRY_INTEGRATE_DARK, files->darks, &r->scratch,
                                      &setup.dark, err));
  TRY(airy_integrate_images_read_mean(images, AIRY_INTEGRATE_FLAT, files->flats, pool, &setup.flat,
                                      err));
  airy_inputs_unwatch_after(r->inputs, last_frames);
  rc = airy_integrate_model_prepare(r->ctx, &setup, &d->calibration, images->like->path, &job->pool,
                                    pool, &job->model, err);
done:
  return rc;
}

// False for a frame that needs no weights, or only those of the one before.
static bool has_new_pose(const airy_integrate_job *job, int64_t frame) {
  return !job->rows->frame[frame].fault &&
         (!frame || !airy_integrate_poses_are_equal(&job->poses[frame], &job->poses[frame - 1]));
}

// Ranks share out the poses.
static int find_extent(const reading *r, airy_integrate_extent *extent, airy_err *err) {
  int rc;
  const airy_comm *comm = airy_lockstep_comm(&r->inputs->step);
  int64_t poses = 0;
  *extent = AIRY_INTEGRATE_NO_EXTENT;
  for (const airy_integrate_job *job = &r->reduction->job; job; job = job->next) {
    if (!job->poses) TRY(airy_integrate_model_widen(r->ctx, &job->model, NULL, extent, err));
    for (int64_t i = 0; job->poses && i < job->frames; i++)
      if (has_new_pose(job, i) && poses++ % airy_comm_size(comm) == airy_comm_rank(comm))
        TRY(airy_integrate_model_widen(r->ctx, &job->model, &job->poses[i], extent, err));
  }
  TRY(airy_lockstep_meet(&r->inputs->step, AIRY_OK, err));
  for (int axis = 0; axis < 2; axis++) airy_comm_max_reals(comm, extent->reach[axis], 2);
done:
  return rc;
}

// Those of the first frame that has any, which only tell their sizes.
static int sample_weights(const airy_ctx *ctx, airy_integrate_job *job, airy_err *err) {
  int rc = AIRY_OK;
  airy_integrate_weights *weights = &job->model.weights;
  for (int64_t i = 0; !rc && !weights->entries && i < job->frames; i++) {
    if (!has_new_pose(job, i)) continue;
    airy_pool pool = {0};
    rc = airy_integrate_model_weigh(ctx, &job->model, &job->poses[i], &pool, err);
    job->frame_weights_bytes = 2 * pool.bytes;
    *weights = (airy_integrate_weights){.pixels = weights->pixels,
                                        .bins = weights->bins,
                                        .entries = weights->entries,
                                        .dark = weights->dark};
    airy_pool_free(&pool);
  }
  return rc;
}

static int find_weights(const reading *r, airy_err *err) {
  int rc;
  airy_integrate_extent extent;
  int64_t entries = 0;
  TRY(find_extent(r, &extent, err));
  for (const detector *d = r->detectors; d < r->detectors + r->count; d++) {
    airy_integrate_job *job = d->job;
    rc = airy_integrate_model_set_limits(&job->model, extent, err);
    if (!rc)
      rc = job->poses ? sample_weights(r->ctx, job, err)
                      : airy_integrate_model_weigh(r->ctx, &job->model, NULL, &job->pool, err);
    if (!rc) rc = airy_integrate_check_first_frame(&d->images, d->sources, &job->model, err);
    TRY(airy_err_prefix(rc, err, "%s", d->calibration.source));
    entries += job->model.weights.entries;
  }
  if (entries) goto done;
  rc = airy_integrate_model_refuse_range(&r->reduction->job.model, err);
  airy_err_prefix(rc, err, "%s",
                  r->count > 1 ? r->config->detectors_path : r->detectors->calibration.source);
done:
  return rc;
}

static int read_detectors(reading *r, airy_err *err) {
  int rc;
  airy_integrate_reduction *reduction = r->reduction;
  airy_integrate_detector_files *files;
  TRY(airy_integrate_detectors_list(r->request, r->inputs, &reduction->job.pool, &files, &r->count,
                                    err));
  ALLOC(&r->scratch, r->detectors, r->count);
  ALLOC(&reduction->job.pool, reduction->further, r->count - 1);
  reduction->further_count = r->count - 1;
  r->detectors[0] = (detector){.job = &reduction->job, .sources = reduction->sources};
  for (int64_t i = 1; i < r->count; i++) {
    airy_integrate_further_detector *further = &reduction->further[i - 1];
    r->detectors[i] = (detector){.job = &further->job, .sources = further->sources};
    r->detectors[i - 1].job->next = &further->job;
  }
  for (int64_t i = 0; i < r->count; i++) TRY(read_detector(r, &files[i], &r->detectors[i], err));
done:
  return rc;
}

int airy_integrate_reduction_read(const airy_ctx *ctx, const airy_request *request,
                                  airy_inputs *inputs, airy_integrate_reduction *reduction,
                                  airy_err *err) {
  int rc;
  airy_integrate_config *config = request->config;
  airy_pool *pool = &reduction->job.pool;
  reading r = {
      .ctx = ctx, .request = request, .config = config, .inputs = inputs, .reduction = reduction};
  if (config->config_path) {
    TRY(airy_inputs_add(inputs, config->config_path, err));
    TRY(airy_integrate_config_read(request, pool, err));
  }
  TRY(airy_integrate_config_check(request, err));
  TRY(airy_integrate_config_setup(config, pool, &r.setup, err));
  config->split = r.setup.split; // the record shows what clipping and the units imply
  TRY(read_detectors(&r, err));
  TRY(find_weights(&r, err));
  airy_integrate_note_changes(reduction, r.detectors->images.found_invalid, inputs);
done:
  airy_pool_free(&r.scratch);
  return rc;
}
