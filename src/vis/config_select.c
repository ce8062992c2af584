// The obsparam file's `select` and `ordering`: which baselines there are, and which way round.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "num/vector_set.h"
#include "vis/observation.h"

// Antennas go by their place in order of number until the end.
typedef struct {
  airy_obsparam *r;
  bool *wanted; // [place]
  bool no_autos;
  int64_t count;
  int32_t (*pair)[2];
} selection;

static int find_antenna(const airy_obsparam *r, const airy_yaml *node, int32_t *place,
                        airy_err *err) {
  int rc;
  int64_t number = 0, low = 0, high = r->header->antennas - 1;
  const int64_t *numbers = r->header->antenna_number;
  TRY(airy_yaml_integer(node, &number, err));
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (numbers[r->by_number[middle]] < number)
      low = middle + 1;
    else
      high = middle;
  }
  NEED_AT(numbers[r->by_number[low]] == number, node,
          "names the antenna %" PRId64 ", which %s lacks", number, r->layout_path);
  *place = (int32_t)low;
done:
  return rc;
}

static int want_antennas(selection *s, const airy_yaml *node, airy_err *err) {
  int rc;
  airy_obsparam *r = s->r;
  const airy_yaml *list = NULL;
  ALLOC(&r->scratch, s->wanted, r->header->antennas);
  memset(s->wanted, !node, r->header->antennas);
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  for (int64_t i = 0; list && i < list->count; i++) {
    int32_t place;
    TRY(find_antenna(r, list->items[i], &place, err));
    s->wanted[place] = true;
  }
done:
  return rc;
}

static void offer(selection *s, int32_t one, int32_t two) {
  if (!s->wanted[one] || !s->wanted[two] || (s->no_autos && one == two)) return;
  s->pair[s->count][0] = one, s->pair[s->count++][1] = two;
}

static int offer_all(selection *s, airy_err *err) {
  int rc;
  int64_t antennas = s->r->header->antennas, wanted = 0;
  for (int64_t i = 0; i < antennas; i++) wanted += s->wanted[i];
  ALLOC(&s->r->scratch, s->pair, wanted * (wanted + 1) / 2);
  for (int32_t one = 0; one < antennas; one++)
    for (int32_t two = one; s->wanted[one] && two < antennas; two++) offer(s, one, two);
done:
  return rc;
}

static int offer_listed(selection *s, const airy_yaml *node, airy_err *err) {
  int rc;
  airy_obsparam *r = s->r;
  const airy_yaml *list, *pair;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  ALLOC(&r->scratch, s->pair, list->count);
  for (int64_t i = 0; i < list->count; i++) {
    int32_t one, two;
    TRY(airy_yaml_list(list->items[i], &r->scratch, &pair, err));
    EXPECT(pair->count == 2, list->items[i],
           "pairs of antenna numbers, such as '[(0, 1), (0, 2)]'");
    TRY(find_antenna(r, pair->items[0], &one, err));
    TRY(find_antenna(r, pair->items[1], &two, err));
    offer(s, one, two);
  }
done:
  return rc;
}

static int by_antennas(const void *a, const void *b) {
  const int32_t *one = a, *two = b;
  return one[0] != two[0] ? AIRY_ORDER(one[0], two[0]) : AIRY_ORDER(one[1], two[1]);
}

static void sort_without_repeats(selection *s) {
  qsort(s->pair, s->count, sizeof *s->pair, by_antennas);
  int64_t kept = 0;
  for (int64_t i = 0; i < s->count; i++)
    if (!kept || by_antennas(s->pair[i], s->pair[kept - 1]))
      memmove(s->pair[kept++], s->pair[i], sizeof *s->pair);
  s->count = kept;
}

static const double *position(const selection *s, int64_t baseline, int end) {
  return s->r->header->enu_m + INT64_C(3) * s->r->by_number[s->pair[baseline][end]];
}

