#include "vis/nufft.h"

#include "num/kaiser.h"

static const double least_tolerance = 1e-14; // rounding allows no better
static const double most_cells = 1e8;        // on an axis; far more than any memory holds

// The phase that a baseline may lose to each simplification of the array's shape.
static double slack_rad(const airy_vis_nufft_plan *nufft) { return 3 * nufft->tolerance; }

static bool is_boxed(const airy_vis_nufft_plan *nufft, const airy_vis_sky_model *sky) {
  return nufft->rule != AIRY_VIS_NO_BOXES && sky->outline.points;
}

airy_vis_box airy_vis_nufft_box(const airy_vis_nufft_plan *nufft, const airy_vis_model *model,
                                const airy_vis_sky_model *sky, const airy_vis_epoch *epoch) {
  return is_boxed(nufft, sky) ? airy_vis_box_at(&nufft->footprint, model, sky, epoch)
                              : airy_vis_box_of_all(&nufft->footprint, model, sky);
}

static void widen(airy_vis_box *box, airy_vis_box other) {
  for (int k = 0; k < 2; k++) {
    box->radius[k] = fmax(box->radius[k], other.radius[k]);
    box->slope[k] = fmax(box->slope[k], fabs(other.slope[k]));
  }
  box->span = fmax(box->span, other.span);
  box->farthest = fmax(box->farthest, other.farthest);
}

static void survey_skies(const airy_vis_model *model, const airy_vis_nufft_order *order,
                         airy_vis_nufft_plan *nufft) {
  int64_t times = airy_min(order->times, 3);
  for (int64_t i = 0; i < model->skies; i++) {
    const airy_vis_sky_model *sky = &model->sky[i];
    if (!airy_vis_nufft_takes(nufft->rule, sky)) continue;
    if (!is_boxed(nufft, sky)) {
      nufft->usual[i] = airy_vis_box_of_all(&nufft->footprint, model, sky);
      widen(&nufft->widest.box, nufft->usual[i]);
      continue;
    }
    widen(&nufft->widest.box, airy_vis_box_bound(&nufft->footprint, model, sky));
    for (int64_t t = 0; t < times; t++) {
      double jd = order->utc_jd[(2 * t + 1) * order->times / (2 * times)];
      airy_vis_epoch epoch = airy_vis_site_epoch(&model->site, jd);
      widen(&nufft->usual[i], airy_vis_box_at(&nufft->footprint, model, sky, &epoch));
    }
  }
}

int airy_vis_nufft_build(const airy_vis_model *model, const airy_vis_scheme *scheme,
                         const airy_vis_nufft_order *order, airy_pool *pool,
                         airy_vis_nufft_plan *nufft, airy_err *err) {
  int rc;
  *nufft = (airy_vis_nufft_plan){.tolerance = fmax(order->tolerance, least_tolerance),
                                 .rule = order->rule,
                                 .coarse_sizes = order->coarse_sizes};
  airy_vis_nufft_sample *widest = &nufft->widest;
  for (int64_t i = 0; i < model->channels; i++) {
    widest->frequency_hz = fmax(widest->frequency_hz, model->frequency_hz[i]);
    widest->half_band = fmax(widest->half_band, airy_vis_half_band(model, i));
  }
  widest->spin = airy_vis_half_spin(&model->tracking, &model->site, order->longest_integration_s);
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    nufft->most_rows = (int)airy_max(nufft->most_rows, g->fields.rows);
    nufft->groups_with[g->fields.rows]++;
    nufft->terms_with[g->fields.rows] += g->terms;
  }
  // A lattice finer than a quarter wavelength needs a larger grid than type 3 does.
  double wavelength_m = AIRY_VIS_LIGHT_SPEED / widest->frequency_hz;
  bool leaves_lattice = nufft->rule != AIRY_VIS_NO_BOXES || airy_vis_smears(&model->tracking);
  TRY(airy_vis_footprint_build(scheme, slack_rad(nufft) * wavelength_m / AIRY_VIS_TURN,
                               leaves_lattice ? INFINITY : wavelength_m / 4, pool,
                               &nufft->footprint, err));
  ALLOC(pool, nufft->usual, model->skies);
  survey_skies(model, order, nufft);
done:
  return rc;
}

