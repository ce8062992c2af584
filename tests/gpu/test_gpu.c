// The GPU interface, on the back end named.
#include <complex.h>
#include <pthread.h>

#include "device.h"

extern const airy_gpu_program probe_program;

typedef struct {
  int64_t width;
  double scale;
} probe_shape;

static airy_ctx ctx;
static airy_err err;
static airy_stream *stream;

static int make_stream(void **state) {
  (void)state;
  return airy_stream_create(ctx.device.gpu, &stream, &err);
}

static int free_stream(void **state) {
  (void)state;
  airy_stream_free(stream);
  return 0;
}

TEST(buffers_start_as_zeros_and_copies_keep_their_order) {
  airy_buf buf;
  char *pinned, back[40];
  assert_ok(airy_gpu_alloc(stream, 40, &buf, &err));
  assert_ok(airy_gpu_pin(stream, 10, (void **)&pinned, &err));
  memset(pinned, 'x', 10);
  assert_ok(airy_gpu_upload(stream, airy_buf_at(buf, 3), pinned, 10, &err));
  assert_ok(airy_gpu_zero(stream, airy_buf_at(buf, 5), 3, &err));
  assert_ok(airy_gpu_download(stream, back, airy_buf_at(buf, 1), 39, &err));
  assert_ok(airy_stream_sync(stream, &err));
  assert_memory_equal(back, ((char[39]){"\0\0xx\0\0\0xxxxx"}), 39);
}

TEST(too_large_a_buffer_is_an_error_that_the_stream_survives) {
  airy_buf buf;
  assert_int_equal(airy_gpu_alloc(stream, 4 * ctx.device.info.memory_bytes, &buf, &err), AIRY_ERUN);
  assert_non_null(strstr(err.text, "of device memory"));
  assert_ok(airy_gpu_alloc(stream, 8, &buf, &err));
  assert_ok(airy_stream_sync(stream, &err));
}

TEST(a_launch_is_seen_by_a_stream_that_waits_for_it) {
  enum { WIDTH = 2 * AIRY_GROUP, COUNT = 3 * WIDTH };
  airy_stream *other;
  assert_ok(airy_stream_create(ctx.device.gpu, &other, &err));
  for (airy_precision precision = AIRY_DOUBLE; precision <= AIRY_SINGLE; precision++) {
    double given[COUNT], sent[COUNT], back[COUNT], seconds = -1;
    for (int i = 0; i < COUNT; i++) given[i] = i;
    narrow(precision, given, COUNT, sent);
    airy_kernel kernel;
    airy_buf buf;
    airy_event *before, *after;
    probe_shape shape = {WIDTH, -2};
    airy_arg args[] = {AIRY_VALUE(shape), AIRY_BUF(buf), {0}};
    assert_ok(airy_gpu_kernel(stream, &probe_program, precision, "reverse_groups", &kernel, &err));
    assert_ok(airy_gpu_alloc(stream, sizeof sent, &buf, &err));
    assert_ok(airy_event_create(stream, &before, &err) || airy_event_create(stream, &after, &err));
    assert_ok(airy_event_record(stream, before, &err));
    assert_ok(airy_gpu_upload(stream, buf, sent, sizeof sent, &err));
    assert_ok(
        airy_gpu_launch(stream, &kernel, (airy_grid){.items = {WIDTH - 1, 3, 1}}, args, &err));
    assert_ok(airy_event_record(stream, after, &err));
    assert_ok(airy_stream_await(other, after, &err));
    assert_ok(airy_gpu_download(other, back, buf, sizeof back, &err));
    assert_ok(airy_stream_sync(other, &err));
    for (int i = 0; i < COUNT; i++)
      assert_near(real_at(precision, back, i), -2 * (i ^ ((int)kernel.group - 1)), 0);
    assert_ok(airy_event_seconds(stream, before, after, &seconds, &err));
    assert_true(seconds >= 0);

    // PoCL would take this group, but a card need not.
    assert_int_equal(
        airy_gpu_launch(stream, &kernel, (airy_grid){.items = {WIDTH, 1, 1}, .group = {WIDTH}},
                        args, &err),
        AIRY_ERUN);
  }
  airy_stream_free(other);
}

