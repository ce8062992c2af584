// Gathers what the tiles of a whole-volume op found, from all threads and ranks.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "image/flow.h"

int airy_image_flow_refuse_list(const airy_image_flow *flow, const airy_image_step *step,
                                int64_t bytes, airy_err *err) {
  const airy_image_job *job = flow->job;
  return FAILURE(AIRY_EINPUT, "%s: the lists of %s need %s of memory, but %s leaves them %s",
                 step->pair->name, step->op.name, airy_text_bytes(bytes + bytes / 100).text,
                 job->ctx->settings.memory_bytes ? "--memory" : "a rank's share",
                 airy_text_bytes(job->list_bytes).text);
}

// A room that grows in the heap leaves its old copies there. So a long list goes at once to a size
// that malloc maps and moves without copying, and the heap gives back what earlier lists freed.
int airy_image_flow_append(const airy_image_flow *flow, airy_buffer *list, const void *data,
                           int64_t bytes, airy_err *err) {
  enum { SHORT_BYTES = 256 << 10, MAPPED_BYTES = 64 << 20 };
  int rc;
  if (list->used + bytes > airy_max(list->bytes, SHORT_BYTES) &&
      list->bytes <= INT64_C(2) * SHORT_BYTES) {
    TRY(airy_buffer_fit(list, airy_min(flow->job->list_bytes, MAPPED_BYTES), err));
    malloc_trim(0);
  }
  rc = airy_buffer_append(list, data, bytes, err);
done:
  return rc;
}

int airy_image_flow_share(const airy_image_flow *flow, airy_buffer *room, airy_err *err) {
  int rc, rank = airy_comm_rank(flow->comm), ranks = airy_comm_size(flow->comm), count = 0;
  if (ranks == 1) return AIRY_OK;
  airy_pool pool = {0};
  int64_t *bytes = airy_pool_alloc(&pool, ranks, sizeof *bytes), all = 0, own = room->used;
  airy_transfer *transfers = airy_pool_alloc(&pool, ranks, 2 * sizeof *transfers);
  TRY(airy_agree(flow->comm, bytes && transfers ? AIRY_OK : OUT_OF_MEMORY, err));
  bytes[rank] = own;
  airy_comm_sum_integers(flow->comm, bytes, ranks);
  for (int other = 0; other < ranks; other++) all += bytes[other];
  TRY(airy_agree(flow->comm, airy_buffer_fit(room, all, err), err));
  for (int other = 0; other < ranks; other++) {
    if (other == rank) continue;
    transfers[count++] = (airy_transfer){other, true, room->at, own};
    transfers[count++] = (airy_transfer){other, false, room->at + room->used, bytes[other]};
    room->used += bytes[other];
  }
  airy_comm_exchange(flow->comm, transfers, count);
done:
  airy_pool_free(&pool);
  return rc;
}

static int64_t key_of(const char *item) { return *(const int64_t *)item; }

static void swap_items(int64_t *a, int64_t *b, int64_t words) {
  for (int64_t i = 0; i < words; i++) {
    int64_t word = a[i];
    a[i] = b[i];
    b[i] = word;
  }
}

// qsort takes memory, which then stays in the heap of each thread that has sorted. This splits the
// range of the keys in half, in place, and so goes at most 63 calls deep.
static void sort(char *begin, char *end, int64_t bytes) {
  int64_t least = INT64_MAX, most = 0;
  bool in_order = true;
  for (const char *item = begin; item < end; item += bytes) {
    in_order &= key_of(item) >= most;
    least = airy_min(least, key_of(item));
    most = airy_max(most, key_of(item));
  }
  if (in_order) return;
  int64_t middle = least + (most - least) / 2;
  char *low = begin, *high = end - bytes;
  for (;;) {
    while (key_of(low) <= middle) low += bytes;
    while (key_of(high) > middle) high -= bytes;
    if (low > high) break;
    swap_items((int64_t *)low, (int64_t *)high, bytes / 8);
  }
  sort(begin, low, bytes);
  sort(low, end, bytes);
}

static void settle(airy_image_tally *tally) {
  char *first = tally->items.at, *kept = first;
  int64_t bytes = tally->item_bytes;
  if (!tally->items.used) return;
  sort(first, first + tally->items.used, bytes);
  for (const char *item = first + bytes; item < first + tally->items.used; item += bytes)
    if (key_of(kept) != key_of(item))
      memmove(kept += bytes, item, bytes);
    else
      tally->merge(kept, item);
  tally->settled_bytes = tally->items.used = kept + bytes - first;
}

static int64_t bytes_a_key(const airy_image_flow *flow, const airy_image_tally *tally) {
  return tally->item_bytes * airy_comm_size(flow->comm);
}

// Of one rank, so that all ranks' items fit on each.
static int64_t most_items(const airy_image_flow *flow, const airy_image_tally *tally) {
  return airy_max(flow->job->list_bytes / bytes_a_key(flow, tally), 4);
}

// A quarter stays free after a sort, so that sorts are rare.
static int64_t most_settled(int64_t items) { return items - items / 4; }

int64_t airy_image_tally_bytes(const airy_image_flow *flow, const airy_image_tally *tally,
                               int64_t keys) {
  return airy_times(keys + keys / 3 + 1, bytes_a_key(flow, tally));
}

static int64_t key_at(const airy_image_tally *tally, int64_t offset) {
  return key_of(tally->items.at + offset);
}

// Of settled items.
static void drop_from(airy_image_tally *tally, int64_t key) {
  tally->end_key = key;
  while (tally->items.used && key_at(tally, tally->items.used - tally->item_bytes) >= key)
    tally->items.used -= tally->item_bytes;
  tally->settled_bytes = tally->items.used;
}

int airy_image_tally_add(airy_image_flow *flow, airy_image_tally *tally, const airy_buffer *items,
                         airy_err *err) {
  int rc = AIRY_OK;
  int64_t bytes = tally->item_bytes, most = most_items(flow, tally);
  pthread_mutex_lock(&flow->lock);
  for (const char *item = items->at; item < items->at + items->used; item += bytes) {
    if (key_of(item) >= tally->end_key) continue;
    TRY(airy_image_flow_append(flow, &tally->items, item, bytes, err));
    if (tally->items.used < airy_min(2 * tally->settled_bytes + (4 << 20), most * bytes)) continue;
    settle(tally);
    int64_t kept_bytes = most_settled(most) * bytes;
    if (tally->items.used > kept_bytes) drop_from(tally, key_at(tally, kept_bytes));
  }
done:
  pthread_mutex_unlock(&flow->lock);
  return rc;
}

int airy_image_tally_finish(const airy_image_flow *flow, airy_image_tally *tally, int64_t *count,
                            airy_err *err) {
  int rc = airy_image_flow_share(flow, &tally->items, err);
  int64_t negated = -tally->end_key;
  airy_comm_max(flow->comm, &negated);
  settle(tally);
  drop_from(tally, -negated);
  *count = tally->items.used / tally->item_bytes;
  return rc;
}
