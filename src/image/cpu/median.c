// Medians on the CPU: by a network of minima and maxima on whole vectors, which is made for the
// window, or for large windows of 8 and 16 bits by sliding histograms.
#include <stdlib.h>
#include <string.h>

#include "image/cpu/rows.h"

// A wire is a line of the window. In a box these are sorted first, once for all offsets along x.
typedef struct airy_image_network {
  int64_t strip_bytes, pitch, wires, sorting, exchanges;
  int32_t median;
  airy_image_exchange *list;
} airy_image_network;

typedef struct {
  int32_t at, home; // where a wire's value is, and where it goes once it changes
} wire;

typedef struct {
  airy_buffer list;
  wire *wires;
  int rc;
  airy_err *err;
} builder;

static void compare(builder *b, int32_t low, int32_t high) {
  wire *p = &b->wires[low], *q = &b->wires[high];
  if (!b->rc)
    b->rc = airy_buffer_append(
        &b->list, &(airy_image_exchange){.a = p->at, .b = q->at, .low = p->home, .high = q->home},
        sizeof(airy_image_exchange), b->err);
  p->at = p->home;
  q->at = q->home;
}

// Batcher's odd-even merge of every `step`th wire of two lists (Knuth, TAOCP 5.3.4).
// `out` has room for three times the result.
static void merge(builder *b, const int32_t *p, int64_t m, const int32_t *q, int64_t n,
                  int64_t step, int32_t *out) {
  if (!m || !n || m + n == 2) {
    for (int64_t i = 0; i < m + n; i++) out[i] = i < m ? p[i * step] : q[(i - m) * step];
    if (m && n) compare(b, out[0], out[1]);
    return;
  }
  int64_t evens = (m + 1) / 2 + (n + 1) / 2, odds = m + n - evens, count = 0;
  int32_t *even = out + m + n, *odd = even + evens;
  merge(b, p, (m + 1) / 2, q, (n + 1) / 2, 2 * step, even);
  merge(b, p + step, m / 2, q + step, n / 2, 2 * step, odd);
  for (int64_t i = 0; i < evens; i++) {
    out[count++] = even[i];
    if (i < odds) out[count++] = odd[i];
    if (i < odds && i + 1 < evens) compare(b, odd[i], even[i + 1]);
  }
}

typedef struct {
  int64_t first, count;
} span;

// Merges sorted lists of wires, two at a time, until the first holds all. With a rank, it drops
// the wires that can no longer have it, and ends with the one that does.
static void merge_lists(builder *b, int32_t *order, int64_t lists, int64_t length, int64_t rank,
                        span *spans, int32_t *room) {
  int64_t alive = lists * length;
  for (int64_t i = 0; i < lists; i++) spans[i] = (span){.first = i * length, .count = length};
  for (int64_t apart = 1; apart < lists; apart *= 2)
    for (int64_t i = 0; i + apart < lists; i += 2 * apart) {
      span *p = &spans[i], *q = &spans[i + apart];
      merge(b, order + p->first, p->count, order + q->first, q->count, 1, room);
      int64_t count = p->count + q->count, low = rank < 0 ? 0 : airy_max(rank - (alive - count), 0);
      p->count = (rank < 0 ? count : airy_min(count, rank + 1)) - low;
      memcpy(order + p->first, room + low, p->count * sizeof *order);
      alive -= count - p->count;
      rank -= low;
    }
  if (lists == 1 && rank >= 0) order[0] = order[rank];
}

// Drops the results that the median does not depend on.
static void prune(airy_image_network *n, airy_image_exchange *list, int64_t count, bool *needed) {
  int64_t kept = count, sorting = 0;
  needed[n->median / n->pitch] = true;
  for (int64_t k = count - 1; k >= 0; k--) {
    airy_image_exchange e = list[k];
    bool *low = &needed[e.low / n->pitch], *high = &needed[e.high / n->pitch];
    if (!*low && !*high) continue;
    list[--kept] = (airy_image_exchange){
        .a = e.a, .b = e.b, .low = *low ? e.low : -1, .high = *high ? e.high : -1};
    *low = *high = false;
    needed[e.a / n->pitch] = needed[e.b / n->pitch] = true;
    sorting += k < n->sorting;
  }
  n->sorting = sorting;
  n->list = list + kept;
  n->exchanges = count - kept;
}

