// The obsparam file's `select` and `ordering`: which baselines there are, and which way round.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "num/cell_set.h"
#include "vis/command/observation.h"

typedef struct {
  airy_vis_obsparam *r;
  bool *wanted; // [place]
  bool no_autos;
  const airy_yaml *listed; // `bls`, as a list
  airy_vis_pairs pairs;
} selection;

static int find_antenna(const airy_vis_obsparam *r, const airy_yaml *node, int32_t *place,
                        airy_err *err) {
  int64_t number = 0;
  int rc = airy_yaml_integer(node, &number, err);
  return rc ? rc : airy_vis_obsparam_need_antenna(r, node, number, place, err);
}

static int find_named(const airy_vis_obsparam *r, const airy_yaml *node, int32_t *place,
                      airy_err *err) {
  int rc;
  const airy_uvh5_header *header = r->header;
  *place = 0;
  while (*place < header->antennas &&
         strcmp(header->antenna_name[r->by_number[*place]], node->text) != 0)
    ++*place;
  NEED_AT(*place < header->antennas, node, "names the antenna '%s', which %s lacks", node->text,
          r->layout_path);
done:
  return rc;
}

static int want_antennas(selection *s, const airy_yaml *select, airy_err *err) {
  int rc;
  airy_vis_obsparam *r = s->r;
  const airy_yaml *list = NULL, *numbers = airy_yaml_get(select, "antenna_nums"),
                  *names = airy_yaml_get(select, "antenna_names");
  NEED_AT(!numbers || !names, names, "%s", "cannot be given with antenna_nums");
  TRY(airy_yaml_list(names ? names : numbers, &r->scratch, &list, err));
  ALLOC(&r->scratch, s->wanted, r->header->antennas);
  memset(s->wanted, !list, r->header->antennas);
  if (!list) goto done;
  for (int64_t i = 0; i < list->count; i++) {
    int32_t place;
    TRY((names ? find_named : find_antenna)(r, list->items[i], &place, err));
    s->wanted[place] = true;
  }
done:
  return rc;
}

static int read_listed(const selection *s, int64_t index, int32_t place[2], airy_err *err) {
  int rc;
  const airy_yaml *item = s->listed->items[index], *pair;
  TRY(airy_yaml_list(item, &s->r->scratch, &pair, err));
  EXPECT(pair->count == 2, item, "pairs of antenna numbers, such as '[(0, 1), (0, 2)]'");
  for (int end = 0; end < 2; end++) TRY(find_antenna(s->r, pair->items[end], &place[end], err));
done:
  return rc;
}

// A row before any selection: by time, and then in the order of `bls` or of all pairs.
static int find_row(const selection *s, int64_t index, int64_t baselines, airy_vis_listed_row *row,
                    airy_err *err) {
  const airy_uvh5_header *header = s->r->header;
  int64_t time = index / baselines, baseline = index % baselines;
  *row = (airy_vis_listed_row){.utc_jd = header->utc_jd[time],
                               .integration_s = header->integration_s[time]};
  if (s->listed) return read_listed(s, baseline, row->place, err);
  while (baseline >= header->antennas - row->place[0])
    baseline -= header->antennas - row->place[0]++;
  row->place[1] = row->place[0] + (int32_t)baseline;
  return AIRY_OK;
}

