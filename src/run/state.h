// OUTPUT.partial.state: which units of a partial file are finished. Rank 0 alone uses it, and its
// lock keeps a second run off the output. docs/architecture.md gives the layout.
#pragma once

#include "io/stamp.h"
#include "run/work.h"

typedef struct {
  airy_fingerprint fingerprint;
  int64_t choices[AIRY_PLAN_CHOICES];
  int64_t units, partial_bytes;
  bool may_overwrite;   // the run began with --overwrite
  const bool *finished; // [unit]; NULL for none
} airy_state;

typedef struct {
  const char *path, *draft;
  int fd;     // holds the lock; -1 when closed
  bool empty; // it has never been saved
} airy_state_file;

// Makes an empty file if there is none. AIRY_EINPUT if another run holds it.
int airy_state_lock(airy_state_file *file, const char *path, airy_pool *pool, airy_err *err);

// AIRY_EINPUT if it is damaged.
int airy_state_load(const airy_state_file *file, airy_pool *pool, airy_state *state, airy_err *err);

// Replaces the file at one stroke, and keeps the lock.
int airy_state_save(airy_state_file *file, const airy_state *state, airy_err *err);

// Removes the file if asked to, or if it is empty.
void airy_state_unlock(airy_state_file *file, bool remove);
