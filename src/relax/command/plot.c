// Filled contours of a finished output.
#include "io/plot.h"
#include "relax/array.h"
#include "relax/command/output.h"

enum { MOST_SAMPLES = 1500 }; // along an axis

static airy_range sample_axis(const airy_relax_task *task, int axis, double unit_m,
                              int64_t *every) {
  const airy_relax_grid *grid = &task->job.grid;
  *every = airy_div_up(grid->nodes[axis], MOST_SAMPLES);
  return (airy_range){.count = airy_div_up(grid->nodes[axis], *every),
                      .first = task->scene.origin[axis] * task->scene.unit_m / unit_m,
                      .step = (double)*every * grid->spacing_m[axis] / unit_m};
}

static int read_samples(const airy_relax_task *task, airy_relax_array *array,
                        const int64_t every[2], airy_picture *picture, airy_pool *pool,
                        airy_err *err) {
  int rc;
  const airy_relax_grid *grid = &task->job.grid;
  double *row, *values, volts = array->simion.most_volts;
  ALLOC(pool, row, grid->nodes[0]);
  ALLOC(pool, values, picture->x.count * picture->y.count);
  picture->values = values;
  for (int64_t j = 0; j < picture->y.count; j++) {
    int64_t y = j * every[1], z = grid->nodes[2] / 2;
    airy_relax_box box = grid->dimensions == 2
                             ? (airy_relax_box){{0, 0, y}, {grid->nodes[0], 1, y + 1}}
                             : (airy_relax_box){{0, y, z}, {grid->nodes[0], y + 1, z + 1}};
    TRY(airy_relax_array_read(array, &box, row, err));
    for (int64_t i = 0; i < picture->x.count; i++) {
      double value = row[i * every[0]];
      *values++ = volts && value > volts ? value - 2 * volts : value;
    }
  }
done:
  return rc;
}

int airy_relax_plot(const void *job, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_relax_task *task = job;
  const airy_relax_grid *grid = &task->job.grid;
  airy_pool pool = {0};
  airy_relax_array array = {0};
  int64_t every[2];
  double extent_m = (double)grid->nodes[0] * grid->spacing_m[0];
  double unit_m = extent_m < 1e-3 ? 1e-6 : extent_m < 1 ? 1e-3 : 1;
  const char *unit = unit_m == 1 ? "m" : unit_m == 1e-3 ? "mm" : "um", *plane = "";
  airy_picture picture = {
      .labels.colour = grid->physics == AIRY_HEAT ? "Temperature (K)" : "Potential (V)",
      .x = sample_axis(task, 0, unit_m, &every[0]),
      .y = sample_axis(task, 1, unit_m, &every[1]),
      .contours = true,
      .to_scale = true};
  int64_t middle = grid->nodes[2] / 2;
  if (grid->dimensions == 3)
    PRINT(
        &pool, plane, ", at z = %.4g %s",
        (task->scene.origin[2] * task->scene.unit_m + (double)middle * grid->spacing_m[2]) / unit_m,
        unit);
  PRINT(&pool, picture.labels.title, "%s nodes on %s in %.3g s%s", airy_relax_show_size(grid).text,
        task->ctx->device.kind, task->job.solving_s, plane);
  PRINT(&pool, picture.labels.x, "x (%s)", unit);
  PRINT(&pool, picture.labels.y, "%s (%s)", grid->cylindrical ? "r" : "y", unit);
  TRY(airy_relax_array_open(output, "potential", NULL, &array, err));
  TRY(read_samples(task, &array, every, &picture, &pool, err));
  rc = airy_plot_picture(png, &picture, err);
done:
  airy_relax_array_close(&array);
  airy_pool_free(&pool);
  return rc;
}
