#include "integrate/command/detectors.h"

#include "io/file.h"
#include "io/text/yaml_value.h"

enum { MOST_DETECTORS = 1024 };

typedef struct {
  const airy_inputs *inputs;
  airy_pool *pool;
  const char *folder;
} reading;

static int read_name(const reading *r, const airy_yaml *node, const char **name, airy_err *err) {
  int rc;
  EXPECT(node->kind == AIRY_YAML_SCALAR && !node->null && *node->text, node, "a file's name");
  bool as_it_is = *node->text == '/' || airy_inputs_find_array(r->inputs, node->text);
  PRINT(r->pool, *name, "%s%s", as_it_is ? "" : r->folder, node->text);
done:
  return rc;
}

static int64_t count_names(const airy_yaml *node) {
  return !node ? 0 : node->kind == AIRY_YAML_LIST ? node->count : 1;
}

// One name, or a list of them.
static int read_names(const reading *r, const airy_yaml *node, const char **names, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0; !rc && i < count_names(node); i++)
    rc = read_name(r, node->kind == AIRY_YAML_LIST ? node->items[i] : node, &names[i], err);
  return rc;
}

static int read_images(const reading *r, const airy_yaml *node, const airy_texts **images,
                       airy_err *err) {
  int rc;
  airy_texts *names;
  EXPECT(count_names(node) <= AIRY_MOST_REPEATS, node, "up to 1024 names");
  ALLOC(r->pool, names, 1);
  names->count = (int)count_names(node);
  *images = names;
  rc = read_names(r, node, names->at, err);
done:
  return rc;
}

static int read_item(const reading *r, const airy_yaml *item, airy_integrate_detector_files *files,
                     airy_err *err) {
  static const char *const keys[] = {"frames", "poni",          "mask", "dark",
                                     "flat",   "normalization", NULL};
  int rc;
  const airy_yaml *frames, *poni;
  const char **names;
  TRY(airy_yaml_check_keys(item, keys, NULL, err));
  TRY(airy_yaml_need(item, "frames", &frames, err));
  TRY(airy_yaml_need(item, "poni", &poni, err));
  EXPECT(count_names(frames), frames, "at least one file");
  ALLOC(r->pool, names, count_names(frames));
  *files = (airy_integrate_detector_files){
      .frames = names, .frame_names = count_names(frames), .normalization = 1};
  TRY(read_names(r, frames, names, err));
  TRY(read_name(r, poni, &files->poni_path, err));
  TRY(read_images(r, airy_yaml_get(item, "mask"), &files->masks, err));
  TRY(read_images(r, airy_yaml_get(item, "dark"), &files->darks, err));
  TRY(read_images(r, airy_yaml_get(item, "flat"), &files->flats, err));
  rc = airy_yaml_positive(airy_yaml_get(item, "normalization"), &files->normalization, err);
done:
  return rc;
}

static int read_list(const char *path, airy_inputs *inputs, airy_pool *pool,
                     airy_integrate_detector_files **list, int64_t *count, airy_err *err) {
  int rc;
  const airy_yaml *root;
  reading r = {.inputs = inputs, .pool = pool, .folder = airy_file_folder(path, pool)};
  HAVE_MEMORY(r.folder);
  TRY(airy_inputs_add(inputs, path, err));
  TRY(airy_yaml_read(path, pool, &root, err));
  EXPECT(root->kind == AIRY_YAML_LIST && root->count && root->count <= MOST_DETECTORS, root,
         "a list of 1 to 1024 detectors, each with frames and poni");
  *count = root->count;
  ALLOC(pool, *list, *count);
  for (int64_t i = 0; i < *count; i++) TRY(read_item(&r, root->items[i], &(*list)[i], err));
done:
  return rc;
}

int airy_integrate_detectors_list(const airy_request *request, airy_inputs *inputs, airy_pool *pool,
                                  airy_integrate_detector_files **list, int64_t *count,
                                  airy_err *err) {
  int rc;
  const airy_integrate_config *config = request->config;
  if (config->detectors_path) {
    NEED(!request->words[0], AIRY_EINPUT, "--detectors lists the frames, so leave out %s",
         request->words[0]);
    return read_list(config->detectors_path, inputs, pool, list, count, err);
  }
  *count = 1;
  ALLOC(pool, *list, 1);
  **list = (airy_integrate_detector_files){.frames = request->words,
                                           .poni_path = config->poni_path,
                                           .masks = &config->masks,
                                           .darks = &config->darks,
                                           .flats = &config->flats,
                                           .normalization = 1};
  while (request->words[(*list)->frame_names]) (*list)->frame_names++;
done:
  return rc;
}
