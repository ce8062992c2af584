// The JSON that describes Zarr's groups and arrays.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/file.h"
#include "io/text/json.h"
#include "io/zarr/zarr.h"

enum { MOST_JSON_BYTES = 64 << 20, MOST_SHARD_CHUNKS = 1 << 24, LONGEST_AXIS = 1 << 30 };

const char *const airy_zarr_marks[] = {"zarr.json", ".zgroup", ".zarray", NULL};

static const char *const codec_names[] = {
    [AIRY_ZARR_PLAIN] = "",    [AIRY_ZARR_BLOSC] = "blosc", [AIRY_ZARR_ZSTD] = "zstd",
    [AIRY_ZARR_GZIP] = "gzip", [AIRY_ZARR_ZLIB] = "zlib",   NULL};
static const char *const kind_names[] = {
    [AIRY_UNSIGNED] = "uint", [AIRY_SIGNED] = "int", [AIRY_FLOAT] = "float"};

typedef struct {
  const char *path; // of the JSON
  airy_stored_array *array;
  airy_zarr *zarr;
} reading;

// *root is NULL if there is no such file.
static int load(const char *folder, const char *name, airy_pool *pool, const char **path,
                json_t **root, airy_err *err) {
  int rc;
  char *text;
  *root = NULL;
  PRINT(pool, *path, "%s/%s", folder, name);
  if (!airy_file_exists(*path)) goto done;
  TRY(airy_file_read_text(*path, MOST_JSON_BYTES, pool, &text, err));
  *root = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
  if (!*root) *root = airy_json_parse_python(text);
  NEED(json_is_object(*root), AIRY_EINPUT, "%s is truncated or corrupt: it is no JSON object",
       *path);
done:
  return rc;
}

int airy_zarr_read_attributes(const char *folder, json_t **attributes, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char *path;
  json_t *root;
  *attributes = NULL;
  TRY(load(folder, "zarr.json", &pool, &path, &root, err));
  if (root)
    *attributes = json_incref(json_object_get(root, "attributes"));
  else
    rc = load(folder, ".zattrs", &pool, &path, attributes, err);
done:
  json_decref(root);
  airy_pool_free(&pool);
  return rc;
}

static int read_lengths(const reading *r, const json_t *owner, const char *key, int64_t *lengths,
                        airy_err *err) {
  const json_t *list = json_object_get(owner, key);
  bool sound = (int64_t)json_array_size(list) == r->array->rank;
  for (int axis = 0; sound && axis < r->array->rank; axis++) {
    double length = json_number_value(json_array_get(list, axis));
    sound = airy_is_whole(length) && length >= 1 && length <= LONGEST_AXIS;
    lengths[axis] = sound ? (int64_t)length : 0;
  }
  if (sound) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s: %s is not a list of %d whole numbers from 1 to %d", r->path, key,
                 r->array->rank, LONGEST_AXIS);
}

// Such as <u2 in version 2, and uint16 in version 3.
static int read_type(const reading *r, const json_t *root, airy_err *err) {
  bool old = r->zarr->version == 2;
  const char *name = airy_json_text(root, old ? "dtype" : "data_type");
  airy_element *type = &r->array->type;
  if (!strcmp(name, "bool") || !strcmp(name, "|b1")) name = old ? "|u1" : "uint8";
  for (int kind = 0; kind < COUNT_OF(kind_names); kind++)
    for (int bytes = 1; kind_names[kind] && bytes <= 8; bytes *= 2) {
      airy_phrase own = old ? airy_text_print("%c%d", *kind_names[kind], bytes)
                            : airy_text_print("%s%d", kind_names[kind], 8 * bytes);
      if (!*name || strcmp(old ? name + 1 : name, own.text) != 0) continue;
      *type = (airy_element){.kind = kind, .bytes = bytes, .big_endian = *name == '>'};
      return AIRY_OK;
    }
  return FAILURE(AIRY_EINPUT, "%s: the data type is '%s', expected integers or floats", r->path,
                 name);
}

static void set_fill_bits(const reading *r, uint64_t bits) {
  int bytes = r->array->type.bytes;
  int first = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? (int)sizeof bits - bytes : 0;
  memcpy(r->zarr->fill, (const char *)&bits + first, bytes);
}

