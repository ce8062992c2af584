// Each op against its plain loop, on random shapes, types and sizes, whole and in tiles.
#include <stdio.h>
#include <unistd.h>

#include "device.h"
#include "image/job.h"
#include "io/array/element.h"
#include "plain_image.h"
#include "run/driver.h"

static airy_ctx ctx;
static dice d;
static airy_cpu_level best_level;
static airy_sample type;
static plain_volume in, other, expected, between;
static const double voxel_um[] = {0.5, 0.25, 0.125};
static char other_path[64];
static airy_buffer objects;

// A GPU's launches are slow where it is emulated.
static int rounds(int on_cpu) { return ctx.device.gpu ? (on_cpu + 3) / 4 : on_cpu; }
static int count_of(const plain_volume *a) { return a->n[0] * a->n[1] * a->n[2]; }

static void pack(const plain_volume *a, airy_sample as, void *to) {
#define PACK(name, stored) \
  if (as == (name))        \
    for (int i = 0; i < count_of(a); i++) ((stored *)to)[i] = (stored)a->at[i];
  AIRY_EACH_SAMPLE(PACK)
}

// Values over the type's whole range or a part of it, of which some are zero.
static void fill(plain_volume *a, airy_sample as, double zeros, double most_span) {
  double low = image_is_float(as) ? -1e3 : image_least(as),
         high = image_is_float(as) ? 1e3 : image_greatest(as);
  double span = fmin(fmin(high - low, most_span), roll(&d, 0, 2) ? INFINITY : 40),
         first = uniform(&d, low, high - span);
  EACH_VOXEL(a->n, p, i) {
    double value = uniform(&d, 0, 1) < zeros ? 0 : first + span * pow(uniform(&d, 0, 1), 2);
    a->at[i] = as == AIRY_F64 ? value : as == AIRY_F32 ? (float)value : floor(value);
  }
}

static void make_input(int round, double zeros, double most_span) {
  const int most[][3] = {{7, 9, 40}, {1, 20, 90}, {3, 3, 300}, {12, 12, 3}, {5, 1, 70}};
  int kind = roll(&d, 0, COUNT_OF(most) - 1);
  for (int a = 0; a < 3; a++) in.n[a] = roll(&d, (most[kind][a] + 2) / 3, most[kind][a]);
  type = (airy_sample)((round + roll(&d, 0, 1) * 4) % AIRY_SAMPLES);
  fill(&in, type, zeros, most_span);
  ctx.settings.precision = roll(&d, 0, 2) ? AIRY_SINGLE : AIRY_DOUBLE;
  ctx.cpu_level = (airy_cpu_level)airy_min(roll(&d, 0, 7), best_level);
}

static void save_other(void) {
  static float values[PLAIN_MOST_VOXELS];
  airy_err err;
  airy_stack stack = {
      other_path, .times = 1, .channels = 1,
      .form = {
          .size = {other.n[0], other.n[1], other.n[2]}, .voxel_um = {1, 1, 1}, .type = AIRY_F32}};
  airy_stack_writer writer = {airy_comm_alone()};
  airy_view view = airy_view_packed((airy_buf){values}, airy_form_box(&stack.form), AIRY_F32);
  pack(&other, AIRY_F32, values);
  airy_stack_lay_out(other_path, &stack);
  assert_ok(airy_stack_create(other_path, &stack,
                              &(airy_stamp){"", "", .fingerprint = {"0123456789abcdef"}}, &err));
  assert_ok(airy_stack_find_planes(&stack, &err));
  assert_ok(
      airy_stack_writer_close(&writer, airy_stack_write(&writer, &stack, 0, &view, &err), &err));
}

static int keep(void *job, const airy_image_table_piece *piece, airy_err *err) {
  (void)job;
  if (piece->first) objects.used = 0;
  return airy_buffer_append(&objects, piece->objects,
                            piece->count * (int64_t)sizeof *piece->objects, err);
}

