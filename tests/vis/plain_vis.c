#include "plain_vis.h"

#include <erfa.h>

const airy_beam_kind plain_beam_kinds[PLAIN_BEAM_KINDS] = {
    AIRY_BEAM_UNIFORM, AIRY_BEAM_AIRY, AIRY_BEAM_GAUSSIAN, AIRY_BEAM_SHORT_DIPOLE, AIRY_BEAM_GRID};

static eraASTROM astrometry(const airy_vis_setup *s, double utc_jd) {
  eraASTROM astrom;
  double unused;
  eraApco13(floor(utc_jd), utc_jd - floor(utc_jd), 0, s->longitude_rad, s->latitude_rad,
            s->height_m, 0, 0, 0, 0, 0, 0, &astrom, &unused);
  return astrom;
}

void plain_position(const airy_vis_setup *setup, double utc_jd, double azimuth, double zenith,
                    double *ra, double *dec) {
  eraASTROM astrom = astrometry(setup, utc_jd);
  eraAtoiq("A", AIRY_PI / 2 - azimuth, zenith, &astrom, ra, dec);
  eraAticq(*ra, *dec, &astrom, ra, dec);
}

static void observe(eraASTROM *astrom, double ra, double dec, double *azimuth, double *zenith) {
  double unused;
  eraAtioq(ra, dec, astrom, azimuth, zenith, &unused, &unused, &unused);
  *azimuth = AIRY_PI / 2 - *azimuth;
}

// The angle of ICRS north, carried to the site by the rotation alone.
static double north_angle(eraASTROM *astrom, double ra, double dec, double azimuth, double zenith) {
  double north[3], turned[3], a, z;
  eraS2c(ra, dec + AIRY_PI / 2, north);
  eraRxp(astrom->bpn, north, turned);
  eraC2s(turned, &a, &z);
  observe(astrom, a, z, &a, &z);
  return atan2(sin(z) * sin(a - azimuth),
               sin(z) * cos(zenith) * cos(a - azimuth) - cos(z) * sin(zenith));
}

// Linear in zenith angle and frequency, and with its peak of 1 in one element that is constant.
static double complex grid_value(int element, double zenith, double hz) {
  return element == 0 ? 1 : (0.1 * element + 0.1 * zenith) * (1 - 0.4 * element + I * hz / 3e8);
}

static void jones(const airy_vis_beam *beam, double azimuth, double zenith, double hz,
                  double complex j[2][2]) {
  double aperture = AIRY_PI * beam->diameter_m * hz / LIGHT_SPEED, a = aperture * sin(zenith),
         v = 1;
  if (beam->kind == AIRY_BEAM_AIRY) v = 2 * j1(a) / a;
  if (beam->kind == AIRY_BEAM_GAUSSIAN) {
    double sigma = beam->diameter_m
                       ? 2 / 2.355 * asin(2.2150894 / aperture)
                       : beam->sigma_rad * pow(hz / beam->reference_hz, beam->spectral_index);
    v = exp(-zenith * zenith / (2 * sigma * sigma));
  }
  for (int i = 0; i < 4; i++)
    j[i / 2][i % 2] = beam->kind == AIRY_BEAM_GRID ? grid_value(i, zenith, hz) : v / sqrt(2);
  if (beam->kind != AIRY_BEAM_SHORT_DIPOLE) return;
  j[beam->x_north][0] = cos(zenith) * cos(azimuth);
  j[beam->x_north][1] = -sin(azimuth);
  j[!beam->x_north][0] = cos(zenith) * sin(azimuth);
  j[!beam->x_north][1] = cos(azimuth);
}

static double flux(const airy_vis_sky *sky, int stokes, int64_t source, double hz) {
  if (stokes && !sky->polarised) return 0;
  if (sky->spectrum != AIRY_SPECTRUM_SUBBAND) {
    double value = sky->stokes_jy[stokes * sky->sources + source];
    return sky->spectrum == AIRY_SPECTRUM_FLAT
               ? value
               : value * pow(hz / sky->reference_hz[source], sky->spectral_index[source]);
  }
  double sum = 0; // Lagrange's cubic through the first four bands
  for (int i = 0; i < 4; i++) {
    double term = sky->stokes_jy[(stokes * sky->bands + i) * sky->sources + source];
    for (int k = 0; k < 4; k++)
      if (k != i) term *= (hz - sky->band_hz[k]) / (sky->band_hz[i] - sky->band_hz[k]);
    sum += term;
  }
  return sum;
}

