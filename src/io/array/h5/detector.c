#include "io/array/h5/detector.h"

#include <math.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"
#include "io/hdf5/h5.h"
#include "io/hdf5/links.h"

static const char usual_group[] = "/entry/instrument/detector";

// The NXdetector that holds the dataset, or else that of its entry, or else the usual one.
static int find_group(hid_t file, const char *dataset, airy_pool *pool, const char **group,
                      airy_err *err) {
  int rc;
  dataset += strspn(dataset, "/");
  const char *slash = strrchr(dataset, '/');
  PRINT(pool, *group, "/%.*s", slash ? (int)(slash - dataset) : 0, dataset);
  if (!strcmp(airy_h5_attribute(file, *group, "NX_class").text, "NXdetector")) goto done;
  PRINT(pool, *group, "/%.*s/instrument/detector", (int)strcspn(dataset, "/"), dataset);
  if (!slash || !airy_h5_has(file, *group)) *group = usual_group;
done:
  return rc;
}

// NaN if there is none. Some writers repeat it for each frame.
static int read_limit(hid_t file, const char *path, const char *group, const char *leaf,
                      airy_pool *pool, double *limit, airy_err *err) {
  int rc;
  const char *name;
  double *values;
  int64_t count;
  *limit = NAN;
  PRINT(pool, name, "%s/%s", group, leaf);
  if (!airy_h5_has(file, name)) goto done;
  TRY(airy_h5_read_doubles(file, name, AIRY_GAPS_REFUSED, pool, &values, &count, err));
  if (count) *limit = values[0];
  for (int64_t i = 1; i < count; i++)
    NEED(values[i] == *limit || isnan(*limit), AIRY_EINPUT,
         "%s: %s holds both %g and %g, expected one limit", path, name, *limit, values[i]);
done:
  return rc;
}

static int read_marks(hid_t file, const char *path, const char *group, airy_pool *pool,
                      airy_marks *marks, airy_err *err) {
  int rc;
  const char *name;
  airy_phrase description;
  *marks = (airy_marks){0};
  PRINT(pool, name, "%s/description", group);
  if (!airy_h5_read_text(file, name, &description, &(airy_err){""}))
    marks->dectris = airy_marks_names_dectris(description.text);
  TRY(read_limit(file, path, group, "underload_value", pool, &marks->underload, err));
  TRY(read_limit(file, path, group, "saturation_value", pool, &marks->saturation, err));
  marks->has_underload = !isnan(marks->underload);
  marks->has_saturation = marks->saturation > 0; // others can only mean that it was not set
  NEED(!marks->has_saturation || !(marks->underload > marks->saturation), AIRY_EINPUT,
       "%s: %s has the underload_value %g, expected less than its saturation_value %g", path, group,
       marks->underload, marks->saturation);
done:
  return rc;
}

static int list_mask(airy_frames *frames, airy_h5_lister *lister, hid_t file, const char *name,
                     airy_err *err) {
  const char *input = frames->input;
  frames->input = NULL; // a mask has no detector of its own
  int rc = lister(frames, file, name, &frames->pixel_masks, err);
  frames->input = input;
  return rc;
}

// `is_usual` if it is the usual group of the input itself.
static int list_masks(airy_frames *frames, airy_h5_lister *lister, hid_t file, const char *group,
                      bool is_usual, airy_pool *pool, airy_err *err) {
  static const char *const leaves[] = {"pixel_mask", "detectorSpecific/pixel_mask"};
  int rc = AIRY_OK;
  const char *name;
  int64_t earlier = frames->pixel_masks.count;
  for (int i = 0; i < COUNT_OF(leaves); i++) {
    PRINT(pool, name, "%s/%s", group, leaves[i]);
    if (airy_h5_has(file, name)) TRY(list_mask(frames, lister, file, name, err));
  }
  if (is_usual) frames->usual_masks += frames->pixel_masks.count - earlier;
  for (int number = 1;; number++) { // NeXus's own example of further masks starts at 2
    PRINT(pool, name, "%s/pixel_mask_%d", group, number);
    if (airy_h5_has(file, name))
      TRY(list_mask(frames, lister, file, name, err));
    else if (number > 1)
      break;
  }
done:
  return rc;
}

// An Eiger calls its files RUN_master.h5 and RUN_data_000001.h5. NULL for any other name.
static int name_master(const char *path, airy_pool *pool, const char **master, airy_err *err) {
  static const char example[] = "_data_000001.h5";
  int rc = AIRY_OK, run = (int)strlen(path) - (int)strlen(example);
  int digits = run + (int)strlen("_data_");
  *master = NULL;
  if (run >= 0 && !strncmp(path + run, example, digits - run) &&
      !strcmp(path + digits + strspn(path + digits, "0123456789"), ".h5"))
    PRINT(pool, *master, "%.*s_master.h5", run, path);
done:
  return rc;
}

// The files of its masks count as masters too.
static int read_master(airy_frames *frames, airy_h5_lister *lister, const char *path,
                       airy_pool *pool, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t file;
  const airy_linked_file *linked = frames->linked;
  frames->linked = frames->masters;
  TRY(airy_h5_open(path, &scope, &file, err));
  TRY(read_marks(file, path, usual_group, pool, &frames->master_marks, err));
  TRY(list_masks(frames, lister, file, usual_group, false, pool, err));
  PRINT(&frames->pool, path, "%s", path);
  rc = airy_frames_link(frames, path, airy_h5_is_growing(file), err);
done:
  frames->masters = frames->linked;
  frames->linked = linked;
  airy_h5_release(&scope);
  return rc;
}

static int join_master(airy_frames *frames, airy_h5_lister *lister, const char *path,
                       airy_pool *pool, airy_marks *marks, airy_err *err) {
  int rc;
  const char *master;
  TRY(name_master(path, pool, &master, err));
  if (!master || !airy_file_exists(master) || airy_file_same(master, frames->input)) goto done;
  if (!frames->masters || strcmp(frames->masters->path, master) != 0)
    TRY(airy_err_prefix(read_master(frames, lister, master, pool, err), err,
                        "the master file of %s", path));
  *marks = airy_marks_join(*marks, frames->master_marks);
done:
  return rc;
}

int airy_h5_read_detector(airy_frames *frames, hid_t file, const char *path, const char *dataset,
                          airy_h5_lister *lister, airy_marks *marks, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char *group;
  TRY(list_masks(frames, lister, file, usual_group, path == frames->input, &pool, err));
  TRY(find_group(file, dataset, &pool, &group, err));
  if (strcmp(group, usual_group) != 0)
    TRY(list_masks(frames, lister, file, group, false, &pool, err));
  TRY(read_marks(file, path, group, &pool, marks, err));
  rc = join_master(frames, lister, path, &pool, marks, err);
done:
  airy_pool_free(&pool);
  return rc;
}
