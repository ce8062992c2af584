#include "run/files/ledger.h"

#include "num/checksum.h"

static const double first_commit_s = 1;

// A stop is not heeded sooner, so that even a brief run gets past a brief check.
static const double least_verifying_s = 1;

int airy_ledger_init(airy_ledger *ledger, airy_pool *pool, airy_err *err) {
  int rc;
  ledger->began_s = airy_clock_s();
  ALLOC(pool, ledger->checksums, ledger->plan->units);
  ALLOC(pool, ledger->open, ledger->plan->units);
done:
  return rc;
}

// A run that ends before its first commit needs no checksums. Should it be stopped after all, its
// units are read back.
static bool will_end_soon(const airy_ledger *ledger) {
  double spent_s = airy_clock_s() - ledger->began_s;
  return airy_comm_size(ledger->ctx->comm) == 1 &&
         spent_s * (double)ledger->plan->units < first_commit_s * (double)ledger->entered;
}

void airy_ledger_enter(airy_ledger *ledger, int64_t unit, const void *result) {
  const airy_format *format = ledger->format;
  int64_t known = 0;
  ledger->entered++;
  if (result && format->bytes_in_result && !will_end_soon(ledger))
    known = format->bytes_in_result(ledger->job, unit);
  ledger->checksums[unit] = airy_checksum(0, result, known);
  ledger->open[ledger->open_count++] = (struct airy_open_entry){.unit = unit, .known_bytes = known};
}

// This rank's share of the unit if ranks work together, and else all of it.
static int sum_unit(const airy_ledger *ledger, airy_audit *audit, int64_t unit, int64_t known,
                    airy_err *err) {
  const airy_comm *comm = ledger->plan->together ? ledger->ctx->comm : airy_comm_alone();
  airy_audit_start(audit, airy_comm_rank(comm), airy_comm_size(comm), known);
  return ledger->format->locate(ledger->job, ledger->partial, unit, audit, err);
}

int airy_ledger_settle(airy_ledger *ledger, airy_err *err) {
  int rc = AIRY_OK;
  const airy_comm *comm = ledger->plan->together ? ledger->ctx->comm : airy_comm_alone();
  airy_audit audit = {0};
  for (; ledger->open_count; ledger->open_count--) {
    struct airy_open_entry entry = ledger->open[ledger->open_count - 1];
    // What cannot be read back of our own file is a failure of the run, not of the input.
    rc = sum_unit(ledger, &audit, entry.unit, entry.known_bytes, err) ? AIRY_ERUN : AIRY_OK;
    TRY(airy_agree(comm, rc, err));
    airy_comm_sum_integers(comm, (int64_t *)&audit.sum, 1);
    ledger->checksums[entry.unit] += audit.sum;
  }
done:
  airy_audit_close(&audit);
  return rc;
}

int airy_ledger_sum_headers(const airy_ledger *ledger, uint64_t *checksum, airy_err *err) {
  airy_audit audit = {0};
  airy_audit_start(&audit, 0, 1, 0);
  int rc = ledger->format->locate(ledger->job, ledger->partial, AIRY_HEADERS, &audit, err);
  *checksum = audit.sum;
  airy_audit_close(&audit);
  return rc;
}

static int sum_finished(airy_ledger *ledger, const bool *finished, airy_err *err) {
  int rc = AIRY_OK;
  const airy_comm *comm = ledger->ctx->comm;
  int64_t count = 0;
  double heeds_at_s = airy_clock_s() + least_verifying_s;
  airy_audit audit = {0};
  for (int64_t unit = 0; unit < ledger->plan->units; unit++) {
    if (!finished[unit]) continue;
    if (!ledger->plan->together && count++ % airy_comm_size(comm) != airy_comm_rank(comm)) continue;
    NEED(airy_clock_s() < heeds_at_s || !airy_ctx_stopping(ledger->ctx, 0), AIRY_ESTOPPED,
         "stopped while checking the saved work");
    TRY(sum_unit(ledger, &audit, unit, 0, err));
    ledger->checksums[unit] = audit.sum;
  }
done:
  airy_audit_close(&audit);
  return rc;
}

static int compare(const airy_ledger *ledger, airy_state *state, int64_t *damaged, airy_err *err) {
  int rc;
  uint64_t of_headers;
  TRY(airy_ledger_sum_headers(ledger, &of_headers, err));
  NEED(!state->checksums || of_headers == state->header_checksum, AIRY_EINPUT,
       "its header is damaged");
  if (state->checksums)
    for (int64_t unit = 0; unit < state->units; unit++) {
      if (!state->finished[unit] || state->checksums[unit] == ledger->checksums[unit]) continue;
      state->finished[unit] = false;
      ++*damaged;
    }
  state->header_checksum = of_headers;
  state->checksums = ledger->checksums;
done:
  return rc;
}

int airy_ledger_verify(airy_ledger *ledger, airy_state *state, int64_t *damaged, airy_err *err) {
  int rc;
  const airy_comm *comm = ledger->ctx->comm;
  bool root = airy_comm_rank(comm) == 0;
  airy_pool pool = {0};
  bool *finished = root ? state->finished : airy_pool_alloc(&pool, ledger->plan->units, 1);
  *damaged = 0;
  TRY(airy_agree(comm, finished ? AIRY_OK : OUT_OF_MEMORY, err));
  airy_comm_broadcast(comm, finished, ledger->plan->units);
  TRY(airy_agree(comm, sum_finished(ledger, finished, err), err));
  airy_comm_sum_integers(comm, (int64_t *)ledger->checksums, ledger->plan->units);
  rc = airy_agree(comm, root ? compare(ledger, state, damaged, err) : AIRY_OK, err);
done:
  airy_pool_free(&pool);
  return rc;
}
