#include "vis/footprint.h"

#include <complex.h>
#include <math.h>

// Horizontal vectors are complex numbers: east + i north.
typedef double complex vector;

static airy_vis_xyz baseline_of(const airy_vis_scheme *scheme, int64_t term) {
  double *const *at = scheme->position_m;
  int32_t one = scheme->term[term][0], two = scheme->term[term][1];
  return airy_vis_xyz_of(at[0][two] - at[0][one], at[1][two] - at[1][one], at[2][two] - at[2][one]);
}

static vector horizontal(airy_vis_xyz v) { return v.x + I * v.y; }
static double dot(vector a, vector b) { return creal(a) * creal(b) + cimag(a) * cimag(b); }
static double cross(vector a, vector b) { return creal(a) * cimag(b) - cimag(a) * creal(b); }

static double coordinate(const vector basis[2], int axis, vector v) {
  return cross(v, basis[!axis]) / cross(basis[axis], basis[!axis]);
}

// Shortest first, but with those under `noise` zeroed and last.
static void put_in_order(vector v[3], double noise) {
  for (int i = 0; i < 3; i++)
    if (dot(v[i], v[i]) < noise * noise) v[i] = 0;
  for (int step = 0; step < 3; step++) {
    vector *pair = v + step % 2, first = pair[0];
    if (pair[1] != 0 && (first == 0 || dot(pair[1], pair[1]) < dot(first, first))) {
      pair[0] = pair[1];
      pair[1] = first;
    }
  }
}

// Euclid's algorithm in the plane: leaves in v[0] and v[1] the shortest basis of the lattice that
// all three generate. False if that is finer than `least_m`.
static bool reduce(vector v[3], double least_m) {
  for (;;) {
    put_in_order(v, least_m / 100);
    if (v[0] != 0 && dot(v[0], v[0]) < least_m * least_m) return false;
    if (v[1] == 0) return true;
    double along = dot(v[1], v[0]) / dot(v[0], v[0]);
    if (fabs(along) > 0.501) // a hexagonal basis has just a half
      v[1] -= rint(along) * v[0];
    else if (v[2] != 0)
      v[2] -= rint(coordinate(v, 0, v[2])) * v[0] + rint(coordinate(v, 1, v[2])) * v[1];
    else
      return true;
  }
}

static bool find_lattice(const airy_vis_scheme *scheme, double least_m, vector basis[3]) {
  for (int64_t t = 0; t < scheme->terms; t++) {
    basis[2] = horizontal(baseline_of(scheme, t));
    if (!reduce(basis, least_m)) return false;
  }
  if (basis[0] == 0) basis[0] = 1;
  if (basis[1] == 0) basis[1] = I * basis[0];
  return true;
}

// The direction of the greatest spread, and the one across it.
static void find_principal_axes(const airy_vis_scheme *scheme, vector basis[2]) {
  vector squares = 0;
  for (int64_t t = 0; t < scheme->terms; t++) {
    vector v = horizontal(baseline_of(scheme, t));
    squares += dot(v, conj(v)) + I * cross(conj(v), v);
  }
  basis[0] = cexp(I * carg(squares) / 2);
  basis[1] = I * basis[0];
}

static airy_vis_xyz residual_of(const airy_vis_scheme *scheme, const airy_vis_footprint *f,
                                int64_t t) {
  return airy_vis_blend(1, baseline_of(scheme, t), -1,
                        airy_vis_blend(f->term[t][0], f->axis[0], f->term[t][1], f->axis[1]));
}

// One step of least squares. The ridge leaves alone an axis that no baseline uses.
static void refine_axes(const airy_vis_scheme *scheme, airy_vis_footprint *f) {
  double first = 1e-12, second = 1e-12, both = 0;
  airy_vis_xyz pull[2] = {{0}};
  for (int64_t t = 0; t < scheme->terms; t++) {
    const double *c = f->term[t];
    airy_vis_xyz residual = residual_of(scheme, f, t);
    first += c[0] * c[0];
    second += c[1] * c[1];
    both += c[0] * c[1];
    for (int k = 0; k < 2; k++) pull[k] = airy_vis_blend(1, pull[k], c[k], residual);
  }
  for (int k = 0; k < 2; k++)
    f->axis[k] = airy_vis_blend(1, f->axis[k], 1 / (first * second - both * both),
                                airy_vis_blend(k ? first : second, pull[k], -both, pull[!k]));
}

// Returns how far across the ground the worst baseline is from its coordinates.
static double project(const airy_vis_scheme *scheme, const vector basis[2], airy_vis_footprint *f) {
  for (int k = 0; k < 2; k++) {
    f->axis[k] = airy_vis_xyz_of(creal(basis[k]), cimag(basis[k]), 0);
    for (int64_t t = 0; t < scheme->terms; t++) {
      double exact = coordinate(basis, k, horizontal(baseline_of(scheme, t)));
      f->term[t][k] = f->lattice ? round(exact) : exact;
    }
  }
  refine_axes(scheme, f);
  double worst_m2 = 0, extent[3] = {0};
  for (int64_t t = 0; t < scheme->terms; t++) {
    airy_vis_xyz residual = residual_of(scheme, f, t);
    f->term[t][2] = residual.z;
    double miss_m2 = dot(horizontal(residual), horizontal(residual));
    if (miss_m2 > worst_m2) worst_m2 = miss_m2;
    for (int k = 0; k < 3; k++)
      if (fabs(f->term[t][k]) > extent[k]) extent[k] = fabs(f->term[t][k]);
  }
  for (int k = 0; k < 3; k++) f->extent[k] = extent[k];
  return sqrt(worst_m2);
}

airy_vis_xyz airy_vis_footprint_place(const airy_vis_footprint *footprint, airy_vis_xyz v) {
  const airy_vis_xyz *axis = footprint->axis;
  vector basis[2] = {horizontal(axis[0]), horizontal(axis[1])};
  double first = coordinate(basis, 0, horizontal(v)), second = coordinate(basis, 1, horizontal(v));
  return airy_vis_xyz_of(first, second, v.z - first * axis[0].z - second * axis[1].z);
}

int airy_vis_footprint_build(const airy_vis_scheme *scheme, double slack_m, double least_cell_m,
                             airy_pool *pool, airy_vis_footprint *footprint, airy_err *err) {
  int rc;
  vector basis[3] = {0};
  ALLOC(pool, footprint->term, scheme->terms);
  footprint->longest_m = 0;
  for (int64_t t = 0; t < scheme->terms; t++)
    footprint->longest_m = fmax(footprint->longest_m, airy_vis_length(baseline_of(scheme, t)));
  footprint->lattice = isfinite(least_cell_m) && find_lattice(scheme, least_cell_m, basis);
  if (footprint->lattice && project(scheme, basis, footprint) <= slack_m) goto done;
  footprint->lattice = false;
  find_principal_axes(scheme, basis);
  project(scheme, basis, footprint);
done:
  return rc;
}
