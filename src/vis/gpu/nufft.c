// The NUFFT path's steps on a GPU: the kernels of sort.cl and nufft.cl, and the library's FFT.
#include "vis/gpu/gpu.h"

enum {
  BUSY_TILES = 8192, // that fill a card, though a type 3 leaves most of them empty
  LEAST_SPLIT = 256, // sources for each tile
  TILE_CELLS = AIRY_VIS_NUFFT_TILE * AIRY_VIS_NUFFT_TILE
};

_Static_assert(sizeof(airy_vis_nufft_grid) + sizeof(airy_vis_nufft_pass) +
                       sizeof(airy_vis_nufft_sweep) + 7 * sizeof(int64_t) <=
                   1024,
               "the arguments of read_modes fit what OpenCL promises");

// Every pass transforms this many, so that it needs no plan of its own.
static int64_t lanes_of(const airy_vis_job *job, const airy_vis_nufft_grid *grid) {
  return airy_vis_nufft_cell_reals(grid->layers * job->nufft.most_rows);
}

static int64_t tiles_of(const airy_vis_nufft_grid *grid) {
  return airy_times(grid->axis[0].size, grid->axis[1].size) / TILE_CELLS;
}

static int64_t bins_of(const airy_vis_nufft_grid *grid) {
  return airy_times(grid->axis[0].size / AIRY_VIS_NUFFT_BIN,
                    grid->axis[1].size / AIRY_VIS_NUFFT_BIN);
}

static int64_t plane_reals(const airy_vis_nufft_grid *grid) {
  return airy_times(grid->axis[0].size + 2, grid->axis[1].size);
}

static int64_t splits_of(int64_t tiles, int64_t sources) {
  return airy_max(airy_min(BUSY_TILES, sources / LEAST_SPLIT) / tiles, 1);
}

void airy_vis_nufft_gpu_sizes(const airy_vis_job *job, int64_t sorting_group,
                              int64_t bytes[BUFFERS]) {
  airy_vis_nufft_grid top = airy_vis_nufft_grid_for(&job->nufft, &job->nufft.widest);
  int64_t batch = batch_sources(job);
  int64_t split_reals = splits_of(1, batch) * AIRY_VIS_NUFFT_TILE * (AIRY_VIS_NUFFT_TILE + 2);
  bytes[KEPT_ROWS] = batch * job->nufft.most_rows * 8;
  bytes[POSITION] = batch * 2 * 8;
  bytes[ENTRIES] = bytes[SPARE_ENTRIES] = batch * 8;
  bytes[DIGIT_TOTALS] = INT64_C(4) * AIRY_VIS_NUFFT_RADIX;
  bytes[DIGIT_COUNTS] = airy_div_up(batch, sorting_group) * bytes[DIGIT_TOTALS];
  bytes[STARTS] = airy_times(bins_of(&top) + 1, 4);
  bytes[CELLS] = airy_times(airy_max(plane_reals(&top), split_reals), lanes_of(job, &top) * 8);
}

static int sort_by_digit(const airy_vis_piece *p, int64_t shift, airy_err *err) {
  int rc;
  scratch *s = scratch_of(p);
  int64_t group = sorting_group_of(s);
  airy_grid grid = {.items = {s->risen, 1, 1}, .group = {group}};
  TRY(LAUNCH(COUNT_DIGITS, grid, AIRY_VALUE(s->risen), AIRY_VALUE(shift), OWN(ENTRIES),
             OWN(DIGIT_COUNTS), OWN(RANKS)));
  TRY(LAUNCH(SUM_COUNTS, grid_of(AIRY_VIS_NUFFT_RADIX * (int64_t)s->kernel[SUM_COUNTS].group, 1),
             AIRY_INDEX(airy_div_up(s->risen, group)), OWN(DIGIT_COUNTS), OWN(DIGIT_TOTALS)));
  TRY(LAUNCH(MOVE_ENTRIES, grid, AIRY_VALUE(s->risen), AIRY_VALUE(shift), OWN(ENTRIES),
             OWN(DIGIT_COUNTS), OWN(DIGIT_TOTALS), OWN(RANKS), OWN(SPARE_ENTRIES)));
  airy_buf sorted = s->buf[SPARE_ENTRIES];
  s->buf[SPARE_ENTRIES] = s->buf[ENTRIES];
  s->buf[ENTRIES] = sorted;
done:
  return rc;
}

