#include "run/files/targets.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/base.h"
#include "io/draft.h"
#include "io/file.h"
#include "io/folder.h"

int airy_target_resolve(airy_targets *targets, airy_target *target, airy_err *err) {
  int rc = AIRY_OK;
  const char *suffix = target->suffix ? target->suffix : AIRY_PARTIAL_SUFFIX;
  if (target->partial) goto done;
  if (targets->in_memory &&
      !strncmp(target->name, AIRY_MEMORY_PREFIX, strlen(AIRY_MEMORY_PREFIX))) {
    TRY(airy_memory_file_create(&target->memory, NULL, 0, err));
    target->path = target->partial = target->memory.path;
    target->standing = AIRY_REPLACE;
    goto done;
  }
  TRY(airy_draft_follow_links(target->name, &targets->pool, &target->path, err));
  PRINT(&targets->pool, target->partial, "%s%s", target->name, suffix);
  // Work goes to the disk that a link leads to, unless it was begun beside the link.
  if (target->path != target->name && !airy_file_exists(target->partial))
    PRINT(&targets->pool, target->partial, "%s%s", target->path, suffix);
done:
  return rc;
}

int airy_targets_add(airy_targets *targets, airy_target target, airy_target **added,
                     airy_err *err) {
  int rc;
  airy_target *copy;
  if (targets->count == targets->room) {
    airy_target **longer = airy_pool_alloc(&targets->pool, 2 * targets->room + 4, sizeof(void *));
    HAVE_MEMORY(longer);
    for (int64_t i = 0; i < targets->count; i++) longer[i] = targets->at[i];
    targets->at = longer;
    targets->room = 2 * targets->room + 4;
  }
  COPY(&targets->pool, copy, &target, 1);
  targets->at[targets->count++] = copy;
  if (added) *added = copy;
  // The others may be very many, and only one rank writes each.
  if (airy_target_holds_units(copy)) rc = airy_target_resolve(targets, copy, err);
done:
  return rc;
}

int airy_targets_claim(airy_targets *targets, airy_err *err) {
  int rc = AIRY_OK;
  for (; targets->claimed < targets->count; targets->claimed++) {
    airy_target *target = targets->at[targets->claimed];
    if (airy_target_is_in_memory(target)) continue;
    TRY(airy_claim_take(&targets->claimant, target->partial, &targets->pool, err));
    target->standing = targets->overwrite ? AIRY_REPLACE : AIRY_KEEP;
  }
done:
  return rc;
}

int airy_targets_share(airy_targets *targets, const airy_comm *comm, airy_err *err) {
  int rc;
  uint8_t *standings = airy_pool_alloc(&targets->pool, targets->count, 1);
  TRY(airy_agree(comm, standings ? AIRY_OK : OUT_OF_MEMORY, err));
  for (int64_t i = 0; i < targets->count; i++) standings[i] = (uint8_t)targets->at[i]->standing;
  airy_comm_broadcast(comm, standings, targets->count);
  for (int64_t i = 0; i < targets->count; i++) targets->at[i]->standing = standings[i];
  airy_comm_broadcast(comm, &targets->claimant.token, sizeof targets->claimant.token);
done:
  return rc;
}

static int begin_folder(airy_target *target, airy_err *err) {
  int rc;
  struct stat replaced;
  mode_t mode =
      stat(target->path, &replaced) ? ACCESSPERMS : (replaced.st_mode & ACCESSPERMS) | S_IRWXU;
  TRY(airy_folder_remove(target->partial, err));
  NEED(!mkdir(target->partial, mode), AIRY_ERUN, "%s: %s", target->partial, strerror(errno));
  target->identity = airy_draft_identity(target->partial);
done:
  return rc;
}

int airy_target_begin(airy_targets *targets, airy_target *target, airy_err *err) {
  int rc;
  TRY(airy_target_resolve(targets, target, err));
  if (airy_target_is_in_memory(target)) goto done;
  TRY(airy_claim_check(targets->claimant.token, target->partial, err));
  if (target->folder_marks) return begin_folder(target, err);
  rc = airy_draft_begin(target->partial, target->path, &target->identity, err);
done:
  return rc;
}

// A run that was killed among its renames has left some of its files under their final names.
int airy_target_adopt(airy_target *target, airy_err *err) {
  int rc;
  if (target->standing == AIRY_OURS && !airy_file_exists(target->partial))
    TRY(airy_draft_rename(target->path, target->partial, false, err));
  target->identity = airy_draft_identity(target->partial);
  NEED(target->identity, AIRY_ERUN, "%s: %s", target->partial, strerror(errno));
done:
  return rc;
}

static int verify(const airy_targets *targets, const airy_target *target, airy_err *err) {
  int rc;
  TRY(airy_claim_check(targets->claimant.token, target->partial, err));
  NEED(airy_draft_identity(target->partial) == target->identity, AIRY_ERUN,
       "%s is no longer this run's: it was removed or replaced", target->partial);
done:
  return rc;
}

int airy_targets_verify(const airy_targets *targets, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; i < targets->count; i++)
    if (airy_target_holds_units(targets->at[i])) TRY(verify(targets, targets->at[i], err));
done:
  return rc;
}

// What the files that follow each other on one disk have yet to take.
typedef struct {
  dev_t disk;
  int64_t bytes;
} demand;

