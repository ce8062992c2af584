// Lists one detector's frames, with their monitors and variances, and cuts them as --frames says.
#pragma once

#include "integrate/command/sources.h"
#include "integrate/job.h"

// The caller gives the selection its names. Fills in the rest of it, sources[2], the job's frames,
// and images->like.
int airy_integrate_select_frames(const airy_integrate_config *config, airy_integrate_images *images,
                                 airy_integrate_selection *selection, airy_frames *sources,
                                 airy_integrate_job *job, airy_err *err);
