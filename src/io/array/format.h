// What an array format is, and what all formats share. README.md says how to add one.
#pragma once

#include "io/array/frame_list.h"

enum { AIRY_ARRAY_HEAD_BYTES = 1 << 14, AIRY_ARRAY_MOST_AXES = 5 };

typedef enum {
  AIRY_ARRAY_STRIDED, // plain values, evenly spaced along each axis
  AIRY_ARRAY_FRAMES,  // a frame for each plane of the last two axes
  AIRY_ARRAY_CHUNKS   // which only the format's own `read` can find
} airy_array_layout;

// An open array: what it holds, and where. It is plain data, which threads may share.
// Axes are in C's order.
typedef struct {
  const struct airy_array_format *format;
  const char *path, *dataset; // the second is NULL but in HDF5
  const airy_linked_file *linked;
  airy_element type; // as stored
  int rank;
  int64_t shape[AIRY_ARRAY_MOST_AXES];

  airy_array_layout layout;
  const char *memory; // if set, `offset` counts from here and not from the file's start
  int64_t offset, stride[AIRY_ARRAY_MOST_AXES]; // in bytes
  const airy_frame *frames;
  const void *own; // what the format's `read` needs

  int64_t grain[AIRY_ARRAY_MOST_AXES]; // the least box that can be decoded; zeros for plain rows
  int64_t chunk_bytes;                 // unpacked, of a chunk, which may reach past the array
  bool biased;                         // int16, stored with 32768 added
  bool sparse;                         // parts that were never written count as zeros
  bool odd_type;                       // of an HDF5 type that its size and sign do not tell
} airy_stored_array;

typedef struct {
  int64_t at[AIRY_ARRAY_MOST_AXES], size[AIRY_ARRAY_MOST_AXES];
} airy_array_box;

// One input that is being opened or listed, by any thread.
typedef struct {
  const char *path;
  const char *dataset;     // NULL unless the name gives one
  const airy_array *given; // the caller's array, in place of a file
  int fd;                  // of the contents, which are unzipped already
  int64_t bytes;
  const char *head; // the first AIRY_ARRAY_HEAD_BYTES, padded with zeros

  // For `list`.
  const char *const *monitor_keys; // ends with NULL; may be NULL
  airy_frame_list *list;
  bool takes_samples; // a TIFF's page of several, which is then listed as its first

  // For `open`.
  const char *default_dataset;
  bool takes_wide_numbers; // as doubles, if they have over 64 bits
} airy_array_source;

// A format has `open`, `list` or both. Either can be derived from the other.
typedef struct airy_array_format {
  const char *name; // for the list in messages; NULL to stay out of it
  bool (*recognise)(const airy_array_source *source);

  // Sets the type, the shape and where the values lie. The caller checks the file's length.
  int (*open)(const airy_array_source *source, airy_pool *pool, airy_stored_array *array,
              airy_err *err);
  // Adds the frames to source->list, those that are seen to be bad with their faults.
  int (*list)(const airy_array_source *source, airy_err *err);
  airy_frame_decoder *decode; // for frames that are AIRY_STORED_BY_LIBRARY

  // The rest are for a file of named datasets. Only the main thread lists those, and `dataset` is
  // NULL for the usual ones.
  int (*list_datasets)(airy_frames *frames, const char *path, const char *dataset, airy_err *err);
  // A packed box of AIRY_ARRAY_CHUNKS in this machine's byte order. *state starts NULL, and is one
  // thread's.
  int (*read)(void **state, const airy_stored_array *array, const airy_array_box *box, void *values,
              airy_err *err);
  void (*free_state)(void *state);
} airy_array_format;

// Lists `count` frames like this one, which lie `frame.bytes` apart, as truncated if they must be.
int airy_array_source_add(const airy_array_source *source, airy_frame frame, int64_t count,
                          airy_err *err);

// Text from `offset` up to the first of the marks, which end with NULL. *text ends before it, or is
// NULL if none comes within 1 MiB.
int airy_array_source_header(const airy_array_source *source, int64_t offset,
                             const char *const *marks, airy_pool *pool, char **text, int64_t *end,
                             airy_err *err);

// A format's `list`, or else the planes of the strided array that its `open` finds.
int airy_array_source_list(const airy_array_source *source, const airy_array_format *format,
                           airy_err *err);

// Lays an array out in frames, which must be sound and alike, and sets its type. Its shape is set
// already, and has a plane for each frame. Evenly spaced plain frames make it strided.
int airy_array_take_frames(airy_stored_array *array, const airy_frame *frames, airy_pool *pool,
                           airy_err *err);

// Sets the strides of values that follow one another in C's order.
void airy_array_pack(airy_stored_array *array);

// The product of the lengths of the first so many axes.
int64_t airy_array_count(const int64_t *shape, int axes);

// From a strided array's first value to the end of its last, if no stride is negative.
int64_t airy_array_span(int rank, const int64_t *shape, const int64_t *stride, int value_bytes);
