// The library on a device: random coronagraphs against plain sums, and the other passes against the
// CPU.
#include <complex.h>

#include "device.h"

enum { MOST_PUPIL = 24, MOST_GRID = 3 * MOST_PUPIL, MOST_VALUES = MOST_GRID * MOST_GRID };
static const double wavelength_m = 1e-6, arcsec = AIRY_DEGREE / 3600;
static const char *device = "cpu";
static airy_err err;

static airy_optics_shape propagate(const airy_optics_setup *setup, const char *on,
                                   airy_precision precision, double *psf) {
  airy_optics *optics;
  airy_optics_shape shape;
  airy_settings settings = {.precision = precision, .device = on, .threads = 2};
  assert_ok(airy_optics_create(setup, &settings, &optics, &shape, &err));
  assert_true(shape.points * shape.height * shape.width <= MOST_VALUES);
  assert_ok(airy_optics_propagate(optics, psf, &err));
  airy_optics_free(optics);
  return shape;
}

static void assert_gives(const airy_optics_setup *setup, const double *expected) {
  static double found[MOST_VALUES];
  for (int single = 0; single < 2; single++) {
    airy_optics_shape shape = propagate(setup, device, single ? AIRY_SINGLE : AIRY_DOUBLE, found);
    int64_t count = shape.points * shape.height * shape.width;
    double peak = 0;
    for (int64_t i = 0; i < count; i++) peak = fmax(peak, expected[i]);
    for (int64_t i = 0; i < count; i++)
      CHECK(fabs(found[i] - expected[i]) < (single ? 1e-4 : 1e-11) * peak,
            "%g, expected %g in\n%s\n", found[i], expected[i], setup->system);
  }
}

typedef struct {
  int count;
  double centre;
} axis;

// Along both axes, with `rate` turns for a sample of each grid.
static void transform(double complex *field, axis from, axis to, double rate) {
  static double complex turned[MOST_VALUES];
  for (int pass = 0, lines = from.count; pass < 2; pass++, lines = to.count) {
    memset(turned, 0, sizeof turned);
    for (int k = 0; k < to.count; k++)
      for (int j = 0; j < from.count; j++) {
        double complex wave = cexp(2 * AIRY_PI * I * rate * (j - from.centre) * (k - to.centre));
        for (int line = 0; line < lines; line++)
          turned[k * lines + line] += fabs(rate) * wave * field[line * from.count + j];
      }
    for (int i = 0; i < MOST_VALUES; i++) field[i] = turned[i] / sqrt(fabs(rate));
  }
}

static void check_coronagraph(int seed, int most_pupil) {
  static double maps[4][MOST_VALUES], expected[MOST_VALUES];
  static double complex field[MOST_VALUES];
  dice d = seeded(seed);
  int n = roll(&d, 4, most_pupil), q = roll(&d, 1, 3), m = n * q, pixels = roll(&d, 1, 2 * n);
  double step = uniform(&d, 0.05, 0.5), flux = 0; // in lambda / D, for D = 1 m
  axis pupil = {n, (n - 1) / 2.}, image = {m, floor(m / 2.)}, last = {pixels, (pixels - 1) / 2.};
  for (int i = 0; i < 4 * MOST_VALUES; i++)
    maps[i % 4][i / 4] = uniform(&d, 0, i % 4 == 1 ? 2e-7 : 1);
  for (int i = 0; i < n * n; i++) {
    field[i] = maps[0][i] * cexp(2 * AIRY_PI * I * maps[1][i] / wavelength_m);
    flux += maps[0][i] * maps[0][i];
  }
  transform(field, pupil, image, 1. / m);
  for (int i = 0; i < m * m; i++) field[i] *= maps[2][i];
  transform(field, image, pupil, -1. / m);
  for (int i = 0; i < n * n; i++) field[i] *= maps[3][i];
  transform(field, pupil, last, step / n);
  for (int i = 0; i < pixels * pixels; i++) expected[i] = pow(cabs(field[i]), 2) / flux;

  char text[1000];
  snprintf(
      text, sizeof text,
      "oversample: %d\nwavelength: 1 um\nplanes:\n"
      "- {optic: FITSOpticalElement, transmission: t, opd: opd, pixelscale: %.17g m}\n"
      "- {optic: FITSOpticalElement, transmission: mask, plane: image, pixelscale: %.17g arcsec}\n"
      "- {optic: FITSOpticalElement, transmission: stop, pixelscale: %.17g m}\n"
      "- {optic: Detector, pixelscale: %.17g rad, fov_pixels: %d, oversample: 1}",
      q, 1. / n, wavelength_m / q / arcsec, 1. / n, step * wavelength_m, pixels);
  airy_optics_array arrays[] = {{"t", n, n, maps[0]},
                                {"opd", n, n, maps[1]},
                                {"mask", m, m, maps[2]},
                                {"stop", n, n, maps[3]}};
  assert_gives(&(airy_optics_setup){text, COUNT_OF(arrays), arrays}, expected);
}

