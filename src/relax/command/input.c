// Reads a task from its input file and the options that override it.
#include <inttypes.h>

#include "io/file.h"
#include "io/hdf5/h5.h"
#include "io/text/spelling.h"
#include "relax/array.h"
#include "relax/command/output.h"
#include "relax/derived.h"
#include "relax/surfaces/simion.h"
#include "relax/tile.h"

enum { ROLES = AIRY_RELAX_LOAD_SOURCE + 1, NUMBERS = AIRY_SIMION_MOST_NUMBER + 1 };
static const char *const dataset_names[] = {"potential", "fixed", "coefficient", "source", NULL};

typedef struct {
  airy_relax_task *task;
  const airy_relax_config *config;
  const char *path;
  airy_inputs *inputs;
  airy_relax_array array[ROLES];
  hid_t file; // while an HDF5 input's attributes and names are read
  bool is_scene, is_numbered, is_respaced;
} reader;

static int read_spacing(reader *r, airy_err *err) {
  int rc;
  airy_relax_grid *grid = &r->task->job.grid;
  double *spacing = grid->spacing_m;
  int64_t count = airy_h5_numbers(r->file, "/", "spacing", 3, spacing);
  NEED(count == 0 || count == 1 || count == grid->dimensions, AIRY_EINPUT,
       "%s: the attribute spacing is not one length in metres, or %d", r->path, grid->dimensions);
  if (count == 1) spacing[1] = spacing[2] = spacing[0];
done:
  return rc;
}

// Leaves *index as it is if there is no such attribute.
static int read_choice(const reader *r, const char *name, const char *const *choices, int *index,
                       airy_err *err) {
  airy_phrase text = airy_h5_attribute(r->file, "/", name);
  if (*text.text) *index = airy_words_find(choices, text.text);
  if (*index >= 0) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s: the attribute %s is '%.80s'; %s", r->path, name, text.text,
                 airy_words_suggest(choices, text.text).text);
}

// As our own outputs have them.
static int read_settings(reader *r, airy_err *err) {
  int rc, physics = AIRY_ELECTROSTATIC, cylindrical = false;
  airy_relax_grid *grid = &r->task->job.grid;
  TRY(read_choice(r, "physics", airy_relax_physics_names, &physics, err));
  TRY(read_choice(r, "coordinates", airy_relax_coordinates_names, &cylindrical, err));
  grid->physics = (airy_physics)physics;
  grid->cylindrical = cylindrical;
  if (cylindrical) grid->edges[1][0] = AIRY_NEUMANN;
  airy_phrase edges = airy_h5_attribute(r->file, "/", "edges");
  if (*edges.text)
    rc = airy_err_prefix(airy_relax_parse_edges(grid, edges.text, &r->task->scene.stated, err), err,
                         "%s: the attribute edges", r->path);
done:
  return rc;
}

typedef struct {
  const reader *r;
  airy_err *err;
} inspection;

// A misspelt name would otherwise change the problem.
static herr_t check_name(hid_t file, const char *name, const H5L_info_t *info, void *self) {
  const inspection *in = self;
  const reader *r = in->r;
  const char *meant = airy_misspelt_word(dataset_names, name);
  const char *potential = r->array->stored.dataset;
  (void)info;
  if (!strcmp(name, potential + strspn(potential, "/"))) return 0;
  if (meant && !airy_h5_has(file, meant)) {
    airy_err_set(in->err, "%s has the unknown dataset '%s'; did you mean '%s'?", r->path, name,
                 meant);
    return 1;
  }
  if (meant || airy_words_find(dataset_names, name) < 0)
    airy_warn(&r->task->ctx->log, "%s: '%.80s' is not read, as it is not %s", r->path, name,
              airy_words_list(dataset_names).text);
  return 0;
}

static int open_beside(reader *r, int role, const char *name, airy_err *err) {
  int rc;
  airy_relax_array *array = &r->array[role];
  TRY(airy_relax_array_open(name, dataset_names[role], &r->inputs->step, array, err));
  airy_relax_grid own = {.dimensions = array->dimensions,
                         .nodes = {array->nodes[0], array->nodes[1], array->nodes[2]}};
  NEED(!memcmp(array->nodes, r->array->nodes, sizeof array->nodes), AIRY_EINPUT,
       "%s has %s nodes, expected the shape of potential, %s", array->name.text,
       airy_relax_show_size(&own).text, airy_relax_show_size(&r->task->job.grid).text);
done:
  return rc;
}

