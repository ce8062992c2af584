// Gathers what the tiles of a survey found, from all threads and ranks.
#include <stdlib.h>
#include <string.h>

#include "image/flow.h"

int airy_flow_fit_list(const airy_flow *flow, const airy_step *step, int64_t bytes, airy_err *err) {
  const airy_image_job *job = flow->job;
  if (bytes <= job->list_bytes) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s: the lists of %s need %s of memory, but %s leaves them %s",
                 step->pair->name, step->op.name, airy_text_bytes(bytes + bytes / 100).text,
                 job->ctx->settings.memory_bytes ? "--memory" : "a rank's share",
                 airy_text_bytes(job->list_bytes).text);
}

int airy_flow_share(const airy_flow *flow, airy_room *room, airy_err *err) {
  int rc, rank = airy_comm_rank(flow->comm), ranks = airy_comm_size(flow->comm), count = 0;
  if (ranks == 1) return AIRY_OK;
  airy_pool pool = {0};
  int64_t *bytes = airy_pool_alloc(&pool, ranks, sizeof *bytes), all = 0, own = room->used;
  airy_transfer *transfers = airy_pool_alloc(&pool, ranks, 2 * sizeof *transfers);
  TRY(airy_agree(flow->comm, bytes && transfers ? AIRY_OK : OUT_OF_MEMORY, err));
  bytes[rank] = own;
  airy_comm_sum_integers(flow->comm, bytes, ranks);
  for (int other = 0; other < ranks; other++) all += bytes[other];
  TRY(airy_agree(flow->comm, airy_room_fit(room, all, err), err));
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

static int by_key(const void *a, const void *b) {
  return AIRY_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static void settle(airy_tally *tally) {
  char *first = tally->items.at, *kept = first;
  int64_t bytes = tally->item_bytes;
  if (!tally->items.used) return;
  qsort(first, tally->items.used / bytes, bytes, by_key);
  for (const char *item = first + bytes; item < first + tally->items.used; item += bytes)
    if (by_key(kept, item))
      memmove(kept += bytes, item, bytes);
    else
      tally->merge(kept, item);
  tally->settled_bytes = tally->items.used = kept + bytes - first;
}

int airy_tally_add(airy_flow *flow, airy_tally *tally, const airy_room *items, airy_err *err) {
  pthread_mutex_lock(&flow->lock);
  int rc = airy_room_append(&tally->items, items->at, items->used, err);
  if (tally->items.used > 2 * tally->settled_bytes + (4 << 20)) settle(tally);
  pthread_mutex_unlock(&flow->lock);
  return rc;
}

int airy_tally_finish(const airy_flow *flow, airy_tally *tally, int64_t *count, airy_err *err) {
  int rc = airy_flow_share(flow, &tally->items, err);
  settle(tally);
  *count = tally->items.used / tally->item_bytes;
  return rc;
}
