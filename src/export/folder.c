#include "export/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/draft.h"
#include "io/file.h"
#include "io/folder.h"
#include "run/files/targets.h"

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
  NEED(!airy_folder_holds(folder->path, input) && !airy_folder_holds(folder->partial, input),
       AIRY_EINPUT, "-o %s would replace the input %s; choose another name", name, input);
  TRY(check_vacant(folder, err));
  NEED(overwrite || !airy_file_exists(folder->partial), AIRY_EINPUT,
       "%s exists, from a run that is going on or was killed; pass --overwrite", folder->partial);
done:
  return rc;
}

// The lock is on the folder itself, and so ends with the run that holds it.
static int lock(const airy_export_folder *folder, int *fd, airy_err *err) {
  int rc;
  *fd = open(folder->partial, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  NEED(*fd >= 0, AIRY_EINPUT, "%s: %s", folder->partial, strerror(errno));
  NEED(!flock(*fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK, AIRY_EINPUT,
       "another run is writing %s", folder->partial);
done:
  return rc;
}

int airy_export_folder_begin(airy_export_folder *folder, airy_err *err) {
  int rc, old = -1, own = -1;
  if (folder->overwrite && airy_file_exists(folder->partial)) {
    TRY(lock(folder, &old, err));
    TRY(airy_folder_remove(folder->partial, err));
  }
  NEED(!mkdir(folder->partial, 0777), AIRY_EINPUT, "%s: %s", folder->partial, strerror(errno));
  TRY(lock(folder, &own, err));
  folder->lock = own;
  own = -1;
done:
  if (old >= 0) close(old);
  if (own >= 0) close(own);
  return rc;
}

int airy_export_folder_publish(airy_export_folder *folder, airy_err *err) {
  int rc;
  TRY(check_vacant(folder, err));
  airy_folder_sync(folder->partial);
  TRY(airy_folder_rename(folder->partial, folder->path, folder->overwrite, err));
  close(folder->lock);
  folder->lock = -1;
  rc = airy_draft_sync_folder(folder->path, err);
done:
  return rc;
}

void airy_export_folder_discard(airy_export_folder *folder) {
  if (folder->lock < 0) return;
  airy_folder_remove(folder->partial, &(airy_err){""});
  close(folder->lock);
  folder->lock = -1;
}
