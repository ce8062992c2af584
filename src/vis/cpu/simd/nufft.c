// Spreading, transforming and reading a pass on the CPU. Compiled once for each level.
#include "vis/cpu/nufft.h"
#include "num/kaiser.h"

typedef AIRY_VECTOR(double) lanes;
typedef AIRY_PAIR(double) pair; // re, im
enum {
  LANES = AIRY_VECTOR_BYTES / sizeof(double),
  RUN = AIRY_VIS_PAD, // points whose windows are found together
  MARGIN = LANES      // of zero taps, so that a window may be shifted to a vector's boundary
};

typedef union {
  double at[RUN];
  lanes part[RUN / LANES];
} run;

typedef struct {
  run tap[MARGIN + AIRY_KAISER_WIDEST + 2 * MARGIN];
  int32_t first[RUN];
} windows;

AIRY_INLINE void find_windows(const airy_kaiser_taps *taps, int64_t width, const run *x,
                              windows *out) {
  run t, square;
  for (int i = 0; i < RUN; i++) {
    out->first[i] = (int32_t)airy_kaiser_first(width, x->at[i]);
    t.at[i] = airy_kaiser_offset(width, x->at[i]);
    square.at[i] = t.at[i] * t.at[i];
  }
  for (int64_t j = 0; 2 * j < width; j++) {
    run even = {0}, odd = {0};
    for (int64_t k = taps->terms - 1; k >= 0; k--) {
      AIRY_UNROLL
      for (int v = 0; v < RUN / LANES; v++) {
        even.part[v] = even.part[v] * square.part[v] + taps->even[j][k];
        odd.part[v] = odd.part[v] * square.part[v] + taps->odd[j][k];
      }
    }
    AIRY_UNROLL
    for (int v = 0; v < RUN / LANES; v++) {
      out->tap[MARGIN + j].part[v] = even.part[v] + t.part[v] * odd.part[v];
      out->tap[MARGIN + width - 1 - j].part[v] = even.part[v] - t.part[v] * odd.part[v];
    }
  }
}

// The Lagrange polynomial of a Chebyshev node a is (2 sum of T_m(a) T_m(x) - 1) / layers.
static void weigh_layer(const airy_vis_nufft_grid *grid, double node, const airy_vis_block *b,
                        double *weight) {
  int count = airy_vis_padded(b);
  int64_t layers = grid->layers;
  const airy_vis_nufft_depth_axis depth = grid->depth;
  airy_vis_row twice, before, now;
  double a = 2 * node - 1, node_before = 1, node_now = a, share = 1 / (double)layers;
  for (int i = 0; i < count; i++) {
    weight[i] = share;
    before[i] = 1;
    now[i] =
        2 * airy_vis_nufft_depth(depth, airy_vis_xyz_of(b->enu[0][i], b->enu[1][i], b->enu[2][i])) -
        1;
    twice[i] = 2 * now[i];
  }
  for (int64_t m = 1; m < layers; m++) {
    for (int i = 0; i < count; i++) {
      weight[i] += 2 * share * node_now * now[i];
      double next = twice[i] * now[i] - before[i];
      before[i] = now[i];
      now[i] = next;
    }
    double next = 2 * a * node_now - node_before;
    node_before = node_now;
    node_now = next;
  }
}

// Every access is a whole, aligned vector, which holds several cells or part of one.
AIRY_INLINE void add_patches(const windows *across, const windows *down, int width,
                             const airy_vis_row *values, int first, int count, const int reals,
                             double *cells, int64_t stride) {
  const int parts = reals > LANES ? reals / LANES : 1, group = reals > LANES ? 1 : LANES / reals;
  int steps = (width + 2 * group - 2) / group;
  for (int i = 0; i < count; i++) {
    int shift = across->first[i] & (group - 1);
    double *corner = cells + down->first[i] * stride + (int64_t)(across->first[i] - shift) * reals;
    AIRY_UNROLL
    for (int part = 0; part < parts; part++) {
      lanes own = {0};
      AIRY_UNROLL
      for (int l = 0; l < LANES; l++) own[l] = values[(part * LANES + l) % reals][first + i];
      for (int step = 0; step < steps; step++) {
        lanes line = {0};
        AIRY_UNROLL
        for (int cell = 0; cell < group; cell++) {
          lanes mask = {0};
          AIRY_UNROLL
          for (int l = 0; l < LANES; l++) mask[l] = l / reals == cell;
          line += across->tap[MARGIN + step * group + cell - shift].at[i] * (mask * own);
        }
        double *at = corner + (int64_t)(step * parts + part) * LANES;
        for (int y = 0; y < width; y++, at += stride)
          *(lanes *)at += down->tap[MARGIN + y].at[i] * line;
      }
    }
  }
}