static int add_demand(demand *sum, const char *path, airy_err *err) {
  enum { STAT_BLOCK_BYTES = 512 };
  struct stat status;
  struct statvfs disk;
  if (stat(path, &status) || status.st_size <= status.st_blocks * STAT_BLOCK_BYTES) return AIRY_OK;
  if (status.st_dev != sum->disk) *sum = (demand){.disk = status.st_dev};
  sum->bytes += status.st_size - status.st_blocks * STAT_BLOCK_BYTES;
  if (statvfs(path, &disk) || !disk.f_blocks) return AIRY_OK; // it does not tell
  int64_t free_bytes = airy_times((int64_t)disk.f_bavail, (int64_t)disk.f_frsize);
  if (sum->bytes <= free_bytes) return AIRY_OK;
  return FAILURE(AIRY_ERUN, "%s: %s: the job needs %s, and %s are free", path, strerror(ENOSPC),
                 airy_text_bytes(sum->bytes).text, airy_text_bytes(free_bytes).text);
}

int airy_targets_check_room(const airy_targets *targets, const char *scratch, airy_err *err) {
  int rc;
  demand sum = {0};
  TRY(add_demand(&sum, scratch, err));
  for (int64_t i = 0; i < targets->count; i++)
    if (airy_target_holds_units(targets->at[i]))
      TRY(add_demand(&sum, targets->at[i]->partial, err));
done:
  return rc;
}

static int refuse_newcomer(const airy_target *target, airy_err *err) {
  return FAILURE(AIRY_ERUN,
                 "%s has appeared during the run, and was left as it is; move it away and pass "
                 "--resume, or replace it with --resume --overwrite",
                 target->name);
}

int airy_targets_check_vacant(const airy_targets *targets, airy_err *err) {
  for (int64_t i = 0; i < targets->count; i++) {
    const airy_target *target = targets->at[i];
    bool is_result = target->kind == AIRY_TARGET_FILLED || target->kind == AIRY_TARGET_EXPORTED;
    if (is_result && target->standing == AIRY_KEEP && airy_file_exists(target->path))
      return refuse_newcomer(target, err);
  }
  return AIRY_OK;
}

static bool agrees(const airy_targets *targets, const airy_target *target) {
  return airy_draft_equals(target->partial, target->path) ||
         (targets->agree && targets->agree(targets->job, target->partial, target->path));
}

static int give_name(airy_targets *targets, airy_target *target, airy_err *err) {
  int rc = AIRY_OK;
  bool may_replace = target->standing != AIRY_KEEP;
  if (target->standing == AIRY_UNPROVEN) {
    unlink(target->partial);
  } else {
    if (target->folder_marks)
      rc = airy_folder_rename(
          target->partial, target->path,
          may_replace && airy_folder_has_any(target->path, target->folder_marks), err);
    else
      rc = airy_draft_rename(target->partial, target->path, may_replace, err);
    TRY(rc == AIRY_EINPUT ? refuse_newcomer(target, err) : rc);
    targets->published++;
  }
  target->identity = 0;
done:
  return rc;
}

static bool in_one_folder(const char *a, const char *b) {
  size_t length = (size_t)(basename(a) - a);
  return (size_t)(basename(b) - b) == length && !strncmp(a, b, length);
}

int airy_targets_check_unproven(const airy_targets *targets, airy_target *const *list,
                                int64_t count, airy_err *err) {
  int rc = AIRY_OK;
  const char *change = targets->change;
  for (int64_t i = 0; i < count; i++)
    NEED(list[i]->standing != AIRY_UNPROVEN || agrees(targets, list[i]), AIRY_EINPUT,
         "%s exists, from other inputs or settings: it differs from this job's result%s%s; pass "
         "--overwrite to replace it",
         list[i]->name, change ? ", perhaps because since airy 0.1.0 " : "", change ? change : "");
done:
  return rc;
}

int airy_targets_publish(airy_targets *targets, airy_target *const *list, int64_t count,
                         airy_err *err) {
  int rc;
  TRY(airy_targets_check_unproven(targets, list, count, err));
  for (int64_t i = 0; i < count; i++) {
    if (airy_target_is_in_memory(list[i])) continue;
    TRY(verify(targets, list[i], err));
    TRY(give_name(targets, list[i], err));
    if (i + 1 == count || !in_one_folder(list[i]->path, list[i + 1]->path))
      TRY(airy_draft_sync_folder(list[i]->path, err));
  }
done:
  return rc;
}

void airy_target_discard(const airy_targets *targets, airy_target *target) {
  airy_err ignored;
  bool is_ours = target->identity && !verify(targets, target, &ignored);
  if (is_ours && target->folder_marks)
    airy_folder_remove(target->partial, &ignored);
  else if (is_ours)
    unlink(target->partial);
  target->identity = 0;
}

void airy_targets_clear(airy_targets *targets) {
  for (int64_t i = targets->claimed - 1; i >= 0; i--)
    if (!airy_target_is_in_memory(targets->at[i]))
      airy_claim_drop(targets->claimant.token, targets->at[i]->partial);
  for (int64_t i = 0; i < targets->count; i++) airy_memory_file_close(&targets->at[i]->memory);
  if (targets->claimant.first) airy_claimant_unlock(&targets->claimant);
  airy_pool_free(&targets->pool);
}
