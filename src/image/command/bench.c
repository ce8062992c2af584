// A made-up job for airy bench.
#include "image/command/task.h"

// Balls of several sizes in the cells of a lattice, on a noisy background.
static void draw(const airy_stack *stack) {
  enum { CELL = 24 };
  uint16_t *value = stack->memory;
  uint32_t noise = 1;
  const airy_box all = airy_form_box(&stack->form);
  AIRY_EACH_ROW(all, z, y) {
    for (int64_t x = 0; x < all.size[AXIS_X]; x++) {
      int64_t dz = (z + CELL / 2) % CELL - CELL / 2, dy = y % CELL - CELL / 2,
              dx = x % CELL - CELL / 2;
      int64_t radius = (7 * (x / CELL) + 3 * (y / CELL)) % (CELL / 2);
      noise = noise * 1664525 + 1013904223;
      *value++ =
          (uint16_t)((dz * dz + dy * dy + dx * dx < radius * radius ? 2000 : 300) + (noise >> 23));
    }
  }
}

int airy_image_make_bench(int64_t volumes, const int64_t *size, airy_image_job *job,
                          airy_err *err) {
  airy_image_layout layout = {.times = volumes,
                              .channels = 1,
                              .size = {size[0], size[1], size[2]},
                              .type = {AIRY_UNSIGNED, 2}};
  int rc = airy_series_make_bench(&job->series, &layout, err);
  if (rc) return rc;
  draw(&job->series.at->input);
  return airy_image_job_bind(job, NULL, err);
}