bool airy_vis_nufft_set_windows(airy_vis_nufft_plan *nufft, int spreading_width,
                                int reading_width) {
  const double most_oversampling = 12;
  bool lattice = nufft->footprint.lattice;
  if (spreading_width < 2 || reading_width < 1 || lattice != (reading_width == 1) ||
      airy_max(spreading_width, reading_width) > AIRY_KAISER_WIDEST)
    return false;
  nufft->spreading = airy_kaiser_for(spreading_width, nufft->tolerance);
  nufft->reading = lattice ? (airy_kaiser){.width = 1, .beta = 0, .oversampling = 1}
                           : airy_kaiser_for(reading_width, nufft->tolerance);
  if (fmax(nufft->spreading.oversampling, nufft->reading.oversampling) > most_oversampling)
    return false;
  // Baselines may fill the corners of their band, but the sky is round, unless it is boxed.
  int corners = lattice ? 0 : nufft->rule == AIRY_VIS_NO_BOXES ? 1 : 2;
  double droop = 2 * airy_kaiser_droop(nufft->spreading) +
                 (corners ? corners * airy_kaiser_droop(nufft->reading) : 0);
  return exp(droop) < fmax(3e16 * nufft->tolerance, 3000);
}

int airy_vis_nufft_fit_taps(airy_vis_nufft_plan *nufft, airy_pool *pool, airy_err *err) {
  int rc;
  airy_kaiser_taps *taps;
  ALLOC(pool, taps, 2);
  taps[0] = airy_kaiser_fit(nufft->spreading, nufft->tolerance);
  taps[1] = airy_kaiser_fit(nufft->reading, nufft->tolerance);
  nufft->taps = taps;
done:
  return rc;
}

// The next size that FFT libraries are quick at.
static int64_t good_size(const airy_vis_nufft_plan *nufft, double least) {
  static const int odd_parts[] = {1, 3, 5, 7, 9, 15, 25, 27};
  int64_t best = INT64_MAX;
  for (int i = 0; i < (nufft->coarse_sizes ? 3 : COUNT_OF(odd_parts)); i++) {
    int64_t size = (int64_t)AIRY_VIS_NUFFT_TILE * odd_parts[i];
    while ((double)size < fmin(least, 100 * most_cells)) size *= 2;
    best = airy_min(best, size);
  }
  return best;
}

static airy_vis_nufft_axis lattice_axis(const airy_vis_nufft_plan *nufft, int k,
                                        double per_wavelength) {
  double extent = nufft->footprint.extent[k];
  int64_t size = good_size(nufft, 2 * nufft->spreading.oversampling * extent);
  int64_t margin = nufft->spreading.width / 2 + 1;
  return (airy_vis_nufft_axis){
      .toward = airy_vis_scaled((double)size * per_wavelength, nufft->footprint.axis[k]),
      .period = (double)size,
      .per_coordinate = 1 / (double)size,
      .size = size,
      .origin = margin,
      .cells = size + 2 * margin,
      .reach = (int64_t)extent};
}

// On a small grid the spreading window's transform changes much across the reading window, which
// magnifies the second's error. With the sky this many cells in radius, it doubles at most.
static double least_radius(const airy_vis_nufft_plan *nufft) {
  airy_kaiser window = nufft->spreading;
  double edge = 0.5 / window.oversampling, k = AIRY_PI * (double)window.width;
  double slope = k * k * edge / airy_kaiser_root(window, edge);
  return slope * (double)nufft->reading.width / (4 * M_LN2 * nufft->reading.oversampling);
}

static airy_vis_nufft_axis open_axis(const airy_vis_nufft_plan *nufft, const airy_vis_box *box,
                                     int k, double extent_m, double per_wavelength) {
  airy_vis_xyz axis = nufft->footprint.axis[k];
  double turns = box->radius[k] * per_wavelength;
  double band_m = fmax(2 * nufft->spreading.oversampling * extent_m, least_radius(nufft) / turns);
  int64_t origin = (int64_t)fmin(band_m * turns, most_cells) + nufft->spreading.width / 2 + 2;
  int64_t size = good_size(nufft, nufft->reading.oversampling * (double)(2 * origin));
  return (airy_vis_nufft_axis){
      .toward = airy_vis_scaled(band_m * per_wavelength, axis),
      .shift = band_m * per_wavelength * box->middle[k],
      .per_coordinate = 1 / band_m,
      .size = size,
      .origin = origin,
      .cells = 2 * origin,
      .reach = (int64_t)((double)size * extent_m / band_m) + nufft->reading.width / 2 + 2};
}

