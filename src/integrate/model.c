#include "integrate/model.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "integrate/detector/parallax.h"
#include "io/array/frame.h"
#include "io/diffraction/nexus_detector.h"

enum { SETUP_BYTES_PER_PIXEL = 16 };

#define REQUIRE(ok, ...) NEED(ok, AIRY_EINPUT, __VA_ARGS__)

bool airy_integrate_has_free_axes(const airy_integrate_setup *setup) {
  return !airy_integrate_is_radial(airy_integrate_unit_named(setup->unit).kind) ||
         airy_integrate_unit_named(setup->azimuth_unit).kind != AIRY_INTEGRATE_CHI;
}

static int check_range(const char *axis, const char *unit, const double *range, airy_err *err) {
  int rc = AIRY_OK;
  if (!range) goto done;
  if (airy_integrate_unit_named(unit).kind == AIRY_INTEGRATE_CHI)
    REQUIRE(fabs(range[0]) <= 720 && range[1] - range[0] <= 360 + 1e-9 && range[1] + 360 > range[0],
            "the %s range is %g to %g, expected degrees that span at most 360", axis, range[0],
            range[1]);
  else
    REQUIRE(range[0] < range[1] && isfinite(range[1] - range[0]),
            "the %s range is %g to %g, expected the lower limit first", axis, range[0], range[1]);
done:
  return rc;
}

static int check_units(airy_integrate_setup *s, airy_err *err) {
  int rc;
  const char **names[] = {&s->unit, &s->azimuth_unit};
  if (!s->unit) s->unit = "q_nm^-1";
  if (!s->azimuth_unit) s->azimuth_unit = "chi_deg";
  for (int axis = 0; axis < 2; axis++) {
    int unit = airy_words_find(airy_integrate_unit_names, *names[axis]);
    REQUIRE(unit >= 0, "the unit '%s' is unknown; %s", *names[axis],
            airy_words_suggest(airy_integrate_unit_names, *names[axis]).text);
    *names[axis] = airy_integrate_unit_names[unit];
  }
  REQUIRE(s->unit != s->azimuth_unit || (!s->azimuth_bins && !s->azimuth_range_deg),
          "both axes have the unit %s; expected another azimuth unit", s->unit);
  if (!s->sample_orientation) s->sample_orientation = 1;
  REQUIRE(s->sample_orientation >= 1 && s->sample_orientation <= 8,
          "the sample's orientation is %d, expected 1 to 8", s->sample_orientation);
  REQUIRE(isfinite(s->incidence_deg + s->tilt_deg), "expected a finite incidence and tilt");
  if (!airy_integrate_has_free_axes(s)) goto done;
  REQUIRE(s->split != AIRY_SPLIT_FULL, "pixels cannot be split over %s and %s", s->unit,
          s->azimuth_unit);
  if (s->split == AIRY_SPLIT_BBOX) s->split = AIRY_SPLIT_NO;
done:
  return rc;
}

static int check_binning(const airy_integrate_setup *s, airy_err *err) {
  int rc;
  REQUIRE(s->bins > 0 && s->azimuth_bins >= 0 &&
              airy_times(s->bins, airy_max(s->azimuth_bins, 1)) <= AIRY_INTEGRATE_MOST_BINS,
          "there are %" PRId64 " radial and %" PRId64 " azimuth bins, expected 1 to %d in all",
          s->bins, s->azimuth_bins, AIRY_INTEGRATE_MOST_BINS);
  REQUIRE((unsigned)s->split <= AIRY_SPLIT_FULL, "unknown splitting");
  TRY(check_range("radial", s->unit, s->radial_range, err));
  rc = check_range("azimuth", s->azimuth_unit, s->azimuth_range_deg, err);
done:
  return rc;
}

