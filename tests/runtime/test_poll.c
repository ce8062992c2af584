// A solver's poll, with its clock's readings set back in place of waiting.
#include "check.h"
#include "run/poll.h"

static airy_err err;

static int count_save(void *saves, airy_err *unused) {
  (void)unused;
  ++*(int *)saves;
  return AIRY_OK;
}

TEST(it_saves_every_ten_minutes_and_goes_on) {
  int saves = 0;
  airy_poll poll = {
      .ctx = &(airy_ctx){0}, .comm = airy_comm_alone(), .save = count_save, .self = &saves};
  assert_ok(airy_poll_ask(&poll, 0, false, &err));
  for (int period = 0; period < 2; period++) {
    poll.save_at_s -= 570;
    assert_ok(airy_poll_ask(&poll, 1, false, &err));
    assert_int_equal(saves, period);
    poll.save_at_s -= 31;
    assert_ok(airy_poll_ask(&poll, 1, false, &err));
    assert_int_equal(saves, period + 1);
  }
}

// 100 s remain. The slow disk would take 60 s, and then an iteration takes 50 s too.
TEST(a_time_limit_leaves_room_for_an_iteration_and_a_save) {
  int saves = 0;
  airy_poll poll = {.ctx = &(airy_ctx){.stop_at_s = airy_clock_s() + 100},
                    .comm = airy_comm_alone(),
                    .bytes = 6000000000,
                    .iterations = 20,
                    .save = count_save,
                    .self = &saves};
  assert_ok(airy_poll_ask(&poll, 7, false, &err));
  poll.asked_s -= 50;
  assert_ok(airy_poll_ask(&poll, 7, false, &err)); // this run has done no iteration yet
  assert_ok(airy_poll_ask(&poll, 8, false, &err));
  poll.asked_s -= 50;
  assert_int_equal(airy_poll_ask(&poll, 9, false, &err), AIRY_ESTOPPED);
  assert_string_equal(err.text, "stopped after 9 of 20 iterations");
  assert_int_equal(saves, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(it_saves_every_ten_minutes_and_goes_on),
      cmocka_unit_test(a_time_limit_leaves_room_for_an_iteration_and_a_save)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