// pyuvdata's gridding rule, which decides the baseline that stands for each redundant group.
static int drop_redundant(selection *s, double threshold_m, airy_err *err) {
  int rc;
  airy_vector_set cells;
  TRY(airy_vector_set_create(&cells, s->count, &s->r->scratch, err));
  for (int64_t i = 0; i < s->count; i++) {
    airy_vector_key cell = {{0}};
    double sign = 0;
    for (int axis = 0; axis < 3; axis++) {
      double offset_m = position(s, i, 1)[axis] - position(s, i, 0)[axis];
      if (!sign && fabs(offset_m) > threshold_m) sign = offset_m;
      cell.at[axis] = rint(offset_m / (threshold_m / 4));
    }
    for (int axis = 0; sign < 0 && axis < 3; axis++) cell.at[axis] *= -1;
    bool taken = false;
    for (int n = 0; n < 27 && !taken; n++) {
      airy_vector_key near = cell;
      for (int axis = 0, digits = n; axis < 3; axis++, digits /= 3)
        near.at[axis] += (digits + 1) % 3 - 1;
      taken = airy_vector_set_find(&cells, near) >= 0;
    }
    if (!taken) memmove(s->pair[airy_vector_set_add(&cells, cell)], s->pair[i], sizeof *s->pair);
  }
  s->count = cells.count;
done:
  return rc;
}

static int apply_ordering(selection *s, const airy_yaml *ordering, airy_err *err) {
  static const char *const keys[] = {"conjugation_convention", "blt_order", NULL};
  static const char *const conventions[] = {"ant1<ant2", "ant2<ant1", NULL};
  int rc, descending = 0;
  const airy_yaml *order = NULL;
  TRY(airy_yaml_check_keys(ordering, keys, NULL, err));
  TRY(airy_yaml_choice(airy_yaml_get(ordering, keys[0]), conventions, &descending, err));
  TRY(airy_yaml_list(airy_yaml_get(ordering, keys[1]), &s->r->scratch, &order, err));
  for (int64_t i = 0; order && i < order->count; i++)
    NEED_AT(i < 2 && !strcmp(order->items[i]->text, i ? "baseline" : "time"), order,
            "holds '%s' in place %" PRId64 ", but only [time, baseline] is supported",
            order->items[i]->text, i + 1);
  if (!descending) goto done;
  for (int64_t i = 0; i < s->count; i++) {
    int32_t one = s->pair[i][0], two = s->pair[i][1];
    if (one < two) s->pair[i][0] = two, s->pair[i][1] = one;
  }
  sort_without_repeats(s);
done:
  return rc;
}

// Such a file is right, but pyuvdata's default check refuses it.
static void warn_of_coincident(const selection *s) {
  for (int64_t i = 0; i < s->count; i++) {
    const double *one = position(s, i, 0), *two = position(s, i, 1);
    if (one == two || fabs(one[0] - two[0]) + fabs(one[1] - two[1]) + fabs(one[2] - two[2]) > 1e-3)
      continue;
    const char *const *names = s->r->header->antenna_name;
    airy_warn(
        s->r->log,
        "%s: %s and %s stand in one place, so pyuvdata will need run_check_acceptability=False",
        s->r->layout_path, names[s->r->by_number[s->pair[i][0]]],
        names[s->r->by_number[s->pair[i][1]]]);
    return;
  }
}

int airy_obsparam_baselines(airy_obsparam *r, const airy_yaml *root, airy_err *err) {
  static const char *const keys[] = {"antenna_nums", "bls", "no_autos", "redundant_threshold",
                                     NULL};
  static const char *const unsupported[] = {"antenna_names", "ant_str", "frequencies",
                                            "freq_chans",    "times",   "blt_inds",
                                            "polarizations", NULL};
  int rc;
  selection s = {.r = r};
  double threshold_m = 0;
  const airy_yaml *select = airy_yaml_get(root, "select"), *listed = airy_yaml_get(select, "bls");
  TRY(airy_yaml_check_keys(select, keys, unsupported, err));
  TRY(airy_yaml_flag(airy_yaml_get(select, "no_autos"), &s.no_autos, err));
  TRY(airy_yaml_positive(airy_yaml_get(select, "redundant_threshold"), &threshold_m, err));
  TRY(want_antennas(&s, airy_yaml_get(select, "antenna_nums"), err));
  TRY(listed ? offer_listed(&s, listed, err) : offer_all(&s, err));
  NEED_AT(s.count, select, "%s", "leaves no baseline");
  if (listed) sort_without_repeats(&s);
  if (threshold_m) TRY(drop_redundant(&s, threshold_m, err));
  TRY(apply_ordering(&s, airy_yaml_get(root, "ordering"), err));
  warn_of_coincident(&s);
  int32_t *pairs;
  ALLOC(r->pool, pairs, 2 * s.count);
  for (int64_t i = 0; i < 2 * s.count; i++) pairs[i] = r->by_number[s.pair[i / 2][i % 2]];
  r->model->baselines = r->header->baselines = s.count;
  r->model->pairs = r->header->pairs = pairs;
done:
  return rc;
}
