// OSKAR's telescope folders: a site, its stations, and each station's elements.
#pragma once

#include "core/pool.h"

typedef struct {
  int64_t elements;
  double (*element)[4]; // east, north and up in metres, and a weight; those add up to 1 or -1
  double turn_rad;      // of each element, from east towards north
} airy_oskar_station;

typedef struct {
  double longitude_deg, latitude_deg, height_m;
  const char *layout_path, *gains_path; // the second may be NULL
  int64_t antennas;
  double *enu_m;       // [antenna][3]
  int32_t *station_of; // [antenna]
  int64_t stations;    // that differ
  airy_oskar_station *station;
} airy_oskar_model;

// Is told of each text file before it is read.
typedef int airy_oskar_listener(void *self, const char *path, airy_err *err);

// `folder` is empty, or ends with a slash.
int airy_oskar_model_read(const char *folder, airy_oskar_listener *listen, void *self,
                          airy_pool *pool, airy_oskar_model *model, airy_err *err);