TEST(random_coronagraphs_match_plain_sums) {
  for (int seed = 0; seed < (strcmp(device, "cpu") ? 2 : 60); seed++)
    check_coronagraph(seed, MOST_PUPIL);
}

#define PUPIL                                                                                      \
  "npix: 8\nwavelength: 1 um\nsource_offset_r: 30 mas\nplanes:\n"                                  \
  "- {optic: RectangleAperture, width: 1 m, height: 1.5 m}\n- {optic: SineWaveWFE, amplitude: 50 " \
  "nm}\n"
#define DETECTOR "- {optic: Detector, pixelscale: 40 mas, fov_pixels: [3, 5]}\n"

static void check_against_the_cpu(const char *system) {
  static double expected[MOST_VALUES];
  propagate(&(airy_optics_setup){system}, "cpu", AIRY_DOUBLE, expected);
  assert_gives(&(airy_optics_setup){system}, expected);
}

TEST(one_tiny_system_with_every_kernel) {
  check_against_the_cpu(PUPIL
                        "- {optic: CircularOcculter, radius: 50 mas, method: semianalytic, "
                        "occulter_box: 60 mas, occulter_oversample: 2}\n"
                        "- {optic: CircularAperture}\n- {optic: Rotation, angle: 20 deg}\n" DETECTOR
                        "normalize: exit_pupil");
}

// Two sums of Zernikes on another path, and wavelengths that are added on the device.
TEST(a_sweep_of_zernikes_over_a_band_matches_the_cpu) {
  check_against_the_cpu(
      "npix: 10\nwavelength: [1 um, 1.2 um, 1.5 um]\nplanes:\n"
      "- {optic: ZernikeWFE, name: a, radius: 1 m, aperture_stop: true, gray_pixel: true, "
      "coefficients: [0 nm]}\n"
      "- {optic: SineWaveWFE, amplitude: 50 nm}\n"
      "- {optic: ZernikeWFE, name: a, radius: 0.7 m, shift_x: 0.1 m, rotation: 20 deg, "
      "coefficients: [0 nm]}\n" DETECTOR
      "sweep: [a.coefficients: [[9 nm, 20 nm], [1 nm, 9 nm, 20 nm, 31 nm, 7 nm, 12 nm, 30 nm, 8 "
      "nm, 22 nm, 5 nm, 17 nm, 9 nm, 25 nm], [70 nm]]]");
}

TEST(the_other_propagations_match_the_cpu) {
  check_against_the_cpu(PUPIL "- {optic: IdealFQPM}\n- {optic: CircularAperture}\n" DETECTOR);
  check_against_the_cpu(PUPIL
                        "- {optic: VortexMask, charge: 2}\n- {optic: CircularAperture}\n" DETECTOR);
  check_against_the_cpu(PUPIL
                        "- {optic: QuadraticLens, f_lens: 9 m}\n- {optic: Detector, distance: 9 m,"
                        " pixelscale: 3 um, fov_pixels: 9}\npropagation: fresnel");
  check_against_the_cpu(PUPIL
                        "- {optic: Detector, distance: 9 km, pixelscale: 0.4 m, fov_pixels: "
                        "5}\npropagation: fresnel");
}

