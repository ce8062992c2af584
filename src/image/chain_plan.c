// Cuts a chain into phases and a volume into tiles, by a model of their time. Neither changes a bit
// of the result, but for convolution by FFT.
#include "image/chain_plan.h"

#include <string.h>

#include "image/cpu/rows.h"
#include "mpi/shared_file.h"
#include "volume/chunk_cache.h"

// In nanoseconds on one core, for each byte or each event.
static const double copy_ns = 0.12, decode_ns = 4, store_ns = 0.8, call_ns = 2500, row_ns = 25;
static const double tile_ns[] = {3e4, 2e6}, cached_bytes[] = {4e6, 128e6}; // on the CPU, and a GPU
static const double chunk_ns = 1.2;        // of unpacking zstd or deflate, with no other work
static const double scattered_bytes = 1e5; // of each write, which cost the file system more
static const double fresh_ns = 1;          // for a worker's results, whose pages Linux must clear
static const double long_tile_ns = 5e8, unfit_ns = 1e30;

static int64_t slots_bytes(const airy_image_phase *phase) {
  return phase->needs.slots * phase->needs.slot_bytes + 2 * phase->needs.held_bytes;
}

int64_t airy_image_phase_host_bytes(const airy_image_phase *phase, bool on_gpu) {
  return (on_gpu ? phase->needs.slot_bytes : slots_bytes(phase)) + phase->decoder_bytes +
         phase->own_bytes;
}

int64_t airy_image_phase_device_bytes(const airy_image_phase *phase, bool on_gpu) {
  return on_gpu ? slots_bytes(phase) : 0;
}

static bool paints(const airy_image_phase *phase) {
  return phase->whole_step && phase->whole_step->paints;
}

airy_box airy_image_phase_box(const airy_image_phase *phase, int64_t tile) {
  airy_box box = airy_tiles_box(phase->form.size, phase->tile, tile);
  if (!paints(phase)) return box;
  for (int a = 0; a < AXIS_X; a++)
    if (box.at[a]) {
      box.at[a]--;
      box.size[a]++;
    }
  return box;
}

// The calls that a box of a plain file takes.
static double calls_for(const int64_t *box, const int64_t *size) {
  return (double)(box[AXIS_Z] * (box[AXIS_X] < size[AXIS_X] ? box[AXIS_Y] : 1));
}

static double read_ns(const airy_stack *stack, const int64_t *box, bool maps,
                      airy_image_phase *phase) {
  double bytes = (double)airy_sample_bytes(stack->form.type), decoded = bytes;
  if (!stack->grain[AXIS_Z]) {
    bool in_place = stack->storage == AIRY_IN_MEMORY || (maps && airy_stack_can_map(stack));
    double each_ns =
        (in_place ? 0 : copy_ns) + (image_is_float(stack->form.type) ? copy_ns / 2 : 0);
    return each_ns * bytes * (double)airy_voxels(box) +
           (in_place ? 0 : call_ns / 4 * calls_for(box, stack->form.size));
  }
  for (int a = 0; a < 3; a++)
    decoded *= (double)airy_min(box[a] + stack->grain[a] - 1, stack->form.size[a]);
  phase->decoder_bytes =
      2 * airy_max(airy_voxels(stack->grain) * (int64_t)bytes, stack->chunk_bytes);
  return decode_ns * decoded + 20 * call_ns * (double)box[AXIS_Z];
}

static double write_ns(const airy_image_chain_plan *chain_plan, const airy_image_phase *phase) {
  const int64_t *size = phase->form.size;
  const airy_stack *output = &chain_plan->pair->output;
  bool to_file = output->path && phase->end + paints(phase) == chain_plan->step_count;
  bool joined =
      phase->tile[AXIS_Y] == size[AXIS_Y] && phase->tile[AXIS_X] == size[AXIS_X] &&
      output->step[2] == size[AXIS_Y] * size[AXIS_X] * airy_sample_bytes(phase->stored_type);
  double writes = joined ? 1 : calls_for(phase->tile, size), bytes = (double)phase->result_bytes;
  bool cached = to_file && bytes < writes * AIRY_LEAST_DIRECT_BYTES;
  return (copy_ns + (cached ? store_ns / 2 : 0)) * bytes + call_ns * writes +
         store_ns / 2 * fmin(bytes, writes * scattered_bytes);
}

