// libairy through airy.h alone: the conventions in closed form, and the interface's promises.
#include <stdio.h>

#include "plain_vis.h"

enum { XX, YY, XY, YX };

static airy_err err;

// One source, seen from the equator by two antennas 1 m apart in each of east, north and up.
typedef struct {
  airy_vis_beam beam;
  double azimuth, zenith, iquv[4];
  bool pyuvsim_pol_angle;
  const airy_vis_beam *other;      // the second antenna's, if it differs
  const char *refusal;             // that is expected
  double complex own[4], cross[4]; // the result for the pairs (0, 0) and (0, 1)
  char warning[400];               // the last
} scene;

static const double wavelength_m = 2;

static void keep_warning(void *user, const char *text) {
  scene *s = user;
  snprintf(s->warning, sizeof s->warning, "%s", text);
}

static scene observe(scene s) {
  double ra, dec;
  airy_vis_setup setup = {
      .antennas = 2,
      .enu_m = (double[]){0, 0, 0, 1, 1, 1},
      .beam_of = (int32_t[]){0, 1},
      .beams = 2,
      .beam = (airy_vis_beam[]){s.beam, s.other ? *s.other : s.beam},
      .baselines = 2,
      .pairs = (int32_t[]){0, 0, 0, 1},
      .channels = 1,
      .frequency_hz = &(double){LIGHT_SPEED / wavelength_m},
      .sky = {.sources = 1, .ra_rad = &ra, .dec_rad = &dec, .polarised = true, .stokes_jy = s.iquv},
      .pyuvsim_pol_angle = s.pyuvsim_pol_angle,
      .eop_path = "none"};
  plain_position(&setup, PLAIN_JD, s.azimuth, s.zenith, &ra, &dec);
  airy_vis *vis;
  double complex out[8];
  int rc = airy_vis_create(&setup, &(airy_settings){.warn = keep_warning, .user = &s}, &vis, &err);
  if (s.refusal) {
    assert_refused(rc, s.refusal);
    return s;
  }
  assert_ok(rc);
  assert_ok(airy_vis_simulate(vis, 1, &(double){PLAIN_JD}, (double *)out, &err));
  airy_vis_free(vis);
  memcpy(s.own, out, sizeof s.own);
  memcpy(s.cross, out + 4, sizeof s.cross);
  return s;
}

TEST(the_phase_leads_at_the_antenna_nearer_the_source) {
  for (int quarter = 0; quarter < 4; quarter++) {
    double sign = quarter < 2 ? 1 : -1; // east, north, west, south
    scene s =
        observe((scene){.azimuth = quarter * AIRY_PI / 2, .zenith = AIRY_PI / 6, .iquv = {3}});
    double complex expected =
        1.5 * cexp(I * 2 * AIRY_PI * (sign * 0.5 + sqrt(0.75)) / wavelength_m);
    for (int p = 0; p < 4; p++)
      assert_near(cabs(s.cross[p] - expected) + cabs(s.own[p] - 1.5), 0, 1e-9);
  }
}

TEST(a_source_counts_only_above_the_horizon) {
  scene s = observe((scene){.zenith = AIRY_PI / 2 - 1e-8, .iquv = {-2}});
  assert_near(creal(s.own[XX]), -1, 1e-12);
  assert_string_equal(s.warning, "");
  s = observe((scene){.zenith = AIRY_PI / 2 + 1e-8, .iquv = {-2}});
  assert_true(s.own[XX] == 0);
  assert_non_null(strstr(s.warning, "no source is above the horizon"));
}

TEST(a_polarised_sky_needs_polarised_beams) {
  airy_vis_beam dipole = {AIRY_BEAM_SHORT_DIPOLE}, dish = {AIRY_BEAM_AIRY, .diameter_m = 3};
  for (int stokes = 1; stokes < 4; stokes++) {
    scene s = {dipole, 1, 0.2, {2}, .other = &dish, .refusal = "AiryBeam has no real feed's"};
    s.iquv[stokes] = 0.5;
    observe(s);
  }
}

