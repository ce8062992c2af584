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
