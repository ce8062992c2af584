#include "plain_relax.h"

static void *take(plain_problem *p, size_t size) {
  void *array = airy_pool_alloc(&p->pool, p->nodes, size);
  CHECK(array, "out of memory\n");
  return array;
}

static int64_t stride_of(const airy_relax_grid *grid, int axis) {
  return axis == 0 ? 1 : axis == 1 ? grid->nodes[0] : grid->nodes[0] * grid->nodes[1];
}

static int64_t along(const airy_relax_grid *grid, int64_t i, int axis) {
  return i / stride_of(grid, axis) % grid->nodes[axis];
}

plain_problem plain_blank(airy_relax_grid grid) {
  plain_problem p = {
      .setup.grid = grid,
      .nodes = stride_of(&grid, grid.dimensions - 1) * grid.nodes[grid.dimensions - 1]};
  p.setup.fixed = p.fixed = take(&p, 1);
  p.coefficient = take(&p, 8);
  p.potential = take(&p, 8);
  p.source = take(&p, 8);
  for (int64_t i = 0; i < p.nodes; i++) {
    p.coefficient[i] = 1;
    for (int a = 0; a < grid.dimensions; a++)
      for (int end = 0; end < 2; end++)
        p.fixed[i] |=
            grid.edges[a][end] == AIRY_DIRICHLET && along(&grid, i, a) == end * (grid.nodes[a] - 1);
  }
  return p;
}

static double width_of(const airy_relax_grid *grid, int64_t i, int axis) {
  double h = grid->spacing_m[axis], at = (double)along(grid, i, axis),
         last = (double)grid->nodes[axis] - 1;
  if (grid->edges[axis][0] == AIRY_PERIODIC) return h;
  double low = fmax(at - 0.5, 0) * h, high = fmin(at + 0.5, last) * h;
  return grid->cylindrical && axis == 1 ? AIRY_PI * (high * high - low * low) : high - low;
}

double plain_outflow(const plain_problem *p, const double *u, int64_t i, double *flow,
                     double *diagonal) {
  const airy_relax_grid *grid = &p->setup.grid;
  const double *k = p->coefficient;
  double volume = 1;
  *flow = *diagonal = 0;
  for (int a = 0; a < grid->dimensions; a++) volume *= width_of(grid, i, a);
  for (int a = 0; a < grid->dimensions; a++)
    for (int64_t way = -1; way <= 1; way += 2) {
      int64_t at = along(grid, i, a), n = grid->nodes[a], next = (at + way + n) % n;
      if (next != at + way && grid->edges[a][0] != AIRY_PERIODIC) continue;
      int64_t j = i + (next - at) * stride_of(grid, a);
      double area = volume / width_of(grid, i, a), h = grid->spacing_m[a];
      if (grid->cylindrical && a == 1) area *= AIRY_PI * (double)(at + next) * h;
      double g = (p->fixed[j] ? k[i] : 2 * k[i] * k[j] / (k[i] + k[j])) * area / h;
      g *= grid->physics == AIRY_HEAT ? 1 : 8.8541878188e-12;
      *flow += g * (u[i] - u[j]);
      *diagonal += g;
    }
  return volume;
}

static airy_relax_grid random_grid(dice *d, int dimensions, const int64_t *nodes) {
  airy_relax_grid grid = {dimensions, .physics = (airy_physics)roll(d, 0, 1)};
  bool equal = roll(d, 0, 1);
  grid.cylindrical = dimensions == 2 && !roll(d, 0, 3);
  for (int a = 0; a < dimensions; a++) {
    grid.nodes[a] = nodes[a];
    grid.spacing_m[a] = equal ? 0.01 : 0.01 * exp(uniform(d, 0, 2));
    grid.edges[a][0] = grid.cylindrical && a == 1 ? AIRY_NEUMANN : (airy_edge)roll(d, 0, 2);
    grid.edges[a][1] = grid.edges[a][0] == AIRY_PERIODIC ? AIRY_PERIODIC : (airy_edge)roll(d, 0, 1);
  }
  return grid;
}

plain_problem plain_random(dice *d, int dimensions, const int64_t *nodes, bool uniform_k) {
  plain_problem p = plain_blank(random_grid(d, dimensions, nodes));
  const airy_relax_grid *grid = &p.setup.grid;
  double share = roll(d, 0, 2) ? 0.003 : 0.1, contrast = exp(uniform(d, -5, 5)), flow, diagonal;
  int64_t from = roll(d, 0, (int)p.nodes / 2), to = from + p.nodes / 3;
  p.setup.coefficient = uniform_k ? NULL : p.coefficient;
  for (int64_t i = 0; i < p.nodes; i++) {
    p.fixed[i] |= i == p.nodes / 2 || uniform(d, 0, 1) < share;
    if (!uniform_k && i >= from)
      p.coefficient[i] = i > to || along(grid, i, 0) > nodes[0] / 2 ? contrast : 3;
    p.potential[i] = uniform(d, -0.1, 0.1);
    for (int a = 0; a < dimensions; a++)
      p.potential[i] += sin(a + 5. * (double)along(grid, i, a) / (double)nodes[a]);
  }
  for (int64_t i = 0; i < p.nodes; i++) {
    double volume = plain_outflow(&p, p.potential, i, &flow, &diagonal);
    p.source[i] = flow / volume;
  }
  return p;
}

// SOR takes red and black, and then the same for the nodes that end an odd number of odd periods.
static int colour_of(const airy_relax_grid *grid, int64_t i) {
  int colour = 0;
  for (int a = 0; a < grid->dimensions; a++) {
    int64_t at = along(grid, i, a), n = grid->nodes[a];
    colour ^= (int)(at % 2) + 2 * (grid->edges[a][0] == AIRY_PERIODIC && n % 2 && at == n - 1);
  }
  return colour;
}

void plain_sweeps(const plain_problem *p, airy_relax_method method, int64_t iterations, double *u) {
  const airy_relax_grid *grid = &p->setup.grid;
  int64_t longest = airy_max(grid->nodes[0], airy_max(grid->nodes[1], grid->nodes[2]));
  double omega = method == AIRY_SOR ? 2 / (1 + sin(AIRY_PI / (double)longest)) : 1, flow, diagonal;
  double *before = malloc(p->nodes * sizeof *before);
  CHECK(before, "out of memory\n");
  for (int64_t i = 0; i < p->nodes; i++) u[i] = p->fixed[i] ? p->potential[i] : 0;
  for (int64_t turn = 0; turn < iterations * (method == AIRY_SOR ? 4 : 1); turn++) {
    memcpy(before, u, p->nodes * sizeof *u);
    for (int64_t i = 0; i < p->nodes; i++) {
      if (p->fixed[i] || (method == AIRY_SOR && colour_of(grid, i) != turn % 4)) continue;
      double volume = plain_outflow(p, before, i, &flow, &diagonal);
      u[i] += omega * (p->source[i] * volume - flow) / diagonal;
    }
  }
  free(before);
}
