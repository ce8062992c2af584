// Rank 0 hands out units on request, and hears which are finished. Nothing here waits.
#pragma once

#include "core/pool.h"
#include "mpi/comm.h"

typedef struct {
  const airy_comm *comm;
  int64_t units;
  bool stopping; // set on any rank, it spreads to all

  int64_t *own; // this rank's units in the order granted; the first `begun` are under way or done
  int64_t granted, begun;
  int64_t *ended; // the units that it has written; the first `synced` have lasted
  int64_t written, synced;
  uint64_t *checksums; // [unit], which go to rank 0 with the synced units; or NULL

  // Ranks but 0.
  int64_t told_written, told_synced;
  bool told_stopping, awaiting, scarce, exhausted;
  double told_at_s;

  // Rank 0.
  bool *finished; // [unit], written and synced
  int64_t finished_count, written_by_all, next, unassigned;
  int others; // ranks that have not left

  int64_t *message;
} airy_scheduler;

// On rank 0, `finished` marks the units of earlier runs, or is NULL.
int airy_scheduler_init(airy_scheduler *scheduler, const airy_comm *comm, int64_t units,
                        const bool *finished, uint64_t *checksums, airy_pool *pool, airy_err *err);

// Passes on this rank's news and takes the others'. Asks for `needed` units, and for `spare` more
// while there are plenty, less those that this rank has not begun.
void airy_scheduler_exchange(airy_scheduler *scheduler, int64_t needed, int64_t spare);

// True once this rank will begin no more units.
bool airy_scheduler_drained(const airy_scheduler *scheduler);

// For a drained rank whose writes are synced. False if it must go on exchanging for now.
bool airy_scheduler_leave(airy_scheduler *scheduler);

// How long this rank may sleep without keeping another waiting.
double airy_scheduler_patience_s(const airy_scheduler *scheduler);
