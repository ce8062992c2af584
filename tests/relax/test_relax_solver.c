// The solver on one device, through the library.
#include "device.h"
#include "plain_relax.h"

static airy_settings settings = {.threads = 2};
static airy_err err;
static airy_relax_result result;
static bool on_gpu;

// In the problem's pool. Free nodes go in as NaN.
static double *solve(plain_problem *p, airy_relax_goal goal, const double *source) {
  airy_relax *relax;
  double *u = airy_pool_copy(&p->pool, p->potential, p->nodes, sizeof *u);
  CHECK(u, "out of memory\n");
  for (int64_t i = 0; i < p->nodes; i++) u[i] = p->fixed[i] ? u[i] : NAN;
  p->setup.goal = goal;
  assert_ok(airy_relax_create(&p->setup, &settings, &relax, &err));
  int rc = airy_relax_solve(relax, u, source, &result, &err);
  airy_relax_free(relax);
  assert_ok(rc);
  return u;
}

// Over the range of the second.
static double error_of(const double *found, const double *expected, int64_t count) {
  double low = INFINITY, high = -INFINITY, error = 0;
  for (int64_t i = 0; i < count; i++) {
    low = fmin(low, expected[i]);
    high = fmax(high, expected[i]);
    error = isnan(found[i]) ? INFINITY : fmax(error, fabs(found[i] - expected[i]));
  }
  return error / (high - low);
}

static plain_problem draw(int seed, int most) {
  dice d = seeded(seed);
  int dimensions = 2 + seed % 2, side = dimensions == 2 ? most : (int)pow(most, 2. / 3);
  return plain_random(&d, dimensions,
                      (int64_t[]){roll(&d, 3, 2 * side), roll(&d, 3, side), roll(&d, 3, side)},
                      seed % 3 == 0);
}

static void check_converges(plain_problem p, airy_relax_goal goal) {
  assert_near(error_of(solve(&p, goal, p.source), p.potential, p.nodes), 0, 2 * goal.tolerance);
  assert_true(result.residual <= goal.tolerance && result.error_estimate <= goal.tolerance);
  if (goal.method == AIRY_MULTIGRID) assert_in_range(result.iterations, 1, 60);
  airy_pool_free(&p.pool);
}

static void check_sweeps(plain_problem p, airy_relax_goal goal, bool sourced, double tolerance) {
  double *expected = airy_pool_alloc(&p.pool, p.nodes, sizeof *expected);
  if (!sourced) memset(p.source, 0, p.nodes * sizeof *p.source);
  plain_sweeps(&p, goal.method, goal.iterations, expected);
  assert_near(error_of(solve(&p, goal, p.source), expected, p.nodes), 0, tolerance);
  assert_int_equal(result.iterations, goal.iterations);
  airy_pool_free(&p.pool);
}

// Equal links, which take a shorter way.
static plain_problem plain_grid(int seed, int dimensions, const int64_t *nodes) {
  dice d = seeded(seed);
  plain_problem p = plain_random(&d, dimensions, nodes, true);
  p.setup.grid.cylindrical = false;
  for (int a = 0; a < 3; a++) p.setup.grid.spacing_m[a] = 1;
  return p;
}

TEST(one_tiny_grid_of_each_kind_is_solved) {
  dice d = seeded(8);
  airy_relax_goal once = {.iterations = 1};
  for (int dimensions = 2; dimensions <= 3; dimensions++) {
    plain_problem p =
        plain_random(&d, dimensions, (int64_t[]){dimensions == 2 ? 57 : 7, 7, 9}, false);
    assert_near(error_of(solve(&p, once, p.source), p.potential, p.nodes), 0, 0.5);
    airy_pool_free(&p.pool);
    check_sweeps(plain_grid(2, dimensions, (int64_t[]){9, 5, 3}),
                 (airy_relax_goal){AIRY_SOR, .iterations = 2}, false, 1e-13);
  }
}

