// A pass on a GPU: the kernels of gpu/kernels/optics/optics.cl, the FFT interface and the library's
// GEMM. The wavefront stays there, and only sheets and tallies come back.
#include "num/fft.h"
#include "optics/engine.h"

// It needs the shared header, which the others bring.
#include "gpu/kernels/optics/loads.h"

extern const airy_gpu_program airy_optics_gpu_program;

enum { LOAD, TALLY, CHIRP, FILL_MATRIX, STORE, KERNELS };
static const char *const kernel_names[KERNELS] = {[LOAD] = "load_lines",
                                                  [TALLY] = "tally_lines",
                                                  [CHIRP] = "chirp_lines",
                                                  [FILL_MATRIX] = "fill_matrix",
                                                  [STORE] = "store_lines"};

typedef struct {
  airy_stream *stream;
  airy_kernel kernel[KERNELS];
  airy_fft *fft;
  airy_optics_buffers lines[2], matrices, sheet, sums;
} device;

static int open_gpu(airy_optics_engine *e, airy_err *err) {
  int rc;
  device *d;
  ALLOC(&e->pool, d, 1);
  d->stream = e->worker->stream;
  e->device = d;
  TRY(airy_fft_create(d->stream, &d->fft, err));
  for (int i = 0; i < KERNELS; i++)
    TRY(airy_gpu_kernel(d->stream, &airy_optics_gpu_program, e->precision, kernel_names[i],
                        &d->kernel[i], err));
done:
  return rc;
}

static void close_gpu(airy_optics_engine *e) {
  device *d = e->device;
  airy_fft_free(d->fft);
  airy_buffer_free(&d->sums.host);
}

static int launch(const device *d, int kernel, int64_t items, int64_t lines, const airy_arg *args,
                  airy_err *err) {
  return airy_gpu_launch(d->stream, &d->kernel[kernel], (airy_grid){.items = {items, lines, 1}},
                         args, err);
}

// One size for each length of line, so that an FFT has one plan whatever the window.
static int64_t batch_lines(int64_t longest) {
  return airy_clamp(AIRY_OPTICS_GPU_BATCH_SAMPLES / longest, 1, airy_max(longest, 256));
}

static airy_optics_gpu_load load_of(const airy_optics_propagation *propagation,
                                    const airy_optics_pass *pass) {
  const airy_optics_screen *screen = pass->screen;
  airy_optics_gpu_load load = {
      .turn = pass->turn, .outside = 1, .per_wavelength = 1 / propagation->program->wavelength_m};
  for (int t = 0; t < pass->terms; t++) {
    const airy_optics_term *term = &pass->term[t];
    load.term[t] = (airy_optics_gpu_term){.present = true,
                                          .ones = term->field == AIRY_OPTICS_ONES,
                                          .pitch = airy_optics_field_pitch(&term->window),
                                          .window = term->window,
                                          .factor = {term->factor[0], term->factor[1]}};
  }
  if (!screen) return load;
  load.box = screen->box;
  load.screened = true;
  load.layers = screen->layers;
  load.less = screen->less_one;
  load.outside = screen->clear - load.less;
  return load;
}

static airy_optics_gpu_store store_of(const airy_optics_propagation *propagation,
                                      const airy_optics_pass *pass) {
  const airy_optics_window *to = &pass->to_window;
  int64_t steps[] = {1,
                     pass->to_sheet ? airy_optics_window_side(to, 0) : airy_optics_field_pitch(to)};
  int along = pass->transposes;
  return (airy_optics_gpu_store){
      .offset = (pass->out_first - to->first[along]) * steps[along] +
                (pass->window.first[1] - to->first[!along]) * steps[!along],
      .sample_step = steps[along],
      .line_step = steps[!along],
      .transposes = along,
      .intensity = pass->to_sheet && !pass->to,
      .in_doubles = pass->to_sheet,
      .gain = {pass->gain[0], pass->gain[1]},
      .scale = propagation->scale,
      .across = pass->across};
}

static int64_t matrix_samples(const airy_optics_line_op *op) {
  return airy_optics_line_is_matrix(op->kind) ? op->in * op->out : 0;
}

