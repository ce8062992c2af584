// Turns a sampled beam into spline coefficients. Every step is linear, so their order is free:
// each channel of the file is fitted across the sky and cut at the horizon as it is read.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "vis/beams/pixels.h"

enum { WRAPPED = 3 }; // columns added before the first azimuth and after the last

static const double step_slack = 0.01;       // of a step, for a header's rounding
static const double repeat_tolerance = 1e-3; // of the peak, for a column that closes the circle

typedef struct {
  const airy_vis_beam *given;
  const airy_beamfits *file;
  airy_vis_tuned_beam *beam;
  int64_t low, high; // the file's channels that may be used
  int64_t columns;   // its azimuths, without one that repeats the first
  double seam_steps; // from the last of those round to the first
  int64_t row_size;
  double *whole; // one channel, to its last zenith angle
  double *peak;  // [file's channel], once it is read
  bool has_basis;
} builder;

static double last_of(airy_range range) {
  return range.first + (double)(range.count - 1) * range.step;
}

static int lay_out_zenith_angles(const builder *b, airy_err *err) {
  int rc;
  airy_range zenith = b->given->zenith_rad;
  airy_vis_beam_grid *grid = &b->beam->grid;
  double below_rad = grid->may_stop_short ? 0 : AIRY_PI / 2 - last_of(zenith);
  double short_steps = fmax(zenith.first, below_rad) / zenith.step;
  NEED(short_steps <= 1 + step_slack, AIRY_EINPUT,
       "its zenith angles (axis 2) run from %g to %g degrees, expected the zenith to the horizon, "
       "within a step",
       zenith.first / AIRY_DEGREE, last_of(zenith) / AIRY_DEGREE);
  double to_horizon =
      fmin(fmax((AIRY_PI / 2 - zenith.first) / zenith.step, 0) + 2, (double)zenith.count);
  grid->zenith = (airy_vis_grid_axis){
      .first_rad = zenith.first, .per_rad = 1 / zenith.step, .samples = (int64_t)to_horizon};
  grid->extrapolated = short_steps > 1e-9;
done:
  return rc;
}

// The seam may be shorter than a step, as with 180 azimuths from 0 to 359 degrees.
static int lay_out_azimuths(builder *b, airy_err *err) {
  int rc;
  airy_range azimuth = b->given->azimuth_rad;
  airy_vis_beam_grid *grid = &b->beam->grid;
  double seam_steps = 2 * AIRY_PI / azimuth.step - (double)(azimuth.count - 1);
  bool closed = fabs(seam_steps) <= step_slack;
  NEED(seam_steps >= -step_slack && seam_steps <= 1 + step_slack && fabs(azimuth.first) < 7,
       AIRY_EINPUT,
       "its azimuths (axis 1) run from %g to %g degrees in steps of %g, expected the full circle, "
       "ending from %g to %g",
       azimuth.first / AIRY_DEGREE, last_of(azimuth) / AIRY_DEGREE, azimuth.step / AIRY_DEGREE,
       (azimuth.first - azimuth.step) / AIRY_DEGREE + 360, azimuth.first / AIRY_DEGREE + 360);
  b->columns = closed ? azimuth.count - 1 : azimuth.count;
  NEED(b->columns >= 4, AIRY_EINPUT, "it has %" PRId64 " different azimuths, expected 4 or more",
       b->columns);
  b->seam_steps = closed ? seam_steps + 1 : seam_steps;
  if (fabs(b->seam_steps - 1) < 1e-9) b->seam_steps = 1;
  grid->uneven_seam = closed || b->seam_steps != 1;
  grid->azimuth = (airy_vis_grid_axis){.first_rad = azimuth.first - WRAPPED * azimuth.step,
                                       .per_rad = 1 / azimuth.step,
                                       .samples = b->columns + INT64_C(2) * WRAPPED};
  grid->wrap_rad = fabs(azimuth.first) <= (2 + 1e-9) * azimuth.step ? 0 : azimuth.first;
done:
  return rc;
}

static int lay_out_grid(builder *b, airy_err *err) {
  int rc;
  const airy_vis_beam *given = b->given;
  airy_vis_beam_grid *grid = &b->beam->grid;
  int64_t least = given->across_sky == AIRY_CUBIC ? 4 : 2;
  NEED(
      given->zenith_rad.count >= least && given->zenith_rad.step > 0 && given->azimuth_rad.step > 0,
      AIRY_EINPUT, "it needs %" PRId64 " or more rising zenith angles, and rising azimuths", least);
  TRY(lay_out_zenith_angles(b, err));
  TRY(lay_out_azimuths(b, err));
  b->row_size = airy_times(grid->azimuth.samples + 2, AIRY_VIS_JONES);
  grid->plane_size = airy_times(grid->zenith.samples + 2, b->row_size);
done:
  return rc;
}