// A short dipole times `gain`, in steps of 5 degrees of zenith angle.
static airy_vis_beam sample_dipole(int rows, int columns, double step_deg, double gain,
                                   double *efield) {
  airy_vis_beam beam = {.kind = AIRY_BEAM_GRID,
                        .efield = efield,
                        .frequency_hz = {.count = 1, .first = LIGHT_SPEED / wavelength_m},
                        .zenith_rad = {.count = rows, .step = AIRY_PI / 36},
                        .azimuth_rad = {.count = columns, .step = step_deg * AIRY_PI / 180}};
  for (int row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++) {
      double up = cos(row * beam.zenith_rad.step), azimuth = column * beam.azimuth_rad.step;
      double jones[] = {up * cos(azimuth), -sin(azimuth), up * sin(azimuth), cos(azimuth)};
      for (int i = 0; i < 4; i++) {
        *efield++ = gain * jones[i];
        *efield++ = 0;
      }
    }
  return beam;
}

static double efields[2][19 * 73 * 8];

TEST(a_grid_is_right_at_its_seam_and_its_edge_or_is_refused) {
  const struct {
    int rows, columns;
    double step_deg;
    const char *refusal;
  } grids[] = {{19, 72, 5},
               {19, 73, 5},
               {19, 72, 359. / 71},
               {18, 72, 5},
               {19, 71, 5, "expected the full circle"},
               {17, 72, 5, "expected the zenith to the horizon"}};
  for (int i = 0; i < COUNT_OF(grids); i++)
    for (int side = -1; side <= 1; side += 2) {
      scene s = {{AIRY_BEAM_SHORT_DIPOLE}, 0.04 * side, 1.53, {2}};
      scene exact = observe(s);
      s.beam = sample_dipole(grids[i].rows, grids[i].columns, grids[i].step_deg, 3, efields[0]);
      s.refusal = grids[i].refusal;
      s = observe(s);
      if (!s.refusal) assert_near(plain_error(s.own, exact.own, 4), 0, 1e-5);
    }
}

TEST(grids_are_scaled_to_their_peaks_unless_that_is_turned_off) {
  airy_vis_beam weak = sample_dipole(19, 72, 5, 0.75, efields[1]);
  scene s = {sample_dipole(19, 72, 5, 2, efields[0]), 1, 0.4, {2}, .other = &weak};
  scene scaled = observe(s);
  assert_non_null(strstr(scaled.warning, "beam 0 peaks at 2 and beam 1 at 0.75"));
  s.beam.unscaled = weak.unscaled = true;
  s = observe(s);
  assert_string_equal(s.warning, "");
  assert_near(cabs(s.own[XX] / scaled.own[XX] - 4) + cabs(s.cross[YY] / scaled.cross[YY] - 1.5), 0,
              1e-12);
}

TEST(scalar_beams_have_their_widths) {
  double first_null = asin(3.8317059702075125 * wavelength_m / (AIRY_PI * 14));
  scene s = observe((scene){{AIRY_BEAM_AIRY, .diameter_m = 14}, 1, first_null, {2}});
  assert_near(creal(s.own[XX]), 0, 1e-18);
  s = observe((scene){{AIRY_BEAM_GAUSSIAN, .sigma_rad = 0.2}, 1, 0.2, {2}});
  assert_near(creal(s.own[YY]), exp(-1), 1e-9);
}

TEST(a_dipole_is_blind_along_its_axis) {
  airy_vis_beam dipole = {AIRY_BEAM_SHORT_DIPOLE};
  scene s = observe((scene){dipole, 0, AIRY_PI / 3, {2}});
  assert_near(cabs(s.own[XX] - 0.25) + cabs(s.own[YY] - 1) + cabs(s.own[XY]), 0, 1e-9);
  dipole.x_north = true;
  s = observe((scene){dipole, 0, AIRY_PI / 3, {2}});
  assert_near(cabs(s.own[XX] - 1) + cabs(s.own[YY] - 0.25), 0, 1e-9);
}

// With x north and y east, as the IAU has them, the products are the coherency matrix itself. The
// tolerance allows for precession since 2000.
TEST(polarisation_follows_the_iau_at_any_azimuth) {
  airy_vis_beam dipole = {AIRY_BEAM_SHORT_DIPOLE, .x_north = true};
  for (int step = 0; step < 7; step++) {
    scene s = observe((scene){dipole, step, 1e-3, {2, 0.8, 0.6, 0.4}});
    assert_near(cabs(s.own[XX] - 1.4) + cabs(s.own[YY] - 0.6), 0, 1e-2);
    assert_near(cabs(s.own[XY] - (0.3 + I * 0.2)) + cabs(s.own[YX] - (0.3 - I * 0.2)), 0, 1e-2);
  }
  scene mirrored = observe((scene){dipole, AIRY_PI / 4, 1e-3, {1, 1}, .pyuvsim_pol_angle = true});
  assert_near(cabs(mirrored.own[XX]) + cabs(mirrored.own[YY] - 1), 0, 1e-2);
}

