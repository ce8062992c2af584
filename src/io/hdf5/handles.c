#include "io/hdf5/handles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"
#include "core/lock.h"
#include "io/file.h"
#include "io/held.h"

hid_t airy_h5_keep(airy_h5_scope *scope, hid_t id) {
  if (id >= 0 && scope->count < COUNT_OF(scope->ids)) scope->ids[scope->count++] = id;
  return id;
}

void airy_h5_release(airy_h5_scope *scope) {
  while (scope->count) H5Idec_ref(scope->ids[--scope->count]);
}

static herr_t take_innermost(unsigned depth, const H5E_error2_t *error, void *phrase) {
  airy_phrase *reason = phrase;
  if (depth || !error->desc) return 0;
  // A failed system call comes with a page of details around its message.
  const char *marker = "error message = '", *system = strstr(error->desc, marker);
  const char *text = system ? system + strlen(marker) : error->desc;
  snprintf(reason->text, sizeof reason->text, "%.*s", (int)strcspn(text, system ? "'" : "\n"),
           text);
  return 0;
}

airy_phrase airy_h5_reason(void) {
  airy_phrase reason = {"HDF5 gave no reason"};
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, &reason);
  if (strstr(reason.text, "bad") && strstr(reason.text, "version number"))
    return airy_text_print(
        "it needs a newer HDF5 than airy's %d.%d, or is damaged (%s); h5py avoids the newest "
        "layouts with libver=\"v114\"",
        H5_VERS_MAJOR, H5_VERS_MINOR, reason.text);
  return reason;
}

void airy_h5_own_library(void) {
  H5dont_atexit(); // its handler crashes after a failed close
  // Clusters often lack locks. Only this reaches the virtual sources that HDF5 opens itself.
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", true);
}

airy_h5_host airy_h5_enter(void) {
  airy_h5_host host = {0};
  airy_lock(AIRY_LOCK_HDF5);
  host.known = H5Eget_auto2(H5E_DEFAULT, &host.handler, &host.data) >= 0;
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  return host;
}

void airy_h5_leave(airy_h5_host host) {
  H5Eclear2(H5E_DEFAULT);
  if (host.known) H5Eset_auto2(H5E_DEFAULT, host.handler, host.data);
  airy_unlock(AIRY_LOCK_HDF5);
}

typedef struct {
  char signature[8];
  uint8_t version, address_bytes, length_bytes;
  uint8_t status; // from version 3 on, what the writer that has the file open is doing
} superblock;

enum { VERSION_WITH_STATUS = 3, WRITING = 1, WRITING_FOR_READERS = 4 };

// It starts the file, or follows a user block of 512 bytes times a power of two.
static bool read_superblock(const char *path, superblock *block) {
  static const char signature[8] = {'\x89', 'H', 'D', 'F', '\r', '\n', '\x1A', '\n'};
  int fd;
  int64_t bytes;
  bool found = false;
  *block = (superblock){0};
  if (airy_file_open(path, &fd, &bytes, &(airy_err){""})) return false;
  for (int64_t at = 0; !found && at < bytes; at = airy_max(2 * at, 512))
    found = pread(fd, block, sizeof *block, at) >= (ssize_t)sizeof signature &&
            !memcmp(block->signature, signature, sizeof signature);
  close(fd);
  if (block->version < VERSION_WITH_STATUS) block->status = 0;
  return found;
}

bool airy_h5_is_hdf5(const char *path) { return read_superblock(path, &(superblock){0}); }

bool airy_h5_is_growing(hid_t object) {
  unsigned intent = 0;
  hid_t file = H5Iget_file_id(object);
  H5Fget_intent(file, &intent);
  H5Idec_ref(file);
  return intent & H5F_ACC_SWMR_READ;
}

// The host's error handler, from when this thread opened a file outside airy_h5_enter.
static _Thread_local airy_h5_host displaced;

void airy_h5_restore_handler(void) {
  if (displaced.handler) H5Eset_auto2(H5E_DEFAULT, displaced.handler, displaced.data);
  displaced.handler = NULL;
}

// Inputs keep HDF5's default for locks. It opens virtual sources with that, as the host may any
// file, and it refuses to have one file open with two settings.
static hid_t input_list(const char *path, airy_h5_scope *scope) {
  airy_h5_host host = {0};
  if (H5Eget_auto2(H5E_DEFAULT, &host.handler, &host.data) >= 0 && host.handler) displaced = host;
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL); // it would print
  hid_t list = airy_h5_keep(scope, H5Pcreate(H5P_FILE_ACCESS));
  // The default driver follows the link to such a file, and finds no name at its end.
  if (airy_path_is_in_memory(path)) H5Pset_fapl_stdio(list);
  return list;
}

hid_t airy_h5_access_list(const char *path, airy_h5_scope *scope) {
  hid_t list = input_list(path, scope);
  H5Pset_file_locking(list, false, true); // our claims serve, and a forked child would keep these
  return list;
}

static int open_to_read(const char *path, bool is_output, airy_h5_scope *scope, hid_t *file,
                        airy_err *err) {
  int rc;
  superblock block;
  TRY(airy_file_check(path, NULL, err));
  NEED(read_superblock(path, &block), AIRY_EINPUT,
       "%s is not a whole HDF5 file: it has no signature", path);
  hid_t list = is_output ? airy_h5_access_list(path, scope) : input_list(path, scope);
  unsigned mode = block.status & WRITING_FOR_READERS ? H5F_ACC_SWMR_READ : H5F_ACC_RDONLY;
  *file = airy_h5_keep(scope, H5Fopen(path, mode, list));
  // HDF5's own reason offers h5clear, which would ruin a file that is being written.
  NEED(*file >= 0 || block.status != WRITING, AIRY_EINPUT,
       "%s is open for writing, or its writer died; wait until it is closed, or have the writer "
       "turn on SWMR mode. Repair only a copy",
       path);
  NEED(*file >= 0, AIRY_EINPUT, "%s is not a whole HDF5 file: %s", path, airy_h5_reason().text);
done:
  return rc;
}

int airy_h5_open(const char *path, airy_h5_scope *scope, hid_t *file, airy_err *err) {
  return open_to_read(path, false, scope, file, err);
}

int airy_h5_open_output(const char *path, airy_h5_scope *scope, hid_t *file, airy_err *err) {
  return open_to_read(path, true, scope, file, err);
}
