// Arrays with any strides, in memory and in a file, against a plain walk over their indices.
#include <stdio.h>

#include "check.h"
#include "io/array/array.h"
#include "io/array/frames.h"

enum { TRIALS = 600, ROOM_BYTES = 1 << 22, MOST_VALUES = 1 << 15 };

static char room[ROOM_BYTES];

// Its axes lie in any order, with gaps of up to a few pages, and may run backwards or repeat.
static airy_array any_array(dice *d) {
  airy_array a = {
      .type = {.kind = AIRY_UNSIGNED, .bytes = 1 << roll(d, 0, 3), .big_endian = roll(d, 0, 1)},
      .rank = roll(d, 2, 5)};
  bool in_order = roll(d, 0, 1);
  int64_t span = a.type.bytes, first = roll(d, 0, 8);
  for (int placed = 0; placed < a.rank; placed++) {
    int axis = in_order ? a.rank - 1 - placed : roll(d, 0, a.rank - 1);
    while (a.shape[axis]) axis = (axis + 1) % a.rank;
    a.shape[axis] = roll(d, 1, a.rank == 2 ? 40 : 5);
    int64_t gap = roll(d, 0, 3) ? 0 : roll(d, 1, roll(d, 0, 1) ? 9 : 6000);
    if ((span + gap) * a.shape[axis] > ROOM_BYTES / 2) a.shape[axis] = 1;
    int64_t stride = roll(d, 0, 9) ? span + gap : 0;
    span += stride * (a.shape[axis] - 1);
    a.strides[axis] = roll(d, 0, 4) ? stride : -stride;
    if (a.strides[axis] < 0) first += stride * (a.shape[axis] - 1);
  }
  a.data = room + first;
  return a;
}

static double value_at(const airy_array *a, const airy_array_box *box, int64_t index) {
  const uint8_t *at = a->data;
  uint64_t value = 0;
  for (int axis = a->rank - 1; axis >= 0; index /= box->size[axis--])
    at += (box->at[axis] + index % box->size[axis]) * a->strides[axis];
  for (int i = 0; i < a->type.bytes; i++)
    value = value << 8 | at[a->type.big_endian ? i : a->type.bytes - 1 - i];
  return (double)value;
}

static void check_box(const airy_array *a, const airy_stored_array *stored,
                      const airy_array_box *box) {
  static double values[MOST_VALUES];
  airy_err err;
  airy_array_reader reader = {0};
  assert_ok(airy_array_read_doubles(&reader, stored, box, values, &err));
  airy_array_reader_close(&reader);
  for (int64_t i = 0; i < airy_array_count(box->size, a->rank); i++)
    assert_near(values[i], value_at(a, box, i), 0);
}

TEST(boxes_have_the_values_at_their_indices) {
  dice d = seeded(1);
  airy_err err;
  FILE *file = tmpfile();
  CHECK(file && fwrite(room, 1, sizeof room, file) == sizeof room && !fflush(file), "no file\n");
  airy_phrase path = airy_text_print("/proc/self/fd/%d", fileno(file));
  for (int trial = 0; trial < TRIALS; trial++) {
    airy_pool pool = {0};
    airy_array a = any_array(&d);
    airy_stored_array stored;
    airy_array_box box = {0};
    for (int axis = 0; axis < a.rank; axis++) {
      int length = (int)a.shape[axis];
      box.size[axis] = roll(&d, 0, 1) ? length : roll(&d, 1, length);
      box.at[axis] = roll(&d, 0, length - (int)box.size[axis]);
    }
    assert_ok(airy_array_open("mine", (airy_array_choice){.given = &a}, &pool, &stored, &err));
    check_box(&a, &stored, &box);
    stored.path = path.text;
    stored.offset = stored.memory - room;
    stored.memory = NULL;
    check_box(&a, &stored, &box);
    airy_pool_free(&pool);
  }
  fclose(file);
}

static void keep(void *all, int64_t first, int64_t count, const double *values) {
  memcpy((double *)all + first, values, count * sizeof *values);
}

TEST(frames_are_the_planes_of_the_last_two_axes) {
  static double values[MOST_VALUES];
  dice d = seeded(2);
  airy_err err;
  for (int trial = 0; trial < TRIALS; trial++) {
    airy_frames frames = {.cpu_level = AIRY_CPU_PLAIN, .threads = 1};
    airy_array a = any_array(&d);
    airy_array_box all = {0};
    memcpy(all.size, a.shape, a.rank * sizeof *a.shape);
    assert_ok(airy_frames_add(&frames, NULL, (const char *[]){"mine"}, (const airy_array *[]){&a},
                              1, &err));
    int64_t pixels = a.shape[a.rank - 2] * a.shape[a.rank - 1];
    assert_int_equal(frames.list.count * pixels, airy_array_count(a.shape, a.rank));
    for (int64_t i = 0; i < frames.list.count; i++)
      assert_ok(airy_frames_visit(&frames, &frames.list.at[i], keep, values + i * pixels, &err));
    for (int64_t i = 0; i < frames.list.count * pixels; i++)
      assert_near(values[i], value_at(&a, &all, i), 0);
    airy_frames_clear(&frames);
  }
}

int main(void) {
  dice d = seeded(3);
  for (int i = 0; i < ROOM_BYTES; i++) room[i] = (char)roll(&d, -128, 127);
  const struct CMUnitTest tests[] = {cmocka_unit_test(boxes_have_the_values_at_their_indices),
                                     cmocka_unit_test(frames_are_the_planes_of_the_last_two_axes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
