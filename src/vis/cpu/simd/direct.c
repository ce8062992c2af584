// The direct sum on the CPU, always in double precision. Compiled once for each level.
//
// Smearing and a Gaussian's envelope do not factor by antenna, so each baseline is a dot product,
// with sources in the lanes. But each is a function of the difference between two antennas' own
// values, and a sinc's sine follows from theirs. So no baseline takes a sine.
#include "num/elementary.h"
#include "vis/cpu/kernels.h"

// Last, as its formulas call the elementary functions.
#include "gpu/kernels/vis/beams.h"

typedef AIRY_VECTOR(double) lanes;
enum { LANES = AIRY_VECTOR_BYTES / sizeof(double), VECTORS = AIRY_VIS_BLOCK / LANES };
typedef lanes vector_row[VECTORS];

AIRY_INLINE airy_vis_xyz load_xyz(const airy_vis_row *rows, int i) {
  return airy_vis_xyz_of(rows[0][i], rows[1][i], rows[2][i]);
}

AIRY_INLINE void store_xyz(airy_vis_row *rows, int i, airy_vis_xyz v) {
  rows[0][i] = v.x;
  rows[1][i] = v.y;
  rows[2][i] = v.z;
}

static void project(airy_vis_xyz x, const airy_vis_row *vectors, int count, double *values) {
  INDEPENDENT
  for (int i = 0; i < count; i++) values[i] = airy_vis_dot(x, load_xyz(vectors, i));
}

// `angle` gets the rows of an airy_vis_angle.
static void find_angles(airy_vis_xyz x, const airy_vis_row *vectors, int count,
                        airy_vis_row *angle) {
  project(x, vectors, count, angle[0]);
#pragma omp simd
  for (int i = 0; i < count; i++) {
    airy_sincos_turns(angle[0][i], &angle[1][i], &angle[2][i]);
    angle[0][i] *= AIRY_VIS_TURN;
  }
}

static void find_ends(const airy_vis_direct_sample *sample, const airy_vis_scheme *scheme,
                      const airy_vis_block *b, airy_vis_end *ends) {
  const airy_vis_smear smear = sample->smear;
  int count = airy_vis_padded(b);
  _Alignas(64) airy_vis_row band[3], time[3], major[3], minor[3], turns;
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    store_xyz(band, i, airy_vis_band_vector(smear, load_xyz(b->enu, i)));
    store_xyz(time, i, airy_vis_time_vector(smear, load_xyz(b->enu, i)));
  }
  if (sample->sky->shapes)
    for (int i = 0; i < count; i++) {
      airy_vis_ellipse ellipse =
          airy_vis_ellipse_of(sample->epoch, sample->sky->shapes + b->source[i],
                              sample->sky->sources, smear.per_wavelength, load_xyz(b->enu, i));
      store_xyz(major, i, ellipse.major);
      store_xyz(minor, i, ellipse.minor);
    }
  for (int64_t slot = 0; slot < scheme->slots; slot++) {
    double *const *at = scheme->position_m;
    airy_vis_xyz x = airy_vis_xyz_of(at[0][slot], at[1][slot], at[2][slot]);
    airy_vis_end *end = &ends[slot];
    project(airy_vis_scaled(smear.per_wavelength, x), b->enu, count, turns);
#pragma omp simd
    for (int i = 0; i < count; i++) airy_sincos_turns(turns[i], &end->sine[i], &end->cosine[i]);
    if (sample->smeared) {
      find_angles(x, (const airy_vis_row *)band, count, end->band);
      find_angles(x, (const airy_vis_row *)time, count, end->time);
    }
    if (sample->sky->shapes) {
      project(x, (const airy_vis_row *)major, count, end->major);
      project(x, (const airy_vis_row *)minor, count, end->minor);
    }
  }
}

static void fold_beam(const airy_vis_end *end, const airy_vis_matrices *jones, int count,
                      airy_vis_matrices *folded) {
  for (int part = 0; part < AIRY_VIS_JONES; part += 2) {
    const double *re = jones->part[part], *im = jones->part[part + 1];
    INDEPENDENT
    for (int i = 0; i < count; i++) {
      folded->part[part][i] = re[i] * end->cosine[i] + im[i] * end->sine[i];
      folded->part[part + 1][i] = im[i] * end->cosine[i] - re[i] * end->sine[i];
    }
  }
}

AIRY_INLINE airy_vis_angle load_angle(const airy_vis_row *rows, int i) {
  return (airy_vis_angle){.rad = rows[0][i], .sine = rows[1][i], .cosine = rows[2][i]};
}

AIRY_INLINE void weigh_as(const airy_vis_end *one, const airy_vis_end *two, const bool smeared,
                          const bool gaussian, int count, double *restrict weights) {
  count &= -AIRY_VIS_PAD; // which it is a multiple of, so that the loop has no remainder
  INDEPENDENT
  for (int i = 0; i < count; i++) {
    double weight = 1;
    if (smeared) {
      airy_vis_fraction band = airy_vis_sinc(load_angle(one->band, i), load_angle(two->band, i));
      airy_vis_fraction time = airy_vis_sinc(load_angle(one->time, i), load_angle(two->time, i));
      weight = band.above * time.above / (band.below * time.below);
    }
    if (gaussian) {
      double major = two->major[i] - one->major[i], minor = two->minor[i] - one->minor[i];
      weight *= airy_vis_decay(major * major + minor * minor);
    }
    weights[i] = weight;
  }
}

