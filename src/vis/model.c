#include "vis/model.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/checks.h"

static bool mixes_planes(const airy_vis_tuned_beam *beam, int64_t channels) {
  if (!beam->grid.taps) return false;
  for (int64_t i = 0; i < channels; i++)
    if (beam->grid.taps[i].count > 1) return true;
  return false;
}

// A catalogue's points and its Gaussians are a sky each.
static int add_catalog(airy_vis_model *model, const airy_catalog *catalog,
                       const airy_vis_kept_sources *kept, bool by_place, int threads,
                       airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  for (int gaussians = 0; gaussians < 2; gaussians++) {
    airy_vis_kept_sources own;
    TRY(airy_vis_keep_by_shape(catalog, kept, gaussians, pool, &own, err));
    if (!own.count) continue;
    airy_vis_sky_model *sky = &model->sky[model->skies++];
    TRY(airy_vis_sky_build(catalog, &own, model->frequency_hz, model->channels, by_place,
                           model->pyuvsim_pol_angle, threads, pool, sky, err));
    model->sources += sky->sources;
    model->polarised |= sky->stokes > 1;
    model->circular |= sky->circular;
  }
done:
  return rc;
}

int airy_vis_model_add_skies(airy_vis_model *model, int64_t catalogs, const airy_catalog *catalog,
                             const airy_vis_kept_sources *kept, int threads, const airy_log *log,
                             airy_pool *pool, airy_err *err) {
  int rc;
  bool gridded = false;
  for (int64_t i = 0; i < model->beams; i++) {
    const airy_vis_tuned_beam *beam = &model->beam[i];
    gridded |= !beam->analytic;
    if (mixes_planes(beam, model->channels) && !airy_vis_repeats_planes(model, i))
      model->table_size += beam->grid.plane_size;
  }
  // A NUFFT's grid gains from sorted sources too. It takes many baselines to make one large.
  bool by_place = gridded || (model->baselines >= 1000 && model->method != AIRY_VIS_MATRIX);
  ALLOC(pool, model->sky, 2 * catalogs);
  for (int64_t i = 0; i < catalogs; i++)
    TRY(add_catalog(model, &catalog[i], &kept[i], by_place, threads, pool, err));
  TRY(airy_vis_pattern_build(model->beam, model->beams, model->frequency_hz, model->channels, pool,
                             &model->pattern, err));
  rc = airy_vis_check_model(model, catalogs, catalog, kept, log, err);
done:
  return rc;
}

static int check_array(const airy_vis_setup *s, airy_err *err) {
  int rc;
  NEED(fabs(s->latitude_rad) <= AIRY_PI / 2 && isfinite(s->longitude_rad) && isfinite(s->height_m),
       AIRY_EINPUT, "the site is (%g rad, %g rad, %g m), expected a place on Earth",
       s->latitude_rad, s->longitude_rad, s->height_m);
  NEED(s->antennas > 0 && s->antennas <= INT32_MAX && s->enu_m && s->beams > 0 && s->beam &&
           s->baselines > 0 && s->pairs && s->channels > 0 && s->frequency_hz,
       AIRY_EINPUT, "expected at least one antenna, beam, baseline and channel");
  bool known =
      s->method == AIRY_VIS_AUTO || s->method == AIRY_VIS_MATRIX || s->method == AIRY_VIS_NUFFT;
  NEED(known && s->tolerance >= 0 && s->tolerance <= 0.1, AIRY_EINPUT,
       "the method is %d with a tolerance of %g, expected 0 to 2, and 0 to 0.1", (int)s->method,
       s->tolerance);
  for (int64_t i = 0; i < 3 * s->antennas; i++)
    NEED(isfinite(s->enu_m[i]), AIRY_EINPUT, "enu_m of antenna %" PRId64 " is not finite", i / 3);
  if (s->beam_of)
    for (int64_t i = 0; i < s->antennas; i++)
      NEED(s->beam_of[i] >= 0 && s->beam_of[i] < s->beams, AIRY_EINPUT,
           "beam_of[%" PRId64 "] is %d, expected 0 to %" PRId64, i, s->beam_of[i], s->beams - 1);
  for (int64_t i = 0; i < 2 * s->baselines; i++)
    NEED(s->pairs[i] >= 0 && s->pairs[i] < s->antennas, AIRY_EINPUT,
         "pairs[%" PRId64 "] holds %d, expected 0 to %" PRId64, i / 2, s->pairs[i],
         s->antennas - 1);
  for (int64_t i = 0; i < s->channels; i++)
    NEED(s->frequency_hz[i] > 0 && isfinite(s->frequency_hz[i]), AIRY_EINPUT,
         "frequency_hz[%" PRId64 "] is %g, expected a positive number", i, s->frequency_hz[i]);
done:
  return rc;
}

