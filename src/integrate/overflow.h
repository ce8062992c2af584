// A device calls this last, once a batch's results are on the host.
#pragma once

#include "integrate/job.h"

int airy_integrate_check_results(const airy_integrate_piece *p, airy_err *err);
