// Fits a scene and its grid to the options that override the file.
#include "relax/scene/scene.h"
#include "relax/surfaces/cuts.h"

static void close_seam(const airy_relax_scene *scene, const airy_relax_grid *grid, int axis,
                       airy_relax_shape *shape, bool hole) {
  double *low = &shape->bounds.low[axis], *high = &shape->bounds.high[axis];
  double first = scene->origin[axis], spacing = scene->spacing[axis];
  double end = first + (double)grid->nodes[axis] * spacing, slack = airy_relax_touch * spacing;
  if (shape->round[axis] || *low > first + slack || *high < end - spacing - slack) return;
  *high = fmax(*high, end);
  if (!hole) return;
  *low = -INFINITY;
  *high = INFINITY;
}

void airy_relax_scene_close_seams(airy_relax_scene *scene, const airy_relax_grid *grid) {
  for (int a = 0; a < grid->dimensions; a++)
    for (int64_t e = 0; grid->edges[a][0] == AIRY_PERIODIC && e < scene->entries; e++)
      for (int64_t i = 0; i < scene->entry[e].shapes; i++)
        close_seam(scene, grid, a, &scene->entry[e].shape[i], i > 0);
}

bool airy_relax_scene_respace(airy_relax_scene *scene, airy_relax_grid *grid) {
  bool changed = false;
  for (int a = 0; a < grid->dimensions; a++) {
    int last = grid->edges[a][0] != AIRY_PERIODIC; // a node that starts no link
    double before = (double)(grid->nodes[a] - last);
    double wanted = before * (scene->spacing[a] / (grid->spacing_m[a] / scene->unit_m));
    double links = fmin(fmax(ceil(wanted - airy_relax_touch), 3 - last), 0x1p62);
    changed |= fabs(wanted - before) > airy_relax_touch;
    grid->nodes[a] = (int64_t)links + last;
    scene->spacing[a] *= before / links;
    grid->spacing_m[a] = scene->spacing[a] * scene->unit_m;
  }
  return changed;
}
