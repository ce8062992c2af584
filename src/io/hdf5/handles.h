// HDF5 itself, its handles, and the opening of a file to read.
#pragma once

#include <hdf5.h>

#include "core/pool.h"
#include "core/text.h"

// Handles that close together, in reverse order. Starts zeroed.
typedef struct {
  hid_t ids[16];
  int count;
} airy_h5_scope;

// Returns the handle. HDF5 passes a failed one on, so only the last call of a chain needs a check.
hid_t airy_h5_keep(airy_h5_scope *scope, hid_t id);
void airy_h5_release(airy_h5_scope *scope);

// Settings for the whole process, which only the program may make, before any other call.
void airy_h5_own_library(void);

// Around all use of HDF5 that libairy or a worker thread can reach. Entering takes the process's
// one lock and starts HDF5. Leaving puts the host's error handler back.
typedef struct {
  bool known; // false if the host set its handler through HDF5's oldest interface
  H5E_auto2_t handler;
  void *data;
} airy_h5_host;

airy_h5_host airy_h5_enter(void);
void airy_h5_leave(airy_h5_host host);

// A job holds the lock itself, so that HDF5 starts only if it opens such a file. It calls this
// last.
void airy_h5_restore_handler(void);

// HDF5's reason for the last failure.
airy_phrase airy_h5_reason(void);

// The list with which we open or create an output.
hid_t airy_h5_access_list(const char *path, airy_h5_scope *scope);

bool airy_h5_is_hdf5(const char *path); // by its signature, without starting HDF5

// A file that a writer holds in SWMR mode opens too, and shows what has been flushed.
int airy_h5_open(const char *path, airy_h5_scope *scope, hid_t *file, airy_err *err);
bool airy_h5_is_growing(hid_t object); // it lies in such a file

// The same for a file that this process may have open for writing.
int airy_h5_open_output(const char *path, airy_h5_scope *scope, hid_t *file, airy_err *err);