static void spread(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_pass *pass,
                   const airy_vis_block *b, const airy_vis_row *rows, airy_vis_nufft_work *work) {
  const airy_vis_nufft_grid *grid = &work->grid;
  int reals = airy_vis_nufft_cell_reals(pass->lanes), width = (int)grid->spreading.width;
  int64_t stride = airy_vis_nufft_line_stride(grid, reals);
  int padded = airy_vis_padded(b);
  airy_vis_row values[AIRY_VIS_NUFFT_LANES], weight;
  for (int lane = 0; lane < reals; lane++) {
    bool used = lane < pass->lanes;
    if (used && (!lane || pass->up[lane] != pass->up[lane - 1]))
      weigh_layer(grid, pass->up[lane], b, weight);
    for (int i = 0; i < padded; i++) values[lane][i] = used * weight[i] * rows[pass->row[lane]][i];
  }
  windows found[2];
  memset(found[0].tap, 0, sizeof found[0].tap);
  for (int first = 0; first < b->count; first += RUN) {
    for (int k = 0; k < 2; k++) {
      const airy_vis_nufft_axis axis = grid->axis[k];
      run x;
      for (int i = 0; i < RUN; i++)
        x.at[i] =
            (double)axis.origin + airy_vis_nufft_cell(axis, b->enu[0][first + i],
                                                      b->enu[1][first + i], b->enu[2][first + i]);
      find_windows(nufft->taps, width, &x, &found[k]);
    }
    int count = (int)airy_min(RUN, b->count - first);
    const airy_vis_row *all = (const airy_vis_row *)values;
    if (reals == 1)
      add_patches(&found[0], &found[1], width, all, first, count, 1, work->cells, stride);
    else if (reals == 2)
      add_patches(&found[0], &found[1], width, all, first, count, 2, work->cells, stride);
    else
      add_patches(&found[0], &found[1], width, all, first, count, 4, work->cells, stride);
  }
}

typedef struct {
  const airy_vis_nufft_pass *pass;
  const airy_vis_nufft_grid *grid;
  airy_vis_nufft_work *work;
  int reals;
  int64_t stride, ring_stride; // in doubles
} plane;

static int run_ffts(const plane *p, int axis, airy_err *err) {
  airy_fft_shape shape = {.rank = 1,
                          .size = {p->grid->axis[axis].size},
                          .batch = p->pass->lanes,
                          .precision = AIRY_DOUBLE,
                          .real = false};
  return airy_fft_run_apart(p->work->fft, &shape, true, p->work->from, p->work->to, err);
}

static int64_t wrapped(int64_t mode, int64_t size) {
  return mode >= 0 && mode < size    ? mode
         : mode < 0 && mode >= -size ? mode + size
                                     : (mode % size + size) % size;
}

// Two real lines go through one complex FFT, and are told apart by their symmetry.
static int transform_lines(const plane *p, double *one, airy_err *err) {
  const airy_vis_nufft_work *work = p->work;
  int64_t size = p->grid->axis[0].size, cells = p->grid->axis[0].cells, reals = p->reals;
  int64_t columns = airy_vis_nufft_columns(p->grid), lead = p->grid->reading.width;
  double *two = one + p->stride;
  const int32_t *place = work->place[0];
  const double *correction = work->correction[0];
  memset(work->from, 0, p->pass->lanes * size * sizeof(pair));
  for (int64_t lane = 0; lane < p->pass->lanes; lane++) {
    pair *from = (pair *)work->from + lane * size;
    for (int64_t x = 0; x < cells; x++)
      from[place[x]] += correction[x] * (pair){one[x * reals + lane], two[x * reals + lane]};
  }
  int rc = run_ffts(p, 0, err);
  for (int64_t lane = 0; lane < p->pass->lanes; lane++) {
    const pair *to = (const pair *)work->to + lane * size;
    for (int64_t c = 0; c < columns; c++) {
      pair own = to[wrapped(c - lead, size)], mirror = to[wrapped(lead - c, size)];
      pair sum = 0.5 * (own + mirror), difference = 0.5 * (own - mirror);
      ((pair *)one)[c * reals + lane] = (pair){sum[0], difference[1]};
      ((pair *)two)[c * reals + lane] = (pair){sum[1], -difference[0]};
    }
  }
  return rc;
}

