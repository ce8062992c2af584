#include "relax/multigrid/coarsest.h"

#include "relax/layout.h"

typedef struct {
  int64_t count;
  double link[AIRY_RELAX_DIRECT_NODES][AIRY_RELAX_DIRECT_NODES], leak[AIRY_RELAX_DIRECT_NODES];
  double pivot[AIRY_RELAX_DIRECT_NODES];
} network;

static void read_network(const airy_relax_job *job, const airy_relax_level *level, network *n) {
  airy_relax_box box = airy_relax_tile(level);
  int64_t length = level->axis[AIRY_RELAX_X].nodes;
  n->count = airy_relax_box_nodes(&box);
  for (int64_t i = 0; i < n->count; i++) {
    airy_relax_row row = airy_relax_box_row(&box, i / length);
    const float *floats = job->floats + airy_relax_slot(level, i % length, row.y, row.z);
    n->leak[i] = floats[level->at[AIRY_RELAX_LEAK]];
    for (int a = 0; a < 3; a++) {
      int64_t next[3] = {i % length, row.y, row.z};
      next[a] = (next[a] + 1) % level->axis[a].nodes;
      int64_t j =
          airy_relax_index(level, next[AIRY_RELAX_Y], next[AIRY_RELAX_Z]) + next[AIRY_RELAX_X];
      if (j != i) n->link[j][i] = n->link[i][j] += floats[level->at[AIRY_RELAX_LINK + a]];
    }
  }
}

// Cholesky's elimination, on links and leaks. It never subtracts, so a null pivot is exactly zero.
static void eliminate(network *n) {
  for (int64_t k = 0; k < n->count; k++) {
    n->pivot[k] = n->leak[k];
    for (int64_t j = k + 1; j < n->count; j++) n->pivot[k] += n->link[k][j];
    if (n->pivot[k] > 0)
      for (int64_t i = k + 1; i < n->count; i++) {
        double share = n->link[k][i] / n->pivot[k];
        n->leak[i] += share * n->leak[k];
        for (int64_t j = i + 1; j < n->count; j++) n->link[i][j] += share * n->link[k][j];
      }
  }
}

static void solve_network(const network *n, double *values) {
  for (int64_t k = 0; k < n->count; k++)
    if (n->pivot[k] > 0)
      for (int64_t i = k + 1; i < n->count; i++)
        values[i] += n->link[k][i] / n->pivot[k] * values[k];
  for (int64_t k = n->count - 1; k >= 0; k--) {
    for (int64_t j = k + 1; j < n->count; j++) values[k] += n->link[k][j] * values[j];
    values[k] = n->pivot[k] > 0 ? values[k] / n->pivot[k] : 0;
  }
}

void airy_relax_invert_coarsest(airy_relax_job *job) {
  network n = {0};
  read_network(job, &job->level[job->levels - 1], &n);
  eliminate(&n);
  for (int64_t i = 0; i < n.count; i++) {
    job->inverse[i * n.count + i] = 1;
    solve_network(&n, job->inverse + i * n.count);
  }
}