static void add_source(const airy_vis_setup *s, int64_t source, double azimuth, double zenith,
                       double chi, int64_t channel, double complex *out) {
  static const int feeds[4][2] = {{0, 0}, {1, 1}, {0, 1}, {1, 0}};
  double hz = s->frequency_hz[channel], iquv[4];
  double toward[3] = {sin(zenith) * cos(azimuth), sin(zenith) * sin(azimuth), cos(zenith)};
  for (int stokes = 0; stokes < 4; stokes++) iquv[stokes] = flux(&s->sky, stokes, source, hz);
  double q = iquv[1] * cos(2 * chi) + iquv[2] * sin(2 * chi),
         u = iquv[1] * sin(2 * chi) - iquv[2] * cos(2 * chi);
  if (s->pyuvsim_pol_angle) u = -u;
  double complex c[2][2] = {{iquv[0] + q, u - I * iquv[3]}, {u + I * iquv[3], iquv[0] - q}};
  double complex j[MOST_BEAMS][2][2];
  for (int64_t beam = 0; beam < s->beams; beam++)
    jones(&s->beam[beam], azimuth, zenith, hz, j[beam]);
  for (int64_t b = 0; b < s->baselines; b++) {
    int64_t one = s->pairs[2 * b], two = s->pairs[2 * b + 1];
    double path_m = 0;
    for (int k = 0; k < 3; k++)
      path_m += (s->enu_m[3 * two + k] - s->enu_m[3 * one + k]) * toward[k];
    double complex fringe = cexp(I * 2 * AIRY_PI * hz * path_m / LIGHT_SPEED) / 2;
    for (int p = 0; p < 4; p++)
      for (int k = 0; k < 4; k++)
        out[(b * s->channels + channel) * 4 + p] +=
            j[s->beam_of[one]][feeds[p][0]][k / 2] * c[k / 2][k % 2] *
            conj(j[s->beam_of[two]][feeds[p][1]][k % 2]) * fringe;
  }
}

void plain_simulate(const airy_vis_setup *setup, double utc_jd, double complex *out) {
  eraASTROM astrom = astrometry(setup, utc_jd);
  memset(out, 0, setup->baselines * setup->channels * 4 * sizeof *out);
  for (int64_t source = 0; source < setup->sky.sources; source++) {
    double ra = setup->sky.ra_rad[source], dec = setup->sky.dec_rad[source], azimuth, zenith;
    eraAtciqz(ra, dec, &astrom, &azimuth, &zenith);
    observe(&astrom, azimuth, zenith, &azimuth, &zenith);
    double chi = north_angle(&astrom, ra, dec, azimuth, zenith);
    if (zenith >= AIRY_PI / 2) continue;
    for (int64_t channel = 0; channel < setup->channels; channel++)
      add_source(setup, source, azimuth, zenith, chi, channel, out);
  }
}

double plain_error(const double complex *found, const double complex *expected, int64_t count) {
  double peak = 1e-300, worst = 0;
  for (int64_t i = 0; i < count; i++) {
    double difference = cabs(found[i] - expected[i]);
    peak = fmax(peak, cabs(expected[i]));
    worst = isnan(difference) ? INFINITY : fmax(worst, difference);
  }
  return worst / peak;
}

static void make_bench_beam(dice *d, random_setup *r, int index) {
  airy_vis_beam *beam = &r->beam[index];
  *beam = (airy_vis_beam){.kind = plain_beam_kinds[roll(d, 0, PLAIN_BEAM_KINDS - 1)],
                          .x_north = roll(d, 0, 1)};
  if (beam->kind == AIRY_BEAM_GAUSSIAN && roll(d, 0, 1)) {
    beam->sigma_rad = 0.4;
    beam->reference_hz = 1e8;
    beam->spectral_index = -1;
  } else
    beam->diameter_m = beam->kind == AIRY_BEAM_AIRY && roll(d, 0, 3) == 0 ? 300 : uniform(d, 3, 6);
  beam->frequency_hz = (airy_range){.count = GRID_CHANNELS, .first = 1e8, .step = 2.5e7};
  beam->zenith_rad = (airy_range){.count = GRID_ROWS, .first = 0, .step = 0.15};
  beam->azimuth_rad =
      (airy_range){.count = GRID_COLUMNS, .first = 0, .step = 2 * AIRY_PI / GRID_COLUMNS};
  beam->across_frequency = roll(d, 0, 1) ? AIRY_LINEAR : AIRY_CUBIC;
  beam->across_sky = roll(d, 0, 1) ? AIRY_LINEAR : AIRY_CUBIC;
  double *out = &r->efield[index][0][0][0][0];
  beam->efield = out;
  for (int channel = 0; channel < GRID_CHANNELS; channel++)
    for (int row = 0; row < GRID_ROWS; row++)
      for (int i = 0; i < GRID_COLUMNS * 4; i++) {
        double complex value = (channel + 2) * grid_value(i % 4, row * 0.15, 1e8 + 2.5e7 * channel);
        *out++ = creal(value);
        *out++ = cimag(value);
      }
}