// J_k(z) for k > z, by Debye's expansion (Abramowitz and Stegun 9.3.2).
static double bessel_tail(double k, double z) {
  double root = sqrt(k * k - z * z);
  return exp(root - k * log((k + root) / z)) / sqrt(AIRY_VIS_TURN * root);
}

// The Chebyshev series of exp(i z x) has the terms 2 J_k(z), and interpolation may double the
// error.
static int64_t count_layers(const airy_vis_nufft_plan *nufft, double depth_m,
                            double per_wavelength) {
  double z = fmin(AIRY_PI * depth_m * per_wavelength, most_cells);
  if (z <= slack_rad(nufft)) return 1;
  double layers = floor(z) + 2;
  while (4 * bessel_tail(layers, z) > slack_rad(nufft)) layers += ceil(z / 1000);
  return (int64_t)layers;
}

// The map from a baseline's coordinates to those of spin x baseline.
static airy_vis_frame spin_map(const airy_vis_footprint *footprint, airy_vis_xyz spin) {
  if (!airy_vis_dot(spin, spin)) return (airy_vis_frame){0};
  airy_vis_xyz of[3] = {footprint->axis[0], footprint->axis[1], {0, 0, 1}};
  for (int k = 0; k < 3; k++)
    of[k] = airy_vis_footprint_place(footprint, airy_vis_cross(spin, of[k]));
  return (airy_vis_frame){.x = {of[0].x, of[1].x, of[2].x},
                          .y = {of[0].y, of[1].y, of[2].y},
                          .z = {of[0].z, of[1].z, of[2].z}};
}

// The largest magnitude of each coordinate at which a baseline is read.
static void find_extents(const airy_vis_footprint *footprint, const airy_vis_nufft_sample *sample,
                         double extent[3]) {
  airy_vis_frame map = spin_map(footprint, sample->spin);
  const airy_vis_xyz rows[3] = {map.x, map.y, map.z};
  const double *own = footprint->extent;
  for (int k = 0; k < 3; k++)
    extent[k] = own[k] * (1 + sample->half_band) + fabs(rows[k].x) * own[0] +
                fabs(rows[k].y) * own[1] + fabs(rows[k].z) * own[2];
  for (int k = 0; k < 2; k++) extent[k] += fabs(sample->box.slope[k]) * extent[2];
}

static airy_vis_nufft_depth_axis depth_axis(const airy_vis_footprint *footprint,
                                            const airy_vis_box *box) {
  airy_vis_xyz plane =
      airy_vis_blend(box->slope[0], footprint->axis[0], box->slope[1], footprint->axis[1]);
  double lowest = box->lowest - box->slope[0] * box->middle[0] - box->slope[1] * box->middle[1];
  return (airy_vis_nufft_depth_axis){
      .toward = airy_vis_blend(1 / box->span, airy_vis_xyz_of(0, 0, 1), -1 / box->span, plane),
      .shift = lowest / box->span};
}

airy_vis_nufft_grid airy_vis_nufft_grid_for(const airy_vis_nufft_plan *nufft,
                                            const airy_vis_nufft_sample *sample) {
  double extent[3], per_wavelength = sample->frequency_hz / AIRY_VIS_LIGHT_SPEED;
  find_extents(&nufft->footprint, sample, extent);
  airy_vis_nufft_grid grid = {
      .depth = depth_axis(&nufft->footprint, &sample->box),
      .spreading = nufft->spreading,
      .reading = nufft->reading,
      .layers = count_layers(nufft, extent[2] * sample->box.span, per_wavelength),
      .per_wavelength = per_wavelength};
  for (int k = 0; k < 2; k++)
    grid.axis[k] = nufft->footprint.lattice
                       ? lattice_axis(nufft, k, per_wavelength)
                       : open_axis(nufft, &sample->box, k, extent[k], per_wavelength);
  return grid;
}

