// A batch on a GPU, by the kernels of gpu/kernels/integrate/integrate.cl. The bus is the limit, so
// bitshuffle-LZ4 frames cross it as they are stored. The host's threads decode the others.
#include <omp.h>
#include <string.h>

#include "core/base.h"
#include "integrate/intake.h"
#include "run/card_model.h"

extern const airy_gpu_program airy_integrate_program;

enum { LONG_BIN = 256, SLICES = AIRY_GROUP / AIRY_INTEGRATE_GPU_LANES, LENGTH_BYTES = 4 };

// Small blocks would make a table as large as the data.
enum { LEAST_BLOCK_BYTES = 512 };

enum { STARTS, ENTRIES, DARKS, RESIDENT_BUFFERS };

// The weights stay on the device from run to run.
struct airy_integrate_on_gpu {
  airy_stream *stream;
  airy_buf buf[RESIDENT_BUFFERS];
};

enum { UNPACK_BLOCKS, TRANSPOSE_FRAMES, SUM_BINS, KERNELS };
static const char *const kernel_names[KERNELS] = {"unpack_blocks", "transpose_frames", "sum_bins"};

// Those before ROWS have a pinned twin of their size.
enum { STORED, BLOCKS, FRAMES, CORRUPT, CURVES, SUMS, ROWS, VALUES, VARIANCES, BUFFERS };

typedef struct {
  airy_kernel kernel[KERNELS];
  airy_buf buf[BUFFERS];
  void *pinned[ROWS];
  int64_t bytes[BUFFERS];
  float *decoded; // [frame][values, variances][pixel], pinned once a frame needs it
  airy_integrate_intake intake[AIRY_INTEGRATE_GPU_LANES];
} scratch;

static int64_t most_frames(const airy_integrate_job *job) {
  (void)job;
  return AIRY_INTEGRATE_GPU_LANES;
}

static bool has_variances(const airy_integrate_job *job) {
  return job->model.setup.errors == AIRY_ERRORS_VARIANCE;
}

static bool may_cross_packed(const airy_integrate_job *job, const airy_frame *frame) {
  return frame->storage == AIRY_STORED_BITSHUFFLE_LZ4 && !frame->fault && !has_variances(job) &&
         !frame->type.big_endian && frame->type.bytes <= 4 && frame->bytes < INT32_MAX &&
         (frame->type.kind != AIRY_FLOAT || frame->type.bytes == 4);
}

static int64_t lanes_for(int64_t frames) {
  int64_t lanes = 1;
  while (lanes < frames) lanes *= 2;
  return lanes;
}

static int64_t decoded_floats(const airy_integrate_job *job) {
  return airy_round_up(job->model.weights.pixels, AIRY_INTEGRATE_LANES);
}

// Of a batch that the host has decoded, in pinned memory.
static int64_t decoded_bytes(const airy_integrate_job *job) {
  return job->batch * (1 + has_variances(job)) * decoded_floats(job) * 4;
}

static void find_resident_sizes(const airy_integrate_weights *weights,
                                int64_t bytes[RESIDENT_BUFFERS]) {
  bytes[STARTS] = (weights->bins + 1) * 8;
  bytes[ENTRIES] = weights->entries * (int64_t)sizeof(airy_integrate_entry);
  bytes[DARKS] = weights->dark ? weights->pixels * 4 : 0;
}

static void find_sizes(const airy_integrate_job *job, int64_t bytes[BUFFERS]) {
  int64_t pixels = job->model.weights.pixels, plane = job->batch * job->model.weights.bins;
  int64_t stored = 0;
  for (const airy_frame *f = job->rows->frame; f < job->rows->frame + job->frames; f++)
    if (may_cross_packed(job, f)) stored = airy_max(stored, f->bytes);
  bytes[STORED] = job->batch * stored;
  bytes[BLOCKS] = stored ? job->batch * (pixels * 4 / LEAST_BLOCK_BYTES + 3) * 8 : 0;
  bytes[FRAMES] = job->batch * (int64_t)sizeof(airy_integrate_gpu_frame);
  bytes[CORRUPT] = job->batch * 4;
  bytes[CURVES] = plane * (job->model.setup.errors ? 8 : 4);
  bytes[SUMS] = job->keeps_sums ? plane * 3 * 8 : 0;
  if (job->adds) {
    bytes[CURVES] = 0;
    bytes[SUMS] = plane * (int64_t)sizeof(airy_integrate_row_sums);
  }
  bytes[ROWS] = job->batch * pixels * 4;
  bytes[VALUES] = lanes_for(job->batch) * pixels * 4;
  bytes[VARIANCES] = has_variances(job) ? bytes[VALUES] : 0;
}

