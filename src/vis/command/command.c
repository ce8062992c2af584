#include "vis/command/command.h"

#include <stdlib.h>

#include "vis/command/bench.h"
#include "vis/command/output.h"

typedef struct {
  int method, pol_angle;
  bool pixels_as_points;
  double tolerance;
  const char *eop_path, *like_path;
  airy_vis_noise noise;
  airy_vis_sizes sizes;
} config;

static const char *const methods[] = {
    [AIRY_VIS_AUTO] = "auto", [AIRY_VIS_MATRIX] = "matrix", [AIRY_VIS_NUFFT] = "nufft", NULL};

#define AT(field) offsetof(config, field)

static const airy_opt options[] = {
    {"method", AIRY_OPT_CHOICE, AT(method), "auto", .choices = methods,
     .help = "the direct sum or a non-uniform FFT; auto takes the quicker"},
    {"tolerance", AIRY_OPT_REAL, AT(tolerance), .value = "EPS", .min = 1e-15, .max = 0.1,
     .help = "of a NUFFT [1e-9, or 1e-6 in single]"},
    {"pol-angle", AIRY_OPT_CHOICE, AT(pol_angle), "iau",
     .choices = (const char *const[]){"iau", "pyuvsim", NULL},
     .help = "pyuvsim mirrors polarisation angles, and takes any beam for a polarised sky"},
    {"pixels-as-points", AIRY_OPT_FLAG, AT(pixels_as_points), .role = AIRY_OPT_LIMIT,
     .help = "take a map's pixels as point sources, however long the baselines"},
    {"eop", AIRY_OPT_TEXT, AT(eop_path), .value = "FILE",
     .help =
         "Earth orientation: finals2000A.all, rows of MJD, xp, yp and UT1-UTC, or none [built in]",
     .role = AIRY_OPT_FILES},
    {"like", AIRY_OPT_TEXT, AT(like_path), .value = "FILE.uvh5",
     .help = "take the antennas, baselines, times and channels from its header",
     .role = AIRY_OPT_FILES},
    {"sefd", AIRY_OPT_REAL, AT(noise.sefd_jy), .value = "JY", .max = 1e20,
     .help = "add thermal noise, for this system noise at 150 MHz"},
    {"sefd-index", AIRY_OPT_REAL, AT(noise.spectral_index), "0", "ALPHA",
     "the power of frequency that --sefd follows", .min = -10, .max = 10},
    {"seed", AIRY_OPT_INTEGER, AT(noise.seed), "0", "N", "of the noise", .max = 1e15},
    {0}};

static const airy_opt bench_options[] = {
    {"ants", AIRY_OPT_INTEGER, AT(sizes.antennas), "128", "A", "antennas, in all pairs", .min = 1,
     .max = 1e5},
    {"sources", AIRY_OPT_INTEGER, AT(sizes.sources), "20000", "S", "over the whole sky", .min = 1,
     .max = 1e10},
    {"freqs", AIRY_OPT_INTEGER, AT(sizes.channels), "4", "F", "channels", .min = 1, .max = 1e8},
    {"times", AIRY_OPT_INTEGER, AT(sizes.times), "2", "T", "times", .min = 1, .max = 1e8},
    {"beams", AIRY_OPT_INTEGER, AT(sizes.beams), "1", "B", "different beams", .min = 1, .max = 1e4},
    {"beam-step", AIRY_OPT_REAL, AT(sizes.beam_step_deg), "2", "DEG",
     "of a polarised beam's grid; 0 for Airy beams", .max = 30},
    {"array", AIRY_OPT_CHOICE, AT(sizes.array), "rough", .choices = airy_vis_arrays,
     .help = "a disc with heights of 3 m, a flat one, or a lattice of 14.6 m"},
    {"width", AIRY_OPT_REAL, AT(sizes.width_m), "1000", "M", "of a disc, in metres", .max = 1e7},
    {"method", AIRY_OPT_CHOICE, AT(method), "auto", .choices = methods, .help = "as for airy vis"},
    {0}};

// Collective.
static int start(const airy_ctx *ctx, const config *c, void **job, airy_err *err) {
  int rc;
  *job = calloc(1, sizeof(airy_vis_observation));
  HAVE_MEMORY(*job);
  airy_vis_model *model = &((airy_vis_job *)*job)->model;
  model->pyuvsim_pol_angle = c->pol_angle;
  model->pixels_as_points = c->pixels_as_points;
  model->method = (airy_vis_method)c->method;
  model->tolerance = c->tolerance;
done:
  return airy_agree(ctx->comm, rc, err);
}

