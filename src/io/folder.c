#include "io/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/draft.h"
#include "io/file.h"

enum { MOST_OPEN_FOLDERS = 16 };

bool airy_folder_exists(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool airy_folder_has_any(const char *folder, const char *const *names) {
  char path[PATH_MAX];
  for (; *names; names++)
    if (snprintf(path, sizeof path, "%s/%s", folder, *names) < PATH_MAX && airy_file_exists(path))
      return true;
  return false;
}

static bool lies_below(const char *outer, const char *path) {
  char inner[PATH_MAX];
  size_t length = strlen(outer);
  return realpath(path, inner) && !strncmp(outer, inner, length) &&
         (!inner[length] || inner[length] == '/');
}

bool airy_folder_holds(const char *folder, const char *path) {
  char outer[PATH_MAX], parent[PATH_MAX];
  snprintf(parent, sizeof parent, "%.*s.", (int)(basename(path) - path), path);
  return realpath(folder, outer) && (lies_below(outer, path) || lies_below(outer, parent));
}

static int is_entry(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

int airy_folder_walk(const char *folder, int depth, airy_file_visitor *visit, void *self,
                     airy_err *err) {
  int rc;
  struct dirent **entries = NULL;
  char path[PATH_MAX];
  int count = scandir(folder, &entries, is_entry, versionsort);
  NEED(count >= 0, errno == ENOMEM ? AIRY_ERUN : AIRY_EINPUT, "%s: %s", folder, strerror(errno));
  for (int i = 0; i < count; i++) {
    NEED(snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name) < PATH_MAX, AIRY_EINPUT,
         "%s: %s", folder, strerror(ENAMETOOLONG));
    if (entries[i]->d_type == DT_REG || !airy_folder_exists(path))
      TRY(visit(self, path, err));
    else if (depth)
      TRY(airy_folder_walk(path, depth - 1, visit, self, err));
  }
done:
  for (int i = 0; i < count; i++) free(entries[i]);
  free(entries);
  return rc;
}

int airy_folder_make_way(const char *path, airy_err *err) {
  int rc = AIRY_OK;
  char folder[PATH_MAX];
  const char *slash = strrchr(path, '/');
  if (!slash || slash == path) goto done;
  snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
  if (airy_folder_exists(folder)) goto done;
  TRY(airy_folder_make_way(folder, err));
  NEED(!mkdir(folder, ACCESSPERMS) || errno == EEXIST, AIRY_ERUN, "%s: %s", folder,
       strerror(errno));
done:
  return rc;
}

// Some file systems cannot sync a folder. Its files are whole either way.
static int sync_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status;
  (void)place;
  int fd = kind == FTW_D ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
  if (fd < 0) return 0;
  fsync(fd);
  close(fd);
  return 0;
}

void airy_folder_sync(const char *folder) { nftw(folder, sync_entry, MOST_OPEN_FOLDERS, FTW_PHYS); }

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status;
  (void)kind;
  (void)place;
  return remove(path);
}

// Those at the top go first. They describe the rest, so what a kill leaves does not look whole.
static void remove_top_files(const char *folder) {
  int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  DIR *listing = fd < 0 ? NULL : fdopendir(fd);
  if (fd >= 0 && !listing) close(fd);
  if (!listing) return;
  for (const struct dirent *entry; (entry = readdir(listing));) unlinkat(fd, entry->d_name, 0);
  closedir(listing);
}

int airy_folder_remove(const char *folder, airy_err *err) {
  if (!airy_file_exists(folder)) return AIRY_OK;
  remove_top_files(folder);
  if (!nftw(folder, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS)) return AIRY_OK;
  return FAILURE(AIRY_ERUN, "cannot remove %s: %s", folder, strerror(errno));
}

int airy_folder_rename(const char *draft, const char *path, bool may_replace, airy_err *err) {
  int rc;
  char old[PATH_MAX];
  struct stat status;
  if (!may_replace || stat(path, &status)) return airy_draft_rename(draft, path, false, err);
  chmod(draft, (status.st_mode & ALLPERMS) | S_IRWXU);
  if (!renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE))
    return airy_folder_remove(draft, err);
  // NFS and GPFS cannot exchange names.
  snprintf(old, sizeof old, "%s.old", draft);
  TRY(airy_folder_remove(old, err));
  NEED(!rename(path, old) && !rename(draft, path), AIRY_ERUN, "%s: %s", path, strerror(errno));
  rc = airy_folder_remove(old, err);
done:
  return rc;
}