static int open_datasets(reader *r, airy_err *err) {
  static const char *const attributes[] = {"spacing", "edges", "physics", "coordinates", NULL};
  int rc;
  const char *path = r->array->stored.path;
  airy_h5_scope scope = {0};
  inspection in = {.r = r, .err = err};
  TRY(airy_h5_open(path, &scope, &r->file, err));
  TRY(airy_h5_check_attributes(r->file, attributes, err));
  TRY(read_spacing(r, err));
  TRY(read_settings(r, err));
  if (H5Literate(r->file, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, check_name, &in) > 0)
    TRY(AIRY_EINPUT);
  for (int role = 1; role < ROLES; role++)
    if (airy_h5_has(r->file, dataset_names[role])) TRY(open_beside(r, role, path, err));
  for (int role = 0; role < ROLES; role++)
    for (const airy_linked_file *file = r->array[role].stored.linked; file; file = file->next)
      TRY(airy_inputs_add_linked(r->inputs, file->path, err));
done:
  airy_h5_release(&scope);
  return rc;
}

// The library's caller gives the other arrays as NAME:/fixed and so on.
static int open_given(reader *r, airy_err *err) {
  int rc = AIRY_OK;
  for (int role = 1; role < ROLES; role++) {
    const char *name;
    PRINT(&r->task->job.pool, name, "%s:/%s", r->path, dataset_names[role]);
    r->array[role].given = airy_inputs_find_array(r->inputs, name);
    if (!r->array[role].given) continue;
    TRY(airy_inputs_add(r->inputs, name, err));
    airy_inputs_note(r->inputs, dataset_names[role]);
    TRY(open_beside(r, role, name, err));
  }
done:
  return rc;
}

static int describe_simion(reader *r, airy_err *err) {
  int rc;
  airy_relax_task *task = r->task;
  airy_relax_grid *grid = &task->job.grid;
  const char *surfaces;
  task->simion = r->array->simion;
  task->scene.unit_m = 1e-3;
  grid->cylindrical = task->simion.cylindrical;
  for (int a = 0; a < grid->dimensions; a++) {
    grid->spacing_m[a] = task->simion.spacing_mm[a] * 1e-3;
    grid->edges[a][0] = grid->edges[a][1] = AIRY_NEUMANN;
  }
  r->is_numbered = airy_text_ends_with(r->path, "#");
  TRY(airy_relax_surfaces_beside(r->path, &task->job.pool, &surfaces, err));
  if (airy_file_exists(surfaces)) task->surfaces = surfaces;
  task->ignores_surfaces = r->config->ignore_surfaces;
  if (airy_relax_has_surfaces(task)) rc = airy_inputs_add(r->inputs, surfaces, err);
done:
  return rc;
}

static int describe_arrays(reader *r, airy_err *err) {
  int rc;
  airy_relax_grid *grid = &r->task->job.grid;
  for (int role = 0; role < ROLES; role++) r->array[role].sparse = r->config->sparse;
  TRY(airy_relax_array_open(r->path, dataset_names[0], &r->inputs->step, r->array, err));
  *grid = (airy_relax_grid){.dimensions = r->array->dimensions, .spacing_m = {1, 1, 1}};
  memcpy(grid->nodes, r->array->nodes, grid->dimensions * sizeof *grid->nodes);
  r->task->scene.unit_m = 1;
  if (r->array->stored.dataset) TRY(open_datasets(r, err));
  if (r->array->given) TRY(open_given(r, err));
  if (r->array->simion.header_bytes) TRY(describe_simion(r, err));
done:
  return rc;
}

static int override_grid(reader *r, airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_grid *grid = &r->task->job.grid;
  airy_relax_scene *scene = &r->task->scene;
  const airy_relax_config *config = r->config;
  if (config->overrides_physics) grid->physics = (airy_physics)config->physics;
  if (config->edges)
    TRY(airy_err_prefix(airy_relax_parse_edges(grid, config->edges, &scene->stated, err), err,
                        "--edges"));
  if (r->is_scene) airy_relax_scene_close_seams(scene, grid);
  if (!config->spacing) goto done;
  TRY(airy_relax_parse_spacing(grid, config->spacing, err));
  if (r->is_scene) r->is_respaced = airy_relax_scene_respace(scene, grid);
done:
  return rc;
}

