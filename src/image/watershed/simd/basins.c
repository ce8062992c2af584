#include "image/watershed/basins.h"

#include <stdlib.h>
#include <string.h>

#include "image/cpu/rows.h"
#include "image/watershed/key_map.h"
#include "num/simd/lanes.h"

enum { OWN = sizeof(REAL) == 4 ? AIRY_F32 : AIRY_F64 };
enum { LEAST_BRICKS = 4, MOST_BRICKS = 128, MOST_PATH = 1024, MOST_REMEMBERED = 1 << 16 };
enum { NO_BASIN = ~0, SHORTENING_SWEEPS = 3 };

static const int64_t brick_sides[] = {4, 8, 256};

// A box of the volume, with a rim of one voxel. Beyond the volume that is lower than any value.
typedef struct {
  airy_box box;
  int64_t pitch, plane;
  REAL *values;
  uint32_t *seeds; // or NULL
} patch;

typedef struct {
  const airy_image_landscape *land;
  airy_image_worker *w;
  const int64_t *size; // of the volume
  REAL above;
  patch own;
  int32_t *next; // the index of a voxel's highest neighbour, or its own; later ~(its basin + 1)
  airy_buffer *basins;
  airy_key_map by_key, by_place; // basins; the second has voxels on paths outside the tile
  airy_pool pool;
  patch bricks[MOST_BRICKS]; // of the volume around the tile
  int most_bricks, brick_count, last_brick, oldest_brick;
} search;

static patch patch_of(airy_box box) {
  patch p = {.box = box, .pitch = box.size[AXIS_X] + 2};
  p.plane = p.pitch * (box.size[AXIS_Y] + 2);
  return p;
}

static int64_t cells_of(const patch *p) { return p->plane * (p->box.size[AXIS_Z] + 2); }

static int64_t index_in(const patch *p, int64_t z, int64_t y, int64_t x) {
  const int64_t *at = p->box.at;
  return (z - at[AXIS_Z] + 1) * p->plane + (y - at[AXIS_Y] + 1) * p->pitch + x - at[AXIS_X] + 1;
}

static void find_voxel(const patch *p, int32_t index, int64_t *at) {
  int32_t plane = (int32_t)p->plane, pitch = (int32_t)p->pitch;
  at[AXIS_Z] = p->box.at[AXIS_Z] - 1 + index / plane;
  at[AXIS_Y] = p->box.at[AXIS_Y] - 1 + index % plane / pitch;
  at[AXIS_X] = p->box.at[AXIS_X] - 1 + index % pitch;
}

static int64_t place_of(const search *s, const int64_t *at) {
  return (at[AXIS_Z] * s->size[AXIS_Y] + at[AXIS_Y]) * s->size[AXIS_X] + at[AXIS_X];
}

static int64_t place_at(const search *s, int32_t index) {
  int64_t at[3];
  find_voxel(&s->own, index, at);
  return place_of(s, at);
}

static int load_seeds(const search *s, const patch *p, airy_box inside, airy_err *err) {
  int rc;
  const airy_image_step *step = s->land->step;
  airy_image_worker *w = s->w;
  airy_view view;
  TRY(airy_buffer_fit(&w->table,
                      airy_voxels(inside.size) * airy_sample_bytes(step->other->form.type), err));
  TRY(airy_stack_read(airy_image_step_reader(w, s->land->flow, step), step->other,
                      airy_image_step_other_volume(step, s->land->flow), inside, w->table.at, &view,
                      err));
  AIRY_EACH_ROW(inside, z, y) {
    TRY(airy_image_load_labels(w, step, &view, z, y,
                               p->seeds + index_in(p, z, y, inside.at[AXIS_X]), err));
  }
done:
  return rc;
}