static int by_index(const void *a, const void *b) {
  return AIRY_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static int pick_rows(selection *s, const airy_yaml *node, airy_err *err) {
  int rc;
  airy_vis_obsparam *r = s->r;
  const airy_yaml *list;
  airy_vis_listed_row *rows;
  int64_t n = r->header->antennas, baselines = s->listed ? s->listed->count : n * (n + 1) / 2;
  int64_t *index, kept = 0, all = r->rows ? r->row_count : airy_times(r->header->times, baselines);
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  ALLOC(&r->scratch, index, list->count);
  ALLOC(&r->scratch, rows, list->count);
  for (int64_t i = 0; i < list->count; i++) {
    TRY(airy_yaml_integer(list->items[i], &index[i], err));
    NEED_AT(index[i] >= 0 && index[i] < all, list, "holds %" PRId64 ", expected 0 to %" PRId64,
            index[i], all - 1);
  }
  qsort(index, list->count, sizeof *index, by_index);
  for (int64_t i = 0; i < list->count; i++) {
    if (i && index[i] == index[i - 1]) continue;
    if (r->rows)
      rows[kept++] = r->rows[index[i]];
    else
      TRY(find_row(s, index[i], baselines, &rows[kept++], err));
  }
  r->rows = rows;
  r->row_count = kept;
done:
  return rc;
}

static void offer(selection *s, int32_t one, int32_t two) {
  if (!s->wanted[one] || !s->wanted[two] || (s->no_autos && one == two)) return;
  s->pairs.pair[s->pairs.count][0] = one;
  s->pairs.pair[s->pairs.count++][1] = two;
}

static int offer_all(selection *s, airy_err *err) {
  int rc;
  int64_t antennas = s->r->header->antennas, wanted = 0;
  for (int64_t i = 0; i < antennas; i++) wanted += s->wanted[i];
  ALLOC(&s->r->scratch, s->pairs.pair, wanted * (wanted + 1) / 2);
  for (int32_t one = 0; one < antennas; one++)
    if (s->wanted[one])
      for (int32_t two = one; two < antennas; two++) offer(s, one, two);
done:
  return rc;
}

static int offer_listed(selection *s, airy_err *err) {
  int rc;
  ALLOC(&s->r->scratch, s->pairs.pair, s->listed->count);
  for (int64_t i = 0; i < s->listed->count; i++) {
    int32_t place[2];
    TRY(read_listed(s, i, place, err));
    offer(s, place[0], place[1]);
  }
done:
  return rc;
}

static int offer_rows(selection *s, airy_err *err) {
  int rc;
  const airy_vis_obsparam *r = s->r;
  ALLOC(&s->r->scratch, s->pairs.pair, r->row_count);
  for (int64_t i = 0; i < r->row_count; i++) offer(s, r->rows[i].place[0], r->rows[i].place[1]);
done:
  return rc;
}

static int by_antennas(const void *a, const void *b) {
  const int32_t *one = a, *two = b;
  return one[0] != two[0] ? AIRY_ORDER(one[0], two[0]) : AIRY_ORDER(one[1], two[1]);
}

int64_t airy_vis_pairs_find(const airy_vis_pairs *pairs, int32_t one, int32_t two) {
  int32_t(*found)[2] =
      bsearch((int32_t[]){one, two}, pairs->pair, pairs->count, sizeof *found, by_antennas);
  return found ? found - pairs->pair : -1;
}

static void sort_without_repeats(selection *s) {
  qsort(s->pairs.pair, s->pairs.count, sizeof *s->pairs.pair, by_antennas);
  int64_t kept = 0;
  for (int64_t i = 0; i < s->pairs.count; i++)
    if (!kept || by_antennas(s->pairs.pair[i], s->pairs.pair[kept - 1]))
      memmove(s->pairs.pair[kept++], s->pairs.pair[i], sizeof *s->pairs.pair);
  s->pairs.count = kept;
}

static const double *position(const selection *s, int64_t baseline, int end) {
  return s->r->header->enu_m + INT64_C(3) * s->r->by_number[s->pairs.pair[baseline][end]];
}

// pyuvdata's gridding rule, which decides the baseline that stands for each redundant group.
static int drop_redundant(selection *s, const airy_yaml *node, double threshold_m, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_cell_set taken;
  int64_t kept = 0;
  TRY(airy_cell_set_create(&taken, s->pairs.count, &pool, err));
  for (int64_t i = 0; i < s->pairs.count; i++) {
    double cell[3], sign = 0;
    for (int axis = 0; axis < 3; axis++) {
      double offset_m = position(s, i, 1)[axis] - position(s, i, 0)[axis];
      if (!sign && fabs(offset_m) > threshold_m) sign = offset_m;
      cell[axis] = rint(offset_m / (threshold_m / 4));
      NEED_AT(isfinite(cell[axis]), node, "is too small for a baseline of %g m", fabs(offset_m));
    }
    if (sign < 0)
      for (int axis = 0; axis < 3; axis++) cell[axis] *= -1;
    if (airy_cell_set_touches(&taken, cell)) continue;
    airy_cell_set_add(&taken, cell);
    memmove(s->pairs.pair[kept++], s->pairs.pair[i], sizeof *s->pairs.pair);
  }
  s->pairs.count = kept;
done:
  airy_pool_free(&pool);
  return rc;
}

// Above 0 if the baseline points along an axis, or else along the other horizontal one, or up.
static double lean(const selection *s, int64_t baseline, int first_axis) {
  const int axes[] = {first_axis, !first_axis, 2};
  for (int i = 0; i < 3; i++) {
    double offset_m = position(s, baseline, 1)[axes[i]] - position(s, baseline, 0)[axes[i]];
    if (fabs(offset_m) > 1e-6) return offset_m;
  }
  return 0;
}

static int conjugate(selection *s, const airy_yaml *ordering, airy_err *err) {
  static const char *const keys[] = {"conjugation_convention", "blt_order", NULL};
  static const char *const conventions[] = {"ant1<ant2", "ant2<ant1", "u>0", "u<0",
                                            "v>0",       "v<0",       NULL};
  int rc, convention = 0;
  TRY(airy_yaml_check_keys(ordering, keys, NULL, err));
  TRY(airy_yaml_choice(airy_yaml_get(ordering, keys[0]), conventions, &convention, err));
  if (!convention) goto done; // pairs stay as they were written
  for (int64_t i = 0; i < s->pairs.count; i++) {
    int32_t one = s->pairs.pair[i][0], two = s->pairs.pair[i][1];
    double forward = convention < 2 ? two - one : lean(s, i, convention / 2 - 1);
    if (convention % 2 ? forward > 0 : forward < 0) {
      s->pairs.pair[i][0] = two;
      s->pairs.pair[i][1] = one;
    }
  }
  sort_without_repeats(s);
done:
  return rc;
}

// Such a file is right, but pyuvdata's default check refuses it.
static void warn_of_coincident(const selection *s) {
  for (int64_t i = 0; i < s->pairs.count; i++) {
    const double *one = position(s, i, 0), *two = position(s, i, 1);
    if (one == two || fabs(one[0] - two[0]) + fabs(one[1] - two[1]) + fabs(one[2] - two[2]) > 1e-3)
      continue;
    const char *const *names = s->r->header->antenna_name;
    airy_warn(
        s->r->log,
        "%s: %s and %s stand in one place, so pyuvdata will need run_check_acceptability=False",
        s->r->layout_path, names[s->r->by_number[s->pairs.pair[i][0]]],
        names[s->r->by_number[s->pairs.pair[i][1]]]);
    return;
  }
}

int airy_vis_obsparam_select(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err) {
  static const char *const keys[] = {
      "antenna_nums", "antenna_names", "ant_str", "bls",      "no_autos", "redundant_threshold",
      "frequencies",  "freq_chans",    "times",   "blt_inds", NULL};
  int rc;
  selection s = {.r = r};
  double threshold_m = 0;
  const airy_yaml *select = airy_yaml_get(root, "select"), *node;
  TRY(airy_yaml_check_keys(select, keys, (const char *[]){"polarizations", NULL}, err));
  TRY(airy_yaml_flag(airy_yaml_get(select, "no_autos"), &s.no_autos, err));
  const airy_yaml *threshold = airy_yaml_get(select, "redundant_threshold");
  TRY(airy_yaml_positive(threshold, &threshold_m, err));
  TRY(airy_yaml_list(airy_yaml_get(select, "bls"), &r->scratch, &s.listed, err));
  if ((node = airy_yaml_get(select, "blt_inds"))) TRY(pick_rows(&s, node, err));
  TRY(airy_vis_obsparam_select_axes(r, select, err));
  TRY(want_antennas(&s, select, err));
  TRY((s.listed ? offer_listed : r->rows ? offer_rows : offer_all)(&s, err));
  if (s.listed || r->rows) sort_without_repeats(&s);
  if ((node = airy_yaml_get(select, "ant_str")))
    TRY(airy_vis_obsparam_ant_str(r, node, &s.pairs, err));
  NEED_AT(s.pairs.count, select, "%s", "leaves no baseline");
  if (threshold_m) TRY(drop_redundant(&s, threshold, threshold_m, err));
  TRY(conjugate(&s, airy_yaml_get(root, "ordering"), err));
  warn_of_coincident(&s);
  rc = airy_vis_obsparam_rows(r, &s.pairs, root, err);
done:
  return rc;
}
