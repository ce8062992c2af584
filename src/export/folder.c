#include "export/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/draft.h"
#include "io/file.h"
#include "run/files/targets.h"

static int remove_below(const char *path, const struct stat *status, int kind, struct FTW *at) {
  (void)status;
  (void)kind;
  return at->level ? remove(path) : 0;
}

static int empty(const char *folder) { return nftw(folder, remove_below, 8, FTW_DEPTH | FTW_PHYS); }

static bool holds(const char *folder, const char *path) {
  char *outer = realpath(folder, NULL), *inner = realpath(path, NULL);
  bool inside =
      outer && inner && !strncmp(outer, inner, strlen(outer)) && inner[strlen(outer)] == '/';
  free(outer);
  free(inner);
  return inside;
}

static int check_vacant(const airy_export_folder *folder, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  const char *mark;
  if (!folder->overwrite) return airy_target_refuse_existing(folder->path, err);
  PRINT(&pool, mark, "%s/table.dat", folder->path);
  NEED(!airy_file_exists(folder->path) || airy_file_exists(mark), AIRY_EINPUT,
       "%s is no Measurement Set, so --overwrite leaves it alone; choose another name",
       folder->path);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_export_folder_check(airy_export_folder *folder, const char *name, const char *input,
                             bool overwrite, airy_pool *pool, airy_err *err) {
  int rc;
  *folder = (airy_export_folder){.overwrite = overwrite, .lock = -1};
  TRY(airy_draft_follow_links(name, pool, &folder->path, err));
  PRINT(pool, folder->partial, "%s" AIRY_PARTIAL_SUFFIX, folder->path);
  // casacore would expand these, and so write somewhere else.
  NEED(!strchr(folder->path, '$') && *folder->path != '~' && !strstr(folder->path, "::"),
       AIRY_EINPUT, "-o %s has a $, a :: or a leading ~, which casacore cannot take", name);
  NEED(!holds(folder->path, input) && !holds(folder->partial, input), AIRY_EINPUT,
       "-o %s would replace the input %s; choose another name", name, input);
  TRY(check_vacant(folder, err));
  NEED(overwrite || !airy_file_exists(folder->partial), AIRY_EINPUT,
       "%s exists, from a run that is going on or was killed; pass --overwrite", folder->partial);
done:
  return rc;
}

int airy_export_folder_begin(airy_export_folder *folder, airy_err *err) {
  int rc, fd = -1;
  NEED(!mkdir(folder->partial, 0777) || (errno == EEXIST && folder->overwrite), AIRY_EINPUT,
       "%s: %s", folder->partial, strerror(errno));
  fd = open(folder->partial, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  NEED(fd >= 0, AIRY_EINPUT, "%s: %s", folder->partial, strerror(errno));
  NEED(!flock(fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK, AIRY_EINPUT,
       "another run is writing %s", folder->partial);
  folder->lock = fd;
  fd = -1;
  NEED(!empty(folder->partial), AIRY_ERUN, "%s: %s", folder->partial, strerror(errno));
done:
  if (fd >= 0) close(fd);
  return rc;
}

// An old one changes places with the new, and is then discarded as the partial folder.
int airy_export_folder_publish(airy_export_folder *folder, airy_err *err) {
  int rc;
  TRY(check_vacant(folder, err));
  if (!airy_file_exists(folder->path) ||
      renameat2(AT_FDCWD, folder->partial, AT_FDCWD, folder->path, RENAME_EXCHANGE)) {
    empty(folder->path); // on a file system that cannot exchange names
    NEED(!rename(folder->partial, folder->path), AIRY_ERUN, "%s: %s", folder->path,
         strerror(errno));
    close(folder->lock);
    folder->lock = -1;
  }
  rc = airy_draft_sync_folder(folder->path, err);
done:
  return rc;
}

void airy_export_folder_discard(airy_export_folder *folder) {
  if (folder->lock < 0) return;
  empty(folder->partial);
  rmdir(folder->partial);
  close(folder->lock);
  folder->lock = -1;
}
