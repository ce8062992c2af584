#include "optics/propagation/builder.h"

// A vortex's levels take the most.
enum { PASSES_A_MASK = 80, SCREENS_A_MASK = 8, OPS_A_PASS = 3, OPS_A_HOP = 4 };

int64_t airy_optics_quick_length(double count) {
  int64_t best = INT64_MAX;
  for (int64_t odd = 1; odd <= 5; odd += 2) {
    int64_t length = 4 * odd;
    while ((double)length < fmin(count, 1e12)) length *= 2;
    best = airy_min(best, length);
  }
  return best;
}

int64_t airy_optics_pass_longest(const airy_optics_pass *pass) {
  int64_t longest = airy_optics_window_side(&pass->window, 0);
  for (int i = 0; i < pass->ops; i++) longest = airy_max(longest, pass->op[i].length);
  return longest;
}

double airy_optics_line_seconds(int64_t kind, int64_t in, int64_t length) {
  double each_ns = kind == AIRY_OPTICS_LINE_AS_IS ? 0
                   : kind == AIRY_OPTICS_LINE_FFT ? 0.3 * log2((double)length)
                                                  : 0.025 * (double)in;
  return 1e-9 * (double)length * (each_ns + 0.5);
}

airy_optics_ruler airy_optics_builder_ruler(const airy_optics_builder *b) {
  const airy_optics_wavefront *w = &b->now;
  return (airy_optics_ruler){
      .pitch = w->pitch,
      .centre = w->axis->centre,
      .on_a_sample = w->on_a_sample,
      .origin = {w->origin[0], w->origin[1] + (w->axis[0].centre - w->axis[1].centre) * w->pitch}};
}

static bool has_ops(const airy_optics_wavefront *w) { return w->axis[0].ops || w->axis[1].ops; }

static bool has_chirp(const airy_optics_axis_state *axis) {
  return axis->turns[0] || axis->turns[1] || axis->turns[2] || axis->flips;
}

// The chirp that waits, from the window's first sample on.
static airy_optics_chirp take_chirp(airy_optics_wavefront *w, int a) {
  airy_optics_axis_state *axis = &w->axis[a];
  double t = (double)w->window.first[a] - axis->centre, *c = axis->turns;
  airy_optics_chirp chirp = {{c[0] + t * (c[1] + t * c[2]), c[1] + 2 * t * c[2], c[2]},
                             axis->flips ? -t : 0,
                             axis->period};
  c[0] = c[1] = c[2] = 0;
  axis->flips = false;
  axis->period = 0;
  return chirp;
}

void airy_optics_builder_queue(airy_optics_builder *b, int a, airy_optics_line_op op, int64_t first,
                               double centre) {
  airy_optics_wavefront *w = &b->now;
  airy_optics_chirp waiting = take_chirp(w, a);
  for (int i = 0; i < 3; i++) op.chirp.turns[i] += waiting.turns[i];
  op.chirp.flip = waiting.flip;
  op.chirp.period = waiting.period;
  op.in = airy_optics_window_side(&w->window, a);
  w->axis[a].op[w->axis[a].ops++] = op;
  w->axis[a].centre = centre;
  w->window.first[a] = first;
  w->window.end[a] = first + op.out;
}

static void queue_chirp(airy_optics_builder *b, int a) {
  int64_t count = airy_optics_window_side(&b->now.window, a);
  if (has_chirp(&b->now.axis[a]))
    airy_optics_builder_queue(
        b, a, (airy_optics_line_op){.kind = AIRY_OPTICS_LINE_AS_IS, .length = count, .out = count},
        b->now.window.first[a], b->now.axis[a].centre);
}

