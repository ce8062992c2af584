#include "relax/scene/scene.h"

#include <float.h>
#include <inttypes.h>
#include <search.h>

#include "io/text/yaml_value.h"

#define KEYS(...) \
  (const char *const[]) { __VA_ARGS__, NULL }
#define SHAPES "box", "point", "sphere", "cylinder"
enum { BOX, POINT, SPHERE, CYLINDER };

typedef struct {
  airy_pool *pool;
  airy_relax_grid *grid;
  airy_relax_scene *scene;
  void **names; // a search tree of places in the scene's list of names
} reader;

static int read_vector(const reader *r, const airy_yaml *node, double *vector, airy_err *err) {
  int rc = AIRY_OK, count = r->grid->dimensions;
  const airy_yaml *list;
  if (!node) goto done;
  TRY(airy_yaml_list(node, r->pool, &list, err));
  EXPECT(list->count == count, node, count == 2 ? "[x, y]" : "[x, y, z]");
  for (int a = 0; a < count; a++) TRY(airy_yaml_number(list->items[a], &vector[a], err));
done:
  return rc;
}

static int need_vector(const reader *r, const airy_yaml *map, const char *key, double *vector,
                       airy_err *err) {
  const airy_yaml *node;
  int rc = airy_yaml_need(map, key, &node, err);
  return rc ? rc : read_vector(r, node, vector, err);
}

static int need_length(const airy_yaml *map, const char *key, double *length, airy_err *err) {
  int rc;
  const airy_yaml *node;
  TRY(airy_yaml_need(map, key, &node, err));
  TRY(airy_yaml_number(node, length, err));
  EXPECT(*length >= 0, node, "a length of 0 or more");
done:
  return rc;
}

static int read_box(const reader *r, const airy_yaml *node, airy_relax_bounds *bounds,
                    airy_err *err) {
  int rc;
  double from[3] = {0}, to[3] = {0};
  TRY(airy_yaml_check_keys(node, KEYS("from", "to"), NULL, err));
  TRY(need_vector(r, node, "from", from, err));
  TRY(need_vector(r, node, "to", to, err));
  for (int a = 0; a < 3; a++) {
    bounds->low[a] = fmin(from[a], to[a]);
    bounds->high[a] = fmax(from[a], to[a]);
  }
done:
  return rc;
}

static int read_round(const reader *r, const airy_yaml *node, bool cylinder,
                      airy_relax_shape *shape, airy_err *err) {
  int rc, axis = 0;
  const airy_yaml *along;
  double length;
  NEED_AT(!cylinder || r->grid->dimensions == 3, node, "%s",
          "needs a 3-D grid; in 2-D use a box or a sphere");
  TRY(airy_yaml_check_keys(
      node, cylinder ? KEYS("center", "radius", "axis", "length") : KEYS("center", "radius"), NULL,
      err));
  TRY(need_vector(r, node, "center", shape->centre, err));
  TRY(need_length(node, "radius", &shape->radius, err));
  for (int a = 0; a < r->grid->dimensions; a++) {
    shape->round[a] = true;
    shape->bounds.low[a] = shape->centre[a] - shape->radius;
    shape->bounds.high[a] = shape->centre[a] + shape->radius;
  }
  if (!cylinder) goto done;
  TRY(airy_yaml_need(node, "axis", &along, err));
  TRY(airy_yaml_choice(along, KEYS("x", "y", "z"), &axis, err));
  TRY(need_length(node, "length", &length, err));
  shape->round[axis] = false;
  shape->bounds.low[axis] = shape->centre[axis] - length / 2;
  shape->bounds.high[axis] = shape->centre[axis] + length / 2;
done:
  return rc;
}

static int read_shape(const reader *r, const airy_yaml *map, airy_relax_shape *shape,
                      airy_err *err) {
  int rc, kind = BOX, count = 0;
  const char *const *kinds = KEYS(SHAPES);
  for (int i = 0; kinds[i]; i++)
    if (airy_yaml_get(map, kinds[i])) {
      kind = i;
      count++;
    }
  NEED_AT(count == 1, map, "has an entry with %d shapes, expected one %s", count,
          airy_words_list(kinds).text);
  const airy_yaml *node = airy_yaml_get(map, kinds[kind]);
  if (kind == POINT) {
    shape->point = true;
    TRY(read_vector(r, node, shape->bounds.low, err));
    memcpy(shape->bounds.high, shape->bounds.low, sizeof shape->bounds.high);
  } else if (kind == BOX) {
    TRY(read_box(r, node, &shape->bounds, err));
  } else {
    TRY(read_round(r, node, kind == CYLINDER, shape, err));
  }
done:
  return rc;
}