// Ops stand apart by spaces. The arrays have their exact sizes, for the sanitizers.
static airy_form compute(const char *ops, bool tiled, double *found) {
  airy_err err;
  airy_plan plan = {0};
  static airy_image_job job;
  char copy[600], *rest = copy;
  job = (airy_image_job){.ctx = &ctx, .keep = keep};
  snprintf(copy, sizeof copy, "%s", ops);
  for (const char *op; (op = strsep(&rest, " "));)
    assert_ok(airy_image_entries_add(&job.entries, op, &job.pool, &err));
  assert_ok(airy_series_hold(&job.series,
                             &(airy_image_layout){1,
                                                  1,
                                                  {in.n[0], in.n[1], in.n[2]},
                                                  airy_sample_element(type),
                                                  {voxel_um[0], voxel_um[1], voxel_um[2]}},
                             &err));
  assert_ok(airy_image_job_bind(&job, NULL, &err));
  airy_stack_pair *pair = job.series.at;
  airy_form form = pair->output.form;
  assert_true(airy_voxels(form.size) <= PLAIN_MOST_VOXELS);
  if (tiled)
    for (int a = 0; a < 3; a++)
      job.series.tile[a] =
          roll(&d, (int)airy_div_up(form.size[a], ctx.device.gpu ? 2 : 5), (int)form.size[a]);
  pack(&in, type,
       pair->input.memory = airy_pool_alloc(&job.pool, airy_form_bytes(&pair->input.form), 1));
  pair->output.memory = airy_pool_alloc(&job.pool, airy_form_bytes(&form), 1);
  assert_ok(airy_plan_make(&ctx, &airy_image_work, &job, true, &plan, &err));
  assert_ok(airy_run(&ctx, &airy_image_work, &job, &plan, NULL,
                     &(airy_sink){&job, airy_image_job_write}, &err));
  airy_elements_to_doubles(airy_sample_element(form.type), pair->output.memory,
                           airy_voxels(form.size), found);
  airy_image_job_clear(&job);
  return form;
}

typedef enum { EXACT, NEAR, BY_FFT } closeness;

static bool in_double(void) { return ctx.settings.precision == AIRY_DOUBLE; }
static airy_sample real(void) { return in_double() ? AIRY_F64 : AIRY_F32; }

static void AIRY_PRINTF(3) check(airy_sample result, closeness how, const char *format, ...) {
  static double whole[PLAIN_MOST_VOXELS], tiled[PLAIN_MOST_VOXELS];
  char ops[600];
  va_list args;
  va_start(args, format);
  vsnprintf(ops, sizeof ops, format, args);
  va_end(args);
  airy_form form = compute(ops, false, whole);
  compute(ops, true, tiled);
  CHECK(form.type == result, "%s gives %s\n", ops, airy_sample_names[form.type]);
  for (int a = 0; a < 3; a++) assert_int_equal(form.size[a], expected.n[a]);
  double largest = 0;
  EACH_VOXEL(in.n, p, i) largest = strstr(ops, "distance") ? 0 : fmax(largest, fabs(in.at[i]));
  EACH_VOXEL(expected.n, p, i) largest = fmax(largest, fabs(expected.at[i]));
  double tolerance = how == EXACT || isinf(largest) ? 0 : (in_double() ? 1e-12 : 1e-5) * largest;
  EACH_VOXEL(expected.n, p, i) {
    CHECK((whole[i] == expected.at[i] || fabs(whole[i] - expected.at[i]) <= tolerance) &&
              (how == BY_FFT ? fabs(tiled[i] - expected.at[i]) <= tolerance
                             : tiled[i] == whole[i] && signbit(tiled[i]) == signbit(whole[i])),
          "%s on %dx%dx%d %s at %d %d %d: %.9g, in tiles %.9g, expected %.9g\n", ops, in.n[0],
          in.n[1], in.n[2], airy_sample_names[type], p[0], p[1], p[2], whole[i], tiled[i],
          expected.at[i]);
  }
}

static double fitted(double value, airy_sample as) {
  return as == AIRY_F64   ? value
         : as == AIRY_F32 ? (float)value
                          : rint(fmin(fmax(value, image_least(as)), image_greatest(as)));
}

