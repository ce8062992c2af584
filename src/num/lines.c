#include "num/lines.h"

#include <math.h>

#include "core/base.h"

// The work for a point in a pass of each radix, which is mostly its load and store.
static const double pass_cost[AIRY_WIDEST_RADIX + 1] = {
    [2] = 1,    [3] = 1.05, [4] = 1.1,   [5] = 1.3, [6] = 1.3,
    [8] = 1.45, [9] = 1.6,  [10] = 1.65, [12] = 1.7};

typedef struct {
  int64_t least;
  airy_lines_plan trial, best;
  double best_cost;
} search;

// Radices never grow from pass to pass.
static void extend(search *s, int64_t length, double cost, int widest) {
  if (length >= s->least) {
    s->trial.length = length;
    cost = (cost + 2) * (double)length; // a convolution's other steps
    if (cost < s->best_cost) {
      s->best = s->trial;
      s->best_cost = cost;
    }
    return;
  }
  if ((cost + 3) * (double)s->least >= s->best_cost) return;
  for (int radix = widest; radix >= 2; radix--) {
    if (!pass_cost[radix]) continue;
    s->trial.radix[s->trial.passes++] = radix;
    extend(s, length * radix, cost + pass_cost[radix], radix);
    s->trial.passes--;
  }
}

airy_lines_plan airy_lines_plan_for(int64_t least, int widest_radix) {
  search s = {least, .best_cost = INFINITY};
  extend(&s, 1, 0, widest_radix);
  return s.best;
}

int64_t airy_lines_frequency(const airy_lines_plan *plan, int64_t place) {
  int64_t frequency = 0;
  for (int pass = plan->passes - 1; pass >= 0; place /= plan->radix[pass--])
    frequency = frequency * plan->radix[pass] + place % plan->radix[pass];
  return frequency;
}

void airy_lines_roots(airy_precision precision, int64_t count, double turns, void *roots) {
  for (int64_t j = 0; j < count; j++) {
    double angle = 2 * AIRY_PI * turns * (double)j, root[] = {cos(angle), sin(angle)};
    for (int part = 0; part < 2; part++)
      if (precision == AIRY_SINGLE)
        ((float *)roots)[2 * j + part] = (float)root[part];
      else
        ((double *)roots)[2 * j + part] = root[part];
  }
}
