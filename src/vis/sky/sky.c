#include "vis/sky/sky.h"

#include <erfa.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "num/healpix.h"
#include "vis/field/tracking.h"

static const double boltzmann = 1.380649e-23, jansky = 1e-26;

typedef struct {
  double hz;
  int64_t index;
} band;

static int64_t source_of(const int64_t *order, int64_t i) { return order ? order[i] : i; }

static void rotation_to_icrs(airy_sky_frame frame, double rotation[3][3]) {
  double from_fk5[3][3], spin[3], to_galactic[3][3], from_galactic[3][3];
  eraIr(rotation);
  if (frame == AIRY_ICRS) return;
  eraFk5hip(from_fk5, spin);
  eraIr(to_galactic);
  if (frame == AIRY_GALACTIC) { // astropy's pole, in FK5; eraG2icrs is 1e-7 rad from it
    eraRz(192.8594812065348 * AIRY_DEGREE, to_galactic);
    eraRy((90 - 27.12825118085622) * AIRY_DEGREE, to_galactic);
    eraRz((180 - 122.9319185680026) * AIRY_DEGREE, to_galactic);
  }
  eraTr(to_galactic, from_galactic);
  eraRxr(from_fk5, from_galactic, rotation);
}

static void place_in_own_frame(const airy_catalog *catalog, int64_t source, double v[3]) {
  if (!catalog->pixel)
    eraS2c(catalog->longitude_rad[source], catalog->latitude_rad[source], v);
  else if (catalog->nside)
    airy_healpix_centre(catalog->nside, catalog->nested, catalog->pixel[source], v);
  else
    airy_sky_image_direction(&catalog->image, catalog->pixel[source], v);
}

static int check_positions(const airy_catalog *catalog, const airy_vis_sky_model *sky,
                           airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < sky->sources; i++) {
    int64_t source = source_of(sky->order, i);
    double longitude = catalog->longitude_rad[source], latitude = catalog->latitude_rad[source];
    NEED(isfinite(longitude) && fabs(latitude) <= AIRY_PI / 2 + 1e-6, AIRY_EINPUT,
         "%s: the position is (%g, %g) degrees, expected numbers, the second from -90 to 90",
         airy_vis_catalog_place(catalog, source).text, longitude / AIRY_DEGREE,
         latitude / AIRY_DEGREE);
  }
done:
  return rc;
}

static int place_sources(const airy_catalog *catalog, int threads, airy_pool *pool,
                         airy_vis_sky_model *sky, airy_err *err) {
  int rc;
  for (int axis = 0; axis < 3; axis++) ALLOC(pool, sky->xyz[axis], sky->sources);
  if (!catalog->pixel) TRY(check_positions(catalog, sky, err));
  double r[3][3];
  rotation_to_icrs(catalog->frame, r);
#pragma omp parallel for num_threads(threads) if (sky->sources > 20000)
  for (int64_t i = 0; i < sky->sources; i++) {
    double v[3];
    place_in_own_frame(catalog, source_of(sky->order, i), v);
    for (int axis = 0; axis < 3; axis++)
      sky->xyz[axis][i] = r[axis][0] * v[0] + r[axis][1] * v[1] + r[axis][2] * v[2];
  }
done:
  return rc;
}

// Q and U count from the north of the catalogue's frame, which lies at the ICRS position angle psi.
static int find_turns(const airy_catalog *catalog, int threads, airy_pool *pool,
                      airy_vis_sky_model *sky, airy_err *err) {
  int rc;
  double r[3][3];
  ALLOC(pool, sky->twice_psi, sky->sources);
  rotation_to_icrs(catalog->frame, r);
#pragma omp parallel for num_threads(threads) if (sky->sources > 20000)
  for (int64_t i = 0; i < sky->sources; i++) {
    double v[3], east[3], x = sky->xyz[0][i], y = sky->xyz[1][i], z = sky->xyz[2][i];
    place_in_own_frame(catalog, source_of(sky->order, i), v);
    eraRxp(r, (double[]){-v[1], v[0], 0}, east);
    double psi = atan2(z * (x * east[0] + y * east[1]) - (x * x + y * y) * east[2],
                       x * east[1] - y * east[0]);
    sky->twice_psi[i][0] = cos(2 * psi);
    sky->twice_psi[i][1] = sin(2 * psi);
  }
done:
  return rc;
}

