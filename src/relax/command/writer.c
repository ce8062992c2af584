#include "relax/command/writer.h"

#include <float.h>
#include <omp.h>
#include <stdio.h>

#include "core/guest.h"
#include "io/array/element.h"
#include "io/file.h"
#include "mpi/shared_file.h"
#include "num/finite.h"
#include "relax/derived.h"

enum { PIECE_NODES = 1 << 18, NUMBER_BYTES = 25 };

typedef struct {
  const airy_relax_task *task;
  int what;
  double factor;
  airy_pool pool;
  airy_relax_pieces pieces;
  int64_t room;     // for a row's bytes
  double *rows;     // one for each thread
  char *bytes;      // a piece's
  int64_t *lengths; // of its rows
} writer;

int airy_relax_value_bytes(const airy_relax_task *task) {
  return task->ctx->settings.precision == AIRY_SINGLE && task->target != AIRY_RELAX_TO_SIMION ? 4
                                                                                              : 8;
}

static int equip(writer *w, airy_err *err) {
  int rc;
  const airy_relax_job *job = &w->task->job;
  int64_t length = job->grid.nodes[0];
  w->pieces = airy_relax_cut_rows(job->level, PIECE_NODES);
  w->room = length * (w->task->target == AIRY_RELAX_TO_TEXT ? NUMBER_BYTES
                                                            : airy_relax_value_bytes(w->task));
  int64_t rows = airy_relax_pieces_most_nodes(&w->pieces) / length;
  ALLOC(&w->pool, w->rows, job->threads * length);
  ALLOC(&w->pool, w->bytes, rows * w->room);
  ALLOC(&w->pool, w->lengths, rows);
done:
  return rc;
}

// False if a value is too large for the output.
static bool make_row(const writer *w, airy_relax_row row, double *restrict values) {
  const airy_relax_job *job = &w->task->job;
  int64_t at = airy_relax_node(job->level, 0, row.y, row.z), length = job->grid.nodes[0];
  const double *u = job->potential + at;
  double less = 0 - job->offset, factor = w->factor;
  double most = airy_relax_value_bytes(w->task) == 4 ? FLT_MAX : DBL_MAX;
  if (w->what == AIRY_RELAX_THE_POTENTIAL)
    for (int64_t x = 0; x < length; x++) values[x] = factor * (u[x] - less); // which keeps -0
  else
    airy_relax_field_row(job, w->what, row, values);
  bool fits = airy_doubles_within(values, length, most);
  if (w->task->target != AIRY_RELAX_TO_SIMION) return fits;
  for (int64_t x = 0; x < length; x++)
    values[x] = airy_simion_encode(&w->task->simion, values[x], !job->free[at + x]);
  airy_elements_to_native((airy_element){AIRY_FLOAT, 8}, values, length);
  return fits;
}

// Returns the length.
static int64_t encode_row(const writer *w, const double *values, char *bytes) {
  int64_t length = w->task->job.grid.nodes[0], used = 0;
  bool single = airy_relax_value_bytes(w->task) == 4;
  if (w->task->target != AIRY_RELAX_TO_TEXT) {
    if (single)
      for (int64_t x = 0; x < length; x++) ((float *)bytes)[x] = (float)values[x];
    return w->room;
  }
  AIRY_IN_C_LOCALE;
  for (int64_t x = 0; x < length; x++) {
    used += snprintf(bytes + used, NUMBER_BYTES, "%.*g", single ? 9 : 17,
                     single ? (float)values[x] : values[x]);
    bytes[used++] = x < length - 1 ? ' ' : '\n';
  }
  return used;
}

static int encode_piece(const writer *w, const airy_relax_box *box, int64_t *bytes, airy_err *err) {
  const airy_relax_job *job = &w->task->job;
  bool fits = true, in_place = w->room == job->grid.nodes[0] * 8;
#pragma omp parallel for num_threads(job->threads) reduction(&& : fits)
  for (int64_t i = 0; i < airy_relax_box_rows(box); i++) {
    char *row = w->bytes + i * w->room;
    double *values = in_place ? (double *)row : w->rows + omp_get_thread_num() * job->grid.nodes[0];
    fits = make_row(w, airy_relax_box_row(box, i), values) && fits;
    w->lengths[i] = encode_row(w, values, row);
  }
  *bytes = 0;
  for (int64_t i = 0; i < airy_relax_box_rows(box); *bytes += w->lengths[i++])
    if (*bytes < i * w->room) memmove(w->bytes + *bytes, w->bytes + i * w->room, w->lengths[i]);
  return fits ? AIRY_OK
              : FAILURE(AIRY_ERUN, "%s: a value is too large for %s precision", w->task->output,
                        airy_precision_names[w->task->ctx->settings.precision]);
}

