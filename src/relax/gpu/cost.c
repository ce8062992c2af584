// Instructions are as the stand-in counts them. Bytes are the least that must reach memory, as a
// cache serves a node's neighbours. Memory bounds every kernel but those on the smallest levels.
#include "relax/gpu/cost.h"

#include "relax/gpu/tables.h"
#include "run/card_model.h"

static const double pageable_bytes_per_s = 1e10;
static const double wait_s = 1e-5, tail_op_s = 1.5e-6;
// Of one core, for a node: to build the levels, and to begin a solution.
static const double building_s = 1e-8, beginning_s = 4e-9;

enum { OPS_A_VISIT = 2 * (AIRY_RELAX_HALF_SWEEPS + 1), OTHER_LAUNCHES = 5, WAITS = 5 };

static double iteration_seconds(const airy_relax_job *job) {
  double nodes = (double)airy_relax_nodes(job->level), visits = 1, tail_s = 0;
  airy_card_work work = {.instructions = 200 * nodes,
                         .memory_bytes = (job->level->stored ? 85 : 55) * nodes,
                         .launches = OTHER_LAUNCHES};
  for (int index = 0, tail = airy_relax_gpu_tail(job); index < job->levels; index++) {
    const airy_relax_level *level = &job->level[index];
    if (index == tail) work.launches += visits;
    if (index) visits *= (double)level->visits;
    double visited = visits * (double)airy_relax_nodes(level);
    work.instructions += 200 * visited;
    work.memory_bytes += (level->stored ? 190 : 75) * visited;
    if (index < tail)
      work.launches += OPS_A_VISIT * visits;
    else
      tail_s += OPS_A_VISIT * visits * tail_op_s;
  }
  return airy_card_seconds(work) + tail_s + WAITS * wait_s;
}

static double sweep_seconds(const airy_relax_job *job) {
  double nodes = (double)airy_relax_nodes(job->level), passes = job->sweeping.colours;
  bool tiled = job->level->flat && !job->source && airy_relax_has_equal_links(job);
  double bytes = 17 + 8 * ((job->source != NULL) + (job->resistivity != NULL));
  airy_card_work pass = {.instructions = (tiled ? 25 : 130) * nodes,
                         .memory_bytes = (tiled ? 5 : bytes) * nodes,
                         .launches = tiled ? 1. / AIRY_RELAX_SWEEP_RIM : 1};
  return passes * airy_card_seconds(pass);
}

// The host sets the problem up, and its arrays are not pinned.
double airy_relax_gpu_seconds(const airy_relax_job *job, double solutions, double iterations) {
  double nodes = (double)airy_relax_nodes(job->level);
  double bytes = 1 + 16 * solutions + 8 * ((job->source != NULL) + (job->resistivity != NULL));
  if (job->estimates) bytes += job->level->stored ? 26 : 6;
  double core_s = (job->estimates ? building_s : 0) + solutions * beginning_s;
  double each_s = job->goal.method == AIRY_MULTIGRID ? iteration_seconds(job) : sweep_seconds(job);
  return nodes * (core_s / AIRY_CORES_PER_CARD + bytes / pageable_bytes_per_s) +
         solutions * iterations * each_s;
}
