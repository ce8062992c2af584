#include "relax/halo.h"

#include "relax/kernels.h"
#include "relax/layout.h"

enum { RED, BLACK, REACH = AIRY_RELAX_HALF_SWEEPS };

// Layers along one axis.
typedef struct {
  int64_t first, end;
} span;

// A part of the grid wants some layers, of which it has those that are known. Outside `whole` it
// reads only one colour.
typedef struct {
  span wanted, known, whole;
  int colour;
} need;

// The exchange of one kind on one level, along one axis.
typedef struct {
  airy_relax_job *job;
  int level, axis;
  airy_relax_halo_kind kind;
} route;

static bool is_empty(span s) { return s.end <= s.first; }

static bool holds(span s, int64_t layer) { return layer >= s.first && layer < s.end; }

static const airy_relax_level_axis *axis_of(route r) { return &r.job->level[r.level].axis[r.axis]; }

static span tile_of(route r, int part) {
  return (span){airy_relax_part_start(r.job, r.level, r.axis, part),
                airy_relax_part_start(r.job, r.level, r.axis, part + 1)};
}

// An empty tile runs no pass.
static span grown(route r, span s, int64_t margin) {
  if (is_empty(s)) return s;
  if (axis_of(r)->periodic) return (span){s.first - margin, s.end + margin};
  return (span){airy_max(s.first - margin, 0), airy_min(s.end + margin, axis_of(r)->nodes)};
}

static span with_last_pair(route r, span s) {
  if (axis_of(r)->halved && !is_empty(s))
    s.end = airy_min(airy_round_up(s.end, 2), axis_of(r)->nodes);
  return s;
}

// What the finer level's way up prolongs.
static span parents_wanted(route r, int part) {
  route finer = r;
  finer.level--;
  span children = grown(finer, tile_of(finer, part), REACH);
  if (is_empty(children)) return tile_of(r, part);
  return (span){airy_relax_parent(axis_of(finer), children.first),
                airy_relax_parent(axis_of(finer), children.end - 1) + 1};
}

// Each half-sweep reads the other colour, one layer further out than it writes. Across an odd seam
// it reads both.
static need need_of(route r, int part) {
  span tile = tile_of(r, part), down = with_last_pair(r, tile);
  need n = {.wanted = grown(r, tile, axis_of(r)->ghosts), .known = tile, .colour = RED};
  bool seam = r.job->level[r.level].odd_seam;
  switch (r.kind) {
    case AIRY_RELAX_HALO_RESIDUAL:
      n.wanted = grown(r, down, REACH);
      n.whole = grown(r, down, REACH - 1);
      break;
    case AIRY_RELAX_HALO_SMOOTHED:
      n.wanted = grown(r, tile, REACH);
      if (!seam) n.known = grown(r, tile, AIRY_RELAX_SMOOTHED_GHOSTS);
      break;
    case AIRY_RELAX_HALO_REVISIT:
      n.wanted = grown(r, down, REACH + 1);
      n.colour = BLACK;
      break;
    case AIRY_RELAX_HALO_RESULT:
      n.whole = n.wanted = r.level ? parents_wanted(r, part) : grown(r, tile, 1);
      break;
    default: n.whole = n.wanted;
  }
  if (seam) n.whole = n.wanted;
  return n;
}

// Whole planes go second, so that they carry the corners.
static span span_across(route r) {
  route other = r;
  other.axis = r.axis == AIRY_RELAX_Y ? AIRY_RELAX_Z : AIRY_RELAX_Y;
  if (!axis_of(other)->split) return (span){0, axis_of(other)->nodes};
  need n = need_of(other, r.job->part[other.axis]);
  return other.axis == AIRY_RELAX_Y ? n.wanted : n.known;
}

static int rank_of(const airy_relax_job *job, int axis, int part) {
  return axis == AIRY_RELAX_Y ? job->part[AIRY_RELAX_Z] * job->parts[AIRY_RELAX_Y] + part
                              : part * job->parts[AIRY_RELAX_Y] + job->part[AIRY_RELAX_Y];
}

int airy_relax_add_run(airy_relax_job *job, airy_relax_runs *runs, int64_t start, airy_err *err) {
  if (!runs->count) runs->first = job->run_starts.used / (int64_t)sizeof start;
  runs->count++;
  return airy_buffer_append(&job->run_starts, &start, sizeof start, err);
}