static int check_sums(const airy_integrate_setup *s, airy_err *err) {
  int rc;
  REQUIRE((unsigned)s->errors <= AIRY_ERRORS_COUNTS, "unknown error model");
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
  int rc;
  TRY(check_units(setup, err));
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
  const char *const units[] = {model->setup.unit, model->setup.azimuth_unit};
  for (int axis = 0; axis < 2; axis++) {
    if (!airy_integrate_needs_wavelength(airy_integrate_unit_named(units[axis]).kind)) continue;
    REQUIRE(p->wavelength_m > 0 && isfinite(p->wavelength_m),
            "the unit %s needs a positive Wavelength; 2th_deg and r_mm need none", units[axis]);
    // One in angstroms, or one that lost its exponent when the file was cut off.
    REQUIRE(p->wavelength_m < 1e-3, "the Wavelength is %g, expected metres, such as 1.54e-10",
            p->wavelength_m);
  }
done:
  return rc;
}

static int read_nexus(const char *path, airy_integrate_setup *setup, const char *frames_name,
                      airy_pool *pool, airy_nexus_detector *d, airy_err *err) {
  int rc;
  airy_poni *poni = &setup->poni;
  TRY(airy_nexus_detector_read(path, (int64_t[]){setup->rows, setup->columns}, frames_name, pool, d,
                               err));
  poni->pixel1_m = d->pixel_m[0];
  poni->pixel2_m = d->pixel_m[1];
  if (!poni->orientation) poni->orientation = d->orientation;
  const int orientations[] = {poni->orientation, d->orientation};
  for (int i = 0; i < COUNT_OF(orientations); i++)
    REQUIRE(!d->corners || orientations[i] == 0 || orientations[i] == 3,
            "%s has pixel corners, which need the orientation 3, but it is %d", path,
            orientations[i]);
  REQUIRE(!d->has_flat || setup->flat, "%s has a flat; pass --flat %s::%s/flatfield", path, path,
          d->group);
  REQUIRE(!d->has_dark || setup->dark, "%s has a dark; pass --dark %s::%s/darkcurrent", path, path,
          d->group);
  if (d->has_dummy && !setup->has_dummy) {
    setup->has_dummy = true;
    setup->dummy = d->dummy;
    setup->delta_dummy = d->delta_dummy;
  }
done:
  return rc;
}

// Limits that must come from the data are NaN.
static void start_binning(airy_integrate_model *model) {
  const airy_integrate_setup *setup = &model->setup;
  const double *ranges[] = {setup->radial_range, setup->azimuth_range_deg};
  airy_integrate_binning *b = &model->binning;
  *b = (airy_integrate_binning){.split = setup->split,
                                .cake = setup->azimuth_bins,
                                .sector = setup->azimuth_range_deg && !setup->azimuth_bins,
                                .free_axes = airy_integrate_has_free_axes(setup),
                                .bins = {setup->bins, airy_max(setup->azimuth_bins, 1)},
                                .low = {NAN, NAN}};
  if (!b->cake) {
    b->low[AIRY_INTEGRATE_AZIMUTH] = model->geometry.chi_start_deg;
    b->high[AIRY_INTEGRATE_AZIMUTH] = model->geometry.chi_start_deg + 360;
  }
  for (int axis = 0; axis < 2; axis++) {
    const double *range = ranges[axis];
    b->periodic[axis] = model->geometry.unit[axis].kind == AIRY_INTEGRATE_CHI;
    if (!range) continue;
    b->low[axis] = range[0];
    b->high[axis] = range[1] + (range[1] <= range[0] ? 360 : 0);
  }
}

