#include "run/poll.h"

#include <inttypes.h>

static const double save_every_s = 600, slow_disk_bytes_per_s = 100e6;

// A time limit must leave room to reach the next poll and to save there. That room is set aside
// only after an iteration, so that each run gets somewhere.
static bool must_stop(const airy_poll *poll, int64_t iteration, double now_s) {
  if (!poll->ctx) return airy_worker_abandoned(poll->worker);
  double needed_s = now_s - poll->asked_s + (double)poll->bytes / slow_disk_bytes_per_s;
  return airy_ctx_stopping(poll->ctx, iteration > poll->first_iteration ? needed_s : 0);
}

// Collective. True if it is so on any rank.
static bool on_any_rank(const airy_comm *comm, bool own) {
  int64_t any = own;
  airy_comm_max(comm, &any);
  return any;
}

int airy_poll_ask(airy_poll *poll, int64_t iteration, bool failing, airy_err *err) {
  int rc = AIRY_OK;
  double now_s = airy_clock_s();
  if (!poll->begun) {
    poll->begun = true;
    poll->first_iteration = iteration;
    poll->save_at_s = now_s + save_every_s;
  }
  bool stopping = must_stop(poll, iteration, now_s) || failing;
  poll->asked_s = now_s;
  if (!on_any_rank(poll->comm, stopping || now_s > poll->save_at_s)) goto done;
  TRY(poll->save(poll->self, err));
  poll->asked_s = airy_clock_s();
  poll->save_at_s = poll->asked_s + save_every_s;
  if (!on_any_rank(poll->comm, stopping)) goto done;
  if (poll->iterations)
    rc = FAILURE(AIRY_ESTOPPED, "stopped after %" PRId64 " of %" PRId64 " iterations", iteration,
                 poll->iterations);
  else
    rc = FAILURE(AIRY_ESTOPPED, "stopped after %" PRId64 " iterations", iteration);
done:
  return rc;
}