TEST(a_set_up_is_copied_and_reused_with_the_same_bits_on_any_threads) {
  static random_setup r;
  static double complex expected[MOST_BASELINES * MOST_CHANNELS * 4], first[3 * COUNT_OF(expected)],
      again[COUNT_OF(first)];
  const double utc_jd[] = {PLAIN_JD, PLAIN_JD + 0.3, PLAIN_JD + 0.7};
  dice d = seeded(7);
  plain_make_job(&d, 15, &r);
  plain_simulate(&r.setup, utc_jd[2], expected);
  int64_t values = r.setup.baselines * r.setup.channels * 4;
  airy_vis *one, *three;
  assert_ok(airy_vis_create(&r.setup, &(airy_settings){.threads = 1}, &one, &err));
  assert_ok(airy_vis_create(&r.setup, &(airy_settings){.threads = 3}, &three, &err));
  memset(&r, 0xFF, sizeof r);
  assert_ok(airy_vis_simulate(one, 3, utc_jd, (double *)first, &err));
  assert_near(plain_error(first + 2 * values, expected, values), 0, 1e-9);
  assert_ok(airy_vis_simulate(three, 1, utc_jd + 2, (double *)again, &err));
  assert_near(plain_error(again, expected, values), 0, 1e-9);
  assert_ok(airy_vis_simulate(three, 3, utc_jd, (double *)again, &err));
  assert_memory_equal(first, again, 3 * values * sizeof *first);
  airy_vis_free(one);
  airy_vis_free(three);
}

static bool always(void *user) { return user; }
static void count_warning(void *count, const char *text) {
  *(int *)count += !!strstr(text, "Earth orientation");
}

TEST(callbacks_warn_and_stop) {
  static random_setup r;
  static double out[MOST_BASELINES * MOST_CHANNELS * 8];
  dice d = seeded(8);
  plain_make_job(&d, 3, &r);
  r.setup.eop_path = NULL;
  const double predicted_jd = 2461700.5;
  int warnings = 0;
  airy_vis *vis;
  assert_ok(airy_vis_create(
      &r.setup, &(airy_settings){.warn = count_warning, .stop = always, .user = &warnings}, &vis,
      &err));
  assert_int_equal(airy_vis_simulate(vis, 1, &predicted_jd, out, &err), AIRY_ESTOPPED);
  assert_int_equal(warnings, 1);
  assert_refused(airy_vis_simulate(vis, 1, &(double){60000}, out, &err), "no Julian date");
  assert_refused(airy_vis_simulate(vis, 1, &(double){PLAIN_JD}, out, &err), "lies outside");
  airy_vis_free(vis);
}

TEST(bad_set_ups_are_refused) {
  static random_setup r;
  airy_vis *vis;
  const char *messages[] = {"pairs[0] holds 3", "component 2: a flux is NaN", "enu_m of antenna 1",
                            "beam 0: expected a positive diameter"};
  for (int fault = 0; fault < COUNT_OF(messages); fault++) {
    dice d = seeded(9);
    plain_make_job(&d, 3, &r);
    if (fault == 0) r.pairs[0][1] = 3;
    if (fault == 1) r.stokes[2] = NAN;
    if (fault == 2) r.enu_m[1][2] = INFINITY;
    if (fault == 3) r.beam[0] = (airy_vis_beam){AIRY_BEAM_AIRY};
    assert_refused(airy_vis_create(&r.setup, NULL, &vis, &err), messages[fault]);
    assert_null(vis);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_phase_leads_at_the_antenna_nearer_the_source),
      cmocka_unit_test(a_source_counts_only_above_the_horizon),
      cmocka_unit_test(a_polarised_sky_needs_polarised_beams),
      cmocka_unit_test(a_grid_is_right_at_its_seam_and_its_edge_or_is_refused),
      cmocka_unit_test(grids_are_scaled_to_their_peaks_unless_that_is_turned_off),
      cmocka_unit_test(scalar_beams_have_their_widths),
      cmocka_unit_test(a_dipole_is_blind_along_its_axis),
      cmocka_unit_test(polarisation_follows_the_iau_at_any_azimuth),
      cmocka_unit_test(a_set_up_is_copied_and_reused_with_the_same_bits_on_any_threads),
      cmocka_unit_test(callbacks_warn_and_stop),
      cmocka_unit_test(bad_set_ups_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
