// A made-up job for airy bench.
#include <lz4.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "integrate/command/reduction.h"

enum { DISTINCT_FRAMES = 2, BLOCK_BYTES = 8192, INVALID_ONE_IN = 20000 };

static const double pixel_m = 75e-6;

// Rings on a background of a few counts, with noise of about Poisson's size.
static void draw(const airy_frame *frame, uint64_t seed, uint8_t *values) {
  for (int64_t row = 0; row < frame->rows; row++)
    for (int64_t column = 0; column < frame->columns; column++, values += frame->type.bytes) {
      double y = (double)row / (double)frame->rows - 0.5,
             x = (double)column / (double)frame->columns - 0.5;
      double phase = 24 * sqrt(x * x + y * y), off_ring = 40 * (phase - floor(phase) - 0.5);
      double mean = 2 + 60 / (1 + off_ring * off_ring * (1 + phase));
      seed = seed * 6364136223846793005U + 1442695040888963407U;
      double noise = (double)((seed >> 56) + (seed >> 48 & 255) + (seed >> 40 & 255)) / 128 - 3;
      uint32_t count = (uint32_t)fmax(mean + noise * sqrt(mean) + 0.5, 0);
      if ((seed >> 16 & 0xFFFFFF) % INVALID_ONE_IN == 0) count = UINT32_MAX;
      memcpy(values, &count, frame->type.bytes);
    }
}

static uint8_t *put_big_endian(uint8_t *to, int64_t number, int bytes) {
  while (bytes--) *to++ = (uint8_t)(number >> 8 * bytes);
  return to;
}

// As HDF5's filter does. Returns the length.
static int64_t pack(const airy_frame *frame, const uint8_t *values, uint8_t *chunk) {
  int64_t size = frame->type.bytes, left = frame->rows * frame->columns;
  uint8_t *to = put_big_endian(put_big_endian(chunk, left * size, 8), BLOCK_BYTES, 4);
  for (int64_t count; (count = airy_min(left - left % 8, BLOCK_BYTES / size)); left -= count) {
    uint8_t planes[BLOCK_BYTES] = {0};
    for (int64_t i = 0; i < count; i++)
      for (int64_t b = 0; b < size; b++, values++)
        for (unsigned bits = *values; bits; bits &= bits - 1)
          planes[(8 * b + __builtin_ctz(bits)) * (count / 8) + i / 8] |= 1 << i % 8;
    int length = LZ4_compress_default((const char *)planes, (char *)to + 4, (int)(count * size),
                                      LZ4_COMPRESSBOUND(BLOCK_BYTES));
    to = put_big_endian(to, length, 4) + length;
  }
  memcpy(to, values, left * size);
  return to + left * size - chunk;
}

static int make_bench_frame(const airy_integrate_config *config, int seed, airy_pool *pool,
                            airy_frame *frame, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  uint8_t *values, *chunk;
  *frame = (airy_frame){.path = "the benchmark",
                        .rows = config->rows,
                        .columns = config->columns,
                        .type = {AIRY_UNSIGNED, config->bits ? 4 : 2}};
  frame->bytes = airy_frame_unpacked_bytes(frame);
  ALLOC(config->compression ? &scratch : pool, values, frame->bytes);
  draw(frame, seed, values);
  frame->memory = values;
  if (!config->compression) goto done;
  ALLOC(pool, chunk, frame->bytes + frame->bytes / 64 + INT64_C(2) * BLOCK_BYTES);
  frame->storage = AIRY_STORED_BITSHUFFLE_LZ4;
  frame->bytes = pack(frame, values, chunk);
  frame->memory = chunk;
done:
  airy_pool_free(&scratch);
  return rc;
}

int airy_integrate_make_bench(const airy_ctx *ctx, const airy_integrate_config *config,
                              airy_integrate_job *job, airy_err *err) {
  int rc;
  double height_m = (double)config->rows * pixel_m, width_m = (double)config->columns * pixel_m;
  airy_calibration calibration = {
      .source = "the benchmark",
      .poni = {fmax(height_m, width_m), 0.501 * height_m, 0.498 * width_m, 0.01, 0.02, 0, 1e-10,
               NULL, pixel_m, pixel_m}};
  airy_integrate_setup setup;
  airy_frame *frames;
  airy_integrate_config own = *config; // a benchmark has no such option
  own.azimuth_unit = airy_words_find(airy_integrate_unit_names, "chi_deg");
  TRY(airy_integrate_config_setup(&own, &job->pool, &setup, err));
  setup.rows = config->rows;
  setup.columns = config->columns;
  setup.polarised = true;
  setup.polarization = 0.99;
  setup.has_saturation = true;
  setup.saturation = UINT16_MAX;
  TRY(airy_integrate_model_create(ctx, &setup, &calibration, "a frame", &job->pool, &job->model,
                                  err));
  ALLOC(&job->pool, frames, config->bench_frames);
  for (int64_t i = 0; i < config->bench_frames; i++) {
    if (i < DISTINCT_FRAMES) TRY(make_bench_frame(config, (int)i, &job->pool, &frames[i], err));
    frames[i] = frames[i % DISTINCT_FRAMES];
  }
  job->frames = config->bench_frames;
  job->rows->frame = frames;
done:
  return rc;
}
