// A TCZYX stack in an array of any format, and the reading of its boxes.
#pragma once

#include "io/array/array.h"
#include "run/files/inputs.h"
#include "volume/view.h"

typedef enum {
  AIRY_IN_PLANES, // of a file, plain and evenly spaced
  AIRY_IN_MEMORY, // the same, and fit to be used where they lie
  AIRY_IN_ARRAY,  // in any other way
  AIRY_IN_FILES   // each of which is a stack of its own
} airy_stack_storage;

// The attributes of OME's Channel that tell channels apart. The list ends with NULL.
enum { AIRY_CHANNEL_KEYS = 7 };
extern const char *const airy_channel_keys[AIRY_CHANNEL_KEYS + 1];

typedef struct {
  const char *values[AIRY_CHANNEL_KEYS]; // NULL where the file has none
} airy_channel_label;

typedef struct airy_stack {
  const char *path, *dataset;
  const airy_stored_array *array; // NULL unless it was opened by name, from one array
  int64_t times, channels;
  airy_form form;
  double interval_s;                        // 0 if unknown
  const airy_channel_label *channel_labels; // for each channel, or NULL
  int64_t pages_left_out;                   // at the file's end, as they make no whole volume
  const char *change;                       // NULL, or how airy 0.1.0 misread the file

  airy_stack_storage storage;
  int64_t offset, step[3]; // bytes to the first plane, and to the next along T, C and Z
  void *memory;
  int64_t grain[3];               // the least that can be decoded; zeros if nothing is packed
  int64_t chunk_bytes;            // unpacked, of a chunk, which may reach over many volumes
  int axis_of[5];                 // the array's axis for each of TCZYX, or -1 if it has length 1
  struct airy_chunk_cache *cache; // a job's, while it runs; or NULL
  const struct airy_stack *files; // [t][c][z]
  int64_t file_counts[3];
  bool big_endian;
  bool sparse;  // parts that were never written count as zeros
  bool trusted; // our own, in which infinities may stand
} airy_stack;

typedef struct {
  int64_t series;            // of an OME-TIFF, or a stage position; -1 if there must be just one
  int64_t level;             // of an OME-Zarr image
  bool ignores_calibration;  // so that an unknown unit is no error
  bool sparse;               // takes parts that were never written as zeros
  const airy_inputs *inputs; // for the arrays of the library's caller; may be NULL
} airy_stack_choice;

// Reads the headers of an array as airy_array_open does, of an OME-Zarr image, or of numbered
// files. The stack lives in the pool.
int airy_stack_open(const char *name, airy_stack_choice choice, airy_pool *pool, airy_stack *stack,
                    airy_err *err);

// Lists the files that hold the voxels. `inputs` may be NULL.
int airy_stack_add_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err);

// The same for a stack that is read whole before the work. A meeting of the lockstep.
int airy_stack_add_whole_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err);

// Sets `step` for planes that follow one another in TCZ order.
void airy_stack_pack(airy_stack *stack);

// Where a voxel of a volume, which counts channels fastest, lies among plain planes.
int64_t airy_stack_offset(const airy_stack *stack, int64_t volume, int64_t z, int64_t y, int64_t x);

airy_view airy_stack_view(const airy_stack *stack, char *start, int64_t volume); // of such planes
bool airy_stack_can_map(const airy_stack *stack);

// Starts zeroed, and keeps its last file open. Any one thread may use it.
typedef struct {
  bool maps; // the caller's leave; mapped pages count as the process's memory
  const airy_stack *stack;
  airy_array_reader array;
  char *map;
} airy_stack_reader;

// The box, where it lies or packed into `room`, until the next call. Refuses NaN and infinity.
int airy_stack_read(airy_stack_reader *reader, const airy_stack *stack, int64_t volume,
                    airy_box box, void *room, airy_view *view, airy_err *err);

// A packed box of the stack's array, past any cache.
int airy_stack_read_array(airy_array_reader *reader, const airy_stack *stack, int64_t volume,
                          airy_box box, void *values, airy_err *err);

void airy_stack_reader_close(airy_stack_reader *reader);
