// The CPU's kernels, which are compiled for each CPU level and precision. They take a block of
// lines through a pass while it stays in cache.
#pragma once

#include "num/fft.h"
#include "optics/engine.h"

// Lines go through a matrix so many at once, and its rows are padded to this many bytes.
enum { AIRY_OPTICS_GROUP_LINES = 4, AIRY_OPTICS_MATRIX_STEP = 64 };

typedef struct {
  const void *chirp, *matrix; // NULL for none
  int64_t convolution;        // its length, if one stands for an FFT
  const void *spectrum, *last_chirp;
} airy_optics_op_tables;

typedef struct {
  const airy_optics_propagation *propagation;
  const airy_optics_pass *pass;
  const airy_optics_drawn *drawn;
  airy_optics_slabs slabs;
  const void *from[2];
  const airy_optics_op_tables *tables;
  int64_t pitch; // of the lines in scratch, in samples
  void *to;
  int64_t to_pitch;
  const int64_t *row_at; // with a transposing pass, each sample's row
  int64_t first_column;  // and the line of its first column
} airy_optics_line_work;

typedef struct {
  void *scratch;
  airy_fft *fft;
  airy_exact_sum tally;
} airy_optics_thread_state;

typedef struct {
  int64_t (*table_bytes)(const airy_optics_line_op *op);
  int (*fill_tables)(const airy_optics_line_op *op, void *room, airy_fft *fft,
                     airy_optics_op_tables *tables, airy_err *err);
  int (*run)(const airy_optics_line_work *work, int64_t first, int64_t end,
             airy_optics_thread_state *thread_state, airy_err *err);
} airy_optics_line_kernels;

extern const airy_optics_line_kernels AIRY_LEVEL_TABLES(airy_optics_lines_double);
extern const airy_optics_line_kernels AIRY_LEVEL_TABLES(airy_optics_lines_float);

// A thread's scratch: three groups of lines, a block, and rows of a screen's layers in doubles.
static inline int64_t airy_optics_line_scratch_bytes(int64_t pitch, airy_precision precision) {
  return pitch * ((3 * AIRY_OPTICS_GROUP_LINES + AIRY_OPTICS_BLOCK_LINES) *
                      airy_optics_complex_bytes(precision) +
                  AIRY_OPTICS_LAYERS * INT64_C(8));
}

// Room for a matrix's padding, and off the powers of two.
static inline int64_t airy_optics_line_pitch(const airy_optics_pass *pass) {
  int64_t box = pass->screen ? airy_optics_window_side(&pass->screen->box, 0) : 0;
  return airy_round_up(airy_max(airy_optics_pass_longest(pass), box), 64) + 40;
}
