#include "optics/engine.h"

#include <omp.h>

// A stream holds its buffers to the end, so they grow by steps.
int airy_optics_buffers_fit_device(airy_optics_buffers *room, airy_stream *stream, int64_t bytes,
                                   airy_err *err) {
  if (room->device_bytes && bytes <= room->device_bytes) return AIRY_OK;
  int64_t larger = airy_max(bytes + bytes / 8 + 1, 2 * room->device_bytes);
  larger = airy_max(bytes, airy_min(larger, airy_gpu_buffer_limit(airy_stream_gpu(stream))));
  int rc = airy_gpu_alloc(stream, larger, &room->buf, err);
  if (!rc) room->device_bytes = larger;
  return rc;
}

int64_t airy_optics_sheet_offset(const airy_optics_program *program, int64_t sheet,
                                 airy_optics_slabs slabs) {
  int64_t offset = 0;
  for (int64_t i = 0; i < sheet; i++) {
    const airy_optics_window *w = &program->sheet[i].window;
    offset += airy_times(airy_optics_slab_lines(slabs, w->first[1], w->end[1]),
                         airy_optics_window_side(w, 0) * (i ? 2 : 1));
  }
  return offset;
}

// Draws the layers that have changed. Rows of other ranks take no memory, as they are never
// touched.
static int draw(airy_optics_engine *e, const airy_optics_propagation *propagation,
                const airy_optics_screen *whole, airy_optics_drawn *drawn, airy_err *err) {
  int rc = AIRY_OK;
  airy_optics_screen own, *screen = memcpy(&own, whole, sizeof own);
  if (e->worker->stream) airy_optics_screen_leave_to_gpu(screen, propagation->system);
  bool same = !memcmp((const char *)&drawn->screen, (const char *)screen, sizeof *screen);
  bool is_new = !same || drawn->point != propagation->point;
  unsigned stale = screen->layers & (!same ? ~0U : is_new ? screen->swept_layers : 0);
  int64_t width = airy_optics_window_side(&screen->box, 0),
          bytes = airy_optics_window_area(&screen->box) * 8,
          end = stale ? screen->box.end[1] : screen->box.first[1];
  if (!stale && !(is_new && screen->leaves_to_gpu)) return rc;
  drawn->screen.end_plane = 0;
  if (stale && e->worker->stream) {
    TRY(e->kernels->release(e, err));
    omp_set_max_active_levels(omp_get_active_level() + 1); // for this worker's own team
  }
  for (int i = 0; i < AIRY_OPTICS_LAYERS; i++)
    if (stale >> i & 1) TRY(airy_buffer_renew(&drawn->layer[i].host, bytes, err));
#pragma omp parallel for num_threads(e->threads) if (e->threads > 1 && stale) \
    schedule(dynamic, AIRY_OPTICS_BLOCK_LINES)
  for (int64_t row = screen->box.first[1]; row < end; row++) {
    double *rows[AIRY_OPTICS_LAYERS];
    for (int i = 0; i < AIRY_OPTICS_LAYERS; i++)
      rows[i] = stale >> i & 1
                    ? (double *)drawn->layer[i].host.at + (row - screen->box.first[1]) * width
                    : NULL;
    if (airy_optics_slab_owner(e->slabs, row) == e->slabs.rank)
      airy_optics_screen_draw(screen, propagation->system, row, rows);
  }
  memcpy(&drawn->screen, screen, sizeof *screen);
  drawn->point = propagation->point;
  if (e->worker->stream) TRY(e->kernels->send(e, propagation->system, drawn, stale, err));
  rc = airy_worker_lap(e->worker, AIRY_OPTICS_STAGE_SCREENS, err);
done:
  return rc;
}

static int prepare(airy_optics_engine *e, const airy_optics_program *program, airy_err *err) {
  int rc = AIRY_OK;
  airy_stream *stream = e->worker->stream;
  int64_t bytes[AIRY_OPTICS_FIELDS] = {0};
  if (!e->kernels) {
    e->kernels = stream ? &airy_optics_gpu : &airy_optics_cpu;
    TRY(e->kernels->open(e, err));
  }
  if (program->screens > e->screens) {
    airy_optics_drawn *more;
    ALLOC(&e->pool, more, program->screens);
    if (e->screens) memcpy(more, e->drawn, e->screens * sizeof *more);
    e->drawn = more;
    e->screens = program->screens;
  }
  for (const airy_optics_pass *pass = program->pass; pass < program->pass + program->passes;
       pass++) {
    const airy_optics_window *to = &pass->to_window;
    int64_t samples =
        airy_optics_field_pitch(to) * airy_optics_slab_lines(e->slabs, to->first[1], to->end[1]);
    if (!pass->to_sheet)
      bytes[pass->to] =
          airy_max(bytes[pass->to], samples * airy_optics_complex_bytes(e->precision));
  }
  for (int i = 0; i < AIRY_OPTICS_FIELDS; i++)
    TRY(stream ? airy_optics_buffers_fit_device(&e->field[i], stream, bytes[i], err)
               : airy_buffer_renew(&e->field[i].host, bytes[i], err));
done:
  return rc;
}

static int stage_of(const airy_optics_pass *pass) {
  int stage = AIRY_OPTICS_STAGE_MASKS;
  for (int i = 0; i < pass->ops; i++)
    if (pass->op[i].kind != AIRY_OPTICS_LINE_AS_IS && stage != AIRY_OPTICS_STAGE_FFTS)
      stage = pass->op[i].kind == AIRY_OPTICS_LINE_FFT ? AIRY_OPTICS_STAGE_FFTS
                                                       : AIRY_OPTICS_STAGE_MATRICES;
  return stage;
}

int airy_optics_engine_propagate(airy_optics_engine *e, airy_optics_propagation *propagation,
                                 airy_err *err) {
  int rc;
  const airy_optics_program *program = propagation->program;
  TRY(airy_agree(e->slabs.comm, prepare(e, program, err), err));
  for (const airy_optics_pass *pass = program->pass; pass < program->pass + program->passes;
       pass++) {
    const airy_optics_screen *screen = pass->screen;
    airy_optics_drawn *drawn =
        screen && (e->worker->stream || (e->keeps_screens && screen->lasting))
            ? &e->drawn[screen - program->screen]
            : NULL;
    if (airy_worker_abandoned(e->worker)) break;
    TRY(airy_agree(e->slabs.comm, drawn ? draw(e, propagation, screen, drawn, err) : AIRY_OK, err));
    TRY(e->kernels->run(e, propagation, pass, drawn, err));
    TRY(airy_worker_lap(e->worker, stage_of(pass), err));
  }
  airy_exact_share(e->slabs.comm, &propagation->tally, 1);
done:
  if (e->worker->stream &&
      (rc || airy_worker_abandoned(e->worker))) { // copies may still be using the host's memory
    int synced = airy_stream_sync(e->worker->stream, rc ? &(airy_err){""} : err);
    rc = rc ? rc : synced;
  }
  return rc;
}

void airy_optics_engine_clear(airy_optics_engine *e) {
  if (e->device) e->kernels->close(e);
  for (int i = 0; i < AIRY_OPTICS_FIELDS; i++) airy_buffer_free(&e->field[i].host);
  for (int64_t s = 0; s < e->screens; s++)
    for (int i = 0; i < AIRY_OPTICS_LAYERS; i++) airy_buffer_free(&e->drawn[s].layer[i].host);
  airy_pool_free(&e->pool);
}
