// A pass on the CPU: shares its blocks of lines among threads, and its columns among slabs.
#include <omp.h>

#include "core/parallel.h"
#include "optics/cpu/lines.h"

typedef struct {
  const airy_optics_line_kernels *kernels;
  airy_optics_thread_state *thread_state; // [thread]
  airy_buffer scratch, tables, rows, sent, received;
  airy_transfer *transfers; // [2 ranks]
} cpu;

static int open_cpu(airy_optics_engine *e, airy_err *err) {
  static const airy_optics_line_kernels *const of_level[][AIRY_CPU_V4 + 1] = {
      [AIRY_DOUBLE] = {AIRY_LEVEL_ADDRESSES(airy_optics_lines_double)},
      [AIRY_SINGLE] = {AIRY_LEVEL_ADDRESSES(airy_optics_lines_float)}};
  int rc;
  cpu *c;
  ALLOC(&e->pool, c, 1);
  ALLOC(&e->pool, c->thread_state, e->threads);
  ALLOC(&e->pool, c->transfers, INT64_C(2) * e->slabs.ranks);
  c->kernels = of_level[e->precision][e->cpu_level];
  e->device = c;
  for (int i = 0; i < e->threads; i++) TRY(airy_fft_create(NULL, &c->thread_state[i].fft, err));
done:
  return rc;
}

static void close_cpu(airy_optics_engine *e) {
  cpu *c = e->device;
  airy_buffer *rooms[] = {&c->scratch, &c->tables, &c->rows, &c->sent, &c->received};
  for (int i = 0; i < e->threads; i++) airy_fft_free(c->thread_state[i].fft);
  for (int i = 0; i < COUNT_OF(rooms); i++) airy_buffer_free(rooms[i]);
}

static int fill_tables(cpu *c, airy_optics_line_work *work, airy_err *err) {
  int rc;
  const airy_optics_pass *pass = work->pass;
  int64_t list_bytes = airy_round_up(pass->ops * (int64_t)sizeof(airy_optics_op_tables), 64),
          bytes = list_bytes;
  for (int i = 0; i < pass->ops; i++) bytes += c->kernels->table_bytes(&pass->op[i]);
  TRY(airy_buffer_renew(&c->tables, bytes, err));
  airy_optics_op_tables *tables = (void *)c->tables.at;
  char *room = (char *)c->tables.at + list_bytes;
  for (int i = 0; i < pass->ops; room += c->kernels->table_bytes(&pass->op[i++]))
    TRY(c->kernels->fill_tables(&pass->op[i], room, c->thread_state->fft, &tables[i], err));
  work->tables = tables;
done:
  return rc;
}

static airy_optics_slabs slab_of(airy_optics_slabs slabs, int rank) {
  return (airy_optics_slabs){.comm = slabs.comm, .rank = rank, .ranks = slabs.ranks};
}

static int64_t lines_in(airy_optics_slabs slabs, const airy_optics_window *w, int axis) {
  return airy_optics_slab_lines(slabs, w->first[axis], w->end[axis]);
}

// With slabs, a transposing pass first writes its own columns of all rows, sorted by their owners.
static int aim(airy_optics_engine *e, airy_optics_line_work *work, airy_err *err) {
  int rc;
  cpu *c = e->device;
  const airy_optics_pass *pass = work->pass;
  const airy_optics_window *to = &pass->to_window;
  int64_t size = airy_optics_complex_bytes(e->precision),
          lines = airy_optics_window_side(&pass->window, 1);
  TRY(airy_buffer_renew(&c->rows, pass->out_count * 8, err));
  int64_t *row_at = (void *)c->rows.at;
  work->row_at = row_at;
  work->first_column = to->first[0];
  work->to = pass->to_sheet
                 ? work->propagation->result +
                       airy_optics_sheet_offset(work->propagation->program, pass->to, e->slabs)
                 : (void *)e->field[pass->to].host.at;
  work->to_pitch = pass->to_sheet ? airy_optics_window_side(to, 0) : airy_optics_field_pitch(to);
  if (pass->to_sheet && pass->out_count * lines < airy_optics_window_area(to))
    memset(work->to, 0, lines_in(e->slabs, to, 1) * work->to_pitch * 8);
  for (int64_t i = 0; i < pass->out_count; i++) row_at[i] = pass->out_first + i - to->first[1];
  if (!pass->transposes || e->slabs.ranks == 1) goto done;
  work->to_pitch = lines_in(e->slabs, to, 0);
  TRY(airy_buffer_renew(&c->sent, pass->out_count * work->to_pitch * size, err));
  TRY(airy_buffer_renew(&c->received, lines_in(e->slabs, to, 1) * lines * size, err));
  work->to = c->sent.at;
  for (int64_t rank = 0, next = 0; rank < e->slabs.ranks; rank++)
    for (int64_t block =
             (pass->out_first >> 4) +
             (rank - airy_optics_slab_owner(e->slabs, pass->out_first) + e->slabs.ranks) %
                 e->slabs.ranks;
         block * AIRY_OPTICS_BLOCK_LINES < to->end[1]; block += e->slabs.ranks)
      for (int64_t row = airy_max(block * AIRY_OPTICS_BLOCK_LINES, to->first[1]);
           row < airy_min((block + 1) * AIRY_OPTICS_BLOCK_LINES, to->end[1]); row++)
        row_at[row - to->first[1]] = next++;
done:
  return rc;
}

