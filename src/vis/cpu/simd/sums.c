// Phasors and their products on the CPU. Compiled for each level, with -DREAL=double and float.
//
// Phasors are made in the layout that the product reads, so nothing is packed, and a complex
// product takes three real ones: with P = ac, Q = bd and S = (a + b)(c + d),
// (a + ib)(c + id) = P - Q + i (S - P - Q). docs/performance.md compares this with BLAS.
#include "num/elementary.h"
#include "vis/cpu/kernels.h"

typedef REAL real;
enum {
  BLOCK = AIRY_VIS_BLOCK,
  LANES = AIRY_VECTOR_BYTES / sizeof(real),
  // A kernel keeps ROWS x MOST_STRIPS sums in the 32 or 16 vector registers.
  ROWS = AIRY_VECTOR_BYTES == 64 ? 8
         : LANES >= 4            ? 4
                                 : 2,
  MOST_STRIPS = ROWS == 2 ? 6 : 3
};
typedef AIRY_VECTOR(real) lanes;
typedef AIRY_VECTOR_ALIGNED(double, LANES * sizeof(double), AIRY_VECTOR_BYTES) wide;

// The real part, the imaginary part and their sum, of a strip of slots.
typedef union {
  lanes part[3][BLOCK];
  real at[3][BLOCK][LANES];
} strip;

// The real and the imaginary part of one slot.
typedef union {
  lanes part[2][BLOCK / LANES];
  real at[2][BLOCK];
} slot;

#define SINCOS_TURNS _Generic((real)0, float : airy_sincosf_turns, double : airy_sincos_turns)

// Values too small to matter become zero, as subnormal floats are slow.
AIRY_INLINE real narrow(double value) {
  return (real)(sizeof(real) == sizeof value || fabs(value) > 1e-30 || isnan(value) ? value : 0);
}

static void strip_phasors(const airy_vis_scheme *scheme, double per_wavelength,
                          const airy_vis_block *b, void *operand) {
  strip *out = operand;
  for (int64_t first = 0; first < scheme->slots; first += LANES, out++) {
    double x[3][LANES];
    for (int axis = 0; axis < 3; axis++)
      for (int l = 0; l < LANES; l++)
        x[axis][l] = scheme->position_m[axis][first + l] * per_wavelength;
    for (int i = 0; i < b->count; i++) {
      double east = b->enu[0][i], north = b->enu[1][i], up = b->enu[2][i];
#pragma omp simd
      for (int l = 0; l < LANES; l++) {
        real sine, cosine;
        SINCOS_TURNS(x[0][l] * east + x[1][l] * north + x[2][l] * up, &sine, &cosine);
        out->at[0][i][l] = cosine;
        out->at[1][i][l] = sine;
        out->at[2][i][l] = cosine + sine;
      }
    }
  }
}

static void row_phasors(const airy_vis_scheme *scheme, double per_wavelength,
                        const airy_vis_block *b, void *operand) {
  slot *out = operand;
  int count = airy_vis_padded(b);
  for (int64_t s = 0; s < scheme->slots; s++, out++) {
    double x = scheme->position_m[0][s] * per_wavelength,
           y = scheme->position_m[1][s] * per_wavelength,
           z = scheme->position_m[2][s] * per_wavelength;
#pragma omp simd
    for (int i = 0; i < count; i++)
      SINCOS_TURNS(x * b->enu[0][i] + y * b->enu[1][i] + z * b->enu[2][i], &out->at[1][i],
                   &out->at[0][i]);
  }
}