static int build_sky(const airy_vis_sky *sky, int threads, const airy_log *log, airy_pool *pool,
                     airy_vis_model *model, airy_err *err) {
  int rc;
  bool banded = sky->spectrum == AIRY_SPECTRUM_FULL || sky->spectrum == AIRY_SPECTRUM_SUBBAND;
  NEED(sky->sources > 0 && sky->ra_rad && sky->dec_rad && sky->stokes_jy, AIRY_EINPUT,
       "sky: expected at least one source, with ra_rad, dec_rad and stokes_jy");
  NEED(banded                                     ? sky->bands > 0 && sky->band_hz
       : sky->spectrum == AIRY_SPECTRUM_POWER_LAW ? sky->reference_hz && sky->spectral_index
                                                  : sky->spectrum == AIRY_SPECTRUM_FLAT,
       AIRY_EINPUT, "sky: the spectrum is unknown, or lacks its arrays");
  airy_catalog catalog = {.path = "sky",
                          .sources = sky->sources,
                          .longitude_rad = sky->ra_rad,
                          .latitude_rad = sky->dec_rad,
                          .spectrum = sky->spectrum,
                          .bands = banded ? sky->bands : 1,
                          .band_hz = banded ? sky->band_hz : NULL,
                          .reference_hz = sky->reference_hz,
                          .spectral_index = sky->spectral_index,
                          .stokes = sky->polarised ? 4 : 1,
                          .unit = 1,
                          .values = sky->stokes_jy};
  airy_vis_kept_sources kept;
  TRY(airy_vis_apply_cuts(airy_comm_alone(), &catalog, &(airy_vis_sky_cuts){0}, pool, &kept, err));
  rc = airy_vis_model_add_skies(model, 1, &catalog, &kept, threads, log, pool, err);
done:
  return rc;
}

int airy_vis_model_from_setup(const airy_vis_setup *setup, int threads, const airy_log *log,
                              airy_pool *pool, airy_vis_model *model, airy_err *err) {
  int rc;
  TRY(check_array(setup, err));
  *model = (airy_vis_model){.site = {.latitude_rad = setup->latitude_rad,
                                     .longitude_rad = setup->longitude_rad,
                                     .height_m = setup->height_m},
                            .antennas = setup->antennas,
                            .beams = setup->beams,
                            .baselines = setup->baselines,
                            .channels = setup->channels,
                            .products = 4,
                            .product = {AIRY_VIS_XX, AIRY_VIS_YY, AIRY_VIS_XY, AIRY_VIS_YX},
                            .pyuvsim_pol_angle = setup->pyuvsim_pol_angle,
                            .method = setup->method,
                            .tolerance = setup->tolerance};
  TRY(airy_vis_eop_read(setup->eop_path, pool, &model->site.eop, err));
  COPY(pool, model->enu_m, setup->enu_m, 3 * setup->antennas);
  COPY(pool, model->pairs, setup->pairs, 2 * setup->baselines);
  COPY(pool, model->frequency_hz, setup->frequency_hz, setup->channels);
  ALLOC(pool, model->beam_of, setup->antennas);
  if (setup->beam_of)
    memcpy(model->beam_of, setup->beam_of, setup->antennas * sizeof *model->beam_of);
  ALLOC(pool, model->beam, setup->beams);
  for (int64_t i = 0; i < setup->beams; i++) {
    rc = airy_vis_beam_build(&setup->beam[i], NULL, false, (double[]){0, INFINITY},
                             model->frequency_hz, model->channels, pool, &model->beam[i], err);
    TRY(airy_err_prefix(rc, err, "beam %" PRId64, i));
    PRINT(pool, model->beam[i].name, "beam %" PRId64, i);
  }
  rc = build_sky(&setup->sky, threads, log, pool, model, err);
done:
  return rc;
}
