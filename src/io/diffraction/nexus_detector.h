// A detector as pyFAI's NexusDetector stores it: the first NXdetector group of an HDF5 file.
#pragma once

#include "core/pool.h"

enum { AIRY_PIXEL_CORNERS = 4, AIRY_CORNER_FLOATS = 3 };

typedef struct {
  const char *group;
  int64_t shape[2];
  double pixel_m[2];
  int orientation;     // 0 if it states none
  const uint8_t *mask; // [row][column], with the pixels whose corners are not finite
  // [row][column][corner][dz, along rows, along columns] in metres, or NULL. The corners are those
  // at (i, j), (i + 1, j), (i + 1, j + 1) and (i, j + 1).
  const float *corners;
  bool has_flat, has_dark, has_dummy;
  double dummy, delta_dummy;
} airy_nexus_detector;

// Refuses a detector whose shape is not that of the frames, which `frames_name` names. The result
// lives in the pool.
int airy_nexus_detector_read(const char *path, const int64_t shape[2], const char *frames_name,
                             airy_pool *pool, airy_nexus_detector *detector, airy_err *err);