static int load(const search *s, const patch *p, airy_err *err) {
  int rc;
  airy_box rimmed = p->box, inside;
  airy_view view;
  for (int a = 0; a < 3; a++) {
    rimmed.at[a]--;
    rimmed.size[a] += 2;
    inside.at[a] = airy_max(rimmed.at[a], 0);
    inside.size[a] = airy_min(airy_box_end(&rimmed, a), s->size[a]) - inside.at[a];
  }
  TRY(airy_image_flow_read(s->land->flow, s->w, inside, &s->w->table, &view, err));
  AIRY_EACH_ROW(rimmed, z, y) {
    REAL *row = p->values + index_in(p, z, y, rimmed.at[AXIS_X]);
    if (z < 0 || y < 0 || z == s->size[AXIS_Z] || y == s->size[AXIS_Y]) {
      for (int64_t x = 0; x < p->pitch; x++) row[x] = -INFINITY;
      continue;
    }
    row[0] = row[p->pitch - 1] = -INFINITY;
    airy_image_row_convert(s->w, view.type, airy_view_row(&view, z, y), inside.size[AXIS_X],
                           (airy_sample)OWN, row + inside.at[AXIS_X] - rimmed.at[AXIS_X]);
  }
  if (p->seeds) rc = load_seeds(s, p, inside, err);
done:
  return rc;
}

// The index of the highest of the 27 voxels around one.
AIRY_INLINE int32_t highest_around(const REAL *values, int32_t i, int32_t plane, int32_t pitch) {
  REAL best = -INFINITY;
  int32_t step = 0;
  _Pragma("GCC unroll 27") for (int n = 0; n < 27; n++) {
    int32_t offset = (n / 9 - 1) * plane + (n / 3 % 3 - 1) * pitch + n % 3 - 1;
    REAL value = (values + offset)[i];
    step = value > best ? offset : step;
    best = value > best ? value : best;
  }
  return i + step;
}

// The highest of each column of nine rows is found first, and then that of three columns.
static void point_row(const search *s, int32_t start, REAL *restrict best, int32_t *restrict from) {
  const int32_t plane = (int32_t)s->own.plane, pitch = (int32_t)s->own.pitch;
  const REAL *restrict row = s->own.values + start, above = s->above;
  int32_t *restrict next = s->next + start;
  int any = 0;
  for (int32_t x = 1; x < pitch - 1; x++) any |= row[x] > above;
  if (!any) {
    memset(next + 1, 0xFF, (pitch - 2) * sizeof *next);
    return;
  }
  SIMD for (int64_t x = 0; x < pitch; x++) {
    REAL top = -INFINITY;
    int32_t step = 0;
    _Pragma("GCC unroll 9") for (int n = 0; n < 9; n++) {
      int32_t offset = (n / 3 - 1) * plane + (n % 3 - 1) * pitch;
      REAL value = (row + offset)[x];
      step = value > top ? offset : step;
      top = value > top ? value : top;
    }
    best[x] = top;
    from[x] = start + (int32_t)x + step;
  }
  SIMD for (int32_t x = 1; x < pitch - 1; x++) {
    REAL top = best[x - 1];
    int32_t index = from[x - 1];
    _Pragma("GCC unroll 2") for (int dx = 0; dx < 2; dx++) {
      REAL value = best[x + dx];
      int32_t other = from[x + dx];
      index = (value > top) | ((value == top) & (other < index)) ? other : index;
      top = value > top ? value : top;
    }
    next[x] = row[x] > above ? index : NO_BASIN;
  }
}

// Voxels of the rim point to themselves, as do peaks and seeds.
static int point_uphill(const search *s, airy_err *err) {
  int rc;
  const patch *p = &s->own;
  const int64_t depth = p->box.size[AXIS_Z], height = p->box.size[AXIS_Y], pitch = p->pitch;
  TRY(airy_buffer_fit(&s->w->lines, pitch * (int64_t)(sizeof(REAL) + sizeof(int32_t)), err));
  REAL *best = (REAL *)s->w->lines.at;
  for (int64_t k = 0; k < depth + 2; k++)
    for (int64_t j = 0; j < height + 2; j++) {
      int32_t start = (int32_t)(k * p->plane + j * pitch), end = start + (int32_t)pitch;
      if (!k || !j || k > depth || j > height) {
        for (int32_t i = start; i < end; i++) s->next[i] = i;
        continue;
      }
      s->next[start] = start;
      s->next[end - 1] = end - 1;
      point_row(s, start, best, (int32_t *)(best + pitch));
      if (p->seeds)
        for (int32_t i = start + 1; i < end - 1; i++)
          s->next[i] = p->seeds[i] && s->next[i] >= 0 ? i : s->next[i];
    }
done:
  return rc;
}

