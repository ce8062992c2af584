// The levels of an OME-Zarr output, their metadata, and the order in which all is written.
#include <inttypes.h>
#include <string.h>

#include "io/draft.h"
#include "io/folder.h"
#include "io/text/json.h"
#include "volume/zarr/ngff.h"

enum { SMALL_SIDE = 512, MOST_LEVELS = 32 };

static const char *const axis_names[] = {"t", "c", "z", "y", "x"};

static bool is_labels(const airy_form *form) { return form->type == AIRY_U32; }

// z is halved once the voxel has grown about as wide as it is deep.
static void halve(const airy_form *last, airy_ngff_level *level) {
  bool deep = last->known[AXIS_Z] != last->known[AXIS_X] ||
              last->voxel_um[AXIS_Z] >= 2 * last->voxel_um[AXIS_X];
  level->form = *last;
  for (int a = 0; a < 3; a++) {
    level->factor[a] = last->size[a] > 1 && !(a == AXIS_Z && deep) ? 2 : 1;
    level->form.size[a] /= level->factor[a];
    level->form.voxel_um[a] *= (double)level->factor[a];
  }
}

// Neither a chunk nor a shard is larger than the level needs.
static void lay_out(const airy_stack *stack, const airy_ngff_options *options,
                    airy_ngff_level *level) {
  static const int64_t shard[] = {2, 4, 4};
  bool sharded = options->version == 3;
  airy_stored_array *array = &level->array;
  level->zarr = (airy_zarr){.version = options->version,
                            .prefixed = sharded,
                            .separator = '/',
                            .shard = {1, 1, 1, 1, 1},
                            .sharded = sharded,
                            .index_has_crc = sharded,
                            .codec = AIRY_ZARR_BLOSC};
  *array = (airy_stored_array){.format = &airy_zarr_format,
                               .type = airy_sample_element(level->form.type),
                               .rank = 5,
                               .shape = {stack->times, stack->channels},
                               .layout = AIRY_ARRAY_CHUNKS,
                               .grain = {1, 1},
                               .own = &level->zarr};
  for (int a = 0; a < 3; a++) {
    int64_t length = level->form.size[a], side = airy_min(options->chunk[a], length);
    array->shape[2 + a] = length;
    array->grain[2 + a] = side;
    if (sharded) level->zarr.shard[2 + a] = airy_min(shard[a], airy_div_up(length, side));
  }
  array->chunk_bytes = airy_times(airy_voxels(array->grain + 2), array->type.bytes);
}

int airy_ngff_plan(const airy_stack *stack, const airy_ngff_options *options, const char *folder,
                   airy_pool *pool, airy_ngff_pyramid *pyramid, airy_err *err) {
  int rc;
  *pyramid = (airy_ngff_pyramid){.stack = stack, .folder = folder};
  ALLOC(pool, pyramid->levels, MOST_LEVELS); // no axis can be halved that often
  pyramid->levels->form = stack->form;
  for (airy_ngff_level *level = pyramid->levels;; level++) {
    lay_out(stack, options, level);
    PRINT(pool, level->array.path, "%s/%d", folder, pyramid->count++);
    NEED(level->array.chunk_bytes <= AIRY_ZARR_MOST_CHUNK_BYTES, AIRY_EINPUT,
         "a chunk of %s would have over %s; pass a smaller --chunk",
         airy_size_show(level->array.grain + 2).text,
         airy_text_bytes(AIRY_ZARR_MOST_CHUNK_BYTES).text);
    int64_t side = airy_max(level->form.size[AXIS_Y], level->form.size[AXIS_X]);
    if (options->levels ? pyramid->count == options->levels : side <= SMALL_SIDE) break;
    NEED(side > 1, AIRY_EINPUT, "--levels is %" PRId64 ", expected at most %d for %s voxels",
         options->levels, pyramid->count, airy_size_show(stack->form.size).text);
    halve(&level->form, level + 1);
  }
done:
  return rc;
}

static json_t *describe_axes(const airy_stack *stack) {
  json_t *axes = json_pack("[{ss ss ss*} {ss ss}]", "name", "t", "type", "time", "unit",
                           stack->interval_s ? "second" : NULL, "name", "c", "type", "channel");
  for (int a = 0; a < 3; a++)
    axes =
        airy_json_append(axes, json_pack("{ss ss ss*}", "name", axis_names[2 + a], "type", "space",
                                         "unit", stack->form.known[a] ? "micrometer" : NULL));
  return axes;
}

