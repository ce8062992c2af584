// pyFAI's calibrations: PONI files of versions 1 to 3, and the same keys inside a worker's JSON.
#pragma once

#include "io/text/yaml_tree.h"

typedef struct {
  const char *source; // names it in messages
  const char *text;   // as a PONI file
  airy_poni poni;     // with the spline's path resolved
  int64_t max_shape[2];
  const char *nexus_path; // of a NexusDetector, resolved; or NULL
  bool parallax;
  const char *sensor_material; // read only for the parallax; may be NULL
  double sensor_thickness_m;   // may be infinite
} airy_calibration;

// The result lives in the pool, and borrows the path or the map.
int airy_poni_read(const char *path, airy_pool *pool, airy_calibration *calibration, airy_err *err);
int airy_poni_from_map(const airy_yaml *map, airy_pool *pool, airy_calibration *calibration,
                       airy_err *err);

// Only the keys that describe the detector, into a calibration that starts zeroed.
int airy_poni_read_detector(const airy_yaml *map, airy_pool *pool, airy_calibration *calibration,
                            airy_err *err);