static int gather_corrections(airy_integrate_model *model, const uint8_t *own_mask, airy_pool *pool,
                              airy_pool *scratch, airy_err *err) {
  int rc;
  const airy_integrate_setup *setup = &model->setup;
  int64_t pixels = setup->rows * setup->columns;
  uint8_t *mask;
  float *dark = NULL;
  ALLOC(scratch, mask, pixels);
  if (setup->mask) memcpy(mask, setup->mask, pixels);
  if (own_mask)
    for (int64_t i = 0; i < pixels; i++) mask[i] |= own_mask[i];
  if (setup->dark) COPY(pool, dark, setup->dark, pixels);
  airy_integrate_detector_mask(model->detector, model->pixel_binning, setup->rows, setup->columns,
                               mask);
  model->corrections =
      (airy_integrate_corrections){.mask = mask, .flat = setup->flat, .dark = dark};
done:
  return rc;
}

static int describe_detector(airy_integrate_model *model, const airy_calibration *calibration,
                             const char *frames_name, airy_pool *pool, airy_pool *scratch,
                             airy_err *err) {
  int rc;
  airy_integrate_setup *setup = &model->setup;
  airy_integrate_geometry *geometry = &model->geometry;
  airy_fit2d_spline *spline = NULL;
  airy_nexus_detector nexus = {0};
  TRY(airy_integrate_detector_find(setup->poni.detector, &model->detector, err));
  TRY(check_poni(model, err));
  if (setup->poni.spline_path) TRY(read_spline(setup, frames_name, scratch, &spline, err));
  if (calibration->nexus_path)
    TRY(read_nexus(calibration->nexus_path, setup, frames_name, scratch, &nexus, err));
  TRY(fit_detector(model, calibration->max_shape, frames_name, err));
  TRY(airy_integrate_geometry_init(geometry, setup, spline, scratch, err));
  geometry->masks_outside_spline = spline && !strcmp(model->detector->name, "FReLoN");
  geometry->corners = nexus.corners;
  if (calibration->parallax)
    TRY(airy_integrate_parallax_table(calibration, scratch, &geometry->parallax, err));
  start_binning(model);
  rc = gather_corrections(model, nexus.mask, pool, scratch, err);
done:
  return rc;
}

int airy_integrate_model_prepare(const airy_ctx *ctx, const airy_integrate_setup *setup,
                                 const airy_calibration *calibration, const char *frames_name,
                                 airy_pool *pool, airy_pool *scratch, airy_integrate_model *model,
                                 airy_err *err) {
  int rc;
  airy_integrate_setup *own = &model->setup;
  int64_t pixels = airy_times(setup->rows, setup->columns);
  *own = *setup;
  own->poni = calibration->poni;
  TRY(airy_integrate_check_setup(own, err));
  REQUIRE(setup->rows > 0 && setup->columns > 0 && pixels <= AIRY_MOST_PIXELS &&
              pixels * SETUP_BYTES_PER_PIXEL < ctx->memory_share_bytes,
          "%s has %" PRId64 " by %" PRId64 " pixels, expected from 1 to what memory holds",
          frames_name, setup->rows, setup->columns);
  rc = describe_detector(model, calibration, frames_name, pool, scratch, err);
  TRY(airy_err_prefix(rc, err, "%s", calibration->source));
done:
  own->poni_path = own->poni.detector = own->poni.spline_path = NULL;
  own->mask = NULL;
  own->dark = own->flat = NULL;
  own->radial_range = own->azimuth_range_deg = NULL;
  return rc;
}

int airy_integrate_model_widen(const airy_ctx *ctx, const airy_integrate_model *model,
                               const airy_integrate_pose *pose, airy_integrate_extent *extent,
                               airy_err *err) {
  int rc = AIRY_OK;
  airy_integrate_binning b = model->binning;
  airy_integrate_geometry geometry = model->geometry;
  if (!isnan(b.low[AIRY_INTEGRATE_RADIAL] + b.low[AIRY_INTEGRATE_AZIMUTH])) goto done;
  if (pose) airy_integrate_geometry_place(&geometry, *pose);
  TRY(airy_integrate_weights_find_limits(ctx, &geometry, model->corrections.mask, &b, err));
  for (int axis = 0; axis < 2; axis++) {
    extent->reach[axis][0] = fmax(extent->reach[axis][0], -b.low[axis]);
    extent->reach[axis][1] = fmax(extent->reach[axis][1], b.high[axis]);
  }
done:
  return rc;
}

