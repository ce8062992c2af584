// The files that a job reads, including those named inside others: what they hold, whether all
// ranks see the same, and whether they stay as they were.
#pragma once

#include "core/pool.h"
#include "core/text.h"
#include "io/held.h"
#include "mpi/lockstep.h"

// Enough to tell a file from what it becomes.
typedef struct {
  int64_t bytes, modified_s, modified_ns; // in this order, for the fingerprint
  uint64_t device, inode;
  int64_t changed_ns; // moves with the content even if the time of modification is put back
} airy_file_version;

typedef struct airy_input {
  const char *path;
  const airy_array *held;    // NULL for a file
  airy_file_version version; // when it was added
  bool bulk;                 // one of many files of data
  bool watched;              // it is read during the work
  int list;                  // of bulk files
  bool growing;              // a writer may add to it at any time
  bool is_new;               // format version 1 did not read it

  // Set by airy_inputs_digest.
  bool large, sampled;
  uint32_t sample, digest;

  struct airy_input *next;
  struct airy_input *child[2]; // in a tree that is searched by inode
} airy_input;

// The caller sets `step`, `held` and `never_resumed`, and zeroes the rest. Free the pool.
typedef struct {
  airy_lockstep step;
  const airy_held *held;
  bool never_resumed; // so the fingerprint may leave out what the caller holds
  airy_pool pool;
  airy_input *first, *last;
  int64_t count, bulk_bytes;
  int lists;
  uint32_t notes, new_notes; // their checksums
  const char *change;        // NULL, or why format version 1 has other numbers for this job
  bool bulk_compared;
} airy_inputs;

// The array of numbers that the caller has put under this name, or NULL. It lasts as long as the
// job. The calls below take such a name as they take a path. `inputs` may be NULL.
const airy_array *airy_inputs_find_array(const airy_inputs *inputs, const char *name);

// A meeting of the lockstep. Checks that the file can be read, and that it is the same on all
// ranks. It must be read whole before the work, unless it is then watched.
int airy_inputs_add(airy_inputs *inputs, const char *path, airy_err *err);

// One of many files of data, which count as large once they are so together. It is watched. Only
// rank 0 looks at these, as only it makes the fingerprint.
int airy_inputs_add_bulk(airy_inputs *inputs, const char *path, airy_err *err);

// The same again, unless it is an input already.
int airy_inputs_add_linked(airy_inputs *inputs, const char *path, airy_err *err);

// The same for a file that is read whole before the work, and that the fingerprints of format
// version 1 do not cover.
int airy_inputs_add_new(airy_inputs *inputs, const char *path, airy_err *err);

// A writer is adding to this input, and leaves alone what the job reads. So it may change.
void airy_inputs_let_grow(airy_inputs *inputs, const char *path);

// The bulk files that follow play another part than those before, as darks after frames. Each such
// list has some of its files sampled.
void airy_inputs_begin_list(airy_inputs *inputs);

// Has the file watched, as it will be read during the work.
void airy_inputs_watch(airy_inputs *inputs, const char *path);

// The files that were added after this one, or all if it is NULL, have been read whole. They may
// change once the work has begun.
void airy_inputs_unwatch_after(airy_inputs *inputs, const airy_input *earlier);

// Has the fingerprint cover how the last file is read, such as which of its datasets.
void airy_inputs_note(airy_inputs *inputs, const char *text);

// The same for what the fingerprints of format version 1 do not cover.
void airy_inputs_note_new(airy_inputs *inputs, const char *text);

// This job has other numbers than it had in format version 1, whose files may then not be
// continued. The phrase says why, and is borrowed.
void airy_inputs_note_change(airy_inputs *inputs, const char *change);

// The input that is the same file, or NULL.
const char *airy_inputs_find(const airy_inputs *inputs, const char *path);
const char *airy_inputs_find_inode(const airy_inputs *inputs, uint64_t device, uint64_t inode);

// A meeting of the lockstep, once all files are added. AIRY_EINPUT if a rank sees something else
// than rank 0 in a sample of the watched files. A second call does nothing.
int airy_inputs_compare_ranks(airy_inputs *inputs, airy_err *err);

// The inputs' half of the fingerprint, as it is now and as it was in format version 1.
typedef struct {
  uint32_t now, in_version_1;
} airy_inputs_crc;

// By rank 0. Also gives each input its own digest. Refuses a file that has changed since it was
// added.
int airy_inputs_digest(airy_inputs *inputs, airy_inputs_crc *crc, airy_err *err);

// AIRY_ERUN if a watched file that this rank has looked at has changed.
int airy_inputs_verify(const airy_inputs *inputs, airy_err *err);

// Their paths, a line each. NULL if memory is short.
const char *airy_inputs_list(const airy_inputs *inputs, airy_pool *pool);
