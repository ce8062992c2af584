// The frames of arrays of any format. Only the main thread may call these.
#pragma once

#include "io/array/frame_list.h"
#include "mpi/lockstep.h"

// Lists the frames of files, or of FILE::/dataset, from their headers. A frame that is seen to be
// bad is listed with its fault, and a file whose header is unreadable as one such frame. The ranks
// share out the files. `given` has the caller's array or NULL for each name, and may be NULL.
int airy_frames_add(airy_frames *frames, airy_lockstep *step, const char *const *names,
                    const airy_array *const *given, int64_t count, airy_err *err);

// The room that a fetch of this frame takes.
int64_t airy_frames_fetch_bytes(const airy_frame *frame);

// Makes a frame that needs it into one in `room`, or into one with a fault.
int airy_frames_fetch(airy_frames *frames, airy_frame *frame, void *room, airy_err *err);

// Passes all of a frame's values to `take`, a run at a time.
typedef void airy_frame_taker(void *self, int64_t first, int64_t count, const double *values);
int airy_frames_visit(airy_frames *frames, const airy_frame *frame, airy_frame_taker *take,
                      void *self, airy_err *err);

void airy_frames_clear(airy_frames *frames);