// If the cache holds all that a layer of tiles touches, each chunk is unpacked just once. If it
// holds a row of tiles, that is once for each layer.
static double source_ns(const airy_stack *source, const int64_t *box,
                        const airy_image_tile_limits *limits, airy_image_phase *phase) {
  const int64_t *size = source->form.size, depth = box[AXIS_Z];
  double ns = read_ns(source, box, limits->maps, phase), share = 1 / (double)phase->tiles;
  if (!airy_stack_has_chunks(source) ||
      airy_chunk_cache_span_bytes(source, depth, box[AXIS_Y]) > limits->cache_bytes)
    return ns;
  if (airy_chunk_cache_span_bytes(source, depth, size[AXIS_Y]) > limits->cache_bytes)
    share *= (double)(airy_div_up(phase->form.size[AXIS_Z], phase->tile[AXIS_Z]) *
                      airy_min(depth + source->grain[AXIS_Z] - 1, size[AXIS_Z])) /
             (double)size[AXIS_Z];
  double bytes = (double)(airy_voxels(box) * airy_sample_bytes(source->form.type));
  return fmin(ns, 2 * copy_ns * bytes + share * chunk_ns * (double)airy_form_bytes(&source->form));
}

// What a tile takes on its way through some steps.
typedef struct {
  int64_t voxels, bytes; // the most in one buffer
  int64_t spares, host_bytes;
  double ns;
} tile_cost;

// Adds the steps from `first` up to `end`, and turns the box that they give into the one they need.
static void add_steps(const airy_image_step *first, const airy_image_step *end, int64_t *box,
                      tile_cost *cost) {
  int64_t reach[3], transform[3];
  while (end > first) {
    const airy_image_step *step = --end;
    if (!step->op.run) continue;
    airy_image_step_reach(step, box, reach);
    int64_t in = step->transforms ? airy_image_step_transform_size(step, box, transform)
                                  : airy_voxels(reach),
            out = airy_voxels(box);
    int64_t width = airy_max(airy_sample_bytes(step->in.type), airy_sample_bytes(step->out.type));
    if (step->other) width = airy_max(width, airy_sample_bytes(step->other->form.type));
    cost->voxels = airy_max(cost->voxels, airy_max(in, out));
    cost->bytes = airy_max(cost->bytes, airy_times(cost->voxels, width));
    cost->host_bytes = airy_max(cost->host_bytes, airy_times(airy_max(in, out), step->host_bytes));
    int64_t section = airy_max(reach[AXIS_Z] * reach[AXIS_X], box[AXIS_Z] * box[AXIS_X]);
    cost->host_bytes = airy_max(cost->host_bytes, section * step->section_bytes);
    cost->ns += copy_ns * (double)(section * step->section_bytes);
    cost->spares = airy_max(cost->spares, step->spares);
    cost->ns += step->ns * (double)out + step->halo_ns * (double)in +
                row_ns * (double)(box[AXIS_Z] * box[AXIS_Y] + reach[AXIS_Z] * reach[AXIS_Y]);
    memcpy(box, reach, sizeof reach);
  }
}

// Adds the phase's whole-volume op, with the moves of its second image.
static void add_whole_step(airy_image_phase *phase, const int64_t *box, bool maps,
                           tile_cost *cost) {
  const airy_image_step *step = phase->whole_step;
  int64_t reach[] = {box[AXIS_Z], box[AXIS_Y], box[AXIS_X]};
  cost->bytes = airy_max(cost->bytes, airy_voxels(box) * (step->other ? 8 : 4));
  cost->spares = step->spares;
  cost->ns = step->halo_ns * (double)airy_voxels(box);
  if (step->host_bytes) { // it has a rim, and may look some voxels beyond that
    const int64_t *size = phase->form.size;
    cost->host_bytes =
        airy_times(airy_voxels((int64_t[]){box[0] + 2, box[1] + 2, box[2] + 2}), step->host_bytes);
    cost->ns = step->halo_ns *
               (double)(airy_min(box[0] + 8, size[0]) * airy_min(box[1] + 8, size[1]) * box[2]);
  }
  if (!step->other || !step->move_count) return;
  add_steps(step->moves, step->moves + step->move_count, reach, cost);
  cost->ns += read_ns(step->other, reach, maps, phase);
}