TEST(linear_filters_match) {
  for (int round = 0; round < rounds(16); round++) {
    make_input(round, 0, INFINITY);
    double s[] = {roll(&d, 0, 6) / 4., roll(&d, 0, 12) / 4., roll(&d, 0, 20) / 4.};
    plain_gaussian(&in, s, &expected);
    check(real(), NEAR, "gaussian:sigma=%gx%gx%g", s[0], s[1], s[2]);
    plain_gaussian(&in, (double[]){0.5, 1, 2}, &between);
    EACH_VOXEL(in.n, p, i) expected.at[i] -= between.at[i];
    check(real(), NEAR, "dog:sigma1=%gx%gx%g,sigma2=0.25um", s[0], s[1], s[2]);
    plain_derivatives(&in, round % 2, &expected);
    check(real(), NEAR, round % 2 ? "sobel" : "laplace");
    for (int a = 0; a < 3; a++) other.n[a] = roll(&d, 1, 5);
    fill(&other, AIRY_I8, 0.2, INFINITY);
    save_other();
    plain_convolve(&in, &other, &expected);
    check(real(), NEAR, "convolve:kernel=%s", other_path);
  }
}

TEST(large_kernels_match) {
  for (int round = 0; round < rounds(8); round++) {
    ctx.settings.precision = round % 3 ? AIRY_SINGLE : AIRY_DOUBLE;
    memcpy(in.n, round % 2 ? (int[]){1, 20, 37} : (int[]){6, 9, 14}, sizeof in.n);
    memcpy(other.n, round % 2 ? (int[]){2, 32, 33} : (int[]){8, 11, 12}, sizeof in.n);
    fill(&in, type = AIRY_U16, 0, INFINITY);
    fill(&other, AIRY_I8, 0, INFINITY);
    save_other();
    plain_convolve(&in, &other, &expected);
    check(real(), BY_FFT, "convolve:kernel=%s", other_path);
  }
}

TEST(neighbourhoods_match) {
  for (int round = 0; round < rounds(24); round++) {
    make_input(round, 0.1, INFINITY);
    int r[] = {roll(&d, 0, 2), roll(&d, 0, 3), roll(&d, 0, 4)};
    bool sphere = round % 3 == 2;
    char keys[64];
    snprintf(keys, sizeof keys, "radius=%dx%dx%d,shape=%s", r[0], r[1], r[2],
             sphere ? "sphere" : "box");
    for (int method = PLAIN_MEAN; method <= PLAIN_MAX; method++) {
      plain_rank(&in, (plain_method)method, r, sphere, &expected);
      check(method ? type : real(), method ? EXACT : NEAR, "%s:%s",
            (const char *[]){"mean", "median", "erode", "dilate"}[method], keys);
    }
    between = expected;
    EACH_VOXEL(in.n, p, i) expected.at[i] = in.at[i] == between.at[i];
    check(AIRY_U8, EXACT, "maxima:%s", keys);
    plain_rank(&between, PLAIN_MIN, r, sphere, &expected);
    check(type, EXACT, "close:%s", keys);
    plain_rank(&in, PLAIN_MIN, r, sphere, &between);
    plain_rank(&between, PLAIN_MAX, r, sphere, &expected);
    check(type, EXACT, "open:%s", keys);
    EACH_VOXEL(in.n, p, i) expected.at[i] = fitted(in.at[i] - expected.at[i], type);
    check(type, EXACT, "tophat:%s", keys);
  }
}

