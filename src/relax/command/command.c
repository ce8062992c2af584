#include "relax/command/command.h"

#include <inttypes.h>
#include <stdlib.h>

#include "relax/command/output.h"

#define AT(field) offsetof(airy_relax_config, field)

static const airy_opt options[] = {
    {"physics", AIRY_OPT_CHOICE, AT(physics), .choices = airy_relax_physics_names,
     .help = "what u, k and q stand for [the scene's, else electrostatic]"},
    {"method", AIRY_OPT_CHOICE, AT(method), "multigrid", .choices = airy_relax_method_names,
     .help = "jacobi and sor are far slower"},
    {"tolerance", AIRY_OPT_REAL, AT(tolerance), "1e-6", "T",
     "of the residual and the error, relative to the range", .min = 1e-30, .max = 0.5,
     .role = AIRY_OPT_GOAL},
    {"max-iterations", AIRY_OPT_INTEGER, AT(max_iterations), .value = "N", .min = 1, .max = 1e15,
     .help = "give up after N in all [500, or 1e7 for jacobi and sor]", .role = AIRY_OPT_LIMIT},
    {"iterations", AIRY_OPT_INTEGER, AT(iterations), .value = "N", .min = 1, .max = 1e15,
     .help = "do exactly N, and write the result untested"},
    {"edges", AIRY_OPT_TEXT, AT(edges), .value = "LIST",
     .help = "such as x=periodic,y+=neumann [the input's, else dirichlet]"},
    {"spacing", AIRY_OPT_TEXT, AT(spacing), .value = "H[,H[,H]]",
     .help = "in metres; a scene keeps its extent [the input's, else 1]"},
    {"potential", AIRY_OPT_LIST, AT(potentials), .value = "NAME=V",
     .help = "set a named or numbered electrode; may be repeated"},
    {"field", AIRY_OPT_FLAG, AT(field), .help = "write minus the gradient too (.h5)"},
    {"capacitance", AIRY_OPT_FLAG, AT(capacitance),
     .help = "write the electrodes' Maxwell matrix too (.h5)"},
    {"basis", AIRY_OPT_FLAG, AT(basis), .help = "write each electrode's unit solution too (.h5)"},
    {"ignore-surfaces", AIRY_OPT_FLAG, AT(ignore_surfaces),
     .help = "leave out the .pa-surf file beside a SIMION array", .role = AIRY_OPT_LIMIT},
    {"sparse", AIRY_OPT_FLAG, AT(sparse),
     .help = "take HDF5 chunks that were never written as zeros", .role = AIRY_OPT_LIMIT},
    {0}};

static const airy_opt bench_options[] = {
    {"nx", AIRY_OPT_INTEGER, AT(nodes[0]), "1500", "N", "nodes along x", .min = 3, .max = 1e9},
    {"ny", AIRY_OPT_INTEGER, AT(nodes[1]), "1500", "N", "nodes along y", .min = 3, .max = 1e9},
    {"nz", AIRY_OPT_INTEGER, AT(nodes[2]), "1", "N", "nodes along z; 1 for 2-D", .min = 1,
     .max = 1e9},
    {"contrast", AIRY_OPT_REAL, AT(contrast), "1", "K", "k in spheres among the plates and points",
     .min = 1e-6, .max = 1e6},
    {"method", AIRY_OPT_CHOICE, AT(method), "multigrid", .choices = airy_relax_method_names,
     .help = "as for airy relax"},
    {"tolerance", AIRY_OPT_REAL, AT(tolerance), "1e-8", "T", "to stop at", .min = 1e-14,
     .max = 0.5},
    {"iterations", AIRY_OPT_INTEGER, AT(iterations), .value = "N", .min = 1, .max = 1e15,
     .help = "do exactly N"},
    {0}};

// Collective.
static int start(const airy_ctx *ctx, const airy_relax_config *c, void **job, airy_err *err) {
  int rc;
  airy_relax_task *task = *job = calloc(1, sizeof *task);
  HAVE_MEMORY(task);
  task->ctx = ctx;
  task->job.goal = (airy_relax_goal){.method = (airy_relax_method)c->method,
                                     .tolerance = c->tolerance,
                                     .max_iterations = c->max_iterations,
                                     .iterations = c->iterations};
done:
  return airy_agree(ctx->comm, rc, err);
}

