#include "vis/cpu/nufft.h"

#include <string.h>

#include "num/kaiser.h"

int airy_vis_nufft_work_create(const airy_vis_nufft_plan *nufft, const airy_vis_scheme *scheme,
                               airy_pool *pool, airy_vis_nufft_work *work, airy_err *err) {
  int rc;
  airy_vis_nufft_grid top = airy_vis_nufft_grid_at(nufft, nufft->top_hz);
  int reals = airy_vis_nufft_cell_reals(top.layers * nufft->most_rows);
  int64_t longest = airy_max(top.axis[0].size, top.axis[1].size);
  for (int k = 0; k < 2; k++) { // rounding may leave a lower channel a few more modes
    top.axis[k].reach += 2;
    ALLOC(pool, work->place[k], top.axis[k].cells);
    ALLOC(pool, work->correction[k], top.axis[k].cells);
  }
  ALLOC_HUGE(pool, work->cells,
             airy_times(top.axis[1].cells, airy_vis_nufft_line_stride(&top, reals)));
  ALLOC(pool, work->from, 2 * longest * reals);
  ALLOC(pool, work->to, 2 * longest * reals);
  ALLOC(pool, work->ring, top.reading.width * airy_vis_nufft_ring_stride(&top, reals));
  ALLOC(pool, work->column_start, airy_vis_nufft_columns(&top) + 1);
  ALLOC_HUGE(pool, work->readers, scheme->terms);
done:
  return rc;
}

void airy_vis_nufft_lay_grid(const airy_vis_nufft_grid *grid, airy_vis_nufft_work *work) {
  work->grid = *grid;
  for (int k = 0; k < 2; k++) {
    airy_vis_nufft_axis axis = grid->axis[k];
    for (int64_t i = 0; i < axis.cells; i++) {
      int64_t cell = i - axis.origin;
      work->place[k][i] = (int32_t)((cell + axis.size) % axis.size);
      work->correction[k][i] =
          axis.period ? 1 : airy_kaiser_correction(grid->reading, (double)cell / (double)axis.size);
    }
  }
}

void airy_vis_nufft_clear(const airy_vis_nufft_pass *pass, airy_vis_nufft_work *work) {
  int64_t stride = airy_vis_nufft_line_stride(&work->grid, airy_vis_nufft_cell_reals(pass->lanes));
  memset(work->cells, 0, work->grid.axis[1].cells * stride * sizeof *work->cells);
}

static int64_t first_column(const airy_vis_nufft_grid *grid, double mode) {
  return (int64_t)airy_kaiser_first(grid->reading.width, mode) + grid->reading.width;
}

void airy_vis_nufft_sort_terms(const airy_vis_nufft_plan *nufft, const airy_vis_group *group,
                               airy_vis_nufft_work *work) {
  const airy_vis_nufft_grid *grid = &work->grid;
  double(*term)[3] = nufft->footprint.term + group->first_term;
  int64_t *next = work->column_start, columns = airy_vis_nufft_columns(grid);
  memset(next, 0, (columns + 1) * sizeof *next);
  for (int64_t t = 0; t < group->terms; t++)
    next[first_column(grid, airy_vis_nufft_mode(grid->axis[0], term[t][0], term[t][0])) + 1]++;
  for (int64_t column = 0; column < columns; column++) next[column + 1] += next[column];
  for (int64_t t = 0; t < group->terms; t++) {
    airy_vis_nufft_reader reader = {
        .turns = term[t][2] * grid->per_wavelength, .term = t, .mirrored = term[t][0] < 0};
    for (int k = 0; k < 2; k++)
      reader.mode[k] = airy_vis_nufft_mode(grid->axis[k], term[t][k], term[t][0]);
    work->readers[next[first_column(grid, reader.mode[0])]++] = reader;
  }
}