// Takes the load and an axis's ops, and leaves the pass's result as the load.
static airy_optics_pass *emit(airy_optics_builder *b, int a, bool transposes) {
  airy_optics_wavefront *w = &b->now;
  airy_optics_pass *pass = &b->program->pass[b->program->passes++];
  unsigned busy = b->kept | b->pinned;
  *pass = w->load;
  pass->ops = w->axis[a].ops;
  pass->op = memcpy(b->ops, w->axis[a].op, pass->ops * sizeof *b->ops);
  b->ops += pass->ops;
  w->axis[a].ops = 0;
  pass->out_first = w->window.first[a];
  pass->out_count = airy_optics_window_side(&w->window, a);
  pass->gain[0] = creal(w->gain);
  pass->gain[1] = cimag(w->gain);
  w->gain = 1;
  for (int i = 0; i < pass->terms; i++)
    busy |= pass->term[i].field == AIRY_OPTICS_ONES ? 0 : 1U << pass->term[i].field;
  pass->to = __builtin_ctz(~busy);
  pass->transposes = transposes;
  airy_optics_window *to = &pass->to_window;
  to->first[transposes] = pass->out_first;
  to->end[transposes] = w->window.end[a];
  to->first[!transposes] = pass->window.first[1];
  to->end[!transposes] = pass->window.end[1];
  w->load = (airy_optics_pass){.terms = 1, .term = {{pass->to, *to, {1}}}, .window = *to};
  return pass;
}

// Does the ops that wait. The chirps after them wait on.
static void flush(airy_optics_builder *b) {
  if (!has_ops(&b->now)) return;
  emit(b, 0, true);
  emit(b, 1, true);
}

// One pass, which needs no ops to be waiting.
static airy_optics_pass *emit_in_place(airy_optics_builder *b) {
  airy_optics_chirp across = take_chirp(&b->now, 1);
  queue_chirp(b, 0);
  airy_optics_pass *pass = emit(b, 0, false);
  pass->across = across;
  return pass;
}

// Leaves the wavefront as one plain field.
static void settle(airy_optics_builder *b) {
  const airy_optics_wavefront *w = &b->now;
  const airy_optics_pass *load = &w->load;
  if (has_ops(w)) {
    queue_chirp(b, 0);
    queue_chirp(b, 1);
    flush(b);
  } else if (load->terms > 1 || load->term->field == AIRY_OPTICS_ONES || load->turn.taps ||
             load->screen || load->tallies || w->gain != 1 || has_chirp(&w->axis[0]) ||
             has_chirp(&w->axis[1]) ||
             memcmp(&load->window, &load->term->window, sizeof load->window) != 0) {
    emit_in_place(b);
  }
}

void airy_optics_builder_crop(airy_optics_builder *b, airy_optics_window window) {
  airy_optics_wavefront *w = &b->now;
  airy_optics_window kept = airy_optics_window_within(w->window, window);
  if (!memcmp(&kept, &w->window, sizeof kept) &&
      airy_optics_window_holds(&window, kept.first[0], kept.first[1]))
    return;
  if (w->load.tallies && (!w->axis[0].ops || !w->axis[1].ops))
    settle(b); // the tally is of all of it
  if (!airy_optics_window_holds(&window, kept.first[0], kept.first[1])) w->gain = 0;
  for (int a = 0; a < 2; a++) {
    airy_optics_line_op *last = w->axis[a].ops ? &w->axis[a].op[w->axis[a].ops - 1] : NULL;
    if (last) {
      last->skip += kept.first[a] - w->window.first[a];
      last->out = airy_optics_window_side(&kept, a);
    } else {
      w->load.window.first[a] = kept.first[a];
      w->load.window.end[a] = kept.end[a];
    }
  }
  w->window = kept;
}

void airy_optics_builder_scale(airy_optics_builder *b, int64_t first, int64_t end) {
  for (const airy_optics_optic *optic = b->system->plane + first; optic < b->system->plane + end;
       optic++)
    if (optic->role == AIRY_OPTICS_MASK && !optic->draw) b->now.gain *= optic->value;
}

airy_optics_screen *airy_optics_builder_shade(airy_optics_builder *b, int64_t first, int64_t end,
                                              double arcsec_per_unit, bool less_one) {
  airy_optics_screen *screen = &b->program->screen[b->program->screens];
  airy_optics_screen_init(screen, b->system, first, end, airy_optics_builder_ruler(b),
                          arcsec_per_unit, b->now.window);
  if (!screen->layers) return NULL;
  b->program->screens++;
  screen->less_one = less_one;
  if (less_one && !screen->clear) screen->box = b->now.window; // beyond its own box it would be -1
  if (screen->clear == less_one) airy_optics_builder_crop(b, screen->box);
  flush(b);
  if (b->now.load.screen || b->now.load.tallies) settle(b);
  screen->lasting = !b->now.in_arcsec && b->now.pitch == airy_optics_system_ruler(b->system).pitch;
  for (const airy_optics_optic *p = b->system->plane + first; p < b->system->plane + end; p++) {
    screen->lasting &= !p->image;
    if (p->image && p->layers & 1U << AIRY_OPTICS_OPD)
      screen->wavelength_m = b->program->wavelength_m;
  }
  b->now.load.screen = screen;
  return screen;
}