// Each shape outgrows a block of planes, a band of rows or a strip of columns.
TEST(separable_windows_match_on_long_axes) {
  const int shapes[][3] = {{19, 5, 131}, {3, 150, 9}, {2, 2, 4300}, {1, 140, 17}};
  for (int round = 0; round < rounds(8); round++) {
    make_input(round, 0, INFINITY);
    memcpy(in.n, shapes[round % COUNT_OF(shapes)], sizeof in.n);
    fill(&in, type, 0, INFINITY);
    const int r[] = {roll(&d, 1, 11), roll(&d, 1, 11), roll(&d, 1, 11)};
    plain_gaussian(&in, (double[]){r[0], r[1], r[2]}, &expected);
    check(real(), NEAR, "gaussian:sigma=%dx%dx%d", r[0], r[1], r[2]);
    for (plain_method method = PLAIN_MEAN; method <= PLAIN_MAX; method += PLAIN_MAX) {
      plain_rank(&in, method, (int[]){r[0], 0, 0}, false, &expected);
      plain_rank(&expected, method, (int[]){0, r[1], 0}, false, &between);
      plain_rank(&between, method, (int[]){0, 0, r[2]}, false, &expected);
      check(method ? type : real(), method ? EXACT : NEAR, "%s:radius=%dx%dx%d",
            method ? "dilate" : "mean", r[0], r[1], r[2]);
    }
  }
}

TEST(extremes_of_signed_zeros_do_not_depend_on_tiles) {
  memcpy(in.n, (int[]){12, 21, 9}, sizeof in.n);
  type = AIRY_F32;
  EACH_VOXEL(in.n, p, i) in.at[i] = roll(&d, 0, 1) ? 0. : -0.;
  expected = in;
  for (int radius = 1; radius <= rounds(4); radius++)
    check(type, EXACT, "%s:radius=%d", radius % 2 ? "dilate" : "erode", radius);
}

TEST(medians_of_small_squares_match) {
  for (int round = 0; round < rounds(18); round++) {
    int r = 1 + round % 2;
    memcpy(in.n, (int[]){2, roll(&d, 2, 20), roll(&d, 2, 150)}, sizeof in.n);
    fill(&in, type = (airy_sample[]){AIRY_U8, AIRY_U16, AIRY_F32}[round % 3], 0, INFINITY);
    plain_rank(&in, PLAIN_MEDIAN, (int[]){0, r, r}, false, &expected);
    check(type, EXACT, "median:radius=0x%dx%d", r, r);
  }
}

TEST(medians_of_small_cubes_match) {
  for (int round = 0; round < rounds(8); round++) {
    make_input(round, 0.1, INFINITY);
    plain_rank(&in, PLAIN_MEDIAN, (int[]){1, 1, 1}, false, &expected);
    check(type, EXACT, "median:radius=1");
  }
}

TEST(medians_of_bytes_follow_a_ramp) {
  memcpy(in.n, (int[]){1, 14, 600}, sizeof in.n);
  type = AIRY_U8;
  EACH_VOXEL(in.n, p, i) in.at[i] = (p[2] * 3 + p[1] + roll(&d, 0, 40)) % 256;
  plain_rank(&in, PLAIN_MEDIAN, (int[]){0, 5, 6}, false, &expected);
  check(type, EXACT, "median:radius=0x5x6");
}

TEST(large_windows_match) {
  for (int round = 0; round < rounds(10); round++) {
    int r[] = {round % 2, roll(&d, 10, 12), roll(&d, 11, 13)};
    memcpy(in.n, (int[]){1 + round % 2, 7, 19}, sizeof in.n);
    fill(&in, type = (airy_sample[]){AIRY_U8, AIRY_I16, AIRY_U16, AIRY_I8, AIRY_F32}[round % 5], 0,
         INFINITY);
    plain_rank(&in, PLAIN_MEDIAN, r, round > 4, &expected);
    check(type, EXACT, "median:radius=%dx%dx%d,shape=%s", r[0], r[1], r[2],
          round > 4 ? "sphere" : "box");
    plain_rank(&in, PLAIN_MEAN, (int[]){0, 140, 3}, false, &expected);
    check(real(), NEAR, "mean:radius=0x140x3");
  }
}