// From the counts of tests/integrate/test_integrate_budgets.py. The host sorts the weights once,
// and copies or decodes each frame.
static double estimate_seconds(const airy_integrate_job *job) {
  const double sort_s = 1e-8, copy_s = 1e-10, decode_s = 5e-10; // an entry, a byte and a pixel
  const airy_integrate_setup *setup = &job->model.setup;
  double frames = (double)job->frames, pixels = (double)job->model.weights.pixels,
         entries = (double)job->model.weights.entries, host_s = 0;
  double passes = 1 + (setup->median ? 32 : setup->sigma_clip ? (double)setup->clip_iterations : 0);
  airy_card_work work = {.instructions = frames * (140 * pixels + 60 * passes * entries),
                         .memory_bytes = frames * (12 * pixels + 4 * passes * entries),
                         .launches = 4 * frames / AIRY_INTEGRATE_GPU_LANES};
  for (const airy_frame *f = job->rows->frame; f < job->rows->frame + job->frames; f++) {
    bool packed = may_cross_packed(job, f);
    work.bus_bytes += packed ? (double)f->bytes : 4 * pixels * (1 + has_variances(job));
    host_s += packed ? copy_s * (double)f->bytes : decode_s * pixels;
  }
  if (job->adds) {
    double bytes = frames * (double)job->model.weights.bins * sizeof(airy_integrate_row_sums);
    work.bus_bytes += bytes;
    host_s += copy_s * bytes;
  }
  return sort_s * entries + fmax(airy_card_seconds(work), host_s / AIRY_CORES_PER_CARD);
}

double airy_integrate_gpu_seconds(const airy_integrate_job *job) {
  for (const airy_frame *f = job->rows->frame; f < job->rows->frame + job->frames; f++)
    if (!may_cross_packed(job, f)) return INFINITY;
  return estimate_seconds(job);
}

static void measure(const airy_integrate_job *job, airy_plan *plan) {
  int64_t resident[RESIDENT_BUFFERS], bytes[BUFFERS];
  find_resident_sizes(&job->model.weights, resident);
  find_sizes(job, bytes);
  for (int i = 0; i < RESIDENT_BUFFERS; i++) plan->device_bytes += resident[i];
  for (int i = 0; i < BUFFERS; i++) plan->device_worker_bytes += bytes[i];
  for (int i = 0; i < ROWS; i++) plan->worker_bytes += bytes[i];
  plan->worker_bytes += decoded_bytes(job) + job->batch * job->reader_bytes;
  plan->device_buffer_bytes = decoded_bytes(job);
  airy_plan_note_buffers(plan, resident, RESIDENT_BUFFERS);
  airy_plan_note_buffers(plan, bytes, BUFFERS);
  plan->seconds = estimate_seconds(job);
}

static int start(airy_integrate_job *job, const airy_ctx *ctx, airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_weights *weights = &job->model.weights;
  const void *from[] = {weights->start, weights->entry, weights->dark};
  int64_t bytes[RESIDENT_BUFFERS];
  if (job->on_gpu) goto done;
  find_resident_sizes(weights, bytes);
  ALLOC(&job->pool, job->on_gpu, 1);
  TRY(airy_stream_create(ctx->device.gpu, &job->on_gpu->stream, err));
  for (int i = 0; i < RESIDENT_BUFFERS; i++) {
    TRY(airy_gpu_alloc(job->on_gpu->stream, bytes[i], &job->on_gpu->buf[i], err));
    TRY(airy_gpu_upload(job->on_gpu->stream, job->on_gpu->buf[i], from[i], bytes[i], err));
  }
  rc = airy_stream_sync(job->on_gpu->stream, err);
done:
  if (rc) airy_integrate_leave_gpu(job);
  return rc;
}

void airy_integrate_leave_gpu(airy_integrate_job *job) {
  if (job->on_gpu) airy_stream_free(job->on_gpu->stream);
  job->on_gpu = NULL;
}

static void clear_intakes(void *self) {
  scratch *s = self;
  for (int lane = 0; lane < AIRY_INTEGRATE_GPU_LANES; lane++)
    airy_integrate_intake_clear(&s->intake[lane]);
}

