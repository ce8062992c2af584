// Writes a program. Work waits here for as long as it can join the next pass.
#pragma once

#include <complex.h>

#include "optics/program.h"

// What waits along one axis: ops, and after them exp(2 pi i turns(j - centre)) and perhaps sign(j -
// centre).
typedef struct {
  double centre, turns[3];
  bool flips;
  double period; // that of airy_optics_chirp
  int ops;
  airy_optics_line_op *op;
} airy_optics_axis_state;

typedef struct {
  airy_optics_pass load; // its terms, turn, screen, window and tally
  airy_optics_axis_state axis[2];
  airy_optics_window window; // after the ops
  double pitch;
  double origin[2]; // the place of the axes' centres
  bool on_a_sample, in_arcsec;
  double complex gain;
} airy_optics_wavefront;

typedef struct {
  const airy_optics_system *system;
  airy_optics_program_style style;
  airy_optics_program *program;
  airy_optics_line_op *ops; // the next that is free
  airy_optics_wavefront now;
  unsigned kept;   // fields that another branch holds
  unsigned pinned; // those that a side branch must leave as they are
  int64_t normal_plane;
  bool normalized;
} airy_optics_builder;

// A grid to transform to. With a length, its pitch is that of an FFT.
typedef struct {
  airy_optics_ruler ruler; // a centre of NaN is the window's middle, on each axis
  double offset[2];        // added to the centre on each axis
  airy_optics_window window;
  double rate; // turns for a sample of each grid, with the exponent's sign
  int64_t length;
  bool dense; // Chebyshev nodes cannot stand for its samples
} airy_optics_target;

airy_optics_ruler airy_optics_builder_ruler(const airy_optics_builder *b);

void airy_optics_builder_crop(airy_optics_builder *b, airy_optics_window window);

// The planes' masks on the present grid, and then those that are mere factors. The caller may
// adjust the screen, which is NULL if there is nothing to draw.
airy_optics_screen *airy_optics_builder_shade(airy_optics_builder *b, int64_t first, int64_t end,
                                              double arcsec_per_unit, bool less_one);
void airy_optics_builder_scale(airy_optics_builder *b, int64_t first, int64_t end);

void airy_optics_builder_transform(airy_optics_builder *b, airy_optics_target to);
void airy_optics_builder_queue(airy_optics_builder *b, int axis, airy_optics_line_op op,
                               int64_t first, double centre);
void airy_optics_builder_turn(airy_optics_builder *b, const airy_optics_optic *optic,
                              airy_optics_window whole);

// Does all that waits, and returns the wavefront, whose field is kept until it is added.
airy_optics_wavefront airy_optics_builder_keep(airy_optics_builder *b);
void airy_optics_builder_add(airy_optics_builder *b, const airy_optics_wavefront *kept,
                             double complex factor, bool releases);

// A side branch leaves the wavefront as it found it, and serves only for records.
typedef struct {
  airy_optics_wavefront wavefront;
  unsigned kept;
} airy_optics_fork;

airy_optics_fork airy_optics_builder_fork(airy_optics_builder *b);
void airy_optics_builder_return(airy_optics_builder *b, const airy_optics_fork *fork);

// After a plane: takes its flux if it is the one to normalise.
void airy_optics_builder_normalize(airy_optics_builder *b, int64_t plane);

// After a plane: takes its flux if it is the one to normalise, and records it if that is asked for.
void airy_optics_builder_end_plane(airy_optics_builder *b, int64_t plane, airy_optics_window whole);
void airy_optics_builder_record(airy_optics_builder *b, airy_optics_window whole);
void airy_optics_builder_finish(airy_optics_builder *b, airy_optics_window whole);

// The end of the planes from `first` on that one screen can stand for.
int64_t airy_optics_builder_group_end(const airy_optics_builder *b, int64_t first);

void airy_optics_build_fraunhofer(airy_optics_builder *b);
int airy_optics_build_fresnel(airy_optics_builder *b, airy_err *err);
int airy_optics_build_collins(airy_optics_builder *b, airy_err *err);

// The least multiple of 4 from `count` on whose FFT is quick.
int64_t airy_optics_quick_length(double count);