static int64_t reach_of(const airy_image_window *window, int64_t line) {
  return window->reach ? (int64_t)window->reach[line] : window->before[AXIS_X];
}

int airy_image_network_plan(airy_image_window *window, airy_sample type, airy_pool *pool,
                            airy_err *err) {
  int rc = AIRY_OK;
  enum { L1_BYTES = 32 << 10, MOST_TAPS = 1 << 15 };
  airy_pool scratch = {0};
  builder b = {.err = err};
  airy_image_network *n;
  int32_t *order, *sorted, *room;
  span *spans;
  bool *needed;
  int64_t bytes = airy_sample_bytes(type), lines = window->size[AXIS_Z] * window->size[AXIS_Y],
          side = window->size[AXIS_X], taps = window->taps;
  if (bytes <= 2 && taps > (bytes == 1 && !window->reach ? 100
                            : window->size[AXIS_Z] > 1   ? 750
                                                         : 300))
    goto done;
  int64_t strip = airy_clamp(L1_BYTES / 64 / (lines + taps), 4, 12) * 64,
          pitch = airy_round_up(strip + (side - 1) * bytes, 64) | 64;
  NEED(taps <= MOST_TAPS && (lines + taps) * pitch < INT32_MAX, AIRY_EINPUT,
       "its window has %lld voxels, expected at most %d for %s; convert to uint16 first",
       (long long)taps, MOST_TAPS, airy_sample_names[type]);
  ALLOC(pool, n, 1);
  *n = (airy_image_network){.strip_bytes = strip, .pitch = pitch, .wires = lines + taps};
  ALLOC(&scratch, b.wires, n->wires);
  ALLOC(&scratch, order, taps);
  ALLOC(&scratch, sorted, lines);
  ALLOC(&scratch, room, 4 * taps + 64);
  ALLOC(&scratch, spans, taps);
  ALLOC(&scratch, needed, n->wires);
  for (int32_t i = 0; i < n->wires; i++) b.wires[i].at = b.wires[i].home = (int32_t)(i * pitch);
  for (int32_t i = 0; i < lines; i++) sorted[i] = i;
  if (!window->reach) merge_lists(&b, sorted, lines, 1, -1, spans, room);
  n->sorting = b.list.used / (int64_t)sizeof(airy_image_exchange);
  for (int64_t x = 0, count = 0; x < side; x++)
    for (int64_t line = 0; line < lines; line++) {
      if (llabs(x - side / 2) > reach_of(window, line)) continue;
      order[count] = (int32_t)(lines + count);
      b.wires[order[count++]].at = (int32_t)(sorted[line] * pitch + x * bytes);
    }
  merge_lists(&b, order, window->reach ? taps : side, window->reach ? 1 : lines, taps / 2, spans,
              room);
  TRY(b.rc);
  n->median = b.wires[order[0]].at;
  prune(n, (airy_image_exchange *)b.list.at, b.list.used / (int64_t)sizeof(airy_image_exchange),
        needed);
  COPY(pool, n->list, n->list, n->exchanges);
  window->network = n;
done:
  airy_buffer_free(&b.list);
  airy_pool_free(&scratch);
  return rc;
}

static void load_lines(const airy_image_worker *w, const airy_view *in,
                       const airy_image_window *window, int64_t z, int64_t y, int64_t x,
                       int64_t count, char *lines, int64_t pitch) {
  const int64_t *size = window->size, *before = window->before;
  for (int64_t k = 0; k < size[AXIS_Z]; k++)
    for (int64_t j = 0; j < size[AXIS_Y]; j++, lines += pitch)
      airy_image_line_load(w, in, z + k - before[AXIS_Z], y + j - before[AXIS_Y],
                           x - before[AXIS_X], count + size[AXIS_X] - 1, in->type, lines);
}