TEST(formulas_match) {
  static const char *const names[] = {"add", "subtract", "multiply", "divide", "and", "or", "xor"};
  for (int round = 0; round < rounds(16); round++) {
    make_input(round, 0.3, INFINITY);
    other = in;
    other.n[0] = round % 2 ? 1 : in.n[0];
    fill(&other, AIRY_I8, 0.3, INFINITY);
    save_other();
    expected = in;
    for (int k = 0; k < COUNT_OF(names); k++) {
      bool constant = (round + k) % 3 == 0;
      EACH_VOXEL(in.n, p, i) {
        double a = in.at[i], b = constant ? -2.5 : other.at[i % count_of(&other)];
        expected.at[i] = (double[]){a + b,
                                    a - b,
                                    a * b,
                                    b != 0 ? a / b : 0,
                                    a != 0 && b != 0,
                                    a != 0 || b != 0,
                                    (a != 0) != (b != 0)}[k];
      }
      check(k < 4 ? real() : AIRY_U8, k < 4 ? NEAR : EXACT, "%s:%s=%s", names[k],
            constant ? "value" : "image", constant ? "-2.5" : other_path);
    }
    EACH_VOXEL(in.n, p, i) expected.at[i] = fabs(fmin(fmax(in.at[i], -20), 90));
    check(real(), NEAR, "clip:min=-20 clip:max=90 abs");
    double level = in.at[0] - 1e-9 * (round % 2);
    EACH_VOXEL(in.n, p, i) expected.at[i] = !(in.at[i] > level);
    check(AIRY_U8, EXACT, "threshold:value=%.17g not", level);
    airy_sample to = (airy_sample[]){AIRY_U8, AIRY_U16, AIRY_U32, AIRY_F32}[round / 2 % 4];
    EACH_VOXEL(in.n, p, i) {
      in.at[i] = image_is_float(type) ? rint(2 * in.at[i]) / 2 : in.at[i];
      expected.at[i] = fitted(in.at[i], to);
    }
    check(to, EXACT, "convert:type=%s", airy_sample_names[to]);
  }
}

static void check_maps(int round) {
  double shift = uniform(&d, -2, 2), m[3][4];
  expected = in;
  expected.n[2] += (int)ceil(fabs(shift) * (in.n[0] - 1));
  plain_affine(&in, (double[3][4]){{1}, {0, 1}, {-shift, 0, 1, fmin(shift, 0) * (in.n[0] - 1)}},
               true, true, &expected);
  check(real(), NEAR, "deskew:shift=%.17g", shift);
  char matrix[400] = "";
  for (int i = 0; i < 12; i++) {
    m[i / 4][i % 4] = (i % 5 == 0) + (i % 4 == 3  ? uniform(&d, -3, 3)
                                      : round % 3 ? uniform(&d, -0.3, 0.3)
                                                  : 0);
    snprintf(matrix + strlen(matrix), 30, "%.17g,", m[i / 4][i % 4]);
  }
  bool linear = round % 2, zero = round / 2 % 2;
  plain_affine(&in, m, linear, zero, &expected);
  check(linear ? real() : type, linear ? NEAR : EXACT,
        "affine:matrix=%ssize=0x0x%d,interpolation=%s,outside=%s", matrix, expected.n[2],
        linear ? "linear" : "nearest", zero ? "zero" : "nearest");
  const char *axes = (const char *[]){"zxy", "yzx", "yxz", "xzy", "xyz"}[round % 5];
  int start[3], flipped = round % 3;
  memset(m, 0, sizeof m);
  for (int a = 0; a < 3; a++) {
    int from = 'z' - axes[a];
    start[from] = roll(&d, 0, in.n[from] / 2);
    expected.n[a] = in.n[from] - start[from];
    m[from][a] = from == flipped ? -1 : 1;
    m[from][3] = from == flipped ? in.n[from] - 1 : start[from];
  }
  plain_affine(&in, m, false, false, &expected);
  check(type, EXACT, "crop:start=%dx%dx%d flip:axis=%c transpose:axes=%s", start[0], start[1],
        start[2], "zyx"[flipped], axes);
}