static bool holds(const patch *p, const int64_t *at) {
  for (int a = 0; a < 3; a++)
    if (airy_box_nearest(&p->box, a, at[a]) != at[a]) return false;
  return true;
}

static int find_patch(search *s, const int64_t *at, const patch **found, airy_err *err) {
  int rc = AIRY_OK;
  *found = &s->own;
  if (holds(&s->own, at)) goto done;
  for (int i = 0; i < s->brick_count; i++) {
    *found = &s->bricks[s->last_brick];
    if (holds(*found, at)) goto done;
    s->last_brick = (s->last_brick + 1) % s->brick_count;
  }
  airy_box box, largest = {0};
  for (int a = 0; a < 3; a++) {
    box.at[a] = at[a] - at[a] % brick_sides[a];
    box.size[a] = airy_min(brick_sides[a], s->size[a] - box.at[a]);
    largest.size[a] = airy_min(brick_sides[a], s->size[a]);
  }
  s->last_brick = s->oldest_brick;
  s->oldest_brick = (s->oldest_brick + 1) % s->most_bricks;
  patch *brick = &s->bricks[s->last_brick], fresh = patch_of(box), room = patch_of(largest);
  if (s->last_brick == s->brick_count) {
    ALLOC(&s->pool, brick->values, cells_of(&room));
    if (s->own.seeds) ALLOC(&s->pool, brick->seeds, cells_of(&room));
    s->brick_count++;
  }
  fresh.values = brick->values;
  fresh.seeds = brick->seeds;
  *brick = fresh;
  *found = brick;
  rc = load(s, brick, err);
done:
  return rc;
}

static int name_basin(search *s, airy_image_basin basin, uint32_t *number, airy_err *err) {
  *number = airy_key_map_find(&s->by_key, basin.key);
  if (*number != AIRY_NO_NUMBER) return AIRY_OK;
  *number = (uint32_t)s->by_key.count;
  int rc = airy_key_map_add(&s->by_key, basin.key, *number, err);
  return rc ? rc : airy_buffer_append(s->basins, &basin, sizeof basin, err);
}

// From a voxel that points to itself, to the end of its path. `first` is the voxel that asks.
static int climb(search *s, int32_t index, int32_t first, uint32_t *number, airy_err *err) {
  int rc = AIRY_OK;
  int64_t at[3], path[MOST_PATH], steps = 0;
  find_voxel(&s->own, index, at);
  for (;;) {
    const patch *p;
    int64_t place = place_of(s, at);
    *number = airy_key_map_find(&s->by_place, place);
    if (*number != AIRY_NO_NUMBER) break;
    TRY(find_patch(s, at, &p, err));
    int32_t i = (int32_t)index_in(p, at[AXIS_Z], at[AXIS_Y], at[AXIS_X]);
    int32_t higher = highest_around(p->values, i, (int32_t)p->plane, (int32_t)p->pitch);
    int64_t seed = p->seeds ? p->seeds[i] : 0;
    if (seed || higher == i) {
      // With seeds a peak's height plays no part, and only a seed's is infinite.
      airy_image_basin basin = {.key = seed ? -seed : place,
                                .first = place_at(s, first),
                                .peak = seed       ? INFINITY
                                        : p->seeds ? 0
                                                   : p->values[i]};
      TRY(name_basin(s, basin, number, err));
      break;
    }
    if (steps < MOST_PATH) path[steps++] = place;
    find_voxel(p, higher, at);
  }
  if (s->by_place.count > MOST_REMEMBERED) {
    airy_buffer_free(&s->by_place.room);
    s->by_place = (airy_key_map){0};
  }
  for (int64_t i = 1; i < steps; i++) // the first is known from the tile's own rim
    TRY(airy_key_map_add(&s->by_place, path[i], *number, err));
done:
  return rc;
}