static int by_network(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                      const airy_view *out, airy_err *err) {
  int rc;
  const airy_image_network *n = window->network;
  int64_t bytes = airy_sample_bytes(in->type), pitch, end = airy_box_end(&out->box, AXIS_X);
  char *wires;
  TRY(airy_image_lines_fit(w, n->wires, n->pitch, &wires, &pitch, err));
  AIRY_EACH_ROW(out->box, z, y) {
    if (airy_worker_abandoned(w->worker)) goto done;
    for (int64_t x = out->box.at[AXIS_X], count; x < end; x += count) {
      count = airy_min(n->strip_bytes / bytes, end - x);
      load_lines(w, in, window, z, y, x, count, wires, pitch);
      airy_image_rows_of(w)->exchange(
          in->type, n->list, n->sorting, wires,
          airy_round_up((count + window->size[AXIS_X] - 1) * bytes, 64));
      airy_image_rows_of(w)->exchange(in->type, n->list + n->sorting, n->exchanges - n->sorting,
                                      wires, airy_round_up(count * bytes, 64));
      memcpy(airy_view_at(out, z, y, x), wires + n->median, count * bytes);
    }
  }
done:
  return rc;
}

// The commonest windows have a network that stays in registers.
static bool is_small_square(const airy_image_window *window, airy_sample type) {
  const int64_t *size = window->size;
  return !window->reach && size[AXIS_Z] == 1 && size[AXIS_Y] == size[AXIS_X] &&
         (size[AXIS_X] == 3 || size[AXIS_X] == 5) &&
         (type == AIRY_U8 || type == AIRY_U16 || type == AIRY_F32);
}

static int by_squares(airy_image_worker *w, const airy_view *in, int64_t side, const airy_view *out,
                      airy_err *err) {
  int rc;
  const airy_box *box = &out->box;
  int64_t count = box->size[AXIS_X], bytes = airy_sample_bytes(in->type), pitch;
  char *ring;
  TRY(airy_image_lines_fit(w, side + 1, (count + side) * bytes + 64, &ring, &pitch, err));
  char *medians = ring + side * pitch;
  AIRY_EACH_ROW(*box, z, y) {
    for (int64_t k = y == box->at[AXIS_Y] ? 0 : side - 1; k < side; k++)
      airy_image_line_load(w, in, z, y + k - side / 2, box->at[AXIS_X] - side / 2, count + side - 1,
                           in->type, ring + (y + k) % side * pitch);
    airy_image_rows_of(w)->median_of_square(in->type, side, ring, pitch, count * bytes, medians);
    memcpy(airy_view_row(out, z, y), medians, count * bytes);
  }
done:
  return rc;
}

// Perreault and Hebert (2007), with cumulative counts: a voxel's cost does not grow with y and x.
static int by_columns(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                      const airy_view *out, airy_err *err) {
  int rc;
  enum { STRIP = 512 };
  const airy_image_rows *rows = airy_image_rows_of(w);
  const airy_box *box = &out->box;
  const int64_t *size = window->size, *before = window->before;
  int64_t widest = STRIP + size[AXIS_X] - 1, pitch;
  char *room;
  TRY(airy_image_lines_fit(w, 1, widest * (int64_t)(sizeof(airy_image_tallies) + 1), &room, &pitch,
                           err));
  airy_image_tallies *tallies = (airy_image_tallies *)room;
  uint8_t *line = (uint8_t *)(tallies + widest);
  for (int64_t z = box->at[AXIS_Z];
       z < airy_box_end(box, AXIS_Z) && !airy_worker_abandoned(w->worker); z++)
    for (int64_t x = box->at[AXIS_X]; x < airy_box_end(box, AXIS_X); x += STRIP) {
      int64_t count = airy_min(STRIP, airy_box_end(box, AXIS_X) - x),
              padded = count + size[AXIS_X] - 1, top = box->at[AXIS_Y];
      memset(tallies, 0, padded * sizeof *tallies);
      for (int64_t y = top + 1 - size[AXIS_Y]; y < airy_box_end(box, AXIS_Y); y++) {
        for (int64_t k = z - before[AXIS_Z]; k <= z + before[AXIS_Z]; k++) {
          airy_image_line_load(w, in, k, y + before[AXIS_Y], x - before[AXIS_X], padded, AIRY_U8,
                               line);
          rows->tally_bytes(line, padded, 1, tallies);
          if (y <= top) continue;
          airy_image_line_load(w, in, k, y - before[AXIS_Y] - 1, x - before[AXIS_X], padded,
                               AIRY_U8, line);
          rows->tally_bytes(line, padded, -1, tallies);
        }
        if (y >= top)
          rows->median_of_tallies(tallies, size[AXIS_X], (int)(window->taps / 2), count,
                                  (uint8_t *)airy_view_at(out, z, y, x));
      }
    }
done:
  return rc;
}