// One layer's rows, or their halves. The taker calls that layer `taken`, and this rank `own`.
static int list_layer(route r, need n, int64_t taken, int64_t own, airy_relax_runs *runs,
                      airy_err *err) {
  int rc = AIRY_OK;
  const airy_relax_level *level = &r.job->level[r.level];
  bool whole = holds(n.whole, taken), along_y = r.axis == AIRY_RELAX_Y;
  span across = span_across(r);
  for (int64_t i = across.first; i < across.end; i++) {
    int64_t y = along_y ? own : i, z = along_y ? i : own, row = airy_relax_node(level, 0, y, z);
    for (int half = 0; half < (r.kind == AIRY_RELAX_HALO_NODES ? 1 : 2); half++)
      if (whole || (airy_relax_colour(level, half, y, z) & 1) == n.colour)
        TRY(airy_relax_add_run(r.job, runs, row + half * airy_relax_pitch(level) / 2, err));
  }
done:
  return rc;
}

// What one part sends to another, if anything.
static int list_message(route r, int giver, int taker, bool sends, airy_relax_halo *halo,
                        airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_runs *runs = sends ? &halo->sent : &halo->taken;
  int64_t before = runs->count;
  need n = need_of(r, taker);
  span given = tile_of(r, giver);
  const span ghosts[] = {{n.wanted.first, airy_min(n.known.first, n.wanted.end)},
                         {airy_max(n.known.end, n.wanted.first), n.wanted.end}};
  for (int high = 0; high < 2; high++)
    for (int64_t layer = ghosts[high].first; layer < ghosts[high].end; layer++) {
      int64_t node = airy_relax_wrap(axis_of(r), layer);
      if (holds(given, node)) TRY(list_layer(r, n, layer, sends ? node : layer, runs, err));
    }
  if (runs->count == before) goto done;
  airy_relax_message message = {.rank = rank_of(r.job, r.axis, sends ? taker : giver),
                                .sends = sends,
                                .runs = runs->count - before};
  halo->messages++;
  rc = airy_buffer_append(&r.job->messages, &message, sizeof message, err);
done:
  return rc;
}

static int64_t element_bytes_of(airy_relax_halo_kind kind) {
  return kind == AIRY_RELAX_HALO_NODES ? sizeof(double) : sizeof(float);
}

// Tiles may be thinner than their ghosts, or empty, so any two ranks may have a message.
static int plan_route(route r, airy_err *err) {
  int rc = AIRY_OK;
  airy_relax_job *job = r.job;
  airy_relax_halo *halo = &job->halo[r.level][r.kind][r.axis - AIRY_RELAX_Y];
  int64_t nodes = job->level[r.level].axis[AIRY_RELAX_X].nodes;
  halo->sent.length = halo->taken.length =
      r.kind == AIRY_RELAX_HALO_NODES ? nodes : airy_div_up(nodes, 2);
  halo->first_message = job->messages.used / (int64_t)sizeof(airy_relax_message);
  for (int other = 0; other < job->parts[r.axis]; other++)
    TRY(list_message(r, job->part[r.axis], other, true, halo, err));
  for (int other = 0; other < job->parts[r.axis]; other++)
    TRY(list_message(r, other, job->part[r.axis], false, halo, err));
  int64_t elements = (halo->sent.count + halo->taken.count) * halo->sent.length;
  job->packed_bytes = airy_max(job->packed_bytes, elements * element_bytes_of(r.kind));
done:
  return rc;
}

static int plan_level(airy_relax_job *job, int level, airy_err *err) {
  int rc = AIRY_OK;
  for (int kind = 0; kind < AIRY_RELAX_HALO_KINDS; kind++)
    for (int a = AIRY_RELAX_Y; a <= AIRY_RELAX_Z; a++) {
      bool used = kind == AIRY_RELAX_HALO_NODES ? level == 0 : job->estimates;
      if (used && job->level[level].axis[a].split)
        TRY(plan_route((route){job, level, a, (airy_relax_halo_kind)kind}, err));
    }
done:
  return rc;
}