// A cell of a 32^3 grid, along a Z-order curve.
static int32_t cell_of(const airy_vis_sky_model *sky, int64_t i) {
  int32_t cell = 0;
  for (int axis = 0; axis < 3; axis++) {
    int32_t at = (int32_t)((sky->xyz[axis][i] + 1) * 15.99);
    at = (at | at << 8) & 0x100F; // two zeros after each bit
    at = (at | at << 4) & 0x10C3;
    cell |= ((at | at << 2) & 0x1249) << axis;
  }
  return cell;
}

// Neighbours then follow each other, and find a gridded beam's coefficients in cache.
static int sort_by_place(airy_pool *scratch, airy_pool *pool, airy_vis_sky_model *sky,
                         airy_err *err) {
  enum { CELLS = 1 << 15 };
  int rc;
  int64_t *next, *place, *order;
  double *unsorted;
  ALLOC(scratch, next, CELLS + 1);
  ALLOC(scratch, place, sky->sources);
  ALLOC(scratch, unsorted, sky->sources);
  ALLOC(pool, order, sky->sources);
  for (int64_t i = 0; i < sky->sources; i++) {
    place[i] = cell_of(sky, i);
    next[place[i] + 1]++;
  }
  for (int cell = 0; cell < CELLS; cell++) next[cell + 1] += next[cell];
  for (int64_t i = 0; i < sky->sources; i++) {
    place[i] = next[place[i]]++;
    order[place[i]] = source_of(sky->order, i);
  }
  for (int axis = 0; axis < 3; axis++) {
    memcpy(unsorted, sky->xyz[axis], sky->sources * sizeof *unsorted);
    for (int64_t i = 0; i < sky->sources; i++) sky->xyz[axis][place[i]] = unsorted[i];
  }
  sky->order = order;
done:
  return rc;
}

static int copy_spectra(const airy_catalog *catalog, airy_pool *pool, airy_vis_sky_model *sky,
                        airy_err *err) {
  int rc;
  sky->logarithmic_terms = 1 + catalog->curvature_terms;
  sky->linear_terms = catalog->linear_terms;
  int64_t terms = sky->logarithmic_terms + sky->linear_terms;
  ALLOC(pool, sky->spectra, (1 + terms) * sky->sources);
  for (int64_t i = 0; i < sky->sources; i++) {
    int64_t source = source_of(sky->order, i);
    double index = catalog->spectral_index[source], hz = catalog->reference_hz[source];
    NEED(isfinite(index) && isfinite(hz) && hz > 0, AIRY_EINPUT,
         "%s: the spectral index is %g at %g Hz, expected a number at a positive frequency",
         airy_vis_catalog_place(catalog, source).text, index, hz);
    sky->spectra[i] = log(hz);
    sky->spectra[sky->sources + i] = index;
    for (int64_t k = 0; k < terms - 1; k++)
      sky->spectra[(2 + k) * sky->sources + i] = catalog->more_terms[k * catalog->sources + source];
  }
done:
  return rc;
}

// Only catalogues in ICRS have shapes.
static int copy_shapes(const airy_catalog *catalog, airy_pool *pool, airy_vis_sky_model *sky,
                       airy_err *err) {
  int rc;
  ALLOC(pool, sky->shapes, AIRY_VIS_SHAPE_ROWS * sky->sources);
  for (int64_t i = 0; i < sky->sources; i++) {
    int64_t source = source_of(sky->order, i);
    const airy_gaussian *shape = &catalog->shape[source];
    airy_vis_frame own =
        airy_vis_icrs_frame(catalog->longitude_rad[source], catalog->latitude_rad[source]);
    airy_vis_xyz axis = airy_vis_blend(cos(shape->angle_rad), own.y, sin(shape->angle_rad), own.x);
    const double rows[AIRY_VIS_SHAPE_ROWS] = {
        axis.x, axis.y,
        axis.z, [AIRY_VIS_MAJOR] = shape->major_rad, [AIRY_VIS_MINOR] = shape->minor_rad};
    for (int row = 0; row < AIRY_VIS_SHAPE_ROWS; row++)
      sky->shapes[row * sky->sources + i] = rows[row];
  }
done:
  return rc;
}