// The nodes that find the mean of exp(i x t) over t from -1 to 1, for x up to what a step of this
// share of each baseline gives. With n of them the error is at most
// (2 x)^2n (n!)^4 / (2n + 1) ((2n)!)^3 (Abramowitz and Stegun 25.4.30).
static airy_vis_nufft_rule size_rule(const airy_vis_nufft_plan *nufft,
                                     const airy_vis_nufft_sample *sample, double share) {
  double x = AIRY_VIS_TURN * share * nufft->footprint.longest_m * sample->box.farthest *
             sample->frequency_hz / AIRY_VIS_LIGHT_SPEED;
  double factor = 1;
  for (int n = 1;; n++) {
    factor *= pow(n, 4) / pow(2. * n * (2 * n - 1), 3);
    double most_x = pow(nufft->tolerance * (2 * n + 1) / factor, 0.5 / n) / 2;
    if (x > most_x && n < AIRY_VIS_NUFFT_ORDER) continue;
    int64_t panels = (int64_t)fmin(fmax(ceil(x / most_x), 1), most_cells);
    return (airy_vis_nufft_rule){
        .count = panels * n, .order = n, .panel_width = 2 / (double)panels};
  }
}

// Newton's method on Legendre's polynomial.
static void place_nodes(airy_vis_nufft_rule *rule) {
  int n = (int)rule->order;
  double half = rule->panel_width / 2;
  for (int i = 0; 2 * i < n; i++) {
    double x = cos(AIRY_PI * (i + 0.75) / (n + 0.5)), slope = 1;
    for (int step = 0; step < 6; step++) {
      double before = 0, now = 1;
      for (int k = 1; k <= n; k++) {
        double next = ((2 * k - 1) * x * now - (k - 1) * before) / k;
        before = now;
        now = next;
      }
      slope = n * (x * now - before) / (x * x - 1);
      x -= now / slope;
    }
    rule->node[i] = x;
    rule->weight[i] = half / ((1 - x * x) * slope * slope);
  }
}

int64_t airy_vis_nufft_nodes(const airy_vis_nufft_plan *nufft,
                             const airy_vis_nufft_sample *sample) {
  if (!sample->half_band && !airy_vis_length(sample->spin)) return 1;
  return airy_times(size_rule(nufft, sample, sample->half_band).count,
                    size_rule(nufft, sample, airy_vis_length(sample->spin)).count);
}

airy_vis_nufft_sweep airy_vis_nufft_sweep_for(const airy_vis_nufft_plan *nufft,
                                              const airy_vis_nufft_sample *sample) {
  const airy_vis_box *box = &sample->box;
  const airy_vis_xyz *axis = nufft->footprint.axis;
  airy_vis_nufft_sweep sweep = {.slope = {box->slope[0], box->slope[1]},
                                .span = box->span,
                                .corner = {box->middle[0], box->middle[1], box->lowest},
                                .half_band = sample->half_band,
                                .spin = spin_map(&nufft->footprint, sample->spin),
                                .centre = {airy_vis_dot(axis[0], sample->centre),
                                           airy_vis_dot(axis[1], sample->centre), sample->centre.z},
                                .band = size_rule(nufft, sample, sample->half_band),
                                .time = size_rule(nufft, sample, airy_vis_length(sample->spin))};
  place_nodes(&sweep.band);
  place_nodes(&sweep.time);
  return sweep;
}

airy_vis_nufft_pass airy_vis_nufft_pass_of(const airy_vis_nufft_grid *grid,
                                           const airy_vis_fields *fields, int64_t index) {
  int64_t first = index * AIRY_VIS_NUFFT_LANES;
  airy_vis_nufft_pass pass = {
      .index = index,
      .lanes = airy_min(AIRY_VIS_NUFFT_LANES, grid->layers * fields->rows - first),
      .fields = fields->fields};
  for (int lane = 0; lane < pass.lanes; lane++) {
    int64_t layer = (first + lane) / fields->rows, row = (first + lane) % fields->rows;
    pass.row[lane] = row;
    pass.up[lane] = 0.5 + 0.5 * cos(AIRY_PI * ((double)layer + 0.5) / (double)grid->layers);
    for (int i = 0; i < fields->fields; i++) {
      pass.as_real[i][lane] = fields->field[i].re == row;
      pass.as_imaginary[i][lane] = fields->field[i].im == row ? fields->field[i].sign : 0;
    }
  }
  return pass;
}
