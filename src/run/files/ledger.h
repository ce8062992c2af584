// The checksums of the units in a run's partial files. They are taken only when a state file is to
// hold them, so a brief run reads nothing back.
#pragma once

#include "run/files/format.h"
#include "run/files/state.h"

typedef struct {
  const airy_format *format;
  const void *job;
  const char *partial;
  const airy_ctx *ctx;
  const airy_plan *plan;

  double began_s;
  int64_t entered;     // units, by this rank
  uint64_t *checksums; // [unit]
  // Units that this rank has written, and whose checksums lack all but their first bytes.
  struct airy_open_entry {
    int64_t unit, known_bytes;
  } * open;
  int64_t open_count;
} airy_ledger;

// The caller has set the format, the job, the partial file, the context and the plan.
int airy_ledger_init(airy_ledger *ledger, airy_pool *pool, airy_err *err);

// After a unit's write. `result` may be NULL.
void airy_ledger_enter(airy_ledger *ledger, int64_t unit, const void *result);

// Completes the checksums of the entered units. Collective if the ranks work together, and their
// writes must then be synced.
int airy_ledger_settle(airy_ledger *ledger, airy_err *err);

int airy_ledger_sum_headers(const airy_ledger *ledger, uint64_t *checksum, airy_err *err);

// Collective, with rank 0's state. Reads the finished units back, takes the marks off those that
// are damaged, and counts them. A state without checksums gets them.
int airy_ledger_verify(airy_ledger *ledger, airy_state *state, int64_t *damaged, airy_err *err);
