#include "io/hdf5/links.h"

#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"
#include "io/hdf5/filters.h"

enum { MOST_LINKS = 16, MOST_VIRTUAL_DEPTH = 8 };

// An absolute name that is not there counts as its last part, as the files may have moved together.
static void locate(const char *name, const char *home, char path[PATH_MAX]) {
  int folder = (int)(basename(home) - home);
  if (*name == '/' && airy_file_exists(name))
    folder = 0;
  else if (*name == '/')
    name = basename(name);
  if (snprintf(path, PATH_MAX, "%.*s%s", folder, home, name) >= PATH_MAX) *path = 0;
}

static void move_to(airy_h5_target *t, hid_t group) {
  if (t->group >= 0) H5Gclose(t->group);
  t->group = group;
  memcpy(t->leaf, ".", sizeof ".");
}

// Moves to the root of the file that an external link names.
static int enter_file(airy_h5_target *t, const char *name, const char *home, airy_err *err) {
  airy_h5_scope scope = {0};
  char path[PATH_MAX], real_home[PATH_MAX];
  hid_t file;
  locate(name, home, path);
  if (!airy_file_exists(path) && realpath(home, real_home)) // `home` may be a symbolic link
    locate(name, real_home, path);
  int rc = airy_h5_open(path, &scope, &file, err);
  if (!rc) move_to(t, H5Gopen2(file, "/", H5P_DEFAULT));
  t->lacks_file = rc;
  airy_h5_release(&scope);
  return rc;
}

static int walk(airy_h5_target *t, const char *path, airy_err *err);

static int follow_link(airy_h5_target *t, const H5L_info_t *link, airy_err *err) {
  int rc;
  char home[PATH_MAX] = "", value[PATH_MAX] = "";
  const char *file = NULL, *object = value;
  airy_err group = {""}, name, broken;
  H5Fget_name(t->group, home, sizeof home);
  H5Iget_name(t->group, group.text, sizeof group.text);
  airy_err_set(&name, "%s: %s/%s", home, group.text[1] ? group.text : "", t->leaf);
  NEED(t->links++ < MOST_LINKS, AIRY_EINPUT, "%s is in a chain of over %d links", name.text,
       MOST_LINKS);
  NEED(link->u.val_size < sizeof value &&
           H5Lget_val(t->group, t->leaf, value, link->u.val_size, H5P_DEFAULT) >= 0 &&
           (link->type == H5L_TYPE_SOFT ||
            H5Lunpack_elink_val(value, link->u.val_size, NULL, &file, &object) >= 0),
       AIRY_EINPUT, "%s is a link that is damaged, or over %d bytes long", name.text, PATH_MAX);
  airy_err_set(&broken, "%s links to %s::%s, which is missing or damaged", name.text,
               file ? file : home, object);
  move_to(t, H5Gopen2(t->group, ".", H5P_DEFAULT));
  if (file) TRY(airy_err_prefix(enter_file(t, file, home, err), err, "%s", broken.text));
  TRY(walk(t, object, err));
  NEED(t->found, AIRY_EINPUT, "%s", broken.text);
done:
  return rc;
}

static int walk(airy_h5_target *t, const char *path, airy_err *err) {
  int rc = AIRY_OK;
  if (*path == '/') move_to(t, H5Gopen2(t->group, "/", H5P_DEFAULT));
  t->found = t->group >= 0;
  for (size_t length; t->found && *(path += strspn(path, "/")); path += length) {
    H5L_info_t link;
    length = strcspn(path, "/");
    if (length == 1 && *path == '.') continue;
    NEED(length < sizeof t->leaf, AIRY_EINPUT, "the name '%.80s' is over %d bytes long", path,
         PATH_MAX);
    move_to(t, H5Gopen2(t->group, t->leaf, H5P_DEFAULT));
    memcpy(t->leaf, path, length);
    t->leaf[length] = 0;
    t->found = H5Lget_info(t->group, t->leaf, &link, H5P_DEFAULT) >= 0;
    if (t->found && link.type != H5L_TYPE_HARD) TRY(follow_link(t, &link, err));
  }
done:
  return rc;
}

int airy_h5_resolve(hid_t file, const char *path, airy_h5_target *target, airy_err *err) {
  *target = (airy_h5_target){.group = H5Gopen2(file, "/", H5P_DEFAULT), .leaf = "."};
  return walk(target, path, err);
}

void airy_h5_target_clear(airy_h5_target *target) { move_to(target, H5I_INVALID_HID); }

