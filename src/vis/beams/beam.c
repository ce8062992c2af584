#include "vis/beams/beam.h"

#include <math.h>

#include "core/base.h"

double airy_vis_beam_scale(const airy_vis_tuned_beam *beam, double frequency_hz) {
  const airy_vis_beam *given = &beam->given;
  double aperture = AIRY_PI * given->diameter_m * frequency_hz / AIRY_VIS_LIGHT_SPEED;
  if (given->kind == AIRY_BEAM_AIRY) return aperture;
  if (given->kind == AIRY_BEAM_CHEBYSHEV)
    return pow(frequency_hz / given->reference_hz, -given->spectral_index);
  if (given->kind != AIRY_BEAM_GAUSSIAN) return 0;
  double sigma = given->sigma_rad;
  if (given->diameter_m) // pyuvdata's match to the Airy beam's width
    sigma = 2 / 2.355 * asin(2.2150894 / aperture);
  else if (given->spectral_index)
    sigma *= pow(frequency_hz / given->reference_hz, given->spectral_index);
  return 1 / (2 * sigma * sigma);
}

static int build_series(const airy_vis_beam *given, int64_t channels, airy_pool *pool,
                        airy_vis_beam_grid *grid, airy_err *err) {
  int rc;
  double at_zenith = 0, *scaled;
  for (int64_t i = 0; given->coefficients && i < given->terms; i++)
    at_zenith += i % 2 ? -given->coefficients[i] : given->coefficients[i];
  NEED(given->coefficients && isnormal(at_zenith) && given->reference_hz > 0, AIRY_EINPUT,
       "expected coefficients that are not 0 at the zenith, and a reference frequency");
  ALLOC(pool, scaled, given->terms);
  ALLOC(pool, grid->taps, channels);
  for (int64_t i = 0; i < given->terms; i++) scaled[i] = given->coefficients[i] / at_zenith;
  for (int64_t i = 0; i < channels; i++) grid->taps[i] = airy_taps_one(0);
  grid->planes = scaled;
  grid->plane_size = given->terms;
  grid->plane_count = 1;
done:
  return rc;
}

int airy_vis_beam_build(const airy_vis_beam *given, const airy_beamfits *file,
                        const double keep_hz[2], const double *frequency_hz, int64_t channels,
                        airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err) {
  int rc;
  airy_beam_kind kind = given->kind;
  *beam =
      (airy_vis_tuned_beam){.given = *given, .scalar = kind <= AIRY_BEAM_GAUSSIAN, .real = true};
  beam->given.efield = beam->given.coefficients = NULL;
  NEED((unsigned)kind <= AIRY_BEAM_CHEBYSHEV, AIRY_EINPUT, "the kind %d is unknown", (int)kind);
  if (kind == AIRY_BEAM_GRID)
    return airy_vis_beam_grid_build(given, file, keep_hz, frequency_hz, channels, pool, beam, err);
  if (kind == AIRY_BEAM_CHEBYSHEV) return build_series(given, channels, pool, &beam->grid, err);
  if (kind != AIRY_BEAM_AIRY && kind != AIRY_BEAM_GAUSSIAN) goto done;
  bool by_sigma = kind == AIRY_BEAM_GAUSSIAN && given->sigma_rad;
  NEED(by_sigma ? given->sigma_rad > 0 && !given->diameter_m : given->diameter_m > 0, AIRY_EINPUT,
       "expected %s",
       kind == AIRY_BEAM_AIRY ? "a positive diameter"
                              : "either a positive diameter or a positive sigma");
  NEED(!by_sigma || !given->spectral_index || given->reference_hz > 0, AIRY_EINPUT,
       "a spectral_index needs a reference_frequency");
  for (int64_t channel = 0; channel < channels; channel++)
    NEED(isfinite(airy_vis_beam_scale(beam, frequency_hz[channel])), AIRY_EINPUT,
         "this %s gives the beam no width at %.10g Hz", by_sigma ? "sigma" : "diameter",
         frequency_hz[channel]);
done:
  return rc;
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
    if (beams[i].given.kind == AIRY_BEAM_AIRY)
      widest = fmax(widest, airy_vis_beam_scale(&beams[i], top_hz));
  double reach = fmin(widest + 1, AIRY_VIS_PATTERN_REACH);
  // The spline's error is 1e-12, once its ends are out of reach.
  int64_t samples = (int64_t)(reach * AIRY_VIS_PATTERN_DENSITY) + INT64_C(2) * AIRY_SPLINE_REACH;
  ALLOC(pool, table, samples + 2);
  for (int64_t k = 0; k < samples; k++)
    table[1 + k] = exact_pattern((double)(k - AIRY_SPLINE_REACH) / AIRY_VIS_PATTERN_DENSITY);
  TRY(airy_bspline_fit(table, samples, 1, 1, err));
  *pattern = (airy_vis_pattern){samples - AIRY_SPLINE_REACH, table + AIRY_SPLINE_REACH};
done:
  return rc;
}
