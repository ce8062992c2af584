#include "vis/nufft.h"

#include "num/kaiser.h"

static const double least_tolerance = 1e-14; // rounding allows no better
static const double most_cells = 1e8;        // on an axis; far more than any memory holds

// The phase that a baseline may lose to each simplification of the array's shape.
static double slack_rad(const airy_vis_nufft_plan *nufft) { return 3 * nufft->tolerance; }

int airy_vis_nufft_build(const airy_vis_model *model, const airy_vis_scheme *scheme,
                         double tolerance, bool coarse_sizes, airy_pool *pool,
                         airy_vis_nufft_plan *nufft, airy_err *err) {
  *nufft = (airy_vis_nufft_plan){.tolerance = fmax(tolerance, least_tolerance),
                                 .coarse_sizes = coarse_sizes};
  for (int64_t i = 0; i < model->channels; i++)
    nufft->top_hz = fmax(nufft->top_hz, model->frequency_hz[i]);
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    nufft->most_rows = (int)airy_max(nufft->most_rows, g->fields.rows);
    nufft->groups_with[g->fields.rows]++;
    nufft->terms_with[g->fields.rows] += g->terms;
  }
  // A lattice finer than a quarter wavelength needs a larger grid than type 3 does.
  double wavelength_m = AIRY_VIS_LIGHT_SPEED / nufft->top_hz;
  return airy_vis_footprint_build(scheme, slack_rad(nufft) * wavelength_m / AIRY_VIS_TURN,
                                  wavelength_m / 4, pool, &nufft->footprint, err);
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
  // Baselines may fill the corners of their band, but the sky is round.
  double droop =
      2 * airy_kaiser_droop(nufft->spreading) + (lattice ? 0 : airy_kaiser_droop(nufft->reading));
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

static airy_vis_xyz scaled(double factor, airy_vis_xyz v) {
  return airy_vis_blend(factor, v, 0, v);
}

static airy_vis_nufft_axis lattice_axis(const airy_vis_nufft_plan *nufft, int k,
                                        double per_wavelength) {
  double extent = nufft->footprint.extent[k];
  int64_t size = good_size(nufft, 2 * nufft->spreading.oversampling * extent);
  int64_t margin = nufft->spreading.width / 2 + 1;
  return (airy_vis_nufft_axis){
      .toward = scaled((double)size * per_wavelength, nufft->footprint.axis[k]),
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

static airy_vis_nufft_axis open_axis(const airy_vis_nufft_plan *nufft, int k,
                                     double per_wavelength) {
  airy_vis_xyz axis = nufft->footprint.axis[k];
  double extent_m = nufft->footprint.extent[k],
         turns = sqrt(airy_vis_dot(axis, axis)) * per_wavelength;
  double band_m = fmax(2 * nufft->spreading.oversampling * extent_m, least_radius(nufft) / turns);
  int64_t origin = (int64_t)fmin(band_m * turns, most_cells) + nufft->spreading.width / 2 + 2;
  int64_t size = good_size(nufft, nufft->reading.oversampling * (double)(2 * origin));
  return (airy_vis_nufft_axis){
      .toward = scaled(band_m * per_wavelength, axis),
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
static int64_t count_layers(const airy_vis_nufft_plan *nufft, double per_wavelength) {
  double z = fmin(AIRY_PI * nufft->footprint.extent[2] * per_wavelength, most_cells);
  if (z <= slack_rad(nufft)) return 1;
  double layers = floor(z) + 2;
  while (4 * bessel_tail(layers, z) > slack_rad(nufft)) layers += ceil(z / 1000);
  return (int64_t)layers;
}

airy_vis_nufft_grid airy_vis_nufft_grid_at(const airy_vis_nufft_plan *nufft, double frequency_hz) {
  airy_vis_nufft_grid grid = {.spreading = nufft->spreading,
                              .reading = nufft->reading,
                              .per_wavelength = frequency_hz / AIRY_VIS_LIGHT_SPEED};
  for (int k = 0; k < 2; k++)
    grid.axis[k] =
        (nufft->footprint.lattice ? lattice_axis : open_axis)(nufft, k, grid.per_wavelength);
  grid.layers = count_layers(nufft, grid.per_wavelength);
  return grid;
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
