// libairy through airy.h alone: the conventions in closed form, and the interface's promises.
#include "plain_vis.h"

enum { XX, YY, XY, YX };

static airy_err err;

// One source, seen from the equator by two antennas 1 m apart in each of east, north and up.
typedef struct {
  airy_vis_beam beam;
  double azimuth, zenith, iquv[4];
  bool pyuvsim_pol_angle;
  double complex own[4], cross[4]; // the result for the pairs (0, 0) and (0, 1)
} scene;

static const double wavelength_m = 2;

static scene observe(scene s) {
  double ra, dec;
  airy_vis_setup setup = {
      .antennas = 2,
      .enu_m = (double[]){0, 0, 0, 1, 1, 1},
      .beams = 1,
      .beam = &s.beam,
      .baselines = 2,
      .pairs = (int32_t[]){0, 0, 0, 1},
      .channels = 1,
      .frequency_hz = &(double){LIGHT_SPEED / wavelength_m},
      .sky = {.sources = 1, .ra_rad = &ra, .dec_rad = &dec, .polarised = true, .stokes_jy = s.iquv},
      .pyuvsim_pol_angle = s.pyuvsim_pol_angle};
  plain_position(&setup, PLAIN_JD, s.azimuth, s.zenith, &ra, &dec);
  airy_vis *vis;
  double complex out[8];
  assert_ok(airy_vis_create(&setup, NULL, &vis, &err));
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
  assert_near(creal(observe((scene){.zenith = AIRY_PI / 2 - 1e-8, .iquv = {-2}}).own[XX]), -1,
              1e-12);
  assert_true(observe((scene){.zenith = AIRY_PI / 2 + 1e-8, .iquv = {-2}}).own[XX] == 0);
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
  int warnings = 0;
  airy_vis *vis;
  assert_ok(airy_vis_create(
      &r.setup, &(airy_settings){.warn = count_warning, .stop = always, .user = &warnings}, &vis,
      &err));
  assert_int_equal(airy_vis_simulate(vis, 1, &(double){PLAIN_JD}, out, &err), AIRY_ESTOPPED);
  assert_int_equal(warnings, 1);
  assert_refused(airy_vis_simulate(vis, 1, &(double){60000}, out, &err), "no Julian date");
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
      cmocka_unit_test(scalar_beams_have_their_widths),
      cmocka_unit_test(a_dipole_is_blind_along_its_axis),
      cmocka_unit_test(polarisation_follows_the_iau_at_any_azimuth),
      cmocka_unit_test(a_set_up_is_copied_and_reused_with_the_same_bits_on_any_threads),
      cmocka_unit_test(callbacks_warn_and_stop),
      cmocka_unit_test(bad_set_ups_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