typedef struct {
  int64_t lines, matrices, sheet;
} pass_bytes;

static pass_bytes measure(const airy_optics_pass *pass, airy_precision precision) {
  int64_t size = airy_optics_complex_bytes(precision), longest = airy_optics_pass_longest(pass);
  pass_bytes bytes = {.lines = batch_lines(longest) * longest * size};
  for (int i = 0; i < pass->ops; i++) bytes.matrices += matrix_samples(&pass->op[i]) * size;
  if (pass->to_sheet) bytes.sheet = airy_optics_window_area(&pass->to_window) * (pass->to ? 16 : 8);
  return bytes;
}

int64_t airy_optics_gpu_buffer_bytes(const airy_optics_pass *pass, airy_precision precision) {
  pass_bytes bytes = measure(pass, precision);
  return airy_max(bytes.lines, airy_max(bytes.matrices, bytes.sheet));
}

static int prepare(const airy_optics_engine *e, const airy_optics_pass *pass, airy_err *err) {
  int rc;
  device *d = e->device;
  pass_bytes bytes = measure(pass, e->precision);
  for (int i = 0; i < 2; i++)
    TRY(airy_optics_buffers_fit_device(&d->lines[i], d->stream, bytes.lines, err));
  TRY(airy_optics_buffers_fit_device(&d->matrices, d->stream, bytes.matrices, err));
  TRY(airy_optics_buffers_fit_device(&d->sums, d->stream,
                                     airy_optics_window_side(&pass->window, 1) * 8, err));
  TRY(airy_optics_buffers_fit_device(&d->sheet, d->stream, bytes.sheet, err));
  TRY(airy_gpu_zero(d->stream, d->sheet.buf, bytes.sheet, err));
  int64_t samples = 0;
  for (const airy_optics_line_op *op = pass->op; op < pass->op + pass->ops;
       samples += matrix_samples(op++))
    if (matrix_samples(op))
      TRY(launch(d, FILL_MATRIX, op->in, airy_min(op->out, AIRY_MOST_GROUPS_YZ),
                 AIRY_ARGS(AIRY_VALUE(*op), AIRY_BUF(d->matrices.buf), AIRY_VALUE(samples)), err));
done:
  return rc;
}

// A batch of lines between its ops.
typedef struct {
  int holder;
  int64_t lines, pitch, skip;
} batch_state;

static int apply(const airy_optics_engine *e, const airy_optics_line_op *op, int64_t matrix,
                 int64_t batch, batch_state *b, airy_err *err) {
  int rc;
  const device *d = e->device;
  bool fft = op->kind == AIRY_OPTICS_LINE_FFT;
  airy_buf from = d->lines[b->holder].buf, to = d->lines[!b->holder].buf;
  int64_t count = fft ? op->length : op->in;
  double size = fft ? 1 / sqrt((double)count) : 1;
  TRY(launch(d, CHIRP, count, b->lines,
             AIRY_ARGS(AIRY_VALUE(*op), AIRY_VALUE(size), AIRY_BUF(from), AIRY_VALUE(b->pitch),
                       AIRY_VALUE(b->skip), AIRY_VALUE(count), AIRY_BUF(to)),
             err));
  if (fft)
    TRY(airy_fft_run(
        d->fft,
        &(airy_fft_shape){.rank = 1, .size = {count}, .batch = batch, .precision = e->precision},
        op->rate > 0, to, err));
  if (!matrix_samples(op)) {
    *b = (batch_state){.holder = !b->holder, .lines = b->lines, .pitch = count, .skip = op->skip};
    goto done;
  }
  airy_gemm product = {
      .precision = e->precision,
      .is_complex = true,
      .m = b->lines,
      .n = op->out,
      .k = op->in,
      .batch = 1,
      .a = {to, op->in},
      .b = {airy_buf_at(d->matrices.buf, matrix * airy_optics_complex_bytes(e->precision)), op->in,
            .op = AIRY_TRANSPOSED},
      .c = {from, op->out, b->lines * op->out}};
  rc = airy_gpu_gemm(d->stream, &product, err);
  b->pitch = op->out;
  b->skip = 0;
done:
  return rc;
}

