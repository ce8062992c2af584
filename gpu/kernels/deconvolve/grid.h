// Where an iteration's arrays lie among the padded points of its transforms.
#ifndef AIRY_DECONVOLVE_GRID_H
#define AIRY_DECONVOLVE_GRID_H

// On one axis: `count` samples from place `offset` on, which counts from the end if it is negative.
// With periodic edges, `wrap` more repeat on each side.
typedef struct {
  int64_t count, offset, wrap;
} rl_span;

// The sample at a place, or -1 in the padding.
DEVICE int64_t rl_sample(rl_span span, int64_t place, int64_t length) {
  int64_t sample = place - span.offset;
  if (sample >= length) sample -= length;
  if (sample < -span.wrap || sample >= span.count + span.wrap) return -1;
  return sample + (sample < 0 ? span.count : sample >= span.count ? -span.count : 0);
}

// w is the same for indices from `first` to `last`, where the PSF clears both edges, and is stored
// once for them.
typedef struct {
  int64_t first, last;
} rl_plateau;

DEVICE int64_t rl_stored(rl_plateau plateau, int64_t index) {
  if (index <= plateau.first) return index;
  return index <= plateau.last ? plateau.first : index - (plateau.last - plateau.first);
}

// The rest is for GPUs. A batch of planes on the grid or in the image, and the planes at which the
// buffers of their arrays start.
typedef struct {
  int64_t first, count;
  int64_t first_held, first_around, first_w; // of y, x and the next p; of p; of w as stored
  int64_t padded_rows, pitch;
  rl_span z, y, x;
  rl_plateau z_plateau, y_plateau;
  int64_t w_rows, fresh, wiener;
  double background, momentum, tv, per_z, per_y;
} rl_batch;

enum { RL_LOCAL_BYTES = 32 << 10, RL_WIDEST_RADIX = 8 };

// A pass along z, whose butterflies have their points `step` apart. Each pass has a row of the
// table of roots, with those of each butterfly side by side. A butterfly's first root would be 1,
// and holds the place of its first point instead.
typedef struct {
  int32_t radix, step;
} rl_pass;

// A table gives, for each place along z, where its plane starts, or -1 if it has none. These rows
// are for the transfer function, and one for each side of the spectrum follows. If h is mirrored, a
// frequency and its negative read one plane, and only the first writes it.
enum { RL_TRANSFER_READ, RL_TRANSFER_WRITTEN, RL_FIRST_SIDE };

typedef struct {
  int64_t columns, width_bits; // of a plane's spectrum; a group takes 2^width_bits of them
  int64_t length, passes;
  int64_t from; // a row of the table of planes
  rl_span to;
  int64_t mirrored, adjoint;
  double scale;
} rl_columns;

#endif
