// Writes one level of an OME-Zarr output. The first comes from the stack, and each other from the
// level before.
//
// In each round every rank takes a few files that are not yet there. Its threads pack a batch of
// their chunks, which then get their places in order, so no byte depends on timing. A file takes
// its name once it is whole and synced.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/parallel.h"
#include "io/array/element.h"
#include "io/file.h"
#include "io/folder.h"
#include "volume/zarr/ngff.h"

enum { CHUNKS_A_THREAD = 4, LEAST_FILES = 8, MOST_FILES = 64, MOST_SHARD_CHUNKS = 32 };

typedef struct {
  char path[PATH_MAX], draft[PATH_MAX];
  int fd;
  int64_t volume, bytes;
  airy_box box;
  uint64_t index[2 * MOST_SHARD_CHUNKS + 1];
} shard; // or a file of one chunk

typedef struct {
  shard *file;
  int64_t number, offset; // in the file
  airy_box box;
  airy_buffer packed;
} chunk;

typedef struct {
  airy_stack_reader stack;
  airy_array_reader last_level;
  airy_buffer source, values, sums;
} packer;

typedef struct {
  const airy_ngff_pyramid *pyramid;
  const airy_ngff_level *level;
  int threads;
  packer *packers;
  shard *files;
  chunk *chunks;
  int64_t file_count, most_chunks;
} writing;

static void store_means(const double *sums, double scale, int64_t count, airy_sample type,
                        void *to) {
#define STORE(T, round) \
  for (int64_t x = 0; x < count; x++) ((T *)to)[x] = (T)round(sums[x] * scale)
  switch (type) {
    case AIRY_U8: STORE(uint8_t, rint); break;
    case AIRY_I8: STORE(int8_t, rint); break;
    case AIRY_U16: STORE(uint16_t, rint); break;
    case AIRY_I16: STORE(int16_t, rint); break;
    case AIRY_I32: STORE(int32_t, rint); break;
    case AIRY_F32: STORE(float, +); break;
    default: STORE(double, +); break;
  }
}

// `sums` has room for three rows of `to`.
static void bin_row(const airy_view *from, const int64_t *factor, int64_t z, int64_t y,
                    double *sums, const airy_view *to) {
  const int64_t count = to->box.size[AXIS_X], step = factor[AXIS_X];
  const airy_box rows = {.at = {z * factor[AXIS_Z], y * factor[AXIS_Y]},
                         .size = {factor[AXIS_Z], factor[AXIS_Y]}};
  double *row = sums + count;
  if (to->type == AIRY_U32) {
    const uint32_t *first = (const uint32_t *)airy_view_row(from, rows.at[0], rows.at[1]);
    uint32_t *labels = (uint32_t *)airy_view_row(to, z, y);
    for (int64_t x = 0; x < count; x++) labels[x] = first[x * step];
    return;
  }
  memset(sums, 0, count * sizeof *sums);
  AIRY_EACH_ROW(rows, k, j) {
    airy_elements_to_doubles(airy_sample_element(from->type), airy_view_row(from, k, j),
                             count * step, row);
    if (step == 2)
      for (int64_t x = 0; x < count; x++) sums[x] += row[2 * x] + row[2 * x + 1];
    else
      for (int64_t x = 0; x < count; x++) sums[x] += row[x];
  }
  store_means(sums, 1 / (double)airy_voxels(factor), count, to->type, airy_view_row(to, z, y));
}

static int bin_last_level(const writing *w, packer *p, int64_t volume, const airy_view *to,
                          airy_err *err) {
  int rc;
  const int64_t channels = w->pyramid->stack->channels, *factor = w->level->factor;
  airy_array_box part = {.at = {volume / channels, volume % channels}, .size = {1, 1}};
  airy_box box;
  for (int a = 0; a < 3; a++) {
    box.at[a] = part.at[2 + a] = to->box.at[a] * factor[a];
    box.size[a] = part.size[2 + a] = to->box.size[a] * factor[a];
  }
  TRY(airy_buffer_fit(&p->source, airy_voxels(box.size) * airy_sample_bytes(to->type), err));
  TRY(airy_buffer_fit(&p->sums, 3 * to->box.size[AXIS_X] * (int64_t)sizeof(double), err));
  TRY(airy_array_read(&p->last_level, &w->level[-1].array, &part, p->source.at, err));
  airy_view from = airy_view_packed((airy_buf){p->source.at}, box, to->type);
  AIRY_EACH_ROW(to->box, z, y) { bin_row(&from, factor, z, y, (double *)p->sums.at, to); }
done:
  return rc;
}

