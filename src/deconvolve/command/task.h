// The program's job, with the files that only it has.
#pragma once

#include "deconvolve/job.h"
#include "run/files/output.h"

typedef struct {
  airy_deconvolve_job job;
  const char **tile_option; // where a tile that --memory chose is recorded
  airy_phrase tile;
  airy_stack psfs; // for --save-psf, with the partial file's path
  const char *psfs_path;
  bool gathered; // the job's tallies are of all ranks, and are means
} airy_deconvolve_task;

extern const airy_format airy_deconvolve_format;

// For --save-psf.
int airy_deconvolve_task_list_psfs(airy_deconvolve_task *task, const char *path,
                                   airy_targets *targets, airy_err *err);
