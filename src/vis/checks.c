#include "vis/checks.h"

#include <inttypes.h>
#include <math.h>

#include "core/base.h"

static double longest_baseline_m(const airy_vis_model *model) {
  double most = 0;
  for (int64_t i = 0; i < model->baselines; i++) {
    const double *one = model->enu_m + INT64_C(3) * model->pairs[2 * i];
    const double *two = model->enu_m + INT64_C(3) * model->pairs[2 * i + 1];
    airy_vis_xyz baseline = airy_vis_xyz_of(two[0] - one[0], two[1] - one[1], two[2] - one[2]);
    double square = airy_vis_dot(baseline, baseline);
    if (square > most) most = square;
  }
  return sqrt(most);
}

// Pixels are about 1 / nside rad apart. So they sample the fringes of a baseline of nside / 2
// wavelengths twice each, and at nside wavelengths they add up in phase.
static int check_resolution(const airy_vis_model *model, const airy_catalog *map,
                            const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  double top_hz = 0, nside = (double)map->nside, longest_m = longest_baseline_m(model);
  for (int64_t i = 0; i < model->channels; i++) top_hz = fmax(top_hz, model->frequency_hz[i]);
  double wavelength_m = AIRY_VIS_LIGHT_SPEED / top_hz, wavelengths = longest_m / wavelength_m;
  if (wavelengths <= nside / 2) goto done;
  airy_phrase advice = airy_text_print(
      "nside %.0f serves baselines up to %.4g m at %.10g Hz, but the longest is %.4g m, which "
      "needs nside %.0f",
      nside, nside / 2 * wavelength_m, top_hz, longest_m, exp2(ceil(log2(2 * wavelengths))));
  NEED(wavelengths <= nside, AIRY_EINPUT,
       "%s: %s; give a finer map, select shorter baselines, or pass --pixels-as-points if each "
       "pixel is meant as a point source",
       map->path, advice.text);
  airy_warn(log, "%s: %s; the longer ones begin to see the pixels", map->path, advice.text);
done:
  return rc;
}

// The formulas of the other analytic beams give I a real antenna's response, but not Q, U and V.
static int check_polarised_response(const airy_vis_model *model, const char *path,
                                    const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < model->beams; i++) {
    const airy_vis_analytic_type *type = model->beam[i].analytic;
    if (!type || type->polarised || model->beam[i].ideal_feeds) continue;
    NEED(
        model->pyuvsim_pol_angle, AIRY_EINPUT,
        "%s is polarised, but %s has no real feed's response to Q, U and V; use ShortDipoleBeam or "
        "a beam file, or give Stokes I alone",
        path, type->class_name);
    airy_warn(log,
              "%s is polarised, but %s has no real feed's response to Q, U and V, as in pyuvsim; "
              "ShortDipoleBeam and beam files have",
              path, type->class_name);
    break;
  }
done:
  return rc;
}

static void warn_of_unequal_peaks(const airy_vis_model *model, const airy_log *log) {
  for (int64_t channel = 0; channel < model->channels; channel++) {
    const airy_vis_tuned_beam *weakest = NULL, *strongest = NULL;
    for (const airy_vis_tuned_beam *beam = model->beam; beam < model->beam + model->beams; beam++) {
      const double *peak = beam->grid.peak;
      if (!peak) continue;
      if (!weakest || peak[channel] < weakest->grid.peak[channel]) weakest = beam;
      if (!strongest || peak[channel] > strongest->grid.peak[channel]) strongest = beam;
    }
    if (!weakest || !strongest) return;
    double least = weakest->grid.peak[channel], most = strongest->grid.peak[channel];
    if (most <= 1.01 * least) continue;
    airy_warn(log,
              "at %.10g Hz %s peaks at %.4g and %s at %.4g, but both are scaled to 1; "
              "'peak_normalize: false' in the telescope file keeps their values",
              model->frequency_hz[channel], strongest->name, most, weakest->name, least);
    return;
  }
}

static int check_catalog(const airy_vis_model *model, const airy_catalog *catalog,
                         const airy_vis_kept_sources *kept, const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  if (kept->polarised) TRY(check_polarised_response(model, catalog->path, log, err));
  if (catalog->nside && !model->pixels_as_points) TRY(check_resolution(model, catalog, log, err));
  if (kept->gapped)
    airy_warn(log,
              "%s: %" PRId64
              " sources are NaN in some subbands, and are interpolated between their others; "
              "'non_nan: any' under sources drops them",
              catalog->path, kept->gapped);
done:
  return rc;
}