int airy_relax_plan_halos(airy_relax_job *job, airy_err *err) {
  int rc;
  bool idle = job->part[AIRY_RELAX_Z] >= job->parts[AIRY_RELAX_Z];
  if (!idle)
    for (int level = 0; level < job->shared_levels; level++) TRY(plan_level(job, level, err));
  if (job->estimates && airy_relax_gathers(job, job->shared_levels)) {
    job->gathered.length = job->level[job->shared_levels].size;
    job->packed_bytes = airy_max(job->packed_bytes, job->gathered.length * (int64_t)sizeof(float));
    TRY(airy_relax_add_run(job, &job->gathered, 0, err));
  }
  ALLOC(&job->pool, job->transfers, job->messages.used / (int64_t)sizeof(airy_relax_message));
  ALLOC(&job->pool, job->packed, job->packed_bytes);
done:
  return rc;
}

static char *run_of(const airy_relax_job *job, const airy_relax_runs *runs,
                    airy_relax_halo_array array, int64_t run) {
  int64_t start = ((const int64_t *)job->run_starts.at)[runs->first + run];
  return (char *)airy_relax_host(job, array.buffer) + (array.start + start) * array.element_bytes;
}

void airy_relax_pack(const airy_relax_job *job, const airy_relax_runs *runs,
                     airy_relax_halo_array array, char *packed) {
  int64_t bytes = runs->length * array.element_bytes;
  for (int64_t run = 0; run < runs->count; run++)
    memcpy(packed + run * bytes, run_of(job, runs, array, run), bytes);
}

void airy_relax_unpack(const airy_relax_job *job, const airy_relax_runs *runs,
                       airy_relax_halo_array array, const char *packed) {
  int64_t bytes = runs->length * array.element_bytes;
  for (int64_t run = 0; run < runs->count; run++)
    memcpy(run_of(job, runs, array, run), packed + run * bytes, bytes);
}

// What is sent comes first in the packed copy, and what is taken follows.
static void exchange(airy_relax_job *job, const airy_relax_halo halos[2],
                     airy_relax_halo_array array, const airy_relax_kernels *kernels) {
  for (const airy_relax_halo *halo = halos; halo < halos + 2; halo++) {
    if (!halo->messages) continue;
    const airy_relax_message *messages = (airy_relax_message *)job->messages.at;
    int64_t run_bytes = halo->sent.length * array.element_bytes;
    char *packed = kernels->pack(job, &halo->sent, array), *next = packed;
    for (int i = 0; i < halo->messages; i++) {
      airy_relax_message m = messages[halo->first_message + i];
      job->transfers[i] = (airy_transfer){
          .rank = m.rank, .sends = m.sends, .data = next, .bytes = m.runs * run_bytes};
      next += m.runs * run_bytes;
    }
    airy_comm_exchange(job->comm, job->transfers, halo->messages);
    kernels->unpack(job, &halo->taken, array, packed + halo->sent.count * run_bytes);
  }
}

// The CPU's kernels work on the host's arrays.
static const airy_relax_kernels *kernels_for(const airy_relax_job *job, bool on_device) {
  return on_device ? job->kernels : &airy_relax_cpu;
}

void airy_relax_exchange(airy_relax_job *job, airy_relax_buffer buffer, bool on_device) {
  airy_relax_halo_array array = {.buffer = buffer,
                                 .element_bytes = buffer == AIRY_RELAX_FREE ? 1 : 8};
  exchange(job, job->halo[0][AIRY_RELAX_HALO_NODES], array, kernels_for(job, on_device));
}

void airy_relax_complete(airy_relax_job *job, int level, int array, airy_relax_halo_kind kind) {
  const airy_relax_kernels *kernels = kernels_for(job, kind != AIRY_RELAX_HALO_TERMS);
  airy_relax_halo_array floats = {
      .buffer = AIRY_RELAX_FLOATS, .start = job->level[level].at[array], .element_bytes = 4};
  exchange(job, job->halo[level][kind], floats, kernels);
  bool is_partial = kind == AIRY_RELAX_HALO_TERMS || kind == AIRY_RELAX_HALO_RESIDUAL;
  if (!is_partial || !airy_relax_gathers(job, level)) return;
  char *packed = kernels->pack(job, &job->gathered, floats);
  airy_comm_or(job->comm, (uint8_t *)packed, job->gathered.length * floats.element_bytes);
  kernels->unpack(job, &job->gathered, floats, packed);
}
