// OUTPUT.partial.state: whose the partial files are, and which of their units are finished. Rank 0
// alone uses it. docs/architecture.md gives the layout.
#pragma once

#include "run/files/identity.h"
#include "run/work.h"

typedef struct {
  airy_trace job;
  int64_t choices[AIRY_PLAN_CHOICES];
  int64_t units, partial_bytes;
  bool may_overwrite;       // the run began with --overwrite
  uint64_t folder_id;       // names its files in a linked folder; 0 in format version 1
  int64_t idle_runs;        // the last so many stopped with nothing new saved
  bool *finished;           // [unit]; NULL for none
  uint64_t *checksums;      // [unit]; NULL in format version 1
  uint64_t header_checksum; // of all else in the files, once a unit is finished
} airy_state;

// AIRY_EINPUT if it is missing or damaged.
int airy_state_load(const char *partial, airy_pool *pool, airy_state *state, airy_err *err);

// Replaces the file at one stroke. It gets the permissions of `model`, if that exists.
int airy_state_save(const char *partial, const char *model, const airy_state *state, airy_err *err);

void airy_state_remove(const char *partial);