// A field that is c radians of phase from its middle to its edge needs c + 9 c^(1/3) nodes for an
// error of 1e-14.
static int64_t count_nodes(double rate, int64_t in, int64_t out) {
  double c = AIRY_PI / 2 * fabs(rate) * (double)(in - 1) * (double)(out - 1);
  return (int64_t)(c + 9 * cbrt(c)) + 5;
}

// Offsets of the windows become chirps, so that what is left is an FFT or is symmetric. Returns
// true if it has queued a transform to nodes, and sets the turns that follow.
static bool queue_transform(airy_optics_builder *b, int a, airy_optics_target to, double centre,
                            double *slope) {
  airy_optics_wavefront *w = &b->now;
  int64_t in = airy_optics_window_side(&w->window, a), out = airy_optics_window_side(&to.window, a),
          nodes = count_nodes(to.rate, in, out);
  double in_first = (double)w->window.first[a] - w->axis[a].centre,
         out_first = (double)to.window.first[a] - centre;
  bool by_nodes = !to.dense && 5 * nodes < 4 * out;
  double matrix_s = airy_optics_line_seconds(AIRY_OPTICS_LINE_DFT, in, by_nodes ? nodes : out) +
                    (by_nodes ? airy_optics_line_seconds(AIRY_OPTICS_LINE_DFT, nodes, out) : 0);
  airy_optics_line_op op = {.kind = AIRY_OPTICS_LINE_FFT,
                            .length = to.length,
                            .out = out,
                            .rate = to.rate,
                            .chirp.turns[1] = to.rate * out_first};
  *slope = to.rate * in_first;
  bool by_pilot = b->system->fresnel && !b->system->chooses.images;
  if (airy_max(in, out) > to.length ||
      (!by_pilot && matrix_s * (b->style.on_gpu ? 8 : 1) <
                        airy_optics_line_seconds(AIRY_OPTICS_LINE_FFT, in, to.length))) {
    double in_half = (double)(in - 1) / 2, out_half = (double)(out - 1) / 2,
           tilt = to.rate * (out_first + out_half);
    op = (airy_optics_line_op){.kind = by_nodes ? AIRY_OPTICS_LINE_TO_NODES : AIRY_OPTICS_LINE_DFT,
                               .rate = to.rate * (by_nodes ? out_half : 1),
                               .chirp = {{-tilt * in_half, tilt}}};
    op.length = op.out = by_nodes ? nodes : out;
    *slope += to.rate * in_half;
    w->gain *= sqrt(fabs(to.rate));
  }
  airy_optics_builder_queue(b, a, op, to.window.first[a], centre);
  return op.kind == AIRY_OPTICS_LINE_TO_NODES;
}

void airy_optics_builder_transform(airy_optics_builder *b, airy_optics_target to) {
  bool by_nodes[2];
  double slope[2], centre[2] = {to.ruler.centre, to.ruler.centre};
  for (int a = 0; a < 2; a++) {
    if (isnan(to.ruler.centre)) centre[a] = (double)(to.window.first[a] + to.window.end[a] - 1) / 2;
    centre[a] += to.offset[a];
    b->now.origin[a] = to.ruler.origin[a];
    by_nodes[a] = queue_transform(b, a, to, centre[a], &slope[a]);
  }
  if (by_nodes[0] || by_nodes[1]) flush(b);
  for (int a = 0; a < 2; a++) {
    int64_t out = airy_optics_window_side(&to.window, a);
    if (by_nodes[a])
      airy_optics_builder_queue(
          b, a,
          (airy_optics_line_op){.kind = AIRY_OPTICS_LINE_FROM_NODES, .length = out, .out = out},
          to.window.first[a], centre[a]);
    b->now.axis[a].turns[1] = slope[a];
  }
  b->now.pitch = to.ruler.pitch;
  b->now.on_a_sample = to.ruler.on_a_sample;
}