static int read_fill(const reading *r, const json_t *root, airy_err *err) {
  int rc = AIRY_OK;
  const airy_element type = r->array->type;
  const json_t *fill = json_object_get(root, "fill_value");
  const char *text = json_string_value(fill);
  double value = json_is_true(fill) ? 1 : json_number_value(fill);
  if (text && !strncmp(text, "0x", 2)) {
    set_fill_bits(r, strtoull(text, NULL, 16));
    goto done;
  }
  NEED(!text || airy_text_number(text, &value), AIRY_EINPUT,
       "%s: fill_value is '%s', expected a number", r->path, text);
  if (type.kind != AIRY_FLOAT) {
    NEED(airy_is_whole(value), AIRY_EINPUT, "%s: fill_value is %g, expected a whole number",
         r->path, value);
    set_fill_bits(r, (uint64_t)(int64_t)value);
  } else if (type.bytes == sizeof(float)) {
    memcpy(r->zarr->fill, &(float){(float)value}, sizeof(float));
  } else {
    memcpy(r->zarr->fill, &value, sizeof value);
  }
done:
  return rc;
}

static int refuse_codec(const reading *r, const char *name, airy_err *err) {
  return FAILURE(AIRY_EINPUT, "%s has the codec '%s', expected one of blosc, zstd, gzip or zlib",
                 r->path, name);
}

static int take_compressor(const reading *r, const char *name, airy_err *err) {
  static const char prefix[] = "numcodecs.";
  int found = airy_words_find(codec_names,
                              strncmp(name, prefix, strlen(prefix)) ? name : name + strlen(prefix));
  if (found <= 0 || r->zarr->codec || r->zarr->has_crc) return refuse_codec(r, name, err);
  r->zarr->codec = (airy_zarr_codec)found;
  return AIRY_OK;
}

static int read_separator(const reading *r, const char *text, char preset, airy_err *err) {
  r->zarr->separator = (char)(*text ? *text : preset);
  if (!*text || !strcmp(text, ".") || !strcmp(text, "/")) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s: the keys' separator is '%s', expected . or /", r->path, text);
}

static int read_version_2(const reading *r, const json_t *root, airy_err *err) {
  int rc;
  const json_t *compressor = json_object_get(root, "compressor");
  const json_t *filter = json_array_get(json_object_get(root, "filters"), 0);
  TRY(read_lengths(r, root, "chunks", r->array->grain, err));
  TRY(read_separator(r, airy_json_text(root, "dimension_separator"), '.', err));
  if (filter) TRY(refuse_codec(r, airy_json_text(filter, "id"), err));
  if (compressor && !json_is_null(compressor))
    TRY(take_compressor(r, airy_json_text(compressor, "id"), err));
  r->zarr->fortran_order = !strcmp(airy_json_text(root, "order"), "F");
done:
  return rc;
}

// Version 3 names each choice with a text, or with an object that may have a configuration.
static const char *name_of(const json_t *choice) {
  return json_is_string(choice) ? json_string_value(choice) : airy_json_text(choice, "name");
}

static const json_t *settings_of(const json_t *choice) {
  return json_object_get(choice, "configuration");
}

static bool is_big_endian(const json_t *bytes_codec) {
  return !strcmp(airy_json_text(settings_of(bytes_codec), "endian"), "big");
}

static int read_codecs(const reading *r, const json_t *codecs, airy_err *err) {
  int rc = AIRY_OK;
  const json_t *first = json_array_get(codecs, 0);
  if (strcmp(name_of(first), "bytes") != 0) return refuse_codec(r, name_of(first), err);
  r->array->type.big_endian = is_big_endian(first);
  for (size_t i = 1; i < json_array_size(codecs); i++) {
    const char *name = name_of(json_array_get(codecs, i));
    if (!strcmp(name, "crc32c") && !r->zarr->has_crc)
      r->zarr->has_crc = true;
    else
      TRY(take_compressor(r, name, err));
  }
done:
  return rc;
}

