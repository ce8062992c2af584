// What a back end's module exports. gpu.c checks the arguments and keeps track of what is made.
// A `make` that fails leaves nothing behind.
#pragma once

#include "gpu/gpu.h"

typedef enum {
  AIRY_MADE_STREAM,
  AIRY_MADE_BUFFER,
  AIRY_MADE_PINNED,
  AIRY_MADE_EVENT,
  AIRY_MADE_PROGRAM,
  AIRY_MADE_KERNEL,
  AIRY_MADE_FFT
} airy_made_kind;

typedef struct {
  size_t most_group, local_bytes;
} airy_kernel_limits;

enum { AIRY_MOST_ARGS = 32 };

typedef struct {
  const char *version; // of airy, as modules must match the program
  int (*list)(airy_gpu_info infos[AIRY_MOST_GPUS], int *count, airy_err *);
  int (*open)(int index, void **device, airy_err *);
  void (*close)(void *device);
  int (*free_bytes)(void *device, int64_t *bytes, airy_err *);
  int64_t (*buffer_limit)(const void *device); // NULL if only the free memory limits a buffer

  int (*make_stream)(void *device, void **stream, airy_err *);
  int (*make_buffer)(void *stream, size_t bytes, void **buffer, airy_err *);
  int (*make_pinned)(void *stream, size_t bytes, void **pinned, void **host, airy_err *);
  int (*make_event)(void *stream, void **event, airy_err *);
  int (*make_program)(void *stream, const airy_gpu_program *, airy_precision, void **program,
                      airy_err *);
  int (*make_kernel)(void *stream, void *program, const char *name, void **kernel,
                     airy_kernel_limits *, airy_err *);
  int (*make_fft)(void *stream, const airy_fft_shape *, void **plan, airy_err *);
  void (*release)(void *device, airy_made_kind kind, void *handle); // once no queued work uses it

  int (*sync)(void *stream, airy_err *);
  int (*upload)(void *stream, airy_buf to, const void *from, size_t bytes, airy_err *);
  int (*download)(void *stream, void *to, airy_buf from, size_t bytes, airy_err *);
  int (*zero)(void *stream, airy_buf buf, size_t bytes, airy_err *);
  int (*record)(void *stream, void *event, airy_err *);
  int (*await)(void *stream, void *event, airy_err *);
  int (*seconds)(void *stream, void *from, void *to, double *seconds, airy_err *);
  int (*launch)(void *stream, void *kernel, const size_t groups[3], const size_t group[3],
                const airy_arg *args, int count, airy_err *);
  int (*gemm)(void *stream, const airy_gemm *, airy_err *);
  int (*fft)(void *stream, void *plan, bool inverse, airy_buf data, airy_err *);
} airy_back_end_table;

// Each module's one export.
AIRY_API extern const airy_back_end_table airy_back_end_module;

// Loading and opening are apart, so that a test can put its own table, which counts or fails calls,
// before the real one.
int airy_back_end_load(airy_back_end back_end, const airy_back_end_table **table, airy_err *err);
int airy_gpu_open_table(const airy_back_end_table *table, int index, airy_gpu **out, airy_err *err);