// Right angles and mirrors move samples as they are. Other angles interpolate within `whole`.
void airy_optics_builder_turn(airy_optics_builder *b, const airy_optics_optic *optic,
                              airy_optics_window whole) {
  airy_optics_wavefront *w = &b->now;
  double quarters = optic->angle_rad / (AIRY_PI / 2), cosine = cos(optic->angle_rad),
         sine = sin(optic->angle_rad);
  bool exact = fabs(quarters - rint(quarters)) < 1e-12;
  if (exact) {
    cosine = rint(cosine);
    sine = rint(sine);
  }
  airy_optics_turn turn = {.taps = exact ? 1 : 4,
                           .matrix = {{optic->choice & 1 ? -1 : cosine, sine},
                                      {-sine, optic->choice & 2 ? -1 : cosine}}};
  airy_optics_builder_crop(b, whole);
  settle(b);
  w->window = w->load.window = whole;
  for (int a = 0; a < 2; a++) {
    int64_t count = airy_optics_window_side(&whole, a);
    turn.offset[a] = w->axis->centre * (1 - turn.matrix[a][0] - turn.matrix[a][1]);
    if (!exact)
      airy_optics_builder_queue(
          b, a,
          (airy_optics_line_op){.kind = AIRY_OPTICS_LINE_PREFILTER, .length = count, .out = count},
          whole.first[a], w->axis[a].centre);
  }
  flush(b);
  w->load.turn = turn;
}

airy_optics_wavefront airy_optics_builder_keep(airy_optics_builder *b) {
  settle(b);
  b->kept |= 1U << b->now.load.term->field;
  return b->now;
}

void airy_optics_builder_add(airy_optics_builder *b, const airy_optics_wavefront *kept,
                             double complex factor, bool releases) {
  airy_optics_wavefront *w = &b->now;
  settle(b);
  w->load.term[w->load.terms++] = (airy_optics_term){.field = kept->load.term->field,
                                                     .window = kept->window,
                                                     .factor = {creal(factor), cimag(factor)}};
  for (int a = 0; a < 2; a++) {
    w->window.first[a] = airy_min(w->window.first[a], kept->window.first[a]);
    w->window.end[a] = airy_max(w->window.end[a], kept->window.end[a]);
  }
  w->load.window = w->window;
  if (releases) b->kept &= ~(1U << kept->load.term->field);
}

airy_optics_fork airy_optics_builder_fork(airy_optics_builder *b) {
  settle(b);
  b->pinned = 1U << b->now.load.term->field;
  return (airy_optics_fork){.wavefront = b->now, .kept = b->kept};
}

void airy_optics_builder_return(airy_optics_builder *b, const airy_optics_fork *fork) {
  b->now = fork->wavefront;
  b->kept = fork->kept;
  b->pinned = 0;
}

static void aim_at_sheet(airy_optics_builder *b, airy_optics_pass *pass, int64_t index,
                         airy_optics_window whole) {
  pass->to_sheet = true;
  pass->to = index;
  pass->to_window = whole;
  b->program->sheet[index] =
      (airy_optics_sheet){.window = whole,
                          .pixel = b->now.pitch,
                          .binning = index || !b->system->fresnel ? 1 : b->system->detector_samples,
                          .in_arcsec = b->now.in_arcsec,
                          .on_a_sample = b->now.on_a_sample,
                          .normalized = b->normalized};
}

void airy_optics_builder_record(airy_optics_builder *b, airy_optics_window whole) {
  settle(b);
  airy_optics_wavefront before = b->now;
  b->now.window = b->now.load.window = whole;
  aim_at_sheet(b, emit_in_place(b), b->program->sheets++, whole);
  b->now = before;
}

// The flux of a first plane that light enters at once is known from its drawing.
void airy_optics_builder_normalize(airy_optics_builder *b, int64_t plane) {
  if (plane != b->normal_plane) return;
  b->program->tallies = plane || b->system->plane->distance_m;
  if (b->program->tallies) flush(b);
  b->now.load.tallies = b->program->tallies;
  b->program->tally_factor = pow(cabs(b->now.gain), 2);
  b->normalized = true;
}

