// One image in a file or in memory, and a reader that decodes it a piece at a time.
#pragma once

#include "core/buffer.h"
#include "core/machine.h"
#include "core/text.h"
#include "io/array/element.h"
#include "io/array/marks.h"
#include "io/codecs/md5.h"

enum { AIRY_MOST_PIXELS = 1 << 30 };

typedef enum {
  AIRY_STORED_PLAIN,
  AIRY_STORED_BYTE_OFFSET,     // CBF's
  AIRY_STORED_BITSHUFFLE_LZ4,  // HDF5's filter 32008
  AIRY_STORED_BITSHUFFLE_ZSTD, // the same
  AIRY_STORED_BLOSC,           // HDF5's filter 32001
  AIRY_STORED_LZ4,             // HDF5's filter 32004
  AIRY_STORED_DEFLATE,
  AIRY_STORED_SHUFFLE_DEFLATE,
  AIRY_STORED_STRIDED,    // plain, but not packed in C's order, or not aligned in memory
  AIRY_STORED_FIT2D_BITS, // each row in whole 32-bit words
  AIRY_STORED_BY_LIBRARY, // which `decode` calls
  AIRY_STORED_HDF5        // in a way that only HDF5 can read
} airy_storage;

// Outputs hold these numbers.
typedef enum {
  AIRY_FRAME_SOUND,
  AIRY_FRAME_TRUNCATED,
  AIRY_FRAME_CORRUPT,
  AIRY_FRAME_UNWRITTEN,
  AIRY_FRAME_BAD_MONITOR
} airy_frame_fault;

typedef struct {
  int64_t top, left, rows, columns;
} airy_frame_window;

// Part of a frame of the open file, packed and in this machine's byte order. False if the frame is
// corrupt. From any thread.
struct airy_frame;
typedef bool airy_frame_decoder(int fd, const struct airy_frame *frame,
                                const airy_frame_window *window, void *values);

typedef struct airy_frame {
  const char *path, *dataset; // the second is NULL but in HDF5
  int64_t index;              // within those
  int64_t rows, columns;
  airy_marks marks;
  int64_t offset, bytes;
  int64_t stride[2]; // bytes from row to row and from column to column, if it is strided
  airy_frame_decoder *decode;
  const void *memory;     // if set, the stored bytes are here and not in the file
  int64_t unzipped_bytes; // of a gzipped file, if it is to be unzipped at one stroke
  const char *problem;    // the whole message, for a fault that needs more words
  double monitor;         // the product of its monitors, or the first bad one; 0 if there is none
  int monitors;           // those in the product
  airy_frame_fault fault;
  airy_storage storage;
  int sample, more_samples; // of a TIFF's page: which this is, and how many follow its first
  airy_element type;
  bool interleaved; // the samples alternate
  bool gzipped, in_tiff;
  bool has_monitor;  // false too if the bad one is not in its file, and so counts as 0
  bool needs_fetch;  // by airy_frames_fetch, before a reader can have it
  airy_md5_text md5; // that the stored bytes must have, or ""
} airy_frame;

// Multiplies in the next of a frame's monitors, which count from 0. One that is not positive and
// finite ends the product, and then `monitors` is its number.
void airy_frame_add_monitor(airy_frame *frame, int number, double value);
void airy_frame_lack_monitor(airy_frame *frame, int number);

static inline int64_t airy_frame_unpacked_bytes(const airy_frame *frame) {
  return frame->rows * frame->columns * frame->type.bytes;
}

// In size and type, though not perhaps in byte order.
static inline bool airy_frames_are_alike(const airy_frame *a, const airy_frame *b) {
  return a->rows == b->rows && a->columns == b->columns && a->type.kind == b->type.kind &&
         a->type.bytes == b->type.bytes;
}

// Any number of its values can be unpacked at a time.
bool airy_storage_streams(airy_storage storage);

// The copies of all of its values that unpacking a frame makes.
int airy_storage_copies(airy_storage storage);

// The most that compressed values can have shrunk by.
int64_t airy_storage_most_ratio(airy_storage storage);

// "FILE: frame 7"
airy_err airy_frame_name(const airy_frame *frame);

// Names the frame and the fault, and returns AIRY_EINPUT.
int airy_frame_refuse(const airy_frame *frame, airy_frame_fault fault, airy_err *err);

// Starts zeroed, and keeps its buffers from frame to frame. Any one thread may use it.
typedef struct {
  airy_frame frame; // whose `fault` is set if a call fails for that reason
  const struct airy_unpack_kernels *kernels;
  bool has_file;
  int fd;
  int64_t next, unread;    // the place and number of the stored bytes that are still in the file
  const uint8_t *at, *end; // those that are at hand
  int64_t packed;          // bytes of values that are yet to be unpacked
  const uint8_t *ready;    // values that are unpacked, and yet to be read
  int64_t ready_bytes, block_bytes;
  uint64_t previous; // the last value, which byte offsets count from
  airy_md5 md5;      // of the stored bytes so far, if the frame has one
  airy_buffer window, shuffled, block;
  struct ZSTD_DCtx_s *zstd; // once a frame has needed it
} airy_frame_reader;

// About what a reader holds for this frame.
int64_t airy_frame_reader_bytes(const airy_frame *frame);

int airy_frame_start(airy_frame_reader *reader, const airy_frame *frame, airy_cpu_level level,
                     airy_err *err);

// The same in a file that is open, and unzipped. The descriptor stays the caller's.
int airy_frame_start_in(airy_frame_reader *reader, const airy_frame *frame, int fd,
                        airy_cpu_level level, airy_err *err);

// The next values, in this machine's byte order and until the next call. They are put in `room` or
// left where they are. Reading the last one also checks that nothing is left over, and the MD5.
int airy_frame_read(airy_frame_reader *reader, int64_t count, void *room, const void **values,
                    airy_err *err);

// Before each of up to AIRY_MD5_LANES readers reads `count` values: fetches their stored bytes
// together, so that their MD5s are found in SIMD lanes. It only saves time.
int airy_frames_read_ahead(airy_frame_reader *const *readers, int lanes, int64_t count,
                           airy_cpu_level level, airy_err *err);

// For a reader that has just started on LZ4 blocks: the stored bytes after the chunk's header.
int airy_frame_read_blocks(airy_frame_reader *reader, void *stored, int64_t *bytes, airy_err *err);

void airy_frame_reader_clear(airy_frame_reader *reader);

static inline int64_t airy_big_endian(const uint8_t *bytes, int count) {
  uint64_t number = 0;
  for (int i = 0; i < count; i++) number = number << 8 | bytes[i];
  return (int64_t)(number & INT64_MAX);
}
