// What a NeXus file says of the detector that took its frames: the marks of invalid values, and the
// masks, which are added to frames->pixel_masks.
#pragma once

#include "io/array/frame_list.h"
#include "io/hdf5/handles.h"

// Lists the frames of a dataset. A mask is such a dataset, of any layout.
typedef int airy_h5_lister(airy_frames *frames, hid_t file, const char *name, airy_frame_list *list,
                           airy_err *err);

// For a dataset of the open file `path`. An Eiger's data file says nothing itself, so the master
// file beside it is read too, and added to frames->masters.
int airy_h5_read_detector(airy_frames *frames, hid_t file, const char *path, const char *dataset,
                          airy_h5_lister *lister, airy_marks *marks, airy_err *err);