void airy_optics_builder_end_plane(airy_optics_builder *b, int64_t plane,
                                   airy_optics_window whole) {
  airy_optics_builder_normalize(b, plane);
  if (b->style.intermediates) airy_optics_builder_record(b, whole);
}

// Chirps leave an intensity as it is. Slabs must write rows, as they own no columns.
void airy_optics_builder_finish(airy_optics_builder *b, airy_optics_window whole) {
  airy_optics_builder_crop(b, whole);
  bool fused = has_ops(&b->now) && !b->style.slabs;
  flush(b);
  for (int a = 0; a < 2; a++) take_chirp(&b->now, a);
  aim_at_sheet(b, fused ? &b->program->pass[b->program->passes - 1] : emit_in_place(b), 0, whole);
}

int64_t airy_optics_builder_group_end(const airy_optics_builder *b, int64_t first) {
  const airy_optics_system *s = b->system;
  int64_t end = first + 1;
  bool records = b->style.intermediates && (s->fresnel || !s->plane[first].image);
  while (!records && end < s->planes && s->plane[first].role == AIRY_OPTICS_MASK &&
         s->plane[end].role == AIRY_OPTICS_MASK && !s->plane[end].distance_m &&
         (s->fresnel || s->plane[end].image == s->plane[first].image) &&
         (end - 1 != b->normal_plane || (end == 1 && !s->plane->distance_m)))
    end++;
  return end;
}

static int64_t plane_to_normalize(const airy_optics_system *s) {
  int64_t plane = s->normalization == AIRY_OPTICS_NORM_FIRST ? s->entrance_planes - 1 : -1;
  if (s->normalization == AIRY_OPTICS_NORM_EXIT_PUPIL)
    for (int64_t i = 0; i < s->planes; i++)
      if (airy_optics_role_multiplies(s->plane[i].role) && !s->plane[i].image) plane = i;
  return plane;
}

static void tilt(airy_optics_builder *b) {
  double angle_rad[2];
  airy_optics_system_star(b->system, angle_rad);
  for (int a = 0; a < 2; a++)
    b->now.axis[a].turns[1] = -angle_rad[a] * b->now.pitch / b->program->wavelength_m;
}

int airy_optics_program_build(const airy_optics_system *s, double wavelength_m,
                              airy_optics_program_style style, airy_pool *pool,
                              airy_optics_program *program, airy_err *err) {
  int rc;
  airy_optics_ruler ruler = airy_optics_system_ruler(s);
  airy_optics_window lit = airy_optics_system_entrance(s);
  airy_optics_builder b = {.system = s,
                           .style = style,
                           .program = program,
                           .normal_plane = plane_to_normalize(s),
                           .now = {{1, {{AIRY_OPTICS_ONES, lit, {1}}}, .window = lit},
                                   .window = lit,
                                   .pitch = ruler.pitch,
                                   .on_a_sample = ruler.on_a_sample,
                                   .gain = 1}};
  bool by_collins = airy_optics_system_is_collins(s);
  int64_t masks = 0;
  for (const airy_optics_optic *p = s->plane; p < s->plane + s->planes; p++)
    masks += p->role == AIRY_OPTICS_MASK && (p->image || (by_collins && p->distance_m));
  int64_t passes = masks * PASSES_A_MASK + (style.intermediates ? 32 : 12) * (s->planes + 1);
  *program = (airy_optics_program){.wavelength_m = wavelength_m, .sheets = 1};
  ALLOC(pool, program->pass, passes);
  ALLOC(pool, program->screen, masks * SCREENS_A_MASK + 2 * s->planes);
  ALLOC(pool, program->sheet, 1 + s->planes);
  ALLOC(pool, b.ops, OPS_A_PASS * passes);
  for (int a = 0; a < 2; a++) {
    ALLOC(pool, b.now.axis[a].op, OPS_A_HOP * (s->planes + 2));
    b.now.axis[a].centre = ruler.centre;
  }
  if (!by_collins) tilt(&b);
  if (by_collins)
    rc = airy_optics_build_collins(&b, err);
  else if (s->fresnel)
    rc = airy_optics_build_fresnel(&b, err);
  else
    airy_optics_build_fraunhofer(&b);
done:
  return rc;
}