int airy_relax_write_dataset(const airy_relax_task *task, const char *name, int64_t layer, int what,
                             airy_err *err) {
  int rc, rank = task->job.grid.dimensions, skip = layer < 0;
  writer w = {.task = task, .what = what, .factor = 1};
  airy_h5_scope scope = {0};
  hid_t dataset = airy_h5_keep(&scope, H5Dopen2(task->file, name, H5P_DEFAULT));
  TRY(equip(&w, err));
  for (int64_t piece = 0, bytes; piece < w.pieces.count; piece++) {
    airy_relax_box box = airy_relax_pieces_at(&w.pieces, piece);
    int64_t start[4] = {layer}, count[4] = {1};
    for (int a = 0; a < rank; a++) {
      start[rank - a] = box.first[airy_relax_axis(rank, a)];
      count[rank - a] = airy_relax_box_side(&box, airy_relax_axis(rank, a));
    }
    TRY(encode_piece(&w, &box, &bytes, err));
    TRY(airy_h5_write_box(dataset,
                          airy_relax_value_bytes(task) == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE,
                          start + skip, count + skip, w.bytes, err));
    if (piece % 2) airy_file_write_back(task->partial);
  }
done:
  airy_h5_release(&scope);
  airy_pool_free(&w.pool);
  return rc;
}

// Without a file it only measures. *offset is where text goes, and moves on.
static int write_pieces(const writer *w, airy_shared_file *file, int64_t *offset, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t piece = 0, bytes; piece < w->pieces.count; piece++) {
    airy_relax_box box = airy_relax_pieces_at(&w->pieces, piece);
    int64_t index =
        airy_relax_index(w->task->job.level, box.first[AIRY_RELAX_Y], box.first[AIRY_RELAX_Z]);
    bool text = w->task->target == AIRY_RELAX_TO_TEXT;
    TRY(encode_piece(w, &box, &bytes, err));
    if (file)
      TRY(airy_shared_file_write(file,
                                 *offset + (text ? 0 : index * airy_relax_value_bytes(w->task)),
                                 w->bytes, bytes, err));
    if (text) *offset += bytes;
  }
done:
  return rc;
}

// Collective. Lines differ in length, so each rank but the last measures its own first.
static int place_text(writer *w, int64_t *offset, airy_err *err) {
  const airy_comm *comm = w->task->job.comm;
  int rank = airy_comm_rank(comm), ranks = airy_comm_size(comm);
  int64_t *lengths = airy_pool_alloc(&w->pool, ranks, sizeof *lengths);
  int rc = !lengths           ? OUT_OF_MEMORY
           : rank < ranks - 1 ? write_pieces(w, NULL, &lengths[rank], err)
                              : AIRY_OK;
  TRY(airy_agree(comm, rc, err));
  airy_comm_sum_integers(comm, lengths, ranks);
  for (int before = 0; before < rank; before++) *offset += lengths[before];
done:
  return rc;
}

int airy_relax_write_plain(const airy_relax_task *task, const char *path, int64_t header_bytes,
                           double factor, airy_err *err) {
  int rc;
  const airy_comm *comm = task->job.comm;
  writer w = {.task = task, .what = AIRY_RELAX_THE_POTENTIAL, .factor = factor};
  airy_shared_file *file;
  int64_t offset = header_bytes;
  TRY(airy_agree(comm, equip(&w, err), err));
  if (task->target == AIRY_RELAX_TO_TEXT) TRY(place_text(&w, &offset, err));
  TRY(airy_shared_file_open(comm, path, &file, err));
  rc = airy_shared_file_close(comm, file, write_pieces(&w, file, &offset, err), err);
done:
  airy_pool_free(&w.pool);
  return rc;
}