static int describe(reader *r, airy_err *err) {
  int rc;
  airy_relax_job *job = &r->task->job;
  airy_relax_scene *scene = &r->task->scene;
  const airy_relax_config *config = r->config;
  const char *file = r->path, *dataset = NULL;
  if (!r->array->given) TRY(airy_array_split_name(r->path, &job->pool, &file, &dataset, err));
  TRY(airy_inputs_add(r->inputs, file, err));
  if (dataset) airy_inputs_note(r->inputs, dataset);
  TRY(r->is_scene ? airy_relax_scene_read(r->path, &job->pool, &job->grid, scene, err)
                  : describe_arrays(r, err));
  TRY(override_grid(r, err));
  TRY(airy_err_prefix(airy_relax_check_grid(&job->grid, err), err, "%s", r->path));
  job->electrodes = r->is_numbered ? 1 : scene->electrodes; // numbers are counted once loaded
  rc = airy_relax_plan_output(r->task, config, r->is_numbered, err);
done:
  return rc;
}

// Each is NAME=VOLTS, and a name may hold an equals sign.
static int set_potentials(const airy_texts *settings, airy_relax_scene *scene, airy_err *err) {
  int rc = AIRY_OK;
  for (int i = 0; i < settings->count; i++) {
    const char *text = settings->at[i], *sign = strrchr(text, '=');
    double value;
    NEED(sign && airy_text_number(sign + 1, &value) && isfinite(value), AIRY_EINPUT,
         "--potential is '%s', expected an electrode's number or name, '=' and a potential", text);
    int64_t e = 0, length = sign - text;
    while (e < scene->electrodes &&
           (strncmp(scene->name[e], text, length) != 0 || scene->name[e][length]))
      e++;
    NEED(e < scene->electrodes, AIRY_EINPUT,
         "--potential is '%s', but the input has no electrode '%.*s'", text, (int)length, text);
    scene->potential[e] = value;
  }
done:
  return rc;
}

// A .pa# numbers its adjustable electrodes by their values. `earliest` gets minus the index of each
// number's first node in this tile.
static void decode_simion(airy_relax_task *task, double *earliest) {
  airy_relax_job *job = &task->job;
  EACH_TILE_ROW(job, reduction(max : earliest[:NUMBERS])) {
    airy_relax_row row = airy_relax_box_row(&tile, index);
    int64_t at = airy_relax_tile_place(job, &tile, index),
            first = airy_relax_index(job->level, row.y, row.z);
    for (int64_t x = 0; x < length; x++, at++) {
      double *u = &job->potential[at];
      job->free[at] = !airy_simion_decode(&task->simion, u);
      if (job->free[at] || !job->electrode || !airy_is_whole(*u) || *u < 1 || *u >= NUMBERS)
        continue;
      job->electrode[at] = (uint16_t)*u;
      earliest[(int)*u] = fmax(earliest[(int)*u], -(double)(first + x));
    }
  }
}

// Numbers may have gaps. `place` takes each to its electrode, from 1.
static int name_electrodes(reader *r, const double *earliest, uint16_t *place, airy_err *err) {
  int rc;
  airy_relax_scene *scene = &r->task->scene;
  airy_pool *pool = &r->task->job.pool;
  ALLOC(pool, scene->name, NUMBERS);
  ALLOC(pool, scene->potential, NUMBERS);
  for (int number = 1; number < NUMBERS; number++) {
    bool present = earliest[number] > -0x1p63; // OpenMP may start a maximum from -DBL_MAX
    if (number <= AIRY_SIMION_LISTED)
      r->task->first_nodes[number - 1] = present ? (int64_t)-earliest[number] : -1;
    if (!present) continue;
    PRINT(pool, scene->name[scene->electrodes], "%d", number);
    place[number] = (uint16_t)++scene->electrodes;
  }
  NEED(scene->electrodes || !r->is_numbered, AIRY_EINPUT,
       "%s has no electrode numbered 1, 2 and so on", r->path);
  r->task->job.electrodes = scene->electrodes;
  rc = set_potentials(&r->config->potentials, scene, err);
done:
  return rc;
}