// A mean lies in the middle of its block, and a label at the block's first voxel.
static json_t *describe_level(const airy_ngff_pyramid *pyramid, int level) {
  const airy_stack *stack = pyramid->stack;
  const double *um = pyramid->levels[level].form.voxel_um;
  double shift[3];
  for (int a = 0; a < 3; a++) shift[a] = (um[a] - stack->form.voxel_um[a]) / 2;
  json_t *transforms =
      json_pack("[{ss s[fffff]}]", "type", "scale", "scale",
                stack->interval_s ? stack->interval_s : 1, 1.0, um[AXIS_Z], um[AXIS_Y], um[AXIS_X]);
  if (!is_labels(&stack->form))
    transforms = airy_json_append(
        transforms, json_pack("{ss s[fffff]}", "type", "translation", "translation", 0.0, 0.0,
                              shift[AXIS_Z], shift[AXIS_Y], shift[AXIS_X]));
  return json_pack("{ss so}", "path", airy_text_print("%d", level).text,
                   "coordinateTransformations", transforms);
}

static json_t *describe_image(const airy_ngff_pyramid *pyramid, const char *version) {
  bool labels = is_labels(&pyramid->stack->form);
  json_t *datasets = json_array();
  for (int level = 0; level < pyramid->count; level++)
    datasets = airy_json_append(datasets, describe_level(pyramid, level));
  return json_pack("[{ss* ss so so ss s{ss}}]", "version", version, "name",
                   labels ? "labels" : "image", "axes", describe_axes(pyramid->stack), "datasets",
                   datasets, "type", labels ? "first" : "mean", "metadata", "description",
                   labels ? "the first voxel of each block" : "the mean of each block");
}

int airy_ngff_describe(const airy_ngff_pyramid *pyramid, const airy_stamp *stamp, airy_err *err) {
  int rc, version = pyramid->levels->zarr.version;
  airy_pool pool = {0};
  char *command, *settings;
  json_t *attributes = NULL;
  PRINT(&pool, command, "%s", stamp->command);
  PRINT(&pool, settings, "%s", stamp->settings);
  airy_text_repair(command);
  airy_text_repair(settings);
  for (int level = 0; level < pyramid->count; level++)
    TRY(airy_zarr_write_array(&pyramid->levels[level].array, axis_names, err));
  json_t *own = json_pack("{ss ss ss ss}", "fingerprint", stamp->fingerprint.text, "version",
                          airy_version(), "command", command, "settings", settings);
  attributes = version == 2 ? json_pack("{so so}", "multiscales", describe_image(pyramid, "0.4"),
                                        "airy", own)
                            : json_pack("{s{ss so} so}", "ome", "version", "0.5", "multiscales",
                                        describe_image(pyramid, NULL), "airy", own);
  HAVE_MEMORY(attributes);
  airy_folder_sync(pyramid->folder); // the chunks' names must last before the store is one
  rc = airy_zarr_write_group(pyramid->folder, version, attributes, err);
done:
  json_decref(attributes);
  airy_pool_free(&pool);
  return rc;
}

// The name of the folder for drafts tells which file the store is being made from.
static int begin(const char *drafts, airy_targets *targets, airy_target *store, airy_err *err) {
  if (airy_folder_exists(drafts)) return airy_target_adopt(store, err);
  int rc = airy_target_begin(targets, store, err);
  return rc ? rc : airy_folder_make_way(drafts, err);
}

static int finish(const airy_ngff_pyramid *pyramid, const airy_stamp *stamp, const char *drafts,
                  airy_targets *targets, airy_target *store, airy_err *err) {
  int rc;
  TRY(airy_claim_check(targets->claimant.token, store->partial, err));
  TRY(airy_ngff_describe(pyramid, stamp, err));
  TRY(airy_folder_remove(drafts, err));
  TRY(airy_draft_sync_folder(drafts, err));
  rc = airy_targets_publish(targets, &store, 1, err);
done:
  return rc;
}

int airy_ngff_export(const airy_ngff_pyramid *pyramid, const airy_stamp *stamp, const airy_ctx *ctx,
                     airy_targets *targets, airy_target *store, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const airy_comm *comm = ctx->comm;
  bool leads = airy_comm_rank(comm) == 0;
  if (store->standing == AIRY_OURS) // a run was killed after it had published this one
    return airy_agree(comm, leads ? airy_folder_remove(store->partial, err) : AIRY_OK, err);
  uint64_t source = airy_draft_identity(pyramid->stack->path);
  airy_comm_broadcast(comm, &source, sizeof source);
  char *drafts = airy_pool_printf(&pool, "%s/drafts-%s-%" PRIx64 "/", pyramid->folder,
                                  stamp->fingerprint.text, source);
  rc = !drafts ? OUT_OF_MEMORY : leads ? begin(drafts, targets, store, err) : AIRY_OK;
  TRY(airy_agree(comm, rc, err));
  drafts[strlen(drafts) - 1] = 0;
  for (int level = 0; level < pyramid->count; level++)
    TRY(airy_ngff_write_level(pyramid, level, drafts, ctx, targets, err));
  rc = airy_agree(comm, leads ? finish(pyramid, stamp, drafts, targets, store, err) : AIRY_OK, err);
done:
  airy_pool_free(&pool);
  return rc;
}
