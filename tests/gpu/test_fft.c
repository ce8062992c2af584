// The FFT interface against the transform's definition, on the device named.
#include <complex.h>

#include "core/pool.h"
#include "device.h"
#include "num/fft.h"

enum { MOST_REALS = 4000 };

static airy_ctx ctx;
static airy_err err;
static airy_stream *stream; // NULL on the CPU
static airy_fft *fft;

static void transform(const airy_fft_shape *shape, bool inverse, const double *in, double *out) {
  _Alignas(64) double data[MOST_REALS];
  airy_buf buf = {data, 0};
  narrow(shape->precision, in, MOST_REALS, data);
  // A new buffer each time, as a plan must not hold on to the last.
  if (stream) {
    int64_t offset = inverse ? 48 : 0;
    assert_ok(airy_gpu_alloc(stream, offset + sizeof data, &buf, &err));
    buf = airy_buf_at(buf, offset);
    assert_ok(airy_gpu_upload(stream, buf, data, sizeof data, &err));
  }
  assert_ok(airy_fft_run(fft, shape, inverse, buf, &err));
  if (stream)
    assert_ok(airy_gpu_download(stream, data, buf, sizeof data, &err) ||
              airy_stream_sync(stream, &err));
  for (int i = 0; i < MOST_REALS; i++) out[i] = real_at(shape->precision, data, i);
}

static void check_shape(airy_fft_shape shape) {
  static double given[MOST_REALS], spectrum[MOST_REALS], back[MOST_REALS];
  dice d = seeded(1);
  for (int i = 0; i < MOST_REALS; i++) given[i] = uniform(&d, -1, 1);
  transform(&shape, false, given, spectrum);
  transform(&shape, true, spectrum, back);
  int64_t n[3] = {1, 1, 1}, row = airy_fft_row(&shape), volume = airy_fft_volume(&shape);
  memcpy(n + 3 - shape.rank, shape.size, shape.rank * sizeof *n);
  double samples = (double)(n[0] * n[1] * n[2]),
         tolerance = samples * (shape.precision == AIRY_SINGLE ? 1e-6 : 1e-14);
  for (int64_t at = 0; at < shape.batch * volume; at++) {
    int64_t k[3] = {at % volume / row / n[1], at / row % n[1], at % row};
    double complex sum = 0;
    for (int64_t i = 0; i < n[0] * n[1] * n[2]; i++) {
      int64_t j[3] = {i / n[2] / n[1], i / n[2] % n[1], i % n[2]};
      int64_t place = 2 * (at / volume * volume + i / n[2] * row) + (shape.real ? 1 : 2) * j[2];
      double turns = 0;
      for (int axis = 0; axis < 3; axis++)
        turns += (double)(j[axis] * k[axis] % n[axis]) / (double)n[axis];
      sum +=
          (given[place] + I * (shape.real ? 0 : given[place + 1])) * cexp(I * -2 * AIRY_PI * turns);
      if (at % volume == 0)
        for (int part = 0; part <= !shape.real; part++)
          assert_near(back[place + part], samples * given[place + part], tolerance);
    }
    assert_near(cabs((spectrum[2 * at] + I * spectrum[2 * at + 1]) - sum), 0, tolerance);
  }
}

TEST(transforms_have_one_sign_and_scale) {
  check_shape((airy_fft_shape){
      .rank = 1, .size = {17}, .batch = 3, .precision = AIRY_DOUBLE, .real = false});
  check_shape((airy_fft_shape){
      .rank = 1, .size = {15}, .batch = 3, .precision = AIRY_SINGLE, .real = true});
  check_shape((airy_fft_shape){
      .rank = 2, .size = {6, 16}, .batch = 2, .precision = AIRY_SINGLE, .real = false});
  check_shape((airy_fft_shape){
      .rank = 3, .size = {3, 5, 8}, .batch = 2, .precision = AIRY_DOUBLE, .real = true});
}

TEST(plans_that_were_dropped_are_made_again) {
  for (int round = 0; round < 2; round++)
    for (int batch = 1; batch <= AIRY_FFT_PLANS + 1; batch++)
      check_shape((airy_fft_shape){
          .rank = 1, .size = {4}, .batch = batch, .precision = AIRY_SINGLE, .real = false});
  assert_int_equal(airy_fft_run(fft, &(airy_fft_shape){.rank = 1, .size = {1}, .batch = 1}, false,
                                (airy_buf){0}, &err),
                   AIRY_ERUN);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(transforms_have_one_sign_and_scale),
                                     cmocka_unit_test(plans_that_were_dropped_are_made_again)};
  int code = open_named_device(argc, argv, &ctx);
  if (!code && ctx.device.gpu) code = airy_stream_create(ctx.device.gpu, &stream, &err);
  if (!code) code = airy_fft_create(stream, &fft, &err);
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_fft_free(fft);
  airy_stream_free(stream);
  airy_device_close(&ctx);
  return code;
}