TEST(random_problems_reach_their_exact_solution) {
  for (int seed = 0; seed < (on_gpu ? 10 : 150); seed++)
    check_converges(draw(seed, seed % 5 < 2 ? 110 : 20),
                    (airy_relax_goal){.tolerance = seed % 4 ? 1e-6 : 1e-10});
}

TEST(jacobi_and_sor_stop_only_when_the_error_is_small) {
  for (int seed = 0; seed < (on_gpu ? 2 : 18); seed += 1 + 2 * (seed > 6))
    check_converges(draw(seed, 12), (airy_relax_goal){seed % 4 < 2 ? AIRY_SOR : AIRY_JACOBI, 1e-6});
}

TEST(blocked_sweeps_equal_plain_ones) {
  for (int seed = 0; seed < (on_gpu ? 4 : 24); seed++) {
    airy_relax_goal goal = {seed % 4 < 2 ? AIRY_JACOBI : AIRY_SOR,
                            .iterations = 9 + 5 * (seed % 6)};
    check_sweeps(draw(seed, 20), goal, true, 1e-12);
    check_sweeps(plain_grid(seed, 2 + seed % 2, (int64_t[]){seed % 2 ? 33 : 70, 31, 4}), goal,
                 false, 1e-13);
  }
  for (int seed = 0; seed < 3; seed++) // in several strips
    check_sweeps(plain_grid(seed, 2, (int64_t[]){1100, 5}),
                 (airy_relax_goal){AIRY_JACOBI, .iterations = 40}, false, 1e-13);
  settings.precision = AIRY_SINGLE;
  check_sweeps(plain_grid(1, 2, (int64_t[]){40, 30}),
               (airy_relax_goal){AIRY_JACOBI, .iterations = 40}, false, 1e-6);
  settings.precision = AIRY_DOUBLE;
}

// The shapes are cut into strips, bands of rows and slabs.
TEST(threads_and_cpu_levels_give_the_same_bits) {
  static const int64_t shapes[][3] = {{4200, 9}, {61, 299}, {250, 67, 5}, {13, 39, 45}};
  static const char *const levels[] = {"plain", "v2", "v3"};
  airy_cpu_level best;
  if (on_gpu) skip();
  assert_ok(airy_machine_cpu_level(&best, &err));
  for (int seed = 0; seed < 12; seed++) {
    dice d = seeded(seed);
    plain_problem p = plain_random(&d, seed % 4 < 2 ? 2 : 3, shapes[seed % 4], seed % 3 == 0);
    airy_relax_goal goal = {seed < 8 ? AIRY_MULTIGRID : AIRY_SOR, .iterations = 3};
    settings.threads = 1;
    const double *first = solve(&p, goal, p.source);
    settings.threads = 2 + seed % 3;
    if (seed % 3 <= (int)best) setenv("AIRY_CPU_LEVEL", levels[seed % 3], 1);
    assert_memory_equal(solve(&p, goal, p.source), first, p.nodes * sizeof *first);
    unsetenv("AIRY_CPU_LEVEL");
    airy_pool_free(&p.pool);
  }
  settings.threads = 2;
}

// The scheme is exact for a parabola, in a slab and in a cylinder: u = q (R^2 - r^2) / (2 or 4 k).
TEST(a_heated_slab_and_rod_follow_their_parabolas) {
  for (int rod = 0; rod < 2; rod++) {
    plain_problem p = plain_blank((airy_relax_grid){
        2, {6, 41}, {0.3, 0.05}, {{AIRY_NEUMANN, AIRY_NEUMANN}, {AIRY_NEUMANN}}, rod, AIRY_HEAT});
    for (int64_t i = 0; i < p.nodes; i++) {
      int64_t ring = i / 6;
      p.source[i] = 7;
      p.potential[i] = 1e6 + 7 * (4 - pow(0.05 * (double)ring, 2)) / (rod ? 4 : 2);
    }
    check_converges(p, (airy_relax_goal){.tolerance = 1e-9});
  }
}

