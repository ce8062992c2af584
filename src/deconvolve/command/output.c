// The program's files, as the driver handles them.
#include <string.h>

#include "deconvolve/command/task.h"
#include "io/file.h"

enum { PSFS_ITEM = -1 }; // among the targets

// Those of the first input, each in the middle of a box that holds them all.
static void shape_psfs(airy_deconvolve_task *task) {
  const airy_deconvolve_stack_plan *stack_plan = task->job.stack_plans;
  const airy_stack *image = &stack_plan->pair->output;
  airy_stack *psfs = &task->psfs;
  *psfs = (airy_stack){.times = 1, .channels = 1, .form = image->form};
  memset(psfs->form.size, 0, sizeof psfs->form.size);
  for (int64_t c = 0; c < image->channels; c++) {
    if (stack_plan->channels[c].psf != stack_plan->channels->psf) psfs->channels = image->channels;
    for (int a = 0; a < 3; a++)
      psfs->form.size[a] =
          airy_max(psfs->form.size[a], airy_deconvolve_psf_side(stack_plan->channels[c].psf, a));
  }
  if (psfs->channels == image->channels) psfs->channel_labels = image->channel_labels;
  airy_stack_lay_out(task->psfs_path, psfs);
}

int airy_deconvolve_task_list_psfs(airy_deconvolve_task *task, const char *path,
                                   airy_targets *targets, airy_err *err) {
  int rc;
  airy_target *target;
  task->psfs_path = path;
  shape_psfs(task);
  TRY(airy_targets_add(targets, (airy_target){.name = path, .item = PSFS_ITEM}, &target, err));
  task->psfs.path = target->partial;
done:
  return rc;
}

static int save_psfs(airy_deconvolve_task *task, const airy_stamp *stamp, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_stack *psfs = &task->psfs;
  airy_stack_writer writer = {.comm = airy_comm_alone()};
  float *values;
  TRY(airy_stack_create(task->psfs_path, psfs, stamp, err));
  TRY(airy_stack_find_planes(psfs, err));
  for (int64_t c = 0; c < psfs->channels; c++) {
    const airy_deconvolve_psf *psf = task->job.stack_plans->channels[c].psf;
    const double *h = psf->h;
    airy_box own;
    for (int a = 0; a < 3; a++) {
      own.size[a] = airy_deconvolve_psf_side(psf, a);
      own.at[a] = (psfs->form.size[a] - own.size[a]) / 2;
    }
    ALLOC(&pool, values, airy_voxels(psfs->form.size));
    airy_view view = airy_view_packed((airy_buf){values}, airy_form_box(&psfs->form), AIRY_F32);
    AIRY_EACH_ROW(own, z, y) {
      float *row = (float *)airy_view_at(&view, z, y, own.at[AXIS_X]);
      for (int64_t x = 0; x < own.size[AXIS_X]; x++) row[x] = (float)*h++;
    }
    TRY(airy_stack_write(&writer, psfs, c, &view, err));
    airy_pool_free(&pool);
  }
done:
  airy_pool_free(&pool);
  return airy_stack_writer_close(&writer, rc, err);
}

static int create(void *self, const char *path, const airy_stamp *stamp, airy_err *err) {
  (void)path;
  airy_deconvolve_task *task = self;
  int rc = airy_series_create(&task->job.series, stamp, err);
  return rc || !task->psfs_path ? rc : save_psfs(task, stamp, err);
}

static int open_files(void *self, const airy_comm *comm, const char *path, airy_err *err) {
  (void)path;
  airy_deconvolve_job *job = self;
  int rc = airy_series_open(&job->series, comm, job->checkpoint.token, &job->writer, err);
  return rc ? rc : airy_deconvolve_find_means(job, false, err);
}

static int sync_files(void *self, airy_err *err) {
  return airy_stack_writer_close(&((airy_deconvolve_job *)self)->writer, AIRY_OK, err);
}

static int locate(const void *self, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  (void)path;
  int rc;
  const airy_deconvolve_task *task = self;
  int64_t bytes;
  if (unit != AIRY_HEADERS) return airy_deconvolve_job_locate(&task->job, unit, audit, err);
  TRY(airy_series_locate_headers(&task->job.series, audit, err));
  if (!task->psfs_path) goto done;
  TRY(airy_file_check(task->psfs.path, &bytes, err));
  rc = airy_audit_bytes(audit, task->psfs.path, 0, bytes, err);
done:
  return rc;
}

static int read_stamp(const void *self, const airy_target *target, const char *path,
                      airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  const airy_deconvolve_task *task = self;
  if (target->item == PSFS_ITEM)
    return airy_stack_inspect(&task->psfs, path, pool, stamp, &(int64_t){0}, err);
  return airy_series_read_stamp(&task->job.series, target, path, pool, stamp, err);
}

// Also gathers the ranks' tallies, for the report.
static int export(void *self, airy_ctx *ctx, const char *partial, const airy_stamp *stamp,
                  airy_err *err) {
  (void)partial;
  airy_deconvolve_task *task = self;
  airy_deconvolve_job *job = &task->job;
  task->gathered = true;
  airy_comm_sum_integers(ctx->comm, &job->iterations_run, 1);
  airy_comm_sum(ctx->comm, job->divergence, 2 * (int)job->method.iterations);
  for (int64_t k = 0; k < job->method.iterations; k++) job->divergence[k] /= job->voxels[k];
  return airy_series_export(&job->series, ctx, stamp, err);
}

const airy_format airy_deconvolve_format = {.extensions = airy_stack_extensions,
                                            .folder_ending = AIRY_ZARR_ENDING,
                                            .create = create,
                                            .open = open_files,
                                            .close = sync_files,
                                            .write = airy_deconvolve_job_write,
                                            .locate = locate,
                                            .read_stamp = read_stamp,
                                            .bytes_in_result = airy_deconvolve_job_result_bytes,
                                            .sync = sync_files,
                                            .export = export};
