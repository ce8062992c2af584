// What a file says of the values that mark its frames' invalid pixels. Zeros say nothing.
#pragma once

#include <stdbool.h>

typedef struct {
  bool dectris; // the file names a detector of that maker, which has marks of its own
  bool has_underload, has_saturation, has_dummy;
  double underload, saturation; // the least and the greatest valid value
  double dummy, delta_dummy;    // values within the second of the first are invalid
} airy_marks;

// True for a detector's name or description that holds PILATUS or EIGER, in any case.
bool airy_marks_names_dectris(const char *name);

// A value is invalid if either says so. Of two dummies, the first counts.
airy_marks airy_marks_join(airy_marks a, airy_marks b);
