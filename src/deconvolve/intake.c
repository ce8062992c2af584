// Reads volumes on a rank's threads, for their means and into a solver.
#include "core/parallel.h"
#include "deconvolve/job.h"
#include "io/array/element.h"
#include "num/exact_sum.h"

enum { BAND_VOXELS = 1 << 15 };

// Whole rows, and whole pieces of what the file has packed.
static void size_band(const airy_stack *stack, int64_t *band) {
  const int64_t *size = stack->form.size;
  int64_t rows =
      airy_round_up(airy_div_up(BAND_VOXELS, size[AXIS_X]), airy_max(stack->grain[AXIS_Y], 1));
  band[AXIS_Z] = airy_clamp(stack->grain[AXIS_Z], 1, size[AXIS_Z]);
  band[AXIS_Y] = airy_min(rows, size[AXIS_Y]);
  band[AXIS_X] = size[AXIS_X];
}

int64_t airy_deconvolve_reading_bytes(const airy_stack *stack) {
  int64_t band[3];
  size_band(stack, band);
  return airy_round_up(8 * band[AXIS_X] + airy_voxels(band) * airy_sample_bytes(stack->form.type),
                       64);
}

typedef struct {
  const airy_stack *stack;
  int64_t volume;
  airy_box box;
  const airy_deconvolve_solver *solver; // gets the rows, or else `sum` does
  airy_exact_sum sum;
} reading;

// In an order that is the same on any processor, and that vectorises.
static double sum_positive(const double *row, int64_t count) {
  enum { PARTS = 8 };
  double part[PARTS] = {0}, sum = 0;
  int64_t x = 0;
  for (; x + PARTS <= count; x += PARTS)
    for (int i = 0; i < PARTS; i++) part[i] += row[x + i] > 0 ? row[x + i] : 0;
  for (; x < count; x++) sum += row[x] > 0 ? row[x] : 0;
  for (int i = 0; i < PARTS; i++) sum += part[i];
  return sum;
}

static void take_band(const reading *r, const airy_view *view, double *row, airy_exact_sum *sum) {
  const int64_t count = view->box.size[AXIS_X];
  const double scale = r->solver ? 1 / r->solver->mean : 1;
  AIRY_EACH_ROW(view->box, z, y) {
    airy_elements_to_doubles(airy_sample_element(view->type), airy_view_row(view, z, y), count,
                             row);
    if (!r->solver) {
      airy_exact_add(sum, sum_positive(row, count));
      continue;
    }
    for (int64_t x = 0; x < count; x++) row[x] = row[x] > 0 ? row[x] * scale : 0;
    airy_deconvolve_sheets_put(&r->solver->y, z - r->box.at[AXIS_Z], y - r->box.at[AXIS_Y], row);
  }
}

typedef struct {
  airy_stack_reader reader;
  airy_exact_sum sum;
  double *room; // for a row of doubles, and then a band
} band_reader;

typedef struct {
  const reading *reading;
  airy_box part, aligned; // the second starts where a band of the whole volume does
  int64_t band[3];
  band_reader *readers; // [thread]
} band_loop;

static int read_band(void *self, int64_t index, int thread, airy_err *err) {
  const band_loop *loop = self;
  const reading *r = loop->reading;
  band_reader *own = &loop->readers[thread];
  airy_box box = airy_tiles_box(loop->aligned.size, loop->band, index);
  airy_view view;
  for (int a = 0; a < 3; a++) {
    int64_t first = loop->aligned.at[a] + box.at[a];
    box.at[a] = airy_max(first, loop->part.at[a]);
    box.size[a] -= box.at[a] - first;
  }
  int rc = airy_stack_read(&own->reader, r->stack, r->volume, box, own->room + loop->band[AXIS_X],
                           &view, err);
  if (!rc) take_band(r, &view, own->room, &own->sum);
  return rc;
}

