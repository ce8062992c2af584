// The files that an HDF5 file names: by external links, as virtual sources, and as external
// storage. Each is relative to the file that names it. Left to itself, HDF5 would also look in the
// working folder, wait on a pipe, and give zeros for what is missing, so inputs' objects are never
// opened by HDF5's own search.
#pragma once

#include <limits.h>

#include "io/hdf5/handles.h"

// Where a path ends: at the hard link `leaf` of `group`. Clear it even after a failure.
typedef struct {
  hid_t group;
  char leaf[PATH_MAX];
  bool found;
  bool lacks_file; // a link on the way names a file that does not open
  int links;       // followed so far
} airy_h5_target;

// A path that does not exist is no failure, but a link on it that leads nowhere is. It allocates
// nothing, so that short memory cannot pass for a missing object.
int airy_h5_resolve(hid_t file, const char *path, airy_h5_target *target, airy_err *err);
void airy_h5_target_clear(airy_h5_target *target);

bool airy_h5_has(hid_t file, const char *name); // a link that leads nowhere counts

// True if the file does not open, or one that a link on the way to the object names.
bool airy_h5_lacks_file(const char *path, const char *object);

// Until airy_h5_check_storage has passed, neither read the dataset nor ask for its space.
int airy_h5_open_linked(hid_t file, const char *path, airy_h5_scope *scope, hid_t *dataset,
                        airy_err *err);

// Checks that a dataset's virtual sources or external storage are all there, and do not form
// a loop. A caller that takes missing sources must read nothing that they would hold.
int airy_h5_check_storage(hid_t dataset, bool takes_missing_sources, airy_err *err);

typedef struct {
  const char *file;    // as the mapping names it
  char path[PATH_MAX]; // where that must be
  const char *dataset;
  bool numbered; // the mapping has a source for each block
} airy_h5_source;

// Of a virtual dataset with this creation list, in the file `home`. The names live in the pool.
int airy_h5_name_source(hid_t layout, const char *home, size_t mapping, int64_t block,
                        airy_pool *pool, airy_h5_source *source, airy_err *err);
