// HDF5 plumbing that all formats share. Only one thread at a time may call it, and only the
// main thread for a file that ranks share.
#pragma once

#include "io/hdf5/links.h"
#include "mpi/comm.h"

// Reading gives AIRY_EINPUT and writing AIRY_ERUN. Messages name the file and the object.
bool airy_h5_is_sound(hid_t file); // every object in it opens

// The number of a dataset's axes, or -1.
int airy_h5_rank(hid_t file, const char *name);

// The path of the file that holds the object, at the end of any links. NULL if memory is short.
const char *airy_h5_home(hid_t object, airy_pool *pool);

// A dataset of `rank` axes that lies in one file, whose length can account for its size. It is all
// written, or has a fill value of its own.
int airy_h5_open_dataset(hid_t file, const char *name, int rank, airy_h5_scope *scope,
                         hid_t *dataset, int64_t *shape, airy_err *err);

// The type that reads a dataset of complex numbers, which are compounds of two numbers, in a
// precision. Negative if it holds anything else.
hid_t airy_h5_complex_type(hid_t dataset, airy_precision precision, airy_h5_scope *scope);

// What to do about parts of a dataset that were never written, and have no fill value.
typedef enum {
  AIRY_GAPS_REFUSED,
  AIRY_GAPS_OFFERED, // refused, with --sparse as the remedy
  AIRY_GAPS_TAKEN    // the caller zeroes its buffer before each read
} airy_h5_gaps;

// Of an open dataset that lies in one file.
int airy_h5_check_written(hid_t file, const char *name, hid_t dataset, airy_h5_gaps gaps,
                          airy_err *err);

int airy_h5_read_sparse(hid_t file, const char *name, airy_h5_gaps gaps, hid_t type, int64_t count,
                        void *values, airy_err *err);

// All of a dataset of any shape, of up to 2^26 numbers.
int airy_h5_read_doubles(hid_t file, const char *name, airy_h5_gaps gaps, airy_pool *pool,
                         double **values, int64_t *count, airy_err *err);

// Exactly `count` values, as H5T_NATIVE_DOUBLE or the like.
int airy_h5_read(hid_t file, const char *name, hid_t type, int64_t count, void *values,
                 airy_err *err);
int airy_h5_read_text(hid_t file, const char *name, airy_phrase *text, airy_err *err);

// Exactly `count` strings of fixed length, cut to a phrase's, and repaired to UTF-8.
int airy_h5_read_texts(hid_t file, const char *name, int64_t count, airy_pool *pool,
                       const char ***texts, airy_err *err);

// Refuses an attribute that seems to be a slip for one of these, which the object lacks.
int airy_h5_check_attributes(hid_t object, const char *const *known, airy_err *err);

// A text attribute, or "" if there is none.
airy_phrase airy_h5_attribute(hid_t file, const char *object, const char *name);
void airy_h5_long_attribute(hid_t file, const char *object, const char *name, char *text,
                            size_t room);

// An attribute of several texts, with `joint` between them, cut to fit. "" if there is none.
airy_phrase airy_h5_joined_attribute(hid_t file, const char *object, const char *name,
                                     const char *joint);

// A numeric attribute's values, if it has no more than `most`. Returns their number: 0 if there is
// no such attribute, and -1 if it holds something else.
int64_t airy_h5_numbers(hid_t file, const char *object, const char *name, int64_t most,
                        double *values);

// A box of a dataset, from or to a packed array.
int airy_h5_read_box(hid_t dataset, hid_t type, const int64_t *start, const int64_t *count,
                     void *values, airy_err *err);
int airy_h5_write_box(hid_t dataset, hid_t type, const int64_t *start, const int64_t *count,
                      const void *values, airy_err *err);

// By one rank. A begun draft keeps its permissions.
int airy_h5_create(const char *path, hid_t *file, airy_err *err);

// Collective. A write has reached the operating system when it returns.
int airy_h5_open_shared(const airy_comm *comm, const char *path, hid_t *file, airy_err *err);

// Collective, for a shared file. Passes changed attributes on to the operating system.
int airy_h5_flush(hid_t file, const char *path, airy_err *err);

// Of a created or shared file, after all its other handles. Takes one that failed to open, and
// returns `rc` if that is a failure.
int airy_h5_close(hid_t file, const char *path, int rc, airy_err *err);

enum { AIRY_H5_MOST_AXES = 5 };

typedef struct {
  int rank; // 0 for a scalar
  int64_t shape[AIRY_H5_MOST_AXES];
  int64_t chunk[AIRY_H5_MOST_AXES]; // zeros: contiguous
  const void *values;               // the whole contents, or
  const void *fill; // the one value of a chunked dataset that stays empty; with neither, the
                    // space is allocated now for ranks to write into
  bool typed_ascii; // for texts in a format that allows no other type
} airy_h5_dataset;

// Makes the groups on the way too.
int airy_h5_add(hid_t file, const char *name, hid_t type, airy_h5_dataset what, airy_err *err);

// Fixed-length strings, marked as UTF-8 unless they are ASCII. Rank 0 takes one.
int airy_h5_add_texts(hid_t file, const char *name, const char *const *texts, airy_h5_dataset what,
                      airy_err *err);

// These make an attribute of `object`, or write over one of the same size. Rank 0 is a scalar.
int airy_h5_set_attribute(hid_t file, const char *object, const char *name, const char *text,
                          airy_err *err);
int airy_h5_set_texts(hid_t file, const char *object, const char *name, const char *const *texts,
                      int64_t count, airy_err *err);
int airy_h5_set_numbers(hid_t file, const char *object, const char *name, hid_t type,
                        airy_h5_dataset what, airy_err *err);
