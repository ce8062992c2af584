// Runs any workload: hands out its units, computes them on threads, writes and commits them.
#pragma once

#include "run/workers.h"

// The threads and memory that a plan takes. AIRY_EINPUT if it does not fit.
int airy_plan_fit(const airy_ctx *ctx, const airy_plan *plan, airy_workers_size *size,
                  airy_err *err);

// Collective. Rank 0 chooses the plan, unless `choose` is false, and all ranks adopt it and check
// that it fits in memory. An `auto` device is settled here.
int airy_plan_make(airy_ctx *ctx, const airy_work *work, void *job, bool choose, airy_plan *plan,
                   airy_err *err);

// Collective. On rank 0, `finished` marks the units to skip, or is NULL. Returns AIRY_ESTOPPED if
// the context asked for a stop and units remain; the finished ones are then marked.
int airy_run(airy_ctx *ctx, const airy_work *work, void *job, const airy_plan *plan,
             const bool *finished, const airy_sink *sink, airy_err *err);
