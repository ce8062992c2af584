#include "relax/grid.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base.h"

const char *const airy_relax_edge_names[] = {"dirichlet", "neumann", "periodic", NULL};
const char *const airy_relax_physics_names[] = {"electrostatic", "heat", NULL};
const char *const airy_relax_coordinates_names[] = {"cartesian", "cylindrical", NULL};
const char *const airy_relax_method_names[] = {"multigrid", "jacobi", "sor", NULL};
const char *const airy_relax_side_names[] = {"x",  "y",  "z",  "x-", "x+",
                                             "y-", "y+", "z-", "z+", NULL};

enum { MOST_ALONG_AN_AXIS = 1 << 30 };
static const double most_spacing_ratio = 1e9; // so that links fit a float

int airy_relax_set_edges(airy_relax_grid *grid, const int edges[AIRY_RELAX_SIDE_NAMES],
                         airy_relax_stated *stated, airy_err *err) {
  int rc = AIRY_OK;
  for (int name = 0; name < AIRY_RELAX_SIDE_NAMES; name++) {
    int axis = name < 3 ? name : (name - 3) / 2;
    if (edges[name] < 0) continue;
    NEED(axis < grid->dimensions, AIRY_EINPUT, "the grid is 2-D, and has no edge %s",
         airy_relax_side_names[name]);
    for (int end = 0; end < 2; end++) {
      bool on_the_axis = grid->cylindrical && axis == 1 && !end;
      if (name < 3 ? on_the_axis : (name - 3) % 2 != end) continue;
      grid->edges[axis][end] = (airy_edge)edges[name];
      stated->edge[axis][end] = true;
    }
  }
done:
  return rc;
}

int airy_relax_parse_edges(airy_relax_grid *grid, const char *text, airy_relax_stated *stated,
                           airy_err *err) {
  int rc, edges[AIRY_RELAX_SIDE_NAMES];
  airy_pool pool = {0};
  char *rest;
  memset(edges, -1, sizeof edges);
  PRINT(&pool, rest, "%s", text);
  for (char *item; (item = strsep(&rest, ","));) {
    const char *side = strchr(item, '=') ? airy_text_trim(strsep(&item, "=")) : NULL;
    const char *kind = airy_text_trim(item);
    int name = side ? airy_words_find(airy_relax_side_names, side) : 0;
    int edge = airy_words_find(airy_relax_edge_names, kind);
    NEED(name >= 0, AIRY_EINPUT, "'%s' is no edge, expected %s", side,
         airy_words_list(airy_relax_side_names).text);
    NEED(edge >= 0, AIRY_EINPUT, "'%s' is no kind of edge; %s", kind,
         airy_words_suggest(airy_relax_edge_names, kind).text);
    for (int last = side ? name : grid->dimensions - 1; name <= last; name++) edges[name] = edge;
  }
  rc = airy_relax_set_edges(grid, edges, stated, err);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_relax_parse_spacing(airy_relax_grid *grid, const char *text, airy_err *err) {
  int rc, count = 0;
  airy_pool pool = {0};
  char *rest;
  double *spacing = grid->spacing_m;
  PRINT(&pool, rest, "%s", text);
  bool sound = true;
  for (char *item; sound && (item = strsep(&rest, ",")); count++)
    sound = count < 3 && airy_text_number(airy_text_trim(item), &spacing[count]) &&
            spacing[count] > 0 && isfinite(spacing[count]);
  NEED(sound && (count == 1 || count == grid->dimensions), AIRY_EINPUT,
       "--spacing is '%s', expected one positive length in metres, or %d", text, grid->dimensions);
  if (count == 1) spacing[1] = spacing[2] = spacing[0];
done:
  airy_pool_free(&pool);
  return rc;
}

static bool is_an_edge(airy_edge edge) {
  return edge == AIRY_DIRICHLET || edge == AIRY_NEUMANN || edge == AIRY_PERIODIC;
}

static int check_axis(const airy_relax_grid *grid, int axis, airy_err *err) {
  int rc;
  const char *name = airy_relax_side_names[axis];
  const airy_edge *edges = grid->edges[axis];
  double spacing = grid->spacing_m[axis];
  NEED(grid->nodes[axis] >= 3 && grid->nodes[axis] <= MOST_ALONG_AN_AXIS, AIRY_EINPUT,
       "the grid has %" PRId64 " nodes along %s, expected at least 3 and at most 2^30",
       grid->nodes[axis], name);
  NEED(spacing > 0 && isfinite(spacing), AIRY_EINPUT,
       "the spacing along %s is %g, expected a positive length", name, spacing);
  for (int other = 0; other < axis; other++)
    NEED(fabs(log(spacing / grid->spacing_m[other])) <= log(most_spacing_ratio), AIRY_EINPUT,
         "the spacing along %s is %g, expected within a factor of %g of that along %s", name,
         spacing, most_spacing_ratio, airy_relax_side_names[other]);
  NEED(is_an_edge(edges[0]) && is_an_edge(edges[1]), AIRY_EINPUT,
       "an edge along %s is of no known kind", name);
  NEED((edges[0] == AIRY_PERIODIC) == (edges[1] == AIRY_PERIODIC), AIRY_EINPUT,
       "the edge %s- is %s and %s+ is %s, expected both periodic or neither", name,
       airy_relax_edge_names[edges[0]], name, airy_relax_edge_names[edges[1]]);
done:
  return rc;
}

int airy_relax_check_grid(const airy_relax_grid *grid, airy_err *err) {
  int rc;
  NEED(grid->dimensions == 2 || grid->dimensions == 3, AIRY_EINPUT,
       "the grid has %d axes, expected 2 or 3", grid->dimensions);
  NEED((unsigned)grid->physics <= AIRY_HEAT, AIRY_EINPUT, "the physics is of no known kind");
  for (int axis = 0; axis < grid->dimensions; axis++) TRY(check_axis(grid, axis, err));
  if (!grid->cylindrical) goto done;
  NEED(grid->dimensions == 2, AIRY_EINPUT, "a cylindrical grid has 2 axes, but this has 3");
  NEED(grid->edges[1][0] == AIRY_NEUMANN, AIRY_EINPUT,
       "the edge y- is %s, expected neumann, as it is a cylindrical grid's axis",
       airy_relax_edge_names[grid->edges[1][0]]);
done:
  return rc;
}

airy_phrase airy_relax_show_edges(const airy_relax_grid *grid) {
  airy_phrase list = {""};
  for (int side = 0, used = 0; side < 2 * grid->dimensions; side++)
    used += sprintf(list.text + used, "%s%s=%s", side ? "," : "", airy_relax_side_names[3 + side],
                    airy_relax_edge_names[grid->edges[side / 2][side % 2]]);
  return list;
}

airy_phrase airy_relax_show_size(const airy_relax_grid *grid) {
  airy_phrase size = {""};
  for (int axis = 0, used = 0; axis < grid->dimensions; axis++)
    used += sprintf(size.text + used, "%s%" PRId64, axis ? " x " : "", grid->nodes[axis]);
  return size;
}
