#include "integrate/command/config.h"

#include <math.h>
#include <string.h>

#define AT(field) offsetof(airy_integrate_config, field)

static const char *const splits[] = {"bbox", "no", "full", NULL};
static const char *const error_models[] = {"no", "poisson", "azimuthal", NULL};

const airy_opt airy_integrate_options[] = {
    {"poni", AIRY_OPT_TEXT, AT(poni_path), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "pyFAI's calibration", .once = true},
    {"config", AIRY_OPT_TEXT, AT(config_path), .value = "FILE.json", .role = AIRY_OPT_FILES,
     .help = "a pyFAI worker's settings; flags win", .once = true},
    {"bins", AIRY_OPT_INTEGER, AT(bins), "1000", "N", "radial bins", 1, AIRY_INTEGRATE_MOST_BINS},
    {"azimuth-bins", AIRY_OPT_INTEGER, AT(azimuth_bins), NULL, "M",
     "make a cake with so many sectors", 1, AIRY_INTEGRATE_MOST_BINS},
    {"unit", AIRY_OPT_CHOICE, AT(unit), "q_nm^-1", .choices = airy_integrate_radial_unit_names,
     .help = "of the radial axis"},
    {"split", AIRY_OPT_CHOICE, AT(split), "bbox", .choices = splits,
     .help = "how a pixel is shared between bins"},
    {"radial-range", AIRY_OPT_TEXT, AT(radial_range), .value = "LO,HI",
     .help = "in the unit [all the data]", .once = true},
    {"azimuth-range", AIRY_OPT_TEXT, AT(azimuth_range), .value = "LO,HI",
     .help = "in degrees; it may cross the seam [all the data]", .once = true},
    {"chi-zero", AIRY_OPT_FLAG, AT(chi_zero), .help = "azimuths run from 0 to 360, not from -180"},
    {"mask", AIRY_OPT_LIST, AT(masks), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "nonzero pixels are left out; repeat to join"},
    {"mask-rows", AIRY_OPT_CHOICE, AT(mask_rows), "auto",
     .choices = (const char *const[]){"auto", "stored", "flipped", NULL},
     .help = "auto flips Dioptas's .mask files"},
    {"dark", AIRY_OPT_LIST, AT(darks), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "subtracted; repeat to average"},
    {"flat", AIRY_OPT_LIST, AT(flats), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "divided by; repeat to average"},
    {"polarization", AIRY_OPT_TEXT, AT(polarization), .value = "P",
     .help = "from -1 to 1 [no correction]"},
    {"no-solid-angle", AIRY_OPT_FLAG, AT(no_solid_angle),
     .help = "do not correct for each pixel's solid angle"},
    {"normalization", AIRY_OPT_REAL, AT(normalization), "1", "X", "divides every frame", 1e-300,
     1e300, .once = true},
    {"monitor", AIRY_OPT_LIST, AT(monitors), .value = "KEY",
     .help = "each frame's divisor: an EDF key or an HDF5 dataset; repeat to multiply"},
    {"dummy", AIRY_OPT_TEXT, AT(dummy), .value = "V", .help = "this value is invalid",
     .once = true},
    {"delta-dummy", AIRY_OPT_REAL, AT(delta_dummy), "0", "D",
     "values within D of --dummy are invalid too", 0, 1e300},
    {"saturation", AIRY_OPT_TEXT, AT(saturation), .value = "S",
     .help = "values from S up are invalid"},
    {"errors", AIRY_OPT_CHOICE, AT(errors), "no", .choices = error_models,
     .help = "the error model"},
    {"variance", AIRY_OPT_LIST, AT(variances), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "variances for the errors: one image, or one for each frame"},
    {"empty", AIRY_OPT_TEXT, AT(empty), "0", "V", "the value of empty bins; may be nan"},
    {"sigma-clip", AIRY_OPT_REAL, AT(sigma_clip), NULL, "T", "drop pixels over T deviations off",
     1e-3, 1e6},
    {"clip-iterations", AIRY_OPT_INTEGER, AT(clip_iterations), NULL, "N",
     "the most rounds of --sigma-clip [5]", 1, AIRY_INTEGRATE_MOST_CLIP_ITERATIONS},
    {"median", AIRY_OPT_FLAG, AT(median), .help = "each bin's median, not its mean"},
    {"frames", AIRY_OPT_TEXT, AT(frames), .value = "START:STOP:STEP",
     .help = "a Python slice, or an index, of all the input frames [all]", .once = true},
    {"orientation", AIRY_OPT_INTEGER, AT(orientation), NULL, "N",
     "1 to 4, in place of the calibration's", 1, 4},
    {"ignore-parallax", AIRY_OPT_FLAG, AT(ignore_parallax),
     .help = "take a calibration with Parallax: True, and do not correct"},
    {"sums", AIRY_OPT_FLAG, AT(sums), .help = "also write each bin's three sums"},
    {"skip-bad", AIRY_OPT_FLAG, AT(skip_bad), .role = AIRY_OPT_LIMIT,
     .help = "warn of a bad frame, monitor or data file, and go on"},
    {"no-checksum", AIRY_OPT_FLAG, AT(no_checksum), .role = AIRY_OPT_LIMIT,
     .help = "do not check the MD5 of CBF files"},
    {0}};

