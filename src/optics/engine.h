// Runs programs on one device. It keeps its fields, and the screens that last.
#pragma once

#include "core/buffer.h"
#include "num/exact_sum.h"
#include "optics/program.h"
#include "run/work.h"

enum {
  AIRY_OPTICS_STAGE_SCREENS = AIRY_STAGE_OWN,
  AIRY_OPTICS_STAGE_FFTS,
  AIRY_OPTICS_STAGE_MATRICES,
  AIRY_OPTICS_STAGE_MASKS
};

// Lines are dealt to the ranks that share a wavefront, so many at a time, by their index in the
// grid. So two windows of one grid have each line on one rank.
enum { AIRY_OPTICS_BLOCK_LINES = 16 };

typedef struct {
  const airy_comm *comm;
  int rank, ranks;
} airy_optics_slabs;

static inline int airy_optics_slab_owner(airy_optics_slabs slabs, int64_t line) {
  return (int)(((line >> 4) % slabs.ranks + slabs.ranks) % slabs.ranks);
}

// This rank's lines from `first` up to `end`.
static inline int64_t airy_optics_slab_lines(airy_optics_slabs slabs, int64_t first, int64_t end) {
  if (slabs.ranks == 1) return end - first;
  int64_t round = (int64_t)AIRY_OPTICS_BLOCK_LINES * slabs.ranks, count = 0, ends[] = {first, end};
  for (int i = 0; i < 2; i++) {
    int64_t rest = (ends[i] % round + round) % round;
    count = (ends[i] - rest) / slabs.ranks +
            airy_clamp(rest - (int64_t)AIRY_OPTICS_BLOCK_LINES * slabs.rank, 0,
                       AIRY_OPTICS_BLOCK_LINES) -
            count;
  }
  return count;
}

// A GPU takes so many bytes of lines through a pass at once, so that two such batches stay in an
// H100's cache of 50 MB. Small uploads wait in so much pinned memory.
enum { AIRY_OPTICS_GPU_BATCH_BYTES = 16000000, AIRY_OPTICS_GPU_STAGING_BYTES = 1 << 22 };

// An array on the host, on a GPU or on both. Either is replaced when more is needed.
typedef struct {
  airy_buffer host;
  airy_buf buf;
  int64_t device_bytes;
} airy_optics_buffers;

// A screen's layers, over its box.
typedef struct {
  airy_optics_screen screen;
  int64_t point;
  airy_optics_buffers layer[AIRY_OPTICS_LAYERS];
  airy_optics_buffers whole_path; // on a GPU, the OPD with what the screen leaves to it
} airy_optics_drawn;

typedef struct airy_optics_engine airy_optics_engine;

// One program's run.
typedef struct {
  const airy_optics_system *system;
  const airy_optics_program *program;
  int64_t point;
  double scale;   // on the intensity
  double *result; // this rank's rows of each sheet in turn, with a field's real and imaginary parts
  airy_exact_sum tally;
  // On a GPU: the intensity is added to the one that was held there; and is held there, not
  // fetched.
  bool adds, holds;
} airy_optics_propagation;

typedef struct {
  int (*open)(airy_optics_engine *engine, airy_err *err);
  // `drawn` is NULL if the pass has no screen, or is to draw it as it goes.
  int (*run)(airy_optics_engine *engine, airy_optics_propagation *propagation,
             const airy_optics_pass *pass, const airy_optics_drawn *drawn, airy_err *err);
  // On a GPU, around the drawing of a screen: frees its layers on the host to be drawn anew; and
  // sends those that were, and adds what the screen leaves to the GPU.
  int (*release)(airy_optics_engine *engine, airy_err *err);
  int (*send)(airy_optics_engine *engine, const airy_optics_system *system,
              airy_optics_drawn *drawn, unsigned layers, airy_err *err);
  void (*close)(airy_optics_engine *engine);
} airy_optics_engine_kernels;

extern const airy_optics_engine_kernels airy_optics_cpu, airy_optics_gpu;

// The largest buffer that a pass takes on a GPU, leaving out its fields and its screen.
int64_t airy_optics_gpu_buffer_bytes(const airy_optics_pass *pass, airy_precision precision);

// The time of a pass on an H100, with its screen drawn and sent if that is to be done anew.
double airy_optics_gpu_pass_seconds(const airy_optics_pass *pass, const airy_optics_system *system,
                                    airy_precision precision);

struct airy_optics_engine {
  // Given by the caller.
  airy_worker *worker;
  airy_optics_slabs slabs;
  int threads;
  airy_cpu_level cpu_level;
  airy_precision precision;
  bool keeps_screens;

  // The engine's own, which start zeroed.
  const airy_optics_engine_kernels *kernels;
  void *device;
  airy_optics_buffers field[AIRY_OPTICS_FIELDS];
  airy_pool pool;
  int64_t screens;
  airy_optics_drawn *drawn;
};

// With slabs it is collective, and agrees on failure. It ends early if its worker is to.
int airy_optics_engine_propagate(airy_optics_engine *engine, airy_optics_propagation *propagation,
                                 airy_err *err);
void airy_optics_engine_clear(airy_optics_engine *engine);

// On the host, or on the worker's device.
int airy_optics_buffers_fit_device(airy_optics_buffers *room, airy_stream *stream, int64_t bytes,
                                   airy_err *err);

// In doubles, of the result before a sheet.
int64_t airy_optics_sheet_offset(const airy_optics_program *program, int64_t sheet,
                                 airy_optics_slabs slabs);

// Samples between a field's lines. Columns of a power of two would share a few cache sets.
static inline int64_t airy_optics_field_pitch(const airy_optics_window *window) {
  return airy_round_up(airy_optics_window_side(window, 0), 8) | 8;
}

static inline int64_t airy_optics_complex_bytes(airy_precision precision) {
  return precision == AIRY_SINGLE ? 8 : 16;
}
