#include "dirty/command/command.h"

#include <stdlib.h>

#include "dirty/command/output.h"

typedef struct {
  int64_t size;
  double scale_arcsec, tolerance;
  bool slabs;
} config;

#define AT(field) offsetof(config, field)

static const airy_opt options[] = {
    {"size", AIRY_OPT_INTEGER, AT(size), "4096", "N", "pixels along each side; even", .min = 2,
     .max = 1 << 18},
    {"scale", AIRY_OPT_REAL, AT(scale_arcsec), .value = "ARCSEC", .min = 1e-9, .max = 2e5,
     .help = "the side of a pixel; required"},
    {"tolerance", AIRY_OPT_REAL, AT(tolerance), "1e-5", "EPS",
     "of each pixel, as a share of the mean amplitude", .min = 1e-7, .max = 0.01},
    {"slabs", AIRY_OPT_FLAG, AT(slabs), .help = "share each plane among the ranks, to save memory"},
    {0}};

static int check_options(const config *c, airy_err *err) {
  int rc;
  NEED(c->scale_arcsec, AIRY_EINPUT, "--scale is missing; give a pixel's side in arcseconds");
  NEED(c->size % 2 == 0, AIRY_EINPUT, "--size is %d, expected an even number", (int)c->size);
  NEED(!c->slabs || airy_slab_fft_is_built, AIRY_EINPUT,
       "--slabs needs MPI and libfftw3-mpi-dev, and this airy was built without %s",
       airy_mpi_is_built ? "the second" : "MPI");
done:
  return rc;
}

static int open_job(const airy_ctx *ctx, const airy_request *request, airy_inputs *inputs,
                    void **out, airy_err *err) {
  int rc;
  const config *c = request->config;
  const char *path = request->words[0];
  airy_dirty_job *job = *out = calloc(1, sizeof *job);
  HAVE_MEMORY(job);
  TRY(check_options(c, err));
  job->shape.size = c->size;
  job->shape.pixel_rad = c->scale_arcsec * AIRY_DEGREE / 3600;
  job->tolerance = c->tolerance;
  job->slabs = c->slabs && airy_comm_size(ctx->comm) > 1;
  job->comm = ctx->comm;
  job->hdf5 = request->output && airy_text_ends_with(request->output, ".h5");
  TRY(airy_inputs_add(inputs, path, err));
  airy_inputs_watch(inputs, path);
  TRY(airy_dirty_open(job, path, err));
  if (ctx->device.gpu)
    airy_warn(&ctx->log, "airy dirty computes on the CPU, whatever the --device");
  if (2 * job->longest * job->shape.pixel_rad > 1)
    airy_warn(
        &ctx->log,
        "--scale %g is too coarse for the longest baselines of %s, so a source between pixels "
        "may not show; a --scale under %.3g samples them",
        c->scale_arcsec, path, 0.495 / job->longest / AIRY_DEGREE * 3600);
done:
  return rc;
}

static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  int rc = airy_lockstep_meet(&inputs->step, open_job(ctx, request, inputs, job, err), err);
  if (rc) return rc;
  int64_t negated_level = -(int64_t)ctx->cpu_level;
  airy_comm_max(ctx->comm, &negated_level);
  ((airy_dirty_job *)*job)->cpu_level = -negated_level;
  return rc;
}

static void free_job(void *self) {
  airy_dirty_job *job = self;
  if (!job) return;
  airy_uvh5_stream_close(&job->input);
  airy_pool_free(&job->pool);
  free(job);
}

static void describe(const void *self, airy_facts *facts) {
  const airy_dirty_job *job = self;
  const airy_dirty_shape *shape = &job->shape;
  ADD_FACTS(facts, {"rows", .number = (double)job->input.rows},
            {"channels", .number = (double)job->input.header.channels},
            {"size", .number = (double)shape->size}, {"tolerance", .number = job->tolerance},
            {"window_cells", .number = (double)shape->window.width},
            {"grid_side", .number = (double)shape->fft.length},
            {"planes", .number = (double)shape->planes},
            {"batches", .number = (double)airy_div_up(job->input.rows, job->batch_rows)},
            {"output_bytes", .number = 4. * (double)(shape->size * shape->size)});
}

static airy_phrase summarise(const void *self) {
  const airy_dirty_job *job = self;
  return airy_text_print("%d x %d pixels, %s, %s", (int)job->shape.size, (int)job->shape.size,
                         airy_text_count(job->input.rows, "row").text,
                         airy_text_count(job->shape.planes, "plane").text);
}

const airy_command airy_dirty_command = {
    .name = "dirty",
    .summary = "make the dirty image of phased visibilities",
    .input = "FILE.uvh5",
    .example = "sim.uvh5 -o dirty.fits --size 512 --scale 30 --plot dirty.png",
    .precision = AIRY_SINGLE,
    .options = options,
    .config_bytes = sizeof(config),
    .work = &airy_dirty_work,
    .format = &airy_dirty_format,
    .read = read_job,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .plot = airy_dirty_plot};
