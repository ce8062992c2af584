// A worker's buffers, and the transfers to and from its device.
#include <stdlib.h>
#include <string.h>

#include "image/kernels.h"

static void release(void *scratch) {
  airy_image_worker *w = scratch;
  if (!w) return;
  airy_buffer *rooms[] = {&w->lines, &w->table, w->own,      w->own + 1,     w->own + 2,
                          &w->parts, &w->edges, &w->part_of, &w->row_starts, NULL};
  for (int i = 0; rooms[i]; i++) airy_buffer_free(rooms[i]);
  for (int i = 0; i < AIRY_IMAGE_READERS; i++) airy_stack_reader_close(&w->readers[i]);
  airy_fft_free(w->fft);
}

static int make_buffer(airy_worker *worker, int64_t bytes, airy_buf *buf, airy_err *err) {
  if (worker->stream) return airy_gpu_alloc(worker->stream, bytes, buf, err);
  *buf = (airy_buf){airy_pool_alloc(&worker->pool, bytes, 1)};
  return buf->handle ? AIRY_OK : OUT_OF_MEMORY;
}

int airy_image_equip(const airy_ctx *ctx, const airy_image_needs *needs, airy_worker *worker,
                     airy_err *err) {
  int rc;
  airy_image_worker *w;
  ALLOC(&worker->pool, w, 1);
  *w = (airy_image_worker){.worker = worker,
                           .kernels = worker->stream ? &airy_image_gpu : &airy_image_cpu,
                           .level = ctx->cpu_level};
  for (int i = 0; i < AIRY_IMAGE_READERS; i++) w->readers[i].maps = !ctx->settings.memory_bytes;
  for (int i = 0; i < needs->slots; i++)
    TRY(make_buffer(worker, needs->slot_bytes, &w->slots[i], err));
  if (needs->held_bytes)
    for (int i = 0; i < 2; i++) TRY(make_buffer(worker, needs->held_bytes, &w->held[i], err));
  if (worker->stream) TRY(airy_gpu_pin(worker->stream, needs->slot_bytes, &w->staging, err));
  if (w->kernels->equip) TRY(w->kernels->equip(w, err));
  TRY(airy_fft_create(worker->stream, &w->fft, err));
  worker->scratch = w;
  worker->release = release;
done:
  return rc;
}

airy_view airy_image_view(const airy_image_worker *w, airy_buf buf, airy_box box,
                          airy_sample type) {
  airy_view view = airy_view_packed(buf, box, type);
  view.on_device = w->worker->stream;
  return view;
}

airy_view airy_image_spare(airy_image_worker *w, int spare, airy_box box, airy_sample type) {
  if (spare == 1) w->spectrum_of = NULL;
  return airy_image_view(w, w->slots[AIRY_IMAGE_FIRST_SPARE + spare], box, type);
}

static int64_t view_bytes(const airy_view *view) {
  return airy_voxels(view->box.size) * airy_sample_bytes(view->type);
}

int airy_image_upload(airy_image_worker *w, const airy_view *host, airy_buf room, airy_view *view,
                      airy_err *err) {
  int rc = AIRY_OK;
  airy_view staged = airy_view_packed((airy_buf){w->staging}, host->box, host->type);
  if (!w->worker->stream || host->on_device) {
    *view = *host;
    goto done;
  }
  if (host->buf.handle != w->staging) {
    TRY(airy_stream_sync(w->worker->stream, err)); // the last upload may still be reading it
    airy_view_copy(host, &staged);
  }
  *view = airy_image_view(w, room, staged.box, staged.type);
  rc = airy_gpu_upload(w->worker->stream, room, w->staging, view_bytes(view), err);
done:
  return rc;
}

int airy_image_fetch(airy_image_worker *w, airy_stack_reader *reader, const airy_stack *stack,
                     int64_t volume, airy_box box, airy_buf room, airy_view *view, airy_err *err) {
  int rc;
  airy_stream *stream = w->worker->stream;
  if (stream) TRY(airy_stream_sync(stream, err));
  TRY(airy_stack_read(reader, stack, volume, box, stream ? w->staging : room.handle, view, err));
  rc = airy_image_upload(w, view, room, view, err);
done:
  return rc;
}

int airy_image_copy(airy_image_worker *w, const airy_view *in, const airy_view *out,
                    airy_err *err) {
  return w->kernels->point(w, in, NULL, (airy_image_formula){.how = IMAGE_COPY}, out, err);
}

// `to` is packed and pinned.
static int bring_down(airy_image_worker *w, const airy_view *view, const airy_view *to,
                      airy_err *err) {
  int rc;
  airy_view packed = *view;
  if (!airy_view_is_packed(view)) {
    packed = airy_image_spare(w, 0, view->box, view->type);
    TRY(airy_image_copy(w, view, &packed, err));
  }
  TRY(airy_gpu_download(w->worker->stream, (char *)to->buf.handle + to->buf.offset, packed.buf,
                        view_bytes(view), err));
  rc = airy_stream_sync(w->worker->stream, err);
done:
  return rc;
}

int airy_image_on_host(airy_image_worker *w, const airy_view *view, airy_view *host,
                       airy_err *err) {
  const airy_view given = *view; // which may be `host`
  *host = given.on_device ? airy_view_packed((airy_buf){w->staging}, given.box, given.type) : given;
  return given.on_device ? bring_down(w, &given, host, err) : AIRY_OK;
}

int airy_image_download(airy_image_worker *w, const airy_view *view, const airy_view *to,
                        airy_err *err) {
  airy_view host = airy_view_part(view, to->box);
  if (view->on_device && to->pinned && airy_view_is_packed(to))
    return bring_down(w, &host, to, err);
  int rc = airy_image_on_host(w, view, &host, err);
  if (!rc) airy_view_copy(&host, to);
  return rc;
}