// Rows so long and turned so little that whole blocks of them stay inside.
TEST(slight_turns_match) {
  for (int round = 0; round < rounds(8); round++) {
    make_input(round, 0, INFINITY);
    memcpy(in.n, (int[]){4, 9, 300}, sizeof in.n);
    fill(&in, type, 0, INFINITY);
    double tilt = round % 2 * 0.003, turn = uniform(&d, -0.01, 0.01), zoom = uniform(&d, 0.7, 1.2);
    expected = in;
    plain_affine(&in, (double[3][4]){{1, 0, tilt}, {0, 1, turn, 0.4}, {0, -turn, zoom, 2}}, true,
                 round % 4 < 2, &expected);
    check(real(), NEAR, "affine:matrix=1,0,%g,0,0,1,%.17g,0.4,0,%.17g,%.17g,2,outside=%s", tilt,
          turn, -turn, zoom, round % 4 < 2 ? "zero" : "nearest");
  }
}

TEST(transposes_of_whole_squares_match) {
  for (int round = 0; round < rounds(8); round++) {
    bool deep = round % 3 == 0;
    memcpy(in.n, (int[]){deep ? 37 : 2, deep ? 2 : 150, roll(&d, 17, 90)}, sizeof in.n);
    fill(&in, type = (airy_sample)(round % AIRY_SAMPLES), 0, INFINITY);
    memcpy(expected.n, (int[]){in.n[deep ? 2 : 0], in.n[deep ? 1 : 2], in.n[deep ? 0 : 1]},
           sizeof in.n);
    plain_affine(&in, (double[3][4]){{!deep, 0, deep}, {0, deep, !deep}, {deep, !deep}}, false,
                 false, &expected);
    check(type, EXACT, "transpose:axes=%s", deep ? "xyz" : "zxy");
    plain_affine(&in, (double[3][4]){{1}, {0, 0, -1, 130}, {0, 1, 0, -3}}, false, true, &expected);
    check(type, EXACT,
          "affine:matrix=0,-1,130,1,0,-3,interpolation=nearest,outside=zero,size=%dx%dx%d",
          expected.n[0], expected.n[1], expected.n[2]);
  }
}

TEST(geometry_matches) {
  for (int round = 0; round < rounds(24); round++) {
    make_input(round, 0, INFINITY);
    int side[] = {1, 1, 1}, axis = round % 3, method = round % 4;
    side[axis] = in.n[axis];
    plain_blocks(&in, (plain_method[]){PLAIN_MAX, PLAIN_MIN, PLAIN_MEAN, PLAIN_SUM}[method], side,
                 &expected);
    check(method < 2 ? type : real(), method < 2 ? EXACT : NEAR, "project:method=%s,axis=%c",
          (const char *[]){"max", "min", "mean", "sum"}[method], "zyx"[axis]);
    for (int a = 0; a < 3; a++) side[a] = roll(&d, 1, (int)airy_min(in.n[a], 10));
    plain_blocks(&in, PLAIN_MEAN, side, &expected);
    check(real(), NEAR, "bin:factor=%dx%dx%d", side[0], side[1], side[2]);
    check_maps(round);
  }
}

TEST(thresholds_match) {
  for (int round = 0; round < rounds(32); round++) {
    make_input(round, 0, round % 11 ? 1e6 : 0);
    double level = plain_level(&in, !image_is_float(type), round % 3 == 1);
    expected = in;
    EACH_VOXEL(in.n, p, i) expected.at[i] = in.at[i] > level;
    check(AIRY_U8, EXACT, "threshold:method=%s", round % 3 == 1 ? "triangle" : "otsu");
  }
}

static void check_objects(void) {
  const airy_image_object *rows = (const airy_image_object *)objects.at;
  double labels = 0;
  EACH_VOXEL(in.n, p, i) labels = fmax(labels, expected.at[i]);
  assert_int_equal(objects.used / sizeof *rows, labels);
  for (int label = 1; label <= labels; label++, rows++) {
    double count = 0, sum = 0, low = INFINITY, high = -INFINITY, places[3] = {0};
    EACH_VOXEL(in.n, p, i) {
      if (expected.at[i] != label) continue;
      count++;
      sum += in.at[i];
      low = fmin(low, in.at[i]);
      high = fmax(high, in.at[i]);
      for (int a = 0; a < 3; a++) places[a] += p[a] * voxel_um[a];
    }
    assert_true(rows->label == label && rows->voxels == count && rows->min == low &&
                rows->max == high && rows->volume_um3 == count / 64);
    assert_near(rows->sum, sum, 1e-9 * count);
    assert_near(rows->mean, sum / count, 1e-6);
    for (int a = 0; a < 3; a++) assert_near(rows->centroid_um[a], places[a] / count, 1e-12);
  }
}