static int equip(const airy_integrate_job *job, airy_worker *worker, void **out, airy_err *err) {
  int rc;
  scratch *s;
  ALLOC(&worker->pool, s, 1);
  find_sizes(job, s->bytes);
  for (int i = 0; i < KERNELS; i++)
    TRY(airy_gpu_kernel(worker->stream, &airy_integrate_program, AIRY_DOUBLE, kernel_names[i],
                        &s->kernel[i], err));
  for (int i = 0; i < BUFFERS; i++) {
    TRY(airy_gpu_alloc(worker->stream, s->bytes[i], &s->buf[i], err));
    if (i < ROWS) TRY(airy_gpu_pin(worker->stream, s->bytes[i], &s->pinned[i], err));
  }
  *out = s;
done:
  return rc;
}

// One frame's part of a buffer.
static int64_t share_of(const airy_integrate_piece *p, int buffer) {
  return ((const scratch *)p->scratch)->bytes[buffer] / p->job->batch;
}

static airy_integrate_gpu_frame *gpu_frame(const airy_integrate_piece *p, int lane) {
  return (airy_integrate_gpu_frame *)((scratch *)p->scratch)->pinned[FRAMES] + lane;
}

static float *decoded(const airy_integrate_piece *p, int lane, int kind) {
  const scratch *s = p->scratch;
  return s->decoded + (lane * (1 + has_variances(p->job)) + kind) * decoded_floats(p->job);
}

// Reads a frame as it is stored and finds its blocks, which the kernel can then trust to lie there.
static int find_blocks(const airy_integrate_piece *p, int lane, airy_err *err) {
  int rc;
  scratch *s = p->scratch;
  airy_integrate_gpu_frame *frame = gpu_frame(p, lane);
  int64_t first = lane * share_of(p, STORED), at = 0, bytes, pixels = p->job->model.weights.pixels;
  int64_t *starts = (int64_t *)s->pinned[BLOCKS] + lane * share_of(p, BLOCKS) / 8;
  uint8_t *stored = (uint8_t *)s->pinned[STORED] + first;
  TRY(airy_frame_read_blocks(s->intake[lane].reader, stored, &bytes, err));
  int64_t blocks = airy_div_up(pixels - pixels % 8, frame->block_values), found = 0;
  for (; found < blocks && at + LENGTH_BYTES <= bytes; found++) {
    starts[found] = first + at;
    at += LENGTH_BYTES + airy_big_endian(stored + at, LENGTH_BYTES);
  }
  if (found < blocks || bytes - at != pixels % 8 * frame->value_bytes)
    return airy_integrate_reject(p, lane, AIRY_FRAME_CORRUPT, err);
  starts[blocks] = first + at;
  frame->blocks = blocks + 1;
done:
  return rc;
}

// Starts each frame's reader, and settles whether the device or the host will decode it.
static int start_frames(const airy_integrate_piece *p, airy_err *err) {
  int rc = AIRY_OK;
  scratch *s = p->scratch;
  for (int lane = 0; lane < p->batch.frames; lane++) {
    const airy_frame *frame = &p->frame[AIRY_INTEGRATE_VALUES][lane];
    TRY(airy_integrate_intake_start(&s->intake[lane], p, lane, err));
    int64_t block_bytes = s->intake[lane].reader->block_bytes;
    bool packed = may_cross_packed(p->job, frame) && block_bytes >= LEAST_BLOCK_BYTES &&
                  block_bytes <= AIRY_INTEGRATE_GPU_BLOCK_BYTES;
    *gpu_frame(p, lane) =
        (airy_integrate_gpu_frame){.valid = s->intake[lane].valid[AIRY_INTEGRATE_VALUES],
                                   .divisor = airy_integrate_intake_divisor(p, lane),
                                   .blocks = 0,
                                   .block_values = packed ? block_bytes / frame->type.bytes : 0,
                                   .value_bytes = frame->type.bytes,
                                   .is_signed = frame->type.kind == AIRY_SIGNED,
                                   .is_float = frame->type.kind == AIRY_FLOAT};
    if (!packed && !s->decoded)
      TRY(airy_gpu_pin(p->worker->stream, decoded_bytes(p->job), (void **)&s->decoded, err));
  }
done:
  return rc;
}

