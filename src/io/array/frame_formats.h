// What frames.c shares with the readers of each format's headers.
#pragma once

#include "io/array/frames.h"
#include "io/hdf5/h5.h"

// A file may claim so many frames that it lacks, as that of a broken-off scan does.
enum { AIRY_FRAME_HEAD_BYTES = 1 << 14, AIRY_MOST_MISSING_FRAMES = 1 << 20 };

// One file that is being listed, by any thread.
typedef struct {
  const char *path, *monitor_key;
  int fd;
  int64_t bytes;
  const char *head; // its first AIRY_FRAME_HEAD_BYTES, padded with zeros
  airy_frame_list *list;
} airy_frame_source;

static inline int64_t airy_frames_room(const airy_frames *frames) {
  return frames->room_bytes ? frames->room_bytes : INT64_MAX;
}

// Checks the frame's size, unless it has a fault.
int airy_frame_list_add(airy_frame_list *list, airy_frame frame, airy_err *err);

// Refuses a count of frames too far above those that a file has room for, before any is listed.
int airy_frames_check_claim(const char *path, int64_t count, int64_t present, airy_err *err);

// Lists `count` frames like this one, which lie `frame.bytes` apart, as truncated if they must be.
int airy_frame_source_add(const airy_frame_source *source, airy_frame frame, int64_t count,
                          airy_err *err);

// Text from `offset` up to the first of the marks, which end with NULL. *text ends before it, or is
// NULL if none comes.
int airy_frame_source_header(const airy_frame_source *source, int64_t offset,
                             const char *const *marks, airy_pool *pool, char **text, int64_t *end,
                             airy_err *err);

int airy_edf_list(const airy_frame_source *source, airy_err *err);
int airy_cbf_list(const airy_frame_source *source, airy_err *err);
int airy_tiff_list(const airy_frame_source *source, airy_err *err);

// `dataset` may be NULL.
int airy_h5_list_frames(airy_frames *frames, const char *path, const char *dataset, airy_err *err);
int airy_h5_list_dataset(airy_frames *frames, hid_t file, const char *name, airy_frame_list *list,
                         airy_err *err);
int airy_h5_fetch_frame(airy_frames *frames, airy_frame *frame, void *room, airy_err *err);
void airy_h5_fetcher_free(struct airy_h5_fetcher *fetcher);

enum { AIRY_H5_LZ4 = 32004, AIRY_H5_BITSHUFFLE = 32008 };

// Lets HDF5 itself read through those two filters.
void airy_h5_register_filters(void);

// The same for those that a dataset needs and HDF5 lacks. Ours cannot write, so inside a host they
// must not replace its own.
void airy_h5_register_missing_filters(hid_t dataset);

// The values' size, from the settings of a bitshuffle filter; 0 unless it compresses by LZ4.
int airy_h5_bitshuffle_bytes(size_t count, const unsigned *settings);