static int transform_column(const plane *p, int64_t column, airy_err *err) {
  const airy_vis_nufft_work *work = p->work;
  const airy_vis_nufft_axis axis = p->grid->axis[1];
  int64_t used = p->pass->lanes, reals = p->reals, stride = p->stride / 2;
  const pair *cell = (const pair *)work->cells + column * reals;
  memset(work->from, 0, used * axis.size * sizeof(pair));
  for (int64_t y = 0; y < axis.cells; y++, cell += stride) {
    pair *from = (pair *)work->from + work->place[1][y];
    double correction = work->correction[1][y];
    __builtin_prefetch(cell + AIRY_VIS_NUFFT_LANES, 0, 2);
    for (int64_t lane = 0; lane < used; lane++) from[lane * axis.size] += correction * cell[lane];
  }
  int rc = run_ffts(p, 1, err);
  pair *ring = (pair *)(work->ring + column % p->grid->reading.width * p->ring_stride);
  for (int64_t mode = -axis.reach; mode <= axis.reach; mode++, ring += reals) {
    const pair *to = (const pair *)work->to + wrapped(mode, axis.size);
    for (int64_t lane = 0; lane < used; lane++) ring[lane] = to[lane * axis.size];
  }
  return rc;
}

// What a run of terms needs besides the modes.
typedef struct {
  windows found[2];
  run re[AIRY_VIS_NUFFT_LANES],
      im[AIRY_VIS_NUFFT_LANES]; // a layer's phase, over the window's transform
} readers;

static void prepare_readers(const airy_vis_nufft_plan *nufft, const plane *p,
                            const airy_vis_nufft_reader *own, int count, readers *r) {
  const airy_vis_nufft_grid *grid = p->grid;
  run gain = {0}, turns = {0}, depth_turns = {0}, x = {0};
  for (int i = 0; i < count; i++) {
    gain.at[i] = own[i].at.weight;
    turns.at[i] = own[i].at.turns;
    depth_turns.at[i] = own[i].at.depth_turns;
  }
  for (int k = 0; k < 2; k++) {
    double per_mode = 1 / (double)grid->axis[k].size;
    for (int i = 0; i < count; i++) x.at[i] = own[i].at.mode[k];
#pragma omp simd
    for (int i = 0; i < RUN; i++)
      gain.at[i] *= airy_kaiser_correction(grid->spreading, x.at[i] * per_mode);
    find_windows(nufft->taps + 1, grid->reading.width, &x, &r->found[k]);
  }
  for (int lane = 0; lane < p->pass->lanes; lane++) {
#pragma omp simd
    for (int i = 0; i < RUN; i++) {
      double sine, cosine;
      airy_sincos_turns(depth_turns.at[i] * p->pass->up[lane] + turns.at[i], &sine, &cosine);
      r->re[lane].at[i] = gain.at[i] * cosine;
      r->im[lane].at[i] = gain.at[i] * sine;
    }
  }
}

