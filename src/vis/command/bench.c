#include "vis/command/bench.h"

#include <math.h>
#include <stdlib.h>

#include "core/base.h"

static const double low_hz = 140e6, high_hz = 160e6;

const char *const airy_vis_arrays[] = {"rough", "flat", "lattice", NULL};

static void place_antenna(const airy_vis_sizes *sizes, int64_t index, unsigned short *seed,
                          double *enu_m) {
  if (sizes->array == AIRY_VIS_LATTICE) {
    int64_t side = (int64_t)ceil(sqrt((double)sizes->antennas)), row = index / side;
    enu_m[0] = 14.6 * (double)(index % side) + 7.3 * (double)row;
    enu_m[1] = 7.3 * sqrt(3) * (double)row;
    return;
  }
  double radius_m = sizes->width_m / 2 * sqrt(erand48(seed)), angle = 2 * AIRY_PI * erand48(seed);
  enu_m[0] = radius_m * cos(angle);
  enu_m[1] = radius_m * sin(angle);
  enu_m[2] = (6 * erand48(seed) - 3) * (sizes->array == AIRY_VIS_ROUGH_DISC);
}

static int make_bench_array(const airy_vis_sizes *sizes, unsigned short *seed, airy_pool *pool,
                            airy_vis_setup *setup, airy_err *err) {
  int rc;
  int64_t n = sizes->antennas;
  double *enu_m;
  int32_t *beam_of, *pairs;
  ALLOC(pool, enu_m, 3 * n);
  ALLOC(pool, beam_of, n);
  ALLOC(pool, pairs, n * (n + 1));
  setup->antennas = n;
  setup->baselines = n * (n + 1) / 2;
  setup->enu_m = enu_m;
  setup->beam_of = beam_of;
  setup->pairs = pairs;
  for (int32_t i = 0; i < n; i++) {
    place_antenna(sizes, i, seed, enu_m + INT64_C(3) * i);
    beam_of[i] = (int32_t)(i % setup->beams);
    for (int32_t j = i; j < n; j++) {
      *pairs++ = i;
      *pairs++ = j;
    }
  }
done:
  return rc;
}

static int make_bench_sky(int64_t sources, unsigned short *seed, airy_pool *pool, airy_vis_sky *sky,
                          airy_err *err) {
  int rc;
  double *ra, *dec, *flux, *reference_hz, *index;
  ALLOC(pool, ra, 5 * sources);
  dec = ra + sources;
  flux = dec + sources;
  reference_hz = flux + sources;
  index = reference_hz + sources;
  for (int64_t i = 0; i < sources; i++) {
    ra[i] = 2 * AIRY_PI * erand48(seed);
    dec[i] = asin(2 * erand48(seed) - 1);
    flux[i] = erand48(seed);
    reference_hz[i] = 150e6;
    index[i] = -0.5 - 0.6 * erand48(seed);
  }
  *sky = (airy_vis_sky){.sources = sources,
                        .ra_rad = ra,
                        .dec_rad = dec,
                        .spectrum = AIRY_SPECTRUM_POWER_LAW,
                        .stokes_jy = flux,
                        .reference_hz = reference_hz,
                        .spectral_index = index};
done:
  return rc;
}

// A tapered dipole whose phase turns with zenith angle.
static int make_bench_grid(double step_rad, airy_pool *pool, airy_vis_beam *beam, airy_err *err) {
  int rc;
  int64_t columns = llround(2 * AIRY_PI / step_rad), rows = (int64_t)(AIRY_PI / 2 / step_rad) + 2;
  *beam = (airy_vis_beam){
      .kind = AIRY_BEAM_GRID,
      .frequency_hz = {.count = 4, .first = low_hz - 5e6, .step = 10e6},
      .zenith_rad = {.count = rows, .first = 0, .step = step_rad},
      .azimuth_rad = {.count = columns, .first = 0, .step = 2 * AIRY_PI / (double)columns}};
  double *out;
  ALLOC(pool, out, 4 * rows * columns * AIRY_VIS_JONES);
  beam->efield = out;
  for (int64_t line = 0; line < 4 * rows; line++) {
    int64_t channel = line / rows;
    double zenith = (double)(line % rows) * step_rad,
           taper = exp(-zenith * zenith * (2 + 0.1 * (double)channel));
    double re = taper * cos(zenith), im = taper * sin(zenith);
    for (int64_t column = 0; column < columns; column++) {
      double azimuth = (double)column * beam->azimuth_rad.step;
      double dipole[] = {cos(zenith) * cos(azimuth), -sin(azimuth), cos(zenith) * sin(azimuth),
                         cos(azimuth)};
      for (int i = 0; i < 4; i++) {
        *out++ = re * dipole[i];
        *out++ = im * dipole[i];
      }
    }
  }
done:
  return rc;
}

int airy_vis_make_bench(const airy_ctx *ctx, const airy_vis_sizes *sizes, airy_vis_job *job,
                        airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  unsigned short seed[3] = {1, 2, 3};
  airy_vis_setup setup = {.latitude_rad = -30.7 * AIRY_DEGREE,
                          .longitude_rad = 21.4 * AIRY_DEGREE,
                          .height_m = 1050,
                          .beams = airy_min(sizes->beams, sizes->antennas),
                          .channels = sizes->channels,
                          .method = job->model.method};
  airy_vis_beam *beams, grid = {0};
  double *frequency_hz, *utc_jd, step_deg = sizes->beam_step_deg;
  NEED(!step_deg || step_deg >= 0.05, AIRY_EINPUT, "beam-step is %g, expected 0, or 0.05 or more",
       step_deg);
  TRY(make_bench_array(sizes, seed, &scratch, &setup, err));
  TRY(make_bench_sky(sizes->sources, seed, &scratch, &setup.sky, err));
  if (step_deg) TRY(make_bench_grid(step_deg * AIRY_DEGREE, &scratch, &grid, err));
  ALLOC(&scratch, beams, setup.beams);
  ALLOC(&scratch, frequency_hz, sizes->channels);
  ALLOC(&job->pool, utc_jd, sizes->times);
  for (int64_t i = 0; i < setup.beams; i++)
    beams[i] = step_deg
                   ? grid
                   : (airy_vis_beam){.kind = AIRY_BEAM_AIRY, .diameter_m = 14 - 0.001 * (double)i};
  for (int64_t i = 0; i < sizes->channels; i++)
    frequency_hz[i] =
        low_hz + (high_hz - low_hz) * (double)i / (double)airy_max(sizes->channels - 1, 1);
  for (int64_t i = 0; i < sizes->times; i++) utc_jd[i] = 2460000 + (double)i * 10 / 86400;
  setup.beam = beams;
  setup.frequency_hz = frequency_hz;
  job->times = sizes->times;
  job->utc_jd = utc_jd;
  rc = airy_vis_model_from_setup(&setup, ctx->settings.threads, &ctx->log, &job->pool, &job->model,
                                 err);
done:
  airy_pool_free(&scratch);
  return rc;
}
