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

  // The keys that the file leaves to airy. `images` stands for oversample or beam_ratio.
  struct {
    bool npix, diameter, images, detector;
  } chooses;
  int64_t default_npix;     // POPPY's, from which the choice starts
  int64_t edge_npix;        // that draws the first pupil's edges well enough, once that is known
  int64_t detector_samples; // along a pixel's side
  int64_t entrance_planes;  // through which the light is normalised as `first`

  airy_optics_numbers_list wavelengths_m, weights; // as given
  double weight_sum, band_m[2];                    // the shortest and the longest
  const airy_yaml *offset_node;
  double offset_arcsec, offset_angle_rad;
  airy_optics_normalization normalization;
  int64_t planes;
  airy_optics_optic *plane;
} airy_optics_system;

// The grid is POPPY's until airy_optics_sampling_choose.
// Planes that the sweep leaves alone are taken from `base`, if there is one, which must outlive it.
int airy_optics_system_read(airy_optics_reader *r, const airy_yaml *root,
                            const airy_optics_system *base, airy_optics_system *system,
                            airy_err *err);

// The first plane's grid.
airy_optics_ruler airy_optics_system_ruler(const airy_optics_system *system);
airy_optics_window airy_optics_system_entrance(
    const airy_optics_system *system); // the samples of it that are lit

// The end of the planes that stand in the first pupil.
int64_t airy_optics_system_first_pupil(const airy_optics_system *system);

// True if the system is propagated by Collins' integral, and not on the grids of a pilot beam.
static inline bool airy_optics_system_is_collins(const airy_optics_system *system) {
  return system->fresnel && system->chooses.images;
}

// The star's angles in the first plane, in radians.
void airy_optics_system_star(const airy_optics_system *system, double angle_rad[2]);

// Its Detector, or NULL.
const airy_optics_optic *airy_optics_system_detector(const airy_optics_system *system);
