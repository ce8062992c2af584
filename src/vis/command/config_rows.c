// Which of the times and baselines become rows of the output, and in what order.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "vis/command/observation.h"

enum { TIME, BASELINE, ANT1, ANT2, BDA, UNSORTED };
static const char *const order_names[] = {
    [TIME] = "time", [BASELINE] = "baseline", [ANT1] = "ant1",
    [ANT2] = "ant2", [BDA] = "bda",           [UNSORTED] = NULL};

typedef struct {
  airy_vis_obsparam *r;
  const airy_vis_pairs *pairs;
  int major, minor;
  int64_t count;
  airy_uvh5_row *row;
} arrangement;

static int read_order(arrangement *a, const airy_yaml *node, airy_err *err) {
  static const int usual_minor[] = {
      [TIME] = BASELINE, [BASELINE] = TIME, [ANT1] = ANT2, [ANT2] = ANT1, [BDA] = BASELINE};
  int rc;
  airy_vis_obsparam *r = a->r;
  const airy_yaml *list = NULL;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  a->major = r->like_path ? UNSORTED : TIME;
  if (list) EXPECT(list->count == 1 || list->count == 2, list, "one or two keys to sort by");
  if (list) TRY(airy_yaml_choice(list->items[0], order_names, &a->major, err));
  if (a->major == UNSORTED) goto done;
  a->minor = a->major;
  if (list && list->count == 2) TRY(airy_yaml_choice(list->items[1], order_names, &a->minor, err));
  if (a->minor == a->major) a->minor = usual_minor[a->major];
  NEED_AT(a->minor != BDA &&
              (a->minor == usual_minor[a->major] || (a->major != BDA && a->major != BASELINE)),
          list, "cannot sort by %s and then %s", order_names[a->major], order_names[a->minor]);
  r->header->row_order = order_names[BDA];
  if (a->major != BDA)
    PRINT(r->pool, r->header->row_order, "%s, %s", order_names[a->major], order_names[a->minor]);
done:
  return rc;
}

static int list_all(arrangement *a, airy_err *err) {
  int rc;
  const airy_uvh5_header *header = a->r->header;
  ALLOC(a->r->pool, a->row, airy_times(header->times, a->pairs->count));
  for (int64_t time = 0; time < header->times; time++)
    for (int64_t baseline = 0; baseline < a->pairs->count; baseline++)
      a->row[a->count++] = (airy_uvh5_row){
          .time = time, .baseline = baseline, .integration_s = header->integration_s[time]};
done:
  return rc;
}

// Those whose time and pair, either way round, are still selected.
static int list_surviving(arrangement *a, airy_err *err) {
  int rc;
  const airy_vis_obsparam *r = a->r;
  const double *utc_jd = r->header->utc_jd;
  ALLOC(r->pool, a->row, r->row_count);
  for (const airy_vis_listed_row *row = r->rows; row < r->rows + r->row_count; row++) {
    int64_t time = airy_interval(utc_jd, sizeof *utc_jd, r->header->times, row->utc_jd);
    time += time + 1 < r->header->times && utc_jd[time + 1] == row->utc_jd;
    int64_t baseline = airy_vis_pairs_find(a->pairs, row->place[0], row->place[1]);
    if (baseline < 0) baseline = airy_vis_pairs_find(a->pairs, row->place[1], row->place[0]);
    if (baseline >= 0 && utc_jd[time] == row->utc_jd)
      a->row[a->count++] =
          (airy_uvh5_row){.time = time, .baseline = baseline, .integration_s = row->integration_s};
  }
done:
  return rc;
}

// Pairs are sorted, so a baseline's index orders it by ant1 and then ant2.
static int by_keys(const void *one, const void *two, void *self) {
  const arrangement *a = self;
  const airy_uvh5_row *x = one, *y = two;
  const int32_t *first = a->pairs->pair[x->baseline], *second = a->pairs->pair[y->baseline];
  int order[] = {[TIME] = AIRY_ORDER(x->time, y->time),
                 [BASELINE] = AIRY_ORDER(x->baseline, y->baseline),
                 [ANT1] = AIRY_ORDER(first[0], second[0]),
                 [ANT2] = AIRY_ORDER(first[1], second[1]),
                 [BDA] = AIRY_ORDER(x->integration_s, y->integration_s)};
  return 8 * order[a->major] + 4 * order[a->minor] + 2 * order[BASELINE] + order[TIME];
}

