#include "integrate/model.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "io/array/frame.h"

enum { SETUP_BYTES_PER_PIXEL = 16 };

#define REQUIRE(ok, ...) NEED(ok, AIRY_EINPUT, __VA_ARGS__)

static int check_binning(const airy_integrate_setup *s, airy_err *err) {
  int rc;
  const double *radial = s->radial_range, *azimuth = s->azimuth_range_deg;
  REQUIRE(s->bins > 0 && s->azimuth_bins >= 0 &&
              airy_times(s->bins, airy_max(s->azimuth_bins, 1)) <= AIRY_INTEGRATE_MOST_BINS,
          "there are %" PRId64 " radial and %" PRId64 " azimuth bins, expected 1 to %d in all",
          s->bins, s->azimuth_bins, AIRY_INTEGRATE_MOST_BINS);
  REQUIRE((unsigned)s->split <= AIRY_SPLIT_FULL, "unknown splitting");
  REQUIRE(!radial || (radial[0] < radial[1] && isfinite(radial[1] - radial[0])),
          "the radial range is %g to %g, expected the lower limit first", radial[0], radial[1]);
  REQUIRE(!azimuth || (fabs(azimuth[0]) <= 720 && azimuth[1] - azimuth[0] <= 360 + 1e-9 &&
                       azimuth[1] + 360 > azimuth[0]),
          "the azimuth range is %g to %g, expected degrees that span at most 360", azimuth[0],
          azimuth[1]);
done:
  return rc;
}

static int check_sums(const airy_integrate_setup *s, airy_err *err) {
  int rc;
  REQUIRE((unsigned)s->errors <= AIRY_ERRORS_VARIANCE, "unknown error model");
  REQUIRE(fabs(s->polarization) <= 1 && isfinite(s->polarization_axis_rad),
          "the polarization is %g at %g radians, expected -1 to 1", s->polarization,
          s->polarization_axis_rad);
  REQUIRE(s->normalization > 0 && isfinite(s->normalization),
          "the normalization is %g, expected a positive number", s->normalization);
  REQUIRE(isfinite(s->dummy) && s->delta_dummy >= 0 && isfinite(s->delta_dummy + s->saturation),
          "expected a finite dummy and saturation, and a dummy's margin of 0 or more");
  REQUIRE(isnan(s->empty) || fabs(s->empty) <= FLT_MAX,
          "the empty value is %g, expected NaN or a finite float32", s->empty);
  REQUIRE(s->sigma_clip >= 0 && isfinite(s->sigma_clip) && s->clip_iterations > 0 &&
              s->clip_iterations <= AIRY_INTEGRATE_MOST_CLIP_ITERATIONS,
          "sigma clipping at %g, %" PRId64 " times: expected a positive threshold and 1 to %d",
          s->sigma_clip, s->clip_iterations, AIRY_INTEGRATE_MOST_CLIP_ITERATIONS);
  REQUIRE(!s->sigma_clip || !s->median, "sigma clipping and the median exclude each other");
  REQUIRE(!s->azimuth_bins || (!s->sigma_clip && !s->median),
          "%s makes curves only, but there are azimuth bins",
          s->median ? "the median" : "sigma clipping");
  REQUIRE(!s->sigma_clip || s->errors,
          "sigma clipping needs an error model, such as poisson or azimuthal");
  REQUIRE(!s->median || !s->errors, "the median has no errors; leave out the error model");
done:
  return rc;
}

int airy_integrate_check_setup(airy_integrate_setup *setup, airy_err *err) {
  int rc, unit = setup->unit ? airy_words_find(airy_integrate_radial_unit_names, setup->unit) : 0;
  REQUIRE(unit >= 0, "the unit '%s' is unknown; %s", setup->unit,
          airy_words_suggest(airy_integrate_radial_unit_names, setup->unit).text);
  setup->unit = airy_integrate_radial_unit_names[unit];
  if (!setup->bins) setup->bins = 1000;
  if (!setup->normalization) setup->normalization = 1;
  if (!setup->clip_iterations) setup->clip_iterations = 5;
  if (setup->sigma_clip) setup->split = AIRY_SPLIT_NO;
  TRY(check_binning(setup, err));
  rc = check_sums(setup, err);
done:
  return rc;
}

static int check_shape(const airy_integrate_setup *setup, const char *frames_name, const char *what,
                       const char *whose, int64_t rows, int64_t columns, airy_err *err) {
  if (rows == setup->rows && columns == setup->columns) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "%s %s has %" PRId64 " rows of %" PRId64 " pixels, but %s has %" PRId64
                 " of %" PRId64,
                 what, whose, rows, columns, frames_name, setup->rows, setup->columns);
}