static int read_shapes(const reader *r, airy_relax_entry *entry, airy_err *err) {
  int rc;
  const airy_yaml *minus = airy_yaml_get(entry->node, "minus");
  if (minus) EXPECT(minus->kind == AIRY_YAML_LIST, minus, "a list of shapes");
  entry->shapes = 1 + (minus ? minus->count : 0);
  ALLOC(r->pool, entry->shape, entry->shapes);
  TRY(read_shape(r, entry->node, entry->shape, err));
  if (minus)
    for (int64_t i = 1; i < entry->shapes; i++) {
      TRY(airy_yaml_check_keys(minus->items[i - 1], KEYS(SHAPES), NULL, err));
      TRY(read_shape(r, minus->items[i - 1], entry->shape + i, err));
    }
done:
  return rc;
}

static int read_material(const reader *r, airy_relax_entry *entry, airy_err *err) {
  int rc;
  const airy_yaml *coefficient = airy_yaml_get(entry->node, "coefficient");
  entry->coefficient = 1;
  TRY(airy_yaml_check_keys(entry->node, KEYS("name", "coefficient", "source", "minus", SHAPES),
                           NULL, err));
  TRY(airy_yaml_number(coefficient, &entry->coefficient, err));
  EXPECT(entry->coefficient >= DBL_MIN, coefficient, "a positive number");
  TRY(airy_yaml_number(airy_yaml_get(entry->node, "source"), &entry->source, err));
  r->scene->has_coefficient |= entry->coefficient != 1;
  r->scene->has_source |= entry->source != 0;
done:
  return rc;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void leave_name(void *name) { (void)name; }

static int read_electrode(const reader *r, airy_relax_entry *entry, int64_t place, airy_err *err) {
  int rc;
  airy_relax_scene *scene = r->scene;
  const airy_yaml *node;
  const char *name;
  double potential;
  TRY(airy_yaml_check_keys(entry->node, KEYS("name", "potential", "minus", SHAPES), NULL, err));
  PRINT(r->pool, name, "electrode %" PRId64, place + 1);
  TRY(airy_yaml_text(airy_yaml_get(entry->node, "name"), &name, err));
  TRY(airy_yaml_need(entry->node, "potential", &node, err));
  TRY(airy_yaml_number(node, &potential, err));
  scene->name[scene->electrodes] = name;
  const char ***first = tsearch((void *)&scene->name[scene->electrodes], r->names, compare_names);
  HAVE_MEMORY(first);
  int64_t e = *first - scene->name;
  NEED_AT(e < AIRY_RELAX_MOST_ELECTRODES, entry->node, "has over %d names",
          AIRY_RELAX_MOST_ELECTRODES);
  if (e == scene->electrodes) scene->potential[scene->electrodes++] = potential;
  NEED_AT(potential == scene->potential[e], node,
          "is %.15g, but the electrode '%.80s' has %.15g above", potential, name,
          scene->potential[e]);
  entry->electrode = e + 1;
done:
  return rc;
}

static int read_entries(const reader *r, const airy_yaml *root, airy_err *err) {
  int rc;
  airy_relax_scene *scene = r->scene;
  const airy_yaml *lists[] = {airy_yaml_get(root, "materials"), airy_yaml_get(root, "electrodes")};
  int64_t most = 0;
  for (int i = 0; i < 2; i++) {
    if (lists[i]) EXPECT(lists[i]->kind == AIRY_YAML_LIST, lists[i], "a list of entries");
    most += lists[i] ? lists[i]->count : 0;
  }
  ALLOC(r->pool, scene->entry, most);
  ALLOC(r->pool, scene->name, most);
  ALLOC(r->pool, scene->potential, most);
  for (int electrodes = 0; electrodes < 2; electrodes++)
    if (lists[electrodes])
      for (int64_t i = 0; i < lists[electrodes]->count; i++) {
        airy_relax_entry *entry = &scene->entry[scene->entries++];
        entry->node = lists[electrodes]->items[i];
        TRY(electrodes ? read_electrode(r, entry, i, err) : read_material(r, entry, err));
        TRY(read_shapes(r, entry, err));
      }
done:
  return rc;
}

static int read_grid(const reader *r, const airy_yaml *map, airy_err *err) {
  int rc, cylindrical = false;
  airy_relax_grid *grid = r->grid;
  const airy_yaml *nodes, *spacing, *origin = airy_yaml_get(map, "origin");
  TRY(airy_yaml_check_keys(map, KEYS("nodes", "spacing", "origin", "coordinates"), NULL, err));
  TRY(airy_yaml_need(map, "nodes", &nodes, err));
  TRY(airy_yaml_list(nodes, r->pool, &nodes, err));
  EXPECT(nodes->count == 2 || nodes->count == 3, nodes, "[nx, ny] or [nx, ny, nz]");
  grid->dimensions = (int)nodes->count;
  spacing = airy_yaml_get(map, "spacing");
  TRY(airy_yaml_list(spacing, r->pool, &spacing, err));
  if (spacing)
    EXPECT(spacing->count == 1 || spacing->count == nodes->count, spacing,
           "one length, or one for each axis");
  for (int a = 0; a < grid->dimensions; a++) {
    double step = 1;
    TRY(airy_yaml_integer(nodes->items[a], &grid->nodes[a], err));
    EXPECT(grid->nodes[a] >= 3, nodes->items[a], "at least 3");
    if (spacing) TRY(airy_yaml_positive(spacing->items[a % spacing->count], &step, err));
    r->scene->spacing[a] = step;
    grid->spacing_m[a] = step * r->scene->unit_m;
  }
  TRY(read_vector(r, origin, r->scene->origin, err));
  TRY(airy_yaml_choice(airy_yaml_get(map, "coordinates"), airy_relax_coordinates_names,
                       &cylindrical, err));
  grid->cylindrical = cylindrical;
  if (!cylindrical) goto done;
  grid->edges[1][0] = AIRY_NEUMANN;
  NEED_AT(r->scene->origin[1] == 0, origin,
          "has y = %g, expected 0, as a cylindrical grid starts on its axis", r->scene->origin[1]);
done:
  return rc;
}

static int read_edges(const reader *r, const airy_yaml *node, airy_err *err) {
  airy_relax_grid *grid = r->grid;
  int rc, edges[AIRY_RELAX_SIDE_NAMES];
  bool all = node->kind == AIRY_YAML_SCALAR;
  memset(edges, -1, sizeof edges);
  TRY(airy_yaml_check_keys(all ? NULL : node, airy_relax_side_names, NULL, err));
  for (int name = 0; name < (all ? grid->dimensions : AIRY_RELAX_SIDE_NAMES); name++)
    TRY(airy_yaml_choice(all ? node : airy_yaml_get(node, airy_relax_side_names[name]),
                         airy_relax_edge_names, &edges[name], err));
  TRY_AT(node, airy_relax_set_edges(grid, edges, &r->scene->stated, err));
done:
  return rc;
}

int airy_relax_scene_read(const char *path, airy_pool *pool, airy_relax_grid *grid,
                          airy_relax_scene *scene, airy_err *err) {
  static const airy_unit lengths[] = {{"m", 1},     {"mm", 1e-3}, {"um", 1e-6},
                                      {"µm", 1e-6}, {"μm", 1e-6}, {0}};
  int rc, physics = AIRY_ELECTROSTATIC;
  void *names = NULL;
  reader r = {.pool = pool, .grid = grid, .scene = scene, .names = &names};
  const airy_yaml *root, *node;
  TRY(airy_yaml_read(path, pool, &root, err));
  TRY(airy_yaml_check_keys(
      root, KEYS("units", "physics", "grid", "edges", "materials", "electrodes"), NULL, err));
  node = airy_yaml_get(root, "units");
  scene->unit_m = node ? airy_unit_factor(lengths, node->text) : 1;
  EXPECT(scene->unit_m > 0, node, "m, mm or um");
  TRY(airy_yaml_choice(airy_yaml_get(root, "physics"), airy_relax_physics_names, &physics, err));
  grid->physics = (airy_physics)physics;
  TRY(airy_yaml_need(root, "grid", &node, err));
  TRY(read_grid(&r, node, err));
  node = airy_yaml_get(root, "edges");
  if (node) TRY(read_edges(&r, node, err));
  rc = read_entries(&r, root, err);
done:
  tdestroy(names, leave_name);
  return rc;
}