int airy_integrate_model_set_limits(airy_integrate_model *model, airy_integrate_extent extent,
                                    airy_err *err) {
  int rc;
  airy_integrate_binning *b = &model->binning;
  for (int axis = AIRY_INTEGRATE_RADIAL; axis <= AIRY_INTEGRATE_AZIMUTH; axis++) {
    if (isnan(b->low[axis])) {
      b->low[axis] = -extent.reach[axis][0];
      b->high[axis] = extent.reach[axis][1];
    }
    // An upper limit of zero would not grow, and would leave out a pixel that lies on it.
    double magnitude = b->high[axis] ? fabs(b->high[axis]) : 0x1p-23 * fabs(b->low[axis]);
    b->high[axis] += 0x1p-23 * magnitude;
    REQUIRE(b->low[axis] < b->high[axis], "no pixel is in range, as all are masked");
  }
done:
  return rc;
}

int airy_integrate_model_weigh(const airy_ctx *ctx, airy_integrate_model *model,
                               const airy_integrate_pose *pose, airy_pool *pool, airy_err *err) {
  if (pose) airy_integrate_geometry_place(&model->geometry, *pose);
  return airy_integrate_weights_find(ctx, &model->geometry, &model->binning, model->corrections,
                                     pool, &model->weights, err);
}

int airy_integrate_model_refuse_range(const airy_integrate_model *model, airy_err *err) {
  const airy_integrate_binning *b = &model->binning;
  airy_phrase band = {""};
  if (b->cake || b->sector || !b->free_axes)
    band = airy_text_print(
        " and from %g to %g %s", b->low[AIRY_INTEGRATE_AZIMUTH], b->high[AIRY_INTEGRATE_AZIMUTH],
        b->periodic[AIRY_INTEGRATE_AZIMUTH] ? "degrees" : model->setup.azimuth_unit);
  return FAILURE(
      AIRY_EINPUT, "no pixel is in range: none that is unmasked%s lies from %g to %g %s%s",
      model->corrections.flat ? " and has a positive flat" : "", b->low[AIRY_INTEGRATE_RADIAL],
      b->high[AIRY_INTEGRATE_RADIAL], model->setup.unit, band.text);
}

int airy_integrate_model_create(const airy_ctx *ctx, const airy_integrate_setup *setup,
                                const airy_calibration *calibration, const char *frames_name,
                                airy_pool *pool, airy_integrate_model *model, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_integrate_extent extent = AIRY_INTEGRATE_NO_EXTENT;
  TRY(airy_integrate_model_prepare(ctx, setup, calibration, frames_name, pool, &scratch, model,
                                   err));
  rc = airy_integrate_model_widen(ctx, model, NULL, &extent, err);
  if (!rc) rc = airy_integrate_model_set_limits(model, extent, err);
  if (!rc) rc = airy_integrate_model_weigh(ctx, model, NULL, pool, err);
  if (!rc && !model->weights.entries) rc = airy_integrate_model_refuse_range(model, err);
  TRY(airy_err_prefix(rc, err, "%s", calibration->source));
done:
  airy_pool_free(&scratch);
  return rc;
}

double airy_integrate_model_divisor(const airy_integrate_model *model) {
  const airy_poni *p = &model->geometry.poni;
  if (!model->per_steradian || !model->geometry.solid_angle) return model->setup.normalization;
  return model->setup.normalization * p->pixel1_m * p->pixel2_m / (p->distance_m * p->distance_m);
}

airy_range airy_integrate_axis(const airy_integrate_model *model, int axis) {
  const airy_integrate_binning *b = &model->binning;
  double step = (b->high[axis] - b->low[axis]) / (double)b->bins[axis];
  return (airy_range){b->bins[axis], b->low[axis] + step / 2, step};
}
