// A job's files beside the partial one: a solver's checkpoint of the unit under way, a scratch file
// for what later units need of earlier ones, and a work folder. docs/architecture.md gives the
// checkpoint's layout.
#pragma once

#include "core/pool.h"
#include "io/stamp.h"

// All zeros stands for no files, as in the library.
typedef struct {
  const char *path, *draft, *scratch, *work;
  const char *partial; // whose permissions they get, and whose claim covers them
  uint64_t token;
  airy_fingerprint fingerprints[2]; // a checkpoint gets the first, and may have either
  bool may_discard;                 // a damaged checkpoint is no error
  const char *folder;               // that holds the checkpoint, if it is one of several
} airy_checkpoint;

// The files that a work folder may hold, as extended shell patterns.
#define AIRY_SPILL_FILES "spill-+([-0-9a-f])"
#define AIRY_JOURNAL_FILES "rows-??????"

// Sets the paths. Where the user has made one a link to a folder, the job takes a name of its own
// within that folder, from `folder_id`.
int airy_checkpoint_name(airy_checkpoint *checkpoint, const char *partial, uint64_t folder_id,
                         airy_pool *pool, airy_err *err);

// For units that are under way at once. The job's checkpoint is then a folder with a file for each.
int airy_checkpoint_of_unit(const airy_checkpoint *checkpoint, int64_t unit, airy_pool *pool,
                            airy_checkpoint *own, airy_err *err);

// A rank's part of an array of `total` doubles, as rows of equal length.
typedef struct {
  int64_t total, rows, length;
  const void *self;
  double *(*row)(const void *self, int64_t row, int64_t *global_index);
  void (*filled)(const void *self, int64_t row); // after a load, if `row` gave only room; or NULL
} airy_rows;

// These three are collective, and agree on failure. A checkpoint replaces the last at one stroke.
int airy_checkpoint_save(const airy_checkpoint *checkpoint, const airy_comm *comm, int64_t unit,
                         int64_t iterations, const airy_rows *rows, airy_err *err);

// Leaves the rows as they are, and *iterations at 0, unless there is a sound checkpoint of the
// unit.
int airy_checkpoint_load(const airy_checkpoint *checkpoint, const airy_comm *comm, int64_t unit,
                         int64_t *iterations, const airy_rows *rows, airy_err *err);

// Writes the rows to a file of doubles that starts `first` values before the array.
int airy_checkpoint_write(const airy_checkpoint *checkpoint, const char *path,
                          const airy_comm *comm, int64_t first, const airy_rows *rows,
                          airy_err *err);

// By rank 0.
bool airy_checkpoint_is_ours(
    const airy_checkpoint *checkpoint); // there is a checkpoint with this fingerprint

// 0 if there is no checkpoint, and another number whenever one has moved on.
uint64_t airy_checkpoint_progress(const airy_checkpoint *checkpoint);

// These remove only files of the kinds that airy makes.
void airy_checkpoint_remove(const airy_checkpoint *checkpoint);
void airy_checkpoint_remove_scratch(const airy_checkpoint *checkpoint); // and the scratch file
