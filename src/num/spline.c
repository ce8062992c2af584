#include "num/spline.h"

#include "core/base.h"
#include "core/pool.h"

// One row of the factored tridiagonal system for the inner curvatures M:
//   below M[k-1] + pivot M[k] + above M[k+1] = 6 (slope[k] - slope[k-1]).
typedef struct {
  double step, below, pivot, above;
} row;

// The steps of `rows` are set. Not-a-knot means that M is linear across the second knot and the
// last but one, which is substituted into their rows.
static void factor(row *rows, int64_t n) {
  for (int64_t k = 1; k < n - 1; k++) {
    double left = rows[k - 1].step, right = rows[k].step;
    row *r = &rows[k];
    *r = (row){right, left, 2 * (left + right), right};
    if (k == 1)
      *r = (row){right, 0, r->pivot + left * (1 + left / right), right - left * left / right};
    if (k == n - 2)
      *r = (row){right, left - right * right / left, r->pivot + right * (1 + right / left), 0};
    r->pivot -= r->below * rows[k - 1].above;
    r->above /= r->pivot;
  }
}

static void solve(const row *rows, int64_t n, const double *restrict y, int64_t y_stride,
                  int64_t width, double *restrict m, int64_t m_stride) {
  for (int64_t w = 0; w < width; w++) m[w] = m[(n - 1) * m_stride + w] = 0;
  for (int64_t k = 1; k < n - 1; k++) {
    double left = 6 / rows[k - 1].step / rows[k].pivot, right = 6 / rows[k].step / rows[k].pivot;
    double below = rows[k].below / rows[k].pivot, *now = m + k * m_stride;
    const double *at = y + k * y_stride;
    for (int64_t w = 0; w < width; w++)
      now[w] = right * (at[w + y_stride] - at[w]) - left * (at[w] - at[w - y_stride]) -
               below * now[w - m_stride];
  }
  for (int64_t k = n - 3; k >= 1; k--)
    for (int64_t w = 0; w < width; w++)
      m[k * m_stride + w] -= rows[k].above * m[(k + 1) * m_stride + w];
  double first = rows[0].step / rows[1].step, last = rows[n - 2].step / rows[n - 3].step;
  double *end = m + (n - 1) * m_stride;
  for (int64_t w = 0; w < width; w++) {
    m[w] = (1 + first) * m[w + m_stride] - first * m[w + 2 * m_stride];
    end[w] = (1 + last) * end[w - m_stride] - last * end[w - 2 * m_stride];
  }
}

int airy_spline_curvatures(const double *x, int64_t n, const double *y, int64_t stride,
                           int64_t width, double *curvature, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  row *rows;
  ALLOC(&pool, rows, n);
  for (int64_t k = 0; k < n - 1; k++) rows[k].step = x[k + 1] - x[k];
  factor(rows, n);
  solve(rows, n, y, stride, width, curvature, stride);
done:
  airy_pool_free(&pool);
  return rc;
}

int64_t airy_interval(const double *x, int64_t stride_bytes, int64_t n, double at) {
  int64_t low = 0, high = n - 1;
  while (high - low > 1) {
    int64_t middle = (low + high) / 2;
    *(*(const double *)((const char *)x + middle * stride_bytes) <= at ? &low : &high) = middle;
  }
  return low;
}

airy_taps airy_spline_taps(const double *x, int64_t n, double at) {
  int64_t k = airy_interval(x, sizeof *x, n, at);
  double step = x[k + 1] - x[k], t = (at - x[k]) / step, u = 1 - t, bend = step * step / 6;
  return (airy_taps){
      4, {k, k + 1, n + k, n + k + 1}, {u, t, bend * u * (u * u - 1), bend * t * (t * t - 1)}};
}

int airy_bspline_fit(double *data, int64_t n, int64_t stride, int64_t width, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  row *rows;
  double *m;
  int64_t strip = airy_min(width, 128); // so that a strip's curvatures stay in cache
  ALLOC(&pool, rows, n);
  ALLOC(&pool, m, n * strip);
  for (int64_t k = 0; k < n - 1; k++) rows[k].step = 1;
  factor(rows, n);
  for (int64_t start = 0; start < width; start += strip) {
    int64_t count = airy_min(strip, width - start);
    double *c = data + stride + start, *end = c + (n - 1) * stride;
    solve(rows, n, c, stride, count, m, strip);
    // At a knot y = (c[k-1] + 4 c[k] + c[k+1]) / 6 and M = c[k-1] - 2 c[k] + c[k+1].
    for (int64_t k = 0; k < n; k++)
      for (int64_t w = 0; w < count; w++) c[k * stride + w] -= m[k * strip + w] * (1 / 6.);
    for (int64_t w = 0; w < count; w++) {
      c[w - stride] = m[w] + 2 * c[w] - c[w + stride];
      end[w + stride] = m[(n - 1) * strip + w] + 2 * end[w] - end[w - stride];
    }
  }
done:
  airy_pool_free(&pool);
  return rc;
}
