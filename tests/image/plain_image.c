#include "plain_image.h"

#include "check.h"

static int index_of(const int *n, const int *p) {
  int index = 0;
  for (int a = 0; a < 3; a++) index = index * n[a] + (int)airy_clamp(p[a], 0, n[a] - 1);
  return index;
}

static bool is_inside(const int *n, const int *p) {
  return p[0] >= 0 && p[0] < n[0] && p[1] >= 0 && p[1] < n[1] && p[2] >= 0 && p[2] < n[2];
}
static int ascending(const void *a, const void *b) {
  return AIRY_ORDER(*(const double *)a, *(const double *)b);
}

static double pool(plain_method method, double *values, int count) {
  double result = values[0];
  if (method == PLAIN_MEDIAN) qsort(values, count, sizeof *values, ascending);
  for (int i = 1; i < count; i++)
    result = method == PLAIN_MIN   ? fmin(result, values[i])
             : method == PLAIN_MAX ? fmax(result, values[i])
                                   : result + values[i];
  return method == PLAIN_MEDIAN ? values[count / 2]
         : method == PLAIN_MEAN ? result / count
                                : result;
}

void plain_rank(const plain_volume *a, plain_method method, const int *radius, bool sphere,
                plain_volume *out) {
  static double values[PLAIN_MOST_VOXELS];
  int side[3], r[3];
  for (int k = 0; k < 3; k++) {
    r[k] = a->n[k] > 1 ? radius[k] : 0;
    side[k] = 2 * r[k] + 1;
    out->n[k] = a->n[k];
  }
  EACH_VOXEL(a->n, p, i) {
    int count = 0;
    EACH_VOXEL(side, q, j) {
      double reach = 0;
      for (int k = 0; k < 3; k++) {
        q[k] -= r[k];
        reach += r[k] ? (double)(q[k] * q[k]) / (r[k] * r[k]) : 0;
        q[k] += p[k];
      }
      if (!sphere || reach < 1 + 1e-9) values[count++] = a->at[index_of(a->n, q)];
    }
    out->at[i] = pool(method, values, count);
  }
}

void plain_convolve(const plain_volume *a, const plain_volume *kernel, plain_volume *out) {
  memcpy(out->n, a->n, sizeof a->n);
  EACH_VOXEL(a->n, p, i) {
    out->at[i] = 0;
    EACH_VOXEL(kernel->n, q, j) {
      for (int k = 0; k < 3; k++) q[k] = p[k] + kernel->n[k] / 2 - q[k];
      out->at[i] += kernel->at[j] * a->at[index_of(a->n, q)];
    }
  }
}

static void convolve_along(int axis, const double *weights, int count, plain_volume *a) {
  static plain_volume kernel, copy;
  if (a->n[axis] == 1) return;
  for (int k = 0; k < 3; k++) kernel.n[k] = k == axis ? count : 1;
  memcpy(kernel.at, weights, count * sizeof *weights);
  copy = *a;
  plain_convolve(&copy, &kernel, a);
}

void plain_gaussian(const plain_volume *a, const double *sigma, plain_volume *out) {
  *out = *a;
  for (int k = 0; k < 3; k++) {
    double weights[99] = {0}, sum = 0;
    int radius = (int)floor(4 * sigma[k] + 0.5);
    for (int d = -radius; d <= radius; d++)
      sum += weights[radius + d] = d ? exp(-d * d / (2 * sigma[k] * sigma[k])) : 1;
    for (int j = 0; j <= 2 * radius; j++) weights[j] /= sum;
    convolve_along(k, weights, 2 * radius + 1, out);
  }
}

void plain_derivatives(const plain_volume *a, bool sobel, plain_volume *out) {
  static plain_volume term;
  *out = (plain_volume){{a->n[0], a->n[1], a->n[2]}};
  for (int axis = 0; axis < 3; axis++) {
    term = *a;
    convolve_along(axis, sobel ? (double[]){-1, 0, 1} : (double[]){1, -2, 1}, 3, &term);
    for (int k = 0; sobel && k < 3; k++)
      if (k != axis) convolve_along(k, (double[]){1, 2, 1}, 3, &term);
    EACH_VOXEL(a->n, p, i) {
      if (a->n[axis] > 1)
        out->at[i] = sobel ? hypot(out->at[i], term.at[i]) : out->at[i] + term.at[i];
    }
  }
}

void plain_blocks(const plain_volume *a, plain_method method, const int *side, plain_volume *out) {
  static double values[PLAIN_MOST_VOXELS];
  for (int k = 0; k < 3; k++) out->n[k] = a->n[k] / side[k];
  EACH_VOXEL(out->n, p, i) {
    EACH_VOXEL(side, q, j) {
      for (int k = 0; k < 3; k++) q[k] += p[k] * side[k];
      values[j] = a->at[index_of(a->n, q)];
    }
    out->at[i] = pool(method, values, side[0] * side[1] * side[2]);
  }
}