int airy_vis_check_model(const airy_vis_model *model, int64_t catalogs, const airy_catalog *catalog,
                         const airy_vis_kept_sources *kept, const airy_log *log, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < catalogs; i++) TRY(check_catalog(model, &catalog[i], &kept[i], log, err));
  warn_of_unequal_peaks(model, log);
done:
  return rc;
}

// The sine of the greatest altitude among every `stride`-th source, or the first that is positive.
static double highest_source(const airy_vis_sky_model *sky, const airy_vis_epoch *at,
                             int64_t stride) {
  double highest = -1;
  for (int64_t i = 0; i < sky->sources && highest <= 0; i += stride) {
    airy_vis_xyz icrs = airy_vis_xyz_of(sky->xyz[0][i], sky->xyz[1][i], sky->xyz[2][i]);
    highest = fmax(highest, airy_vis_direction(at, icrs).z);
  }
  return highest;
}

void airy_vis_warn_of_empty_sky(const airy_vis_model *model, const double *utc_jd, int64_t times,
                                const airy_log *log) {
  enum { SAMPLE = 256 };
  const double most_rise_per_day = 6.4; // of an altitude's sine; the sky turns by 6.30 rad
  double seen_jd = 0, highest = 0;
  for (int64_t i = 0; i < times; i++) {
    if (highest + most_rise_per_day * fabs(utc_jd[i] - seen_jd) < 0) continue;
    seen_jd = utc_jd[i];
    airy_vis_epoch at = airy_vis_site_epoch(&model->site, seen_jd);
    highest = -1;
    for (const airy_vis_sky_model *sky = model->sky; sky < model->sky + model->skies; sky++) {
      if (highest_source(sky, &at, 1 + sky->sources / SAMPLE) > 0) return;
      highest = fmax(highest, highest_source(sky, &at, 1));
    }
    if (highest > 0) return;
  }
  airy_warn(log,
            "no source is above the horizon at any time, so the sky adds only zeros; check the "
            "times, and that the site is at latitude %g and longitude %g degrees",
            model->site.latitude_rad / AIRY_DEGREE, model->site.longitude_rad / AIRY_DEGREE);
}

// How many pixels past the screen's edge the farthest line of sight passes, along one axis.
static double overshoot(const airy_vis_model *model, const airy_vis_epoch *at, airy_vis_xyz axis,
                        int64_t size) {
  airy_vis_screen screen = airy_vis_screen_at(&model->ionosphere, 1);
  airy_vis_xyz low = model->beam->antenna_m, high = low;
  for (const airy_vis_tuned_beam *beam = model->beam; beam < model->beam + model->beams; beam++) {
    if (airy_vis_dot(axis, beam->antenna_m) < airy_vis_dot(axis, low)) low = beam->antenna_m;
    if (airy_vis_dot(axis, beam->antenna_m) > airy_vis_dot(axis, high)) high = beam->antenna_m;
  }
  double most = 0;
  for (const airy_vis_sky_model *sky = model->sky; sky < model->sky + model->skies; sky++)
    for (int64_t i = 0; i < sky->sources; i++) {
      airy_vis_xyz s =
          airy_vis_direction(at, airy_vis_xyz_of(sky->xyz[0][i], sky->xyz[1][i], sky->xyz[2][i]));
      if (s.z <= 0) continue;
      most = fmax(most, -airy_vis_screen_position(screen, size, axis, low, s));
      most = fmax(most, airy_vis_screen_position(screen, size, axis, high, s) - (double)(size - 1));
    }
  return most;
}

void airy_vis_warn_of_small_screen(const airy_vis_model *model, const double *utc_jd, int64_t times,
                                   const airy_log *log) {
  if (!airy_vis_has_screen(model)) return;
  const airy_fits_image *image = &model->ionosphere.file.image;
  int64_t samples = airy_clamp(10000000 / model->sources, airy_min(times, 2), airy_min(times, 64));
  for (int64_t i = 0; i < samples; i++) {
    double jd = utc_jd[i * (times - 1) / airy_max(samples - 1, 1)];
    airy_vis_epoch at = airy_vis_site_epoch(&model->site, jd);
    airy_vis_frame field = airy_vis_pointing_at(&model->tracking, &model->site, &at).field;
    double pixels = fmax(overshoot(model, &at, field.x, image->size[0]),
                         overshoot(model, &at, field.y, image->size[1]));
    if (pixels <= 0) continue;
    airy_warn(log,
              "%s: at JD %.6f a source is seen %.3g km beyond its edge, whose values are repeated "
              "there; give a wider screen, or only sources near phase_center",
              image->path, jd, pixels * model->ionosphere.file.pixel_m / 1e3);
    return;
  }
}
