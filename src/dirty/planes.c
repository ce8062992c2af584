// Each rank takes whole planes, and rank 0 adds them in order. Threads take strips and blocks,
// which do not touch each other. So the bits follow from neither.
#include <omp.h>

#include "dirty/job.h"

static int64_t count_blocks(const airy_dirty_job *job) {
  return airy_div_up(job->shape.size, job->kernels->lanes);
}

static int64_t sum_bytes(const airy_dirty_job *job) {
  return count_blocks(job) * job->shape.size * job->kernels->point_bytes / 2;
}

static int equip(airy_dirty_state *s, airy_err *err) {
  int rc;
  const airy_dirty_job *job = s->job;
  int64_t rows = airy_dirty_strips(job) * job->kernels->lanes;
  ALLOC(&s->pool, s->active, airy_dirty_strips(job));
  ALLOC_HUGE(&s->pool, s->half, count_blocks(job) * rows * job->kernels->point_bytes);
  ALLOC_HUGE(&s->pool, s->sum, sum_bytes(job));
  if (airy_comm_size(s->ctx->comm) > 1 && !airy_comm_rank(s->ctx->comm))
    ALLOC(&s->pool, s->received, sum_bytes(job));
done:
  return rc;
}

static void add_plane(airy_dirty_state *s, int64_t plane) {
  const airy_dirty_job *job = s->job;
  const airy_dirty_kernels *kernels = job->kernels;
  int64_t strips = airy_dirty_strips(job), blocks = count_blocks(job);
  bool any = false;
#pragma omp parallel for num_threads(s->ctx->settings.threads) schedule(dynamic) reduction(| : any)
  for (int64_t strip = 0; strip < strips; strip++) {
    char *line = s->lines + omp_get_thread_num() * airy_dirty_line_bytes(job);
    s->active[strip] = kernels->grid(&job->shape, &s->tables, &s->points, plane, strip, line);
    if (s->active[strip])
      kernels->transform_strip(&job->shape, &s->tables, line, strip, strips, s->half);
    any |= s->active[strip];
  }
  airy_stage_lap(&s->ctx->stages, AIRY_DIRTY_GRID, &s->clock_s);
  if (!any) return;
#pragma omp parallel for num_threads(s->ctx->settings.threads)
  for (int64_t block = 0; block < blocks; block++)
    kernels->add_block(&job->shape, &s->tables, plane, block, s->half, s->active, strips,
                       s->lines + omp_get_thread_num() * airy_dirty_line_bytes(job), s->sum);
  airy_stage_lap(&s->ctx->stages, AIRY_DIRTY_FFT, &s->clock_s);
}

static void add(airy_dirty_state *s, int64_t *next) {
  const airy_comm *comm = s->ctx->comm;
  int rank = airy_comm_rank(comm);
  int64_t ranks = airy_min(airy_comm_size(comm), s->job->shape.planes - *next);
  int64_t bytes = sum_bytes(s->job), plane = *next + rank;
  *next += ranks;
  if (rank >= ranks) return;
  if (rank) memset(s->sum, 0, bytes);
  add_plane(s, plane);
  if (rank) {
    airy_comm_exchange(comm, &(airy_transfer){.sends = true, .data = s->sum, .bytes = bytes}, 1);
    return;
  }
  for (int other = 1; other < ranks; other++) {
    airy_comm_exchange(comm, &(airy_transfer){.rank = other, .data = s->received, .bytes = bytes},
                       1);
    s->job->kernels->add_sums(s->sum, s->received, bytes);
  }
}

static void gather(airy_dirty_state *s) {
  if (s->job->image) s->job->kernels->unblock(&s->job->shape, s->sum, s->job->image);
}

const airy_dirty_way airy_dirty_by_planes = {.equip = equip, .add = add, .gather = gather};