static void drop_unused_times(arrangement *a, int64_t *new_index) {
  airy_uvh5_header *header = a->r->header;
  int64_t times = 0;
  for (int64_t i = 0; i < a->count; i++) new_index[a->row[i].time] = 1;
  for (int64_t i = 0; i < header->times; i++) {
    if (!new_index[i]) continue;
    header->utc_jd[times] = header->utc_jd[i];
    header->integration_s[times] = header->integration_s[i];
    new_index[i] = times++;
  }
  for (int64_t i = 0; i < a->count; i++) a->row[i].time = new_index[a->row[i].time];
  header->times = times;
}

// Baselines are numbered as they first appear, so that most orders by time need no map.
static int keep_used_pairs(arrangement *a, airy_err *err) {
  int rc;
  airy_vis_obsparam *r = a->r;
  int64_t *new_index, count = 0; // plus one
  int32_t *pairs;
  ALLOC(&r->scratch, new_index, a->pairs->count);
  ALLOC(r->pool, pairs, 2 * a->pairs->count);
  for (int64_t i = 0; i < (a->row ? a->count : a->pairs->count); i++) {
    int64_t old = a->row ? a->row[i].baseline : i;
    if (!new_index[old]) {
      for (int end = 0; end < 2; end++)
        pairs[2 * count + end] = r->by_number[a->pairs->pair[old][end]];
      new_index[old] = ++count;
    }
    if (a->row) a->row[i].baseline = new_index[old] - 1;
  }
  r->header->baselines = count;
  r->header->pairs = pairs;
done:
  return rc;
}

// Whether the rows are every time and baseline, in order, with their time's integration.
static bool is_plain(const arrangement *a) {
  const airy_uvh5_header *h = a->r->header;
  if (a->count != airy_times(h->times, h->baselines)) return false;
  for (int64_t i = 0; i < a->count; i++) {
    const airy_uvh5_row *row = &a->row[i];
    if (row->time * h->baselines + row->baseline != i) return false;
    if (row->integration_s != h->integration_s[row->time]) return false;
  }
  return true;
}

static int map_rows(const arrangement *a, airy_err *err) {
  int rc = AIRY_OK;
  airy_uvh5_header *h = a->r->header;
  int64_t *row_of, cells = airy_times(h->times, h->baselines);
  if (is_plain(a)) goto done;
  ALLOC(a->r->pool, row_of, cells);
  memset(row_of, -1, cells * sizeof *row_of);
  for (int64_t i = 0; i < a->count; i++) {
    const airy_uvh5_row *row = &a->row[i];
    const int32_t *pair = h->pairs + 2 * row->baseline;
    int64_t *cell = &row_of[row->time * h->baselines + row->baseline];
    NEED(*cell < 0, AIRY_EINPUT,
         "%s: the baseline (%" PRId64 ", %" PRId64 ") comes twice at JD %.8f", a->r->layout_path,
         h->antenna_number[pair[0]], h->antenna_number[pair[1]], h->utc_jd[row->time]);
    *cell = i;
  }
  h->rows = a->count;
  h->row = a->row;
  h->row_of = row_of;
done:
  return rc;
}

int airy_vis_obsparam_rows(airy_vis_obsparam *r, const airy_vis_pairs *pairs, const airy_yaml *root,
                           airy_err *err) {
  int rc;
  arrangement a = {.r = r, .pairs = pairs};
  int64_t *new_time;
  TRY(read_order(&a, airy_yaml_get(airy_yaml_get(root, "ordering"), "blt_order"), err));
  if (!r->rows && a.major == TIME && a.minor != ANT2) return keep_used_pairs(&a, err);
  TRY(r->rows ? list_surviving(&a, err) : list_all(&a, err));
  NEED_AT(a.count, airy_yaml_get(root, "select"), "%s", "leaves no row");
  if (a.major != UNSORTED) qsort_r(a.row, a.count, sizeof *a.row, by_keys, &a);
  ALLOC(&r->scratch, new_time, r->header->times);
  drop_unused_times(&a, new_time);
  TRY(keep_used_pairs(&a, err));
  rc = map_rows(&a, err);
done:
  return rc;
}
