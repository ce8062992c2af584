#include "vis/cpu/nufft.h"

#include <string.h>

#include "num/kaiser.h"

int airy_vis_nufft_work_create(const airy_vis_nufft_plan *nufft, const airy_vis_scheme *scheme,
                               airy_pool *pool, airy_vis_nufft_work *work, airy_err *err) {
  int rc;
  airy_vis_nufft_grid top = airy_vis_nufft_grid_for(nufft, &nufft->widest);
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
  ALLOC_HUGE(pool, work->readers,
             airy_times(scheme->terms, airy_vis_nufft_nodes(nufft, &nufft->widest)));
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

// Counts each reading in the place after its column's, or else puts it at its column's next place.
static void visit_readings(double (*term)[3], int64_t terms, const airy_vis_nufft_sweep *sweep,
                           bool counting, airy_vis_nufft_work *work) {
  const airy_vis_nufft_grid *grid = &work->grid;
  for (int64_t t = 0; t < terms; t++)
    for (int band = 0; band < sweep->band.count; band++)
      for (int time = 0; time < sweep->time.count; time++) {
        airy_vis_nufft_reading at = airy_vis_nufft_reading_of(
            grid, sweep, airy_vis_xyz_of(term[t][0], term[t][1], term[t][2]), band, time);
        int64_t place = work->column_start[first_column(grid, at.mode[0]) + counting]++;
        if (!counting) work->readers[place] = (airy_vis_nufft_reader){.at = at, .term = t};
      }
}

void airy_vis_nufft_sort_terms(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_sweep *sweep,
                               const airy_vis_group *group, airy_vis_nufft_work *work) {
  double(*term)[3] = nufft->footprint.term + group->first_term;
  int64_t *next = work->column_start, columns = airy_vis_nufft_columns(&work->grid);
  memset(next, 0, (columns + 1) * sizeof *next);
  visit_readings(term, group->terms, sweep, true, work);
  for (int64_t column = 0; column < columns; column++) next[column + 1] += next[column];
  work->reader_count = next[columns];
  visit_readings(term, group->terms, sweep, false, work);
}
