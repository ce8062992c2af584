#include "relax/scene/walk.h"

#include <omp.h>

#include "core/lock.h"
#include "relax/layout.h"

enum { PIECE_SIDE = 32, FEW_ROWS = 8 };

void *airy_relax_walker_room(airy_relax_walker *walker, airy_buffer *buffer, int64_t count,
                             int64_t size) {
  airy_err err;
  if (count * size > buffer->bytes && airy_buffer_fit(buffer, 2 * count * size, &err))
    walker->failed = true;
  return count && !walker->failed ? buffer->at : NULL;
}

static int close_walker(airy_relax_walker *walker, airy_err *err) {
  airy_buffer_free(&walker->strips);
  airy_buffer_free(&walker->lines);
  int traced = airy_relax_tracer_close(&walker->tracer, err);
  int sampled = airy_relax_tracer_close(&walker->sampler, err);
  return traced || sampled || walker->failed ? OUT_OF_MEMORY : AIRY_OK;
}

static int longest_side(const airy_relax_box *box, int first_axis) {
  int longest = AIRY_RELAX_Z;
  for (int a = first_axis; a < AIRY_RELAX_Z; a++)
    if (airy_relax_box_side(box, a) > airy_relax_box_side(box, longest)) longest = a;
  return longest;
}

static int descend(const airy_relax_walk *walk, airy_relax_walker *walker,
                   const airy_relax_selection *outer, const airy_relax_box *box,
                   const airy_relax_part **room, airy_err *err) {
  airy_relax_bounds indices;
  airy_relax_region region;
  for (int a = 0; a < 3; a++) {
    indices.low[a] = (double)box->first[a] - walk->before;
    indices.high[a] = (double)(box->end[a] - 1) + walk->after;
  }
  airy_relax_region_of(walk->geometry, &indices, &region);
  airy_relax_selection parts = airy_relax_select(walk->geometry, outer, &region, room);
  bool crossed = parts.material_crosses || parts.electrode_crosses;
  if (!(walk->by_rows ? parts.count > 0 : crossed)) return AIRY_OK;
  walker->spare = room + parts.count;
  if (walk->by_rows ? !crossed || airy_relax_box_rows(box) <= FEW_ROWS
                    : airy_relax_box_nodes(box) == 1)
    return walk->visit(walk->self, walker, &parts, box, err);

  int axis = longest_side(box, walk->by_rows ? AIRY_RELAX_Y : AIRY_RELAX_X);
  airy_relax_box low = *box, high = *box;
  low.end[axis] = high.first[axis] = box->first[axis] + airy_relax_box_side(box, axis) / 2;
  int rc = descend(walk, walker, &parts, &low, room + parts.count, err);
  return rc ? rc : descend(walk, walker, &parts, &high, room + parts.count, err);
}

// A selection for a piece, one for each halving of it, and a spare one.
static int64_t most_selections(const airy_relax_pieces *pieces) {
  int64_t count = 2;
  for (int a = 0; a < 3; a++)
    for (int64_t side = 1; side < pieces->shape[a]; side *= 2) count++;
  return count;
}

// By each thread of a team.
static int walk_share(const airy_relax_walk *walk, const airy_relax_pieces *pieces,
                      const airy_relax_part **room, double *breaks, airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_walker walker = {.thread = omp_get_thread_num(),
                              .tracer.geometry = walk->geometry,
                              .sampler.geometry = walk->geometry};
  walker.breaks = breaks;
#pragma omp for schedule(dynamic) nowait
  for (int64_t i = 0; i < pieces->count; i++) {
    airy_relax_box box = airy_relax_pieces_at(pieces, i);
    if (!rc) rc = descend(walk, &walker, &walk->geometry->all, &box, room, err);
  }
  int closed = close_walker(&walker, err);
  return closed ? closed : rc;
}

int airy_relax_walk_box(const airy_relax_walk *walk, const airy_relax_job *job, airy_relax_box box,
                        airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  int64_t parts = walk->geometry->all.count;
  if (!parts || !airy_relax_box_rows(&box)) goto done;
  airy_relax_pieces pieces =
      airy_relax_box_cut(box, (int64_t[]){INT64_MAX, PIECE_SIDE, PIECE_SIDE});
  int64_t places = airy_round_up(parts * most_selections(&pieces), 16),
          break_count = airy_round_up(2 * parts + 2, 16); // so that threads share no cache line
  double *breaks;
  ALLOC(&pool, breaks, job->threads * break_count);
  const airy_relax_part **room =
      airy_pool_alloc(&pool, job->threads * places, sizeof(airy_relax_part *));
  HAVE_MEMORY(room);
#pragma omp parallel num_threads(job->threads) if (pieces.count > 1)
  {
    int thread = omp_get_thread_num();
    airy_err cause;
    int code =
        walk_share(walk, &pieces, room + thread * places, breaks + thread * break_count, &cause);
    if (code) {
      airy_lock(AIRY_LOCK_BRIEF);
      rc = code;
      *err = cause;
      airy_unlock(AIRY_LOCK_BRIEF);
    }
  }
done:
  airy_pool_free(&pool);
  return rc;
}
