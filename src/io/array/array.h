// Opens an array of any format by its name, and reads boxes of it on any thread.
#pragma once

#include "io/array/table.h"

// A gzipped array has no boxes to seek to, so it is held whole.
enum { AIRY_MOST_UNZIPPED_BYTES = 256 << 20 };

typedef struct {
  const airy_array *given;     // the caller's array of that name, or NULL for a file
  const char *default_dataset; // of an HDF5 file whose name gives none
  bool sparse;                 // takes parts that were never written as zeros
  bool takes_wide_numbers;     // as doubles, if they have over 64 bits

  // If set, it stands in for the TIFF format's `open`, to give the pages their axes.
  int (*open_tiff)(void *self, const airy_array_source *source, airy_pool *pool,
                   airy_stored_array *array, airy_err *err);
  void *self;
} airy_array_choice;

// Reads the headers of FILE, FILE::/dataset or FILE:/dataset. The array lives in the pool, and
// needs no closing. After a failure, its format is NULL unless one knew the file.
int airy_array_open(const char *name, airy_array_choice choice, airy_pool *pool,
                    airy_stored_array *array, airy_err *err);

// Starts zeroed, and keeps its last file open. Any one thread may use it. Close it before it reads
// another array.
typedef struct {
  const char *path; // of the open file, or NULL
  int fd;
  int64_t file_bytes;
  airy_frame_reader frames;
  const airy_array_format *format; // that `state` belongs to
  void *state;
} airy_array_reader;

// Makes reader->fd that file's, unless it is already.
int airy_array_reader_open(airy_array_reader *reader, const char *path, airy_err *err);

// A box that is not empty, packed in C's order and in this machine's byte order.
int airy_array_read(airy_array_reader *reader, const airy_stored_array *array,
                    const airy_array_box *box, void *values, airy_err *err);

// The same, with each value made a double.
int airy_array_read_doubles(airy_array_reader *reader, const airy_stored_array *array,
                            const airy_array_box *box, double *values, airy_err *err);

void airy_array_reader_close(airy_array_reader *reader);