void plain_affine(const plain_volume *a, double m[3][4], bool linear, bool zero_outside,
                  plain_volume *out) {
  static const int corners[] = {2, 2, 2};
  EACH_VOXEL(out->n, p, i) {
    out->at[i] = 0;
    EACH_VOXEL(corners, q, j) {
      double share = 1;
      for (int k = 0; k < 3; k++) {
        double place = m[k][0] * p[0] + m[k][1] * p[1] + m[k][2] * p[2] + m[k][3];
        if (!linear) place = floor(place + 0.5);
        q[k] += (int)floor(place);
        share *= 1 - fabs(place - q[k]);
      }
      if (!zero_outside || is_inside(a->n, q)) out->at[i] += share * a->at[index_of(a->n, q)];
    }
  }
}

void plain_distance(const plain_volume *a, const double *voxel, plain_volume *out) {
  *out = *a;
  EACH_VOXEL(a->n, p, i) out->at[i] = a->at[i] != 0 ? INFINITY : 0;
  EACH_VOXEL(a->n, q, j) {
    if (a->at[j] != 0) continue;
    EACH_VOXEL(a->n, p, i) {
      double square = 0;
      for (int k = 0; k < 3; k++) square += (p[k] - q[k]) * voxel[k] * (p[k] - q[k]) * voxel[k];
      out->at[i] = fmin(out->at[i], sqrt(square));
    }
  }
}

// Lists the voxels joined to one, and clears them.
static int flood(plain_volume *a, int start, bool diagonals, int *found) {
  static const int around[] = {3, 3, 3};
  int count = 1;
  a->at[found[0] = start] = 0;
  for (int done = 0; done < count; done++) {
    const int p[] = {found[done] / a->n[2] / a->n[1], found[done] / a->n[2] % a->n[1],
                     found[done] % a->n[2]};
    EACH_VOXEL(around, q, j) {
      int steps = 0;
      for (int k = 0; k < 3; k++) {
        steps += q[k] != 1;
        q[k] += p[k] - 1;
      }
      if ((diagonals || steps == 1) && is_inside(a->n, q) && a->at[index_of(a->n, q)] != 0)
        a->at[found[count++] = index_of(a->n, q)] = 0;
    }
  }
  return count;
}

void plain_label(const plain_volume *a, bool diagonals, int least, plain_volume *out) {
  static plain_volume left;
  static int found[PLAIN_MOST_VOXELS];
  int labels = 0;
  left = *a;
  *out = (plain_volume){{a->n[0], a->n[1], a->n[2]}};
  EACH_VOXEL(a->n, p, i) {
    int count = left.at[i] != 0 ? flood(&left, i, diagonals, found) : 0;
    labels += count && count >= least;
    for (int j = 0; count >= least && j < count; j++) out->at[found[j]] = labels;
  }
}

void plain_fill_holes(const plain_volume *a, plain_volume *out) {
  static plain_volume zeros;
  static int found[PLAIN_MOST_VOXELS];
  zeros = *out = *a;
  EACH_VOXEL(a->n, p, i) zeros.at[i] = a->at[i] == 0;
  EACH_VOXEL(a->n, p, i) {
    for (int k = 0; k < 3; k++)
      if (a->n[k] > 1 && (p[k] == 0 || p[k] == a->n[k] - 1) && zeros.at[i] != 0)
        flood(&zeros, i, false, found);
  }
  EACH_VOXEL(a->n, p, i) out->at[i] = a->at[i] != 0 || zeros.at[i] != 0;
}

double plain_level(const plain_volume *a, bool integers, bool triangle) {
  static double counts[1 << 20];
  double low = INFINITY, high = -INFINITY, all = 0, all_sum = 0, best = -INFINITY, below = 0,
         below_sum = 0;
  EACH_VOXEL(a->n, p, i) {
    low = fmin(low, a->at[i]);
    high = fmax(high, a->at[i]);
  }
  if (low == high) return low;
  int bins = integers ? (int)(high - low) + 1 : 256, peak = 0, chosen = 0;
  memset(counts, 0, bins * sizeof *counts);
  EACH_VOXEL(a->n, p, i)
  counts[(int)fmin(integers ? a->at[i] - low : (a->at[i] - low) / (high - low) * 256, bins - 1)]++;
  for (int b = 0; b < bins; b++) {
    all += counts[b];
    all_sum += b * counts[b];
    peak = counts[b] > counts[peak] ? b : peak;
  }
  bool from_low = peak >= bins - 1 - peak;
  int steps = !triangle ? bins - 1 : from_low ? peak : bins - 1 - peak;
  for (int j = 0; j < steps; j++) {
    int b = !triangle || from_low ? j : bins - 1 - j;
    below += counts[b];
    below_sum += b * counts[b];
    double gap = below_sum / below - (all_sum - below_sum) / (all - below);
    double score =
        triangle ? j * counts[peak] - steps * counts[b] : below * (all - below) * gap * gap;
    if (score > best) {
      best = score;
      chosen = b;
    }
  }
  return low + (integers ? chosen : (chosen + 0.5) * (high - low) / 256);
}