int airy_vis_nufft_gpu_lay_grid(airy_vis_piece *p, airy_err *err) {
  int rc;
  int64_t risen = scratch_of(p)->risen, bins = bins_of(&p->grid);
  TRY(LAUNCH(FIND_BINS, grid_of(risen, 1), AIRY_VALUE(p->grid), AIRY_VALUE(risen),
             AIRY_INDEX(batch_sources(p->job)), OWN(BATCH), OWN(POSITION), OWN(ENTRIES)));
  for (int64_t sorted = 1; sorted < bins; sorted *= AIRY_VIS_NUFFT_RADIX)
    TRY(sort_by_digit(p, 32 + __builtin_ctzll(sorted), err));
  rc = LAUNCH(FIND_STARTS, grid_of(bins + 1, 1), AIRY_VALUE(bins), AIRY_VALUE(risen), OWN(ENTRIES),
              OWN(STARTS));
done:
  return rc;
}

int airy_vis_nufft_gpu_keep_rows(airy_vis_piece *p, airy_err *err) {
  const airy_vis_fields *f = &p->group->fields;
  airy_vis_kernel_block block = {.batch_stride = batch_sources(p->job),
                                 .count = scratch_of(p)->risen};
  airy_vis_gpu_sample sample = airy_vis_gpu_sample_of(p);
  airy_vis_gpu_pairing pairing = airy_vis_pairing_of(p->group);
  int64_t parts = 0;
  for (int i = 0; i < f->rows; i++)
    parts |= (f->row[i].product | f->row[i].imaginary << 2) << 3 * i;
  return LAUNCH(KEEP_ROWS, grid_of(block.count, 1), SKY_AND_BEAMS(block, sample),
                AIRY_VALUE(pairing), AIRY_INDEX(f->rows), AIRY_VALUE(parts), OWN(KEPT_ROWS));
}

int airy_vis_nufft_gpu_spread(airy_vis_piece *p, airy_err *err) {
  int64_t risen = scratch_of(p)->risen, tiles = tiles_of(&p->grid);
  int64_t splits = splits_of(tiles, risen), lanes = lanes_of(p->job, &p->grid);
  int64_t reals = lanes * plane_reals(&p->grid);
  airy_grid grid = grid_of(tiles * AIRY_VIS_NUFFT_TILE_ITEMS, splits);
  grid.group[0] =
      airy_min((int64_t)scratch_of(p)->kernel[SPREAD_TILES].group, AIRY_VIS_NUFFT_TILE_ITEMS);
  int rc = LAUNCH(SPREAD_TILES, grid, AIRY_VALUE(p->grid), AIRY_VALUE(p->pass),
                  RESIDENT(AIRY_VIS_ON_TAPS), OWN(STARTS), OWN(ENTRIES), OWN(POSITION),
                  AIRY_INDEX(batch_sources(p->job)), OWN(BATCH), AIRY_INDEX(p->group->fields.rows),
                  OWN(KEPT_ROWS), AIRY_VALUE(lanes), OWN(CELLS));
  if (rc || splits == 1) return rc;
  return LAUNCH(ADD_SPLITS, grid_of(reals, 1), AIRY_VALUE(reals), AIRY_VALUE(splits), OWN(CELLS));
}

int airy_vis_nufft_gpu_transform(airy_vis_piece *p, airy_err *err) {
  const scratch *s = scratch_of(p);
  const airy_vis_group *g = p->group;
  airy_fft_shape shape = {.rank = 2,
                          .size = {p->grid.axis[1].size, p->grid.axis[0].size},
                          .batch = lanes_of(p->job, &p->grid),
                          .precision = AIRY_DOUBLE,
                          .real = true};
  int rc = airy_fft_run(s->fft, &shape, false, s->buf[CELLS], err);
  return rc ? rc
            : LAUNCH(READ_MODES, grid_of(g->terms, 1), AIRY_VALUE(p->grid), AIRY_VALUE(p->pass),
                     AIRY_VALUE(p->sweep), RESIDENT(AIRY_VIS_ON_TAPS), AIRY_VALUE(g->first_term),
                     AIRY_VALUE(g->terms), RESIDENT(AIRY_VIS_ON_FOOTPRINT), OWN(CELLS),
                     AIRY_INDEX(g->sums / 2), OWN(SUMS));
}