typedef struct {
  int step, rc;
  airy_buf buf;
  airy_event *event;
  airy_kernel kernel;
  double *pinned;
} relay;

enum { RELAY_STEPS = 11 };

static void *take_step(void *self) {
  relay *r = self;
  const int64_t bytes = AIRY_GROUP * sizeof *r->pinned;
  probe_shape shape = {AIRY_GROUP, 3};
  airy_grid grid = {.items = {1, 1, 1}};
  switch (r->step) {
    case 0: r->rc = airy_gpu_alloc(stream, bytes, &r->buf, &err); break;
    case 1: r->rc = airy_gpu_pin(stream, bytes, (void **)&r->pinned, &err); break;
    case 2: r->rc = airy_event_create(stream, &r->event, &err); break;
    case 3:
      r->rc =
          airy_gpu_kernel(stream, &probe_program, AIRY_DOUBLE, "reverse_groups", &r->kernel, &err);
      break;
    case 4: r->rc = airy_gpu_zero(stream, r->buf, bytes, &err); break;
    case 5:
      *r->pinned = 7;
      r->rc = airy_gpu_upload(stream, r->buf, r->pinned, sizeof *r->pinned, &err);
      break;
    case 6:
      r->rc = airy_gpu_launch(stream, &r->kernel, grid,
                              AIRY_ARGS(AIRY_VALUE(shape), AIRY_BUF(r->buf)), &err);
      break;
    case 7: r->rc = airy_event_record(stream, r->event, &err); break;
    case 8: r->rc = airy_stream_await(stream, r->event, &err); break;
    case 9: r->rc = airy_gpu_download(stream, r->pinned, r->buf, bytes, &err); break;
    default: r->rc = airy_stream_sync(stream, &err);
  }
  return NULL;
}

TEST(any_call_may_be_the_first_that_a_thread_makes_and_each_is_counted) {
  relay r = {0};
  double counts[AIRY_GPU_COUNTS];
  airy_gpu_take_counts(ctx.device.gpu, counts);
  for (; r.step < RELAY_STEPS; r.step++) {
    pthread_t thread;
    assert_ok(pthread_create(&thread, NULL, take_step, &r) || pthread_join(thread, NULL));
    assert_ok(r.rc);
  }
  assert_near(r.pinned[r.kernel.group - 1], 21, 0);
  airy_gpu_take_counts(ctx.device.gpu, counts);
  assert_near(counts[AIRY_LAUNCHES], 3, 0);
  assert_near(counts[AIRY_WAITS], 1, 0);
  assert_near(counts[AIRY_UPLOADED_BYTES], 8, 0);
  assert_near(counts[AIRY_DOWNLOADED_BYTES], 8 * AIRY_GROUP, 0);
}

TEST(the_device_proves_itself) { assert_ok(airy_gpu_prove(ctx.device.gpu, &err)); }

TEST(an_unknown_kernel_is_named) {
  assert_int_equal(
      airy_gpu_kernel(stream, &probe_program, AIRY_DOUBLE, "absent", &(airy_kernel){0}, &err),
      AIRY_ERUN);
  assert_non_null(strstr(err.text, "the kernel absent"));
}

enum { SIDE = 12, BATCH = 3, START = 4, ELEMENTS = START + BATCH * SIDE * SIDE };

static double complex element(const airy_gemm *g, const double *reals, airy_gemm_op op,
                              int64_t batch, int64_t row, int64_t column) {
  int64_t at =
      START + batch * SIDE * SIDE + (op == AIRY_AS_IS ? row * SIDE + column : column * SIDE + row);
  double complex value = g->is_complex ? reals[2 * at] + I * reals[2 * at + 1] : reals[at];
  return op == AIRY_ADJOINT ? conj(value) : value;
}