static int read_job(airy_ctx *ctx, const airy_request *request, airy_inputs *inputs, void **job,
                    airy_err *err) {
  int rc;
  airy_relax_config *c = request->config;
  NEED(!c->iterations || !(c->max_iterations || airy_request_gives(request, "tolerance")),
       AIRY_EINPUT,
       "--iterations tests nothing, so it cannot go with --tolerance or --max-iterations");
  TRY(start(ctx, c, job, err));
  airy_relax_task *task = *job;
  task->output = request->output;
  task->dry = request->dry;
  task->job.estimates = request->reports;
  c->overrides_physics = airy_request_gives(request, "physics");
  TRY(airy_relax_read(task, c, request->words[0], inputs, err));
  c->physics = (int)task->job.grid.physics; // for the fingerprint
  airy_inputs_unwatch_after(inputs, NULL);
  if (request->output) {
    request->targets->change = inputs->change;
    rc = airy_relax_list_targets(task, request->targets, err);
  }
  if (task->surfaces_copy) airy_inputs_watch(inputs, task->surfaces);
  rc = airy_agree(ctx->comm, rc, err);
done:
  return rc;
}

static int make_bench_job(airy_ctx *ctx, const void *config, void **job, airy_err *err) {
  int rc = start(ctx, config, job, err);
  return rc ? rc : airy_relax_make_bench(*job, config, err);
}

static void free_job(void *job) {
  if (job) airy_relax_job_clear(job);
  free(job);
}

static void describe(const void *self, airy_facts *facts) {
  static const char *const along[] = {"nodes_x", "nodes_y", "nodes_z"};
  const airy_relax_task *task = self;
  const airy_relax_job *job = self;
  for (int a = 0; a < airy_min(job->grid.dimensions, COUNT_OF(along)); a++)
    ADD_FACTS(facts, {along[a], .number = (double)job->grid.nodes[a]});
  ADD_FACTS(facts, {"electrodes", .number = (double)job->electrodes},
            {"contrast", .number = job->contrast},
            {"method", .text = airy_relax_method_names[job->goal.method]},
            {"levels", .number = job->levels},
            {"tiles", .number = job->parts[AIRY_RELAX_Y] * job->parts[AIRY_RELAX_Z]},
            {"output_bytes", .number = (double)airy_relax_output_bytes(task)});
  if (task->dry) return;
  airy_relax_result result = airy_relax_find_result(task);
  double iterations = result.iterations < 0 ? NAN : (double)result.iterations;
  ADD_FACTS(facts, {"iterations", .number = iterations}, {"residual", .number = result.residual},
            {"error_estimate", .number = result.error_estimate},
            {"basis_iterations", .number = (double)job->basis_iterations},
            {"resumed_from", .number = (double)job->resumed_from +
                                       (job->result.iterations < 0 ? fmax(iterations, 0) : 0)});
}

static airy_phrase summarise(const void *self) {
  const airy_relax_job *job = self;
  int64_t iterations = airy_max(airy_relax_find_result(self).iterations, 0) + job->basis_iterations;
  return airy_text_print("%s nodes, %" PRId64 " iterations in %.3f seconds",
                         airy_relax_show_size(&job->grid).text, iterations, job->solving_s);
}

const airy_command airy_relax_command = {
    .name = "relax",
    .summary = "solve Laplace's or Poisson's equation on a grid or a scene",
    .input = "INPUT",
    .example = "inputs/relax/trap.yaml -o trap.h5 --field --capacitance --plot trap.png",
    .options = options,
    .bench_options = bench_options,
    .config_bytes = sizeof(airy_relax_config),
    .work = &airy_relax_work,
    .format = &airy_relax_format,
    .read = read_job,
    .make_bench = make_bench_job,
    .free = free_job,
    .describe = describe,
    .summarise = summarise,
    .plot = airy_relax_plot};