static int read_frame(const airy_integrate_piece *p, int lane, airy_err *err) {
  scratch *s = p->scratch;
  if (p->batch.fault[lane]) return AIRY_OK;
  if (gpu_frame(p, lane)->block_values) return find_blocks(p, lane, err);
  return airy_integrate_intake_read_all(
      &s->intake[lane], decoded(p, lane, AIRY_INTEGRATE_VALUES),
      has_variances(p->job) ? decoded(p, lane, AIRY_INTEGRATE_VARIANCES) : NULL, err);
}

// The two workers of a device share the rank's threads.
static int read_frames(const airy_integrate_piece *p, airy_err *err) {
  int rc[AIRY_INTEGRATE_GPU_LANES];
  airy_err errors[AIRY_INTEGRATE_GPU_LANES];
  omp_set_max_active_levels(omp_get_active_level() + 1);
#pragma omp parallel for schedule(dynamic) \
    num_threads(airy_clamp((p->job->threads + 1) / 2, 1, p->batch.frames))
  for (int lane = 0; lane < p->batch.frames; lane++) rc[lane] = read_frame(p, lane, &errors[lane]);
  for (int lane = 0; lane < p->batch.frames; lane++)
    if (rc[lane]) return FAILURE(rc[lane], "%s", errors[lane].text);
  return AIRY_OK;
}

#define OWN(which) AIRY_BUF(s->buf[which])
#define RESIDENT(which) AIRY_BUF(p->job->on_gpu->buf[which])
#define LAUNCH(which, grid, ...) \
  airy_gpu_launch(p->worker->stream, &s->kernel[which], grid, AIRY_ARGS(__VA_ARGS__), err)

static int upload_share(const airy_integrate_piece *p, int buffer, int lane, int64_t bytes,
                        airy_err *err) {
  const scratch *s = p->scratch;
  int64_t at = lane * share_of(p, buffer);
  return airy_gpu_upload(p->worker->stream, airy_buf_at(s->buf[buffer], at),
                         (const char *)s->pinned[buffer] + at, bytes, err);
}

// Fills ROWS with the values, or with the variances.
static int send_frames(const airy_integrate_piece *p, int kind, airy_err *err) {
  int rc = AIRY_OK;
  scratch *s = p->scratch;
  int64_t pixels = p->job->model.weights.pixels, blocks = 0;
  for (int lane = 0; lane < p->batch.frames; lane++) {
    const airy_integrate_gpu_frame *frame = gpu_frame(p, lane);
    blocks = airy_max(blocks, frame->blocks);
    if (frame->blocks) {
      TRY(upload_share(p, STORED, lane, p->frame[AIRY_INTEGRATE_VALUES][lane].bytes, err));
      TRY(upload_share(p, BLOCKS, lane, frame->blocks * 8, err));
    } else if (!p->batch.fault[lane]) {
      TRY(airy_gpu_upload(p->worker->stream, airy_buf_at(s->buf[ROWS], lane * pixels * 4),
                          decoded(p, lane, kind), pixels * 4, err));
    }
  }
  size_t group =
      (size_t)airy_min(AIRY_INTEGRATE_GPU_BLOCK_ITEMS, (int64_t)s->kernel[UNPACK_BLOCKS].group);
  airy_grid grid = {{blocks * group, p->batch.frames, 1}, {group, 1, 1}};
  if (blocks)
    TRY(LAUNCH(UNPACK_BLOCKS, grid, OWN(STORED), OWN(BLOCKS), AIRY_INDEX(share_of(p, BLOCKS) / 8),
               OWN(FRAMES), AIRY_INDEX(pixels), OWN(ROWS), OWN(CORRUPT)));
done:
  return rc ? rc : airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_DECODE, err);
}

// The slices, and so the bits, do not depend on the batch.
static airy_integrate_gpu_task task_of(const airy_integrate_piece *p) {
  const airy_integrate_setup *setup = &p->job->model.setup;
  const airy_integrate_weights *weights = &p->job->model.weights;
  int64_t group = (int64_t)((const scratch *)p->scratch)->kernel[SUM_BINS].group;
  bool sliced = weights->entries / weights->bins >= LONG_BIN;
  return (airy_integrate_gpu_task){
      .bins = weights->bins,
      .frames = p->batch.frames,
      .lanes = lanes_for(p->batch.frames),
      .slices = sliced ? airy_clamp(group / AIRY_INTEGRATE_GPU_LANES, 1, SLICES) : 1,
      .has_dark = weights->dark != NULL,
      .poisson = airy_integrate_counts_photons(&p->job->model),
      .azimuthal = setup->errors == AIRY_ERRORS_AZIMUTHAL,
      .has_variance = has_variances(p->job),
      .clip_iterations = setup->sigma_clip ? setup->clip_iterations : 0,
      .median = setup->median,
      .keeps_sums = p->job->keeps_sums,
      .counts = setup->errors == AIRY_ERRORS_COUNTS,
      .adds = p->job->adds,
      .sigma_clip = setup->sigma_clip,
      .empty = setup->empty};
}