static void check_product(dice *d, airy_gemm g) {
  double given[3][2 * ELEMENTS], sent[3][2 * ELEMENTS], back[2 * ELEMENTS];
  airy_gemm_matrix *matrices[] = {&g.a, &g.b, &g.c};
  airy_buf buf;
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 2 * ELEMENTS; j++)
      given[i][j] = roll(d, -9, 9); // so that products are exact
    narrow(g.precision, given[i], INT64_C(2) * ELEMENTS, sent[i]);
    assert_ok(airy_gpu_alloc(stream, sizeof *sent, &buf, &err) ||
              airy_gpu_upload(stream, buf, sent[i], sizeof *sent, &err));
    *matrices[i] = (airy_gemm_matrix){
        .buf = airy_buf_at(buf, START * (g.precision == AIRY_SINGLE ? 4 : 8) << g.is_complex),
        .row_stride = SIDE,
        .batch_stride = (int64_t)SIDE * SIDE,
        .op = matrices[i]->op};
  }
  assert_ok(airy_gpu_gemm(stream, &g, &err));
  assert_ok(airy_gpu_download(stream, sent[2], buf, sizeof *sent, &err) ||
            airy_stream_sync(stream, &err));
  for (int j = 0; j < 2 * ELEMENTS; j++) back[j] = real_at(g.precision, sent[2], j);
  for (int at = 0; at < BATCH * SIDE * SIDE; at++) {
    int batch = at / SIDE / SIDE, row = at / SIDE % SIDE, column = at % SIDE;
    bool inside = row < g.m && column < g.n;
    double complex sum =
        g.add || !inside ? element(&g, given[2], AIRY_AS_IS, batch, row, column) : 0;
    if (inside)
      for (int k = 0; k < g.k; k++)
        sum += element(&g, given[0], g.a.op, batch, row, k) *
               element(&g, given[1], g.b.op, batch, k, column);
    assert_near(cabs(element(&g, back, AIRY_AS_IS, batch, row, column) - sum), 0, 0);
  }
}

TEST(matrix_products_match_a_plain_loop) {
  static const airy_gemm_op ops[] = {AIRY_AS_IS, AIRY_TRANSPOSED, AIRY_ADJOINT};
  dice d = seeded(1);
  for (int trial = 0; trial < 12; trial++)
    check_product(&d, (airy_gemm){.precision = trial % 2 ? AIRY_SINGLE : AIRY_DOUBLE,
                                  .is_complex = trial / 2 % 2,
                                  .add = roll(&d, 0, 1),
                                  .m = roll(&d, 1, SIDE),
                                  .n = roll(&d, 1, SIDE),
                                  .k = roll(&d, 1, SIDE),
                                  .batch = BATCH,
                                  .a.op = ops[trial / 4],
                                  .b.op = ops[(trial / 4 + 1) % 3]});
}

#define WITH_STREAM(test) cmocka_unit_test_setup_teardown(test, make_stream, free_stream)

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      WITH_STREAM(buffers_start_as_zeros_and_copies_keep_their_order),
      WITH_STREAM(too_large_a_buffer_is_an_error_that_the_stream_survives),
      WITH_STREAM(a_launch_is_seen_by_a_stream_that_waits_for_it),
      WITH_STREAM(any_call_may_be_the_first_that_a_thread_makes_and_each_is_counted),
      cmocka_unit_test(the_device_proves_itself),
      WITH_STREAM(an_unknown_kernel_is_named),
      WITH_STREAM(matrix_products_match_a_plain_loop)};
  int code = open_named_device(argc, argv, &ctx);
  if (!code) code = cmocka_run_group_tests(tests, NULL, NULL);
  airy_device_close(&ctx);
  return code;
}