// The grain comes as a shard's shape.
static int read_sharding(const reading *r, const json_t *settings, airy_err *err) {
  int rc;
  airy_zarr *zarr = r->zarr;
  int64_t *chunk = r->array->grain;
  const json_t *index = json_object_get(settings, "index_codecs");
  memcpy(zarr->shard, chunk, sizeof zarr->shard);
  TRY(read_lengths(r, settings, "chunk_shape", chunk, err));
  for (int axis = 0; axis < r->array->rank; axis++) {
    NEED(zarr->shard[axis] % chunk[axis] == 0, AIRY_EINPUT, "%s: its chunks do not fill a shard",
         r->path);
    zarr->shard[axis] /= chunk[axis];
  }
  NEED(airy_array_count(zarr->shard, r->array->rank) <= MOST_SHARD_CHUNKS, AIRY_EINPUT,
       "%s: a shard has over %d chunks", r->path, MOST_SHARD_CHUNKS);
  zarr->sharded = true;
  zarr->index_first = !strcmp(airy_json_text(settings, "index_location"), "start");
  zarr->index_has_crc = !strcmp(name_of(json_array_get(index, 1)), "crc32c");
  NEED(!strcmp(name_of(json_array_get(index, 0)), "bytes") &&
           !is_big_endian(json_array_get(index, 0)) &&
           json_array_size(index) == (zarr->index_has_crc ? 2 : 1),
       AIRY_EINPUT, "%s: index_codecs are not little-endian bytes, with or without crc32c",
       r->path);
  rc = read_codecs(r, json_object_get(settings, "codecs"), err);
done:
  return rc;
}

static int read_version_3(const reading *r, const json_t *root, airy_err *err) {
  int rc;
  const json_t *grid = json_object_get(root, "chunk_grid");
  const json_t *keys = json_object_get(root, "chunk_key_encoding");
  const json_t *codecs = json_object_get(root, "codecs"), *first = json_array_get(codecs, 0);
  NEED(!strcmp(name_of(grid), "regular"), AIRY_EINPUT, "%s: chunk_grid is '%s', expected regular",
       r->path, name_of(grid));
  NEED(!json_array_size(json_object_get(root, "storage_transformers")), AIRY_EINPUT,
       "%s has storage_transformers, expected none", r->path);
  TRY(read_lengths(r, settings_of(grid), "chunk_shape", r->array->grain, err));
  r->zarr->prefixed = !strcmp(name_of(keys), "default");
  NEED(r->zarr->prefixed || !strcmp(name_of(keys), "v2"), AIRY_EINPUT,
       "%s: chunk_key_encoding is '%s', expected default or v2", r->path, name_of(keys));
  TRY(read_separator(r, airy_json_text(settings_of(keys), "separator"),
                     r->zarr->prefixed ? '/' : '.', err));
  if (strcmp(name_of(first), "sharding_indexed") != 0) return read_codecs(r, codecs, err);
  NEED(json_array_size(codecs) == 1, AIRY_EINPUT,
       "%s has the codec '%s' around its shards, expected none", r->path,
       name_of(json_array_get(codecs, 1)));
  rc = read_sharding(r, settings_of(first), err);
done:
  return rc;
}

int airy_zarr_open(const char *folder, airy_pool *pool, airy_stored_array *array, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  json_t *root = NULL;
  reading r = {.array = array};
  ALLOC(pool, r.zarr, 1);
  *array = (airy_stored_array){
      .format = &airy_zarr_format, .path = folder, .layout = AIRY_ARRAY_CHUNKS, .own = r.zarr};
  TRY(load(folder, "zarr.json", &scratch, &r.path, &root, err));
  *r.zarr = (airy_zarr){.version = root ? 3 : 2, .shard = {1, 1, 1, 1, 1}};
  if (!root) TRY(load(folder, ".zarray", &scratch, &r.path, &root, err));
  NEED(root, AIRY_EINPUT, "%s is no Zarr array: it has neither zarr.json nor .zarray", folder);
  NEED(json_number_value(json_object_get(root, "zarr_format")) == r.zarr->version, AIRY_EINPUT,
       "%s: zarr_format is not %d", r.path, r.zarr->version);
  size_t rank = json_array_size(json_object_get(root, "shape"));
  NEED(rank >= 2 && rank <= AIRY_ARRAY_MOST_AXES, AIRY_EINPUT,
       "%s: shape has %zu axes, expected 2 to %d", r.path, rank, AIRY_ARRAY_MOST_AXES);
  array->rank = (int)rank;
  TRY(read_lengths(&r, root, "shape", array->shape, err));
  TRY(read_type(&r, root, err));
  TRY(read_fill(&r, root, err));
  TRY((r.zarr->version == 2 ? read_version_2 : read_version_3)(&r, root, err));
  array->chunk_bytes = airy_times(airy_array_count(array->grain, array->rank), array->type.bytes);
  NEED(array->chunk_bytes <= AIRY_ZARR_MOST_CHUNK_BYTES, AIRY_EINPUT, "%s: a chunk has over %s",
       r.path, airy_text_bytes(AIRY_ZARR_MOST_CHUNK_BYTES).text);
  NEED(airy_array_count(array->shape, array->rank) < INT64_C(1) << 48, AIRY_EINPUT,
       "%s: shape has 2^48 values or more", r.path);
done:
  json_decref(root);
  airy_pool_free(&scratch);
  return rc;
}

