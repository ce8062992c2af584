#include "io/array/h5/datasets.h"

#include <inttypes.h>
#include <string.h>

#include "core/base.h"
#include "io/array/h5/detector.h"
#include "io/array/h5/numbered.h"
#include "io/array/h5/virtual.h"
#include "io/hdf5/links.h"

enum { MOST_GROUP_DEPTH = 64 };

typedef struct {
  int count[2];         // of datasets of two axes, and of more
  airy_err names[2][2]; // the first two of each
  H5L_info_t first[2];
  airy_err broken; // an object that does not open, which may be the one with the frames
} census;

// NeXus gives a dataset several names in this way. A hard link starts with its object's address.
static bool are_hard_links_to_one(const H5L_info_t *a, const H5L_info_t *b) {
  return a->type == H5L_TYPE_HARD && b->type == H5L_TYPE_HARD &&
         !memcmp((const char *)&a->u, (const char *)&b->u, sizeof(haddr_t));
}

static bool opens(hid_t file, const char *name) {
  airy_h5_target t;
  bool sound = !airy_h5_resolve(file, name, &t, &(airy_err){""}) &&
               H5Oclose(H5Oopen(t.group, t.leaf, H5P_DEFAULT)) >= 0;
  airy_h5_target_clear(&t);
  return sound;
}

static herr_t count_dataset(hid_t file, const char *name, const H5L_info_t *link, void *self) {
  census *c = self;
  int depth = 0;
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) depth++;
  if (depth > MOST_GROUP_DEPTH) return 1;
  int rank = link->type == H5L_TYPE_SOFT ? 0 : airy_h5_rank(file, name), kind = rank > 2;
  if (rank < 0 && !opens(file, name)) airy_err_set(&c->broken, "/%s", name);
  if (rank < 2 || (c->count[kind] && are_hard_links_to_one(link, &c->first[kind]))) return 0;
  if (!c->count[kind]) c->first[kind] = *link;
  if (c->count[kind]++ < 2) airy_err_set(&c->names[kind][c->count[kind] - 1], "/%s", name);
  return 0;
}

static int find_only_dataset(hid_t file, const char *path, airy_err *name, airy_err *err) {
  static const char nexus[] = "/entry/instrument/detector/data"; // beside its flat and its mask
  int rc;
  census c = {0};
  NEED(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, count_dataset, &c) <= 0, AIRY_EINPUT,
       "%s has groups over %d deep; name its frames as %s::/PATH", path, MOST_GROUP_DEPTH, path);
  *name = c.broken;
  if (*c.broken.text) goto done;
  int kind = c.count[1] > 0;
  NEED(c.count[kind], AIRY_EINPUT, "%s holds no dataset of frames", path);
  airy_err_set(name, "%s", c.count[kind] == 1 ? c.names[kind][0].text : nexus);
  NEED(c.count[kind] == 1 || airy_h5_has(file, nexus), AIRY_EINPUT,
       "%s holds %d datasets that could be its frames, such as %s and %s; name one as %s::/PATH",
       path, c.count[kind], c.names[kind][0].text, c.names[kind][1].text, path);
done:
  return rc;
}

// One input that is being listed.
typedef struct {
  hid_t file;
  int64_t first; // of its frames in the list
  airy_err usual_name;
  const char *dataset; // that holds its frames, or would if they were not numbered
  bool unfinished;     // its run was stopped, or goes on
} input;

static int list_usual_datasets(airy_frames *frames, input *in, airy_err *err) {
  int rc, numbered;
  in->usual_name = (airy_err){"/entry/data/data"};
  in->dataset = in->usual_name.text;
  TRY(airy_h5_count_numbered(in->file, &numbered, err));
  if (numbered) return airy_h5_list_numbered(frames, in->file, numbered, &in->unfinished, err);
  if (!airy_h5_has(in->file, in->dataset))
    TRY(find_only_dataset(in->file, frames->input, &in->usual_name, err));
  rc = airy_h5_list_dataset(frames, in->file, in->dataset, &frames->list, err);
done:
  return rc;
}

