// The vectorial PSF of a freely turning dipole behind a coverslip (Aguet 2009), and the confocal
// PSF that is made of two such. docs/deconvolve.md gives the integrals.
#include <complex.h>
#include <math.h>
#include <omp.h>
#include <string.h>

#include "deconvolve/psf_profiles.h"

enum { ORDERS = 3, MOST_CANDIDATES = 20000 };

// Of the table, in radians of k NA R. A cubic through such samples is within 1e-4 of the peak.
static const double radial_step = 0.15;

// The planes z = (first + i) step_um.
typedef struct {
  double first, step_um;
  int64_t count;
} planes;

// A ray's sine, its phases without and for each um of defocus, and its weight in each integral.
typedef struct {
  double sine, rate;
  double complex weights[ORDERS];
} ray;

static double sample_index(const airy_psf_source *source) {
  return source->sample_index ? source->sample_index : source->immersion_index;
}

static ray trace(const airy_psf_source *source, double k, double angle, double weight) {
  double ni = source->immersion_index, ns = sample_index(source), depth_um = fabs(source->depth_um);
  double c = cos(angle), sine = ni * sin(angle) / ns;
  double complex cosine = sine < 1 ? sqrt(1 - sine * sine) : I * sqrt(sine * sine - 1);
  double complex ts = 2 * ni * c / (ni * c + ns * cosine), tp = 2 * ni * c / (ns * c + ni * cosine);
  double complex common =
      weight * sqrt(c) * sin(angle) * cexp(I * k * depth_um * (ns * cosine - ni * ni / ns * c));
  return (ray){.sine = sin(angle),
               .rate = -k * ni * c,
               .weights = {common * (ts + tp * cosine), common * M_SQRT2 * tp * sine,
                           common * (ts - tp * cosine)}};
}

// The rays crowd by a square towards the critical angle, which takes the root's kink out.
static int trace_rays(const airy_psf_source *source, double k, double phase, airy_pool *pool,
                      ray **rays, int *count, airy_err *err) {
  int rc;
  double ni = source->immersion_index, widest = asin(source->aperture / ni), *at, *weight;
  double critical = asin(fmin(sample_index(source), source->aperture) / ni);
  NEED(phase < AIRY_PSF_MOST_PHASE, AIRY_EINPUT,
       "the PSF would span thousands of wavelengths; check the voxel's size, --lambda and --depth, "
       "or lower --size and --nslice");
  int points = (int)(phase / 2.5) + 32;
  ALLOC(pool, at, points);
  ALLOC(pool, weight, points);
  ALLOC(pool, *rays, INT64_C(2) * points);
  airy_psf_find_points(points, at, weight);
  *count = 0;
  for (int side = 0; side < (critical < widest ? 2 : 1); side++) {
    double span = side ? widest - critical : -critical;
    for (int i = 0; i < points; i++)
      (*rays)[(*count)++] =
          trace(source, k, critical + span * at[i] * at[i], 2 * fabs(span) * at[i] * weight[i]);
  }
done:
  return rc;
}

static int make_profiles(double step_um, double reach_um, int64_t count, airy_pool *pool,
                         airy_psf_profiles *p, airy_err *err) {
  int rc;
  *p = (airy_psf_profiles){
      .step_um = step_um, .radii = (int64_t)fmin(reach_um / step_um, 1e9) + 4, .planes = count};
  NEED((double)p->radii * radial_step < AIRY_PSF_MOST_PHASE, AIRY_EINPUT,
       "the PSF would span thousands of wavelengths; check the voxel's size, or lower --size");
  ALLOC(pool, p->values, airy_times(p->radii, count));
done:
  return rc;
}

// `terms` is [ray][order][z][re, im], and `field` has room for one ray's.
static void sum_rays(const ray *rays, int count, const double *terms, double radial_rate,
                     int64_t length, double *restrict field, double *intensity) {
  memset(field, 0, 2 * length * ORDERS * sizeof *field);
  for (int q = 0; q < count; q++) {
    double x = radial_rate * rays[q].sine, bessel[] = {j0(x), j1(x), 0};
    bessel[2] = fabs(x) > 1e-3 ? 2 * bessel[1] / x - bessel[0] : x * x / 8;
    for (int64_t n = 0; n < ORDERS; n++, terms += 2 * length)
      for (int64_t i = 0; i < 2 * length; i++) field[2 * length * n + i] += bessel[n] * terms[i];
  }
  for (int64_t i = 0; i < ORDERS * length; i++)
    intensity[i % length] += field[2 * i] * field[2 * i] + field[2 * i + 1] * field[2 * i + 1];
}

static int tabulate(const airy_psf_source *source, double wavelength_nm, planes z, double reach_um,
                    int threads, airy_pool *pool, airy_psf_profiles *p, airy_err *err) {
  int rc, count;
  airy_pool scratch = {0};
  const double k = 2e3 * AIRY_PI / wavelength_nm, ni = source->immersion_index,
               ns = sample_index(source);
  const double farthest_um = fmax(fabs(z.first), fabs(z.first + (double)z.count)) * fabs(z.step_um);
  const double droop = 1 - cos(asin(source->aperture / ni));
  const int64_t each = 2 * z.count * ORDERS;
  double *terms, *fields;
  ray *rays;
  double path_um = source->aperture * reach_um + ni * droop * farthest_um +
                   fabs(source->depth_um) * (ns + ni * ni / ns * droop);
  TRY(trace_rays(source, k, k * path_um, &scratch, &rays, &count, err));
  TRY(make_profiles(radial_step / (k * source->aperture), reach_um, z.count, pool, p, err));
  ALLOC(&scratch, terms, airy_times(count, each));
  ALLOC(&scratch, fields, (each + 8) * threads);
  for (int q = 0; q < count; q++)
    for (int64_t i = 0; i < z.count; i++) {
      double angle = rays[q].rate * ((z.first + (double)i) * z.step_um);
      double complex turn = cos(angle) + I * sin(angle);
      for (int64_t n = 0; n < ORDERS; n++) {
        double complex term = rays[q].weights[n] * turn;
        memcpy(terms + q * each + 2 * (n * z.count + i), &term, sizeof term);
      }
    }
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
  for (int64_t r = 0; r < p->radii; r++)
    sum_rays(rays, count, terms, k * ni * p->step_um * (double)(r - 1), z.count,
             fields + (each + 8) * omp_get_thread_num(), p->values + r * z.count);
done:
  airy_pool_free(&scratch);
  return rc;
}

