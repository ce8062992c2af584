#include "deconvolve/command/config.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "deconvolve/psf.h"

#define AT(field) offsetof(airy_deconvolve_config, field)

static const char *const methods[] = {[AIRY_METHOD_ACCELERATED] = "accelerated",
                                      [AIRY_METHOD_RL] = "rl",
                                      [AIRY_METHOD_WIENER] = "wiener",
                                      NULL};
static const char *const edges[] = {"free", "periodic", NULL};
enum { CENTROID, PEAK };
static const char *const origins[] = {[CENTROID] = "centroid", [PEAK] = "peak", NULL};
const char *const airy_deconvolve_psf_models[] = {"widefield", "gaussian", "vectorial", "confocal",
                                                  NULL};

#define ITERATION_OPTIONS                                                               \
  {"iterations", AIRY_OPT_INTEGER,     AT(iterations), "20",                            \
   "N",          "of Richardson-Lucy", .min = 1,       .max = AIRY_MOST_ITERATIONS},    \
      {"method",                                                                        \
       AIRY_OPT_CHOICE,                                                                 \
       AT(method),                                                                      \
       "accelerated",                                                                   \
       .help = "with or without momentum, or with a Wiener filter and 5 iterations",    \
       .choices = methods},                                                             \
      {"tv",    AIRY_OPT_REAL, AT(tv),                                                  \
       "0",     "L",           "the weight of total variation, usually 0.001 to 0.005", \
       .max = 1},                                                                       \
  {                                                                                     \
    "edge", AIRY_OPT_CHOICE, AT(edge), "free", .help = "whether the image wraps round", \
                                               .choices = edges                         \
  }

const airy_opt airy_deconvolve_options[] = {
    {"psf", AIRY_OPT_LIST, AT(psfs), .value = "FILE|MODEL",
     .help = "once for all channels, or once for each; MODEL is vectorial, confocal, widefield or "
             "gaussian",
     .role = AIRY_OPT_FILES},
    ITERATION_OPTIONS,
    {"alpha", AIRY_OPT_REAL, AT(alpha), .value = "A",
     .help = "wiener: more damps noise, and less sharpens sooner [0.03]", .min = 1e-12, .max = 1e6},
    {"background", AIRY_OPT_TEXT, AT(background), "0", "B,...",
     "the camera's offset in counts, for all channels or for each"},
    {"psf-background", AIRY_OPT_TEXT, AT(psf_background), .value = "V|auto",
     .help = "the offset of a measured PSF [0]"},
    {"psf-origin", AIRY_OPT_CHOICE, AT(psf_origin), "centroid",
     .help = "of a measured PSF: the middle of its bright core, or its brightest voxel",
     .choices = origins},
    {"ignore-psf-voxel", AIRY_OPT_FLAG, AT(ignores_psf_voxel),
     .help = "take a PSF whose voxels differ from the image's", .role = AIRY_OPT_LIMIT},
    {"save-psf", AIRY_OPT_TEXT, AT(save_psf), .value = "FILE", .help = "write the prepared PSFs"},
    {"NA", AIRY_OPT_REAL, AT(aperture), .value = "NA", .help = "objective: the numerical aperture",
     .min = 1e-3, .max = 10},
    {"ni", AIRY_OPT_REAL, AT(immersion_index), .value = "N",
     .help = "objective: the immersion medium's index", .min = 1, .max = 10},
    {"lambda", AIRY_OPT_TEXT, AT(wavelengths), .value = "NM,...",
     .help = "objective: the emission wavelength, for all channels or for each"},
    {"size", AIRY_OPT_INTEGER, AT(psf_size), .value = "N",
     .help = "objective: pixels in y and x, odd [181]", .min = 1, .max = 1e9},
    {"nslice", AIRY_OPT_INTEGER, AT(psf_planes), .value = "N",
     .help = "objective: planes, odd [twice the image's, less one]", .min = 1, .max = 1e9},
    {"ns", AIRY_OPT_REAL, AT(sample_index), .value = "N",
     .help = "vectorial, confocal: the sample's index [ni]", .min = 1, .max = 10},
    {"depth", AIRY_OPT_REAL, AT(depth_um), "0", "UM",
     "vectorial, confocal: above the coverslip; negative if planes go towards it", .min = -1e4,
     .max = 1e4},
    {"excitation", AIRY_OPT_TEXT, AT(excitations), .value = "NM,...",
     .help = "confocal: the laser's wavelength, for all channels or for each"},
    {"pinhole", AIRY_OPT_REAL, AT(pinhole), .value = "P",
     .help = "confocal: its diameter in Airy units [1]", .min = 1e-9, .max = AIRY_WIDEST_PINHOLE},
    {"sigma", AIRY_OPT_TEXT, AT(sigma), .value = "ZxYxX",
     .help = "gaussian: in voxels, or with the suffix um"},
    AIRY_STACK_OPTIONS,
    {"halo", AIRY_OPT_TEXT, AT(halo), .value = "ZxYxX",
     .help = "what a tile takes in around its core [twice the PSF's radius]"},
    {"stream", AIRY_OPT_FLAG, AT(streams),
     .help = "on a GPU, keep the volume on the host [only if it does not fit]"},
    {0}};

