// A list of points and Gaussians that grows as a file is read, and then becomes a catalogue.
#pragma once

#include "core/buffer.h"
#include "io/sky/catalog.h"

enum { AIRY_MOST_SPECTRAL_TERMS = 16 };

// With x a frequency over `reference_hz`, I is multiplied by x^(a0 + a1 log10 x + ...). Or, if it
// is `linear`, a0 (x - 1) + a1 (x - 1)^2 + ... is added to it.
typedef struct {
  int64_t line;
  double ra_rad, dec_rad, stokes_jy[4];
  double reference_hz; // 0 for a flat spectrum
  airy_gaussian shape;
  bool linear;
  int terms;
} airy_component;

// Starts zeroed.
typedef struct {
  airy_buffer rows, terms;
  int64_t count;
} airy_components;

// A refusal does not yet say where the component stands.
int airy_components_add(airy_components *list, airy_component component, const double *terms,
                        airy_err *err);

// Fills in the catalogue's arrays and sizes, from its `path` and the list.
int airy_components_finish(const airy_components *list, airy_pool *pool, airy_catalog *catalog,
                           airy_err *err);

void airy_components_free(airy_components *list);
