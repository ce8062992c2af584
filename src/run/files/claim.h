// A run's sole right to an output, which PARTIAL.lock records.
//
// A run holds a lock on its first claim for as long as it lives. Each further claim names that one,
// so thousands of outputs take one descriptor. All hold the run's token. Where locks do not reach
// across nodes, a second run takes the claims over, and the first sees that its token is gone.
#pragma once

#include "core/pool.h"

#define AIRY_CLAIM_SUFFIX ".lock"

// Starts zeroed.
typedef struct {
  uint64_t token;    // random, and 0 before the first claim
  const char *first; // the absolute path of the first claim
  int fd;            // holds its lock
} airy_claimant;

// By one rank. AIRY_EINPUT if a living run has the claim.
int airy_claim_take(airy_claimant *claimant, const char *partial, airy_pool *pool, airy_err *err);

// By any rank or thread. A file that was opened before a sound check is this run's. AIRY_ERUN if
// the claim is lost. A token of 0 stands for files that need none, and passes.
int airy_claim_check(uint64_t token, const char *partial, airy_err *err);

// Removes the claim if it is still this run's. The first must go last, and then the lock.
void airy_claim_drop(uint64_t token, const char *partial);
void airy_claimant_unlock(airy_claimant *claimant);