const airy_opt airy_deconvolve_bench_options[] = {
    {"nz", AIRY_OPT_INTEGER, AT(size[AXIS_Z]), "32", "N", "planes", .min = 1, .max = 1e9},
    {"ny", AIRY_OPT_INTEGER, AT(size[AXIS_Y]), "300", "N", "rows", .min = 1, .max = 1e9},
    {"nx", AIRY_OPT_INTEGER, AT(size[AXIS_X]), "340", "N", "columns", .min = 1, .max = 1e9},
    {"pz", AIRY_OPT_INTEGER, AT(psf_sides[AXIS_Z]), "63", "N", "the PSF's planes", .min = 1,
     .max = 1e4},
    {"py", AIRY_OPT_INTEGER, AT(psf_sides[AXIS_Y]), "101", "N", "its rows", .min = 1, .max = 1e4},
    {"px", AIRY_OPT_INTEGER, AT(psf_sides[AXIS_X]), "101", "N", "its columns", .min = 1,
     .max = 1e4},
    {"psf", AIRY_OPT_CHOICE, AT(symmetry), "widefield",
     .help = "Born-Wolf, or a slanted one without symmetry",
     .choices = (const char *const[]){"widefield", "lightsheet", NULL}},
    {"volumes", AIRY_OPT_INTEGER, AT(volumes), "1", "N", "time points, of uint16", .min = 1,
     .max = 1e9},
    ITERATION_OPTIONS,
    {0}};

static int parse_numbers(const char *option, const char *text, airy_pool *pool, int64_t *count,
                         const double **numbers, airy_err *err) {
  int rc;
  char *rest;
  double *list;
  PRINT(pool, rest, "%s", text);
  ALLOC(pool, list, (int64_t)strlen(text) + 1);
  *numbers = list;
  *count = 0;
  for (char *word; (word = strsep(&rest, ",")); ++*count)
    NEED(airy_text_number(airy_text_trim(word), list + *count) && isfinite(list[*count]) &&
             list[*count] >= 0,
         AIRY_EINPUT,
         "--%s is '%s', expected a number from 0 up, or a list such as 461,520 with one for each "
         "channel",
         option, text);
done:
  return rc;
}

// A camera's offset that stays in a PSF ruins the result, so one that shows must be settled.
static int settle_offset(const airy_deconvolve_config *config, airy_psf_source *source,
                         airy_err *err) {
  int rc;
  const char *text = config->psf_background;
  double offset, removed;
  if (text && strcasecmp(text, "auto") != 0) {
    NEED(airy_text_number(text, &source->offset) && isfinite(source->offset), AIRY_EINPUT,
         "--psf-background is '%s', expected a number or auto", text);
    goto done;
  }
  TRY(airy_deconvolve_psf_find_offset(source, &offset, &removed, err));
  NEED(text || removed <= 0.5, AIRY_EINPUT,
       "%s seems to have a background of %g, which is %.0f%% of its sum; pass --psf-background "
       "auto, or its value, or 0 to keep it",
       source->name, offset, 100 * removed);
  if (text) source->offset = offset;
done:
  return rc;
}

