#include "relax/tile.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/lock.h"
#include "relax/halo.h"

static const double vacuum_permittivity = 8.8541878188e-12, most_imbalance = 1e-9;

bool airy_relax_on_dirichlet_edge(const airy_relax_grid *grid, int axis, int64_t i) {
  return (i == 0 && grid->edges[axis][0] == AIRY_DIRICHLET) ||
         (i == grid->nodes[axis] - 1 && grid->edges[axis][1] == AIRY_DIRICHLET);
}

static bool row_is_fixed(const airy_relax_grid *grid, airy_relax_row row) {
  return airy_relax_on_dirichlet_edge(grid, grid->dimensions - 1, row.z) ||
         (grid->dimensions == 3 && airy_relax_on_dirichlet_edge(grid, 1, row.y));
}

void airy_relax_mark_free(airy_relax_job *job, airy_relax_free_rule rule) {
  EACH_TILE_ROW(job, ) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    const double *restrict u = job->potential + at;
    uint8_t *restrict free = job->free + at;
    if (rule == AIRY_RELAX_FREE_IF_ZERO)
      for (int64_t x = 0; x < length; x++) free[x] = u[x] == 0;
    if (rule == AIRY_RELAX_FREE_IF_NAN)
      for (int64_t x = 0; x < length; x++) free[x] = u[x] != u[x];
    if (row_is_fixed(&job->grid, airy_relax_box_row(&tile, index))) memset(free, 0, length);
    for (int64_t x = 0; x < length; x += length - 1)
      free[x] &= !airy_relax_on_dirichlet_edge(&job->grid, 0, x);
  }
  airy_relax_exchange(job, AIRY_RELAX_FREE, false);
}

airy_phrase airy_relax_show_node(const airy_relax_grid *grid, int64_t index) {
  airy_phrase node;
  for (int a = 0, used = 0; a < grid->dimensions; index /= grid->nodes[a++])
    used += sprintf(node.text + used, "%s%c = %" PRId64, a ? ", " : "", "xyz"[a],
                    index % grid->nodes[a]);
  return node;
}

int airy_relax_check_fixed(airy_relax_job *job, const char *name, airy_err *err) {
  int64_t bad = INT64_MAX;
  EACH_TILE_ROW(job, reduction(min : bad)) {
    airy_relax_row row = airy_relax_box_row(&tile, index);
    int64_t at = airy_relax_tile_place(job, &tile, index);
    EACH_FIXED(job->free + at, length, x) {
      if (!isnan(job->potential[at + x])) continue;
      job->potential[at + x] = 0;
      if (!row_is_fixed(&job->grid, row) && !airy_relax_on_dirichlet_edge(&job->grid, 0, x))
        bad = airy_min(bad, airy_relax_index(job->level, row.y, row.z) + x);
    }
  }
  int rc = bad == INT64_MAX
               ? AIRY_OK
               : FAILURE(AIRY_EINPUT, "%s is NaN at the fixed node %s, expected a number", name,
                         airy_relax_show_node(&job->grid, bad).text);
  return airy_agree(job->comm, rc, err);
}

static airy_relax_range share_span(const airy_relax_job *job, double low, double high) {
  double ends[2] = {-low, high};
  airy_comm_max_reals(job->comm, ends, 2);
  // Adding zero removes the sign of one, which would depend on the split.
  return ends[1] < -ends[0] ? (airy_relax_range){0, 0}
                            : (airy_relax_range){0 - ends[0], ends[1] + 0};
}

airy_relax_range airy_relax_tile_span(const airy_relax_job *job, bool fixed_only) {
  double low = INFINITY, high = -INFINITY;
  EACH_TILE_ROW(job, reduction(min : low) reduction(max : high)) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    const double *u = job->potential + at;
    if (fixed_only) {
      EACH_FIXED(job->free + at, length, x) {
        low = u[x] < low ? u[x] : low;
        high = u[x] > high ? u[x] : high;
      }
    } else {
#pragma omp simd reduction(min : low) reduction(max : high)
      for (int64_t x = 0; x < length; x++) {
        low = u[x] < low ? u[x] : low;
        high = u[x] > high ? u[x] : high;
      }
    }
  }
  return (airy_relax_range){low, high};
}

airy_relax_range airy_relax_join_spans(const airy_relax_job *job, airy_relax_range tile) {
  double low = tile.low, high = tile.high;
  for (int64_t i = 0; i < job->cuts.count; i++)
    for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
      int wall = job->cuts.nodes[i].wall[side];
      if (!wall) continue;
      low = fmin(low, job->walls[wall]);
      high = fmax(high, job->walls[wall]);
    }
  return share_span(job, low, high);
}

airy_relax_range airy_relax_fixed_span(const airy_relax_job *job) {
  return airy_relax_join_spans(job, airy_relax_tile_span(job, true));
}

