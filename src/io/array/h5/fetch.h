// The frames that only HDF5 can find: those of long stacks, of virtual datasets in parts, and of
// chunks that are not one frame each.
#pragma once

#include "io/array/frame_list.h"

// As airy_frames_fetch. It leaves frames->fetcher open.
int airy_h5_fetch_frame(airy_frames *frames, airy_frame *frame, void *room, airy_err *err);
void airy_h5_fetcher_free(struct airy_h5_fetcher *fetcher);
