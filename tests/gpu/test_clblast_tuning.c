// Batched products stay right under a tuning like a V100's, with which CLBlast's routine for
// large products ignores C's offset and batch stride.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

#include "device.h"

enum { SIDE = 32, PLANE = SIDE * SIDE, BATCH = 2 };

static airy_ctx ctx;

static void tune_like_a_v100(void) {
  const char *names[] = {"GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "MWG", "NDIMB",
                         "NDIMC", "NWG",  "SA",  "SB",  "STRM",  "STRN",  "VWM", "VWN"};
  const size_t values[] = {1, 4, 1, 1, 8, 8, 32, 8, 8, 32, 0, 0, 0, 0, 1, 1};
  cl_platform_id platforms[8];
  cl_uint count = 0;
  clGetPlatformIDs(8, platforms, &count);
  for (int i = 0; i < airy_min(count, 8); i++) {
    cl_device_id id;
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &id, NULL)) continue;
    CLBlastOverrideParameters(id, "Xgemm", CLBlastPrecisionDouble, COUNT_OF(values), names, values);
    CLBlastOverrideParameters(id, "GemmRoutine", CLBlastPrecisionDouble, 1,
                              (const char *[]){"XGEMM_MIN_INDIRECT_SIZE"}, (size_t[]){1});
  }
}

TEST(each_product_of_a_batch_lands_in_its_place) {
  static double ones[PLANE], found[(BATCH + 1) * PLANE];
  airy_err err;
  airy_stream *stream;
  airy_buf in, out;
  for (int i = 0; i < PLANE; i++) ones[i] = 1;
  assert_ok(airy_stream_create(ctx.device.gpu, &stream, &err));
  assert_ok(airy_gpu_alloc(stream, sizeof ones, &in, &err) ||
            airy_gpu_alloc(stream, sizeof found, &out, &err));
  assert_ok(airy_gpu_upload(stream, in, ones, sizeof ones, &err));
  airy_gemm gemm = {
      .precision = AIRY_DOUBLE,
      .add = true,
      .m = SIDE,
      .n = SIDE,
      .k = SIDE,
      .batch = BATCH,
      .a = {.buf = in, .row_stride = SIDE},
      .b = {.buf = in, .row_stride = SIDE, .op = AIRY_TRANSPOSED},
      .c = {.buf = airy_buf_at(out, sizeof ones), .row_stride = SIDE, .batch_stride = PLANE}};
  assert_ok(airy_gpu_gemm(stream, &gemm, &err));
  assert_ok(airy_gpu_download(stream, found, out, sizeof found, &err) ||
            airy_stream_sync(stream, &err));
  for (int i = 0; i < COUNT_OF(found); i++) assert_near(found[i], i < PLANE ? 0 : SIDE, 0);
  airy_stream_free(stream);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_product_of_a_batch_lands_in_its_place)};
  tune_like_a_v100();
  int code = open_named_device(argc, argv, &ctx);
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&ctx);
  return code;
}
