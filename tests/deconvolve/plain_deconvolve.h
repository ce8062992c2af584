// The iteration of docs/deconvolve.md, as it is written there: direct sums on the whole extended
// grid.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int64_t size[3], radius[3], iterations;
  const double *h; // [2 r + 1] on each axis, of sum 1
  double voxel[3], background, tv;
  bool momentum, periodic;
} plain_recipe;

// `divergence` gets a number for each iteration.
void plain_deconvolve(const plain_recipe *recipe, const float *image, double *result,
                      double *divergence);