static int read_file(const airy_deconvolve_config *config, airy_inputs *inputs, airy_pool *pool,
                     airy_psf_source *source, airy_err *err) {
  int rc;
  airy_stack stack;
  airy_stack_choice choice = {.series = -1,
                              .ignores_calibration = config->ignores_psf_voxel,
                              .sparse = config->stacks.sparse,
                              .inputs = inputs};
  TRY(airy_stack_open(source->name, choice, pool, &stack, err));
  TRY(airy_stack_add_whole_inputs(&stack, inputs, err));
  TRY(airy_deconvolve_psf_read(&stack, pool, source, err));
  for (int a = 0; a < 3; a++) source->voxel_um[a] = airy_form_side_um(&stack.form, a);
  rc = settle_offset(config, source, err);
done:
  return rc;
}

// An option of some kinds of PSF is an error without one of them, and some are needed with them.
static int check_models(const airy_deconvolve_config *config, airy_err *err) {
  enum {
    SAMPLES = 1 << AIRY_PSF_SAMPLES,
    GAUSSIAN = 1 << AIRY_PSF_GAUSSIAN,
    CONFOCAL = 1 << AIRY_PSF_CONFOCAL,
    VECTORIAL = 1 << AIRY_PSF_VECTORIAL | CONFOCAL,
    OBJECTIVE = 1 << AIRY_PSF_WIDEFIELD | VECTORIAL
  };
  const struct {
    const char *name;
    int kinds;
    bool given, needed;
  } options[] = {{"NA", OBJECTIVE, config->aperture > 0, true},
                 {"ni", OBJECTIVE, config->immersion_index > 0, true},
                 {"lambda", OBJECTIVE, config->wavelengths, true},
                 {"size", OBJECTIVE, config->psf_size > 0},
                 {"nslice", OBJECTIVE, config->psf_planes > 0},
                 {"ns", VECTORIAL, config->sample_index > 0},
                 {"depth", VECTORIAL, config->depth_um != 0},
                 {"excitation", CONFOCAL, config->excitations, true},
                 {"pinhole", CONFOCAL, config->pinhole > 0},
                 {"sigma", GAUSSIAN, config->sigma, true},
                 {"psf-background", SAMPLES, config->psf_background},
                 {"psf-origin", SAMPLES, config->psf_origin == PEAK}};
  for (int i = 0; i < COUNT_OF(options); i++) {
    const char *user = NULL, *kinds[AIRY_PSF_CONFOCAL + 2] = {0}, **last = kinds;
    for (int k = 0; k < config->psfs.count; k++)
      if (options[i].kinds >>
              (airy_words_find(airy_deconvolve_psf_models, config->psfs.at[k]) + 1) &
          1)
        user = config->psfs.at[k];
    for (int kind = 0; kind <= AIRY_PSF_CONFOCAL; kind++)
      if (options[i].kinds >> kind & 1)
        *last++ = kind ? airy_deconvolve_psf_models[kind - 1] : "FILE";
    if (options[i].given && !user)
      return FAILURE(AIRY_EINPUT, "--%s applies only to --psf %s", options[i].name,
                     airy_words_list(kinds).text);
    if (!options[i].given && options[i].needed && user)
      return FAILURE(AIRY_EINPUT, "--psf %s needs --%s", user, options[i].name);
  }
  return AIRY_OK;
}