// Fills in the rest of a phase from its tile. `source` is NULL for a store.
static void assess(const airy_image_chain_plan *chain_plan, const airy_stack *source,
                   const airy_image_tile_limits *limits, airy_image_phase *phase) {
  int64_t box[3];
  for (int a = 0; a < 3; a++)
    box[a] = airy_min(phase->tile[a] + paints(phase), phase->form.size[a]);
  tile_cost cost = {.voxels = airy_voxels(box),
                    .bytes = airy_voxels(box) * airy_sample_bytes(phase->form.type)};
  if (phase->whole_step) add_whole_step(phase, box, limits->maps, &cost);
  add_steps(chain_plan->steps + phase->first, chain_plan->steps + phase->end, box, &cost);
  double ns = cost.ns;
  phase->needs = (airy_image_needs){
      .slots = AIRY_IMAGE_FIRST_SPARE + (int)airy_max(cost.spares, limits->on_gpu),
      .slot_bytes = cost.bytes + 64};
  if (phase->whole_step && phase->whole_step->host_bytes) phase->needs.slot_bytes = 64;
  phase->own_bytes = cost.host_bytes;
  phase->tiles = airy_tiles_count(phase->form.size, phase->tile);
  phase->result_bytes =
      phase->stores ? airy_voxels(phase->tile) * airy_sample_bytes(phase->stored_type) : 0;
  double reading_ns =
      source ? source_ns(source, box, limits, phase) : copy_ns / 2 * (double)airy_voxels(box);
  phase->read_ns = source ? reading_ns * (double)phase->tiles : 0;
  ns += reading_ns;
  if (phase->stores) ns += write_ns(chain_plan, phase);
  phase->work_ns = ns * (double)phase->tiles;

  // Large buffers miss the cache, long tiles hold up a stop, and few leave workers idle.
  ns *= 1 + 0.15 * log2(1 + (double)cost.bytes / cached_bytes[limits->on_gpu]) +
        (limits->on_gpu ? 0 : 0.1 * ns / long_tile_ns);
  int64_t worker_bytes = airy_image_phase_host_bytes(phase, limits->on_gpu) +
                         airy_image_phase_device_bytes(phase, limits->on_gpu) +
                         2 * phase->result_bytes;
  double workers = fmax(limits->volume_shares *
                            (double)airy_min(limits->threads, limits->bytes / worker_bytes),
                        1e-9),
         all = limits->volume_shares * (double)limits->threads;
  phase->wall_ns =
      (ns + tile_ns[limits->on_gpu]) * ((double)phase->tiles / workers + (all > 1 ? 1 : 0)) +
      fresh_ns * (double)phase->result_bytes;
  if (worker_bytes > limits->bytes || phase->needs.slot_bytes > limits->buffer_bytes ||
      cost.voxels > INT32_MAX)
    phase->wall_ns = unfit_ns * (double)worker_bytes;
}

// Kernels take whole blocks of rows and planes.
static int64_t half_of(int64_t length) {
  int64_t half = airy_div_up(length, 2);
  return length > AIRY_IMAGE_FOLD_ROWS ? airy_round_up(half, AIRY_IMAGE_FOLD_ROWS) : half;
}

// Tries every way to halve the axes, unless the user has chosen.
static airy_image_phase plan_phase(const airy_image_chain_plan *chain_plan, int first, int end,
                                   const airy_image_step *whole_step, const airy_stack *source,
                                   const airy_image_tile_limits *limits) {
  airy_form form = end ? chain_plan->steps[end - 1].out : chain_plan->pair->input.form;
  airy_image_phase phase = {.first = first,
                            .end = end,
                            .whole_step = whole_step,
                            .form = form,
                            .stores = !whole_step || whole_step->paints,
                            .stored_type = whole_step ? whole_step->out.type : form.type},
                   best = {.wall_ns = INFINITY};
  int64_t *tile = phase.tile, most[3], least[3];
  for (int a = 0; a < 3; a++) {
    bool whole = a == AXIS_X && paints(&phase);
    for (int i = first; i < end; i++)
      whole |= chain_plan->steps[i].op.stage == AIRY_IMAGE_STAGE_DISTANCE &&
               chain_plan->steps[i].envelope.axis == a && limits->tile[a];
    most[a] = limits->tile[a] && !whole ? airy_min(limits->tile[a], form.size[a]) : form.size[a];
    least[a] = limits->tile[a] || whole ? most[a] : 1;
  }
#define EACH_HALF(a) \
  for (tile[a] = most[a]; tile[a]; tile[a] = tile[a] > least[a] ? half_of(tile[a]) : 0)
  EACH_HALF(AXIS_X) EACH_HALF(AXIS_Y) EACH_HALF(AXIS_Z) {
    assess(chain_plan, source, limits, &phase);
    if (phase.wall_ns < best.wall_ns) best = phase;
    if (tile_ns[0] * (double)phase.tiles >
        best.wall_ns * limits->volume_shares * (double)limits->threads)
      break;
  }
  return best;
}