static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  const config *c = request->config;
  int rc;
  TRY(start(ctx, c, job, err));
  NEED(c->noise.sefd_jy || !(c->noise.seed || c->noise.spectral_index), AIRY_EINPUT,
       "--seed and --sefd-index need --sefd, which turns noise on");
  airy_vis_observation *observation = *job;
  observation->log = &ctx->log;
  observation->job.compares = request->dry;
  observation->job.noise = c->noise;
  observation->job.noise.header = &observation->header;
  rc = airy_vis_observation_read(ctx, request->words[0], c->eop_path, c->like_path, inputs,
                                 observation, err);
done:
  return rc;
}

static int make_bench_job(airy_ctx *ctx, const void *settings, void **job, airy_err *err) {
  const config *c = settings;
  int rc = start(ctx, c, job, err);
  return rc ? rc : airy_agree(ctx->comm, airy_vis_make_bench(ctx, &c->sizes, *job, err), err);
}

static void free_job(void *job) {
  airy_vis_observation *observation = job;
  if (!job) return;
  airy_vis_observation_close(observation);
  airy_vis_job_clear(&observation->job);
  free(job);
}

static const char *scheme_of(const airy_vis_job *job) {
  if (!airy_vis_uses_nufft(job)) return airy_vis_scheme_names[job->scheme.kind];
  return job->nufft.footprint.lattice ? "type 1" : "type 3";
}

static void describe_nufft(const airy_vis_nufft_plan *nufft, int64_t skies, airy_facts *facts) {
  airy_vis_nufft_sample sample = nufft->widest;
  sample.box = (airy_vis_box){0};
  for (int64_t i = 0; i < skies; i++)
    if (nufft->usual[i].radius[0] > sample.box.radius[0]) sample.box = nufft->usual[i];
  airy_vis_nufft_grid top = airy_vis_nufft_grid_for(nufft, &sample);
  ADD_FACTS(facts, {"tolerance", .number = nufft->tolerance},
            {"window_cells", .number = (double)top.spreading.width},
            {"grid_cells", .number = (double)top.axis[0].size * (double)top.axis[1].size},
            {"layers", .number = (double)top.layers});
}

static airy_fact estimate(const char *name, double seconds) {
  return (airy_fact){
      .name = name, .text = seconds ? NULL : "it does not fit in memory", .number = seconds};
}

static void describe(const void *self, airy_facts *facts) {
  const airy_vis_observation *observation = self;
  const airy_vis_job *job = self;
  const airy_vis_model *model = &job->model;
  ADD_FACTS(
      facts, {"antennas", .number = (double)model->antennas},
      {"baselines", .number = (double)model->baselines}, {"beams", .number = (double)model->beams},
      {"sources", .number = (double)model->sources},
      {"channels", .number = (double)model->channels}, {"times", .number = (double)job->times},
      {"products", .number = model->products},
      {"method", .text = methods[airy_vis_uses_nufft(job) ? AIRY_VIS_NUFFT : AIRY_VIS_MATRIX]},
      {"scheme", .text = scheme_of(job)},
      {"tile_times", .number = (double)job->choices[AIRY_VIS_TILE_TIMES]},
      {"tile_channels", .number = (double)job->choices[AIRY_VIS_TILE_CHANNELS]});
  if (airy_vis_uses_nufft(job)) describe_nufft(&job->nufft, model->skies, facts);
  if (job->compares)
    ADD_FACTS(facts, estimate("seconds_by_matrix", job->matrix_seconds),
              estimate("seconds_by_nufft", job->nufft_seconds));
  if (observation->header.times) // a benchmark has no output
    ADD_FACTS(facts, {"output_bytes", .number = (double)airy_vis_output_bytes(observation)});
}

static airy_phrase summarise(const void *self) {
  const airy_vis_job *job = self;
  return airy_text_print("%s, %s, %s, %s", airy_text_count(job->model.baselines, "baseline").text,
                         airy_text_count(job->times, "time").text,
                         airy_text_count(job->model.channels, "channel").text,
                         airy_text_count(job->model.sources, "source").text);
}

const airy_command airy_vis_command = {
    .name = "vis",
    .summary = "simulate a radio interferometer's visibilities from pyuvsim's files",
    .input = "OBSPARAM.yaml",
    .example = "inputs/vis/obsparam.yaml -o sim.uvh5 --plot sim.png",
    .options = options,
    .bench_options = bench_options,
    .config_bytes = sizeof(config),
    .work = &airy_vis_work,
    .format = &airy_vis_format,
    .read = read_job,
    .make_bench = make_bench_job,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .plot = airy_vis_plot};
