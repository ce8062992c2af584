// The checks on a run's targets that come before any work.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base.h"
#include "io/file.h"
#include "io/folder.h"
#include "run/files/targets.h"

// The endings of what a run keeps beside a partial file, and may replace or remove.
static const char *const working_suffixes[] = {
    "",
    AIRY_CLAIM_SUFFIX,
    AIRY_STATE_SUFFIX,
    AIRY_STATE_SUFFIX AIRY_NEW_SUFFIX,
    AIRY_CHECKPOINT_SUFFIX,
    AIRY_CHECKPOINT_SUFFIX AIRY_NEW_SUFFIX,
    AIRY_SCRATCH_SUFFIX,
};

// Paths may spell a folder in many ways.
typedef struct {
  const char *path;
  uint64_t folder[2]; // device and inode
} place;

int airy_target_check_ending(const char *option, const char *path, const char *const *extensions,
                             airy_err *err) {
  if (!path) return AIRY_OK;
  for (const char *const *extension = extensions; *extension; extension++)
    if (airy_text_ends_with(path, *extension)) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s is '%s', expected a name ending in %s", option, path,
                 airy_words_list(extensions).text);
}

int airy_target_refuse_existing(const char *name, airy_err *err) {
  if (access(name, F_OK)) return AIRY_OK; // a link may lead to where nothing is yet
  return FAILURE(AIRY_EINPUT, "%s exists; pass %s", name,
                 airy_text_ends_with(name, AIRY_PARTIAL_SUFFIX)
                     ? "--resume to continue it, or --overwrite to start afresh"
                     : "--overwrite to replace it");
}

// `last` is the place before, whose folder is most often the same. It may be NULL.
static int find_place(const char *path, const place *last, airy_pool *pool, place *found,
                      airy_err *err) {
  int rc = AIRY_OK;
  struct stat status;
  size_t length = (size_t)(basename(path) - path);
  if (last && basename(last->path) == last->path + length && !strncmp(last->path, path, length)) {
    *found = (place){.path = path, .folder = {last->folder[0], last->folder[1]}};
    goto done;
  }
  const char *folder = airy_file_folder(path, pool);
  HAVE_MEMORY(folder);
  NEED(!access(folder, W_OK | X_OK) && !stat(folder, &status), AIRY_EINPUT,
       "%s: cannot write in the folder %s: %s", path, folder, strerror(errno));
  *found = (place){.path = path, .folder = {status.st_dev, status.st_ino}};
done:
  return rc;
}

static int by_place(const void *first, const void *second) {
  const place *a = first, *b = second;
  int order = memcmp(a->folder, b->folder, sizeof a->folder);
  return order ? order : strcmp(basename(a->path), basename(b->path));
}

static int check_distinct(place *places, int64_t count, airy_err *err) {
  int rc = AIRY_OK;
  qsort(places, (size_t)count, sizeof *places, by_place);
  for (int64_t i = 1; i < count; i++)
    NEED(by_place(&places[i - 1], &places[i]), AIRY_EINPUT,
         "two results would both go to %s; give them different names", places[i].path);
done:
  return rc;
}

static int check_file(const char *name, const airy_inputs *inputs, bool may_exist, airy_err *err) {
  int rc = AIRY_OK;
  struct stat status;
  if (stat(name, &status)) {
    NEED(errno == ENOENT, AIRY_EINPUT, "%s: %s", name, strerror(errno));
  } else {
    const char *input = airy_inputs_find_inode(inputs, status.st_dev, status.st_ino);
    NEED(!input, AIRY_EINPUT, "%s would replace the input %s; choose another name", name, input);
    NEED(S_ISREG(status.st_mode), AIRY_EINPUT, "%s exists and is not a plain file", name);
  }
  if (!may_exist) rc = airy_target_refuse_existing(name, err);
done:
  return rc;
}

// All that the folder holds would go with it.
static int check_folder(const airy_targets *targets, const airy_target *target, const char *name,
                        const airy_inputs *inputs, bool may_exist, airy_err *err) {
  int rc = AIRY_OK;
  if (access(name, F_OK)) goto done;
  NEED(name == target->partial ? airy_folder_exists(name)
                               : airy_folder_has_any(name, target->folder_marks),
       AIRY_EINPUT, "%s exists and is not a Zarr store, so it is never replaced", name);
  for (const airy_input *input = inputs->first; input; input = input->next)
    NEED(input->held || !airy_folder_holds(name, input->path), AIRY_EINPUT,
         "%s would replace the input %s; choose another name", name, input->path);
  for (int64_t i = 0; i < targets->count; i++) {
    const char *other = targets->at[i]->name;
    NEED(!strcmp(other, target->name) || !airy_folder_holds(name, other), AIRY_EINPUT,
         "%s would be lost when %s is replaced; choose another name", other, name);
  }
  if (!may_exist) rc = airy_target_refuse_existing(name, err);
done:
  return rc;
}

static int check_place(const airy_targets *targets, const airy_target *target, const char *name,
                       const airy_inputs *inputs, airy_err *err) {
  bool may_exist = targets->overwrite || targets->resume; // a resume looks closer later
  return target->folder_marks ? check_folder(targets, target, name, inputs, may_exist, err)
                              : check_file(name, inputs, may_exist, err);
}

static int check_working_files(const char *partial, const airy_inputs *inputs, airy_pool *pool,
                               place *places, airy_err *err) {
  int rc = AIRY_OK;
  for (int i = 0; i < COUNT_OF(working_suffixes); i++) {
    const char *path;
    PRINT(pool, path, "%s%s", partial, working_suffixes[i]);
    TRY(find_place(path, i ? &places[i - 1] : NULL, pool, &places[i], err));
    const char *input = airy_inputs_find(inputs, path);
    NEED(!input, AIRY_EINPUT, "%s would replace the input %s; choose another name", path, input);
  }
done:
  return rc;
}

int airy_targets_check(airy_targets *targets, const airy_inputs *inputs, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  place *places;
  int64_t count = 0;
  ALLOC(&pool, places, COUNT_OF(working_suffixes) + 2 * targets->count);
  for (int64_t i = 0; i < targets->count; i++) {
    airy_target *target = targets->at[i];
    TRY(airy_target_resolve(targets, target, err));
    if (airy_target_is_in_memory(target)) continue;
    if (target->kind != AIRY_TARGET_STAGING) {
      TRY(find_place(target->path, count ? &places[count - 1] : NULL, &pool, &places[count], err));
      TRY(check_place(targets, target, target->name, inputs, err));
      count++;
    }
    if (i) {
      TRY(find_place(target->partial, &places[count - 1], &pool, &places[count], err));
      count++;
    } else {
      TRY(check_working_files(target->partial, inputs, &pool, places + count, err));
      count += COUNT_OF(working_suffixes);
    }
    TRY(check_place(targets, target, target->partial, inputs, err));
  }
  rc = check_distinct(places, count, err);
done:
  airy_pool_free(&pool);
  return rc;
}
