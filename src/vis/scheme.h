// How a model's baselines are arranged into sums.
//
// Antennas stand in slots, sorted by beam. A group is the pairs of slots whose sums are formed
// together, and a lookup finds each baseline among those sums.
#pragma once

#include "vis/fields.h"

// State files store these numbers.
typedef enum {
  AIRY_VIS_BY_BEAM,     // a matrix product for each pair of beams, weighted by their fields
  AIRY_VIS_BY_ANTENNA,  // one matrix product, of phasors times each antenna's own Jones matrix
  AIRY_VIS_BY_BASELINE, // a dot product for each distinct baseline
  AIRY_VIS_BY_NUFFT,    // each distinct baseline, read off a Fourier transform
  AIRY_VIS_DIRECT,      // dot products again, with weights that do not factor by antenna
  AIRY_VIS_SCHEMES
} airy_vis_scheme_kind;
extern const char *const airy_vis_scheme_names[];

// A strip is as many slots as a vector has lanes. A panel is the pairs of two runs of strips. On
// the CPU its sums are [field][3][tile][lane][lane], with tiles row by row. A GPU has strips of one
// slot, right runs that go on to their beam's last slot, and sums of [left][field][right][2].
enum { AIRY_VIS_GPU_LANES = 1 };
typedef struct {
  int64_t left, lefts, right, rights;
  bool triangle; // both runs are the same, and tiles below the diagonal are left out
  bool stacked;  // a GPU's one product gives all pairs of feeds, as [left][feed][right][feed][2]
} airy_vis_panel;

static inline int64_t airy_vis_tiles_before(const airy_vis_panel *panel, int64_t row) {
  return row * panel->rights - (panel->triangle ? row * (row - 1) / 2 : 0);
}

typedef struct {
  int32_t left_beam, right_beam;
  airy_vis_fields fields;
  airy_vis_panel panel;
  int64_t first_term, terms; // by baseline, whose sums are [term][field][2]
  int64_t sums;              // where its sums start
  int64_t part_stride;       // from a real part to its imaginary part
  int64_t field_stride;
} airy_vis_group;

typedef struct {
  int64_t sum;
  int32_t group;
  bool flipped; // the sum is of (ant2, ant1)
  bool same;    // an autocorrelation
} airy_vis_lookup;

typedef struct {
  airy_vis_scheme_kind kind;
  int lanes;
  bool own_beams; // each slot's beam goes with its phasors, and groups have all fields
  int64_t slots;
  double *position_m[3]; // [slot]
  int32_t *beam_of;      // [slot]
  int64_t groups;
  airy_vis_group *group;
  int64_t terms;
  int32_t (*term)[2];      // pairs of slots
  int64_t sums;            // doubles in all
  airy_vis_lookup *lookup; // [baseline]
} airy_vis_scheme;

// Where a baseline's products lie, from its lookup's sum on, and the signs of their imaginary
// parts.
typedef struct {
  int64_t re[4], im[4];
  double sign[4];
  bool vanishes[4];
} airy_vis_reading;

airy_vis_reading airy_vis_reading_of(const airy_vis_model *model, const airy_vis_scheme *scheme,
                                     airy_vis_lookup at);

// Lives in the pool. A scheme with terms gives up with no groups once there are over `most_terms`.
int airy_vis_scheme_build(const airy_vis_model *model, airy_vis_scheme_kind kind, int lanes,
                          int64_t most_terms, airy_pool *pool, airy_vis_scheme *scheme,
                          airy_err *err);
