// The analytic beams: what each is called, and how it is read and checked.
// Their formulas are in gpu/kernels/vis/beams.h.
#include <math.h>

#include "core/base.h"
#include "gpu/kernels/vis/beams.h"
#include "vis/beams/beam.h"

// pi D / wavelength
static double aperture(const airy_vis_beam *given, double frequency_hz) {
  return AIRY_PI * given->diameter_m * frequency_hz / AIRY_VIS_LIGHT_SPEED;
}

// A beam that gives no size takes the telescope file's.
static const airy_yaml *size_key(const airy_vis_beam_keys *keys, const char *name) {
  bool sized = airy_yaml_get(keys->own, "diameter") || airy_yaml_get(keys->own, "sigma");
  return airy_yaml_get(sized ? keys->own : keys->telescope, name);
}

// `key` is the one to blame.
static int check_width(const airy_vis_beam_builder *b, const char *key, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < b->channels; i++)
    NEED(isfinite(airy_vis_beam_scale(b->beam, b->frequency_hz[i])), AIRY_EINPUT,
         "this %s gives the beam no width at %.10g Hz", key, b->frequency_hz[i]);
done:
  return rc;
}

static int read_airy(const airy_vis_beam_keys *keys, airy_vis_beam *beam, airy_err *err) {
  return airy_yaml_positive(size_key(keys, "diameter"), &beam->diameter_m, err);
}

static int build_airy(const airy_vis_beam_builder *b, airy_err *err) {
  int rc;
  NEED(b->given->diameter_m > 0, AIRY_EINPUT, "expected a positive diameter");
  rc = check_width(b, "diameter", err);
done:
  return rc;
}

static int read_gaussian(const airy_vis_beam_keys *keys, airy_vis_beam *beam, airy_err *err) {
  static const char *const sigma_types[] = {"efield", "power", NULL};
  int rc, of_power = 0;
  const airy_yaml *own = keys->own;
  TRY(airy_yaml_positive(size_key(keys, "diameter"), &beam->diameter_m, err));
  TRY(airy_yaml_positive(size_key(keys, "sigma"), &beam->sigma_rad, err));
  TRY(airy_yaml_choice(airy_yaml_get(own, "sigma_type"), sigma_types, &of_power, err));
  TRY(airy_yaml_number(airy_yaml_get(own, "spectral_index"), &beam->spectral_index, err));
  TRY(airy_yaml_positive(airy_yaml_get(own, "reference_frequency"), &beam->reference_hz, err));
  if (of_power) beam->sigma_rad *= M_SQRT2;
done:
  return rc;
}

static int build_gaussian(const airy_vis_beam_builder *b, airy_err *err) {
  int rc;
  const airy_vis_beam *given = b->given;
  bool by_sigma = given->sigma_rad != 0;
  NEED(by_sigma ? given->sigma_rad > 0 && !given->diameter_m : given->diameter_m > 0, AIRY_EINPUT,
       "expected either a positive diameter or a positive sigma");
  NEED(!by_sigma || !given->spectral_index || given->reference_hz > 0, AIRY_EINPUT,
       "a spectral_index needs a reference_frequency");
  rc = check_width(b, by_sigma ? "sigma" : "diameter", err);
done:
  return rc;
}

// 1 / (2 sigma^2)
static double gaussian_scale(const airy_vis_beam *given, double frequency_hz) {
  double sigma = given->sigma_rad;
  if (given->diameter_m) // pyuvdata's match to the Airy beam's width
    sigma = 2 / 2.355 * asin(2.2150894 / aperture(given, frequency_hz));
  else if (given->spectral_index)
    sigma *= pow(frequency_hz / given->reference_hz, given->spectral_index);
  return 1 / (2 * sigma * sigma);
}

