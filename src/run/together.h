// The driver's loop for ranks that go through the units together, each on one worker.
#pragma once

#include "run/work.h"

// As airy_run.
int airy_run_together(airy_ctx *ctx, const airy_work *work, void *job, const airy_plan *plan,
                      const bool *finished, const airy_sink *sink, airy_err *err);
