// x and p in a checkpoint, by rows of the grid. In single precision a word holds one of each.
#include <string.h>

#include "deconvolve/solver.h"

static double *room_for_row(const void *self, int64_t row, int64_t *global_index) {
  const airy_deconvolve_solver *s = self;
  *global_index = (s->x.first * s->x.rows + row) * (s->x.columns * s->x.real_bytes / 4);
  return s->rows;
}

static double *pack_row(const void *self, int64_t row, int64_t *global_index) {
  const airy_deconvolve_solver *s = self;
  int64_t z = s->x.first + row / s->x.rows, y = row % s->x.rows, count = s->x.columns;
  airy_deconvolve_sheets_get(&s->x, z, y, s->rows);
  airy_deconvolve_sheets_get(&s->p, z, y, s->rows + count);
  if (s->method.precision == AIRY_SINGLE)
    for (int64_t x = 0; x < count; x++)
      memcpy(s->rows + x, (float[]){(float)s->rows[x], (float)s->rows[count + x]}, sizeof *s->rows);
  return room_for_row(self, row, global_index);
}

static void unpack_row(const void *self, int64_t row) {
  const airy_deconvolve_solver *s = self;
  int64_t z = s->x.first + row / s->x.rows, y = row % s->x.rows, count = s->x.columns;
  if (s->method.precision == AIRY_SINGLE)
    for (int64_t x = 0; x < count; x++) {
      float pair[2];
      memcpy(pair, s->rows + x, sizeof pair);
      s->rows[x] = pair[0];
      s->rows[count + x] = pair[1];
    }
  airy_deconvolve_sheets_put(&s->x, z, y, s->rows);
  airy_deconvolve_sheets_put(&s->p, z, y, s->rows + count);
}

static airy_rows rows_of(const airy_deconvolve_solver *s, bool saving) {
  int64_t length = s->x.columns * s->x.real_bytes / 4;
  return (airy_rows){.total = s->span[AIRY_DECONVOLVE_ON_GRID][AXIS_Z].count * s->x.rows * length,
                     .rows = s->x.planes * s->x.rows,
                     .length = length,
                     .self = s,
                     .row = saving ? pack_row : room_for_row,
                     .filled = unpack_row};
}

int airy_deconvolve_save(airy_deconvolve_solver *s, const airy_deconvolve_watch *watch,
                         airy_err *err) {
  airy_rows rows = rows_of(s, true);
  return airy_checkpoint_save(&watch->checkpoint, s->method.comm, watch->unit, s->iteration, &rows,
                              err);
}

int airy_deconvolve_restore(airy_deconvolve_solver *s, const airy_deconvolve_watch *watch,
                            airy_err *err) {
  airy_rows rows = rows_of(s, false);
  return airy_checkpoint_load(&watch->checkpoint, s->method.comm, watch->unit, &s->iteration, &rows,
                              err);
}