// Of the files from `last` back to `earlier`.
static bool any_grows(const airy_linked_file *last, const airy_linked_file *earlier) {
  for (; last != earlier; last = last->next)
    if (last->growing) return true;
  return false;
}

// A writer makes room for frames before it flushes them.
static void drop_unflushed(airy_frame_list *list, int64_t first) {
  while (list->count > first && list->at[list->count - 1].fault == AIRY_FRAME_UNWRITTEN)
    list->count--;
}

// A relative name is tried beside the frames first, so that it can follow several scans of a file.
static int locate_key(airy_frames *frames, const input *in, airy_pool *pool, const char **key,
                      airy_err *err) {
  int rc = AIRY_OK;
  const char *slash = strrchr(in->dataset, '/'), *beside;
  if (**key == '/' || !slash || slash == in->dataset) goto done;
  PRINT(pool, beside, "%.*s/%s", (int)(slash - in->dataset), in->dataset, *key);
  if (!airy_h5_has(in->file, beside)) goto done;
  frames->shadows_key |= airy_h5_has(in->file, *key);
  *key = beside;
done:
  return rc;
}

// One value for each frame, or one for all. An unfinished run may have more or fewer. A value that
// is not there counts as 0, which matters only for a frame that is used.
static int read_monitor(airy_frames *frames, const input *in, int number, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char *key = frames->monitor_keys[number];
  int64_t count, wanted = frames->list.count - in->first;
  double *values;
  airy_h5_gaps gaps =
      frames->needs_whole_keys && !in->unfinished ? AIRY_GAPS_REFUSED : AIRY_GAPS_TAKEN;
  TRY(locate_key(frames, in, &pool, &key, err));
  TRY(airy_h5_read_doubles(in->file, key, gaps, &pool, &values, &count, err));
  bool shared = count == 1 && !(in->unfinished && airy_h5_rank(in->file, key));
  NEED(shared || count == wanted || in->unfinished, AIRY_EINPUT,
       "%s: %s has %" PRId64 " values, expected %" PRId64, frames->input, key, count, wanted);
  for (int64_t i = 0; i < wanted; i++) {
    int64_t at = shared ? 0 : i;
    airy_frame *frame = &frames->list.at[in->first + i];
    if (at < count)
      airy_frame_add_monitor(frame, number, values[at]);
    else
      airy_frame_lack_monitor(frame, number);
  }
done:
  airy_pool_free(&pool);
  return airy_err_prefix(rc, err, "%s", frames->key_noun ? frames->key_noun : "a key");
}

int airy_h5_list_frames(airy_frames *frames, const char *path, const char *dataset, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  input in = {.first = frames->list.count, .dataset = dataset};
  const airy_linked_file *earlier = frames->linked;
  airy_marks marks;
  frames->input = path;
  TRY(airy_h5_open(path, &scope, &in.file, err));
  if (airy_h5_is_growing(in.file)) TRY(airy_frames_link(frames, path, true, err));
  TRY(dataset ? airy_h5_list_dataset(frames, in.file, dataset, &frames->list, err)
              : list_usual_datasets(frames, &in, err));
  if (any_grows(frames->linked, earlier)) {
    in.unfinished = true;
    drop_unflushed(&frames->list, in.first);
  }
  TRY(airy_h5_read_detector(frames, in.file, path, in.dataset, airy_h5_list_dataset, &marks, err));
  for (int64_t i = in.first; i < frames->list.count; i++)
    frames->list.at[i].marks = airy_marks_join(frames->list.at[i].marks, marks);
  for (int i = 0; frames->monitor_keys && frames->monitor_keys[i]; i++)
    TRY(read_monitor(frames, &in, i, err));
done:
  frames->input = NULL;
  airy_h5_release(&scope);
  return rc;
}
