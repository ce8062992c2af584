#include "volume/chunk_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_CELL_BYTES = 256 << 10, MOST_POSTPONED = 256 };

typedef struct {
  const airy_stack *stack; // NULL if it is empty
  int64_t volume, at[3];
  int64_t last_use;
  int users;
  bool ready;
} slot;

struct airy_chunk_cache {
  airy_pool pool;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  slot *slots;
  char *values;
  int64_t cells, cell_bytes, uses;
};

bool airy_stack_has_chunks(const airy_stack *stack) {
  return stack->array && stack->array->layout == AIRY_ARRAY_CHUNKS && stack->grain[AXIS_Z];
}

int64_t airy_chunk_cache_cell(const airy_stack *stack, int64_t *sides) {
  int64_t bytes = airy_sample_bytes(stack->form.type);
  memcpy(sides, stack->grain, sizeof stack->grain);
  for (int a = AXIS_X; a >= 0; a--)
    while (sides[a] < stack->form.size[a] && airy_voxels(sides) < LEAST_CELL_BYTES / bytes)
      sides[a] = airy_min(2 * sides[a], stack->form.size[a]);
  return airy_times(airy_voxels(sides), bytes);
}

int64_t airy_chunk_cache_span_bytes(const airy_stack *stack, int64_t planes, int64_t rows) {
  const int64_t *size = stack->form.size;
  int64_t sides[3], bytes = airy_chunk_cache_cell(stack, sides);
  int64_t deep[] = {airy_min(planes + sides[AXIS_Z], size[AXIS_Z]),
                    airy_min(rows + sides[AXIS_Y], size[AXIS_Y]), size[AXIS_X]};
  return airy_times(airy_tiles_count(deep, sides), bytes);
}

int airy_chunk_cache_create(int64_t cells, int64_t cell_bytes, airy_chunk_cache **cache,
                            airy_err *err) {
  int rc;
  airy_chunk_cache *c = *cache = malloc(sizeof *c);
  HAVE_MEMORY(c);
  *c = (airy_chunk_cache){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .cells = cells,
                          .cell_bytes = airy_round_up(cell_bytes, AIRY_CACHE_LINE)};
  ALLOC(&c->pool, c->slots, cells);
  ALLOC_HUGE(&c->pool, c->values, cells * c->cell_bytes);
done:
  return rc;
}

void airy_chunk_cache_free(airy_chunk_cache *cache) {
  if (cache) airy_pool_free(&cache->pool);
  free(cache);
}

// The slot that has or is getting the cell, or else the idle one that was used longest ago.
static slot *find_slot(const airy_chunk_cache *cache, const slot *wanted, bool *found) {
  slot *oldest = NULL;
  for (slot *s = cache->slots; s < cache->slots + cache->cells; s++) {
    *found = !memcmp(s, wanted, offsetof(slot, last_use));
    if (*found) return s;
    if (!s->users && (!oldest || s->last_use < oldest->last_use)) oldest = s;
  }
  return oldest;
}

// A slot that is not ready is the caller's to fill. NULL if it would have to wait, and may not.
static slot *take_slot(airy_chunk_cache *cache, const slot *wanted, bool waits) {
  bool found = false;
  pthread_mutex_lock(&cache->lock);
  slot *s = find_slot(cache, wanted, &found);
  for (; waits && (!s || (found && !s->ready)); s = find_slot(cache, wanted, &found))
    pthread_cond_wait(&cache->changed, &cache->lock);
  if (s && found && !s->ready) s = NULL;
  if (s && !found) *s = *wanted;
  if (s) {
    s->users++;
    s->last_use = ++cache->uses;
  }
  pthread_mutex_unlock(&cache->lock);
  return s;
}

static void mark_slot(airy_chunk_cache *cache, slot *s, bool ready, int leaving) {
  pthread_mutex_lock(&cache->lock);
  if (!ready) s->stack = NULL;
  if (s->ready != ready) s->ready = ready;
  s->users -= leaving;
  pthread_cond_broadcast(&cache->changed);
  pthread_mutex_unlock(&cache->lock);
}

typedef struct {
  airy_array_reader *reader;
  const airy_stack *stack;
  int64_t volume;
  const airy_view *to;
  int64_t sides[3];
  airy_box cells; // those that the view touches, in voxels
} request;

static int copy_cell(const request *r, int64_t number, bool waits, bool *copied, airy_err *err) {
  int rc = AIRY_OK;
  airy_chunk_cache *cache = r->stack->cache;
  airy_box cell = airy_tiles_box(r->cells.size, r->sides, number), common;
  slot wanted = {.stack = r->stack, .volume = r->volume};
  for (int a = 0; a < 3; a++) {
    wanted.at[a] = cell.at[a] += r->cells.at[a];
    common.at[a] = airy_max(cell.at[a], r->to->box.at[a]);
    common.size[a] = airy_min(airy_box_end(&cell, a), airy_box_end(&r->to->box, a)) - common.at[a];
  }
  slot *s = take_slot(cache, &wanted, waits);
  *copied = s;
  if (!s) return rc;
  char *values = cache->values + (s - cache->slots) * cache->cell_bytes;
  if (!s->ready) {
    rc = airy_stack_read_array(r->reader, r->stack, r->volume, cell, values, err);
    if (!rc) mark_slot(cache, s, true, 0);
  }
  airy_view from = airy_view_packed((airy_buf){values}, cell, r->to->type);
  airy_view to = airy_view_part(r->to, common);
  if (!rc) airy_view_copy(&from, &to);
  mark_slot(cache, s, !rc, 1);
  return rc;
}

// Cells that another thread is unpacking are left to the end, so that threads share the work.
int airy_chunk_cache_read(airy_array_reader *reader, const airy_stack *stack, int64_t volume,
                          const airy_view *to, airy_err *err) {
  int rc = AIRY_OK, count = 0;
  request r = {.reader = reader, .stack = stack, .volume = volume, .to = to};
  int64_t postponed[MOST_POSTPONED];
  bool copied;
  airy_chunk_cache_cell(stack, r.sides);
  for (int a = 0; a < 3; a++) {
    int64_t end = airy_round_up(airy_box_end(&to->box, a), r.sides[a]);
    r.cells.at[a] = to->box.at[a] - to->box.at[a] % r.sides[a];
    r.cells.size[a] = airy_min(end, stack->form.size[a]) - r.cells.at[a];
  }
  for (int64_t i = 0; i < airy_tiles_count(r.cells.size, r.sides); i++) {
    TRY(copy_cell(&r, i, count == MOST_POSTPONED, &copied, err));
    if (!copied) postponed[count++] = i;
  }
  for (int i = 0; i < count; i++) TRY(copy_cell(&r, postponed[i], true, &copied, err));
done:
  return rc;
}
