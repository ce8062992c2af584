#include "integrate/command/config.h"

#include <math.h>
#include <string.h>

#include "core/base.h"

#define AT(field) offsetof(airy_integrate_config, field)

static const char *const splits[] = {"bbox", "no", "full", NULL};
static const char *const error_models[] = {"no", "poisson", "azimuthal", "counts", NULL};
static const airy_error_model error_model_of[] = {AIRY_ERRORS_NO, AIRY_ERRORS_POISSON,
                                                  AIRY_ERRORS_AZIMUTHAL, AIRY_ERRORS_COUNTS};

const airy_opt airy_integrate_options[] = {
    {"poni", AIRY_OPT_TEXT, AT(poni_path), .value = "FILE", .role = AIRY_OPT_FILES,
     .help = "pyFAI's calibration", .once = true},
    {"config", AIRY_OPT_TEXT, AT(config_path), .value = "FILE.json", .role = AIRY_OPT_FILES,
     .help = "a pyFAI worker's settings; flags win", .once = true},
    {"goniometer", AIRY_OPT_TEXT, AT(goniometer_path), .value = "FILE.json", .role = AIRY_OPT_FILES,
     .help = "pyFAI's calibration of a detector that moves", .once = true},
    {"position", AIRY_OPT_LIST, AT(positions), .value = "SOURCE",
     .help = "of a motor of --goniometer; repeat for each"},
    {"detectors", AIRY_OPT_TEXT, AT(detectors_path), .value = "FILE.yaml", .role = AIRY_OPT_FILES,
     .help = "several detectors' frames and calibrations, in place of the inputs", .once = true},
    {"bins", AIRY_OPT_INTEGER, AT(bins), "1000", "N", "bins of the first axis", 1,
     AIRY_INTEGRATE_MOST_BINS},
    {"azimuth-bins", AIRY_OPT_INTEGER, AT(azimuth_bins), NULL, "M",
     "make a cake or map, with so many bins of the second axis", 1, AIRY_INTEGRATE_MOST_BINS},
    {"unit", AIRY_OPT_CHOICE, AT(unit), "q_nm^-1", .choices = airy_integrate_unit_names,
     .help = "of the first axis"},
    {"azimuth-unit", AIRY_OPT_CHOICE, AT(azimuth_unit), "chi_deg",
     .choices = airy_integrate_unit_names, .help = "of the second axis"},
    {"split", AIRY_OPT_CHOICE, AT(split), "bbox", .choices = splits,
     .help = "how a pixel is shared between bins"},
    {"radial-range", AIRY_OPT_TEXT, AT(radial_range), .value = "LO,HI",
     .help = "of the first axis [all the data]", .once = true},
    {"azimuth-range", AIRY_OPT_TEXT, AT(azimuth_range), .value = "LO,HI",
     .help = "of the second axis; chi may cross the seam [all the data]", .once = true},
    {"chi-zero", AIRY_OPT_FLAG, AT(chi_zero), .help = "azimuths run from 0 to 360, not from -180"},
    {"incidence", AIRY_OPT_TEXT, AT(incidence), .value = "SOURCE",
     .help = "the angle of grazing incidence, in degrees [0]", .once = true},
    {"tilt", AIRY_OPT_REAL, AT(tilt_deg), "0", "DEG", "of the film about the beam", -360, 360,
     .once = true},
    {"sample-orientation", AIRY_OPT_INTEGER, AT(sample_orientation), "1", "N",
     "1 to 8: how the film lies on the detector", 1, 8},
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
    {"monitor", AIRY_OPT_LIST, AT(monitors), .value = "SOURCE",
     .help = "each frame's divisor; repeat to multiply"},
    {"keep", AIRY_OPT_LIST, AT(keeps), .value = "NAME=SOURCE",
     .help = "write this number beside each row; repeat for more"},
    {"merge", AIRY_OPT_TEXT, AT(merge), .value = "N|all",
     .help = "add so many frames into each row [1]", .once = true},
    {"scan-shape", AIRY_OPT_TEXT, AT(scan_shape), .value = "A,B[,C]",
     .help = "the rows form a map, whose last axis is the fastest", .once = true},
    {"zigzag", AIRY_OPT_FLAG, AT(zigzag), .help = "every other line of the map ran backward"},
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
     .help = "do not apply a calibration's Parallax: True"},
    {"sums", AIRY_OPT_FLAG, AT(sums), .help = "also write each bin's three sums"},
    {"bare", AIRY_OPT_FLAG, AT(bare), .help = "columns of text without comments or empty bins"},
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

