// Planes of reals on the host, as [plane][strip][row][lane]. A strip is a vector wide on the CPU,
// so that what one transform along y needs lies together, and is the whole plane for a GPU.
#pragma once

#include "core/base.h"

typedef struct {
  char *data;
  int64_t first, planes; // those that this rank holds
  int64_t rows, columns, lanes, real_bytes;
} airy_deconvolve_sheets;

static inline int64_t airy_deconvolve_sheets_strips(const airy_deconvolve_sheets *s) {
  return airy_div_up(s->columns, s->lanes);
}

static inline int64_t airy_deconvolve_sheet_bytes(const airy_deconvolve_sheets *s) {
  return airy_times(airy_round_up(s->columns, s->lanes) * s->real_bytes, s->rows);
}

static inline int64_t airy_deconvolve_sheets_bytes(const airy_deconvolve_sheets *s) {
  return airy_times(airy_deconvolve_sheet_bytes(s), s->planes);
}

static inline void *airy_deconvolve_sheets_strip(const airy_deconvolve_sheets *s, int64_t z,
                                                 int64_t strip) {
  return s->data + ((z - s->first) * airy_deconvolve_sheets_strips(s) + strip) * s->rows *
                       s->lanes * s->real_bytes;
}

// Copies a whole row from doubles, and to them.
void airy_deconvolve_sheets_put(const airy_deconvolve_sheets *s, int64_t z, int64_t y,
                                const double *row);
void airy_deconvolve_sheets_get(const airy_deconvolve_sheets *s, int64_t z, int64_t y, double *row);