bool airy_h5_has(hid_t file, const char *name) {
  airy_h5_target target;
  bool has = airy_h5_resolve(file, name, &target, &(airy_err){""}) || target.found;
  airy_h5_target_clear(&target);
  return has;
}

bool airy_h5_lacks_file(const char *path, const char *object) {
  airy_h5_scope scope = {0};
  airy_h5_target target;
  airy_err ignored;
  hid_t file;
  bool lacks = airy_h5_open(path, &scope, &file, &ignored);
  if (!lacks) {
    lacks = airy_h5_resolve(file, object, &target, &ignored) && target.lacks_file;
    airy_h5_target_clear(&target);
  }
  airy_h5_release(&scope);
  return lacks;
}

static bool has_external_storage(hid_t dataset) {
  hid_t layout = H5Dget_create_plist(dataset);
  bool has = H5Pget_external_count(layout) > 0;
  H5Pclose(layout);
  return has;
}

int airy_h5_open_linked(hid_t file, const char *path, airy_h5_scope *scope, hid_t *dataset,
                        airy_err *err) {
  int rc;
  airy_h5_scope own = {0};
  airy_h5_target t;
  char home[PATH_MAX] = "";
  H5Fget_name(file, home, sizeof home);
  TRY(airy_h5_resolve(file, path, &t, err));
  NEED(t.found, AIRY_EINPUT, "%s has no dataset %s", home, path);
  // All who have one dataset open must give the same prefix, so only those that need it get one.
  *dataset = H5Dopen2(t.group, t.leaf, H5P_DEFAULT);
  if (*dataset < 0 || has_external_storage(*dataset)) {
    H5Dclose(*dataset);
    hid_t access = airy_h5_keep(&own, H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_efile_prefix(access, "${ORIGIN}");
    *dataset = H5Dopen2(t.group, t.leaf, access);
  }
  NEED(airy_h5_keep(scope, *dataset) >= 0, AIRY_EINPUT, "%s: %s is not a dataset that opens: %s",
       home, path, airy_h5_reason().text);
  airy_h5_register_filters(*dataset);
done:
  airy_h5_release(&own);
  airy_h5_target_clear(&t);
  return rc;
}

// A name in a mapping, with `%b` as the number of a block and `%%` as a percent sign.
static int expand_name(ssize_t get(hid_t, size_t, char *, size_t), hid_t layout, size_t mapping,
                       int64_t block, airy_pool *pool, const char **name, bool *numbered,
                       airy_err *err) {
  int rc;
  char *pattern;
  ssize_t length = get(layout, mapping, NULL, 0);
  ALLOC(pool, pattern, airy_max(length, 0) + 1);
  get(layout, mapping, pattern, length + 1);
  *name = "";
  for (char *percent; (percent = strchr(pattern, '%')) && percent[1]; pattern = percent + 2) {
    *numbered |= percent[1] == 'b';
    PRINT(pool, *name, "%s%.*s", *name, (int)(percent - pattern) + (percent[1] != 'b'), pattern);
    if (percent[1] == 'b') PRINT(pool, *name, "%s%" PRId64, *name, block);
  }
  PRINT(pool, *name, "%s%s", *name, pattern);
done:
  return rc;
}

int airy_h5_name_source(hid_t layout, const char *home, size_t mapping, int64_t block,
                        airy_pool *pool, airy_h5_source *s, airy_err *err) {
  int rc;
  *s = (airy_h5_source){0};
  TRY(expand_name(H5Pget_virtual_filename, layout, mapping, block, pool, &s->file, &s->numbered,
                  err));
  TRY(expand_name(H5Pget_virtual_dsetname, layout, mapping, block, pool, &s->dataset, &s->numbered,
                  err));
  locate(strcmp(s->file, ".") ? s->file : basename(home), home, s->path);
done:
  return rc;
}

// What holds for all the datasets of one check.
typedef struct {
  bool takes_missing_sources;
  bool growing; // the first one's file, whose mode HDF5 opens all sources in
  void *sound;  // a tree of the sources that have passed, as many mappings may share one
} check;

// A dataset whose storage is being checked.
typedef struct {
  hid_t dataset, layout;
  char home[PATH_MAX];
  airy_err name; // "FILE::/dataset"
  int depth;
  check *check;
} storage;

static int check_storage(hid_t dataset, int depth, check *c, airy_err *err);

static int by_text(const void *a, const void *b) { return strcmp(a, b); }

// *present comes back false past the last of a mapping's numbered sources.
static int check_source(const storage *s, const airy_h5_source *source, bool *present,
                        airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  hid_t file, dataset;
  char *key;
  PRINT(&pool, key, "%s::%s", source->path, source->dataset);
  *present = true;
  if (tfind(key, &s->check->sound, by_text)) goto done;
  if (!airy_file_exists(source->path)) {
    *present = false;
    const char *in_working_folder = *source->file == '/' ? basename(source->file) : source->file;
    bool may_be_missing = source->numbered || s->check->takes_missing_sources;
    NEED(may_be_missing && !airy_file_exists(in_working_folder), AIRY_EINPUT,
         "%s has the virtual source %s, which is missing from that file's folder", s->name.text,
         source->file);
    goto done;
  }
  if (s->check->takes_missing_sources && airy_h5_lacks_file(source->path, source->dataset))
    goto done;
  TRY(airy_h5_open(source->path, &scope, &file, err));
  *present = !source->numbered || airy_h5_has(file, source->dataset);
  if (!*present) goto done;
  TRY(airy_h5_open_linked(file, source->dataset, &scope, &dataset, err));
  NEED(s->check->growing || !airy_h5_is_growing(dataset), AIRY_EINPUT,
       "%s has the virtual source %s, which is still being written; give that as the input, or "
       "wait until it is closed",
       s->name.text, key);
  TRY(check_storage(dataset, s->depth + 1, s->check, err));
  char *kept = strdup(key);
  if (kept && !tsearch(kept, &s->check->sound, by_text)) free(kept);
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

static int check_sources(const storage *s, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  size_t mappings = 0;
  NEED(s->depth < MOST_VIRTUAL_DEPTH, AIRY_EINPUT, "%s is virtual over %d levels deep",
       s->name.text, MOST_VIRTUAL_DEPTH);
  H5Pget_virtual_count(s->layout, &mappings);
  for (size_t mapping = 0; mapping < mappings; mapping++) {
    bool more = true;
    for (int64_t block = 0; more; block++) {
      airy_h5_source source;
      TRY(airy_h5_name_source(s->layout, s->home, mapping, block, &pool, &source, err));
      TRY(check_source(s, &source, &more, err));
      more &= source.numbered;
      airy_pool_free(&pool);
    }
  }
done:
  airy_pool_free(&pool);
  return rc;
}

static int check_external_files(const storage *s, airy_pool *pool, airy_err *err) {
  int rc = AIRY_OK;
  int64_t left = (int64_t)(H5Dget_storage_size(s->dataset) & INT64_MAX);
  for (int i = 0; left > 0 && i < H5Pget_external_count(s->layout); i++) {
    char name[PATH_MAX] = "";
    const char *path;
    off_t offset = 0;
    hsize_t room = 0;
    int64_t bytes;
    H5Pget_external(s->layout, i, sizeof name - 1, name, &offset, &room);
    TRY(airy_file_beside(name, s->home, pool, &path, err));
    TRY(airy_file_check(path, &bytes, err));
    int64_t used = room < (hsize_t)left ? (int64_t)room : left;
    NEED(offset >= 0 && used <= bytes - offset, AIRY_EINPUT, "%s is truncated", path);
    left -= used;
  }
done:
  return airy_err_prefix(rc, err, "%s has external storage", s->name.text);
}

static int check_storage(hid_t dataset, int depth, check *c, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  airy_err own = {""};
  storage s = {
      .dataset = dataset, .layout = H5Dget_create_plist(dataset), .depth = depth, .check = c};
  H5Fget_name(dataset, s.home, sizeof s.home);
  H5Iget_name(dataset, own.text, sizeof own.text);
  airy_err_set(&s.name, "%s::%s", s.home, own.text);
  if (H5Pget_layout(s.layout) == H5D_VIRTUAL) TRY(check_sources(&s, err));
  if (H5Pget_external_count(s.layout) > 0) TRY(check_external_files(&s, &pool, err));
done:
  H5Pclose(s.layout);
  airy_pool_free(&pool);
  return rc;
}

int airy_h5_check_storage(hid_t dataset, bool takes_missing_sources, airy_err *err) {
  check c = {.takes_missing_sources = takes_missing_sources,
             .growing = airy_h5_is_growing(dataset)};
  int rc = check_storage(dataset, 0, &c, err);
  tdestroy(c.sound, free);
  return rc;
}
