#include "image/moments.h"

#include <math.h>
#include <stdlib.h>

__extension__ typedef unsigned __int128 wrapping;

airy_image_moments airy_image_moments_of_run(const int64_t *at, int64_t count, const double *values,
                                             double scale) {
  const wrapping n = (wrapping)count, z = (wrapping)at[AXIS_Z], y = (wrapping)at[AXIS_Y],
                 x = (wrapping)at[AXIS_X];
  const wrapping steps = (wrapping)(count * (count - 1) / 2), xs = n * x + steps;
  airy_wide_sum sum = 0, squares = 0, along = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t value = (int64_t)(values[i] * scale);
    sum += value;
    squares += (airy_wide_sum)value * value;
    along += (airy_wide_sum)value * i;
  }
  return (airy_image_moments){
      .places = {n * z, n * y, xs},
      .products = {n * z * z, n * y * y, x * (xs + steps) + steps * (2 * n - 1) / 3, n * z * y,
                   y * xs, xs * z},
      .values = (wrapping)sum,
      .squares = (wrapping)squares,
      .weighted = {(wrapping)sum * z, (wrapping)sum * y, (wrapping)sum * x + (wrapping)along},
      .low = {at[AXIS_Z], at[AXIS_Y], at[AXIS_X]},
      .high = {at[AXIS_Z] + 1, at[AXIS_Y] + 1, at[AXIS_X] + count}};
}

void airy_image_moments_add(airy_image_moments *sum, const airy_image_moments *more) {
  sum->values += more->values;
  sum->squares += more->squares;
  for (int i = 0; i < COUNT_OF(sum->products); i++) sum->products[i] += more->products[i];
  for (int a = 0; a < 3; a++) {
    sum->places[a] += more->places[a];
    sum->weighted[a] += more->weighted[a];
    sum->low[a] = airy_min(sum->low[a], more->low[a]);
    sum->high[a] = airy_max(sum->high[a], more->high[a]);
  }
}

static double real_of(wrapping sum) { return (double)(airy_wide_sum)sum; }

// Over n. The whole parts of the means come off exactly, so that no digits cancel.
static double covariance(wrapping products, wrapping a, wrapping b, int64_t voxels) {
  wrapping n = (wrapping)voxels, mean_a = (wrapping)((airy_wide_sum)a / voxels),
           mean_b = (wrapping)((airy_wide_sum)b / voxels);
  double count = (double)voxels,
         centred = real_of(products - mean_a * b - mean_b * a + n * mean_a * mean_b);
  return centred / count - real_of(a - n * mean_a) / count * (real_of(b - n * mean_b) / count);
}

// Jacobi's rotations leave the eigenvalues of a symmetric matrix on its diagonal.
static void diagonalise(double m[3][3]) {
  enum { ROTATIONS = 24 };
  for (int turn = 0; turn < ROTATIONS; turn++) {
    int p = turn % 3, q = (p + 1) % 3, r = (p + 2) % 3;
    if (fabs(m[p][q]) <= 1e-18 * (fabs(m[p][p]) + fabs(m[q][q]))) continue;
    double ratio = (m[q][q] - m[p][p]) / (2 * m[p][q]);
    double t = copysign(1, ratio) / (fabs(ratio) + sqrt(ratio * ratio + 1)),
           c = 1 / sqrt(t * t + 1);
    double rp = m[r][p], rq = m[r][q];
    m[p][p] -= t * m[p][q];
    m[q][q] += t * m[p][q];
    m[p][q] = m[q][p] = 0;
    m[r][p] = m[p][r] = c * (rp - t * rq);
    m[r][q] = m[q][r] = c * (t * rp + rq);
  }
}

static int by_falling(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)b, *(const double *)a);
}

airy_image_shape airy_image_moments_shape(const airy_image_moments *m, int64_t voxels, double scale,
                                          const airy_form *form) {
  const double *um = form->voxel_um;
  bool flat = form->size[AXIS_Z] == 1 || form->size[AXIS_Y] == 1 || form->size[AXIS_X] == 1;
  airy_image_shape shape = {
      .std = sqrt(fmax(covariance(m->squares, m->values, m->values, voxels), 0)) / scale};
  double spread[3][3];
  for (int a = 0; a < 3; a++) {
    int b = (a + 1) % 3;
    shape.weighted_um[a] = m->values ? real_of(m->weighted[a]) / real_of(m->values) * um[a] : NAN;
    shape.box[a] = m->low[a];
    shape.box[3 + a] = m->high[a];
    spread[a][a] = covariance(m->products[a], m->places[a], m->places[a], voxels) * um[a] * um[a];
    spread[a][b] = spread[b][a] =
        covariance(m->products[3 + a], m->places[a], m->places[b], voxels) * um[a] * um[b];
  }
  diagonalise(spread);
  for (int a = 0; a < 3; a++) shape.axes_um[a] = sqrt((flat ? 16 : 20) * fmax(spread[a][a], 0));
  qsort(shape.axes_um, 3, sizeof *shape.axes_um, by_falling);
  if (flat) shape.axes_um[2] = shape.axes_um[1];
  return shape;
}