TEST(with_no_fixed_node_the_mean_is_zero_and_sources_must_balance) {
  plain_problem p =
      plain_blank((airy_relax_grid){2,
                                    {45, 30},
                                    {1, 1},
                                    {{AIRY_PERIODIC, AIRY_PERIODIC}, {AIRY_NEUMANN, AIRY_NEUMANN}},
                                    .physics = AIRY_HEAT});
  double eigenvalue = 4 - 2 * cos(2 * AIRY_PI / 45) - 2 * cos(AIRY_PI / 29);
  for (int64_t i = 0, y = 0; i < p.nodes; y = ++i / 45) {
    p.potential[i] = sin(2 * AIRY_PI * (double)(i % 45) / 45) * cos(AIRY_PI * (double)y / 29);
    p.source[i] = eigenvalue * p.potential[i];
  }
  airy_relax *relax;
  assert_ok(airy_relax_create(&p.setup, &settings, &relax, &err));
  assert_refused(airy_relax_solve(relax, p.potential, p.coefficient, NULL, &err),
                 "sources sum to 1 of");
  airy_relax_free(relax);
  check_converges(p, (airy_relax_goal){.tolerance = 1e-9});
}

typedef enum { PLATES, POINTS, STRETCHED, INCLUSIONS } hard_case;

static int64_t count_iterations(hard_case kind, int64_t n) {
  airy_edge edge = kind == POINTS ? AIRY_NEUMANN : AIRY_DIRICHLET;
  plain_problem p = plain_blank(
      (airy_relax_grid){2, {n, n}, {kind == STRETCHED ? 20 : 1, 1}, {{edge, edge}, {edge, edge}}});
  dice d = seeded(3);
  for (int64_t e = 0; e < 12; e++) {
    int64_t x = (int64_t)uniform(&d, 2, 0.6 * (double)n),
            y = (int64_t)uniform(&d, 2, 0.6 * (double)n);
    for (int64_t i = 0; i < (kind != POINTS && e < 6 ? n / 3 : 1); i++)
      for (int64_t wall = 0; wall <= (e ? 0 : 3); wall += 3) { // the first is a narrow channel
        int64_t at = e % 2 ? (y + i) * n + x : (y + wall) * n + x + i;
        p.fixed[at] = 1;
        p.potential[at] = cos((double)(e + wall));
      }
    for (int64_t i = 0; kind == INCLUSIONS && i < n * n / 100; i++)
      p.coefficient[(3 * x / 2 + i / (n / 10)) * n + 3 * y / 2 + i % (n / 10)] = 1000;
  }
  p.setup.coefficient = p.coefficient;
  solve(&p, (airy_relax_goal){0}, NULL);
  airy_pool_free(&p.pool);
  return result.iterations;
}

TEST(hard_grids_take_few_iterations_at_any_size) {
  static const int most[] = {[PLATES] = 14, [POINTS] = 16, [STRETCHED] = 25, [INCLUSIONS] = 30};
  for (int kind = 0; kind < COUNT_OF(most); kind++)
    assert_in_range(count_iterations((hard_case)kind, on_gpu ? 200 : 500), 2, most[kind]);
  if (!on_gpu)
    assert_in_range(count_iterations(PLATES, 1200), 2, count_iterations(PLATES, 120) + 2);
}

// A point at each end of a grid that is insulated all round. The hard ones coarsen along one axis
// for many levels, where a V-cycle's overshoots would pile up.
TEST(thin_and_stretched_grids_take_few_iterations) {
  static const struct {
    int64_t nodes[2];
    double spacing_y;
    int most;
  } grids[] = {{{5, 20000}, 1, 7}, {{9, 3000}, 1, 8}, {{301, 300}, 8, 12}, {{301, 300}, 1e3, 14}};
  if (on_gpu) skip();
  for (int i = 0; i < COUNT_OF(grids); i++) {
    plain_problem p = plain_blank(
        (airy_relax_grid){.dimensions = 2,
                          .nodes = {grids[i].nodes[0], grids[i].nodes[1]},
                          .spacing_m = {1, grids[i].spacing_y},
                          .edges = {{AIRY_NEUMANN, AIRY_NEUMANN}, {AIRY_NEUMANN, AIRY_NEUMANN}}});
    p.fixed[0] = p.fixed[p.nodes - 1] = 1;
    p.potential[0] = 1;
    solve(&p, (airy_relax_goal){0}, NULL);
    assert_in_range(result.iterations, 2, grids[i].most);
    airy_pool_free(&p.pool);
  }
}