static int read_spline(airy_integrate_setup *setup, const char *frames_name, airy_pool *pool,
                       airy_fit2d_spline **spline, airy_err *err) {
  int rc;
  airy_poni *poni = &setup->poni;
  ALLOC(pool, *spline, 1);
  TRY(airy_fit2d_spline_read(poni->spline_path, pool, *spline, err));
  TRY(check_shape(setup, frames_name, "the spline", poni->spline_path, (*spline)->rows,
                  (*spline)->columns, err));
  poni->pixel1_m = (*spline)->pixel_m[AIRY_Y];
  poni->pixel2_m = (*spline)->pixel_m[AIRY_X];
done:
  return rc;
}

// Settles the pixel sizes and their binning, and sees that the frames fit them.
static int fit_detector(airy_integrate_model *model, const int64_t *max_shape,
                        const char *frames_name, airy_err *err) {
  int rc;
  const airy_integrate_detector *detector = model->detector;
  const airy_integrate_setup *setup = &model->setup;
  airy_poni *poni = &model->setup.poni;
  bool may_be_cropped =
      !airy_integrate_detector_has_modules(detector) && poni->pixel1_m && poni->pixel2_m;
  if (!poni->pixel1_m) poni->pixel1_m = detector->pixel_m[0];
  if (!poni->pixel2_m) poni->pixel2_m = detector->pixel_m[1];
  REQUIRE(poni->pixel1_m > 0 && poni->pixel2_m > 0 && isfinite(poni->pixel1_m + poni->pixel2_m),
          "expected both pixel sizes, a spline or a named detector");
  const int64_t shape[2] = {setup->rows, setup->columns};
  const double pixel_m[2] = {poni->pixel1_m, poni->pixel2_m};
  bool whole = airy_integrate_detector_binning(detector, shape, pixel_m, model->pixel_binning);
  if (whole && (!*max_shape || !memcmp(max_shape, detector->shape, sizeof shape))) goto done;
  if (*max_shape)
    return check_shape(setup, frames_name, "its", "max_shape", max_shape[0], max_shape[1], err);
  if (!*detector->shape) goto done;
  if (!poni->spline_path)
    TRY(airy_integrate_detector_check_pixels(detector, shape, pixel_m, frames_name, err));
  if (!may_be_cropped)
    rc = check_shape(setup, frames_name, "the detector", detector->name, detector->shape[0],
                     detector->shape[1], err);
done:
  return rc;
}

static int check_poni(const airy_integrate_model *model, airy_err *err) {
  int rc;
  const airy_poni *p = &model->setup.poni;
  REQUIRE(p->distance_m > 0 && isfinite(p->distance_m + p->poni1_m + p->poni2_m + p->rot1_rad +
                                        p->rot2_rad + p->rot3_rad),
          "expected a positive distance and finite numbers");
  REQUIRE(p->orientation >= 0 && p->orientation <= 4, "the orientation is %d, expected 0 to 4",
          p->orientation);
  REQUIRE(model->unit.kind < AIRY_INTEGRATE_RADIAL_Q ||
              (p->wavelength_m > 0 && isfinite(p->wavelength_m)),
          "the unit %s needs a positive Wavelength; 2th_deg and r_mm need none", model->setup.unit);
  // One in angstroms, or one that lost its exponent when the file was cut off.
  REQUIRE(model->unit.kind < AIRY_INTEGRATE_RADIAL_Q || p->wavelength_m < 1e-3,
          "the Wavelength is %g, expected metres, such as 1.54e-10", p->wavelength_m);
done:
  return rc;
}

static int find_binning(const airy_ctx *ctx, const airy_integrate_geometry *geometry,
                        const uint8_t *mask, airy_integrate_model *model, airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_setup *setup = &model->setup;
  const double *radial = setup->radial_range, *azimuth = setup->azimuth_range_deg;
  airy_integrate_binning *b = &model->binning;
  *b = (airy_integrate_binning){.split = setup->split,
                                .cake = setup->azimuth_bins,
                                .sector = azimuth && !setup->azimuth_bins,
                                .bins = {setup->bins, airy_max(setup->azimuth_bins, 1)},
                                .low = {radial ? radial[0] : NAN}};
  b->low[AIRY_INTEGRATE_AZIMUTH] = azimuth ? azimuth[0] : b->cake ? NAN : geometry->chi_start_deg;
  b->high[AIRY_INTEGRATE_AZIMUTH] =
      azimuth ? azimuth[1] + (azimuth[1] <= azimuth[0] ? 360 : 0) : geometry->chi_start_deg + 360;
  if (radial) b->high[AIRY_INTEGRATE_RADIAL] = radial[1];
  if (isnan(b->low[AIRY_INTEGRATE_RADIAL] + b->low[AIRY_INTEGRATE_AZIMUTH]))
    TRY(airy_integrate_weights_find_limits(ctx, geometry, mask, b, err));
  for (int axis = AIRY_INTEGRATE_RADIAL; axis <= AIRY_INTEGRATE_AZIMUTH; axis++) {
    // An upper limit of zero would not grow, and would leave out a pixel that lies on it.
    double magnitude = b->high[axis] ? fabs(b->high[axis]) : 0x1p-23 * fabs(b->low[axis]);
    b->high[axis] += 0x1p-23 * magnitude;
    REQUIRE(b->low[axis] < b->high[axis], "no pixel is in range, as all are masked");
  }
done:
  return rc;
}

