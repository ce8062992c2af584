// Reading a system's YAML at one point of its sweep.
#pragma once

#include "optics/elements/optic.h"
#include "run/files/inputs.h"

#define WORDS(...) \
  (const char *const[]) { __VA_ARGS__, NULL }

// A value that the sweep gives to a key: of the optics with that name, or without one of the top
// level.
typedef struct {
  const char *name, *key;
  const airy_yaml *value;
  bool used;
} airy_optics_change;

typedef struct {
  airy_pool *pool;
  int changes;
  airy_optics_change *change;
  bool changed; // set whenever one is taken
  bool fresnel;
  bool chooses_npix, chooses_images; // the file leaves out npix; and oversample or beam_ratio
  bool starts_with_map;
  airy_inputs *inputs;             // if set, all ranks read this point, and rank 0 its files
  const airy_optics_array *arrays; // that stand for files
  int64_t array_count;
} airy_optics_reader;

// A key's value, which the sweep may change, or NULL.
const airy_yaml *airy_optics_get(airy_optics_reader *r, const airy_yaml *map, const char *key);

// Checks the map's keys, and those that the sweep gives it.
int airy_optics_check_keys(airy_optics_reader *r, const airy_yaml *map, const char *const *known,
                           const char *const *unsupported, airy_err *err);

// To metres, radians, arcseconds and their inverses.
typedef enum {
  AIRY_OPTICS_PLAIN,
  AIRY_OPTICS_LENGTH,
  AIRY_OPTICS_RADIANS,
  AIRY_OPTICS_ARCSECONDS,
  AIRY_OPTICS_PER_LENGTH,
  AIRY_OPTICS_PER_ANGLE,
  AIRY_OPTICS_MEASURES
} airy_optics_dimension;

// A unit's factor, for any measure but the plain one; 0 if it is unknown. Angles go to arcseconds.
double airy_optics_unit(const char *name, airy_optics_dimension measure);

bool airy_optics_parse_quantity(const char *text, airy_optics_dimension measure, double *value);

// As the getters of io/text/yaml_value.h. A list may be one value, or a range {start, stop, count}.
int airy_optics_quantity(const airy_yaml *node, airy_optics_dimension measure, double *value,
                         airy_err *err);
int airy_optics_quantities(const airy_yaml *node, airy_optics_dimension measure, airy_pool *pool,
                           airy_optics_numbers_list *list, airy_err *err);
int airy_optics_range_count(const airy_yaml *range, int64_t *count, airy_err *err);

// `holder` is NULL for a plane.
int airy_optics_optic_read(airy_optics_reader *r, const airy_yaml *node,
                           const airy_optics_optic *holder, airy_optics_optic *optic,
                           airy_err *err);

// Reads the caller's arrays again, and marks their layers as swept. False if the system must be
// read anew: a value is not finite, the light's bounds have moved, a map is resampled, or slopes
// count and may have changed.
bool airy_optics_optic_renew(airy_optics_optic *optic, bool slopes_count);

// The maps of a FITSOpticalElement, and a mirror's surface.
int airy_optics_optic_read_maps(airy_optics_reader *r, airy_optics_optic *optic, airy_err *err);
int airy_optics_optic_read_surface(airy_optics_reader *r, airy_optics_optic *optic, airy_err *err);
