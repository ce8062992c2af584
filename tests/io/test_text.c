#include "check.h"
#include "core/options.h"
#include "core/pool.h"

TEST(numbers_are_read_whole) {
  double value;
  assert_true(airy_text_number("1D-3", &value) && value == 1e-3);
  assert_true(airy_text_number("-100.e+6", &value) && value == -1e8);
  const char *bad[] = {"", "1,5", "1 2", "0x10", "1e", "12m", "d3", "−-1"};
  for (int i = 0; i < COUNT_OF(bad); i++) assert_false(airy_text_number(bad[i], &value));
}

TEST(units_prefer_their_exact_case) {
  const airy_unit units[] = {{"mJy", 1e-3}, {"MJy", 1e6}, {"Jy/sr", 2}, {0}};
  assert_true(airy_unit_factor(units, "MJy") == 1e6);
  assert_true(airy_unit_factor(units, "JY / SR") == 2);
  assert_true(airy_unit_factor(units, "K") == 0);
}

TEST(a_quantity_takes_the_same_numbers) {
  double value;
  assert_true(airy_text_quantity("−1.5D2\u00A0MHz", airy_frequency_units, &value));
  assert_true(value == -1.5e8);
  assert_true(airy_text_quantity("2deg", airy_angle_units, &value) && value == 2 * AIRY_DEGREE);
  assert_false(airy_text_quantity("0x10 Hz", airy_frequency_units, &value));
}

TEST(the_nearest_word_is_suggested) {
  const char *words[] = {"threads", "precision", "plot", NULL};
  assert_string_equal(airy_words_suggest(words, "percision").text, "did you mean 'precision'?");
  assert_string_equal(airy_words_suggest(words, "zzzzzzzz").text,
                      "expected threads, precision or plot");
}

TEST(broken_utf8_is_repaired) {
  char text[] = "caf\xC3\xA9 \xF0\x9F\x93\xA1 caf\xE9 \xC0\x80 \xED\xA0\x80";
  airy_text_repair(text);
  assert_string_equal(text, "caf\xC3\xA9 \xF0\x9F\x93\xA1 caf? ?? ???");
}

TEST(options_take_sizes_and_times) {
  struct config {
    int64_t bytes;
    double seconds;
  } config;
  const airy_opt memory = {"memory", AIRY_OPT_BYTES, offsetof(struct config, bytes)};
  const airy_opt limit = {"limit", AIRY_OPT_SECONDS, offsetof(struct config, seconds)};
  airy_err err;
  assert_ok(airy_opt_set(&memory, &config, "1.5g", &err));
  assert_int_equal(config.bytes, INT64_C(3) << 29);
  assert_ok(airy_opt_set(&limit, &config, "30m", &err));
  assert_true(config.seconds == 1800);
  assert_refused(airy_opt_set(&memory, &config, "-1G", &err), "memory is '-1G'");
  assert_refused(airy_opt_set(&limit, &config, "30", &err), "such as 90s");
}

TEST(sizes_that_overflow_are_not_allocated) {
  airy_pool pool = {0};
  assert_null(airy_pool_alloc(&pool, INT64_C(1) << 61, 8));
  assert_null(airy_pool_alloc(&pool, -1, 8));
  assert_int_equal((uintptr_t)airy_pool_alloc(&pool, 3, 1) % 64, 0);
  airy_pool_free(&pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_are_read_whole),
                                     cmocka_unit_test(units_prefer_their_exact_case),
                                     cmocka_unit_test(a_quantity_takes_the_same_numbers),
                                     cmocka_unit_test(the_nearest_word_is_suggested),
                                     cmocka_unit_test(broken_utf8_is_repaired),
                                     cmocka_unit_test(options_take_sizes_and_times),
                                     cmocka_unit_test(sizes_that_overflow_are_not_allocated)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