// The file's pixels are read as one row. A plane has the rings down to the first below the horizon.
static int lay_out_pixels(builder *b, airy_err *err) {
  int rc;
  const airy_beamfits *file = b->file;
  airy_vis_beam_grid *grid = &b->beam->grid;
  int64_t n = grid->nside = file->nside, pixels = 6 * n * n + 6 * n;
  NEED(file->azimuth_rad.count >= pixels, AIRY_EINPUT,
       "it has %" PRId64 " pixels, but %" PRId64 " reach from the zenith to the horizon",
       file->azimuth_rad.count, pixels);
  b->row_size = airy_times(file->azimuth_rad.count + INT64_C(2) * WRAPPED + 2, AIRY_VIS_JONES);
  grid->plane_size = pixels * AIRY_VIS_JONES;
done:
  return rc;
}

static double channel_hz(const builder *b, int64_t channel) {
  return b->given->frequency_hz.first + (double)channel * b->given->frequency_hz.step;
}

static int limit_channels(builder *b, const double keep_hz[2], airy_err *err) {
  int rc;
  airy_range range = b->given->frequency_hz;
  NEED(range.count >= 1 && (range.count == 1 || range.step), AIRY_EINPUT,
       "its frequencies do not differ");
  b->low = range.count;
  b->high = -1;
  for (int64_t i = 0; i < range.count; i++)
    if (channel_hz(b, i) >= keep_hz[0] && channel_hz(b, i) <= keep_hz[1]) {
      b->low = airy_min(b->low, i);
      b->high = i;
    }
  NEED(b->low <= b->high, AIRY_EINPUT,
       "freq_buffer or freq_range leaves none of its frequencies, %.10g to %.10g Hz",
       channel_hz(b, 0), channel_hz(b, range.count - 1));
done:
  return rc;
}

// In the file's channels.
static double channel_position(const builder *b, double hz) {
  airy_range range = b->given->frequency_hz;
  return range.count > 1 ? (hz - range.first) / range.step : 0;
}

// Indices are the file's channels, and a cubic's coefficients reach one past each end.
static int find_taps(const builder *b, double hz, airy_taps *taps, airy_err *err) {
  int rc = AIRY_OK;
  airy_range range = b->given->frequency_hz;
  double at = channel_position(b, hz);
  int64_t near = (int64_t)fmin(fmax(ceil(at - 0.5), (double)b->low), (double)b->high);
  *taps = airy_taps_one(near);
  if (fabs(channel_hz(b, near) - hz) <= AIRY_VIS_SAME_FREQUENCY_HZ) goto done;
  const char *limited =
      b->high - b->low + 1 < range.count ? " within freq_buffer or freq_range" : "";
  NEED(at > (double)b->low && at < (double)b->high, AIRY_EINPUT,
       "the channel freq = %.10g Hz is outside its range%s, %.10g to %.10g Hz", hz, limited,
       channel_hz(b, b->low), channel_hz(b, b->high));
  int64_t k = (int64_t)at;
  double t = at - (double)k;
  if (b->given->across_frequency == AIRY_LINEAR)
    *taps = (airy_taps){.count = 2, .index = {k, k + 1}, .weight = {1 - t, t}};
  if (b->given->across_frequency != AIRY_CUBIC) goto done;
  NEED(b->high - b->low >= 3, AIRY_EINPUT,
       "it has %" PRId64
       " frequencies%s, but cubic interpolation needs four; set freq_interp_kind to linear",
       b->high - b->low + 1, limited);
  *taps = (airy_taps){.count = 4, .index = {k - 1, k, k + 1, k + 2}, .weight = {0}};
  for (int i = 0; i < 4; i++) taps->weight[i] = airy_bspline_weight(i, t);
done:
  return rc;
}

static double *first_sample(const builder *b) {
  return b->whole + b->row_size + (int64_t)(1 + WRAPPED) * AIRY_VIS_JONES;
}

static int read_samples(builder *b, int64_t channel, airy_err *err) {
  int rc = AIRY_OK;
  int64_t rows = b->given->zenith_rad.count, size = b->given->azimuth_rad.count * AIRY_VIS_JONES;
  double *first = first_sample(b), most = 0, all = 0, imaginary = 0;
  if (b->file) TRY(airy_beamfits_read(b->file, channel, first, b->row_size, err));
  for (int64_t i = 0; i < rows; i++) {
    double *row = first + i * b->row_size;
    if (!b->file) memcpy(row, b->given->efield + (channel * rows + i) * size, size * sizeof *row);
    for (int64_t j = 0; j < size; j += 2) {
      double power = row[j] * row[j] + row[j + 1] * row[j + 1];
      most = power > most ? power : most;
      all += power;
      imaginary += fabs(row[j + 1]);
    }
  }
  NEED(isfinite(all) && most > 0, AIRY_EINPUT, "at %.10g Hz it %s", channel_hz(b, channel),
       isfinite(all) ? "is zero everywhere" : "holds NaN or infinity");
  b->beam->real &= imaginary == 0;
  b->peak[channel] = sqrt(most);
done:
  return rc;
}

