// The frames of EDF, CBF, TIFF, npy, Fit2D mask and HDF5 files, each known by its content.
// Only the main thread may call these.
#pragma once

#include "core/pool.h"
#include "io/array/frame.h"
#include "mpi/lockstep.h"

// Starts zeroed.
typedef struct {
  airy_frame *at;
  int64_t count, room;
} airy_frame_list;

// Starts zeroed, but for the first four fields.
typedef struct {
  airy_cpu_level cpu_level;
  int threads;
  const char *monitor_key; // an EDF header key or an HDF5 dataset; may be NULL
  int64_t room_bytes;      // for a copy of a gzipped stack, or for frames of deep chunks; 0 for any

  airy_pool pool;
  airy_frame_list list;
  airy_frame_list pixel_masks; // that HDF5 inputs hold
  struct airy_frame_file {
    const char *path;
    struct airy_frame_file *next;
  } * linked;          // the files that those name, the last first
  bool converts;       // HDF5 converts some of the values from a type that is not standard
  int64_t chunk_bytes; // the most that a fetch takes to unpack one chunk, besides the room

  // What the last fetch left open.
  airy_frame open;
  struct airy_h5_fetcher *fetcher;
  int unzipped_fd;
} airy_frames;

// Lists the frames of files, or of FILE::/dataset, from their headers. A frame that is seen to be
// bad is listed with its fault, and a file whose header is unreadable as one such frame. The ranks
// share out the files.
int airy_frames_add(airy_frames *frames, airy_lockstep *step, const char *const *names,
                    int64_t count, airy_err *err);

// The file that a name stands for. NULL if memory is short.
const char *airy_frames_path(const char *name, airy_pool *pool);

// The room that a fetch of this frame takes.
int64_t airy_frames_fetch_bytes(const airy_frame *frame);

// Makes a frame that needs it into one in `room`, or into one with a fault.
int airy_frames_fetch(airy_frames *frames, airy_frame *frame, void *room, airy_err *err);

// Passes all of a frame's values to `take`, a run at a time.
typedef void airy_frame_taker(void *self, int64_t first, int64_t count, const double *values);
int airy_frames_visit(airy_frames *frames, const airy_frame *frame, airy_frame_taker *take,
                      void *self, airy_err *err);

void airy_frames_clear(airy_frames *frames);