static int resolve_voxel(search *s, int32_t i, airy_err *err) {
  int rc = AIRY_OK;
  int32_t *next = s->next, end = i, found;
  while ((found = next[end]) >= 0 && found != end) end = found;
  if (found >= 0) {
    uint32_t number;
    TRY(climb(s, end, i, &number, err));
    next[end] = found = ~(int32_t)(number + 1);
  }
  for (int32_t later; i != end; i = later) {
    later = next[i];
    next[i] = found;
  }
done:
  return rc;
}

enum { BLOCK = 32 };

// Each voxel of a block takes over the pointer of the one that it points to. Returns a bit for each
// that still has no basin.
AIRY_INLINE uint32_t jump(int32_t *next, int32_t first, int32_t length) {
  int32_t all = -1, further[BLOCK];
  uint32_t open = 0;
  for (int32_t i = 0; i < length; i++) all &= next[first + i];
  if (all < 0) return 0;
  SIMD for (int32_t i = 0; i < length; i++) {
    int32_t own = next[first + i];
    further[i] = own < 0 ? first + i : own;
  }
  _Pragma("GCC unroll 8") for (int32_t i = 0; i < length; i++) next[first + i] = next[further[i]];
  for (int32_t i = 0; i < length; i++) open |= (uint32_t)(next[first + i] >= 0) << i;
  return open;
}

// A sweep shortens all the steps that go against it to one. Unlike a walk along each path, its
// loads do not wait for each other.
static void shorten_paths(const search *s, bool backwards) {
  int32_t blocks = (int32_t)(cells_of(&s->own) / BLOCK);
  for (int32_t i = 0; i < blocks; i++)
    jump(s->next, (backwards ? blocks - 1 - i : i) * BLOCK, BLOCK);
}

static int resolve_row(search *s, int32_t start, int32_t count, airy_err *err) {
  int rc = AIRY_OK;
  for (int32_t first = start; first < start + count; first += BLOCK) {
    int32_t left = start + count - first;
    uint32_t open = left >= BLOCK ? jump(s->next, first, BLOCK) : jump(s->next, first, left);
    for (; open; open &= open - 1) TRY(resolve_voxel(s, first + __builtin_ctz(open), err));
  }
done:
  return rc;
}

static int note_pass(const search *s, int32_t i, int32_t j, airy_key_map *pairs,
                     airy_buffer *passes, airy_err *err) {
  const REAL *values = s->own.values;
  bool first_is_low = values[i] < values[j] || (values[i] == values[j] && i > j);
  int32_t low = first_is_low ? i : j, high = first_is_low ? j : i;
  int64_t a = ~s->next[i] - 1, b = ~s->next[j] - 1, key = airy_min(a, b) << 32 | airy_max(a, b);
  uint32_t number = airy_key_map_find(pairs, key);
  airy_image_pass *known = number == AIRY_NO_NUMBER ? NULL : (airy_image_pass *)passes->at + number;
  if (known && values[low] < known->low) return AIRY_OK;
  airy_image_pass pass = {.low = values[low],
                          .high = values[high],
                          .low_at = place_at(s, low),
                          .high_at = place_at(s, high),
                          .basins = {(uint32_t)a, (uint32_t)b}};
  if (known) {
    if (airy_image_pass_order(&pass, known) < 0) *known = pass;
    return AIRY_OK;
  }
  int rc = airy_key_map_add(pairs, key, (uint32_t)pairs->count, err);
  return rc ? rc : airy_buffer_append(passes, &pass, sizeof pass, err);
}