static int read_chebyshev(const airy_vis_beam_keys *keys, airy_vis_beam *beam, airy_err *err) {
  int rc;
  const airy_yaml *own = keys->own, *list, *polarised = airy_yaml_get(own, "polarized");
  bool modulated = false;
  double *coefficients;
  TRY(airy_yaml_flag(polarised, &modulated, err));
  NEED_AT(!modulated, polarised, "%s", "is true, but a polarised PolyBeam is not supported");
  beam->reference_hz = 1e8;
  TRY(airy_yaml_positive(airy_yaml_get(own, "ref_freq"), &beam->reference_hz, err));
  TRY(airy_yaml_number(airy_yaml_get(own, "spectral_index"), &beam->spectral_index, err));
  TRY(airy_yaml_need(own, "beam_coeffs", &list, err));
  TRY(airy_yaml_list(list, keys->pool, &list, err));
  ALLOC(keys->pool, coefficients, list->count);
  for (int64_t i = 0; i < list->count; i++)
    TRY(airy_yaml_number(list->items[i], &coefficients[i], err));
  beam->terms = list->count;
  beam->coefficients = coefficients;
done:
  return rc;
}

// Scales the series to 1 at the zenith, where its argument is -1.
static int build_chebyshev(const airy_vis_beam_builder *b, airy_err *err) {
  int rc;
  const airy_vis_beam *given = b->given;
  int64_t terms = given->coefficients ? given->terms : 0;
  double at_zenith = 0, *scaled;
  for (int64_t i = 0; i < terms; i++)
    at_zenith += i % 2 ? -given->coefficients[i] : given->coefficients[i];
  NEED(isnormal(at_zenith) && given->reference_hz > 0, AIRY_EINPUT,
       "expected coefficients that are not 0 at the zenith, and a reference frequency");
  TRY(airy_vis_beam_add_coefficients(b, terms, &scaled, err));
  for (int64_t i = 0; i < terms; i++) scaled[i] = given->coefficients[i] / at_zenith;
done:
  return rc;
}

static double chebyshev_scale(const airy_vis_beam *given, double frequency_hz) {
  return pow(frequency_hz / given->reference_hz, -given->spectral_index);
}

const airy_vis_analytic_type airy_vis_analytic_types[] = {
    {.kind = AIRY_BEAM_UNIFORM,
     .class_name = "UniformBeam",
     .type_name = "uniform",
     .formula = AIRY_VIS_UNIFORM,
     .scalar = true,
     .skips_zenith_rad = true},
    {.kind = AIRY_BEAM_AIRY,
     .class_name = "AiryBeam",
     .type_name = "airy",
     .keys = (const char *const[]){"diameter", NULL},
     .read = read_airy,
     .build = build_airy,
     .scale = aperture,
     .formula = AIRY_VIS_AIRY,
     .scalar = true,
     .reads_pattern = true,
     .skips_zenith_rad = true},
    {.kind = AIRY_BEAM_GAUSSIAN,
     .class_name = "GaussianBeam",
     .type_name = "gaussian",
     .keys = (const char *const[]){"diameter", "sigma", "sigma_type", "spectral_index",
                                   "reference_frequency", NULL},
     .read = read_gaussian,
     .build = build_gaussian,
     .scale = gaussian_scale,
     .formula = AIRY_VIS_GAUSSIAN,
     .scalar = true},
    {.kind = AIRY_BEAM_SHORT_DIPOLE,
     .class_name = "ShortDipoleBeam",
     .type_name = "short_dipole",
     .formula = AIRY_VIS_SHORT_DIPOLE,
     .dipoles = true,
     .polarised = true,
     .skips_zenith_rad = true},
    {.kind = AIRY_BEAM_HALF_WAVE_DIPOLE,
     .class_name = "HalfWaveDipoleBeam",
     .type_name = "half_wave_dipole",
     .formula = AIRY_VIS_HALF_WAVE_DIPOLE,
     .dipoles = true,
     .polarised = true,
     .skips_zenith_rad = true},
    {.kind = AIRY_BEAM_CHEBYSHEV,
     .class_name = "PolyBeam",
     .keys = (const char *const[]){"beam_coeffs", "spectral_index", "ref_freq", "polarized", NULL},
     .read = read_chebyshev,
     .build = build_chebyshev,
     .scale = chebyshev_scale,
     .formula = AIRY_VIS_CHEBYSHEV},
    {0}};