// Room after the planes, where a band is read whole before it is thinned or sorted.
static int64_t spare_size(const airy_catalog *catalog, const airy_vis_sky_model *sky) {
  return sky->order ? catalog->sources : 0;
}

static void turn_to_icrs(const airy_vis_sky_model *sky, double *q, double *u) {
  for (int64_t i = 0; i < sky->sources; i++) {
    double cosine = sky->twice_psi[i][0], sine = sky->twice_psi[i][1], own_q = q[i];
    q[i] = own_q * cosine - u[i] * sine;
    u[i] = own_q * sine + u[i] * cosine;
  }
}

static int read_plane(const airy_catalog *catalog, const airy_vis_sky_model *sky, int64_t index,
                      double *plane, airy_err *err) {
  int rc = AIRY_OK;
  for (int stokes = 0; stokes < sky->stokes; stokes++, plane += sky->sources) {
    double *whole = sky->order ? plane + sky->sources : plane;
    TRY(airy_catalog_read_bands(catalog, stokes, index, 1, whole, err));
    if (sky->order)
      for (int64_t i = 0; i < sky->sources; i++) plane[i] = whole[sky->order[i]];
    if (catalog->spectrum == AIRY_SPECTRUM_SUBBAND) // the cuts leave others no blanks
      for (int64_t i = 0; i < sky->sources; i++)
        if (airy_catalog_is_blank(catalog, plane[i])) plane[i] = NAN;
    if (stokes == 2 && sky->twice_psi) turn_to_icrs(sky, plane - sky->sources, plane);
  }
done:
  return rc;
}

static int by_frequency(const void *a, const void *b) {
  return AIRY_ORDER(((const band *)a)->hz, ((const band *)b)->hz);
}

static int sort_bands(const airy_catalog *catalog, airy_pool *pool, band **bands,
                      double **rising_hz, airy_err *err) {
  int rc;
  ALLOC(pool, *bands, catalog->bands);
  ALLOC(pool, *rising_hz, catalog->bands);
  if (catalog->band_hz)
    for (int64_t i = 0; i < catalog->bands; i++) {
      (*bands)[i] = (band){.hz = catalog->band_hz[i], .index = i};
      NEED(isfinite(catalog->band_hz[i]), AIRY_EINPUT, "%s: freq_array holds %g", catalog->path,
           catalog->band_hz[i]);
    }
  qsort(*bands, catalog->bands, sizeof **bands, by_frequency);
  for (int64_t i = 0; i < catalog->bands; i++) {
    double hz = (*rising_hz)[i] = (*bands)[i].hz;
    NEED(!i || hz > (*rising_hz)[i - 1], AIRY_EINPUT, "%s: the frequency %.10g Hz is repeated",
         catalog->path, hz);
  }
done:
  return rc;
}

static int64_t nearest(const double *rising, int64_t count, double value) {
  int64_t low = airy_interval(rising, sizeof *rising, count, value),
          high = airy_min(low + 1, count - 1);
  return value - rising[low] <= rising[high] - value ? low : high;
}

// Over planes in order of frequency.
static int find_taps(const airy_catalog *catalog, const double *band_hz, double hz, airy_taps *taps,
                     airy_err *err) {
  int rc = AIRY_OK;
  int64_t bands = catalog->bands, near = nearest(band_hz, bands, hz);
  *taps = airy_taps_one(near);
  if (!catalog->band_hz || fabs(band_hz[near] - hz) <= AIRY_VIS_SAME_FREQUENCY_HZ) goto done;
  NEED(catalog->spectrum == AIRY_SPECTRUM_SUBBAND, AIRY_EINPUT,
       "%s: its full spectrum lacks the channel freq = %.10g Hz; the nearest is %.10g Hz",
       catalog->path, hz, band_hz[near]);
  NEED(hz > band_hz[0] && hz < band_hz[bands - 1], AIRY_EINPUT,
       "%s: the channel freq = %.10g Hz is outside its freq_array, %.10g to %.10g Hz",
       catalog->path, hz, band_hz[0], band_hz[bands - 1]);
  NEED(bands >= 4, AIRY_EINPUT,
       "%s: freq_array has %" PRId64 " subbands, but the cubic spline for %.10g Hz needs four",
       catalog->path, bands, hz);
  *taps = airy_spline_taps(band_hz, bands, hz);
done:
  return rc;
}