// A pass can join two basins only if one does not stand out above it. Then it does not stand out
// above its own voxel of the pair either, and only such voxels need look around.
static int find_passes(const search *s, airy_buffer *passes, airy_err *err) {
  int rc = AIRY_OK;
  const patch *p = &s->own;
  const int32_t plane = (int32_t)p->plane, pitch = (int32_t)p->pitch, *next = s->next;
  const airy_image_basin *basins = (const airy_image_basin *)s->basins->at;
  airy_key_map pairs = {0};
  AIRY_EACH_ROW(p->box, z, y) {
    int32_t start = (int32_t)index_in(p, z, y, p->box.at[AXIS_X]);
    for (int32_t i = start; i < start + pitch - 2; i++) {
      if (next[i] == NO_BASIN || airy_image_stands_out(basins[~next[i] - 1].peak, p->values[i],
                                                       s->land->tolerance, p->seeds))
        continue;
      uint32_t others = 0;
      _Pragma("GCC unroll 27") for (int n = 0; n < 27; n++) {
        int32_t other = next[i + (n / 9 - 1) * plane + (n / 3 % 3 - 1) * pitch + n % 3 - 1];
        others |= (uint32_t)((other < NO_BASIN) & (other != next[i])) << n;
      }
      for (; others; others &= others - 1) {
        int n = __builtin_ctz(others);
        int32_t j = i + (n / 9 - 1) * plane + (n / 3 % 3 - 1) * pitch + n % 3 - 1;
        TRY(note_pass(s, i, j, &pairs, passes, err));
      }
    }
  }
done:
  airy_buffer_free(&pairs.room);
  return rc;
}

static int find(const airy_image_landscape *land, airy_image_worker *w, airy_box box,
                airy_buffer *basins, airy_buffer *passes, const airy_view *out, airy_err *err) {
  int rc;
  search s = {.land = land,
              .w = w,
              .size = land->step->in.size,
              .above = (REAL)land->above,
              .own = patch_of(box),
              .basins = basins};
  int64_t cells = cells_of(&s.own), seed_bytes = land->step->other ? sizeof(uint32_t) : 0;
  if (s.above > land->above) s.above = nextafterf((float)s.above, -INFINITY);
  s.most_bricks = (int)airy_clamp(cells / airy_voxels(brick_sides) / 2, LEAST_BRICKS, MOST_BRICKS);
  basins->used = 0;
  if (passes) passes->used = 0;
  NEED(cells < INT32_MAX, AIRY_EINPUT, "a tile of %s voxels is too large; pass a smaller --tile",
       airy_size_show(box.size).text);
  TRY(airy_buffer_renew(&w->own[2], cells * (int64_t)(sizeof(REAL) + sizeof(int32_t) + seed_bytes),
                        err));
  s.own.values = (REAL *)w->own[2].at;
  s.next = (int32_t *)(s.own.values + cells);
  if (seed_bytes) s.own.seeds = (uint32_t *)(s.next + cells);
  TRY(load(&s, &s.own, err));
  TRY(point_uphill(&s, err));
  for (int sweep = 0; sweep < SHORTENING_SWEEPS; sweep++) shorten_paths(&s, sweep % 2 == 0);
  AIRY_EACH_ROW(box, z, y) {
    TRY(resolve_row(&s, (int32_t)index_in(&s.own, z, y, box.at[AXIS_X]), (int32_t)box.size[AXIS_X],
                    err));
  }
  if (passes) TRY(find_passes(&s, passes, err));
  if (!out) goto done;
  AIRY_EACH_ROW(out->box, z, y) {
    const int32_t *from = s.next + index_in(&s.own, z, y, out->box.at[AXIS_X]);
    int32_t *to = (int32_t *)airy_view_row(out, z, y);
    for (int64_t x = 0, count = out->box.size[AXIS_X]; x < count; x++) to[x] = ~from[x];
  }
done:
  airy_buffer_free(&s.by_key.room);
  airy_buffer_free(&s.by_place.room);
  airy_pool_free(&s.pool);
  return rc;
}

static void look_up(const uint32_t *table, const airy_view *view) {
  AIRY_EACH_ROW(view->box, z, y) {
    uint32_t *row = (uint32_t *)airy_view_row(view, z, y);
    SIMD for (int64_t x = 0; x < view->box.size[AXIS_X]; x++) row[x] = table[(int32_t)row[x]];
  }
}

const airy_image_basin_kernels AIRY_AT_LEVEL(AIRY_JOIN(airy_image_basins, REAL)) = {
    .find = find, .look_up = look_up};