// Multiplies each profile by the mean of the emission over the pinhole around its radius.
static int detect(const airy_psf_profiles *p, const airy_psf_profiles *emission, double pinhole_um,
                  int threads, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const int points = (int)(pinhole_um / emission->step_um * radial_step) + 8;
  double *at, *weight, *sums;
  ALLOC(&pool, at, points);
  ALLOC(&pool, weight, points);
  ALLOC(&pool, sums, (p->planes + 8) * threads);
  airy_psf_find_points(points, at, weight);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
  for (int64_t r = 0; r < p->radii; r++) {
    double *sum = sums + (p->planes + 8) * omp_get_thread_num(),
           centre_um = (double)(r - 1) * p->step_um;
    memset(sum, 0, p->planes * sizeof *sum);
    for (int ring = 0; ring < points; ring++)
      for (int i = 0; i < 2 * points; i++) { // around half of the ring, as the other is its mirror
        double angle = AIRY_PI * (i + 0.5) / (2 * points), radius_um = pinhole_um * at[ring];
        airy_psf_add_profile(emission,
                             hypot(centre_um + radius_um * cos(angle), radius_um * sin(angle)),
                             weight[ring] * at[ring] / points, sum);
      }
    for (int64_t z = 0; z < p->planes; z++) p->values[r * p->planes + z] *= sum[z];
  }
done:
  airy_pool_free(&pool);
  return rc;
}

static int find_profiles(const airy_psf_source *source, planes z, double reach_um, int threads,
                         airy_pool *pool, airy_psf_profiles *p, airy_err *err) {
  int rc;
  airy_psf_profiles emission;
  if (source->kind != AIRY_PSF_CONFOCAL)
    return tabulate(source, source->wavelength_nm, z, reach_um, threads, pool, p, err);
  double pinhole_um =
      0.61e-3 * (source->pinhole ? source->pinhole : 1) * source->wavelength_nm / source->aperture;
  TRY(tabulate(source, source->excitation_nm, z, reach_um, threads, pool, p, err));
  TRY(tabulate(source, source->wavelength_nm, z, (double)p->radii * p->step_um + pinhole_um,
               threads, pool, &emission, err));
  rc = detect(p, &emission, pinhole_um, threads, err);
done:
  return rc;
}

// The brightest multiple of the step within the depth, as a number of steps.
static int find_focus(const airy_psf_source *source, double step_um, int threads, double *focus,
                      airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_psf_profiles axis;
  double most = floor(fabs(source->depth_um / step_um) + 1e-9);
  int64_t best = 0;
  NEED(most < MOST_CANDIDATES, AIRY_EINPUT, "depth is %g um, which is over %d planes",
       source->depth_um, MOST_CANDIDATES);
  planes z = {.first = -most, .step_um = step_um, .count = 2 * (int64_t)most + 1};
  TRY(find_profiles(source, z, 0, threads, &pool, &axis, err));
  for (int64_t i = 1; i < z.count; i++)
    if (axis.values[z.count + i] > axis.values[z.count + best]) best = i;
  *focus = z.first + (double)best;
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_psf_draw_vectorial(const airy_psf_source *source, const airy_form *image, int threads,
                            const airy_psf_drawing *d, airy_err *err) {
  static const double fine_step_um = 0.05; // for a lone plane that has no step
  int rc;
  airy_pool pool = {0};
  airy_psf_profiles p;
  double focus, step_um = image->known[AXIS_Z] ? image->voxel_um[AXIS_Z] : fine_step_um;
  NEED(sample_index(source) >= 1 && sample_index(source) <= 10 && isfinite(source->depth_um),
       AIRY_EINPUT, "ns is %g and depth is %g, expected an index from 1 to 10 and a length in um",
       source->sample_index, source->depth_um);
  NEED(source->kind != AIRY_PSF_CONFOCAL ||
           (source->excitation_nm >= 10 && source->excitation_nm <= 1e5),
       AIRY_EINPUT, "excitation is %g, expected a wavelength in nm, such as 488",
       source->excitation_nm);
  NEED(source->pinhole >= 0 && source->pinhole <= AIRY_WIDEST_PINHOLE, AIRY_EINPUT,
       "pinhole is %g, expected up to %d Airy units", source->pinhole, AIRY_WIDEST_PINHOLE);
  if (source->depth_um < 0) step_um = -step_um;
  TRY(find_focus(source, step_um, threads, &focus, err));
  planes z = {.first = focus - (double)d->radius[AXIS_Z],
              .step_um = step_um,
              .count = 2 * d->radius[AXIS_Z] + 1};
  TRY(find_profiles(source, z, airy_psf_corner_um(d, image->voxel_um), threads, &pool, &p, err));
  rc = airy_psf_average_pixels(&p, image->voxel_um, threads, d, err);
done:
  airy_pool_free(&pool);
  return rc;
}
