// How a workload's results become files.
#pragma once

#include "io/stamp.h"
#include "run/context.h"
#include "run/files/audit.h"
#include "run/files/targets.h"

enum { AIRY_HEADERS = -1 }; // in place of a unit: all that was written before the units

typedef struct {
  const char *const *extensions; // ends with NULL
  const char *folder_ending;     // of an output that is exported as a folder, or NULL

  // By rank 0: the headers, and the files at their full lengths, of all targets that hold units.
  // Their partial files are begun. `path` is the first one's.
  int (*create)(void *job, const char *path, const airy_stamp *stamp, airy_err *err);
  // Collective. `close` follows even a failed `open`.
  int (*open)(void *job, const airy_comm *comm, const char *path, airy_err *err);
  int (*close)(void *job, airy_err *err);
  // The data must have reached the operating system on return.
  int (*write)(void *job, int64_t unit, void *result, airy_err *err);

  // Gives the audit every place that holds a unit, or AIRY_HEADERS. It follows `open`, and perhaps
  // `close`. State files hold the checksums, so the places and their order may never change.
  int (*locate)(const void *job, const char *path, int64_t unit, airy_audit *audit, airy_err *err);
  // The stamp in a target's partial or final file. AIRY_EINPUT if that has none, or is not a
  // whole file of this job's shape. Even then it sets what it could read.
  int (*read_stamp)(const void *job, const airy_target *target, const char *path, airy_pool *pool,
                    airy_stamp *stamp, airy_err *err);

  // The rest may be NULL. The number of a unit's first bytes, in the order of `locate`, that its
  // result holds after `write`. They need not be read back.
  int64_t (*bytes_in_result)(const void *job, int64_t unit);
  // By rank 0, on the whole partial file or an output found finished: takes from it what the report
  // tells. The path is NULL if only exported files were found.
  int (*review)(void *job, const char *path, airy_err *err);
  // Makes this rank's writes to further files last.
  int (*sync)(void *job, airy_err *err);
  // Collective, once the partial file is whole. Writes and publishes the exported targets.
  int (*export)(void *job, airy_ctx *ctx, const char *partial, const airy_stamp *stamp,
                airy_err *err);
} airy_format;