static int pack_chunk(void *self, int64_t index, int thread, airy_err *err) {
  int rc;
  const writing *w = self;
  const airy_stored_array *array = &w->level->array;
  packer *p = &w->packers[thread];
  chunk *c = &w->chunks[index];
  airy_box padded = c->box;
  airy_view from;
  memcpy(padded.size, array->grain + 2, sizeof padded.size);
  TRY(airy_buffer_fit(&p->values, array->chunk_bytes, err));
  if (airy_voxels(padded.size) > airy_voxels(c->box.size))
    memset(p->values.at, 0, array->chunk_bytes);
  airy_view to = airy_view_packed((airy_buf){p->values.at}, padded, w->level->form.type);
  to.box = c->box;
  if (w->level == w->pyramid->levels) {
    TRY(airy_buffer_fit(&p->source, array->chunk_bytes, err));
    TRY(airy_stack_read(&p->stack, w->pyramid->stack, c->file->volume, c->box, p->source.at, &from,
                        err));
    airy_view_copy(&from, &to);
  } else {
    TRY(bin_last_level(w, p, c->file->volume, &to, err));
  }
  rc = airy_zarr_pack_chunk(array, p->values.at, &c->packed, err);
done:
  return rc == AIRY_EINPUT ? AIRY_ERUN : rc; // these files are our own
}

static int write_at(const shard *file, int64_t offset, const void *data, int64_t bytes,
                    airy_err *err) {
  for (int64_t at = 0, count; at < bytes; at += count) {
    count = pwrite(file->fd, (const char *)data + at, bytes - at, offset + at);
    if (count <= 0) return FAILURE(AIRY_ERUN, "%s: %s", file->path, strerror(errno));
  }
  sync_file_range(file->fd, offset, bytes, SYNC_FILE_RANGE_WRITE); // so that the sync is short
  return AIRY_OK;
}

static int write_chunk(void *self, int64_t index, int thread, airy_err *err) {
  (void)thread;
  const chunk *c = &((const writing *)self)->chunks[index];
  return write_at(c->file, c->offset, c->packed.at, c->packed.used, err);
}

static int write_batch(writing *w, int64_t count, airy_err *err) {
  int rc;
  TRY(airy_parallel_for(w->threads, count, pack_chunk, w, err));
  for (chunk *c = w->chunks; c < w->chunks + count; c++) {
    c->offset = c->file->bytes;
    c->file->index[2 * c->number] = c->offset;
    c->file->index[2 * c->number + 1] = c->packed.used;
    c->file->bytes += c->packed.used;
  }
  rc = airy_parallel_for(w->threads, count, write_chunk, w, err);
done:
  return rc;
}

static int finish_file(void *self, int64_t index, int thread, airy_err *err) {
  (void)thread;
  int rc;
  const writing *w = self;
  const airy_zarr *zarr = &w->level->zarr;
  shard *file = &w->files[index];
  if (zarr->sharded)
    TRY(write_at(file, file->bytes, file->index,
                 airy_zarr_seal_index(file->index, airy_voxels(zarr->shard + 2)), err));
  TRY(airy_folder_make_way(file->path, err));
  NEED(!fdatasync(file->fd) && !rename(file->draft, file->path), AIRY_ERUN, "%s: %s", file->path,
       strerror(errno));
done:
  return rc;
}

static int write_files(writing *w, airy_err *err) {
  int rc;
  const int64_t *side = w->level->array.grain + 2, *along = w->level->zarr.shard + 2;
  int64_t count = 0;
  for (shard *file = w->files; file < w->files + w->file_count; file++)
    for (int64_t number = 0; number < airy_voxels(along); number++) {
      airy_box box = airy_tiles_box(along, (const int64_t[]){1, 1, 1}, number);
      for (int a = 0; a < 3; a++) {
        box.at[a] = file->box.at[a] + box.at[a] * side[a];
        box.size[a] = airy_clamp(airy_box_end(&file->box, a) - box.at[a], 0, side[a]);
      }
      file->index[2 * number] = file->index[2 * number + 1] = AIRY_ZARR_NO_CHUNK;
      if (!airy_voxels(box.size)) continue;
      chunk *c = &w->chunks[count++];
      *c = (chunk){.file = file, .number = number, .box = box, .packed = c->packed};
      if (count < w->most_chunks) continue;
      TRY(write_batch(w, count, err));
      count = 0;
    }
  TRY(write_batch(w, count, err));
  rc = airy_parallel_for(w->threads, w->file_count, finish_file, w, err);
done:
  return rc;
}

static void find_file_sides(const airy_ngff_level *level, int64_t *sides) {
  for (int a = 0; a < 3; a++) sides[a] = level->array.grain[2 + a] * level->zarr.shard[2 + a];
}