static int check_repeated_column(const builder *b, int64_t channel, airy_err *err) {
  int rc;
  double worst = 0;
  for (int64_t i = 0; i < b->given->zenith_rad.count; i++) {
    const double *first = first_sample(b) + i * b->row_size;
    const double *last = first + b->columns * AIRY_VIS_JONES;
    for (int part = 0; part < AIRY_VIS_JONES; part++)
      worst = fmax(worst, fabs(last[part] - first[part]));
  }
  NEED(worst <= repeat_tolerance * b->peak[channel], AIRY_EINPUT,
       "its last azimuth is its first again, but at %.10g Hz their values differ by %.2g of the "
       "peak; remove the wrong one",
       channel_hz(b, channel), worst / b->peak[channel]);
done:
  return rc;
}

// Lagrange's cubic through the four columns nearest to `at`. It copies a column that `at` lies on.
static void interpolate_column(const double *row, int64_t columns, double at, double *jones) {
  int64_t first = airy_clamp((int64_t)floor(at) - 1, 0, columns - 4);
  memset(jones, 0, AIRY_VIS_JONES * sizeof *jones);
  for (int i = 0; i < 4; i++) {
    double weight = 1;
    for (int k = 0; k < 4; k++)
      if (k != i) weight *= (at - (double)(first + k)) / (i - k);
    for (int part = 0; part < AIRY_VIS_JONES; part++)
      jones[part] += weight * row[(first + i) * AIRY_VIS_JONES + part];
  }
}

// The steps go on past both ends of each row, with the values that lie one turn away.
static void wrap_rows(const builder *b) {
  int64_t last = b->columns - 1;
  for (int64_t i = 0; i < b->given->zenith_rad.count; i++) {
    double *row = first_sample(b) + i * b->row_size;
    for (int64_t k = 1; k <= WRAPPED; k++) {
      double inward = (double)k - b->seam_steps;
      interpolate_column(row, b->columns, inward, row + (last + k) * AIRY_VIS_JONES);
      interpolate_column(row, b->columns, (double)last - inward, row - k * AIRY_VIS_JONES);
    }
  }
}

// Planes are mixed, so the first to be read chooses the basis for all.
static int place_pixels(builder *b, double divisor, double *plane, airy_err *err) {
  airy_vis_beam_grid *grid = &b->beam->grid;
  if (!b->has_basis)
    grid->ludwig_basis = airy_vis_pixels_suit_ludwig_basis(b->file, first_sample(b));
  b->has_basis = true;
  return airy_vis_pixels_place(b->file, first_sample(b), divisor, grid, plane, err);
}

static int read_plane(builder *b, int64_t channel, double *plane, airy_err *err) {
  int rc;
  const airy_vis_beam_grid *grid = &b->beam->grid;
  TRY(read_samples(b, channel, err));
  double divisor = b->given->unscaled ? 1 : b->peak[channel];
  if (grid->nside) return place_pixels(b, divisor, plane, err);
  if (b->columns < b->given->azimuth_rad.count) TRY(check_repeated_column(b, channel, err));
  wrap_rows(b);
  if (b->given->across_sky == AIRY_CUBIC) {
    int64_t rows = airy_min(b->given->zenith_rad.count, grid->zenith.samples + AIRY_SPLINE_REACH);
    TRY(airy_bspline_fit(b->whole, rows, b->row_size, b->row_size, err));
    for (int64_t i = 0; i < grid->zenith.samples + 2; i++)
      TRY(airy_bspline_fit(b->whole + i * b->row_size, grid->azimuth.samples, AIRY_VIS_JONES,
                           AIRY_VIS_JONES, err));
  }
  for (int64_t i = 0; i < grid->plane_size; i++) plane[i] = b->whole[i] * (1 / divisor);
done:
  return rc;
}