TEST(components_and_distances_match) {
  for (int round = 0; round < rounds(32); round++) {
    make_input(round, round % 2 ? uniform(&d, 0.6, 0.95) : uniform(&d, 0.3, 0.8), INFINITY);
    int least = roll(&d, 0, 3);
    plain_label(&in, round % 2, least, &expected);
    check(AIRY_U32, EXACT, "label:connectivity=%s,min_size=%d measure", round % 2 ? "box" : "cross",
          least);
    check_objects();
    fill(&in, type, uniform(&d, 0.1, 0.4), INFINITY);
    plain_fill_holes(&in, &expected);
    check(AIRY_U8, EXACT, "fill_holes");
    fill(&in, type, round % 8 ? 0.03 : 0, INFINITY);
    plain_distance(&in, voxel_um, &expected);
    check(real(), NEAR, "distance");
  }
}

// The tests above hold each move to its plain loop. Those before and after `label` count alike.
TEST(intensities_move_with_their_labels) {
  static const char *const moves[] = {
      "flip:axis=x",
      "flip:axis=y",
      "transpose:axes=xzy",
      "crop:start=0,size=0x1x0",
      "affine:matrix=1,0,0,0.6,0,0.9,0.1,-1,0,-0.1,1.1,2.5,outside=zero",
      "project:method=sum",
      "project:axis=y",
      "deskew:shift=-0.7",
      "affine:matrix=0.5,0,0,1.5,interpolation=nearest",
  };
  for (int round = 0; round < rounds(36); round++) {
    make_input(round, 0.7, INFINITY);
    in.n[2] = (int)airy_min(in.n[2], 32); // or a transpose and a deskew would outgrow the arrays
    const char *first = moves[round * 4 % COUNT_OF(moves)];
    const char *second = moves[roll(&d, 0, COUNT_OF(moves) - 1)], *last = moves[roll(&d, 0, 3)];
    airy_form form =
        compute(airy_text_print("%s %s %s", first, second, last).text, false, between.at);
    compute(
        airy_text_print("%s abs %s label:connectivity=cross %s measure", first, second, last).text,
        round % 3, expected.at);
    int64_t count = objects.used / (int64_t)sizeof(airy_image_object);
    for (const airy_image_object *row = (airy_image_object *)objects.at; count--; row++) {
      double sum = 0, scale = 0, high = -INFINITY;
      for (int64_t i = 0; i < airy_voxels(form.size); i++) {
        if (expected.at[i] != (double)row->label) continue;
        sum += between.at[i];
        scale += fabs(between.at[i]);
        high = fmax(high, between.at[i]);
      }
      assert_true(row->max == high);
      assert_near(row->sum, sum, 1e-9 * (scale + 1));
    }
  }
}

// Edges repeat for each op at the volume's border alone, and a whole-volume op sees the ops before
// it.
TEST(one_tiny_chain_matches) {
  memcpy(in.n, (int[]){3, 5, 9}, sizeof in.n);
  fill(&in, type = AIRY_U8, 0.2, INFINITY);
  plain_rank(&in, PLAIN_MAX, (int[]){0, 1, 1}, true, &expected);
  plain_rank(&expected, PLAIN_MIN, (int[]){1, 0, 0}, false, &between);
  double level = plain_level(&between, true, false);
  EACH_VOXEL(in.n, p, i) between.at[i] = between.at[i] > level;
  plain_distance(&between, voxel_um, &other);
  plain_blocks(&other, PLAIN_MAX, (int[]){3, 1, 1}, &between);
  expected = between;
  plain_affine(&between, (double[3][4]){{1}, {0, -1, 0, 4}, {0, 0, 1}}, false, false, &expected);
  check(
      real(), NEAR,
      "dilate:radius=0x1x1,shape=sphere erode:radius=1x0x0 threshold distance project flip:axis=y");
}

