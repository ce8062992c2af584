// The table of optical classes, with their keys and POPPY's defaults, by which optic.c reads.
#pragma once

#include "optics/reader.h"

typedef enum { PUPIL, IMAGE, EITHER } home;

// A SIZE is a length or an angle, as the plane has it.
typedef enum { NUMBER, LIST, WHOLE, FLAG, CHOICE, PIXELS, OWN } value_shape;
enum { SIZE = AIRY_OPTICS_MEASURES };
typedef enum { ANY, POSITIVE, NOT_NEGATIVE, NOT_ZERO } limit;

// Without a preset, a missing key leaves zero. An OWN key is for the class's `finish`.
typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): in the order of a row
  const char *key;
  value_shape shape;
  size_t offset;
  int measure;
  const char *preset; // "" if the key is required
  limit limit;
  const char *const *choices;
} airy_optics_optic_key;

typedef struct {
  const char *name;
  home home;
  unsigned layers;
  airy_optics_drawing *draw;
  int (*finish)(airy_optics_reader *r, airy_optics_optic *optic, airy_err *err);
  const airy_optics_optic_key *parameters;
  airy_optics_optic_role role;
} airy_optics_optic_class;

#define AT(field) offsetof(airy_optics_optic, field)
#define SIZED(key, field, preset) \
  { key, NUMBER, AT(field), SIZE, preset, POSITIVE }
#define LENGTH(key, field, preset, limit) \
  { key, NUMBER, AT(field), AIRY_OPTICS_LENGTH, preset, limit }

enum { AIRY_OPTICS_MOST_CLASSES = 64 };
extern const airy_optics_optic_class airy_optics_optic_classes[]; // ends with {0}