// Reads the channels that taps need, and points the taps at their planes.
static int read_tapped(builder *b, int64_t channels, airy_pool *scratch, airy_pool *pool,
                       bool *collapse, airy_err *err) {
  int rc;
  airy_vis_beam_grid *grid = &b->beam->grid;
  int64_t *plane_of, count = 0, low = b->high, high = b->low;
  bool cubic = false;
  ALLOC(scratch, plane_of, b->given->frequency_hz.count + 2);
  plane_of++;
  for (airy_taps *taps = grid->taps; taps < grid->taps + channels; taps++) {
    cubic |= taps->count == 4;
    for (int i = 0; i < taps->count; i++) plane_of[taps->index[i]] = 1;
    low = airy_min(low, taps->index[0]);
    high = airy_max(high, taps->index[taps->count - 1]);
  }
  if (cubic) {
    low = airy_max(low - AIRY_SPLINE_REACH, b->low);
    high = airy_min(high + AIRY_SPLINE_REACH, b->high);
    for (int64_t k = low - 1; k <= high + 1; k++) plane_of[k] = 1;
  }
  for (int64_t k = low - cubic; k <= high + cubic; k++) plane_of[k] = plane_of[k] ? count++ : -1;

  *collapse = channels <= count;
  double *planes;
  ALLOC(*collapse ? scratch : pool, planes, airy_times(count, grid->plane_size));
  grid->planes = planes;
  grid->plane_count = count;
  for (int64_t k = low; k <= high; k++)
    if (plane_of[k] >= 0) TRY(read_plane(b, k, planes + plane_of[k] * grid->plane_size, err));
  if (cubic) TRY(airy_bspline_fit(planes, count - 2, grid->plane_size, grid->plane_size, err));
  for (airy_taps *taps = grid->taps; taps < grid->taps + channels; taps++) {
    int64_t k = taps->index[0];
    if (cubic && taps->count == 1)
      *taps =
          (airy_taps){.count = 3, .index = {k - 1, k, k + 1}, .weight = {1 / 6., 2 / 3., 1 / 6.}};
    for (int i = 0; i < taps->count; i++) taps->index[i] = plane_of[taps->index[i]];
  }
done:
  return rc;
}

void airy_vis_beam_tabulate(const airy_vis_beam_grid *grid, int64_t channel,
                            double *restrict plane) {
  const airy_taps *taps = &grid->taps[channel];
  const double *from[4], *weight = taps->weight; // unused weights are zero
  for (int i = 0; i < 4; i++)
    from[i] = grid->planes + taps->index[i < taps->count ? i : 0] * grid->plane_size;
  for (int64_t i = 0; i < grid->plane_size; i++)
    plane[i] = weight[0] * from[0][i] + weight[1] * from[1][i] + weight[2] * from[2][i] +
               weight[3] * from[3][i];
}

// Between two of the file's channels that were read, the peak is interpolated.
static double peak_at(const builder *b, double hz) {
  double at = fmin(fmax(channel_position(b, hz), (double)b->low), (double)b->high);
  double below = b->peak[(int64_t)floor(at)], above = b->peak[(int64_t)ceil(at)];
  return below && above ? below + (at - floor(at)) * (above - below) : fmax(below, above);
}

static bool is_spline(airy_interpolation kind) { return kind == AIRY_CUBIC || kind == AIRY_LINEAR; }

int airy_vis_beam_grid_build(const airy_vis_beam *given, const airy_beamfits *file,
                             const double keep_hz[2], const double *frequency_hz, int64_t channels,
                             airy_pool *pool, airy_vis_tuned_beam *beam, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  builder b = {.given = given, .file = file, .beam = beam};
  airy_vis_beam_grid *grid = &beam->grid;
  NEED((file || given->efield) && is_spline(given->across_sky) &&
           (is_spline(given->across_frequency) || given->across_frequency == AIRY_NEAREST),
       AIRY_EINPUT, "a grid needs an efield, and cubic or linear interpolation across the sky");
  TRY((file && file->nside ? lay_out_pixels : lay_out_grid)(&b, err));
  TRY(limit_channels(&b, keep_hz, err));
  ALLOC(pool, grid->taps, channels);
  for (int64_t i = 0; i < channels; i++) TRY(find_taps(&b, frequency_hz[i], &grid->taps[i], err));
  ALLOC(&scratch, b.whole, airy_times(given->zenith_rad.count + 2, b.row_size));
  ALLOC(&scratch, b.peak, given->frequency_hz.count);
  bool collapse; // a plane for each of the job's channels is smaller, and quicker to look up
  TRY(read_tapped(&b, channels, &scratch, pool, &collapse, err));
  if (!given->unscaled) {
    ALLOC(pool, grid->peak, channels);
    for (int64_t i = 0; i < channels; i++) grid->peak[i] = peak_at(&b, frequency_hz[i]);
  }
  if (!collapse) goto done;
  double *planes;
  ALLOC(pool, planes, channels * grid->plane_size);
  for (int64_t i = 0; i < channels; i++) {
    airy_vis_beam_tabulate(grid, i, planes + i * grid->plane_size);
    grid->taps[i] = airy_taps_one(i);
  }
  grid->planes = planes;
  grid->plane_count = channels;
done:
  airy_pool_free(&scratch);
  return rc;
}