static int check_axes(const airy_request *request, airy_err *err) {
  static const char *const of_films[] = {"incidence", "tilt", "sample-orientation"};
  int rc;
  const airy_integrate_config *c = request->config;
  airy_integrate_setup axes = {.unit = airy_integrate_unit_names[c->unit],
                               .azimuth_unit = airy_integrate_unit_names[c->azimuth_unit]};
  bool grazing = airy_integrate_is_grazing(airy_integrate_units[c->unit].kind) ||
                 airy_integrate_is_grazing(airy_integrate_units[c->azimuth_unit].kind);
  for (int i = 0; i < COUNT_OF(of_films); i++)
    NEED(grazing || !airy_request_gives(request, of_films[i]), AIRY_EINPUT,
         "--%s needs a unit of grazing incidence, such as qip_nm^-1, qoop_nm^-1 or chigi_deg",
         of_films[i]);
  bool chosen = airy_request_gives(request, "split") || c->config_gives_split;
  NEED(!chosen || c->split == AIRY_SPLIT_NO || !airy_integrate_has_free_axes(&axes), AIRY_EINPUT,
       "--split is %s, but pixels cannot be split over %s and %s; expected --split no",
       splits[c->split], axes.unit, axes.azimuth_unit);
done:
  return rc;
}

static int check_geometries(const airy_request *request, airy_err *err) {
  int rc;
  const airy_integrate_config *c = request->config;
  const char *images = c->masks.count   ? "mask"
                       : c->darks.count ? "dark"
                       : c->flats.count ? "flat"
                                        : NULL;
  NEED(!c->goniometer_path || !c->detectors_path, AIRY_EINPUT,
       "--goniometer and --detectors exclude each other");
  NEED(!airy_request_gives(request, "poni") || !(c->goniometer_path || c->detectors_path),
       AIRY_EINPUT, "--%s gives the calibration; leave out --poni",
       c->goniometer_path ? "goniometer" : "detectors");
  NEED(c->goniometer_path || !c->positions.count, AIRY_EINPUT, "--position needs --goniometer");
  NEED(!c->detectors_path || !images, AIRY_EINPUT,
       "--%s cannot serve several detectors; give each its %s in %s", images, images,
       c->detectors_path);
  NEED(!c->detectors_path || !c->variances.count, AIRY_EINPUT,
       "--variance cannot serve --detectors; pass --errors");
done:
  return rc;
}

int airy_integrate_config_check(const airy_request *request, airy_err *err) {
  int rc;
  const airy_integrate_config *c = request->config;
  const char *adder = c->merge ? "merge" : c->detectors_path ? "detectors" : NULL;
  TRY(check_axes(request, err));
  TRY(check_geometries(request, err));
  NEED(!adder || (!c->median && error_model_of[c->errors] != AIRY_ERRORS_AZIMUTHAL), AIRY_EINPUT,
       "--%s adds the frames' sums, which %s does not allow", adder,
       c->median ? "--median" : "--errors azimuthal");
  NEED(c->scan_shape || !c->zigzag, AIRY_EINPUT, "--zigzag needs --scan-shape");
done:
  return rc;
}

int airy_integrate_config_setup(const airy_integrate_config *c, airy_pool *pool,
                                airy_integrate_setup *s, airy_err *err) {
  int rc;
  *s = (airy_integrate_setup){
      .unit = airy_integrate_unit_names[c->unit],
      .split = (airy_split)c->split,
      .bins = c->bins,
      .azimuth_bins = c->azimuth_bins,
      .chi_zero = c->chi_zero,
      .no_solid_angle = c->no_solid_angle,
      .polarization_axis_rad = c->polarization_axis_rad,
      .normalization = c->normalization,
      .delta_dummy = c->delta_dummy,
      .errors = c->variances.count ? AIRY_ERRORS_VARIANCE : error_model_of[c->errors],
      .sigma_clip = c->sigma_clip,
      .clip_iterations = c->clip_iterations,
      .median = c->median,
      .azimuth_unit = airy_integrate_unit_names[c->azimuth_unit],
      .tilt_deg = c->tilt_deg,
      .sample_orientation = (int)c->sample_orientation};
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