TEST(a_chain_deconvolves_in_single_precision_whatever_its_settings) {
  const char *ops[] = {"deconvolve:psf=gaussian,sigma=1", NULL};
  airy_image_layout layout = {1, 1, {3, 5, 7}, {AIRY_FLOAT, 4}};
  float input[3 * 5 * 7], outputs[2][COUNT_OF(input)];
  for (int i = 0; i < COUNT_OF(input); i++) input[i] = (float)uniform(&d, 1, 100);
  for (airy_precision precision = AIRY_DOUBLE; precision <= AIRY_SINGLE; precision++) {
    airy_err err;
    airy_chain *chain;
    assert_ok(airy_chain_create(ops, &layout, &(airy_settings){precision}, &chain, &err));
    assert_ok(airy_chain_run(chain, input, outputs[precision], &err));
    airy_chain_free(chain);
  }
  assert_memory_equal(outputs[AIRY_DOUBLE], outputs[AIRY_SINGLE], sizeof input);
}

// The help and the manual are made of these rows, so each must be whole.
TEST(each_op_and_key_is_described_once) {
  airy_err err;
  airy_pool pool = {0};
  const airy_image_op *op;
  int count = 0;
  for (; (op = airy_image_op_at(count)); count++) {
    const airy_opt *rows;
    CHECK(op->summary && op->bind && (op->run || op->run_whole) && op->stage,
          "%s lacks a summary, a function or its stage\n", op->name);
    for (int i = 0; i < count; i++) assert_string_not_equal(airy_image_op_at(i)->name, op->name);
    assert_ok(airy_image_op_keys(op, &pool, &rows, &err));
    for (const airy_opt *row = rows; row->name; row++) {
      CHECK(row->help && (row->value || row->choices || row->type == AIRY_OPT_FLAG) &&
                row->offset < op->keys_bytes && airy_opt_find(rows, row->name) == row,
            "%s:%s lacks its help or value, lies outside the struct, or stands twice\n", op->name,
            row->name);
    }
  }
  assert_true(count >= 37);
  airy_pool_free(&pool);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_op_and_key_is_described_once),
      cmocka_unit_test(linear_filters_match),
      cmocka_unit_test(large_kernels_match),
      cmocka_unit_test(neighbourhoods_match),
      cmocka_unit_test(separable_windows_match_on_long_axes),
      cmocka_unit_test(extremes_of_signed_zeros_do_not_depend_on_tiles),
      cmocka_unit_test(medians_of_small_squares_match),
      cmocka_unit_test(medians_of_small_cubes_match),
      cmocka_unit_test(medians_of_bytes_follow_a_ramp),
      cmocka_unit_test(large_windows_match),
      cmocka_unit_test(formulas_match),
      cmocka_unit_test(slight_turns_match),
      cmocka_unit_test(transposes_of_whole_squares_match),
      cmocka_unit_test(geometry_matches),
      cmocka_unit_test(thresholds_match),
      cmocka_unit_test(components_and_distances_match),
      cmocka_unit_test(intensities_move_with_their_labels),
      cmocka_unit_test(one_tiny_chain_matches),
      cmocka_unit_test(a_chain_deconvolves_in_single_precision_whatever_its_settings)};
  int rc = open_named_device(argc, argv, &ctx);
  if (rc) return rc;
  best_level = ctx.cpu_level;
  d = seeded(argc > 3 ? (int)strtol(argv[3], NULL, 10) : 7);
  snprintf(other_path, sizeof other_path, "test_image_kernels.%d.tif", getpid());
  rc = cmocka_run_group_tests(tests, NULL, NULL);
  unlink(other_path);
  airy_buffer_free(&objects);
  airy_device_close(&ctx);
  return rc;
}
