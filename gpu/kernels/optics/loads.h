// What airy optics's host code tells its kernels of a pass.
#ifndef AIRY_OPTICS_LOADS_H
#define AIRY_OPTICS_LOADS_H

typedef struct {
  int64_t present, ones, pitch;
  airy_optics_window window;
  double factor[2];
} airy_optics_gpu_term;

typedef struct {
  airy_optics_gpu_term term[2];
  airy_optics_turn turn;
  airy_optics_window box;
  int64_t screened, layers;
  double outside, less, per_wavelength;
} airy_optics_gpu_load;

// Sample i of line l goes to offset + i sample_step + l line_step.
typedef struct {
  int64_t offset, sample_step, line_step;
  int64_t transposes, intensity, in_doubles;
  double gain[2], scale;
  airy_optics_chirp across;
} airy_optics_gpu_store;

// A ZernikeWFE over a screen's box. Its own frame has sample (0, 0) at (first pitch - shift).
typedef struct {
  int64_t width, height, order, adds;
  double first[2], shift[2], pitch, cosine, sine, rim, per_radius;
} airy_optics_gpu_zernikes;

enum { AIRY_OPTICS_STORE_TILE = 32 };

#endif