TEST(each_propagation_reads_the_arrays_anew) {
  double t[] = {1, 1, 1, 1}, psf[4];
  airy_optics_setup setup = {
      "wavelength: 1 um\nplanes: [{optic: FITSOpticalElement, transmission: t, pixelscale: 1 m}]",
      1, &(airy_optics_array){"t", 2, 2, t}};
  airy_optics *optics;
  assert_ok(airy_optics_create(&setup, &(airy_settings){.device = device}, &optics, NULL, &err));
  t[1] = 3;
  assert_ok(airy_optics_propagate(optics, psf, &err));
  assert_near(psf[1], 0.75, 1e-15);
  t[2] = NAN;
  assert_refused(airy_optics_propagate(optics, psf, &err), "t is not finite at x = 0, y = 1");
  t[2] = 5;
  assert_ok(airy_optics_propagate(optics, psf, &err));
  assert_near(psf[1], 0.25, 1e-15);
  airy_optics_free(optics);
}

// A resampled map, a flipped one and a mirror, and a first pupil whose light changes.
TEST(a_kept_system_gives_the_bits_of_a_new_one) {
  enum { SIDE = 8, SAMPLES = 15 };
  static const char *const middles[] = {
      "FITSOpticalElement, opd: opd, pixelscale: 0.25 m, flip_x: true",
      "FITSOpticalElement, opd: opd, pixelscale: 0.3 m",
      "CompoundAnalyticOptic, opticslist: [{optic: ContinuousDeformableMirror, surface: opd}]"};
  double t[SIDE * SIDE], opd[SIDE * SIDE], kept[4 * SAMPLES], anew[MOST_VALUES];
  airy_optics_array arrays[] = {{"t", SIDE, SIDE, t}, {"opd", SIDE, SIDE, opd}};
  dice d = seeded(1);
  for (int m = 0; m < COUNT_OF(middles); m++) {
    char text[500];
    airy_optics_setup setup = {text, COUNT_OF(arrays), arrays};
    airy_optics *optics = NULL;
    snprintf(text, sizeof text,
             "npix: 8\nwavelength: 1 um\nplanes:\n- {optic: FITSOpticalElement, transmission: t, "
             "pixelscale: 0.25 m}\n- {optic: %s}\n" DETECTOR,
             middles[m]);
    for (int call = 0; call < 4; call++) {
      for (int i = 0; i < SIDE * SIDE; i++) {
        t[i] = call < 2 && i < SIDE ? 0 : uniform(&d, 0.1, 1);
        opd[i] = uniform(&d, 0, 1e-7);
      }
      if (!optics)
        assert_ok(
            airy_optics_create(&setup, &(airy_settings){.device = device}, &optics, NULL, &err));
      assert_ok(airy_optics_propagate(optics, kept, &err));
      propagate(&setup, device, AIRY_DOUBLE, anew);
      assert_memory_equal(kept, anew, sizeof kept);
    }
    airy_optics_free(optics);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_coronagraphs_match_plain_sums),
      cmocka_unit_test(one_tiny_system_with_every_kernel),
      cmocka_unit_test(a_sweep_of_zernikes_over_a_band_matches_the_cpu),
      cmocka_unit_test(the_other_propagations_match_the_cpu),
      cmocka_unit_test(each_propagation_reads_the_arrays_anew),
      cmocka_unit_test(a_kept_system_gives_the_bits_of_a_new_one)};
  airy_ctx ctx;
  int code = open_named_device(argc, argv, &ctx);
  if (argc > 1) device = argv[1];
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&ctx);
  return code;
}
