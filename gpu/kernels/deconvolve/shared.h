// The formulas of an iteration, for the CPU's vectors and for a GPU's items. Intensities are in
// units of the image's mean. docs/deconvolve.md names the symbols.
#ifndef AIRY_DECONVOLVE_SHARED_H
#define AIRY_DECONVOLVE_SHARED_H

#define RL_FLOOR ((REAL)1e-6) // e

#ifndef RL_AT_LEAST
#define RL_AT_LEAST(least, x) fmax(x, least)
#define RL_ROOT(x) sqrt(x)
#endif

// f. What is transformed is p - e, which is 0 wherever w is.
DEVICE LANES rl_expected(LANES blurred, REAL background) {
  return RL_AT_LEAST(RL_FLOOR, blurred + (background + RL_FLOOR));
}

DEVICE LANES rl_estimate(LANES p, LANES w, LANES correction) {
  return RL_AT_LEAST(RL_FLOOR, p * w * correction);
}

DEVICE LANES rl_prediction(LANES n, LANES x, REAL momentum) {
  return RL_AT_LEAST(RL_FLOOR, n + momentum * (n - x));
}

// One over the softened length of the gradient, from p at a voxel and at the next on each axis.
DEVICE LANES rl_flatness(LANES p, LANES z, LANES y, LANES x, REAL per_z, REAL per_y) {
  z = (z - p) * per_z;
  y = (y - p) * per_y;
  x = x - p;
  return 1 / RL_ROOT(z * z + y * y + x * x + (REAL)1e-4);
}

// curv(p), where AT(dz, dy, dx) is p at an offset, or at the grid's nearest voxel. per_z and per_y
// are 1 / a.
#define RL_FLATNESS(AT, z, y, x) \
  rl_flatness(AT(z, y, x), AT((z) + 1, y, x), AT(z, (y) + 1, x), AT(z, y, (x) + 1), per_z, per_y)
#define RL_SLOPES(AT, z, y, x)          \
  ((AT(z, y, x) - AT(0, 0, 0)) * here - \
   (AT(0, 0, 0) - AT(-(z), -(y), -(x))) * RL_FLATNESS(AT, -(z), -(y), -(x)))
#define RL_CURVATURE(AT, curvature)                                                  \
  do {                                                                               \
    LANES here = RL_FLATNESS(AT, 0, 0, 0);                                           \
    (curvature) = RL_SLOPES(AT, 1, 0, 0) * (per_z * per_z) +                         \
                  RL_SLOPES(AT, 0, 1, 0) * (per_y * per_y) + RL_SLOPES(AT, 0, 0, 1); \
  } while (0)

#endif
