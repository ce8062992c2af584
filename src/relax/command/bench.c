// A made-up job for airy bench.
#include <string.h>

#include "relax/command/task.h"

enum { SPHERES = 12, PLATES = 8, POINTS = 16 };

// Thin plates and points, and with a contrast, spheres of high k. Positions follow Weyl's
// sequences.
int airy_relax_make_bench(airy_relax_task *task, const airy_relax_config *config, airy_err *err) {
  static const double steps[] = {0.8191725134, 0.6710436067, 0.5497004779};
  int rc;
  airy_relax_job *job = &task->job;
  airy_relax_grid *grid = &job->grid;
  airy_relax_entry entries[SPHERES + PLATES + POINTS];
  airy_relax_shape shapes[COUNT_OF(entries)] = {0};
  double potentials[PLATES + POINTS];
  int first = config->contrast == 1 ? SPHERES : 0;
  *grid = (airy_relax_grid){.dimensions = config->nodes[2] > 1 ? 3 : 2, .spacing_m = {1, 1, 1}};
  memcpy(grid->nodes, config->nodes, grid->dimensions * sizeof *grid->nodes);
  for (int i = 0; i < COUNT_OF(entries); i++) {
    int64_t electrode = airy_max(i + 1 - SPHERES, 0);
    entries[i] = (airy_relax_entry){.node = NULL,
                                    .shapes = 1,
                                    .shape = &shapes[i],
                                    .electrode = electrode,
                                    .coefficient = config->contrast};
    if (electrode) potentials[electrode - 1] = 100 * cos(2.4 * i);
    for (int a = 0; a < grid->dimensions; a++) {
      double side = (double)grid->nodes[a], at = (0.1 + 0.6 * fmod((i + 1) * steps[a], 1)) * side;
      bool extends = electrode <= PLATES && a != i % grid->dimensions;
      shapes[i].round[a] = !electrode;
      shapes[i].centre[a] = at + side / 10;
      shapes[i].radius = side / 16;
      shapes[i].bounds.low[a] = round(at);
      shapes[i].bounds.high[a] = round(at + (extends ? side / 4 : 0));
    }
    for (int a = 0; !electrode && a < grid->dimensions; a++) {
      shapes[i].bounds.low[a] = shapes[i].centre[a] - shapes[i].radius;
      shapes[i].bounds.high[a] = shapes[i].centre[a] + shapes[i].radius;
    }
  }
  task->scene = (airy_relax_scene){.unit_m = 1,
                                   .spacing = {1, 1, 1},
                                   .entries = COUNT_OF(entries) - first,
                                   .entry = entries + first,
                                   .potential = potentials};
  job->electrodes = COUNT_OF(potentials);
  TRY(airy_relax_check_grid(grid, err));
  TRY(airy_relax_job_init(job, task->ctx, !first, false, err));
  TRY(airy_relax_scene_load(&task->scene, job, "the benchmark", &task->ctx->log, err));
  airy_relax_job_count_loaded(job);
done:
  task->scene = (airy_relax_scene){0};
  return rc;
}