// Takes over `root`, which is NULL if memory was short.
static int save(const char *folder, const char *name, json_t *root, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char *path;
  char *text = root ? json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) : NULL;
  HAVE_MEMORY(text);
  PRINT(&pool, path, "%s/%s", folder, name);
  rc = airy_file_save(path, text, (int64_t)strlen(text), err);
done:
  free(text);
  json_decref(root);
  airy_pool_free(&pool);
  return rc;
}

int airy_zarr_write_group(const char *folder, int version, json_t *attributes, airy_err *err) {
  if (version == 3)
    return save(
        folder, "zarr.json",
        json_pack("{si ss sO}", "zarr_format", 3, "node_type", "group", "attributes", attributes),
        err);
  int rc = save(folder, ".zattrs", json_incref(attributes), err);
  return rc ? rc : save(folder, ".zgroup", json_pack("{si}", "zarr_format", 2), err);
}

// `factors` may be NULL.
static json_t *list_lengths(const int64_t *lengths, const int64_t *factors, int rank) {
  json_t *list = json_array();
  for (int axis = 0; axis < rank; axis++)
    list = airy_json_append(list, json_integer(lengths[axis] * (factors ? factors[axis] : 1)));
  return list;
}

static json_t *describe_version_2(const airy_stored_array *array) {
  airy_element type = array->type;
  airy_phrase dtype =
      airy_text_print("%c%c%d", type.bytes == 1 ? '|' : '<', *kind_names[type.kind], type.bytes);
  return json_pack("{si so so ss s{ss ss si si si} si ss sn ss}", "zarr_format", 2, "shape",
                   list_lengths(array->shape, NULL, array->rank), "chunks",
                   list_lengths(array->grain, NULL, array->rank), "dtype", dtype.text, "compressor",
                   "id", "blosc", "cname", "zstd", "clevel", 1, "shuffle", 1, "blocksize", 0,
                   "fill_value", 0, "order", "C", "filters", "dimension_separator", "/");
}

static json_t *bytes_codec(void) {
  return json_pack("{ss s{ss}}", "name", "bytes", "configuration", "endian", "little");
}

static json_t *describe_version_3(const airy_stored_array *array, const char *const *axes) {
  const airy_zarr *zarr = array->own;
  airy_element type = array->type;
  json_t *names = json_array();
  for (int axis = 0; axis < array->rank; axis++)
    names = airy_json_append(names, json_string(axes[axis]));
  json_t *blosc =
      json_pack("{ss s{ss si ss si si}}", "name", "blosc", "configuration", "cname", "zstd",
                "clevel", 1, "shuffle", "shuffle", "typesize", type.bytes, "blocksize", 0);
  json_t *sharding = json_pack(
      "{ss s{so s[oo] s[o{ss}] ss}}", "name", "sharding_indexed", "configuration", "chunk_shape",
      list_lengths(array->grain, NULL, array->rank), "codecs", bytes_codec(), blosc, "index_codecs",
      bytes_codec(), "name", "crc32c", "index_location", "end");
  json_t *grid = json_pack("{ss s{so}}", "name", "regular", "configuration", "chunk_shape",
                           list_lengths(array->grain, zarr->shard, array->rank));
  json_t *keys = json_pack("{ss s{ss}}", "name", "default", "configuration", "separator", "/");
  return json_pack("{si ss so ss so so si s[o] s{} so}", "zarr_format", 3, "node_type", "array",
                   "shape", list_lengths(array->shape, NULL, array->rank), "data_type",
                   airy_text_print("%s%d", kind_names[type.kind], 8 * type.bytes).text,
                   "chunk_grid", grid, "chunk_key_encoding", keys, "fill_value", 0, "codecs",
                   sharding, "attributes", "dimension_names", names);
}

int airy_zarr_write_array(const airy_stored_array *array, const char *const *axes, airy_err *err) {
  const airy_zarr *zarr = array->own;
  if (zarr->version == 2) return save(array->path, ".zarray", describe_version_2(array), err);
  return save(array->path, "zarr.json", describe_version_3(array, axes), err);
}
