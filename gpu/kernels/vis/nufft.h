// The structs and formulas of the NUFFT path that the CPU and the GPU share. vis/nufft.h explains
// the method.
#ifndef AIRY_VIS_NUFFT_H
#define AIRY_VIS_NUFFT_H

#ifndef AIRY_KAISER_H // kernels get their files as one text
#include "gpu/kernels/kaiser.h"
#include "gpu/kernels/vis/shared.h"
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
  double period;         // less a multiple of this; 0 unless the array is a lattice
  double per_coordinate; // takes a baseline's coordinate to cycles per cell
  int64_t size;          // of the FFT
  int64_t origin, cells; // windows touch the cells from -origin up to cells - origin
  int64_t reach;         // and baselines read the modes from -reach to reach
} airy_vis_nufft_axis;

typedef struct {
  airy_vis_nufft_axis axis[2];
  airy_kaiser spreading, reading;
  int64_t layers;
  double per_wavelength;
} airy_vis_nufft_grid;

DEVICE double airy_vis_nufft_cell(airy_vis_nufft_axis axis, double east, double north, double up) {
  double x = airy_vis_dot(axis.toward, airy_vis_xyz_of(east, north, up));
  return x - axis.period * floor(x * (axis.period > 0 ? 1 / axis.period : 0));
}

// Where a baseline stands among an axis's modes. The lanes are real, so one whose first coordinate
// is negative is read at its mirror image, and conjugated.
DEVICE double airy_vis_nufft_mode(airy_vis_nufft_axis axis, double coordinate, double first) {
  return (first < 0 ? -coordinate : coordinate) * axis.per_coordinate * (double)axis.size;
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
