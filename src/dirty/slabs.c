// --slabs: ranks share each plane. Each grids the strips that touch its rows, and after the
// transform adds up its own columns of the image.
#include <omp.h>

#include "dirty/job.h"

// The pixel along an axis that has this frequency. It lies past the image for those between its
// edges.
static int64_t pixel_of(const airy_dirty_shape *shape, int64_t frequency) {
  return (frequency + shape->size / 2) % shape->fft.length;
}

static int equip(airy_dirty_state *s, airy_err *err) {
  int rc;
  ALLOC_HUGE(&s->pool, s->slab, 2 * s->fft.room);
  ALLOC(&s->pool, s->columns, s->fft.columns * s->job->shape.size);
  ALLOC(&s->pool, s->received, s->job->shape.size * (int64_t)sizeof(double));
done:
  return rc;
}

static int start(airy_dirty_state *s, airy_err *err) {
  return airy_slab_fft_plan(&s->fft, s->ctx->comm, s->job->shape.fft.length, s->slab, err);
}

// Adds the grid's rows from `first` on to the slab's. Those past the grid's side wrap round.
static void grid_rows(airy_dirty_state *s, int64_t plane, int64_t first) {
  const airy_dirty_job *job = s->job;
  int64_t lanes = job->kernels->lanes, end = first + s->fft.rows;
  int64_t strips = airy_min(airy_div_up(end, lanes), airy_dirty_strips(job));
#pragma omp parallel for num_threads(s->ctx->settings.threads) schedule(dynamic)
  for (int64_t strip = first / lanes; strip < strips; strip++) {
    char *line = s->lines + omp_get_thread_num() * airy_dirty_line_bytes(job);
    if (!job->kernels->grid(&job->shape, &s->tables, &s->points, plane, strip, line)) continue;
    for (int64_t row = airy_max(strip * lanes, first); row < airy_min((strip + 1) * lanes, end);
         row++)
      job->kernels->add_lane(&job->shape, line, (int)(row % lanes),
                             s->slab + 2 * (row - first) * job->shape.fft.length);
  }
}

static void add(airy_dirty_state *s, int64_t *next) {
  const airy_dirty_shape *shape = &s->job->shape;
  int64_t plane = (*next)++, side = shape->fft.length, middle = shape->size / 2;
  memset(s->slab, 0, 2 * s->fft.room * sizeof *s->slab);
  grid_rows(s, plane, s->fft.first_row);
  grid_rows(s, plane, s->fft.first_row + side);
  airy_stage_lap(&s->ctx->stages, AIRY_DIRTY_GRID, &s->clock_s);
  airy_slab_fft_run(&s->fft);
  double w = airy_dirty_plane_w(shape, plane);
#pragma omp parallel for num_threads(s->ctx->settings.threads)
  for (int64_t column = 0; column < s->fft.columns; column++) {
    int64_t x = pixel_of(shape, s->fft.first_column + column) - middle;
    if (x >= middle) continue;
    for (int64_t y = -middle; y < middle; y++) {
      const double *value = s->slab + 2 * (column * side + (y < 0 ? y + side : y));
      double sine, cosine;
      airy_sincos_turns(
          w * airy_dirty_depth(shape->pixel_rad, shape->middle_z, (double)x, (double)y), &sine,
          &cosine);
      s->columns[column * shape->size + middle + y] += value[0] * cosine + value[1] * sine;
    }
  }
  airy_stage_lap(&s->ctx->stages, AIRY_DIRTY_FFT, &s->clock_s);
}

// FFTW gives each rank as many columns as rank 0, until they run out.
static void gather(airy_dirty_state *s) {
  const airy_dirty_shape *shape = &s->job->shape;
  bool is_root = !airy_comm_rank(s->ctx->comm);
  int64_t first = s->fft.first_column, end = is_root ? shape->fft.length : first + s->fft.columns;
  for (int64_t column = first; column < end; column++) {
    int64_t x = pixel_of(shape, column);
    if (x >= shape->size) continue;
    bool own = column < first + s->fft.columns;
    double *values = own ? s->columns + (column - first) * shape->size : (double *)s->received;
    airy_transfer transfer = {.rank = is_root ? (int)(column / s->fft.columns) : 0,
                              .sends = !is_root,
                              .data = values,
                              .bytes = shape->size * (int64_t)sizeof *values};
    if (!is_root || !own) airy_comm_exchange(s->ctx->comm, &transfer, 1);
    if (is_root)
      for (int64_t y = 0; y < shape->size; y++)
        s->job->image[y * shape->size + x] = (float)values[y];
  }
}

const airy_dirty_way airy_dirty_by_slabs = {
    .equip = equip, .start = start, .add = add, .gather = gather};
