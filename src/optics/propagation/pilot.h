// What Fresnel systems follow beside the wavefront: paraxial rays, and POPPY's pilot Gaussian beam.
#pragma once

#include <complex.h>

#include "optics/system.h"

// Takes a ray's height x and slope u to a x + b u and c x + d u.
typedef struct {
  double a, b, c, d;
} airy_optics_rays;

static inline void airy_optics_rays_travel(airy_optics_rays *rays, double distance_m) {
  rays->a += distance_m * rays->c;
  rays->b += distance_m * rays->d;
}

static inline void airy_optics_rays_refract(airy_optics_rays *rays, double power_per_m) {
  rays->c -= power_per_m * rays->a;
  rays->d -= power_per_m * rays->b;
}

typedef struct {
  double past_waist_m, rayleigh_m; // q's two parts
  airy_optics_rays rays;           // from the entrance
} airy_optics_pilot;

static inline airy_optics_pilot airy_optics_pilot_start(const airy_optics_system *s,
                                                        double wavelength_m) {
  return (airy_optics_pilot){
      .rayleigh_m = AIRY_PI * s->diameter_m * s->diameter_m / 4 / wavelength_m,
      .rays = {.a = 1, .d = 1}};
}

static inline bool airy_optics_pilot_is_flat(const airy_optics_pilot *beam) {
  return fabs(beam->past_waist_m) < beam->rayleigh_m;
}

static inline void airy_optics_pilot_travel(airy_optics_pilot *beam, double distance_m) {
  beam->past_waist_m += distance_m;
  airy_optics_rays_travel(&beam->rays, distance_m);
}

static inline void airy_optics_pilot_refract(airy_optics_pilot *beam, double power_per_m) {
  double complex inverse = 1 / (beam->past_waist_m + I * beam->rayleigh_m);
  double complex q =
      1 / ((airy_optics_pilot_is_flat(beam) ? I * cimag(inverse) : inverse) - power_per_m);
  beam->past_waist_m = creal(q);
  beam->rayleigh_m = cimag(q);
  airy_optics_rays_refract(&beam->rays, power_per_m);
}

// Image optics see angles, by the focal length of all lenses so far.
static inline double airy_optics_pilot_arcsec_per_m(const airy_optics_pilot *beam) {
  return -beam->rays.c / AIRY_OPTICS_ARCSEC;
}

static inline int airy_optics_pilot_check_masks(const airy_optics_pilot *beam,
                                                const airy_optics_system *s, int64_t first,
                                                int64_t end, airy_err *err) {
  int rc = AIRY_OK;
  for (const airy_optics_optic *mask = s->plane + first; mask < s->plane + end; mask++)
    NEED_AT(!mask->image || !mask->draw || fabs(beam->rays.c) > 1e-12, mask->node,
            "has a %s where the lenses so far have no focal length", mask->class_name);
done:
  return rc;
}

// The sample of a Fresnel Detector that lies on the axis, with so many along a pixel's side.
static inline double airy_optics_detector_centre(const airy_optics_optic *detector, int axis,
                                                 int64_t samples) {
  return floor((double)detector->pixels[axis] / 2) * (double)samples + (double)(samples - 1) / 2;
}
