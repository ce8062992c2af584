#include "io/array/marks.h"

#include <string.h>

bool airy_marks_names_dectris(const char *name) {
  return strcasestr(name, "PILATUS") || strcasestr(name, "EIGER");
}

airy_marks airy_marks_join(airy_marks a, airy_marks b) {
  a.dectris |= b.dectris;
  if (b.has_underload && (!a.has_underload || b.underload > a.underload)) {
    a.has_underload = true;
    a.underload = b.underload;
  }
  if (b.has_saturation && (!a.has_saturation || b.saturation < a.saturation)) {
    a.has_saturation = true;
    a.saturation = b.saturation;
  }
  if (!a.has_dummy) {
    a.has_dummy = b.has_dummy;
    a.dummy = b.dummy;
    a.delta_dummy = b.delta_dummy;
  }
  return a;
}