static double to_jansky(const airy_catalog *catalog, double hz) {
  double area_sr = catalog->nside ? AIRY_PI / 3 / (double)(catalog->nside * catalog->nside) : 1;
  double per_wavelength = hz / AIRY_VIS_LIGHT_SPEED;
  return catalog->unit * area_sr *
         (catalog->kelvin ? 2 * boltzmann * per_wavelength * per_wavelength / jansky : 1);
}

// Where `planes` is one source's place in the first of them.
static bool has_band(const airy_vis_sky_model *sky, const double *planes, int64_t index) {
  bool present = true;
  for (int stokes = 0; stokes < sky->stokes; stokes++)
    present &= !isnan(planes[(index * sky->stokes + stokes) * sky->sources]);
  return present;
}

// A source's own bands must span the job's channels, as the catalogue's must.
static int check_gaps(const airy_catalog *catalog, const airy_vis_sky_model *sky,
                      const double *band_hz, const double *frequency_hz, int64_t channels,
                      airy_err *err) {
  int rc = AIRY_OK;
  double low_hz = INFINITY, high_hz = 0;
  for (int64_t i = 0; i < channels; i++) {
    low_hz = fmin(low_hz, frequency_hz[i]);
    high_hz = fmax(high_hz, frequency_hz[i]);
  }
  for (int64_t i = 0; i < sky->sources; i++) {
    int64_t first = 0, last = catalog->bands - 1;
    while (first < last && !has_band(sky, sky->planes + i, first)) first++;
    while (first < last && !has_band(sky, sky->planes + i, last)) last--;
    NEED(band_hz[first] <= low_hz + AIRY_VIS_SAME_FREQUENCY_HZ &&
             band_hz[last] >= high_hz - AIRY_VIS_SAME_FREQUENCY_HZ,
         AIRY_EINPUT,
         "%s: the flux is NaN outside %.10g to %.10g Hz, but the channels run from %.10g to %.10g "
         "Hz; 'non_nan: any' under sources drops such sources",
         airy_vis_catalog_place(catalog, source_of(sky->order, i)).text, band_hz[first],
         band_hz[last], low_hz, high_hz);
  }
done:
  return rc;
}

// pyradiosky's rule for a source with NaN subbands: a spline through the others, or a line through
// fewer than four. No channel lies beyond them. `work` has room for three times the bands.
static int bridge_gaps(const airy_vis_sky_model *sky, const double *band_hz, int64_t bands,
                       double *planes, double *work, airy_err *err) {
  int rc = AIRY_OK;
  int64_t size = sky->stokes * sky->sources, n = 0;
  for (int64_t i = 0; i < bands; i++)
    if (has_band(sky, planes, i)) work[n++] = band_hz[i];
  if (n == bands) goto done;
  const double *x = work;
  for (int stokes = 0; stokes < sky->stokes; stokes++) {
    double *own = planes + stokes * sky->sources, *y = work + bands, *curvature = y + n;
    for (int64_t i = 0, k = 0; k < n; i++)
      if (band_hz[i] == x[k]) {
        y[k] = own[i * size];
        curvature[k++] = 0;
      }
    if (n >= 4) TRY(airy_spline_curvatures(x, n, y, 1, 1, curvature, err));
    for (int64_t i = 0; i < bands; i++) {
      double hz = fmin(fmax(band_hz[i], x[0]), x[n - 1]), value = 0, bend = 0;
      airy_taps taps = n > 1 ? airy_spline_taps(x, n, hz) : airy_taps_one(0);
      for (int tap = 0; tap < taps.count; tap++) value += taps.weight[tap] * y[taps.index[tap]];
      for (int tap = 0; tap + 2 < taps.count; tap++)
        bend += taps.weight[tap] * y[taps.index[tap + 2]];
      own[i * size] = value;
      own[(bands + i) * size] = bend;
    }
  }
done:
  return rc;
}

