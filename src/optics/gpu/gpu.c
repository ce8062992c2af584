// A pass on a GPU: the kernels of gpu/kernels/optics/optics.cl, the FFT interface and the library's
// GEMM. The wavefront stays there, and so does the sum over wavelengths until its last term.
#include "num/fft.h"
#include "optics/engine.h"
#include "run/card_model.h"

// It needs the shared header, which the others bring.
#include "gpu/kernels/optics/loads.h"

extern const airy_gpu_program airy_optics_gpu_program;

enum { LOAD, TALLY, CHIRP, FILL_MATRIX, STORE, ADD, ZERNIKES, KERNELS };
static const char *const kernel_names[KERNELS] = {
    [LOAD] = "load_lines",         [TALLY] = "tally_lines", [CHIRP] = "chirp_lines",
    [FILL_MATRIX] = "fill_matrix", [STORE] = "store_lines", [ADD] = "add_sheet",
    [ZERNIKES] = "sum_zernikes"};

typedef struct {
  airy_stream *stream;
  airy_kernel kernel[KERNELS];
  airy_fft *fft;
  airy_optics_buffers lines[2], matrices, sheet, total, sums, pairs;
  char *staging, *fetched; // pinned
  int64_t staged_bytes, fetched_bytes;
  bool reads_layers; // a copy from a screen's own memory may be under way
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
static int64_t batch_lines(int64_t longest, airy_precision precision) {
  return airy_clamp(AIRY_OPTICS_GPU_BATCH_BYTES / airy_optics_complex_bytes(precision) / longest, 1,
                    airy_max(longest, 256));
}

static int sync_stream(device *d, airy_err *err) {
  d->staged_bytes = 0;
  d->reads_layers = false;
  return airy_stream_sync(d->stream, err);
}

// A small array that changes goes by way of pinned memory, so that the host need not wait for it.
static int upload(device *d, airy_optics_buffers *to, const void *from, int64_t bytes, bool changes,
                  airy_err *err) {
  int rc;
  int64_t room =
      airy_min(AIRY_OPTICS_GPU_STAGING_BYTES, airy_gpu_buffer_limit(airy_stream_gpu(d->stream)));
  TRY(airy_optics_buffers_fit_device(to, d->stream, bytes, err));
  if (!changes || bytes > room / 2) {
    d->reads_layers = true;
    return airy_gpu_upload(d->stream, to->buf, from, bytes, err);
  }
  if (!d->staging) TRY(airy_gpu_pin(d->stream, room, (void **)&d->staging, err));
  if (d->staged_bytes + bytes > room) TRY(sync_stream(d, err));
  rc = airy_gpu_upload(d->stream, to->buf, memcpy(d->staging + d->staged_bytes, from, bytes), bytes,
                       err);
  d->staged_bytes += bytes;
done:
  return rc;
}

static int release_layers(airy_optics_engine *e, airy_err *err) {
  device *d = e->device;
  return d->reads_layers ? sync_stream(d, err) : AIRY_OK;
}

static int64_t count_pairs(int64_t order) { return (order + 2) * (order + 2) / 4; }

static int add_zernikes(device *d, const airy_optics_optic *optic, airy_optics_drawn *drawn,
                        const airy_optics_buffers *rest, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const airy_optics_screen *screen = &drawn->screen;
  airy_optics_zernike_pair *pairs;
  airy_optics_gpu_zernikes z = {.width = airy_optics_window_side(&screen->box, 0),
                                .height = airy_optics_window_side(&screen->box, 1),
                                .order = optic->count,
                                .adds = rest != NULL,
                                .pitch = screen->ruler.pitch,
                                .cosine = cos(optic->rotation_rad),
                                .sine = sin(optic->rotation_rad),
                                .rim = airy_optics_zernike_rim(optic, screen->ruler.pitch),
                                .per_radius = 1 / optic->radius};
  for (int a = 0; a < 2; a++) {
    z.first[a] = (double)screen->box.first[a] - screen->ruler.centre;
    z.shift[a] = optic->shift[a] - screen->ruler.origin[a];
  }
  ALLOC(&pool, pairs, count_pairs(z.order));
  for (int m = 0, at = 0; m <= z.order; m++)
    for (int n = m; n <= z.order; n += 2)
      pairs[at++] = airy_optics_zernike_pair_of(&optic->numbers, n, m);
  TRY(upload(d, &d->pairs, pairs, count_pairs(z.order) * (int64_t)sizeof *pairs, true, err));
  if (d->reads_layers) TRY(sync_stream(d, err)); // the pairs may be among what is read
  TRY(airy_optics_buffers_fit_device(&drawn->whole_path, d->stream, z.width * z.height * 8, err));
  rc = launch(
      d, ZERNIKES, z.width, airy_min(z.height, AIRY_MOST_GROUPS_YZ),
      AIRY_ARGS(AIRY_VALUE(z), AIRY_BUF(d->pairs.buf),
                AIRY_BUF((rest ? rest : &drawn->whole_path)->buf), AIRY_BUF(drawn->whole_path.buf)),
      err);
done:
  airy_pool_free(&pool);
  return rc;
}

static int send_layers(airy_optics_engine *e, const airy_optics_system *system,
                       airy_optics_drawn *drawn, unsigned layers, airy_err *err) {
  int rc = AIRY_OK;
  const airy_optics_screen *screen = &drawn->screen;
  const airy_optics_buffers *rest =
      screen->layers & 1U << AIRY_OPTICS_OPD ? &drawn->layer[AIRY_OPTICS_OPD] : NULL;
  for (int i = 0; i < AIRY_OPTICS_LAYERS; i++)
    if (layers >> i & 1)
      TRY(upload(e->device, &drawn->layer[i], drawn->layer[i].host.at,
                 airy_optics_window_area(&screen->box) * 8,
                 !screen->lasting || screen->swept_layers >> i & 1, err));
  for (int64_t i = screen->first_plane; screen->leaves_to_gpu && i < screen->end_plane; i++) {
    if (!airy_optics_gpu_sums(&system->plane[i])) continue;
    TRY(add_zernikes(e->device, &system->plane[i], drawn, rest, err));
    rest = &drawn->whole_path;
  }
done:
  return rc;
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
  pass_bytes bytes = {.lines = batch_lines(longest, precision) * longest * size};
  for (int i = 0; i < pass->ops; i++) bytes.matrices += matrix_samples(&pass->op[i]) * size;
  if (pass->to_sheet) bytes.sheet = airy_optics_window_area(&pass->to_window) * (pass->to ? 16 : 8);
  return bytes;
}

int64_t airy_optics_gpu_buffer_bytes(const airy_optics_pass *pass, airy_precision precision) {
  pass_bytes bytes = measure(pass, precision);
  return airy_max(bytes.lines, airy_max(bytes.matrices, bytes.sheet));
}

// One core draws a sample of a screen in about this time, and writes a pass in this.
static const double drawing_s = 5e-9, pass_on_host_s = 5e-6;

// Lines between the steps of a pass stay in the cache, which is taken to be twice as quick as
// memory. A product in double runs at 3e13 flops a second, and a phasor takes 100 instructions.
double airy_optics_gpu_pass_seconds(const airy_optics_pass *pass, const airy_optics_system *system,
                                    airy_precision precision) {
  double lines = (double)airy_optics_window_side(&pass->window, 1),
         size = (double)airy_optics_complex_bytes(precision);
  double ends = lines * (double)(airy_optics_window_side(&pass->window, 0) + pass->out_count);
  double batches = ceil(lines / (double)batch_lines(airy_optics_pass_longest(pass), precision)),
         host_s = pass_on_host_s;
  airy_card_work work = {.instructions = 200 * ends,
                         .memory_bytes = 1.5 * size * ends,
                         .launches = batches * (2 * pass->ops + 1 + !pass->ops) + 1};
  for (const airy_optics_line_op *op = pass->op; op < pass->op + pass->ops; op++) {
    work.instructions +=
        lines * (100 * (double)op->in + 8 * (double)matrix_samples(op) * 2e13 / 3e13);
    work.memory_bytes += lines * size * (double)(op->in + op->length);
  }
  if (pass->screen) {
    airy_optics_screen screen = *pass->screen;
    airy_optics_screen_leave_to_gpu(&screen, system);
    double drawn = (double)airy_optics_window_area(&screen.box) *
                   __builtin_popcount(screen.layers & (screen.lasting ? screen.swept_layers : ~0U));
    if (screen.lasting) drawn /= (double)system->wavelengths_m.count;
    work.bus_bytes += 8 * drawn;
    host_s += drawn * drawing_s / AIRY_CORES_PER_CARD;
  }
  if (pass->to_sheet)
    work.bus_bytes += (double)measure(pass, precision).sheet / (double)system->wavelengths_m.count;
  return airy_card_seconds(work) + host_s;
}

static int prepare(const airy_optics_engine *e, const airy_optics_pass *pass,
                   airy_optics_buffers *sheet, airy_err *err) {
  int rc;
  device *d = e->device;
  pass_bytes bytes = measure(pass, e->precision);
  for (int i = 0; i < 2; i++)
    TRY(airy_optics_buffers_fit_device(&d->lines[i], d->stream, bytes.lines, err));
  TRY(airy_optics_buffers_fit_device(&d->matrices, d->stream, bytes.matrices, err));
  TRY(airy_optics_buffers_fit_device(&d->sums, d->stream,
                                     airy_optics_window_side(&pass->window, 1) * 8, err));
  TRY(airy_optics_buffers_fit_device(sheet, d->stream, bytes.sheet, err));
  if (pass->to_sheet) TRY(airy_gpu_zero(d->stream, sheet->buf, bytes.sheet, err));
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

// The samples of a line as an op takes it: padded for an FFT.
static int64_t packed_count(const airy_optics_line_op *op) {
  return op->kind == AIRY_OPTICS_LINE_FFT ? op->length : op->in;
}

// An FFT's chirp makes it unitary.
static double chirp_size(const airy_optics_line_op *op) {
  return op->kind == AIRY_OPTICS_LINE_FFT ? 1 / sqrt((double)op->length) : 1;
}

// If the lines are packed, they are in the other buffer, and have their chirp.
static int apply(const airy_optics_engine *e, const airy_optics_line_op *op, int64_t matrix,
                 int64_t batch, bool is_packed, batch_state *b, airy_err *err) {
  int rc = AIRY_OK;
  const device *d = e->device;
  bool fft = op->kind == AIRY_OPTICS_LINE_FFT;
  airy_buf from = d->lines[b->holder].buf, to = d->lines[!b->holder].buf;
  int64_t count = packed_count(op);
  double size = chirp_size(op);
  if (!is_packed)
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
  TRY(sync_stream(d, err));
  for (int64_t i = 0; i < lines; i++) airy_exact_add(tally, ((double *)d->sums.host.at)[i]);
done:
  return rc;
}

// Adds the intensity to the one that is held, and fetches it unless it is to be held too.
static int take_intensity(device *d, const airy_optics_propagation *propagation, int64_t count,
                          airy_err *err) {
  int rc = AIRY_OK;
  if (propagation->adds)
    TRY(launch(d, ADD, count, 1,
               AIRY_ARGS(AIRY_VALUE(count), AIRY_BUF(d->sheet.buf), AIRY_BUF(d->total.buf)), err));
  if (propagation->holds) goto done;
  if (d->fetched_bytes < count * 8)
    TRY(airy_gpu_pin(d->stream, count * 8, (void **)&d->fetched, err));
  d->fetched_bytes = airy_max(d->fetched_bytes, count * 8);
  TRY(airy_gpu_download(d->stream, d->fetched, (propagation->adds ? &d->total : &d->sheet)->buf,
                        count * 8, err));
  TRY(sync_stream(d, err));
  memcpy(propagation->result, d->fetched, count * 8);
done:
  return rc;
}

// An argument that a kernel will not read is any buffer.
static int run_pass(airy_optics_engine *e, airy_optics_propagation *propagation,
                    const airy_optics_pass *pass, const airy_optics_drawn *drawn, airy_err *err) {
  int rc;
  device *d = e->device;
  int64_t batch = batch_lines(airy_optics_pass_longest(pass), e->precision),
          width = airy_optics_window_side(&pass->window, 0),
          lines = airy_optics_window_side(&pass->window, 1);
  airy_optics_gpu_load load = load_of(propagation, pass);
  airy_optics_gpu_store store = store_of(propagation, pass);
  airy_optics_buffers *sheet =
      pass->to_sheet && propagation->holds && !propagation->adds ? &d->total : &d->sheet;
  // The load packs the lines for the first op, unless a tally needs them as they are.
  bool packs = pass->ops && !pass->tallies;
  airy_optics_line_op first_op = packs ? *pass->op : (airy_optics_line_op){.in = width};
  int64_t count = packed_count(&first_op);
  double size = chirp_size(&first_op);
  TRY(prepare(e, pass, sheet, err));
  airy_buf in[2 + AIRY_OPTICS_LAYERS], out = e->field[pass->to_sheet ? 0 : pass->to].buf;
  for (int t = 0; t < 2; t++) in[t] = e->field[airy_max(pass->term[t].field, 0)].buf;
  for (int i = 0; i < AIRY_OPTICS_LAYERS; i++)
    in[2 + i] = load.layers >> i & 1 ? drawn->layer[i].buf : d->sums.buf;
  if (drawn && drawn->screen.leaves_to_gpu) in[2 + AIRY_OPTICS_OPD] = drawn->whole_path.buf;
  for (int64_t first = 0; first < lines; first += batch) {
    batch_state b = {.holder = 0, .lines = airy_min(lines - first, batch), .pitch = width};
    TRY(launch(
        d, LOAD, count, b.lines,
        AIRY_ARGS(AIRY_VALUE(load), AIRY_VALUE(first_op), AIRY_VALUE(size),
                  AIRY_VALUE(pass->window.first[0]), AIRY_INDEX(pass->window.first[1] + first),
                  AIRY_VALUE(count), AIRY_BUF(in[0]), AIRY_BUF(in[1]), AIRY_BUF(in[2]),
                  AIRY_BUF(in[3]), AIRY_BUF(in[4]), AIRY_BUF(d->lines[packs].buf)),
        err));
    if (pass->tallies)
      TRY(launch(d, TALLY, 1, b.lines,
                 AIRY_ARGS(AIRY_BUF(d->lines[0].buf), AIRY_VALUE(width), AIRY_BUF(d->sums.buf),
                           AIRY_VALUE(first)),
                 err));
    for (int64_t i = 0, matrix = 0; i < pass->ops; matrix += matrix_samples(&pass->op[i++]))
      TRY(apply(e, &pass->op[i], matrix, batch, packs && !i, &b, err));
    TRY(launch(
        d, STORE,
        airy_div_up(pass->out_count, AIRY_OPTICS_STORE_TILE) * (int64_t)d->kernel[STORE].group,
        airy_div_up(b.lines, AIRY_OPTICS_STORE_TILE),
        AIRY_ARGS(AIRY_VALUE(store), AIRY_BUF(d->lines[b.holder].buf), AIRY_VALUE(b.pitch),
                  AIRY_VALUE(b.skip), AIRY_VALUE(pass->out_count), AIRY_VALUE(first),
                  AIRY_VALUE(b.lines), AIRY_BUF(out), AIRY_BUF(sheet->buf)),
        err));
  }
  if (pass->tallies) TRY(fetch_tally(d, lines, &propagation->tally, err));
  if (pass->to_sheet && !pass->to)
    rc = take_intensity(d, propagation, airy_optics_window_area(&pass->to_window), err);
  else if (pass->to_sheet)
    rc = airy_gpu_download(
        d->stream,
        propagation->result + airy_optics_sheet_offset(propagation->program, pass->to, e->slabs),
        d->sheet.buf, airy_optics_window_area(&pass->to_window) * 16, err);
done:
  return rc;
}

const airy_optics_engine_kernels airy_optics_gpu = {.open = open_gpu,
                                                    .run = run_pass,
                                                    .release = release_layers,
                                                    .send = send_layers,
                                                    .close = close_gpu};
