// Lists of frames, and what the frames of one input have in common.
#pragma once

#include "core/log.h"
#include "core/pool.h"
#include "io/array/frame.h"

// A file may claim so many frames that it lacks, as that of a broken-off scan does.
enum { AIRY_MOST_MISSING_FRAMES = 1 << 20 };

// Starts zeroed. Free `at`.
typedef struct {
  airy_frame *at;
  int64_t count, room;
} airy_frame_list;

// Checks the frame's size, unless it has a fault.
int airy_frame_list_add(airy_frame_list *list, airy_frame frame, airy_err *err);

// Refuses a count of frames too far above those that a file has room for, before any is listed.
int airy_frames_check_claim(const char *path, int64_t count, int64_t present, airy_err *err);

// A file that an input names, and that holds some of its values.
typedef struct airy_linked_file {
  const char *path;
  bool growing; // a writer is adding frames to it
  const struct airy_linked_file *next;
} airy_linked_file;

// What to do about a file that an HDF5 input draws frames from, and that does not open.
typedef enum {
  AIRY_MISSING_REFUSED,
  AIRY_MISSING_OFFERED, // refused, with --skip-bad as the remedy
  AIRY_MISSING_TAKEN
} airy_missing_files;

// The frames of a command's inputs. io/array/frames.h lists and fetches them.
typedef struct {
  // Given by the caller. The other fields start zeroed.
  airy_cpu_level cpu_level;
  int threads;
  airy_log log;
  airy_missing_files missing_files;
  const char *const *monitor_keys; // EDF header keys or HDF5 datasets, up to a NULL; may be NULL
  const char *key_noun;            // what a message calls such a dataset
  bool needs_whole_keys;           // one with parts that were never written is refused
  int64_t room_bytes; // for a copy of a gzipped stack, or for frames of deep chunks; 0 for any

  airy_pool pool;
  airy_frame_list list;
  airy_frame_list pixel_masks;     // of HDF5 inputs: their detectors', and virtual datasets' gaps
  int64_t usual_masks;             // the unnumbered ones of an input's /entry/instrument/detector
  const airy_linked_file *linked;  // the files that HDF5 inputs name, the last first
  const airy_linked_file *masters; // of the data files of an Eiger among all those, the last first
  bool lacks_parts;    // a virtual frame is bad, as a mapping that others have leaves it out
  bool shadows_key;    // a key is found beside the frames, and also at the root of their file
  bool converts;       // HDF5 converts some of the values from a type that is not standard
  int64_t chunk_bytes; // the most that a fetch takes to unpack one chunk, besides the room

  // While an HDF5 input's frames are listed.
  const char *input;       // its path; NULL for a dataset whose detector is not wanted
  airy_marks master_marks; // of the last master
  airy_frame last_gaps;    // the mask of the last virtual dataset that had gaps

  // What the last fetch left open.
  airy_frame open;
  struct airy_h5_fetcher *fetcher;
  int unzipped_fd;
} airy_frames;

// Adds a file to `linked`, unless it is the last there and not growing. The path is borrowed.
int airy_frames_link(airy_frames *frames, const char *path, bool growing, airy_err *err);

static inline int64_t airy_frames_room(const airy_frames *frames) {
  return frames->room_bytes ? frames->room_bytes : INT64_MAX;
}
