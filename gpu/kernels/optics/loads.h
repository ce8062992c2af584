// What airy optics's host code tells its kernels of a pass.
#ifndef AIRY_OPTICS_LOADS_H
#define AIRY_OPTICS_LOADS_H

typedef struct {
  int64_t present, ones, pitch;
  airy_window window;
  double factor[2];
} airy_gpu_term;

typedef struct {
  airy_gpu_term term[2];
  airy_turn turn;
  airy_window box;
  int64_t screened, layers;
  double outside, less, per_wavelength;
} airy_gpu_load;

// Sample i of line l goes to offset + i sample_step + l line_step.
typedef struct {
  int64_t offset, sample_step, line_step;
  int64_t transposes, intensity, in_doubles;
  double gain[2], scale;
  airy_chirp across;
} airy_gpu_store;

enum { AIRY_STORE_TILE = 32 };

#endif