static int settle_simion(reader *r, airy_err *err) {
  int rc;
  airy_relax_job *job = &r->task->job;
  double earliest[NUMBERS];
  uint16_t place[NUMBERS] = {0};
  for (int number = 0; number < NUMBERS; number++) earliest[number] = -INFINITY;
  decode_simion(r->task, earliest);
  airy_comm_max_reals(job->comm, earliest, NUMBERS);
  TRY(airy_agree(job->comm, name_electrodes(r, earliest, place, err), err));
  if (!job->electrode) goto done;
  EACH_TILE_ROW(job, ) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    EACH_FIXED(job->free + at, length, x) {
      uint16_t *electrode = &job->electrode[at + x];
      *electrode = place[*electrode];
      if (*electrode) job->potential[at + x] = r->task->scene.potential[*electrode - 1];
    }
  }
done:
  return rc;
}

static int load_arrays(reader *r, airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_job *job = &r->task->job;
  bool has_nan = false, simion = r->task->simion.header_bytes;
  for (int role = 0; role < ROLES; role++)
    if (r->array[role].home)
      TRY(airy_relax_load(job, &r->array[role], (airy_relax_array_role)role, role ? NULL : &has_nan,
                          err));
  if (simion) TRY(settle_simion(r, err));
  airy_relax_mark_free(job, simion || r->array[AIRY_RELAX_LOAD_FIXED].home
                                ? AIRY_RELAX_FREE_AS_MARKED
                            : has_nan ? AIRY_RELAX_FREE_IF_NAN
                                      : AIRY_RELAX_FREE_IF_ZERO);
  if (has_nan) TRY(airy_relax_check_fixed(job, r->array->name.text, err));
  airy_relax_settle_links(job);
  if (job->source) TRY(airy_relax_settle_source(job, r->path, err));
  if (airy_relax_has_surfaces(r->task)) rc = airy_relax_load_surfaces(job, r->task->surfaces, err);
done:
  return rc;
}

// Collective. Which jobs have other numbers than they had in format version 1.
static void note_changes(const reader *r) {
  const airy_relax_task *task = r->task;
  const char *change = NULL;
  if (task->field && airy_relax_field_meets_edge(&task->job))
    change = "the field on an electrode at a neumann edge has been corrected";
  if (task->scene.lies_between_nodes)
    change = "a scene's surfaces lie where they are drawn, between nodes too";
  if (r->is_respaced) change = "--spacing keeps a scene's extent, and changes its number of nodes";
  if (change) airy_inputs_note_change(r->inputs, change);
}

int airy_relax_read(airy_relax_task *task, const airy_relax_config *config, const char *path,
                    airy_inputs *inputs, airy_err *err) {
  airy_relax_job *job = &task->job;
  const airy_relax_scene *scene = &task->scene;
  reader r = {.task = task, .config = config, .path = path, .inputs = inputs};
  r.array->given = airy_inputs_find_array(inputs, path);
  r.is_scene =
      !r.array->given && (airy_text_ends_with(path, ".yaml") || airy_text_ends_with(path, ".yml"));
  int rc = describe(&r, err);
  if (!rc && !task->simion.header_bytes)
    rc = set_potentials(&config->potentials, &task->scene, err);
  TRY(airy_lockstep_meet(&inputs->step, rc, err));
  rc = airy_relax_job_init(job, task->ctx,
                           scene->has_coefficient || r.array[AIRY_RELAX_LOAD_COEFFICIENT].home,
                           scene->has_source || r.array[AIRY_RELAX_LOAD_SOURCE].home, err);
  TRY(airy_err_prefix(rc, err, "%s", path));
  TRY(r.is_scene ? airy_relax_scene_load(&task->scene, job, path, &task->ctx->log, err)
                 : load_arrays(&r, err));
  airy_relax_job_count_loaded(job);
  note_changes(&r);
  rc = airy_relax_check_range(task, err);
done:
  for (int role = 0; role < ROLES; role++) airy_relax_array_close(&r.array[role]);
  return rc;
}
