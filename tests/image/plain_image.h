// The ops of airy image as plain loops in double, from their definitions.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PLAIN_MOST_VOXELS = 1 << 15 };

typedef struct {
  int n[3];
  double at[PLAIN_MOST_VOXELS];
} plain_volume;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `p` and `i`
#define EACH_VOXEL(n, p, i)                                                             \
  for (int i = 0, p[3]; (p)[0] = (i) / (n)[2] / (n)[1], (p)[1] = (i) / (n)[2] % (n)[1], \
           (p)[2] = (i) % (n)[2], (p)[0] < (n)[0];                                      \
       (i)++)
// NOLINTEND(bugprone-macro-parentheses)

typedef enum { PLAIN_MEAN, PLAIN_MEDIAN, PLAIN_MIN, PLAIN_MAX, PLAIN_SUM } plain_method;

void plain_rank(const plain_volume *a, plain_method method, const int *radius, bool sphere,
                plain_volume *out);
void plain_convolve(const plain_volume *a, const plain_volume *kernel, plain_volume *out);
void plain_gaussian(const plain_volume *a, const double *sigma, plain_volume *out);
void plain_derivatives(const plain_volume *a, bool sobel, plain_volume *out);
void plain_blocks(const plain_volume *a, plain_method method, const int *side, plain_volume *out);
// These fill the size that `out` has.
void plain_affine(const plain_volume *a, double m[3][4], bool linear, bool zero_outside,
                  plain_volume *out);
void plain_distance(const plain_volume *a, const double *voxel, plain_volume *out);
void plain_label(const plain_volume *a, bool diagonals, int least, plain_volume *out);
void plain_fill_holes(const plain_volume *a, plain_volume *out);
double plain_level(const plain_volume *a, bool integers, bool triangle);
