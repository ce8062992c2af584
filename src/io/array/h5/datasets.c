#include "io/array/h5/datasets.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base.h"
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

static int list_only_dataset(airy_frames *frames, hid_t file, const char *path, airy_err *err) {
  int rc;
  census c = {0};
  NEED(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, count_dataset, &c) <= 0, AIRY_EINPUT,
       "%s has groups over %d deep; name its frames as %s::/PATH", path, MOST_GROUP_DEPTH, path);
  if (*c.broken.text) return airy_h5_list_dataset(frames, file, c.broken.text, &frames->list, err);
  int kind = c.count[1] > 0;
  NEED(c.count[kind], AIRY_EINPUT, "%s holds no dataset of frames", path);
  static const char nexus[] = "/entry/instrument/detector/data"; // beside its flat and its mask
  if (c.count[kind] > 1 && airy_h5_has(file, nexus))
    return airy_h5_list_dataset(frames, file, nexus, &frames->list, err);
  NEED(c.count[kind] == 1, AIRY_EINPUT,
       "%s holds %d datasets that could be its frames, such as %s and %s; name one as %s::/PATH",
       path, c.count[kind], c.names[kind][0].text, c.names[kind][1].text, path);
  rc = airy_h5_list_dataset(frames, file, c.names[kind][0].text, &frames->list, err);
done:
  return rc;
}

static herr_t count_numbered(hid_t group, const char *name, const H5L_info_t *link, void *count) {
  (void)group;
  (void)link;
  *(int *)count +=
      !strncmp(name, "data_", 5) && strlen(name) == 11 && strspn(name + 5, "0123456789") == 6;
  return 0;
}

static int list_usual_datasets(airy_frames *frames, hid_t file, const char *path, airy_err *err) {
  int rc, links = 0;
  airy_h5_target data;
  TRY(airy_h5_resolve(file, "/entry/data", &data, err));
  if (data.found)
    H5Literate_by_name(data.group, data.leaf, H5_INDEX_NAME, H5_ITER_INC, NULL, count_numbered,
                       &links, H5P_DEFAULT);
  int first = !airy_h5_has(file, "/entry/data/data_000000");
  for (int number = first; number < first + links; number++) {
    char name[32];
    snprintf(name, sizeof name, "/entry/data/data_%06d", number);
    TRY(airy_h5_list_dataset(frames, file, name, &frames->list, err));
  }
  if (links) goto done;
  rc = airy_h5_has(file, "/entry/data/data")
           ? airy_h5_list_dataset(frames, file, "/entry/data/data", &frames->list, err)
           : list_only_dataset(frames, file, path, err);
done:
  airy_h5_target_clear(&data);
  return rc;
}

// One value for each frame from `first` on, or one for all.
static int read_monitor(airy_frames *frames, hid_t file, int64_t first, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  double one;
  bool shared = !airy_h5_rank(file, frames->monitor_key) ||
                !airy_h5_read(file, frames->monitor_key, H5T_NATIVE_DOUBLE, 1, &one, err);
  int64_t count = shared ? 1 : frames->list.count - first;
  double *values;
  ALLOC(&pool, values, count);
  // A gap gives 0, which is refused only for a frame that is used.
  TRY(airy_err_prefix(airy_h5_read_sparse(file, frames->monitor_key, AIRY_GAPS_TAKEN,
                                          H5T_NATIVE_DOUBLE, count, values, err),
                      err, "the monitor"));
  for (int64_t i = first; i < frames->list.count; i++)
    frames->list.at[i].monitor = values[(i - first) % count];
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_h5_list_frames(airy_frames *frames, const char *path, const char *dataset, airy_err *err) {
  static const char *const masks[] = {"/entry/instrument/detector/pixel_mask",
                                      "/entry/instrument/detector/detectorSpecific/pixel_mask"};
  int rc;
  airy_h5_scope scope = {0};
  hid_t file;
  int64_t first = frames->list.count;
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(dataset ? airy_h5_list_dataset(frames, file, dataset, &frames->list, err)
              : list_usual_datasets(frames, file, path, err));
  for (int i = 0; i < COUNT_OF(masks); i++)
    if (airy_h5_has(file, masks[i]))
      TRY(airy_h5_list_dataset(frames, file, masks[i], &frames->pixel_masks, err));
  if (frames->monitor_key) rc = read_monitor(frames, file, first, err);
done:
  airy_h5_release(&scope);
  return rc;
}
