// Times the kernels that we keep by hand, in nanoseconds on one core. kernels.py builds and runs
// it.
//
//   kernels fft LENGTH          a float line there and back: ours, then FFTW's estimated plan
//   kernels matrix ROWS COLUMNS a complex line through a real matrix of doubles
#include <fftw3.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include "num/lines.h"
#include "optics/cpu/simd/lines.c" // its product is static

airy_lines_transform AIRY_AT_LEVEL(airy_lines_float);

enum { FLOAT_LANES = AIRY_VECTOR_BYTES / sizeof(float), REPEATS = 2000 };

// Zeros stay finite through any number of transforms, and take as long as other numbers.
static void *zeros(int64_t bytes) {
  return memset(aligned_alloc(64, airy_round_up(bytes, 64)), 0, bytes);
}

static void print_since(double began, int lines) {
  printf("%g\n", 1e9 * (omp_get_wtime() - began) / REPEATS / lines);
}

static void time_ffts(int length) {
  airy_lines_plan plan = airy_lines_plan_for(length, AIRY_WIDEST_RADIX);
  void *roots = zeros(plan.length * sizeof(fftwf_complex));
  airy_lines_roots(AIRY_SINGLE, plan.length, -1.0 / (double)plan.length, roots);
  plan.roots = roots;
  fftwf_complex *lines = zeros(plan.length * FLOAT_LANES * sizeof *lines);
  airy_prefetch_queue queue = {0};
  double began = omp_get_wtime();
  for (int i = 0; i < 2 * REPEATS; i++)
    AIRY_AT_LEVEL(airy_lines_float)(&plan, lines, i % 2, &queue);
  print_since(began, FLOAT_LANES);

  // FFTW is given its quickest layout, with each line in one piece.
  fftwf_plan plans[2];
  for (int inverse = 0; inverse < 2; inverse++)
    plans[inverse] = fftwf_plan_many_dft(1, &length, FLOAT_LANES, lines, NULL, 1, length, lines,
                                         NULL, 1, length, inverse ? 1 : -1, FFTW_ESTIMATE);
  began = omp_get_wtime();
  for (int i = 0; i < 2 * REPEATS; i++) fftwf_execute(plans[i % 2]);
  print_since(began, FLOAT_LANES);
}

static void time_product(int rows, int columns) {
  matrix_shape shape = {.parts = 1, .rows = rows, .columns = columns};
  shape.pitch = airy_round_up(columns, AIRY_OPTICS_MATRIX_STEP / sizeof(double));
  double *lines = zeros(AIRY_OPTICS_GROUP_LINES * rows * sizeof(pair));
  double *matrix = zeros(rows * shape.pitch * sizeof(double));
  double *out = zeros(AIRY_OPTICS_GROUP_LINES * shape.pitch * sizeof(pair));
  double began = omp_get_wtime();
  for (int i = 0; i < REPEATS; i++) {
    multiply_group(lines, 2 * shape.rows, matrix, shape, out);
    __asm__ volatile("" : : "r"(lines), "r"(matrix), "r"(out) : "memory"); // keeps each repeat
  }
  print_since(began, AIRY_OPTICS_GROUP_LINES);
}

int main(int count, char **words) {
  if (count == 3) time_ffts(atoi(words[2]));
  if (count == 4) time_product(atoi(words[2]), atoi(words[3]));
  return count != 3 && count != 4;
}
