#include "integrate/validity.h"

#include <float.h>
#include <math.h>

enum { DECTRIS_MARKS = 3 }; // -3 to -1, or what those become in an unsigned type

static bool is_float32(airy_element type) { return type.kind == AIRY_FLOAT && type.bytes == 4; }

// A limit as the type would hold it. An integer's is rounded by `to_whole`.
static double as_stored(airy_element type, double limit, double to_whole(double)) {
  if (type.kind != AIRY_FLOAT) return to_whole(limit);
  return is_float32(type) ? (float)limit : limit;
}

static double greatest_below(airy_element type, double limit) {
  if (is_float32(type)) return nextafterf((float)limit, -INFINITY);
  return as_stored(type, nextafter(limit, -INFINITY), floor);
}

// The sums take floats, so wider types end where those do.
static airy_integrate_valid_values whole_type(airy_element type) {
  if (type.kind == AIRY_FLOAT)
    return (airy_integrate_valid_values){.least = -FLT_MAX, .most = FLT_MAX};
  double values = ldexp(1, 8 * type.bytes), least = type.kind == AIRY_SIGNED ? -values / 2 : 0;
  return (airy_integrate_valid_values){.least = least, .most = least + values - 1};
}

// Unless none of those values is valid as it is, as each hole takes time.
static void add_hole(airy_integrate_valid_values *valid, airy_element type, double low,
                     double high) {
  low = fmax(as_stored(type, low, ceil), valid->least);
  high = fmin(as_stored(type, high, floor), valid->most);
  if (low > high) return;
  for (int i = 0; i < valid->holes; i++)
    if (valid->low[i] <= low && high <= valid->high[i]) return;
  valid->low[valid->holes] = low;
  valid->high[valid->holes++] = high;
}

static void apply_marks(airy_integrate_valid_values *valid, airy_element type, airy_marks marks) {
  if (marks.has_underload)
    valid->least = fmax(valid->least, as_stored(type, marks.underload, ceil));
  if (marks.has_saturation)
    valid->most = fmin(valid->most, as_stored(type, marks.saturation, floor));
  if (type.kind == AIRY_UNSIGNED && (marks.dectris || type.bytes == 4))
    valid->most = fmin(valid->most, greatest_below(type, ldexp(1, 8 * type.bytes) - DECTRIS_MARKS));
  if (marks.dectris && type.kind == AIRY_SIGNED) add_hole(valid, type, -DECTRIS_MARKS, -1);
  // What lies between these is data, as after a background was subtracted.
  if (marks.dectris && type.kind == AIRY_FLOAT)
    for (int mark = -DECTRIS_MARKS; mark < 0; mark++) add_hole(valid, type, mark, mark);
  if (marks.has_dummy)
    add_hole(valid, type, marks.dummy - marks.delta_dummy, marks.dummy + marks.delta_dummy);
}

airy_integrate_valid_values airy_integrate_valid_in_image(airy_element type, airy_marks marks) {
  airy_integrate_valid_values valid = whole_type(type);
  apply_marks(&valid, type, marks);
  return valid;
}

airy_integrate_valid_values airy_integrate_valid_in_frame(const airy_integrate_model *model,
                                                          airy_element type, airy_marks marks) {
  const airy_integrate_setup *s = &model->setup;
  airy_integrate_valid_values valid = whole_type(type);
  if (s->has_saturation) valid.most = fmin(valid.most, greatest_below(type, s->saturation));
  if (s->has_dummy) add_hole(&valid, type, s->dummy - s->delta_dummy, s->dummy + s->delta_dummy);
  marks.dectris |= airy_integrate_is_dectris(model);
  apply_marks(&valid, type, marks);
  return valid;
}

airy_integrate_valid_values airy_integrate_valid_in_variances(const airy_integrate_model *model,
                                                              airy_element type, airy_marks marks) {
  airy_integrate_valid_values valid = whole_type(type);
  valid.least = 0;
  marks.dectris |= airy_integrate_is_dectris(model);
  apply_marks(&valid, type, marks);
  return valid;
}