static int find_weights(const airy_ctx *ctx, const airy_fit2d_spline *spline, airy_pool *pool,
                        airy_integrate_model *model, airy_err *err) {
  int rc;
  const airy_integrate_setup *setup = &model->setup;
  const airy_integrate_binning *b = &model->binning;
  int64_t pixels = setup->rows * setup->columns;
  airy_pool scratch = {0};
  airy_integrate_geometry geometry;
  uint8_t *mask;
  float *dark = NULL;
  ALLOC(&scratch, mask, pixels);
  if (setup->mask) memcpy(mask, setup->mask, pixels);
  if (setup->dark) COPY(pool, dark, setup->dark, pixels);
  airy_integrate_detector_mask(model->detector, model->pixel_binning, setup->rows, setup->columns,
                               mask);
  TRY(airy_integrate_geometry_init(&geometry, setup, model->unit, spline, &scratch, err));
  geometry.masks_outside_spline = spline && !strcmp(model->detector->name, "FReLoN");
  TRY(find_binning(ctx, &geometry, mask, model, err));
  TRY(airy_integrate_weights_find(
      ctx, &geometry, b,
      (airy_integrate_corrections){.mask = mask, .flat = setup->flat, .dark = dark}, pool,
      &model->weights, err));
  REQUIRE(model->weights.entries,
          "no pixel is in range: none that is unmasked%s lies from %g to %g %s and from %g to %g "
          "degrees",
          setup->flat ? " and has a positive flat" : "", b->low[AIRY_INTEGRATE_RADIAL],
          b->high[AIRY_INTEGRATE_RADIAL], setup->unit, b->low[AIRY_INTEGRATE_AZIMUTH],
          b->high[AIRY_INTEGRATE_AZIMUTH]);
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_integrate_model_create(const airy_ctx *ctx, const airy_integrate_setup *setup,
                                const airy_calibration *calibration, const char *frames_name,
                                airy_pool *pool, airy_integrate_model *model, airy_err *err) {
  int rc;
  airy_integrate_setup *own = &model->setup;
  airy_fit2d_spline *spline = NULL;
  int64_t pixels = airy_times(setup->rows, setup->columns);
  *own = *setup;
  own->poni = calibration->poni;
  TRY(airy_integrate_check_setup(own, err));
  REQUIRE(setup->rows > 0 && setup->columns > 0 && pixels <= AIRY_MOST_PIXELS &&
              pixels * SETUP_BYTES_PER_PIXEL < ctx->memory_share_bytes,
          "%s has %" PRId64 " by %" PRId64 " pixels, expected from 1 to what memory holds",
          frames_name, setup->rows, setup->columns);
  model->unit =
      airy_integrate_radial_units[airy_words_find(airy_integrate_radial_unit_names, own->unit)];
  rc = airy_integrate_detector_find(own->poni.detector, &model->detector, err);
  if (!rc) rc = check_poni(model, err);
  if (!rc && own->poni.spline_path) rc = read_spline(own, frames_name, pool, &spline, err);
  if (!rc) rc = fit_detector(model, calibration->max_shape, frames_name, err);
  if (!rc) rc = find_weights(ctx, spline, pool, model, err);
  TRY(airy_err_prefix(rc, err, "%s", calibration->source));
done:
  own->poni_path = own->poni.detector = own->poni.spline_path = NULL;
  own->mask = NULL;
  own->dark = own->flat = NULL;
  own->radial_range = own->azimuth_range_deg = NULL;
  return rc;
}

airy_range airy_integrate_axis(const airy_integrate_model *model, int axis) {
  const airy_integrate_binning *b = &model->binning;
  double step = (b->high[axis] - b->low[axis]) / (double)b->bins[axis];
  return (airy_range){b->bins[axis], b->low[axis] + step / 2, step};
}