static void modulate(const airy_vis_scheme *scheme, const airy_vis_matrices *of_beam, int element,
                     int count, const void *phasors, void *operand) {
  const strip *in = phasors;
  strip *out = operand;
  for (int64_t first = 0; first < scheme->slots; first += LANES, in++, out++) {
    for (int part = 0; part < 2; part++) {
      const double *from[LANES];
      for (int l = 0; l < LANES; l++)
        from[l] = of_beam[scheme->beam_of[first + l]].part[2 * element + part];
#pragma omp simd
      for (int i = 0; i < count; i++) {
        AIRY_UNROLL
        for (int l = 0; l < LANES; l++) out->at[part][i][l] = narrow(from[l][i]);
      }
    }
    for (int i = 0; i < count; i++) {
      lanes re = in->part[0][i] * out->part[0][i] + in->part[1][i] * out->part[1][i];
      lanes im = in->part[1][i] * out->part[0][i] - in->part[0][i] * out->part[1][i];
      out->part[0][i] = re;
      out->part[1][i] = im;
      out->part[2][i] = re + im;
    }
  }
}

// Adds left[source][lane] times right[strip][source][lane], summed over sources, to `strips` tiles.
AIRY_INLINE void multiply_strips(const real *left, const lanes *right, const int strips, int count,
                                 wide *tiles) {
  for (int row = 0; row < LANES; row += ROWS) {
    lanes sum[MOST_STRIPS][ROWS];
    AIRY_UNROLL
    for (int s = 0; s < strips; s++) {
      AIRY_UNROLL
      for (int r = 0; r < ROWS; r++) {
        sum[s][r] = (lanes){0};
        __builtin_prefetch(&tiles[s * LANES + row + r], 1);
      }
    }
    for (int i = 0; i < count; i++) {
      AIRY_UNROLL
      for (int r = 0; r < ROWS; r++) {
        AIRY_UNROLL
        for (int s = 0; s < strips; s++)
          sum[s][r] += left[i * LANES + row + r] * right[s * 3 * BLOCK + i];
      }
    }
    AIRY_UNROLL
    for (int s = 0; s < strips; s++) {
      AIRY_UNROLL
      for (int r = 0; r < ROWS; r++)
        tiles[s * LANES + row + r] += __builtin_convertvector(sum[s][r], wide);
    }
  }
}

static void multiply_row(const real *left, const strip *right, int part, int64_t strips, int count,
                         wide *tiles) {
  for (int64_t step; strips; strips -= step, right += step, tiles += step * LANES) {
    // A lone strip has too few sums in flight, so four go as two and two.
    step = strips == 1 ? 1 : strips < MOST_STRIPS || strips == MOST_STRIPS + 1 ? 2 : MOST_STRIPS;
    if (step == MOST_STRIPS)
      multiply_strips(left, right->part[part], MOST_STRIPS, count, tiles);
    else if (step == 2)
      multiply_strips(left, right->part[part], 2, count, tiles);
    else
      multiply_strips(left, right->part[part], 1, count, tiles);
  }
}

static void multiply(const airy_vis_panel *panel, const void *left_operand,
                     const void *right_operand, const double *re, const double *im, int sign,
                     int count, double *sums) {
  const strip *left = (const strip *)left_operand + panel->left;
  const strip *right = (const strip *)right_operand + panel->right;
  wide *tiles = (wide *)sums;
  for (int part = 0; part < 3; part++) {
    // (x + iy)(c - is) has the real part xc + ys and the imaginary part yc - xs.
    real of_cosine[BLOCK], of_sine[BLOCK];
    double takes_real = part != 1, takes_imaginary = part != 0;
    for (int i = 0; i < count; i++) {
      of_cosine[i] = narrow(takes_real * re[i] + takes_imaginary * sign * im[i]);
      of_sine[i] = narrow(takes_real * sign * im[i] - takes_imaginary * re[i]);
    }
    for (int64_t row = 0; row < panel->lefts; row++) {
      lanes weighted[BLOCK];
      for (int i = 0; i < count; i++)
        weighted[i] = of_cosine[i] * left[row].part[0][i] + of_sine[i] * left[row].part[1][i];
      int64_t skipped = panel->triangle ? row : 0, strips = panel->rights - skipped;
      multiply_row((const real *)weighted, right + skipped, part, strips, count, tiles);
      tiles += strips * LANES;
    }
  }
}

