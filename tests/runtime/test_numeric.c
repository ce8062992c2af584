#include <time.h>

#include "check.h"
#include "core/buffer.h"
#include "core/parallel.h"
#include "num/checksum.h"
#include "num/elementary.h"
#include "num/spline.h"

TEST(elementary_functions_match_libm) {
  dice d = seeded(1);
  for (int i = 0; i < 100000; i++) {
    double turns = i < 17 ? (i - 8) / 8. : uniform(&d, -1e4, 1e4), sine, cosine;
    double angle = 2 * AIRY_PI * remainder(turns, 1);
    float sine_f, cosine_f;
    airy_sincos_turns(turns, &sine, &cosine);
    airy_sincosf_turns(turns, &sine_f, &cosine_f);
    assert_near(hypot(sine - sin(angle), cosine - cos(angle)), 0, 2e-15);
    assert_near(hypot(sine_f - sin(angle), cosine_f - cos(angle)), 0, 1e-6);
    assert_near(remainder(airy_angle(3 * sine, 3 * cosine) - angle, 2 * AIRY_PI), 0, 3e-15);
    double power = uniform(&d, -700, 700);
    assert_near(airy_exp(power) / exp(power), 1, 1e-15);
  }
  assert_true(airy_angle(0, 0) == 0);
}

// Not-a-knot ends are the ones that reproduce any cubic.
static double cubic(double x, int64_t which) { return ((0.3 * x - 2) * x + (double)which) * x - 5; }

TEST(splines_on_uneven_knots_reproduce_cubics) {
  dice d = seeded(2);
  airy_err err;
  for (int64_t n = 4; n < 12; n++) {
    double x[12], planes[24][2];
    for (int64_t k = 0; k < n; k++) {
      x[k] = (double)k + uniform(&d, 0, 0.8);
      planes[k][0] = cubic(x[k], 0);
      planes[k][1] = cubic(x[k], 1);
    }
    assert_ok(airy_spline_curvatures(x, n, planes[0], 2, 2, planes[n], &err));
    for (int trial = 0; trial < 50; trial++) {
      double at = uniform(&d, x[0], x[n - 1]), sum = 0;
      airy_taps taps = airy_spline_taps(x, n, at);
      for (int i = 0; i < taps.count; i++) sum += taps.weight[i] * planes[taps.index[i]][trial % 2];
      assert_near(sum, cubic(at, trial % 2), 1e-11);
    }
  }
}

TEST(b_splines_interpolate_and_have_no_end_knots) {
  enum { WIDTH = 300 };
  dice d = seeded(3);
  airy_err err;
  for (int64_t n = 4; n < 10; n++) {
    double samples[10][WIDTH], c[12][WIDTH];
    for (int64_t k = 0; k < n; k++)
      for (int w = 0; w < WIDTH; w++) c[k + 1][w] = samples[k][w] = uniform(&d, -1, 1);
    assert_ok(airy_bspline_fit(c[0], n, WIDTH, WIDTH, &err));
    for (int w = 0; w < WIDTH; w++) {
      for (int64_t k = 0; k < n; k++) {
        int64_t cell = airy_min(k, n - 2);
        double sum = 0;
        for (int tap = 0; tap < 4; tap++)
          sum += airy_bspline_weight(tap, (double)(k - cell)) * c[cell + tap][w];
        assert_near(sum, samples[k][w], 1e-14);
      }
      for (int64_t k = 0; k < n; k += n - 3)
        if (k == 0 || k == n - 3)
          assert_near(c[k][w] - 4 * c[k + 1][w] + 6 * c[k + 2][w] - 4 * c[k + 3][w] + c[k + 4][w],
                      0, 1e-13);
    }
  }
}

// State files hold these sums, so the weights are written out here.
TEST(a_checksum_is_the_weighted_sum_of_its_words_however_it_is_cut) {
  dice d = seeded(3);
  uint8_t data[700];
  for (int trial = 0; trial < 200; trial++) {
    int64_t start = roll(&d, 0, 1 << 30) * INT64_C(4099), bytes = roll(&d, 0, sizeof data);
    int64_t cut = roll(&d, 0, (int)bytes);
    uint64_t expected = 0;
    for (int64_t i = 0; i < bytes; i++) {
      uint64_t word = (uint64_t)(start + i) / 4;
      data[i] = (uint8_t)roll(&d, 0, 255);
      expected += ((uint64_t)data[i] << 8 * ((start + i) % 4)) *
                  (UINT64_C(0x9E3779B97F4A7C15) + word * UINT64_C(0xBF58476D1CE4E5BA));
    }
    assert_true(airy_checksum(start, data, cut) +
                    airy_checksum(start + cut, data + cut, bytes - cut) ==
                expected);
  }
}

TEST(a_buffer_keeps_its_bytes_and_its_alignment_as_it_grows) {
  airy_buffer buffer = {0};
  airy_err err;
  for (int32_t i = 0; i < 100000; i++) {
    assert_ok(airy_buffer_append(&buffer, &i, sizeof i, &err));
    assert_int_equal((uintptr_t)buffer.at % AIRY_CACHE_LINE, 0);
  }
  for (int32_t i = 0; i < 100000; i++) assert_int_equal(((int32_t *)buffer.at)[i], i);
  airy_buffer_free(&buffer);
}

// Later steps fail sooner.
static int fail_from(void *first, int64_t index, int thread, airy_err *err) {
  (void)thread;
  if (index == *(int64_t *)first) nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
  return index < *(int64_t *)first ? AIRY_OK : FAILURE(AIRY_EINPUT, "step %d.", (int)index);
}

TEST(a_parallel_loop_gives_the_failure_with_the_lowest_index) {
  airy_err err;
  assert_ok(airy_parallel_for(4, 100, fail_from, &(int64_t){100}, &err));
  assert_refused(airy_parallel_for(4, 100, fail_from, &(int64_t){7}, &err), "step 7.");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_buffer_keeps_its_bytes_and_its_alignment_as_it_grows),
      cmocka_unit_test(a_parallel_loop_gives_the_failure_with_the_lowest_index),
      cmocka_unit_test(a_checksum_is_the_weighted_sum_of_its_words_however_it_is_cut),
      cmocka_unit_test(elementary_functions_match_libm),
      cmocka_unit_test(splines_on_uneven_knots_reproduce_cubics),
      cmocka_unit_test(b_splines_interpolate_and_have_no_end_knots)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