// The bands, and then if needed their curvatures.
static int hold_planes(const airy_catalog *catalog, const band *bands, const double *band_hz,
                       bool curved, airy_pool *pool, airy_vis_sky_model *sky, double **planes,
                       airy_err *err) {
  int rc;
  int64_t size = sky->stokes * sky->sources, count = catalog->bands;
  sky->plane_count = curved ? 2 * count : count;
  ALLOC(pool, *planes, airy_times(sky->plane_count, size) + spare_size(catalog, sky));
  sky->planes = *planes;
  for (int64_t i = 0; i < count; i++)
    TRY(read_plane(catalog, sky, bands[i].index, *planes + i * size, err));
  if (curved)
    rc = airy_spline_curvatures(band_hz, count, *planes, size, size, *planes + count * size, err);
done:
  return rc;
}

int airy_vis_sky_build(const airy_catalog *catalog, const airy_vis_kept_sources *kept,
                       const double *frequency_hz, int64_t channels, bool by_place, bool icrs_north,
                       int threads, airy_pool *pool, airy_vis_sky_model *sky, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  band *bands;
  double *band_hz, *planes, *work;
  bool curved = kept->gapped;
  bool streamed = airy_catalog_is_streamed(catalog);
  *sky = (airy_vis_sky_model){.sources = kept->count,
                              .by_place = by_place || catalog->pixel,
                              .stokes = kept->stokes,
                              .circular = kept->circular,
                              .streamed = streamed ? catalog : NULL,
                              .order = kept->source};
  TRY(sort_bands(catalog, &scratch, &bands, &band_hz, err));
  ALLOC(pool, sky->taps, channels);
  for (int64_t channel = 0; channel < channels; channel++) {
    airy_taps *taps = &sky->taps[channel];
    TRY(find_taps(catalog, band_hz, frequency_hz[channel], taps, err));
    for (int i = 0; i < taps->count; i++)
      taps->weight[i] *= to_jansky(catalog, frequency_hz[channel]);
    if (streamed) taps->index[0] = bands[taps->index[0]].index;
    curved |= taps->count > 1;
  }
  TRY(place_sources(catalog, threads, pool, sky, err));
  if (by_place && !catalog->pixel) TRY(sort_by_place(&scratch, pool, sky, err));
  if (kept->stokes > 1 && catalog->frame == AIRY_GALACTIC && !icrs_north)
    TRY(find_turns(catalog, threads, pool, sky, err));
  if (catalog->spectrum == AIRY_SPECTRUM_POWER_LAW) TRY(copy_spectra(catalog, pool, sky, err));
  if (kept->gaussians)
    TRY(copy_shapes(catalog, pool, sky, err));
  else
    TRY(airy_vis_outline_build(sky->xyz, sky->sources, pool, &sky->outline, err));
  if (streamed) goto done;
  TRY(hold_planes(catalog, bands, band_hz, curved, pool, sky, &planes, err));
  if (!kept->gapped) goto done;
  TRY(check_gaps(catalog, sky, band_hz, frequency_hz, channels, err));
  ALLOC(&scratch, work, 3 * catalog->bands);
  for (int64_t i = 0; i < sky->sources; i++)
    TRY(bridge_gaps(sky, band_hz, catalog->bands, planes + i, work, err));
done:
  airy_pool_free(&scratch);
  return rc;
}

int64_t airy_vis_sky_load_bytes(const airy_vis_sky_model *sky, int64_t channels) {
  if (!sky->streamed) return 0;
  return airy_times(
      airy_times(channels, sky->stokes * sky->sources) + spare_size(sky->streamed, sky), 8);
}

int airy_vis_sky_load(const airy_vis_sky_model *sky, int64_t first, int64_t channels,
                      double *planes, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < channels; i++)
    TRY(read_plane(sky->streamed, sky, sky->taps[first + i].index[0],
                   planes + i * sky->stokes * sky->sources, err));
done:
  return rc;
}
