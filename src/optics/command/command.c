#include "optics/command/command.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/array/element.h"
#include "io/array/strided.h"
#include "optics/command/output.h"

enum { FFT, CORONAGRAPH, FRESNEL };
static const char *const benchmark_names[] = {
    [FFT] = "fft", [CORONAGRAPH] = "coronagraph", [FRESNEL] = "fresnel", NULL};

typedef struct {
  bool intermediates, slabs;
  int benchmark;
  int64_t npix, wavelengths;
} config;

#define AT(field) offsetof(config, field)

static const airy_opt options[] = {
    {"intermediates", AIRY_OPT_FLAG, AT(intermediates),
     .help = "write the field after each plane too"},
    {"slabs", AIRY_OPT_FLAG, AT(slabs), .help = "share each wavefront among the ranks"},
    {0}};

static const airy_opt bench_options[] = {
    {"system", AIRY_OPT_CHOICE, AT(benchmark), .choices = benchmark_names,
     .help = "the system to time [each in turn]"},
    {"npix", AIRY_OPT_INTEGER, AT(npix), .value = "N", .min = 32, .max = 1 << 20,
     .help = "samples across the pupil [1024 for fft, else 256]"},
    {"wavelengths", AIRY_OPT_INTEGER, AT(wavelengths), "4", "W", "or for fft, points", .min = 1,
     .max = 1e6},
    {0}};

// Each takes npix, and then the count.
static const char *const benchmark_texts[] = {
    [FFT] =
        "npix: %d\nwavelength: 2 um\nsweep: [source_offset_r: {start: 0 mas, stop: 9 mas, count: "
        "%d}]\nplanes:\n"
        "- {optic: CircularAperture, radius: 3 m}\n- {optic: ScalarTransmission, plane: image}",
    [CORONAGRAPH] =
        "npix: %d\noversample: 4\nwavelength: {start: 11 um, stop: 12 um, count: %d}\nplanes:\n"
        "- {optic: CircularAperture, radius: 3 m}\n- {optic: SineWaveWFE, amplitude: 50 nm}\n"
        "- {optic: IdealFQPM, wavelength: 11.4 um}\n- {optic: CircularAperture, radius: 2.5 m}\n"
        "- {optic: Detector, pixelscale: 110 mas, fov_pixels: 64}",
    [FRESNEL] =
        "npix: %d\npropagation: fresnel\nbeam_ratio: 0.25\nwavelength: {start: 620 nm, stop: 680 "
        "nm, count: %d}\nplanes:\n"
        "- {optic: CircularAperture, radius: 9 mm}\n- {optic: QuadraticLens, f_lens: 450 mm, "
        "distance: 150 mm}\n"
        "- {optic: CircularOcculter, radius: 30 arcsec, distance: 450 mm}\n"
        "- {optic: QuadraticLens, f_lens: 450 mm, distance: 450 mm}\n- {optic: CircularAperture, "
        "radius: 7 mm, distance: 750 mm}\n"
        "- {optic: QuadraticLens, f_lens: 350 mm, distance: 120 mm}\n"
        "- {optic: Detector, pixelscale: 2.5 um, fov_pixels: 128, distance: 350 mm}"};

static int copy_map(const airy_held *held, airy_pool *pool, airy_optics_array *map, airy_err *err) {
  int rc;
  const airy_array *array = &held->array;
  int64_t height = array->shape[0], width = array->shape[1], count = height * width;
  double *values;
  NEED(array->rank == 2, AIRY_EINPUT, "%s has %d axes, expected a map of 2", held->name,
       array->rank);
  ALLOC(pool, values, count);
  airy_strided stored = {.memory = array->data,
                         .value_bytes = array->type.bytes,
                         .rank = 2,
                         .size = {height, width},
                         .stride = {array->strides[0], array->strides[1]}};
  char *packed = (char *)(values + count) - count * array->type.bytes;
  TRY(airy_strided_read(&stored, packed, err));
  airy_elements_to_native(array->type, packed, count);
  airy_elements_to_doubles(array->type, packed, count, values);
  *map =
      (airy_optics_array){.name = held->name, .width = width, .height = height, .values = values};
done:
  return rc;
}

// Each of the caller's arrays is a map, which the system may name as it would a FITS file.
static int take_maps(airy_optics_job *job, airy_inputs *inputs, airy_err *err) {
  int rc;
  airy_optics_array *maps;
  int64_t room = 0;
  for (const airy_held *held = inputs->held; held; held = held->next) room++;
  ALLOC(&job->pool, maps, room);
  job->arrays = maps;
  for (const airy_held *held = inputs->held; held; held = held->next) {
    if (airy_inputs_find_array(inputs, held->name) != &held->array) continue; // text, or replaced
    TRY(airy_inputs_add(inputs, held->name, err));
    TRY(copy_map(held, &job->pool, &maps[job->array_count++], err));
  }
done:
  return rc;
}

static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  int rc;
  const config *c = request->config;
  airy_optics_task *task = *job = calloc(1, sizeof *task);
  HAVE_MEMORY(task);
  task->job.style =
      (airy_optics_program_style){.intermediates = c->intermediates, .slabs = c->slabs};
  task->output = request->output;
  task->measures = request->reports;
  task->hdf5 = task->output && airy_text_ends_with(task->output, ".h5");
  TRY(airy_inputs_add(inputs, request->words[0], err));
  TRY(airy_yaml_read(request->words[0], &task->job.pool, &task->job.root, err));
  TRY(take_maps(&task->job, inputs, err));
  TRY(airy_optics_job_load(&task->job, ctx, inputs, err));
  if (!task->job.sweep.keys) airy_inputs_unwatch_after(inputs, NULL); // a point reads its maps anew
  rc = airy_optics_list_images(task, err);
