// The structs and formulas of the NUFFT path that the CPU and the GPU share. vis/nufft.h explains
// the method.
#ifndef AIRY_VIS_NUFFT_H
#define AIRY_VIS_NUFFT_H

#ifndef AIRY_KAISER_H // kernels get their files as one text
#include "gpu/kernels/kaiser.h"
#include "gpu/kernels/vis/field.h"
#endif

enum {
  AIRY_VIS_NUFFT_TILE = AIRY_KAISER_WIDEST, // a grid's sizes are multiples of a GPU's tile
  AIRY_VIS_NUFFT_TILE_ITEMS = 2 * AIRY_VIS_NUFFT_TILE, // that spread on one
  AIRY_VIS_NUFFT_BIN = 4,    // the side of the squares by which a GPU sorts sources,
  AIRY_VIS_NUFFT_RADIX = 256 // in digits of this radix
};

// The bins after its first that a window may touch.
DEVICE int airy_vis_nufft_bin_reach(int64_t width) {
  return ((int)width + AIRY_VIS_NUFFT_BIN - 2) / AIRY_VIS_NUFFT_BIN;
}

// One of the grid's two axes, at one channel.
typedef struct {
  airy_vis_xyz toward;   // a source stands at the cell toward . s,
  double shift;          // less this,
  double period;         // and less a multiple of this; 0 unless the array is a lattice
  double per_coordinate; // takes a baseline's coordinate to cycles per cell
  int64_t size;          // of the FFT
  int64_t origin, cells; // windows touch the cells from -origin up to cells - origin
  int64_t reach;         // and baselines read the modes from -reach to reach
} airy_vis_nufft_axis;

// A source's depth is toward . s - shift, from 0 to 1. The layers interpolate in it.
typedef struct {
  airy_vis_xyz toward;
  double shift;
} airy_vis_nufft_depth_axis;

DEVICE double airy_vis_nufft_depth(airy_vis_nufft_depth_axis axis, airy_vis_xyz s) {
  return airy_vis_dot(axis.toward, s) - axis.shift;
}

typedef struct {
  airy_vis_nufft_axis axis[2];
  airy_vis_nufft_depth_axis depth;
  airy_kaiser spreading, reading;
  int64_t layers;
  double per_wavelength;
} airy_vis_nufft_grid;

DEVICE double airy_vis_nufft_cell(airy_vis_nufft_axis axis, double east, double north, double up) {
  double x = airy_vis_dot(axis.toward, airy_vis_xyz_of(east, north, up)) - axis.shift;
  return x - axis.period * floor(x * (axis.period > 0 ? 1 / axis.period : 0));
}

// Where a baseline stands among an axis's modes. The lanes are real, so one whose first coordinate
// is negative is read at its mirror image, and conjugated.
DEVICE double airy_vis_nufft_mode(airy_vis_nufft_axis axis, double coordinate, double first) {
  return (first < 0 ? -coordinate : coordinate) * axis.per_coordinate * (double)axis.size;
}

// Gauss-Legendre nodes, in equal panels from -1 to 1. The weights of all add up to 1.
enum { AIRY_VIS_NUFFT_ORDER = 8 };
typedef struct {
  int64_t count, order; // in all, and in a panel
  // Of a panel from -1 to 1. Only half are held, as OpenCL promises a kernel 1 KiB of arguments.
  double node[AIRY_VIS_NUFFT_ORDER / 2], weight[AIRY_VIS_NUFFT_ORDER / 2];
  double panel_width;
} airy_vis_nufft_rule;

// Where baselines read the grid at one time and channel. Vectors are in the footprint's
// coordinates, and vis/box.h has the terms.
typedef struct {
  double slope[2], span;
  airy_vis_xyz corner; // the box's middle, and its lowest
  // A smeared baseline b is read at b (1 + x half_band) + y spin b, for the nodes x and y.
  double half_band;
  airy_vis_frame spin;
  airy_vis_xyz centre; // of phase
  airy_vis_nufft_rule band, time;
} airy_vis_nufft_sweep;

// A term's reading at one pair of nodes. The modes there are multiplied by weight exp(2 pi i (turns
// + a layer's depth_turns)).
typedef struct {
  double mode[2];
  double turns, depth_turns, weight;
  int mirrored;
} airy_vis_nufft_reading;

// A node and its weight.
DEVICE airy_vis_complex airy_vis_nufft_node(const airy_vis_nufft_rule *rule, int index) {
  int panel = index / (int)rule->order, own = index - panel * (int)rule->order;
  int mirrored = 2 * own >= (int)rule->order;
  if (mirrored) own = (int)rule->order - 1 - own;
  double x = mirrored ? -rule->node[own] : rule->node[own];
  return airy_vis_complex_of((0.5 * (x + 1) + panel) * rule->panel_width - 1, rule->weight[own]);
}

DEVICE airy_vis_nufft_reading airy_vis_nufft_reading_of(const airy_vis_nufft_grid *grid,
                                                        const airy_vis_nufft_sweep *sweep,
                                                        airy_vis_xyz term, int band, int time) {
  airy_vis_nufft_reading reading;
  double phasing_m = 0; // phasing takes out only the term's own delay
  reading.weight = 1;
  if (sweep->band.count * sweep->time.count > 1) {
    airy_vis_complex x = airy_vis_nufft_node(&sweep->band, band);
    airy_vis_complex y = airy_vis_nufft_node(&sweep->time, time);
    airy_vis_xyz step =
        airy_vis_blend(x.re * sweep->half_band, term, y.re, airy_vis_in_frame(sweep->spin, term));
    term = airy_vis_blend(1, term, 1, step);
    phasing_m = airy_vis_dot(step, sweep->centre);
    reading.weight = x.im * y.im;
  }
  double first = term.x + term.z * sweep->slope[0], second = term.y + term.z * sweep->slope[1];
  reading.mode[0] = airy_vis_nufft_mode(grid->axis[0], first, first);
  reading.mode[1] = airy_vis_nufft_mode(grid->axis[1], second, first);
  reading.mirrored = first < 0;
  reading.turns = (airy_vis_dot(term, sweep->corner) - phasing_m) * grid->per_wavelength;
  reading.depth_turns = term.z * sweep->span * grid->per_wavelength;
  return reading;
}

// A pass transforms a few lanes side by side. Each is one row of a group's fields in one layer.
enum { AIRY_VIS_NUFFT_LANES = 4 };
typedef struct {
  int64_t index, lanes, fields, row[AIRY_VIS_NUFFT_LANES];
  double up[AIRY_VIS_NUFFT_LANES]; // the layer's node
  // A field gains (as_real + i as_imaginary) times a lane's transform.
  double as_real[4][AIRY_VIS_NUFFT_LANES], as_imaginary[4][AIRY_VIS_NUFFT_LANES];
} airy_vis_nufft_pass;

#endif