static void add_up(const airy_integrate_piece *p) {
  const airy_integrate_row_sums *sums = ((const scratch *)p->scratch)->pinned[SUMS];
  int64_t bins = p->job->model.weights.bins;
  for (int lane = 0; lane < p->batch.frames; lane++, sums += bins)
    if (!p->batch.fault[lane])
      for (int64_t bin = 0; bin < bins; bin++)
        airy_integrate_add_sums(&p->row_sums[lane][bin], sums[bin]);
}

static int fetch_results(const airy_integrate_piece *p, airy_err *err) {
  int rc;
  const scratch *s = p->scratch;
  const airy_integrate_batch_results *batch = &p->batch;
  for (int i = CORRUPT; i <= SUMS; i++)
    TRY(airy_gpu_download(p->worker->stream, s->pinned[i], s->buf[i],
                          batch->frames * share_of(p, i), err));
  TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_FINISH, err));
  TRY(airy_stream_sync(p->worker->stream, err));
  if (batch->results.intensity)
    memcpy(batch->results.intensity, s->pinned[CURVES], batch->frames * share_of(p, CURVES));
  if (batch->results.sum_signal)
    memcpy(batch->results.sum_signal, s->pinned[SUMS], batch->frames * share_of(p, SUMS));
  for (int lane = 0; lane < batch->frames; lane++)
    if (((const int32_t *)s->pinned[CORRUPT])[lane])
      TRY(airy_integrate_reject(p, lane, AIRY_FRAME_CORRUPT, err));
  if (p->job->adds) add_up(p);
done:
  return rc;
}

static int run(const airy_integrate_piece *p, airy_err *err) {
  int rc;
  scratch *s = p->scratch;
  int64_t pixels = p->job->model.weights.pixels;
  airy_integrate_gpu_task task = task_of(p);
  TRY(start_frames(p, err));
  TRY(read_frames(p, err));
  if (airy_worker_abandoned(p->worker)) goto done;
  TRY(upload_share(p, FRAMES, 0, s->bytes[FRAMES], err));
  TRY(airy_gpu_zero(p->worker->stream, s->buf[CORRUPT], s->bytes[CORRUPT], err));
  size_t group =
      (size_t)airy_min(AIRY_INTEGRATE_GPU_STRIP, (int64_t)s->kernel[TRANSPOSE_FRAMES].group);
  airy_grid strips = {{airy_div_up(pixels, AIRY_INTEGRATE_GPU_STRIP) * group, 1, 1}, {group, 1, 1}};
  for (int kind = AIRY_INTEGRATE_VALUES; kind <= has_variances(p->job); kind++) {
    TRY(send_frames(p, kind, err));
    TRY(LAUNCH(TRANSPOSE_FRAMES, strips, OWN(ROWS), AIRY_INDEX(pixels), AIRY_INDEX(task.frames),
               AIRY_INDEX(__builtin_ctzll(task.lanes)), OWN(VALUES + kind)));
    TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_TRANSPOSE, err));
  }
  airy_grid bins = {.items = {task.bins * task.slices * task.lanes, 1, 1}};
  TRY(LAUNCH(SUM_BINS, bins, RESIDENT(STARTS), RESIDENT(ENTRIES), RESIDENT(DARKS), OWN(VALUES),
             OWN(VARIANCES), OWN(FRAMES), AIRY_VALUE(task), OWN(CURVES), OWN(SUMS)));
  TRY(airy_worker_lap(p->worker, AIRY_INTEGRATE_STAGE_PRODUCT, err));
  rc = fetch_results(p, err);
done:
  return rc;
}

const airy_integrate_device airy_integrate_gpu = {.most_frames = most_frames,
                                                  .measure = measure,
                                                  .start = start,
                                                  .equip = equip,
                                                  .release = clear_intakes,
                                                  .run = run};