static int read_psfs(const airy_deconvolve_config *config, airy_inputs *inputs, airy_pool *pool,
                     airy_deconvolve_setup *setup, airy_err *err) {
  int rc;
  int64_t named = config->psfs.count, colours = 1, lasers = 1;
  const double *wavelengths_nm = &(double){0}, *excitations_nm = wavelengths_nm;
  airy_size sigma = {0};
  airy_psf_source *sources;
  NEED(named, AIRY_EINPUT,
       "the PSF is missing; pass --psf FILE, or a model such as --psf vectorial");
  TRY(check_models(config, err));
  if (config->wavelengths)
    TRY(parse_numbers("lambda", config->wavelengths, pool, &colours, &wavelengths_nm, err));
  NEED(named == 1 || colours == 1 || named == colours, AIRY_EINPUT,
       "--lambda is '%s', expected one wavelength, or one for each --psf", config->wavelengths);
  NEED(!config->sigma || airy_size_parse(config->sigma, &sigma), AIRY_EINPUT,
       "--sigma is '%s', expected ZxYxX, such as 2x1x1 or 0.4x0.15x0.15um", config->sigma);
  if (config->excitations)
    TRY(parse_numbers("excitation", config->excitations, pool, &lasers, &excitations_nm, err));
  setup->psfs = airy_max(named, colours);
  NEED(lasers == 1 || setup->psfs == 1 || lasers == setup->psfs, AIRY_EINPUT,
       "--excitation is '%s', expected one wavelength, or one for each --psf or --lambda",
       config->excitations);
  setup->psfs = airy_max(setup->psfs, lasers);
  ALLOC(pool, sources, setup->psfs);
  setup->psf = sources;
  for (int64_t i = 0; i < setup->psfs; i++) {
    const char *name = config->psfs.at[i % named];
    int model = airy_words_find(airy_deconvolve_psf_models, name);
    airy_inputs_note(inputs, model < 0 ? "file" : airy_deconvolve_psf_models[model]);
    sources[i] = (airy_psf_source){.kind = (airy_psf_kind)(model + 1),
                                   .name = model < 0 ? name : NULL,
                                   .size = {config->psf_planes, config->psf_size, config->psf_size},
                                   .aperture = config->aperture,
                                   .immersion_index = config->immersion_index,
                                   .wavelength_nm = wavelengths_nm[i % colours],
                                   .sigma = {sigma.along[0], sigma.along[1], sigma.along[2]},
                                   .sigma_in_um = sigma.in_um,
                                   .origin_at_peak = config->psf_origin == PEAK,
                                   .sample_index = config->sample_index,
                                   .depth_um = config->depth_um,
                                   .excitation_nm = excitations_nm[i % lasers],
                                   .pinhole = config->pinhole};
    if (model < 0) TRY(read_file(config, inputs, pool, &sources[i], err));
  }
done:
  return rc;
}

void airy_deconvolve_config_default_iterations(airy_deconvolve_config *config) {
  if (config->method == AIRY_METHOD_WIENER) config->iterations = AIRY_WIENER_ITERATIONS;
}

int airy_deconvolve_config_read(const airy_deconvolve_config *config, airy_inputs *inputs,
                                airy_pool *pool, airy_deconvolve_setup *setup, airy_err *err) {
  int rc;
  int64_t *halo;
  setup->iterations = config->iterations;
  setup->tv = config->tv;
  setup->streams = config->streams;
  setup->plain = config->method == AIRY_METHOD_RL;
  setup->wiener = config->method == AIRY_METHOD_WIENER;
  setup->alpha = config->alpha;
  NEED(setup->wiener || !config->alpha, AIRY_EINPUT, "--alpha applies only to --method wiener");
  setup->periodic = config->edge;
  TRY(parse_numbers("background", config->background, pool, &setup->backgrounds, &setup->background,
                    err));
  if (config->stacks.tile) TRY(airy_sides_read("tile", config->stacks.tile, 1, setup->tile, err));
  if (config->halo) {
    ALLOC(pool, halo, 3);
    TRY(airy_sides_read("halo", config->halo, 0, halo, err));
    setup->halo = halo;
  }
  rc = read_psfs(config, inputs, pool, setup, err);
done:
  return rc;
}