static void set_contrast(airy_relax_job *job, airy_relax_range k) {
  job->least_k = k.low;
  job->most_k = k.high;
  job->contrast = k.high / k.low;
  airy_relax_place_arrays(job, job->resistivity);
}

void airy_relax_widen_contrast(airy_relax_job *job, airy_relax_range k) {
  set_contrast(job, share_span(job, fmin(k.low, job->least_k), fmax(k.high, job->most_k)));
}

// Returns the span of k over the free nodes.
static airy_relax_range invert_coefficient(airy_relax_job *job) {
  double low = INFINITY, high = -INFINITY;
  EACH_TILE_ROW(job, reduction(min : low) reduction(max : high)) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    double *k = job->resistivity + at, last = 0, inverse = 0;
    const uint8_t *free = job->free + at;
    for (int64_t x = 0; x < length; x++) {
      if (free[x] && k[x] != last) {
        last = k[x];
        inverse = 1 / last;
        low = last < low ? last : low;
        high = last > high ? last : high;
      }
      k[x] = free[x] ? inverse : 0;
    }
  }
  return share_span(job, low, high);
}

// Lengths are counted in least spacings, and k in the geometric mean of its extremes.
void airy_relax_settle_links(airy_relax_job *job) {
  const airy_relax_grid *grid = &job->grid;
  airy_relax_level *level = job->level;
  airy_relax_range k = job->resistivity ? invert_coefficient(job) : (airy_relax_range){1, 1};
  if (!k.low) k = (airy_relax_range){1, 1};
  if (k.low == k.high) {
    airy_pool_free(&job->resistivity_pool);
    job->resistivity = NULL;
  }
  set_contrast(job, k);
  if (job->resistivity) airy_relax_exchange(job, AIRY_RELAX_RESISTIVITY, false);
  double unit_k = job->resistivity ? sqrt(k.low) * sqrt(k.high) : k.low;
  double unit_m = grid->spacing_m[0] / level->axis[AIRY_RELAX_X].spacing;
  double material = unit_k * (grid->physics == AIRY_HEAT ? 1 : vacuum_permittivity);
  job->link_unit = material * (level->flat && !grid->cylindrical ? 1 : unit_m);
  level->conductance = 1 / unit_k;
  level->load = unit_m * unit_m / material;

  int64_t any_fixed = false;
  EACH_TILE_ROW(job, reduction(| : any_fixed)) {
    any_fixed |= airy_relax_next_fixed(job->free + airy_relax_tile_place(job, &tile, index), 0,
                                       length) < length;
  }
  airy_comm_max(job->comm, &any_fixed);
  job->any_fixed = any_fixed;
}

double airy_relax_mean(const airy_relax_job *job, const double *values, double *mean_size) {
  airy_exact_sum sums[3] = {0};
  EACH_TILE_ROW(job, ) {
    airy_relax_row row = airy_relax_box_row(&tile, index);
    const double *v = values + airy_relax_tile_place(job, &tile, index);
    double g[AIRY_RELAX_SIDES],
        inner = airy_relax_cell_links_double(job->level, 1, row.y, row.z, g), terms[3] = {0};
    double outer = airy_relax_cell_links_double(job->level, 0, row.y, row.z, g);
    for (int64_t x = 0; x < length; x++) {
      double volume = x && x < length - 1 ? inner : outer;
      terms[0] += volume;
      terms[1] += volume * v[x];
      terms[2] += volume * fabs(v[x]);
    }
    airy_lock(AIRY_LOCK_BRIEF);
    for (int i = 0; i < 3; i++) airy_exact_add(&sums[i], terms[i]);
    airy_unlock(AIRY_LOCK_BRIEF);
  }
  airy_exact_share(job->comm, sums, 3);
  if (mean_size) *mean_size = airy_exact_value(&sums[2]) / airy_exact_value(&sums[0]);
  return airy_exact_value(&sums[1]) / airy_exact_value(&sums[0]);
}

int airy_relax_settle_source(airy_relax_job *job, const char *name, airy_err *err) {
  int rc;
  double size = 0, mean = job->any_fixed ? 0 : airy_relax_mean(job, job->source, &size), most = 0;
  NEED(fabs(mean) <= most_imbalance * size, AIRY_EINPUT,
       "%s: the sources sum to %.3g of their absolute sum, expected 0, as no node is fixed", name,
       mean / size);
  EACH_TILE_ROW(job, reduction(max : most)) {
    int64_t at = airy_relax_tile_place(job, &tile, index);
    double *q = job->source + at;
    EACH_FIXED(job->free + at, length, x) q[x] = 0;
    if (mean)
      for (int64_t x = 0; x < length; x++) q[x] -= mean;
#pragma omp simd reduction(max : most)
    for (int64_t x = 0; x < length; x++) most = fabs(q[x]) > most ? fabs(q[x]) : most;
  }
  job->most_source = share_span(job, 0, most).high;
  airy_relax_exchange(job, AIRY_RELAX_SOURCE, false);
done:
  return rc;
}
