// Point spread functions: made from a model or taken from samples, and prepared for an image.
#pragma once

#include "core/pool.h"
#include "volume/stack.h"

typedef struct airy_deconvolve_psf {
  int64_t radius[3];
  double *h;    // [2 r + 1] on each axis, of sum 1
  double *sums; // [2 r + 2] on each axis: of h below each index
  // How far before and after the image w can be other than 0, and one voxel more.
  int64_t reach[3][2];
  bool shifted;  // so that its centroid, and not its brightest voxel, is the origin
  bool mirrored; // in z, and through the axis, so that its transform is real and even in z
  const struct airy_deconvolve_psf *back; // of the Wiener method, with g for h; or NULL
} airy_deconvolve_psf;

enum { AIRY_WIENER_ITERATIONS = 5 }; // by default

#define AIRY_DECONVOLVE_LEAST_SENSITIVITY 0.01 // s, for a w that is not 0

// Fills in source->size and source->values, in the pool, from the one volume of a stack.
int airy_deconvolve_psf_read(const airy_stack *stack, airy_pool *pool, airy_psf_source *source,
                             airy_err *err);

// The same from its model, as far as an image of this form can feel it.
int airy_deconvolve_psf_draw(const airy_form *image, int threads, airy_pool *pool,
                             airy_psf_source *source, airy_err *err);

// The median of the planes' rims, and the share of the sum that subtracting it would remove.
int airy_deconvolve_psf_find_offset(const airy_psf_source *source, double *offset, double *removed,
                                    airy_err *err);

// Moves *origin from the brightest voxel to the centroid of the samples' core, unless that is near.
// The source then holds the shifted samples, in the pool.
int airy_deconvolve_psf_shift(airy_psf_source *source, int64_t *origin, bool *shifted,
                              airy_pool *pool, airy_err *err);

// From any kind of source. It lives in the pool.
int airy_deconvolve_psf_prepare(const airy_psf_source *source, const airy_form *image, int threads,
                                airy_pool *pool, airy_deconvolve_psf *psf, airy_err *err);

// Gives it its `back`, in the pool.
int airy_deconvolve_psf_invert(airy_deconvolve_psf *psf, double alpha, airy_pool *pool,
                               airy_err *err);

static inline bool airy_deconvolve_psf_is_vectorial(const airy_psf_source *source) {
  return source->kind == AIRY_PSF_VECTORIAL || source->kind == AIRY_PSF_CONFOCAL;
}

static inline int64_t airy_deconvolve_psf_side(const airy_deconvolve_psf *psf, int axis) {
  return 2 * psf->radius[axis] + 1;
}

// h at offset 0 in x, for offsets in z and y.
static inline double *airy_deconvolve_psf_row(const airy_deconvolve_psf *psf, int64_t z,
                                              int64_t y) {
  const int64_t *r = psf->radius;
  return psf->h +
         ((z + r[AXIS_Z]) * airy_deconvolve_psf_side(psf, AXIS_Y) + y + r[AXIS_Y]) *
             airy_deconvolve_psf_side(psf, AXIS_X) +
         r[AXIS_X];
}
