// The program's files, as the driver handles them.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/command/task.h"
#include "io/file.h"

int airy_image_task_list_tables(airy_image_task *task, airy_targets *targets, airy_err *err) {
  int rc;
  airy_image_job *job = &task->job;
  int64_t count = 0;
  task->targets = targets;
  task->tables =
      airy_pool_alloc(&job->pool, job->series.count * job->tables, sizeof(airy_target *));
  HAVE_MEMORY(task->tables);
  for (const airy_image_chain_plan *chain_plan = job->chain_plans;
       chain_plan < job->chain_plans + job->series.count; chain_plan++) {
    for (const airy_image_step *step = chain_plan->steps;
         step < chain_plan->steps + chain_plan->step_count; step++) {
      airy_target table = {.name = step->table, .kind = AIRY_TARGET_EXPORTED, .unstamped = true};
      if (step->table) TRY(airy_targets_add(targets, table, &task->tables[count++], err));
    }
  }
done:
  return rc;
}

static int create(void *self, const char *path, const airy_stamp *stamp, airy_err *err) {
  (void)path;
  return airy_series_create(&((airy_image_job *)self)->series, stamp, err);
}

static int open_files(void *self, const airy_comm *comm, const char *path, airy_err *err) {
  (void)path;
  int rc = AIRY_OK;
  airy_image_job *job = self;
  if (airy_comm_rank(comm) == 0 && job->folder) { // a job in memory has none
    airy_folder_clear(job->folder, AIRY_SPILL_FILES);
    if ((job->spills || job->tables) && mkdir(job->folder, ACCESSPERMS) && errno != EEXIST)
      rc = FAILURE(AIRY_ERUN, "%s: %s", job->folder, strerror(errno));
  }
  rc = airy_agree(comm, rc, err);
  return rc ? rc : airy_series_open(&job->series, comm, job->checkpoint.token, &job->writer, err);
}

static int sync_files(void *self, airy_err *err) {
  airy_image_task *task = self;
  int rc = AIRY_OK;
#pragma omp critical(airy_image_journal)
  if (task->journal >= 0 && fdatasync(task->journal))
    rc = FAILURE(AIRY_ERUN, "%s: %s", task->job.folder, strerror(errno));
  return airy_stack_writer_close(&task->job.writer, rc, err);
}

// A journal is closed first, as NFS keeps an open file that is removed.
static int close_files(void *self, airy_err *err) {
  airy_image_task *task = self;
  int rc = sync_files(self, err);
  if (task->journal >= 0) close(task->journal);
  task->journal = -1;
  return rc;
}

static int locate(const void *self, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  (void)path;
  const airy_image_job *job = self;
  return unit == AIRY_HEADERS ? airy_series_locate_headers(&job->series, audit, err)
                              : airy_image_job_locate(job, unit, audit, err);
}

static int read_stamp(const void *self, const airy_target *target, const char *path,
                      airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  const airy_image_job *job = self;
  return airy_series_read_stamp(&job->series, target, path, pool, stamp, err);
}

static int export(void *self, airy_ctx *ctx, const char *partial, const airy_stamp *stamp,
                  airy_err *err) {
  (void)partial;
  airy_image_task *task = self;
  airy_comm_max_reals(ctx->comm, task->job.levels, (int)(task->job.volumes * task->job.thresholds));
  task->has_all_levels = true;
  bool has_tables = task->tables && task->job.tables && !airy_comm_rank(ctx->comm);
  int rc = airy_agree(ctx->comm, has_tables ? airy_image_tables_export(task, err) : AIRY_OK, err);
  return rc ? rc : airy_series_export(&task->job.series, ctx, stamp, err);
}

const airy_format airy_image_format = {.extensions = airy_stack_extensions,
                                       .folder_ending = AIRY_ZARR_ENDING,
                                       .create = create,
                                       .open = open_files,
                                       .close = close_files,
                                       .write = airy_image_job_write,
                                       .locate = locate,
                                       .read_stamp = read_stamp,
                                       .bytes_in_result = airy_image_job_result_bytes,
                                       .sync = sync_files,
                                       .export = export};