// A whole-volume op sweeps twice, so what it sees is stored first unless that is cheaper to make
// again.
static bool is_cheap(const airy_image_chain_plan *chain_plan, int first, int end,
                     const airy_stack *source) {
  for (int i = first; i < end; i++) {
    const airy_image_op *op = &chain_plan->steps[i].op;
    if (op->stage != AIRY_IMAGE_STAGE_POINTS && !op->run_whole) return false;
  }
  return !source || !source->grain[AXIS_Z];
}

// An op that reads its own tiles needs them as they lie, and not packed.
static bool needs_store(const airy_image_chain_plan *chain_plan, int first, int end,
                        const airy_stack *source) {
  if (chain_plan->steps[end].deconvolution) return first < end;
  if (chain_plan->steps[end].host_bytes)
    for (int i = first; i < end; i++)
      if (chain_plan->steps[i].op.run) return true;
  return !is_cheap(chain_plan, first, end, source);
}

// Whether the steps up to and with `end` are quicker as two phases, as where halos would be huge.
static bool breaks_before(const airy_image_chain_plan *chain_plan, int first, int end,
                          const airy_stack *source, const airy_image_tile_limits *limits) {
  if (first == end) return false;
  airy_image_phase fused = plan_phase(chain_plan, first, end + 1, NULL, source, limits);
  double storing_ns = store_ns * (double)airy_form_bytes(&chain_plan->steps[end].in) /
                      (limits->volume_shares * (double)limits->threads);
  double apart_ns = plan_phase(chain_plan, first, end, NULL, source, limits).wall_ns +
                    plan_phase(chain_plan, end, end + 1, NULL, NULL, limits).wall_ns;
  // A chain of one phase needs no store and resumes by tiles, which is worth some time.
  double margin = chain_plan->steps[end].op.stage == AIRY_IMAGE_STAGE_DISTANCE ? 1.3 : 2.5;
  return apart_ns >= unfit_ns ? fused.wall_ns > 2 * apart_ns
                              : fused.wall_ns > margin * apart_ns + storing_ns;
}

int airy_image_chain_plan_make(airy_image_chain_plan *chain_plan,
                               const airy_image_tile_limits *limits, airy_pool *pool,
                               airy_err *err) {
  int rc, first = 0;
  const airy_stack *source = &chain_plan->pair->input;
  ALLOC(pool, chain_plan->phases, 2 * chain_plan->step_count + 1);
  airy_image_phase *phase = chain_plan->phases;
  for (int i = 0; i < chain_plan->step_count; i++) {
    const airy_image_step *step = &chain_plan->steps[i];
    if (step->op.run_whole ? needs_store(chain_plan, first, i, source)
                           : breaks_before(chain_plan, first, i, source, limits)) {
      *phase++ = plan_phase(chain_plan, first, i, NULL, source, limits);
      first = i;
      source = NULL;
    }
    airy_image_tile_limits beside_lists = *limits;
    if (!step->deconvolution)
      beside_lists.bytes /= 4; // which leaves most to a whole-volume op's lists
    if (step->op.run_whole)
      *phase++ = plan_phase(chain_plan, first, i, step, source, &beside_lists);
    if (step->paints) {
      first = i + 1;
      source = NULL;
    }
  }
  if (first < chain_plan->step_count || !first)
    *phase++ = plan_phase(chain_plan, first, chain_plan->step_count, NULL, source, limits);
  chain_plan->phase_count = (int)(phase - chain_plan->phases);
  chain_plan->held_bytes = 0;
  for (phase = chain_plan->phases; phase < chain_plan->phases + chain_plan->phase_count; phase++) {
    NEED(phase->needs.slot_bytes <= INT32_MAX || phase->wall_ns < unfit_ns || !*limits->tile,
         AIRY_EINPUT, "a tile of %s voxels needs %s; pass a smaller --tile",
         airy_size_show(phase->tile).text, airy_text_bytes(slots_bytes(phase)).text);
    if (phase->stores && phase + 1 < chain_plan->phases + chain_plan->phase_count)
      chain_plan->held_bytes =
          airy_max(chain_plan->held_bytes,
                   airy_voxels(phase->form.size) * airy_sample_bytes(phase->stored_type));
  }
done:
  return rc;
}
