// What a run does with the files that earlier runs have left.
#pragma once

#include "run/files/output.h"
#include "run/files/state.h"

typedef enum {
  AIRY_START,
  AIRY_ITERATE_ON, // makes the partial files anew, but keeps a checkpoint
  AIRY_CONTINUE,
  AIRY_FINISHED
} airy_course;

// By rank 0. Claims the targets, and settles their standings. Gives the state of the run that is to
// go on, or else one with only its folder_id. AIRY_EINPUT if going on would lose or mix up work.
int airy_course_choose(const airy_output *output, airy_pool *pool, airy_state *state,
                       airy_course *course, airy_err *err);

// Collective. Moves the context to the kind of device that a stopped run of this job was on, if
// there is such a run and such a device.
void airy_course_return_to_device(airy_ctx *ctx, const airy_output *output);

// AIRY_EINPUT, with the reason, unless the file has this job's stamp.
int airy_course_check_stamp(const airy_output *output, const airy_target *target, const char *path,
                            airy_err *err);
