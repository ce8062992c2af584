#include "relax/halo.h"

#include "relax/kernels.h"
#include "relax/layout.h"

static int owner_of(const airy_relax_job *job, int level, int axis, int64_t node) {
  int low = 0, high = job->parts[axis];
  while (high - low > 1) {
    int middle = (low + high) / 2;
    *(airy_relax_part_start(job, level, axis, middle) <= node ? &low : &high) = middle;
  }
  return low;
}

static int rank_of(const airy_relax_job *job, int axis, int part) {
  return axis == AIRY_RELAX_Y ? job->part[AIRY_RELAX_Z] * job->parts[AIRY_RELAX_Y] + part
                              : part * job->parts[AIRY_RELAX_Y] + job->part[AIRY_RELAX_Y];
}

static void add_part(airy_relax_halo *halo, airy_relax_halo_part part) {
  if (halo->part) halo->part[halo->count] = part;
  halo->count++;
}

// Tiles may be thinner than their ghosts, or empty, so these can come from many ranks. Each rank
// goes through all parts' needs in one order. Without room for parts, it only counts them.
static void list_parts(const airy_relax_job *job, int level, int a, airy_relax_halo *halo) {
  const airy_relax_level_axis *axis = &job->level[level].axis[a];
  halo->count = 0;
  for (int taker = 0; taker < job->parts[a]; taker++)
    for (int high = 0; high < 2; high++) {
      int64_t at = airy_relax_part_start(job, level, a, taker + high) - (high ? 0 : axis->ghosts);
      int64_t end = at + axis->ghosts;
      if (!axis->periodic) {
        at = airy_max(at, 0);
        end = airy_min(end, axis->nodes);
      }
      for (int64_t count; at < end; at += count) {
        int64_t node = airy_relax_wrap(axis, at);
        int giver = owner_of(job, level, a, node);
        count = airy_min(end - at, airy_relax_part_start(job, level, a, giver + 1) - node);
        if (giver == job->part[a])
          add_part(
              halo,
              (airy_relax_halo_part){
                  .rank = rank_of(job, a, taker), .sends = true, .first = node, .count = count});
        if (taker == job->part[a])
          add_part(
              halo,
              (airy_relax_halo_part){
                  .rank = rank_of(job, a, giver), .sends = false, .first = at, .count = count});
      }
    }
}

int airy_relax_plan_halos(airy_relax_job *job, airy_err *err) {
  int rc;
  int64_t most_parts = 0, most_packed = 0;
  bool idle = job->part[AIRY_RELAX_Z] >= job->parts[AIRY_RELAX_Z];
  if (!idle)
    for (int index = 0; index < job->shared_levels; index++)
      for (int a = AIRY_RELAX_Y; a <= AIRY_RELAX_Z; a++) {
        const airy_relax_level *level = &job->level[index];
        airy_relax_halo *halo = &job->halo[index][a];
        if (!level->axis[a].split) continue;
        list_parts(job, index, a, halo);
        ALLOC(&job->pool, halo->part, halo->count);
        list_parts(job, index, a, halo);
        int64_t rows = 0, planes = level->axis[AIRY_RELAX_Z].end - level->axis[AIRY_RELAX_Z].first;
        if (a == AIRY_RELAX_Y)
          for (int i = 0; i < halo->count; i++) rows += halo->part[i].count;
        most_parts = airy_max(most_parts, halo->count);
        most_packed = airy_max(most_packed, rows * planes * airy_relax_pitch(level));
      }
  ALLOC(&job->pool, job->transfers, most_parts);
  ALLOC(&job->pool, job->packed, most_packed * (int64_t)sizeof(double));
done:
  return rc;
}

// One array of a level: in a buffer, from a byte on.
typedef struct {
  airy_relax_buffer buffer;
  int64_t offset, element_bytes;
  bool on_device;
} layers;

typedef enum { FETCH, PACK, UNPACK } move;

// A part is one run of bytes along z, and along y a run in each of the tile's planes.
static void move_parts(airy_relax_job *job, int index, int a, layers array, move what) {
  const airy_relax_level *level = &job->level[index];
  const airy_relax_level_axis *axis = &level->axis[a], *planes = &level->axis[AIRY_RELAX_Z];
  const airy_relax_halo *halo = &job->halo[index][a];
  char *host = airy_relax_host(job, array.buffer), *packed = job->packed;
  int64_t runs = a == AIRY_RELAX_Y ? planes->end - planes->first : 1;
  for (int i = 0; i < halo->count; i++) {
    const airy_relax_halo_part *part = &halo->part[i];
    int64_t bytes = part->count * axis->stride * array.element_bytes;
    int64_t first = airy_relax_place(axis, part->first) +
                    (a == AIRY_RELAX_Y ? planes->ghosts * planes->stride : 0);
    int64_t offset = array.offset + first * array.element_bytes;
    job->transfers[i] = (airy_transfer){.rank = part->rank,
                                        .sends = part->sends,
                                        .data = a == AIRY_RELAX_Y ? packed : host + offset,
                                        .bytes = runs * bytes};
    for (int64_t run = 0; run < runs; run++, offset += planes->stride * array.element_bytes) {
      if (part->sends && what == FETCH) job->kernels->fetch(job, array.buffer, offset, bytes);
      if (a == AIRY_RELAX_Y) {
        if (part->sends && what == PACK) memcpy(packed, host + offset, bytes);
        if (!part->sends && what == UNPACK) memcpy(host + offset, packed, bytes);
        packed += bytes;
      }
      if (!part->sends && what == UNPACK && array.on_device)
        job->kernels->put(job, array.buffer, offset, bytes);
    }
  }
}

// Whole planes go second, so that they carry the corners.
static void exchange(airy_relax_job *job, int level, layers array) {
  for (int a = AIRY_RELAX_Y; a <= AIRY_RELAX_Z; a++) {
    if (!job->halo[level][a].count) continue;
    if (array.on_device) {
      move_parts(job, level, a, array, FETCH);
      job->kernels->wait(job);
    }
    move_parts(job, level, a, array, PACK);
    airy_comm_exchange(job->comm, job->transfers, job->halo[level][a].count);
    move_parts(job, level, a, array, UNPACK);
  }
}

void airy_relax_exchange(airy_relax_job *job, airy_relax_buffer buffer, bool on_device) {
  exchange(job, 0,
           (layers){.buffer = buffer,
                    .offset = 0,
                    .element_bytes = buffer == AIRY_RELAX_FREE ? 1 : 8,
                    .on_device = on_device});
}

void airy_relax_complete(airy_relax_job *job, int level, int array, bool on_device) {
  int64_t offset = job->level[level].at[array] * 4, bytes = job->level[level].size * 4;
  exchange(job, level,
           (layers){.buffer = AIRY_RELAX_FLOATS,
                    .offset = offset,
                    .element_bytes = 4,
                    .on_device = on_device});
  if (!airy_relax_gathers(job, level)) return;
  if (on_device) {
    job->kernels->fetch(job, AIRY_RELAX_FLOATS, offset, bytes);
    job->kernels->wait(job);
  }
  airy_comm_or(job->comm, (uint8_t *)job->floats + offset, bytes);
  if (on_device) job->kernels->put(job, AIRY_RELAX_FLOATS, offset, bytes);
}
