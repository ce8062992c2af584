#include "image/flow.h"

#include <float.h>
#include <inttypes.h>
#include <unistd.h>

#include "io/draft.h"
#include "io/file.h"
#include "num/finite.h"
#include "run/driver.h"

airy_image_flow airy_image_flow_start(airy_image_job *job, const airy_image_chain_plan *chain_plan,
                                      int64_t volume) {
  return (airy_image_flow){
      .job = job,
      .chain_plan = chain_plan,
      .volume = volume,
      .comm = airy_comm_alone(),
      .phase = chain_plan->phases,
      .source = {&chain_plan->pair->input, airy_pair_source(chain_plan->pair, volume)},
      .lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool can_overflow(const airy_image_step *step) {
  return image_is_float(step->in.type) || (image_is_float(step->out.type) && step->may_overflow);
}

int airy_image_flow_not_finite(const airy_image_flow *flow, const char *what, airy_err *err) {
  const airy_image_chain_plan *chain_plan = flow->chain_plan;
  for (const airy_image_step *step = chain_plan->steps;
       step < chain_plan->steps + chain_plan->step_count; step++)
    if (step->op.stage == AIRY_IMAGE_STAGE_DISTANCE)
      return FAILURE(AIRY_EINPUT, "%s: %s, from a distance where no voxel is zero or an overflow",
                     chain_plan->pair->name, what);
  return FAILURE(AIRY_ERUN, "%s: %s, from an overflow; scale the values down",
                 chain_plan->pair->name, what);
}

static bool is_within(const airy_view *view, bool infinite) {
  bool within = true;
  int64_t count = view->box.size[AXIS_X];
  AIRY_EACH_ROW(view->box, z, y) {
    const void *row = airy_view_row(view, z, y);
    within &= view->type == AIRY_F32
                  ? airy_floats_within(row, count, infinite ? INFINITY : FLT_MAX)
                  : airy_doubles_within(row, count, infinite ? INFINITY : DBL_MAX);
  }
  return within;
}

// Checks what the steps before `end` have made. Inputs are finite, but ops can overflow. Only a
// distance may be infinite, and as finite ones are far from overflowing, so may what later ops make
// of it without numbers of the user's.
static int check_values(const airy_image_flow *flow, airy_image_worker *w, int end,
                        const airy_view *view, airy_err *err) {
  int rc;
  const airy_image_chain_plan *chain_plan = flow->chain_plan;
  bool may_overflow = false, may_be_infinite = false;
  airy_view host;
  for (const airy_image_step *step = chain_plan->steps; step < chain_plan->steps + end; step++) {
    may_overflow |= can_overflow(step);
    if (step->takes_numbers || !image_is_float(step->out.type)) may_be_infinite = false;
    if (step->op.stage == AIRY_IMAGE_STAGE_DISTANCE) may_be_infinite = true;
  }
  if (!may_overflow || !image_is_float(view->type)) return AIRY_OK;
  TRY(airy_image_on_host(w, view, &host, err));
  if (is_within(&host, may_be_infinite)) goto done;
  if (!is_within(&host, true)) return airy_image_flow_not_finite(flow, "the chain gives NaN", err);
  rc = FAILURE(AIRY_ERUN, "%s: the chain overflows %s", chain_plan->pair->name,
               view->type == AIRY_F32 ? "float32; try --precision double" : "float64");
done:
  return rc;
}

// An integer would hide a NaN or an infinity.
static bool comes_before_integers(const airy_image_chain_plan *chain_plan, int step) {
  return step + 1 < chain_plan->step_count && !image_is_float(chain_plan->steps[step + 1].out.type);
}

static int fetch(const airy_image_flow *flow, airy_image_worker *w, airy_box box, airy_view *view,
                 airy_err *err) {
  const airy_image_location *from = &flow->source;
  if (from->stack)
    return airy_image_fetch(w, w->readers, from->stack, from->volume, box, w->slots[0], view, err);
  *view = airy_view_part(&from->view, box);
  return airy_image_upload(w, view, w->slots[0], view, err);
}

int airy_image_flow_read(const airy_image_flow *flow, airy_image_worker *w, airy_box box,
                         airy_buffer *room, airy_view *view, airy_err *err) {
  const airy_image_location *from = &flow->source;
  if (!from->stack) {
    *view = airy_view_part(&from->view, box);
    return AIRY_OK;
  }
  int rc =
      airy_buffer_fit(room, airy_voxels(box.size) * airy_sample_bytes(from->stack->form.type), err);
  return rc ? rc : airy_stack_read(w->readers, from->stack, from->volume, box, room->at, view, err);
}

int airy_image_flow_tile(const airy_image_flow *flow, airy_image_worker *w, int64_t tile,
                         airy_image_visitor *visit, void *self, const airy_view *to,
                         airy_err *err) {
  int rc, last = -1, slot = 0;
  const airy_image_phase *phase = flow->phase;
  const airy_image_step *steps = flow->chain_plan->steps;
  airy_box boxes[AIRY_IMAGE_MOST_STEPS + 1];
  airy_view in, out;
  if (visit && phase->whole_step && phase->whole_step->host_bytes) {
    TRY(visit(self, w, tile, NULL, to, err));
    return airy_worker_lap(w->worker, phase->whole_step->op.stage, err);
  }
  boxes[phase->end] = airy_image_phase_box(phase, tile);
  for (int i = phase->end - 1; i >= phase->first; i--) {
    boxes[i] = airy_image_step_source(&steps[i], boxes[i + 1]);
    if (last < 0 && steps[i].op.run) last = i;
  }
  bool direct = to && to->on_device == (w->worker->stream != NULL);
  TRY(fetch(flow, w, boxes[phase->first], &in, err));
  TRY(airy_worker_lap(w->worker, AIRY_STAGE_READ, err));
  for (int i = phase->first; i <= last; i++) {
    if (!steps[i].op.run) continue;
    out = i == last && direct && !visit
              ? *to
              : airy_image_view(w, w->slots[slot ^= 1], boxes[i + 1], steps[i].out.type);
    TRY(steps[i].op.run(w, flow, &steps[i], &in, &out, err));
    TRY(airy_worker_lap(w->worker, steps[i].op.stage, err));
    if (airy_worker_abandoned(w->worker)) goto done;
    bool is_in_slot = !to || out.buf.handle != to->buf.handle;
    if (comes_before_integers(flow->chain_plan, i) && (is_in_slot || !out.on_device))
      TRY(check_values(flow, w, i + 1, &out, err));
    in = out;
  }
  if (visit) {
    if (to) out = direct ? *to : airy_image_view(w, w->slots[slot ^ 1], to->box, to->type);
    TRY(visit(self, w, tile, &in, to ? &out : NULL, err));
    TRY(airy_worker_lap(w->worker, phase->whole_step->op.stage, err));
    if (to) in = out;
  }
  if (!to) goto done;
  if (direct && !visit && last < 0) TRY(airy_image_copy(w, &in, to, err));
  if (!direct) TRY(airy_image_download(w, &in, to, err));
  if (!to->on_device && phase == flow->chain_plan->phases + flow->chain_plan->phase_count - 1)
    TRY(check_values(flow, w, flow->chain_plan->step_count, to, err));
  rc = airy_worker_lap(w->worker, AIRY_STAGE_WRITE, err);
done:
  return rc;
}

// A sweep is a run of the driver, whose units are its tiles.
typedef struct {
  airy_image_flow *flow;
  airy_image_visitor *visit;
  void *self;
  bool stores;
  int64_t written;
} sweep;

static airy_view place_of(const airy_image_flow *flow, int64_t tile, void *result) {
  airy_box box = airy_tiles_box(flow->phase->form.size, flow->phase->tile, tile);
  return flow->target.stack ? airy_view_packed((airy_buf){result}, box, flow->phase->stored_type)
                            : airy_view_part(&flow->target.view, box);
}

static int equip(const void *self, airy_worker *worker, airy_err *err) {
  const airy_image_flow *flow = ((const sweep *)self)->flow;
  return airy_image_equip(flow->job->ctx, &flow->phase->needs, worker, err);
}

static int run(const void *self, airy_worker *worker, int64_t tile, int64_t piece,
               const void *input, void *result, airy_err *err) {
  (void)piece;
  (void)input;
  const sweep *s = self;
  airy_view to;
  if (s->stores) to = place_of(s->flow, tile, result);
  return airy_image_flow_tile(s->flow, worker->scratch, tile, s->visit, s->self,
                              s->stores ? &to : NULL, err);
}

static int write_tile(void *self, int64_t tile, void *result, airy_err *err) {
  sweep *s = self;
  const airy_image_flow *flow = s->flow;
  const airy_image_chain_plan *chain_plan = flow->chain_plan;
  s->written += airy_comm_size(flow->comm);
  if (s->stores) {
    int64_t each = 1000 * (int64_t)chain_plan->phase_count,
            own = 1000 * (flow->phase - chain_plan->phases) +
                  airy_min(1000 * s->written / flow->phase->tiles, 1000);
    airy_ctx_progress(flow->job->ctx, (chain_plan->first_volume + flow->volume) * each + own,
                      flow->job->volumes * each);
  }
  if (!s->stores || !flow->target.stack || !flow->target.stack->path) return AIRY_OK;
  airy_view view = place_of(flow, tile, result);
  return airy_stack_write(flow->writer, flow->target.stack, flow->target.volume, &view, err);
}

int airy_image_flow_sweep(airy_image_flow *flow, airy_image_visitor *visit, void *self, bool stores,
                          airy_err *err) {
  static const airy_work work = {.equip = equip, .run = run};
  int rc = AIRY_OK;
  const airy_image_phase *phase = flow->phase;
  sweep s = {.flow = flow, .visit = visit, .self = self, .stores = stores};
  if (flow->alone) {
    for (int64_t tile = 0; tile < phase->tiles; tile++) {
      TRY(run(&s, flow->alone->worker, tile, 0, NULL, NULL, err));
      NEED(!airy_worker_abandoned(flow->alone->worker), AIRY_ESTOPPED, "stopped");
    }
    goto done;
  }
  bool on_gpu = flow->ctx->device.gpu;
  airy_plan plan = {.units = phase->tiles,
                    .pieces = 1,
                    .units_per_input = 1,
                    .result_bytes = stores && flow->target.stack ? phase->result_bytes : 0,
                    .worker_bytes = airy_image_phase_host_bytes(phase, on_gpu),
                    .device_worker_bytes = airy_image_phase_device_bytes(phase, on_gpu)};
  rc = airy_run(flow->ctx, &work, &s, &plan, NULL, &(airy_sink){.self = &s, .write = write_tile},
                err);
done:
  return rc;
}

// A volume between two phases, in memory or in a file of the job's folder.
typedef struct {
  airy_pool pool;
  airy_buf memory;
  airy_stack file;
} store;

static int open_store(airy_image_flow *flow, int number, store *s, airy_err *err) {
  int rc = AIRY_OK;
  const airy_image_job *job = flow->job;
  airy_form form = flow->phase->form;
  form.type = flow->phase->stored_type;
  if (flow->alone) {
    flow->target =
        (airy_image_location){.view = airy_image_view(flow->alone, flow->alone->held[number],
                                                      airy_form_box(&form), form.type)};
  } else if (!job->spills) {
    if (!s->memory.handle)
      s->memory.handle = airy_pool_alloc_huge(&s->pool, flow->chain_plan->held_bytes, 1);
    HAVE_MEMORY(s->memory.handle);
    flow->target =
        (airy_image_location){.view = airy_view_packed(s->memory, airy_form_box(&form), form.type)};
  } else {
    s->file = (airy_stack){.times = 1, .channels = 1, .form = form, .trusted = true};
    airy_stack_lay_out(".h5", &s->file);
    PRINT(&s->pool, s->file.path, "%s/spill-%" PRIx64 "-%d-%d", job->folder, job->checkpoint.token,
          job->group > 1 ? airy_comm_rank(job->ctx->comm) : 0, number);
    if (airy_comm_rank(flow->comm) == 0) {
      TRY(airy_draft_begin(s->file.path, job->checkpoint.partial, NULL, err));
      rc = airy_file_create(s->file.path, NULL, 0, airy_form_bytes(&form), err);
    }
    flow->target = (airy_image_location){&s->file};
  }
done:
  return rc;
}

int airy_image_flow_run(airy_image_flow *flow, airy_image_location output, airy_err *err) {
  int rc = AIRY_OK, number = 0;
  store stores[2] = {{{0}}};
  airy_stack_writer spiller = {flow->comm};
  for (const airy_image_phase *last = flow->chain_plan->phases + flow->chain_plan->phase_count - 1;
       flow->phase <= last; flow->phase++) {
    const airy_image_phase *phase = flow->phase;
    flow->target = output;
    flow->writer = phase == last ? &flow->job->writer : &spiller;
    if (phase->stores && phase < last) {
      number ^= 1;
      TRY(airy_agree(flow->comm, open_store(flow, number, &stores[number], err), err));
    }
    rc = phase->whole_step ? phase->whole_step->op.run_whole(flow, phase->whole_step, err)
                           : airy_image_flow_sweep(flow, NULL, NULL, true, err);
    TRY(airy_agree(flow->comm, airy_stack_writer_close(&spiller, rc, err), err));
    if (phase->stores) flow->source = flow->target;
  }
done:
  for (int i = 0; i < 2; i++) {
    if (stores[i].file.path && airy_comm_rank(flow->comm) == 0) unlink(stores[i].file.path);
    airy_pool_free(&stores[i].pool);
  }
  return rc;
}