static void combine(double *sums, int64_t stride) {
#pragma omp simd
  for (int64_t i = 0; i < stride; i++) {
    double p = sums[i], q = sums[stride + i];
    sums[i] = p - q;
    sums[stride + i] = sums[2 * stride + i] - p - q;
  }
}

#ifndef __clang__ // GCC 14 takes a vector that is set lane by lane for an unset one
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// Folds halves together, `re` in the even lanes and `im` in the odd ones.
AIRY_INLINE void sum_lanes(lanes re, lanes im, real total[2]) {
  lanes sum = {0}, other = {0};
  AIRY_UNROLL
  for (int l = 0; l < LANES; l++) {
    sum[l] = l % 2 ? im[l] : re[l];
    other[l] = l % 2 ? im[l - 1] : re[l + 1];
  }
  sum += other;
  AIRY_UNROLL
  for (int half = LANES / 2; half > 1; half /= 2) {
    AIRY_UNROLL
    for (int l = 0; l < LANES; l++) other[l] = sum[l ^ half];
    sum += other;
  }
  total[0] = sum[0];
  total[1] = sum[1];
}

// total[row] is the row's weights times conj(one) two, summed over sources.
AIRY_INLINE void dot(const slot *one, const slot *two, const lanes (*weights)[BLOCK / LANES],
                     const int rows, int vectors, real (*total)[2]) {
  lanes re[AIRY_VIS_MOST_ROWS], im[AIRY_VIS_MOST_ROWS];
  AIRY_UNROLL
  for (int r = 0; r < rows; r++) re[r] = im[r] = (lanes){0};
  for (int i = 0; i < vectors; i++) {
    lanes cosine = one->part[0][i] * two->part[0][i] + one->part[1][i] * two->part[1][i];
    lanes sine = one->part[0][i] * two->part[1][i] - one->part[1][i] * two->part[0][i];
    AIRY_UNROLL
    for (int r = 0; r < rows; r++) {
      re[r] += weights[r][i] * cosine;
      im[r] += weights[r][i] * sine;
    }
  }
  AIRY_UNROLL
  for (int r = 0; r < rows; r++) sum_lanes(re[r], im[r], total[r]);
}

static void dots(const airy_vis_group *group, const int32_t (*term)[2], const void *phasors,
                 const airy_vis_row *rows, int count, double *sums) {
  const airy_vis_fields *f = &group->fields;
  const slot *slots = phasors;
  lanes weights[AIRY_VIS_MOST_ROWS][BLOCK / LANES];
  for (int r = 0; r < f->rows; r++)
    for (int i = 0; i < count; i++) ((real *)weights[r])[i] = narrow(rows[r][i]);
  for (int64_t t = 0; t < group->terms; t++) {
    const slot *one = &slots[term[t][0]], *two = &slots[term[t][1]];
    real total[AIRY_VIS_MOST_ROWS][2];
    for (int r = 0; r < f->rows; r += 4) {
      const lanes(*w)[BLOCK / LANES] = (const lanes(*)[BLOCK / LANES]) weights + r;
      switch (f->rows - r) {
        case 1: dot(one, two, w, 1, count / LANES, total + r); break;
        case 2: dot(one, two, w, 2, count / LANES, total + r); break;
        case 3: dot(one, two, w, 3, count / LANES, total + r); break;
        default: dot(one, two, w, 4, count / LANES, total + r);
      }
    }
    for (int i = 0; i < f->fields; i++, sums += 2) {
      const real *re = total[f->field[i].re], *im = total[f->field[i].im];
      sums[0] += (double)re[0] - f->field[i].sign * (double)im[1];
      sums[1] += (double)re[1] + f->field[i].sign * (double)im[0];
    }
  }
}

const airy_vis_sum_kernels AIRY_AT_LEVEL(AIRY_JOIN(airy_vis_sums, REAL)) = {
    .lanes = LANES,
    .strip_phasors = strip_phasors,
    .row_phasors = row_phasors,
    .modulate = modulate,
    .multiply = multiply,
    .dots = dots,
    .combine = combine};