// A column's modes under the window are one stretch of memory, so columns are summed first.
AIRY_INLINE void read_modes(const plane *p, const readers *r, int i, const int reals, pair *value) {
  typedef AIRY_VECTOR_ALIGNED(double, AIRY_VECTOR_BYTES, 16) loose;
  enum { CHAINS = 4, MOST = AIRY_KAISER_WIDEST * AIRY_VIS_NUFFT_LANES * 2 / LANES };
  int64_t width = p->grid->reading.width, slot = (r->found[0].first[i] + width) % width;
  const double *ring = p->work->ring + (r->found[1].first[i] + p->grid->axis[1].reach) * 2 * reals;
  lanes summed[MOST];
  for (int64_t v = 0; v * LANES < width * 2 * reals; v += CHAINS) {
    lanes sum[CHAINS] = {0};
    for (int64_t c = 0, at = slot; c < width; c++, at = at + 1 < width ? at + 1 : 0) {
      const loose *modes = (const loose *)(ring + at * p->ring_stride) + v;
      AIRY_UNROLL
      for (int k = 0; k < CHAINS; k++) sum[k] += r->found[0].tap[MARGIN + c].at[i] * modes[k];
    }
    AIRY_UNROLL
    for (int k = 0; k < CHAINS; k++) summed[v + k] = sum[k];
  }
  pair total[AIRY_VIS_NUFFT_LANES] = {0};
  for (int64_t y = 0; y < width; y++) {
    AIRY_UNROLL
    for (int lane = 0; lane < reals; lane++)
      total[lane] += r->found[1].tap[MARGIN + y].at[i] * ((const pair *)summed)[y * reals + lane];
  }
  for (int lane = 0; lane < reals; lane++) value[lane] = total[lane];
}

static void add_term(const plane *p, const readers *r, int i, bool mirrored, pair *sums) {
  const airy_vis_nufft_pass *pass = p->pass;
  pair value[AIRY_VIS_NUFFT_LANES], turned[AIRY_VIS_NUFFT_LANES];
  if (p->reals == 1)
    read_modes(p, r, i, 1, value);
  else if (p->reals == 2)
    read_modes(p, r, i, 2, value);
  else
    read_modes(p, r, i, 4, value);
  for (int lane = 0; lane < pass->lanes; lane++) {
    pair z = value[lane] * (pair){1, 1 - 2 * mirrored};
    value[lane] = r->re[lane].at[i] * z + r->im[lane].at[i] * (pair){-z[1], z[0]};
    turned[lane] = (pair){-value[lane][1], value[lane][0]};
  }
  for (int field = 0; field < pass->fields; field++) {
    pair sum = sums[field];
    for (int lane = 0; lane < pass->lanes; lane++)
      sum +=
          pass->as_real[field][lane] * value[lane] + pass->as_imaginary[field][lane] * turned[lane];
    sums[field] = sum;
  }
}

// Terms come in the order of their columns, so each column is transformed only if it is needed,
// and is read while it is in cache.
static int transform(const airy_vis_nufft_plan *nufft, const airy_vis_nufft_pass *pass,
                     const airy_worker *worker, airy_vis_nufft_work *work, double *sums,
                     airy_err *err) {
  int rc = AIRY_OK, reals = airy_vis_nufft_cell_reals(pass->lanes);
  const airy_vis_nufft_grid *grid = &work->grid;
  plane p = {.pass = pass,
             .grid = grid,
             .work = work,
             .reals = reals,
             .stride = airy_vis_nufft_line_stride(grid, reals),
             .ring_stride = airy_vis_nufft_ring_stride(grid, reals)};
  for (int64_t y = 0; y < grid->axis[1].cells; y += 2) {
    if (airy_worker_abandoned(worker)) goto done;
    TRY(transform_lines(&p, work->cells + y * p.stride, err));
  }
  int64_t width = grid->reading.width, next = 0;
  readers r;
  for (int64_t first = 0; first < work->reader_count; first += RUN) {
    if (airy_worker_abandoned(worker)) goto done;
    int count = (int)airy_min(RUN, work->reader_count - first);
    const airy_vis_nufft_reader *own = work->readers + first;
    for (int i = 0; i < count; i++)
      __builtin_prefetch((pair *)sums + own[i].term * pass->fields, 1);
    prepare_readers(nufft, &p, own, count, &r);
    for (int i = 0; i < count; i++) {
      int64_t column = r.found[0].first[i] + width;
      for (next = airy_max(next, column); next < column + width; next++)
        TRY(transform_column(&p, next, err));
      add_term(&p, &r, i, own[i].at.mirrored, (pair *)sums + own[i].term * pass->fields);
    }
  }
done:
  return rc;
}

const airy_vis_nufft_kernels AIRY_AT_LEVEL(airy_vis_nufft) = {.spread = spread,
                                                              .transform = transform};
