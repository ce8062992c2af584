#include "gpu/gpu.h"

extern const airy_gpu_program airy_proof_program;

int airy_gpu_prove(airy_gpu *gpu, airy_err *err) {
  int rc;
  airy_stream *stream;
  airy_kernel kernel;
  airy_buf in, out;
  double found[2][2] = {{0}};
  TRY(airy_stream_create(gpu, &stream, err));
  TRY(airy_gpu_kernel(stream, &airy_proof_program, AIRY_DOUBLE, "count_up", &kernel, err));
  TRY(airy_gpu_alloc(stream, 2 * sizeof found, &in, err));
  TRY(airy_gpu_alloc(stream, sizeof found, &out, err));
  TRY(airy_gpu_launch(stream, &kernel, (airy_grid){.items = {4, 1, 1}},
                      AIRY_ARGS(AIRY_INDEX(4), AIRY_BUF(in)), err));
  // The row (i, 1 + i), times itself and times (2 + i, 3 + i).
  airy_gemm gemm = {.precision = AIRY_DOUBLE,
                    .is_complex = true,
                    .m = 1,
                    .n = 2,
                    .k = 2,
                    .batch = 1,
                    .a = {.buf = in, .row_stride = 2},
                    .b = {.buf = in, .row_stride = 2, .op = AIRY_TRANSPOSED},
                    .c = {.buf = out, .row_stride = 2, .batch_stride = 2}};
  TRY(airy_gpu_gemm(stream, &gemm, err));
  TRY(airy_gpu_download(stream, found, out, sizeof found, err));
  TRY(airy_stream_sync(stream, err));
  NEED(found[0][0] == -1 && found[0][1] == 2 && found[1][0] == 1 && found[1][1] == 6, AIRY_ERUN,
       "it gives a wrong matrix product");
done:
  airy_stream_free(stream);
  return rc;
}

// Of buffers that hold zeros, which a card multiplies no faster than other numbers.
static int time_product(airy_stream *stream, int64_t side, double *seconds, airy_err *err) {
  int rc;
  airy_event *before, *after;
  airy_gemm_matrix factor = {.row_stride = side},
                   result = {.row_stride = side, .batch_stride = side * side};
  TRY(airy_gpu_alloc(stream, side * side * (int64_t)sizeof(double), &factor.buf, err));
  TRY(airy_gpu_alloc(stream, side * side * (int64_t)sizeof(double), &result.buf, err));
  TRY(airy_event_create(stream, &before, err));
  TRY(airy_event_create(stream, &after, err));
  airy_gemm gemm = {.precision = AIRY_DOUBLE,
                    .m = side,
                    .n = side,
                    .k = side,
                    .batch = 1,
                    .a = factor,
                    .b = factor,
                    .c = result};
  TRY(airy_gpu_gemm(stream, &gemm, err)); // the library loads its kernel for this size
  TRY(airy_event_record(stream, before, err));
  TRY(airy_gpu_gemm(stream, &gemm, err));
  TRY(airy_event_record(stream, after, err));
  TRY(airy_stream_sync(stream, err));
  rc = airy_event_seconds(stream, before, after, seconds, err);
done:
  return rc;
}

int airy_gpu_time_doubles(airy_gpu *gpu, double *flops_per_s, airy_err *err) {
  enum { LEAST_SIDE = 128, MOST_SIDE = 2048 };
  const double long_enough_s = 1e-3; // to outweigh the launch
  int rc;
  airy_stream *stream;
  double seconds = 0;
  TRY(airy_stream_create(gpu, &stream, err));
  for (int64_t side = LEAST_SIDE; side <= MOST_SIDE && seconds < long_enough_s; side *= 4) {
    TRY(time_product(stream, side, &seconds, err));
    *flops_per_s = 2 * (double)(side * side * side) / seconds;
  }
done:
  airy_stream_free(stream);
  return rc;
}