const airy_opt airy_integrate_bench_options[] = {
    {"frames", AIRY_OPT_INTEGER, AT(bench_frames), "64", "F", "frames", 1, 1e7},
    {"rows", AIRY_OPT_INTEGER, AT(rows), "1062", "R", "of a frame", 1, 32768},
    {"columns", AIRY_OPT_INTEGER, AT(columns), "1028", "C", "of a frame", 1, 32768},
    {"bits", AIRY_OPT_CHOICE, AT(bits), "32", .choices = (const char *const[]){"16", "32", NULL},
     .help = "of a pixel"},
    {"compression", AIRY_OPT_CHOICE, AT(compression), "bslz4",
     .choices = (const char *const[]){"none", "bslz4", NULL}, .help = "of the frames in memory"},
    {"bins", AIRY_OPT_INTEGER, AT(bins), "1000", "N", "radial bins", 1, AIRY_INTEGRATE_MOST_BINS},
    {"azimuth-bins", AIRY_OPT_INTEGER, AT(azimuth_bins), "0", "M", "0 for a curve", 0,
     AIRY_INTEGRATE_MOST_BINS},
    {"split", AIRY_OPT_CHOICE, AT(split), "bbox", .choices = splits, .help = "of pixels"},
    {"errors", AIRY_OPT_CHOICE, AT(errors), "no", .choices = error_models,
     .help = "the error model"},
    {0}};

static int read_number(const char *name, const char *text, bool *given, double *value,
                       airy_err *err) {
  *given = text;
  if (!text || (airy_text_number(text, value) && isfinite(*value))) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "--%s is '%s', expected a number%s", name, text,
                 strchr(text, ',') ? " with a decimal point" : "");
}

static int read_range(const char *name, const char *text, airy_pool *pool, const double **range,
                      airy_err *err) {
  int rc = AIRY_OK;
  char *rest;
  double *ends;
  if (!text) goto done;
  PRINT(pool, rest, "%s", text);
  ALLOC(pool, ends, 2);
  char *first = strsep(&rest, ",");
  NEED(rest && airy_text_number(airy_text_trim(first), &ends[0]) &&
           airy_text_number(airy_text_trim(rest), &ends[1]) && isfinite(ends[0] + ends[1]),
       AIRY_EINPUT, "--%s is '%s', expected two numbers with decimal points, as in 0.5,12", name,
       text);
  *range = ends;
done:
  return rc;
}

int airy_integrate_config_setup(const airy_integrate_config *c, airy_pool *pool,
                                airy_integrate_setup *s, airy_err *err) {
  int rc;
  *s = (airy_integrate_setup){
      .unit = airy_integrate_radial_unit_names[c->unit],
      .split = (airy_split)c->split,
      .bins = c->bins,
      .azimuth_bins = c->azimuth_bins,
      .chi_zero = c->chi_zero,
      .no_solid_angle = c->no_solid_angle,
      .polarization_axis_rad = c->polarization_axis_rad,
      .normalization = c->normalization,
      .delta_dummy = c->delta_dummy,
      .errors = c->variances.count ? AIRY_ERRORS_VARIANCE : (airy_error_model)c->errors,
      .sigma_clip = c->sigma_clip,
      .clip_iterations = c->clip_iterations,
      .median = c->median};
  NEED(!c->variances.count || !c->errors, AIRY_EINPUT,
       "--variance is an error model of its own; leave out --errors");
  NEED(c->dummy || !c->delta_dummy, AIRY_EINPUT, "--delta-dummy needs --dummy");
  NEED(c->sigma_clip || !c->clip_iterations, AIRY_EINPUT, "--clip-iterations needs --sigma-clip");
  TRY(read_range("radial-range", c->radial_range, pool, &s->radial_range, err));
  TRY(read_range("azimuth-range", c->azimuth_range, pool, &s->azimuth_range_deg, err));
  TRY(read_number("polarization", c->polarization, &s->polarised, &s->polarization, err));
  double dummy;
  if (!c->dummy || !airy_text_number(c->dummy, &dummy) || !isnan(dummy)) // NaN is invalid anyway
    TRY(read_number("dummy", c->dummy, &s->has_dummy, &s->dummy, err));
  TRY(read_number("saturation", c->saturation, &s->has_saturation, &s->saturation, err));
  NEED(!c->empty || airy_text_number(c->empty, &s->empty), AIRY_EINPUT,
       "--empty is '%s', expected a number or nan", c->empty);
  rc = airy_integrate_check_setup(s, err);
done:
  return rc;
}
