// cuBLAS's batched products, as plain loops over column-major matrices.
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "card.h"

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

struct cublasContext {
  object object;
  CUstream stream;
};

typedef struct {
  const void *start;
  cublasOperation_t op;
  int64_t leading, batch_stride;
} matrix;

typedef struct {
  int number_bytes; // of an element, or of each part of a complex one
  int parts;
  int64_t m, n, k, batch;
  double complex alpha, beta;
  matrix a, b, c;
} product;

static double complex number_at(const product *p, const void *start, int64_t index) {
  if (p->number_bytes == sizeof(float))
    return p->parts == 2 ? ((const float complex *)start)[index] : ((const float *)start)[index];
  return p->parts == 2 ? ((const double complex *)start)[index] : ((const double *)start)[index];
}

static void set_number(const product *p, void *start, int64_t index, double complex value) {
  const double parts[] = {creal(value), cimag(value)};
  for (int part = 0; part < (p->parts == 2 ? 2 : 1); part++) {
    if (p->number_bytes == sizeof(float))
      ((float *)start)[index * p->parts + part] = (float)parts[part];
    else
      ((double *)start)[index * p->parts + part] = parts[part];
  }
}

static int64_t index_of(const matrix *x, int64_t member, int64_t row, int64_t column) {
  return member * x->batch_stride +
         (x->op == CUBLAS_OP_N ? column * x->leading + row : row * x->leading + column);
}

static double complex element(const product *p, const matrix *x, int64_t member, int64_t row,
                              int64_t column) {
  double complex value = number_at(p, x->start, index_of(x, member, row, column));
  return x->op == CUBLAS_OP_C ? conj(value) : value;
}

static int64_t flops_of(const product *p) {
  return 2 * p->m * p->n * p->k * p->batch * p->parts * p->parts;
}

// Without the checks for infinities of C's own product, which keep a loop out of vectors.
static inline double complex times(double complex a, double complex b) {
  return __builtin_complex(creal(a) * creal(b) - cimag(a) * cimag(b),
                           creal(a) * cimag(b) + cimag(a) * creal(b));
}

static void multiply(const product *p, int64_t member) {
  double complex *a = malloc((p->k + 1) * p->m * sizeof *a), *sums = a + p->k * p->m;
  REQUIRE(a);
  bool finite = true;
  for (int64_t i = 0; i < p->k * p->m; i++) {
    a[i] = element(p, &p->a, member, i % p->m, i / p->m);
    finite &= isfinite(creal(a[i])) && isfinite(cimag(a[i]));
  }
  for (int64_t column = 0; column < p->n; column++) {
    memset(sums, 0, p->m * sizeof *sums);
    for (int64_t i = 0; i < p->k; i++) {
      double complex b = element(p, &p->b, member, i, column);
      if (finite && b == 0) continue; // airy times a card with a large product of zeros
      for (int64_t row = 0; row < p->m; row++) sums[row] += times(a[i * p->m + row], b);
    }
    for (int64_t row = 0; row < p->m; row++) {
      double complex kept = p->beta != 0 ? p->beta * element(p, &p->c, member, row, column) : 0;
      set_number(p, (void *)p->c.start, index_of(&p->c, member, row, column),
                 p->alpha * sums[row] + kept);
    }
  }
  free(a);
}

static double run_product(void *arguments) {
  const product *p = arguments;
  if (!is_null())
    for (int64_t member = 0; member < p->batch; member++) multiply(p, member);
  double slowness = p->number_bytes == sizeof(double) ? setting("STAND_IN_DOUBLE_SLOWNESS", 1) : 1;
  return launch_s + slowness * (double)flops_of(p) / single_flops_per_s;
}

// Checks an operand of so many rows and columns after its op, and counts it.
static void admit(const product *p, matrix *x, int64_t rows, int64_t columns) {
  int64_t element_bytes = (int64_t)p->number_bytes * p->parts;
  REQUIRE(x->leading >= (x->op == CUBLAS_OP_N ? rows : columns) && x->batch_stride >= 0);
  REQUIRE((uintptr_t)x->start % element_bytes == 0);
  int64_t span = index_of(x, p->batch - 1, rows - 1, columns - 1) + 1;
  x->start = device_range((uintptr_t)x->start, span * element_bytes, "a matrix product");
  tally.product_bytes += rows * columns * element_bytes * (x->batch_stride ? p->batch : 1);
}

static cublasStatus_t queue_product(cublasHandle_t handle, product *p, const void *alpha,
                                    const void *beta) {
  LOCKED;
  LIVE(handle, BLAS);
  REQUIRE(p->m > 0 && p->n > 0 && p->k > 0 && p->batch > 0);
  REQUIRE(p->batch == 1 || p->c.batch_stride > 0);
  p->alpha = number_at(p, alpha, 0);
  p->beta = number_at(p, beta, 0);
  admit(p, &p->a, p->m, p->k);
  admit(p, &p->b, p->k, p->n);
  admit(p, &p->c, p->m, p->n);
  if (p->beta != 0) tally.product_bytes += p->m * p->n * p->batch * p->number_bytes * p->parts;
  tally.products++;
  tally.product_sums += p->m * p->n * p->batch;
  tally.product_flops += flops_of(p);
  enqueue(LIVE(handle->stream, STREAM), run_product, p, sizeof *p);
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PRODUCT(name, type, real, count)                                                         \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, \
                      int m, int n, int k, const type *alpha, const type *A, int lda,            \
                      long long strideA, const type *B, int ldb, long long strideB,              \
                      const type *beta, type *C, int ldc, long long strideC, int batchCount) {   \
    product p = {.number_bytes = sizeof(real),                                                   \
                 .parts = count,                                                                 \
                 .m = m,                                                                         \
                 .n = n,                                                                         \
                 .k = k,                                                                         \
                 .batch = batchCount,                                                            \
                 .a = {A, transa, lda, strideA},                                                 \
                 .b = {B, transb, ldb, strideB},                                                 \
                 .c = {C, CUBLAS_OP_N, ldc, strideC}};                                           \
    return queue_product(handle, &p, alpha, beta);                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)
PRODUCT(cublasSgemmStridedBatched, float, float, 1)
PRODUCT(cublasDgemmStridedBatched, double, double, 1)
PRODUCT(cublasCgemmStridedBatched, cuComplex, float, 2)
PRODUCT(cublasZgemmStridedBatched, cuDoubleComplex, double, 2)

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  LOCKED;
  *handle = make_object(BLAS, sizeof **handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  LOCKED;
  END(handle, BLAS);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  LOCKED;
  LIVE(handle, BLAS);
  handle->stream = LIVE(streamId, STREAM);
  return CUBLAS_STATUS_SUCCESS;
}
