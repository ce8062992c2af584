// Every file that a run will publish, from the checks before any work to its rename.
//
// A target is written as NAME.partial, which the run claims first. Only this module gives a file
// its final name, and only once it has seen that the partial file is still the run's own.
#pragma once

#include "run/files/claim.h"
#include "run/files/inputs.h"

#define AIRY_PARTIAL_SUFFIX ".partial"

// In a job without an output, a target whose name starts so is a file in memory. It has no claim,
// and its partial file is the final one.
#define AIRY_MEMORY_PREFIX "memory:"

// What the run keeps beside the partial file of its first target.
#define AIRY_STATE_SUFFIX ".state"
#define AIRY_CHECKPOINT_SUFFIX ".checkpoint"
#define AIRY_SCRATCH_SUFFIX ".scratch"
#define AIRY_WORK_SUFFIX ".work"
#define AIRY_NEW_SUFFIX ".new"

typedef enum {
  AIRY_TARGET_FILLED,   // made at the start, and filled as units finish
  AIRY_TARGET_STAGING,  // the same, but only to be exported from, and never published
  AIRY_TARGET_EXPORTED, // made once all units are finished
  AIRY_TARGET_SUMMARY   // made from the published output: the plot or the report
} airy_target_kind;

// What becomes of a file that has the final name already.
typedef enum {
  AIRY_KEEP,     // there was none at the start; if one appears, it stays and the run fails
  AIRY_REPLACE,  // the user allows it
  AIRY_OURS,     // its stamp shows that this job wrote it
  AIRY_UNPROVEN, // it has no stamp, and is this job's if the new result agrees with it
} airy_standing;

typedef struct {
  const char *name; // as the user gave it
  airy_target_kind kind;
  bool unstamped;     // its format has no room for a stamp
  const char *suffix; // of its partial file; NULL for the usual one
  int64_t item;       // the workload's own number for it
  // Of an exported Zarr store, which is a folder: it replaces only one with a file of these names.
  const char *const *folder_marks;

  const char *path, *partial; // at the end of any links; NULL until they are needed
  airy_standing standing;
  uint64_t identity; // of the partial file, on the rank that began it; or 0
  airy_memory_file memory;
} airy_target;

static inline bool airy_target_is_in_memory(const airy_target *target) {
  return *target->memory.path;
}

// The caller sets `overwrite`, `resume` and `in_memory`, and zeroes the rest. The first target is
// the output, which has the state file.
typedef struct {
  bool overwrite, resume, in_memory;
  // For an unproven file that differs in its bytes: true if it is the same result. May be NULL.
  bool (*agree)(const void *job, const char *partial, const char *path);
  const void *job;
  const char *change; // NULL, or why such a file of format version 1 would differ

  airy_pool pool;
  airy_target **at;
  int64_t count, room;
  airy_claimant claimant; // rank 0's; the others have only its token
  int64_t claimed;        // so many of the first targets
  int64_t published;      // by this rank
} airy_targets;

// Refuses an option's path, unless it is NULL or has one of the extensions.
int airy_target_check_ending(const char *option, const char *path, const char *const *extensions,
                             airy_err *err);

// On all ranks alike. The target's name is borrowed. `added` may be NULL.
int airy_targets_add(airy_targets *targets, airy_target target, airy_target **added, airy_err *err);

// Sets its path and that of its partial file, if that is still to do.
int airy_target_resolve(airy_targets *targets, airy_target *target, airy_err *err);

// Refuses a target that is an input or another target, or that cannot be written. Without
// --resume it also refuses one that exists, unless that may be replaced. Changes no file.
int airy_targets_check(airy_targets *targets, const airy_inputs *inputs, airy_err *err);

// AIRY_EINPUT if a file of this name exists, be it a target's own or its partial one.
int airy_target_refuse_existing(const char *name, airy_err *err);

// By rank 0, after a check. AIRY_EINPUT if another run is writing any of them.
int airy_targets_claim(airy_targets *targets, airy_err *err);

// Collective. Gives all ranks the token and the standings.
int airy_targets_share(airy_targets *targets, const airy_comm *comm, airy_err *err);

static inline bool airy_target_holds_units(const airy_target *target) {
  return target->kind == AIRY_TARGET_FILLED || target->kind == AIRY_TARGET_STAGING;
}

// Makes the partial file anew and empty, with the permissions of the file that it is to replace.
int airy_target_begin(airy_targets *targets, airy_target *target, airy_err *err);

// Takes up the partial file of an earlier run of this job.
int airy_target_adopt(airy_target *target, airy_err *err);

// By rank 0: AIRY_ERUN unless the files that hold units are still this run's.
int airy_targets_verify(const airy_targets *targets, airy_err *err);

// By rank 0: AIRY_ERUN if a disk lacks the room for space that could not be reserved.
int airy_targets_check_room(const airy_targets *targets, const char *scratch, airy_err *err);

// By rank 0: AIRY_ERUN if a file has appeared under a name that the run may not replace.
int airy_targets_check_vacant(const airy_targets *targets, airy_err *err);

// AIRY_EINPUT if one of them is unproven, and its whole partial file shows it to be another job's.
int airy_targets_check_unproven(const airy_targets *targets, airy_target *const *list,
                                int64_t count, airy_err *err);

// By the rank that began them. Gives whole, synced partial files their final names, in order.
int airy_targets_publish(airy_targets *targets, airy_target *const *list, int64_t count,
                         airy_err *err);

// Removes the partial file, if this rank began it and it is still the run's.
void airy_target_discard(const airy_targets *targets, airy_target *target);

// Drops the claims too.
void airy_targets_clear(airy_targets *targets);