// Adds a file to the round, unless it is there already. `stem` starts the name of its draft.
static int take_file(writing *w, int64_t number, const char *stem, airy_err *err) {
  int rc;
  const airy_ngff_level *level = w->level;
  const int64_t channels = w->pyramid->stack->channels;
  shard *file = &w->files[w->file_count];
  int64_t sides[3];
  find_file_sides(level, sides);
  int64_t each = airy_tiles_count(level->form.size, sides);
  file->volume = number / each;
  file->box = airy_tiles_box(level->form.size, sides, number % each);
  file->bytes = 0;
  int64_t indices[5] = {file->volume / channels, file->volume % channels};
  for (int a = 0; a < 3; a++) indices[2 + a] = file->box.at[a] / sides[a];
  NEED(snprintf(file->path, PATH_MAX, "%s/%s", level->array.path,
                airy_zarr_key(&level->array, indices).text) < PATH_MAX &&
           snprintf(file->draft, PATH_MAX, "%s-%" PRId64, stem, number) < PATH_MAX,
       AIRY_ERUN, "%s: %s", stem, strerror(ENAMETOOLONG));
  if (airy_file_exists(file->path)) goto done;
  file->fd = open(file->draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
  NEED(file->fd >= 0, AIRY_ERUN, "%s: %s", file->draft, strerror(errno));
  w->file_count++;
done:
  return rc;
}

// This rank's share of the files from `first` up to `end`.
static int write_round(writing *w, int64_t first, int64_t end, const char *stem,
                       const airy_comm *comm, airy_err *err) {
  int rc;
  w->file_count = 0;
  for (int64_t i = first + airy_comm_rank(comm); i < end; i += airy_comm_size(comm))
    TRY(take_file(w, i, stem, err));
  rc = write_files(w, err);
done:
  for (int64_t i = 0; i < w->file_count; i++) close(w->files[i].fd);
  return rc;
}

// A thread holds its packed chunks, the eight of the last level, and three more on their way.
static int equip(writing *w, const airy_ctx *ctx, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t memory =
      ctx->settings.memory_bytes ? ctx->settings.memory_bytes : ctx->memory_share_bytes;
  int64_t each = (CHUNKS_A_THREAD + 8 + 3) * w->pyramid->levels->array.chunk_bytes;
  w->threads = (int)airy_clamp(memory / each, 1, ctx->settings.threads);
  w->most_chunks = (int64_t)CHUNKS_A_THREAD * w->threads;
  ALLOC(pool, w->files, MOST_FILES);
  ALLOC(pool, w->chunks, w->most_chunks);
  ALLOC(pool, w->packers, w->threads);
  for (int i = 0; i < w->threads; i++) w->packers[i].stack.maps = !ctx->settings.memory_bytes;
done:
  return rc;
}

static void release(const writing *w) {
  if (!w->packers) return;
  for (int64_t i = 0; i < w->most_chunks; i++) airy_buffer_free(&w->chunks[i].packed);
  for (packer *p = w->packers; p < w->packers + w->threads; p++) {
    airy_stack_reader_close(&p->stack);
    airy_array_reader_close(&p->last_level);
    airy_buffer_free(&p->source);
    airy_buffer_free(&p->values);
    airy_buffer_free(&p->sums);
  }
}

int airy_ngff_write_level(const airy_ngff_pyramid *pyramid, int level, const char *drafts,
                          const airy_ctx *ctx, airy_targets *targets, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  writing w = {.pyramid = pyramid, .level = &pyramid->levels[level]};
  const airy_comm *comm = ctx->comm;
  const char *stem = airy_pool_printf(&pool, "%s/%" PRIx64, drafts, targets->claimant.token);
  int64_t sides[3];
  find_file_sides(w.level, sides);
  int64_t files = pyramid->stack->times * pyramid->stack->channels *
                  airy_tiles_count(w.level->form.size, sides);
  TRY(airy_agree(comm, stem ? equip(&w, ctx, &pool, err) : OUT_OF_MEMORY, err));
  int64_t round = airy_clamp(w.most_chunks, LEAST_FILES, MOST_FILES) * airy_comm_size(comm);
  airy_comm_max(comm, &round);
  for (int64_t first = 0; first < files; first += round) {
    rc = write_round(&w, first, airy_min(first + round, files), stem, comm, err);
    if (!rc) targets->published += w.file_count;
    bool is_last = first + round >= files && level + 1 == pyramid->count;
    if (!rc && w.file_count && !is_last && airy_ctx_stopping(ctx, 0))
      rc = FAILURE(AIRY_ESTOPPED, "stopped while writing level %d of the store", level);
    TRY(airy_agree(comm, rc, err));
  }
done:
  release(&w);
  airy_pool_free(&pool);
  return rc;
}
