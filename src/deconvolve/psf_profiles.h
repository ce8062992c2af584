// What the PSFs of objectives share: intensities by radius and plane, and their means over pixels.
#pragma once

#include "deconvolve/psf.h"

// Samples of [2 r + 1] on each axis.
typedef struct {
  int64_t radius[3];
  double *values;
} airy_psf_drawing;

// The intensity at [radius + 1][z], so that a cubic at the axis finds its mirror image.
typedef struct {
  double step_um, *values;
  int64_t radii, planes;
} airy_psf_profiles;

enum { AIRY_PSF_MOST_PHASE = 20000 }; // in radians, over an integral

// Gauss-Legendre points and weights on [0, 1].
void airy_psf_find_points(int count, double *at, double *weight);

// Adds Lagrange's cubic through the four nearest radii, for each plane.
void airy_psf_add_profile(const airy_psf_profiles *p, double radius_um, double weight,
                          double *restrict sum);

// At the plane z, and at the four places that y and x give with either sign.
void airy_psf_set_mirrors(const airy_psf_drawing *d, int64_t z, int64_t y, int64_t x, double value);

// The radius that the profiles must reach.
double airy_psf_corner_um(const airy_psf_drawing *d, const double *um);

// The profiles have all planes, or if they are fewer those from the middle on.
int airy_psf_average_pixels(const airy_psf_profiles *p, const double *um, int threads,
                            const airy_psf_drawing *d, airy_err *err);

// For the vectorial and confocal models.
int airy_psf_draw_vectorial(const airy_psf_source *source, const airy_form *image, int threads,
                            const airy_psf_drawing *d, airy_err *err);