done:
  return airy_lockstep_meet(&inputs->step, rc, err);
}

static int make_bench_job(airy_ctx *ctx, const void *settings, void **job, airy_err *err) {
  int rc;
  const config *c = settings;
  const char *text;
  airy_optics_task *task = *job = calloc(1, sizeof *task);
  HAVE_MEMORY(task);
  task->job.style.on_gpu = ctx->device.gpu;
  task->job.said = ~0U; // a benchmark's grid is no choice of the user's
  PRINT(&task->job.pool, text, benchmark_texts[c->benchmark],
        c->npix               ? (int)c->npix
        : c->benchmark == FFT ? 1024
                              : 256,
        (int)c->wavelengths);
  TRY(airy_yaml_from_text(text, benchmark_names[c->benchmark], &task->job.pool, &task->job.root,
                          err));
  TRY(airy_optics_job_load(&task->job, ctx, NULL, err));
  rc = airy_optics_list_images(task, err);
done:
  return airy_agree(ctx->comm, rc, err);
}

static void free_job(void *job) {
  if (job) airy_optics_job_clear(job);
  free(job);
}

// A system without FFTs is most like the coronagraph, which ends in matrix products.
static const char *benchmark_like(const void *self) {
  const airy_optics_job *job = self;
  return benchmark_names[job->base.fresnel ? FRESNEL : job->matrices ? CORONAGRAPH : FFT];
}

// Of the first point. The mask is the last focal one.
static void describe_choices(const airy_optics_job *job, airy_facts *facts) {
  const airy_optics_system *s = &job->base;
  const airy_optics_program *program = &job->sample;
  airy_phrase chosen = airy_text_print(
      "%s%s%s%s", s->chooses.npix ? ", npix" : "", s->chooses.diameter ? ", pupil_diameter" : "",
      !s->chooses.images ? ""
      : s->fresnel       ? ", beam_ratio"
                         : ", oversample",
      s->chooses.detector && !s->fresnel ? ", the Detector's oversample" : "");
  ADD_FACTS(facts, {"chosen", .text = *chosen.text ? chosen.text + 2 : "none"});
  if (program->mask_method)
    ADD_FACTS(facts, {"mask_method", .text = program->mask_method},
              {"mask_oversample", .number = program->mask_oversample});
  if (s->fresnel) ADD_FACTS(facts, {"grids", .text = s->chooses.images ? "collins" : "pilot beam"});
  if (s->fresnel && !s->chooses.images)
    ADD_FACTS(facts, {"beam_ratio", .number = (double)s->npix / (double)s->grid});
}

static void describe(const void *self, airy_facts *facts) {
  static const char *const figure_names[AIRY_OPTICS_FIGURES] = {"fwhm", "centroid_x", "centroid_y",
                                                                "ee50_radius", "ee80_radius"};
  const airy_optics_task *task = self;
  const airy_optics_job *job = self;
  const char *device = job->ctx->device.kind;
  ADD_FACTS(facts, {"propagation", .text = job->base.fresnel ? "fresnel" : "fraunhofer"},
            {"npix", .number = (double)job->most_npix},
            {"pupil_diameter_m", .number = job->base.diameter_m},
            {"detector_oversample", .number = (double)job->base.detector_samples},
            {"points", .number = (double)job->sweep.points},
            {"wavelengths", .number = (double)job->most_wavelengths},
            {"pixel", .number = airy_optics_result_pixel(job)},
            {"pixel_unit", .text = job->sample.sheet->in_arcsec ? "arcsec" : "m"},
            {"ffts_on", .text = job->ffts ? device : "none"},
            {"matrices_on", .text = job->matrices ? device : "none"},
            {"output_bytes", .number = (double)airy_optics_output_bytes(task)});
  describe_choices(job, facts);
  if (!task->figures[AIRY_OPTICS_FIGURES - 1]) return;
  for (int i = 0; i < AIRY_OPTICS_FIGURES; i++)
    ADD_FACTS(facts,
              {figure_names[i], .number = (double)job->sweep.points, .list = task->figures[i]});
}

static airy_phrase summarise(const void *self) {
  const airy_optics_task *task = self;
  return airy_text_print("%s of %" PRId64 " x %" PRId64 ", %s",
                         airy_text_count(task->job.sweep.points, "PSF").text, task->image->height,
                         task->image->width,
                         airy_text_count(task->job.most_wavelengths, "wavelength").text);
}

const airy_command airy_optics_command = {
    .name = "optics",
    .summary = "propagate light through a telescope or a coronagraph, as POPPY does",
    .input = "SYSTEM.yaml",
    .example = "inputs/optics/telescope.yaml -o psf.fits --plot psf.png",
    .options = options,
    .bench_options = bench_options,
    .config_bytes = sizeof(config),
    .work = &airy_optics_work,
    .format = &airy_optics_format,
    .read = read_job,
    .make_bench = make_bench_job,
    .free = free_job,
    .benchmark_like = benchmark_like,
    .describe = describe,
    .summarise = summarise,
    .plot = airy_optics_plot};
