// The frames of a master file whose /entry/data holds data_000001 and on, each often a link to a
// file of its own. A run that was stopped leaves links to files that never come.
#pragma once

#include "io/array/frame_list.h"
#include "io/hdf5/handles.h"

// *count is the number of such names.
int airy_h5_count_numbered(hid_t file, int *count, airy_err *err);

// Where missing files are taken, those at the end are dropped, which sets *dropped. Those before
// give frames that were never written, or are refused if nothing tells how many.
int airy_h5_list_numbered(airy_frames *frames, hid_t file, int count, bool *dropped, airy_err *err);
