#include "vis/beams/beam.h"

#include <math.h>

#include "core/base.h"

double airy_vis_beam_scale(const airy_vis_tuned_beam *beam, double frequency_hz) {
  const airy_vis_analytic_type *type = beam->analytic;
  return type && type->scale ? type->scale(&beam->given, frequency_hz) : 0;
}

int airy_vis_beam_add_coefficients(const airy_vis_beam_builder *builder, int64_t terms,
                                   double **coefficients, airy_err *err) {
  int rc;
  airy_vis_beam_grid *grid = &builder->beam->grid;
  ALLOC(builder->pool, *coefficients, terms);
  ALLOC(builder->pool, grid->taps, builder->channels);
  for (int64_t i = 0; i < builder->channels; i++) grid->taps[i] = airy_taps_one(0);
  grid->planes = *coefficients;
  grid->plane_size = terms;
  grid->plane_count = 1;
done:
  return rc;
}

int airy_vis_beam_build(const airy_vis_beam *given, const airy_beamfits *file, bool follows,
                        const double keep_hz[2], const double *frequency_hz, int64_t channels,
                        airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err) {
  int rc;
  *beam = (airy_vis_tuned_beam){.given = *given, .real = true, .grid.may_stop_short = follows};
  beam->given.efield = beam->given.coefficients = NULL;
  if (given->kind == AIRY_BEAM_GRID)
    return airy_vis_beam_grid_build(given, file, keep_hz, frequency_hz, channels, pool, beam, err);
  const airy_vis_analytic_type *type = airy_vis_analytic_types;
  while (type->class_name && type->kind != given->kind) type++;
  NEED(type->class_name, AIRY_EINPUT, "the kind %d is unknown", (int)given->kind);
  beam->analytic = type;
  beam->scalar = type->scalar;
  airy_vis_beam_builder builder = {.given = given,
                                   .frequency_hz = frequency_hz,
                                   .channels = channels,
                                   .pool = pool,
                                   .beam = beam};
  if (type->build) rc = type->build(&builder, err);
done:
  return rc;
}

void airy_vis_beam_mount(airy_vis_tuned_beam *beam, int mount, double turn_rad) {
  airy_range zenith = beam->given.zenith_rad;
  double edge_rad = AIRY_PI / 2;
  if (!beam->analytic && !beam->grid.nside)
    edge_rad = fmin(edge_rad, zenith.first + (double)(zenith.count - 1) * zenith.step);
  beam->mounting = (airy_vis_mounting){.moved = mount != AIRY_VIS_FIXED || turn_rad != 0,
                                       .mount = mount,
                                       .cos_turn = cos(turn_rad),
                                       .sin_turn = sin(turn_rad),
                                       .least_cosine = cos(edge_rad)};
}

static double exact_pattern(double a) { return a ? 2 * j1(a) / a : 1; }

int airy_vis_pattern_build(const airy_vis_tuned_beam *beams, int64_t count,
                           const double *frequency_hz, int64_t channels, airy_pool *pool,
                           airy_vis_pattern *pattern, airy_err *err) {
  int rc;
  double top_hz = 0, widest = 0, *table;
  for (int64_t channel = 0; channel < channels; channel++)
    top_hz = fmax(top_hz, frequency_hz[channel]);
  for (int64_t i = 0; i < count; i++)
    if (beams[i].analytic && beams[i].analytic->reads_pattern)
      widest = fmax(widest, airy_vis_beam_scale(&beams[i], top_hz));
  double reach = fmin(widest + 1, AIRY_VIS_PATTERN_REACH);
  // The spline's error is 1e-12, once its ends are out of reach.
  int64_t samples = (int64_t)(reach * AIRY_VIS_PATTERN_DENSITY) + INT64_C(2) * AIRY_SPLINE_REACH;
  ALLOC(pool, table, samples + 2);
  for (int64_t k = 0; k < samples; k++)
    table[1 + k] = exact_pattern((double)(k - AIRY_SPLINE_REACH) / AIRY_VIS_PATTERN_DENSITY);
  TRY(airy_bspline_fit(table, samples, 1, 1, err));
  *pattern = (airy_vis_pattern){.count = samples - AIRY_SPLINE_REACH,
                                .coefficients = table + AIRY_SPLINE_REACH};
done:
  return rc;
}