static int fetch_tally(device *d, int64_t lines, airy_exact_sum *tally, airy_err *err) {
  int rc;
  TRY(airy_buffer_renew(&d->sums.host, lines * 8, err));
  TRY(airy_gpu_download(d->stream, d->sums.host.at, d->sums.buf, lines * 8, err));
  TRY(airy_stream_sync(d->stream, err));
  for (int64_t i = 0; i < lines; i++) airy_exact_add(tally, ((double *)d->sums.host.at)[i]);
done:
  return rc;
}

// An argument that a kernel will not read is any buffer.
static int run_pass(airy_optics_engine *e, airy_optics_propagation *propagation,
                    const airy_optics_pass *pass, const airy_optics_drawn *drawn, airy_err *err) {
  int rc;
  device *d = e->device;
  int64_t batch = batch_lines(airy_optics_pass_longest(pass)),
          width = airy_optics_window_side(&pass->window, 0),
          lines = airy_optics_window_side(&pass->window, 1);
  airy_optics_gpu_load load = load_of(propagation, pass);
  airy_optics_gpu_store store = store_of(propagation, pass);
  TRY(prepare(e, pass, err));
  airy_buf in[2 + AIRY_OPTICS_LAYERS], out = e->field[pass->to_sheet ? 0 : pass->to].buf;
  for (int t = 0; t < 2; t++) in[t] = e->field[airy_max(pass->term[t].field, 0)].buf;
  for (int i = 0; i < AIRY_OPTICS_LAYERS; i++)
    in[2 + i] = load.layers >> i & 1 ? drawn->layer[i].buf : d->sums.buf;
  for (int64_t first = 0; first < lines; first += batch) {
    batch_state b = {.holder = 0, .lines = airy_min(lines - first, batch), .pitch = width};
    TRY(launch(d, LOAD, width, b.lines,
               AIRY_ARGS(AIRY_VALUE(load), AIRY_VALUE(pass->window.first[0]),
                         AIRY_INDEX(pass->window.first[1] + first), AIRY_VALUE(width),
                         AIRY_BUF(in[0]), AIRY_BUF(in[1]), AIRY_BUF(in[2]), AIRY_BUF(in[3]),
                         AIRY_BUF(in[4]), AIRY_BUF(d->lines[0].buf)),
               err));
    if (pass->tallies)
      TRY(launch(d, TALLY, 1, b.lines,
                 AIRY_ARGS(AIRY_BUF(d->lines[0].buf), AIRY_VALUE(width), AIRY_BUF(d->sums.buf),
                           AIRY_VALUE(first)),
                 err));
    for (int64_t i = 0, matrix = 0; i < pass->ops; matrix += matrix_samples(&pass->op[i++]))
      TRY(apply(e, &pass->op[i], matrix, batch, &b, err));
    TRY(launch(
        d, STORE,
        airy_div_up(pass->out_count, AIRY_OPTICS_STORE_TILE) * (int64_t)d->kernel[STORE].group,
        airy_div_up(b.lines, AIRY_OPTICS_STORE_TILE),
        AIRY_ARGS(AIRY_VALUE(store), AIRY_BUF(d->lines[b.holder].buf), AIRY_VALUE(b.pitch),
                  AIRY_VALUE(b.skip), AIRY_VALUE(pass->out_count), AIRY_VALUE(first),
                  AIRY_VALUE(b.lines), AIRY_BUF(out), AIRY_BUF(d->sheet.buf)),
        err));
  }
  if (pass->tallies) TRY(fetch_tally(d, lines, &propagation->tally, err));
  if (pass->to_sheet)
    rc = airy_gpu_download(
        d->stream,
        propagation->result + airy_optics_sheet_offset(propagation->program, pass->to, e->slabs),
        d->sheet.buf, airy_optics_window_area(&pass->to_window) * (pass->to ? 16 : 8), err);
done:
  return rc;
}

const airy_optics_engine_kernels airy_optics_gpu = {
    .open = open_gpu, .run = run_pass, .close = close_gpu};