typedef struct {
  int32_t fine[1 << 16], coarse[1 << 12];
} histogram;

// Returns the change in the number of keys below the median.
static inline int32_t tally(histogram *h, int32_t key, int32_t median, int32_t change) {
  h->fine[key] += change;
  h->coarse[key >> 4] += change;
  return key < median ? change : 0;
}

static inline int32_t seek(const histogram *h, int32_t median, int64_t rank, int64_t *below) {
  while (*below > rank) {
    bool leaps = median % 16 == 0 && *below - h->coarse[median / 16 - 1] > rank;
    median -= leaps ? 16 : 1;
    *below -= leaps ? h->coarse[median / 16] : h->fine[median];
  }
  while (*below + h->fine[median] <= rank) {
    bool leaps = median % 16 == 0 && *below + h->coarse[median / 16] <= rank;
    *below += leaps ? h->coarse[median / 16] : h->fine[median];
    median += leaps ? 16 : 1;
  }
  return median;
}

// Huang's method. Keys have 16 bits, and signed ones their top bit flipped.
static int by_histogram(airy_image_worker *w, const airy_view *in, const airy_image_window *window,
                        const airy_view *out, airy_err *err) {
  int rc;
  const int64_t *size = window->size, *before = window->before;
  int64_t lines = size[AXIS_Z] * size[AXIS_Y], count = out->box.size[AXIS_X], pitch;
  airy_sample type = in->type % 2 ? AIRY_I16 : AIRY_U16;
  int32_t flip = type == AIRY_I16 ? 0x8000 : 0, median = flip;
  char *first;
  TRY(airy_image_lines_fit(w, lines + 1, (count + size[AXIS_X]) * 2, &first, &pitch, err));
  TRY(airy_buffer_fit(&w->table,
                      (int64_t)sizeof(histogram) + lines * 2 * (int64_t)sizeof(uint16_t *), err));
  histogram *h = memset(w->table.at, 0, sizeof *h);
  const uint16_t *(*ends)[2] = (void *)(h + 1); // of each line of the window, at x = 0
  uint16_t *result = (uint16_t *)(first + lines * pitch);
  AIRY_EACH_ROW(out->box, z, y) {
    int64_t below = 0, used = 0;
    if (airy_worker_abandoned(w->worker)) goto done;
    for (int64_t k = 0; k < lines; k++) {
      uint16_t *line = (uint16_t *)(first + k * pitch);
      int64_t reach = reach_of(window, k);
      if (reach < 0) continue;
      airy_image_line_load(
          w, in, z + k / size[AXIS_Y] - before[AXIS_Z], y + k % size[AXIS_Y] - before[AXIS_Y],
          out->box.at[AXIS_X] - before[AXIS_X], count + size[AXIS_X] - 1, type, line);
      ends[used][0] = line + before[AXIS_X] - reach;
      ends[used][1] = line + before[AXIS_X] + reach;
      for (const uint16_t *key = ends[used][0]; key < ends[used][1]; key++)
        below += tally(h, *key ^ flip, median, 1);
      used++;
    }
    for (int64_t x = 0; x < count; x++) {
      for (int64_t k = 0; k < used; k++) below += tally(h, ends[k][1][x] ^ flip, median, 1);
      median = seek(h, median, window->taps / 2, &below);
      result[x] = (uint16_t)(median ^ flip);
      for (int64_t k = 0; k < used; k++) below += tally(h, ends[k][0][x] ^ flip, median, -1);
    }
    for (int64_t k = 0; k < used; k++)
      for (const uint16_t *key = ends[k][0]; key < ends[k][1]; key++)
        tally(h, key[count] ^ flip, median, -1);
    airy_image_row_convert(w, type, result, count, out->type, airy_view_row(out, z, y));
  }
done:
  return rc;
}

int airy_image_cpu_median(airy_image_worker *w, const airy_view *in,
                          const airy_image_window *window, const airy_view *out, airy_err *err) {
  if (is_small_square(window, in->type)) return by_squares(w, in, window->size[AXIS_X], out, err);
  if (window->network) return by_network(w, in, window, out, err);
  bool columns = in->type == AIRY_U8 && !window->reach && window->taps <= INT16_MAX;
  return (columns ? by_columns : by_histogram)(w, in, window, out, err);
}