static bool at_once(void *user) { return !user; }

TEST(one_set_up_serves_many_calls_and_a_failed_one_changes_nothing) {
  plain_problem p = draw(4, 30);
  double *u = airy_pool_alloc(&p.pool, p.nodes, sizeof *u);
  airy_settings stopping = settings;
  airy_relax *relax, *hurried, *stopped;
  stopping.stop = at_once;
  assert_ok(airy_relax_create(&p.setup, &settings, &relax, &err));
  assert_ok(airy_relax_create(&p.setup, &stopping, &stopped, &err));
  p.setup.goal.max_iterations = 1;
  assert_ok(airy_relax_create(&p.setup, &settings, &hurried, &err));
  assert_int_equal(airy_relax_solve(hurried, u, p.source, &result, &err), AIRY_ERUN);
  assert_true(strstr(err.text, "not converged after 1 iterations") && result.residual > 1e-6);
  assert_int_equal(airy_relax_solve(stopped, u, p.source, NULL, &err), AIRY_ESTOPPED);
  for (int64_t i = 0; i < p.nodes; i++) assert_true(u[i] == 0);
  for (int call = 0; call < 3; call++) {
    double scale = pow(1e-90, call - 1), shift = call * 100 * scale;
    for (int64_t i = 0; i < p.nodes; i++) {
      u[i] = p.fixed[i] ? shift + scale * p.potential[i] : 0;
      p.source[i] *= call ? 1e-90 : scale;
    }
    assert_ok(airy_relax_solve(relax, u, p.source, NULL, &err));
    for (int64_t i = 0; i < p.nodes; i++) u[i] = (u[i] - shift) / scale;
    assert_near(error_of(u, p.potential, p.nodes), 0, 2e-6);
  }
  u[p.nodes / 2] = INFINITY;
  assert_refused(airy_relax_solve(relax, u, NULL, NULL, &err),
                 "the potential is inf at the node x =");
  airy_relax_free(relax);
  airy_relax_free(hurried);
  airy_relax_free(stopped);
  p.coefficient[1] = -2;
  assert_refused(airy_relax_create(&p.setup, &settings, &relax, &err),
                 "-2 at the node x = 1, y = 0");
  airy_pool_free(&p.pool);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_tiny_grid_of_each_kind_is_solved),
      cmocka_unit_test(random_problems_reach_their_exact_solution),
      cmocka_unit_test(jacobi_and_sor_stop_only_when_the_error_is_small),
      cmocka_unit_test(blocked_sweeps_equal_plain_ones),
      cmocka_unit_test(threads_and_cpu_levels_give_the_same_bits),
      cmocka_unit_test(a_heated_slab_and_rod_follow_their_parabolas),
      cmocka_unit_test(with_no_fixed_node_the_mean_is_zero_and_sources_must_balance),
      cmocka_unit_test(hard_grids_take_few_iterations_at_any_size),
      cmocka_unit_test(thin_and_stretched_grids_take_few_iterations),
      cmocka_unit_test(one_set_up_serves_many_calls_and_a_failed_one_changes_nothing)};
  airy_ctx device;
  int code = open_named_device(argc, argv, &device);
  settings.device = argc > 1 ? argv[1] : NULL;
  on_gpu = device.device.gpu;
  airy_device_close(&device);
  return code ? code : cmocka_run_group_tests(tests, NULL, NULL);
}