static int read_part(reading *r, airy_box part, int threads, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  band_loop loop = {.reading = r, .part = part, .aligned = part};
  size_band(r->stack, loop.band);
  for (int a = 0; a < 2; a++) {
    loop.aligned.at[a] -= part.at[a] % loop.band[a];
    loop.aligned.size[a] += part.at[a] % loop.band[a];
  }
  int64_t bands = airy_voxels(part.size) ? airy_tiles_count(loop.aligned.size, loop.band) : 0;
  threads = (int)airy_clamp(bands, 1, threads);
  ALLOC(&pool, loop.readers, threads);
  for (int i = 0; i < threads; i++)
    ALLOC(&pool, loop.readers[i].room, airy_deconvolve_reading_bytes(r->stack) / 8);
  rc = airy_parallel_for(threads, bands, read_band, &loop, err);
  for (int i = 0; i < threads; i++) {
    airy_stack_reader_close(&loop.readers[i].reader);
    airy_exact_merge(&r->sum, &loop.readers[i].sum);
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_deconvolve_load(const airy_deconvolve_solver *s,
                         const airy_deconvolve_stack_plan *stack_plan, int64_t volume, airy_box box,
                         airy_err *err) {
  reading r = {.stack = &stack_plan->pair->input,
               .volume = airy_pair_source(stack_plan->pair, volume),
               .box = box,
               .solver = s};
  box.at[AXIS_Z] += s->y.first;
  box.size[AXIS_Z] = s->y.planes;
  return read_part(&r, box, s->method.threads, err);
}

int airy_deconvolve_find_mean(const airy_deconvolve_stack_plan *stack_plan, int64_t volume,
                              const airy_comm *comm, int threads, airy_err *err) {
  int rc = AIRY_OK, rank = airy_comm_rank(comm), ranks = airy_comm_size(comm);
  reading r = {.stack = &stack_plan->pair->input,
               .volume = airy_pair_source(stack_plan->pair, volume)};
  const int64_t *size = r.stack->form.size;
  airy_box part = airy_form_box(&r.stack->form);
  if (!isnan(stack_plan->means[volume])) goto done;
  part.at[AXIS_Z] = airy_deconvolve_share(size[AXIS_Z], rank, ranks);
  part.size[AXIS_Z] = airy_deconvolve_share(size[AXIS_Z], rank + 1, ranks) - part.at[AXIS_Z];
  TRY(airy_agree(comm, read_part(&r, part, threads, err), err));
  airy_exact_share(comm, &r.sum, 1);
  double mean = airy_exact_value(&r.sum) / (double)airy_voxels(size);
  NEED(mean < 0x1p128, AIRY_EINPUT, "%s has values too large for the output's float32",
       stack_plan->pair->name);
  stack_plan->means[volume] = mean > 1e-200 ? mean : 0; // no float32 would show less
done:
  return rc;
}

// Ranks take whole volumes if there are enough.
static int find_stack_means(const airy_deconvolve_job *job,
                            const airy_deconvolve_stack_plan *stack_plan, airy_err *err) {
  const airy_comm *comm = job->ctx->comm;
  int rc = AIRY_OK, ranks = airy_comm_size(comm);
  int64_t volumes = stack_plan->pair->output.times * stack_plan->pair->output.channels;
  bool apart = volumes >= ranks;
  for (int64_t volume = 0; !rc && volume < volumes; volume++)
    if (apart && volume % ranks != airy_comm_rank(comm))
      stack_plan->means[volume] = 0;
    else
      rc = airy_deconvolve_find_mean(stack_plan, volume, apart ? airy_comm_alone() : comm,
                                     job->ctx->settings.threads, err);
  rc = airy_agree(comm, rc, err);
  if (!rc && apart) airy_comm_sum(comm, stack_plan->means, (int)volumes);
  return rc;
}

int airy_deconvolve_find_means(const airy_deconvolve_job *job, bool floats, airy_err *err) {
  int rc = AIRY_OK;
  for (const airy_deconvolve_stack_plan *stack_plan = job->stack_plans;
       !rc && stack_plan < job->stack_plans + job->series.count; stack_plan++)
    if (floats ? stack_plan->pair->input.form.type >= AIRY_F32 : stack_plan->tiles > 1)
      rc = find_stack_means(job, stack_plan, err);
  return rc;
}
