// Interpolating cubic splines with not-a-knot ends, which need at least four samples.
// Each call fits `width` splines at once: sample k of spline w is at [k * stride + w].
#pragma once

#include "core/error.h"
#include "gpu/kernels/bspline.h"

// A value as the weighted sum of up to four stored samples or coefficients.
typedef struct {
  int count;
  int64_t index[4];
  double weight[4];
} airy_taps;

static inline airy_taps airy_taps_one(int64_t index) { return (airy_taps){1, {index}, {1}}; }

// The k for which `at` lies from x[k] up to x[k + 1], or the first or last such interval, among n
// rising values that stand `stride_bytes` apart. 0 if n is 1.
int64_t airy_interval(const double *x, int64_t stride_bytes, int64_t n, double at);

// Second derivatives at the n increasing knots x. `curvature` is laid out like y.
int airy_spline_curvatures(const double *x, int64_t n, const double *y, int64_t stride,
                           int64_t width, double *curvature, airy_err *err);

// The spline at `at`, over n samples followed by their n curvatures.
airy_taps airy_spline_taps(const double *x, int64_t n, double at);

// Turns n evenly spaced samples, held in places 1 to n, into n + 2 B-spline coefficients.
int airy_bspline_fit(double *data, int64_t n, int64_t stride, int64_t width, airy_err *err);

// A sample's pull on the spline falls 3.7 times with each knot, to under 1e-18 at this distance.
enum { AIRY_SPLINE_REACH = 32 };
