// The frames of any dataset. HDF5 fills in silently for a virtual dataset's missing source, so we
// visit each source ourselves.
#pragma once

#include "io/array/h5/stack.h"

// Also adds to frames->linked, and sets frames->converts and frames->chunk_bytes.
int airy_h5_list_dataset(airy_frames *frames, hid_t file, const char *name, airy_frame_list *list,
                         airy_err *err);