// Collective.
static void exchange(airy_optics_engine *e, const airy_optics_pass *pass) {
  cpu *c = e->device;
  const airy_optics_window *to = &pass->to_window;
  int64_t size = airy_optics_complex_bytes(e->precision), rows = lines_in(e->slabs, to, 1);
  char *sent = c->sent.at, *received = c->received.at;
  airy_transfer *from = c->transfers + e->slabs.ranks;
  for (int rank = 0; rank < e->slabs.ranks; rank++) {
    airy_optics_slabs other = slab_of(e->slabs, rank);
    c->transfers[rank] =
        (airy_transfer){.rank = rank,
                        .sends = true,
                        .data = sent,
                        .bytes = lines_in(other, to, 1) * lines_in(e->slabs, to, 0) * size};
    from[rank] = (airy_transfer){.rank = rank,
                                 .sends = false,
                                 .data = received,
                                 .bytes = rows * lines_in(other, to, 0) * size};
    sent += c->transfers[rank].bytes;
    received += from[rank].bytes;
  }
  from[e->slabs.rank].data = c->transfers[e->slabs.rank].data;
  int64_t own_bytes = from[e->slabs.rank].bytes;
  from[e->slabs.rank].bytes = c->transfers[e->slabs.rank].bytes = 0;
  airy_comm_exchange(e->slabs.comm, c->transfers, 2 * e->slabs.ranks);
  from[e->slabs.rank].bytes = own_bytes;
#pragma omp parallel for num_threads(e->threads)
  for (int64_t row = 0; row < rows; row++)
    for (int64_t first = to->first[0], end; first < to->end[0]; first = end) {
      int rank = airy_optics_slab_owner(e->slabs, first);
      end = airy_min((first | (AIRY_OPTICS_BLOCK_LINES - 1)) + 1, to->end[0]);
      memcpy((char *)e->field[pass->to].host.at +
                 (row * airy_optics_field_pitch(to) + first - to->first[0]) * size,
             (char *)from[rank].data + row * (from[rank].bytes / rows) +
                 airy_optics_slab_lines(slab_of(e->slabs, rank), to->first[0], first) * size,
             (end - first) * size);
    }
}

typedef struct {
  const airy_optics_engine *engine;
  const airy_optics_line_work *work;
  int64_t first_block;
} block_loop;

static int run_block(void *self, int64_t index, int thread, airy_err *err) {
  const block_loop *loop = self;
  const airy_optics_engine *e = loop->engine;
  const cpu *c = e->device;
  const airy_optics_window *window = &loop->work->pass->window;
  int64_t start = (loop->first_block + index) * AIRY_OPTICS_BLOCK_LINES;
  int64_t first = airy_max(start, window->first[1]);
  int64_t end = airy_min(start + AIRY_OPTICS_BLOCK_LINES, window->end[1]);
  if (airy_optics_slab_owner(e->slabs, first) != e->slabs.rank) return AIRY_OK;
  return c->kernels->run(loop->work, first, end, &c->thread_state[thread], err);
}

static int run_blocks(airy_optics_engine *e, const airy_optics_line_work *work,
                      airy_exact_sum *tally, airy_err *err) {
  int rc;
  cpu *c = e->device;
  const airy_optics_window *window = &work->pass->window;
  int64_t bytes = airy_round_up(airy_optics_line_scratch_bytes(work->pitch, e->precision), 64);
  TRY(airy_buffer_renew(&c->scratch, e->threads * bytes, err));
  for (int i = 0; i < e->threads; i++) {
    c->thread_state[i].scratch = c->scratch.at + i * bytes;
    c->thread_state[i].tally = (airy_exact_sum){0};
  }
  block_loop loop = {.engine = e, .work = work, .first_block = window->first[1] >> 4};
  int64_t blocks = ((window->end[1] - 1) >> 4) + 1 - loop.first_block;
  rc = airy_parallel_for(e->threads, blocks, run_block, &loop, err);
  for (int i = 0; i < e->threads; i++) airy_exact_merge(tally, &c->thread_state[i].tally);
done:
  return rc;
}

static int run_pass(airy_optics_engine *e, airy_optics_propagation *propagation,
                    const airy_optics_pass *pass, const airy_optics_drawn *drawn, airy_err *err) {
  airy_optics_line_work work = {.propagation = propagation,
                                .pass = pass,
                                .drawn = drawn,
                                .slabs = e->slabs,
                                .pitch = airy_optics_line_pitch(pass)};
  for (int t = 0; t < pass->terms; t++)
    work.from[t] =
        pass->term[t].field == AIRY_OPTICS_ONES ? NULL : e->field[pass->term[t].field].host.at;
  int rc = fill_tables(e->device, &work, err);
  if (!rc) rc = aim(e, &work, err);
  if (!rc) rc = run_blocks(e, &work, &propagation->tally, err);
  rc = airy_agree(e->slabs.comm, rc, err);
  if (!rc && pass->transposes && e->slabs.ranks > 1) exchange(e, pass);
  return rc;
}

const airy_optics_engine_kernels airy_optics_cpu = {
    .open = open_cpu, .run = run_pass, .close = close_cpu};