static void weigh(const airy_vis_direct_sample *sample, const airy_vis_end *one,
                  const airy_vis_end *two, int count, double *weights) {
  if (sample->smeared && sample->sky->shapes)
    weigh_as(one, two, true, true, count, weights);
  else if (sample->smeared)
    weigh_as(one, two, true, false, count, weights);
  else if (sample->sky->shapes)
    weigh_as(one, two, false, true, count, weights);
  else
    weigh_as(one, two, false, false, count, weights);
}

AIRY_INLINE double total_of(lanes v) {
  double part[LANES];
  memcpy(part, &v, sizeof part);
  AIRY_UNROLL
  for (int half = LANES / 2; half; half /= 2) {
    AIRY_UNROLL
    for (int l = 0; l < half; l++) part[l] += part[l + half];
  }
  return part[0];
}

// total[row] is the row times the weights times conj(one) two, summed over sources.
AIRY_INLINE void dot(const airy_vis_end *one, const airy_vis_end *two, const lanes *weights,
                     const vector_row *rows, const int count, int vectors, double (*total)[2]) {
  const lanes *cos_one = (const lanes *)one->cosine, *sin_one = (const lanes *)one->sine;
  const lanes *cos_two = (const lanes *)two->cosine, *sin_two = (const lanes *)two->sine;
  lanes re[4] = {0}, im[4] = {0};
  for (int i = 0; i < vectors; i++) {
    lanes cosine = weights[i] * (cos_one[i] * cos_two[i] + sin_one[i] * sin_two[i]);
    lanes sine = weights[i] * (cos_one[i] * sin_two[i] - sin_one[i] * cos_two[i]);
    AIRY_UNROLL
    for (int r = 0; r < count; r++) {
      re[r] += rows[r][i] * cosine;
      im[r] += rows[r][i] * sine;
    }
  }
  AIRY_UNROLL
  for (int r = 0; r < count; r++) {
    total[r][0] = total_of(re[r]);
    total[r][1] = total_of(im[r]);
  }
}

static void add_by_fields(const airy_vis_direct_sample *sample, const airy_vis_group *group,
                          const int32_t (*term)[2], const airy_vis_end *ends,
                          const airy_vis_row *rows, int count, double *sums) {
  const airy_vis_fields *f = &group->fields;
  vector_row weights;
  for (int64_t t = 0; t < group->terms; t++) {
    const airy_vis_end *one = &ends[term[t][0]], *two = &ends[term[t][1]];
    double total[AIRY_VIS_MOST_ROWS][2];
    weigh(sample, one, two, count, (double *)weights);
    for (int r = 0; r < f->rows; r += 4) {
      const vector_row *own = (const vector_row *)rows + r;
      switch (f->rows - r) {
        case 1: dot(one, two, weights, own, 1, count / LANES, total + r); break;
        case 2: dot(one, two, weights, own, 2, count / LANES, total + r); break;
        case 3: dot(one, two, weights, own, 3, count / LANES, total + r); break;
        default: dot(one, two, weights, own, 4, count / LANES, total + r);
      }
    }
    for (int i = 0; i < f->fields; i++, sums += 2) {
      const double *re = total[f->field[i].re], *im = total[f->field[i].im];
      sums[0] += re[0] - f->field[i].sign * im[1];
      sums[1] += re[1] + f->field[i].sign * im[0];
    }
  }
}

// total[product] is the weights times m k^H, summed over sources.
static void multiply_matrices(const vector_row *m, const vector_row *k, const lanes *weights,
                              int vectors, double (*total)[2]) {
  lanes re[4] = {0}, im[4] = {0};
  for (int i = 0; i < vectors; i++) {
    AIRY_UNROLL
    for (int axis = 0; axis < 4; axis += 2) {
      AIRY_UNROLL
      for (int product = 0; product < 4; product++) {
        int left = product / 2 * 4 + axis, right = product % 2 * 4 + axis;
        lanes m_re = weights[i] * m[left][i], m_im = weights[i] * m[left + 1][i];
        re[product] = re[product] + m_re * k[right][i] + m_im * k[right + 1][i];
        im[product] = im[product] + m_im * k[right][i] - m_re * k[right + 1][i];
      }
    }
  }
  AIRY_UNROLL
  for (int product = 0; product < 4; product++) {
    total[product][0] = total_of(re[product]);
    total[product][1] = total_of(im[product]);
  }
}

static void add_by_matrices(const airy_vis_direct_sample *sample, const airy_vis_scheme *scheme,
                            const airy_vis_end *ends, const airy_vis_matrices *weighted,
                            const airy_vis_matrices *plain, int count, double *sums) {
  const airy_vis_fields *f = &scheme->group->fields;
  vector_row weights;
  for (int64_t t = 0; t < scheme->terms; t++) {
    int32_t one = scheme->term[t][0], two = scheme->term[t][1];
    double total[4][2];
    weigh(sample, &ends[one], &ends[two], count, (double *)weights);
    multiply_matrices((const vector_row *)weighted[one].part, (const vector_row *)plain[two].part,
                      weights, count / LANES, total);
    for (int i = 0; i < f->fields; i++, sums += 2) {
      sums[0] += total[f->field[i].product][0];
      sums[1] += total[f->field[i].product][1];
    }
  }
}

const airy_vis_direct_kernels AIRY_AT_LEVEL(airy_vis_direct) = {.find_ends = find_ends,
                                                                .fold_beam = fold_beam,
                                                                .add_by_fields = add_by_fields,
                                                                .add_by_matrices = add_by_matrices};
