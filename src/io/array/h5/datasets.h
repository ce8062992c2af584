// Which datasets of an HDF5 file hold its frames, their mask and their monitor.
#pragma once

#include "io/array/frame_list.h"

// `dataset` may be NULL.
int airy_h5_list_frames(airy_frames *frames, const char *path, const char *dataset, airy_err *err);
