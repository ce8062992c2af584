#include "deconvolve/sheets.h"

void airy_deconvolve_sheets_put(const airy_deconvolve_sheets *s, int64_t z, int64_t y,
                                const double *restrict row) {
  float *floats = airy_deconvolve_sheets_strip(s, z, 0);
  double *doubles = (double *)floats;
  for (int64_t x = 0; x < s->columns; x += s->lanes) {
    int64_t at = x * s->rows + y * s->lanes, count = airy_min(s->lanes, s->columns - x);
    if (s->real_bytes == sizeof(float))
      for (int64_t i = 0; i < count; i++) floats[at + i] = (float)row[x + i];
    else
      for (int64_t i = 0; i < count; i++) doubles[at + i] = row[x + i];
  }
}

void airy_deconvolve_sheets_get(const airy_deconvolve_sheets *s, int64_t z, int64_t y,
                                double *restrict row) {
  const float *floats = airy_deconvolve_sheets_strip(s, z, 0);
  const double *doubles = (const double *)floats;
  for (int64_t x = 0; x < s->columns; x += s->lanes) {
    int64_t at = x * s->rows + y * s->lanes, count = airy_min(s->lanes, s->columns - x);
    if (s->real_bytes == sizeof(float))
      for (int64_t i = 0; i < count; i++) row[x + i] = floats[at + i];
    else
      for (int64_t i = 0; i < count; i++) row[x + i] = doubles[at + i];
  }
}
