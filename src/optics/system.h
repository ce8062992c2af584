// An optical system at one point of its sweep.
#pragma once

#include "optics/reader.h"

typedef enum {
  AIRY_OPTICS_NORM_FIRST,
  AIRY_OPTICS_NORM_EXIT_PUPIL,
  AIRY_OPTICS_NORM_LAST,
  AIRY_OPTICS_NORM_NONE
} airy_optics_normalization;
extern const char *const airy_optics_normalization_names[];

typedef struct {
  const airy_yaml *root;
  bool fresnel;
  int64_t npix, oversample, grid; // N, Q and M
  double diameter_m;

  airy_optics_numbers_list wavelengths_m, weights; // as given
  double weight_sum, band_m[2];                    // the shortest and the longest
  const airy_yaml *offset_node;
  double offset_arcsec, offset_angle_rad;
  airy_optics_normalization normalization;
  int64_t planes;
  airy_optics_optic *plane;
} airy_optics_system;

// Planes that the sweep leaves alone are taken from `base`, if there is one, which must outlive it.
int airy_optics_system_read(airy_optics_reader *r, const airy_yaml *root,
                            const airy_optics_system *base, airy_optics_system *system,
                            airy_err *err);

// The first plane's grid.
airy_optics_ruler airy_optics_system_ruler(const airy_optics_system *system);
airy_optics_window airy_optics_system_entrance(
    const airy_optics_system *system); // the samples of it that are lit

// Its Detector, or NULL.
const airy_optics_optic *airy_optics_system_detector(const airy_optics_system *system);