static void make_bench_sky(dice *d, int sources, random_setup *r) {
  static const airy_spectrum spectra[] = {AIRY_SPECTRUM_FLAT, AIRY_SPECTRUM_POWER_LAW,
                                          AIRY_SPECTRUM_SUBBAND};
  airy_vis_sky *sky = &r->setup.sky;
  int stokes_used = roll(d, 0, 2) * 3 / 2 + 1; // I, IQ or IQUV
  *sky = (airy_vis_sky){sources,   r->ra, r->dec,     spectra[roll(d, 0, 2)], stokes_used > 1,
                        r->stokes, BANDS, r->band_hz, r->reference_hz,        r->index};
  int bands = sky->spectrum == AIRY_SPECTRUM_SUBBAND ? BANDS : 1;
  for (int band = 0; band < BANDS; band++)
    r->band_hz[band] = 0.8e8 + 3.5e7 * band + uniform(d, 0, 1e7);
  for (int i = 0; i < sources; i++) {
    r->ra[i] = uniform(d, 0, 2 * AIRY_PI);
    r->dec[i] = asin(uniform(d, -1, 1));
    r->reference_hz[i] = uniform(d, 5e7, 3e8);
    r->index[i] = uniform(d, -2, 1);
    for (int stokes = 0; stokes < 4; stokes++) {
      double size = stokes < stokes_used ? uniform(d, -0.5, 1) : 0;
      for (int band = 0; band < bands; band++)
        r->stokes[(stokes * bands + band) * sources + i] =
            size * (1 + pow(r->band_hz[band] / r->reference_hz[i] - 1, 3) / 9);
    }
  }
}

static bool is_scalar(airy_beam_kind kind) {
  return kind != AIRY_BEAM_SHORT_DIPOLE && kind != AIRY_BEAM_GRID;
}

void plain_make_job(dice *d, int antennas, random_setup *r) {
  airy_vis_setup *s = &r->setup;
  *s = (airy_vis_setup){.antennas = antennas,
                        .enu_m = r->enu_m[0],
                        .beam_of = r->beam_of,
                        .beam = r->beam,
                        .pairs = r->pairs[0],
                        .frequency_hz = r->frequency_hz,
                        .eop_path = "none"};
  s->latitude_rad = uniform(d, -1.5, 1.5);
  s->longitude_rad = uniform(d, -3, 3);
  s->height_m = 800;
  s->beams = antennas > 100 ? 1 : roll(d, 1, MOST_BEAMS);
  s->channels = roll(d, 1, antennas > 20 ? 2 : MOST_CHANNELS);
  s->pyuvsim_pol_angle = roll(d, 0, 1);
  bool lattice = roll(d, 0, 1);
  for (int i = 0; i < antennas; i++) {
    for (int k = 0; k < 3; k++)
      r->enu_m[i][k] =
          lattice ? 14.6 * roll(d, 0, k < 2 ? 3 : 0) : uniform(d, -900, 900) / (k < 2 ? 1 : 50);
    r->beam_of[i] = roll(d, 0, (int)s->beams - 1);
  }
  s->baselines = roll(d, 1, (int)airy_min((int64_t)antennas * antennas, MOST_BASELINES));
  for (int64_t b = 0; b < 2 * s->baselines; b++) r->pairs[b / 2][b % 2] = roll(d, 0, antennas - 1);
  for (int i = 0; i < s->beams; i++) make_bench_beam(d, r, i);
  for (int i = 0; i < s->channels; i++) r->frequency_hz[i] = i == 1 ? 1.25e8 : uniform(d, 1e8, 2e8);
  make_bench_sky(d, roll(d, 8, antennas > 20 ? 60 : MOST_SOURCES), r);
  for (int i = 0; i < s->beams; i++) // only pyuvsim's convention has scalar beams see Q, U and V
    s->pyuvsim_pol_angle |= s->sky.polarised && is_scalar(r->beam[i].kind);
}
