#include "plain_deconvolve.h"

#include "check.h"

typedef struct {
  const plain_recipe *recipe;
  int64_t margin[3], side[3], step[3], count, voxels;
} grid;

// Where image voxel i, less an offset, lies on the grid.
static int64_t place(const grid *g, int64_t i, const int64_t *offset) {
  int64_t u = 0;
  for (int a = 2; a >= 0; i /= g->recipe->size[a--])
    u += (i % g->recipe->size[a] + g->margin[a] - offset[a] + g->side[a]) % g->side[a] * g->step[a];
  return u;
}

// H from the grid to the image, or H' back.
static void blur(const grid *g, bool back, double *on_grid, double *on_image) {
  const int64_t *r = g->recipe->radius;
  const double *h = g->recipe->h;
  memset(back ? on_grid : on_image, 0, (back ? g->count : g->voxels) * sizeof(double));
  for (int64_t z = -r[0]; z <= r[0]; z++)
    for (int64_t y = -r[1]; y <= r[1]; y++)
      for (int64_t x = -r[2]; x <= r[2]; x++, h++)
        for (int64_t i = 0; *h > 0 && i < g->voxels; i++) {
          int64_t u = place(g, i, (int64_t[]){z, y, x});
          if (back) on_grid[u] += *h * on_image[i];
          if (!back) on_image[i] += *h * on_grid[u];
        }
}

static double normal(const grid *g, const double *p, int64_t u, int axis, double mean) {
  double slope[3], square = 1e-4 * mean * mean;
  for (int a = 0; a < 3; a++) {
    bool last = u / g->step[a] % g->side[a] == g->side[a] - 1;
    slope[a] = last ? 0 : (p[u + g->step[a]] - p[u]) * g->recipe->voxel[2] / g->recipe->voxel[a];
    square += slope[a] * slope[a];
  }
  return slope[axis] / sqrt(square);
}

static double curvature(const grid *g, const double *p, int64_t u, double mean) {
  double sum = 0;
  for (int a = 0; a < 3; a++) {
    double before = u / g->step[a] % g->side[a] ? normal(g, p, u - g->step[a], a, mean) : 0;
    sum += (normal(g, p, u, a, mean) - before) * g->recipe->voxel[2] / g->recipe->voxel[a];
  }
  return sum;
}

void plain_deconvolve(const plain_recipe *recipe, const float *image, double *result,
                      double *divergence) {
  grid g = {recipe, .count = 1, .voxels = 1};
  for (int a = 2; a >= 0; a--) {
    g.margin[a] = recipe->periodic ? 0 : recipe->radius[a];
    g.side[a] = recipe->size[a] + 2 * g.margin[a];
    g.step[a] = g.count;
    g.count *= g.side[a];
    g.voxels *= recipe->size[a];
  }
  double *x = calloc(4 * g.count, sizeof *x), *p = x + g.count, *s = p + g.count, *n = s + g.count,
         mean = 0;
  CHECK(x, "out of memory\n");
  for (int64_t i = 0; i < g.voxels; i++) {
    mean += fmax(image[i], 0) / (double)g.voxels;
    result[i] = 1;
  }
  const double e = 1e-6 * mean;
  blur(&g, true, s, result);
  for (int64_t u = 0; u < g.count; u++) x[u] = p[u] = mean;
  for (int k = 0; k < recipe->iterations; k++) {
    blur(&g, false, p, result);
    divergence[k] = 0;
    for (int64_t i = 0; i < g.voxels; i++) {
      double y = fmax(image[i], 0), f = fmax(result[i] + recipe->background, e);
      result[i] = y / f;
      divergence[k] += ((y > 0 ? y * log(y / f) : 0) - y + f) / (double)g.voxels;
    }
    blur(&g, true, n, result);
    for (int64_t u = 0; u < g.count; u++) {
      double damping = recipe->tv > 0 ? 1 - recipe->tv * curvature(&g, p, u, mean) : 1;
      n[u] = fmax(s[u] > 0.01 ? p[u] * n[u] / s[u] / damping : 0, e);
    }
    for (int64_t u = 0; u < g.count; u++) {
      p[u] = recipe->momentum ? fmax(n[u] + k / (k + 3.) * (n[u] - x[u]), e) : n[u];
      x[u] = n[u];
    }
  }
  for (int64_t i = 0; i < g.voxels; i++) result[i] = x[place(&g, i, (int64_t[3]){0})];
  free(x);
}
