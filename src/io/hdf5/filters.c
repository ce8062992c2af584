#include "io/hdf5/filters.h"

#include <blosc.h>

#include "core/base.h"
#include "io/codecs/lzf.h"

enum { FILTER_LZF = 32000, FILTER_BLOSC = 32001, FILTER_LZ4 = 32004, FILTER_BITSHUFFLE = 32008 };

// Of the bitshuffle filter's settings.
enum { VALUE_BYTES_AT = 2, COMPRESSION_AT = 4, WITH_LZ4 = 2, WITH_ZSTD = 3 };

// The length that a chunk's header gives its values, or 0.
static int64_t claimed_bytes(airy_storage storage, const void *chunk, size_t bytes) {
  size_t claimed;
  if (storage != AIRY_STORED_BLOSC) return bytes >= 8 ? airy_big_endian(chunk, 8) : 0;
  return blosc_cbuffer_validate(chunk, bytes, &claimed) ? 0 : (int64_t)claimed;
}

// Replaces the buffer, and returns its new length, or 0 on failure.
static size_t unpack_chunk(airy_storage storage, int value_bytes, size_t bytes, size_t *room,
                           void **buffer) {
  airy_err ignored;
  airy_cpu_level level;
  int64_t unpacked = claimed_bytes(storage, *buffer, bytes);
  if (!unpacked || unpacked / airy_storage_most_ratio(storage) > (int64_t)bytes ||
      unpacked % value_bytes || airy_machine_cpu_level(&level, &ignored))
    return 0;
  airy_frame chunk = {.path = "",
                      .rows = 1,
                      .columns = unpacked / value_bytes,
                      .type.bytes = value_bytes,
                      .storage = storage,
                      .bytes = (int64_t)bytes,
                      .memory = *buffer};
  airy_frame_reader reader = {0};
  const void *values;
  void *out = H5allocate_memory(unpacked, false);
  bool ok = out && !airy_frame_start(&reader, &chunk, level, &ignored) &&
            !airy_frame_read(&reader, chunk.columns, out, &values, &ignored);
  airy_frame_reader_clear(&reader);
  H5free_memory(ok ? *buffer : out);
  if (ok) {
    *buffer = out;
    *room = unpacked;
  }
  return ok ? unpacked : 0;
}

// AIRY_STORED_HDF5 for settings that we cannot unpack.
static airy_storage bitshuffle_storage(size_t count, const unsigned *settings) {
  if (count <= COMPRESSION_AT) return AIRY_STORED_HDF5;
  unsigned size = settings[VALUE_BYTES_AT];
  if (size != 1 && size != 2 && size != 4 && size != 8) return AIRY_STORED_HDF5;
  if (settings[COMPRESSION_AT] == WITH_LZ4) return AIRY_STORED_BITSHUFFLE_LZ4;
  return settings[COMPRESSION_AT] == WITH_ZSTD ? AIRY_STORED_BITSHUFFLE_ZSTD : AIRY_STORED_HDF5;
}

static size_t bitshuffle(unsigned flags, size_t count, const unsigned settings[], size_t bytes,
                         size_t *room, void **buffer) {
  airy_storage storage = bitshuffle_storage(count, settings);
  if (!(flags & H5Z_FLAG_REVERSE) || storage == AIRY_STORED_HDF5) return 0;
  return unpack_chunk(storage, (int)settings[VALUE_BYTES_AT], bytes, room, buffer);
}

static size_t lz4(unsigned flags, size_t count, const unsigned settings[], size_t bytes,
                  size_t *room, void **buffer) {
  (void)count;
  (void)settings;
  return flags & H5Z_FLAG_REVERSE ? unpack_chunk(AIRY_STORED_LZ4, 1, bytes, room, buffer) : 0;
}

static size_t blosc(unsigned flags, size_t count, const unsigned settings[], size_t bytes,
                    size_t *room, void **buffer) {
  (void)count;
  (void)settings;
  return flags & H5Z_FLAG_REVERSE ? unpack_chunk(AIRY_STORED_BLOSC, 1, bytes, room, buffer) : 0;
}

// h5py's filter, with which pyuvdata packs flags. Its third setting is a chunk's length.
static size_t lzf(unsigned flags, size_t count, const unsigned settings[], size_t bytes,
                  size_t *room, void **buffer) {
  size_t length = flags & H5Z_FLAG_REVERSE ? airy_lzf_unpack(*buffer, bytes, NULL) : 0;
  if (!length || (count > 2 && length < settings[2])) return 0;
  void *out = H5allocate_memory(length, false);
  if (!out) return 0;
  airy_lzf_unpack(*buffer, bytes, out);
  H5free_memory(*buffer);
  *buffer = out;
  *room = length;
  return length;
}

static const struct {
  H5Z_filter_t id;
  const char *name;
  H5Z_func_t decode;
} decoders[] = {{FILTER_BITSHUFFLE, "bitshuffle", bitshuffle},
                {FILTER_LZ4, "lz4", lz4},
                {FILTER_BLOSC, "blosc", blosc},
                {FILTER_LZF, "lzf", lzf}};

// One step of a dataset's pipeline.
typedef struct {
  H5Z_filter_t id;
  airy_phrase name;
  size_t count;
  unsigned settings[8];
} filter;

static filter filter_at(hid_t layout, int index) {
  filter f = {.count = COUNT_OF(f.settings)};
  f.id = H5Pget_filter2(layout, index, NULL, &f.count, f.settings, 40, f.name.text, NULL);
  return f;
}

void airy_h5_register_filters(hid_t dataset) {
  hid_t layout = H5Dget_create_plist(dataset);
  for (int i = 0; i < H5Pget_nfilters(layout); i++) {
    H5Z_filter_t used = filter_at(layout, i).id;
    for (int own = 0; own < COUNT_OF(decoders); own++)
      if (decoders[own].id == used && H5Zfilter_avail(used) <= 0)
        H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                    .id = used,
                                    .decoder_present = true,
                                    .name = decoders[own].name,
                                    .filter = decoders[own].decode});
  }
  H5Pclose(layout);
}

static bool is_available(const filter *f) {
  unsigned abilities = 0;
  if (H5Zfilter_avail(f->id) <= 0) return false;
  if (f->id != FILTER_BITSHUFFLE || bitshuffle_storage(f->count, f->settings) != AIRY_STORED_HDF5)
    return true;
  H5Zget_filter_info(f->id, &abilities);
  return abilities & H5Z_FILTER_CONFIG_ENCODE_ENABLED; // so it is not ours
}

int airy_h5_check_filters(hid_t dataset, airy_err *err) {
  int rc = AIRY_OK;
  hid_t layout = H5Dget_create_plist(dataset);
  for (int i = 0; !rc && i < H5Pget_nfilters(layout); i++) {
    filter f = filter_at(layout, i);
    if (is_available(&f)) continue;
    airy_err path = {""}, name = {""};
    H5Fget_name(dataset, path.text, sizeof path.text);
    H5Iget_name(dataset, name.text, sizeof name.text);
    rc = FAILURE(
        AIRY_EINPUT,
        "%s: %s needs the filter %d (%s), expected gzip, LZ4, LZF, Blosc, or bitshuffle with "
        "LZ4 or Zstandard; set HDF5_PLUGIN_PATH to a folder that holds its plugin",
        path.text, name.text, f.id, f.name.text);
  }
  H5Pclose(layout);
  return rc;
}

airy_storage airy_h5_packing(hid_t layout, int value_bytes) {
  int count = H5Pget_nfilters(layout);
  if (count <= 0) return AIRY_STORED_PLAIN;
  filter first = filter_at(layout, 0);
  if (count == 2 && first.id == H5Z_FILTER_SHUFFLE && filter_at(layout, 1).id == H5Z_FILTER_DEFLATE)
    return AIRY_STORED_SHUFFLE_DEFLATE;
  if (count > 1) return AIRY_STORED_HDF5;
  if (first.id == H5Z_FILTER_DEFLATE) return AIRY_STORED_DEFLATE;
  if (first.id == FILTER_LZ4) return AIRY_STORED_LZ4;
  if (first.id == FILTER_BLOSC) return AIRY_STORED_BLOSC;
  if (first.id == FILTER_BITSHUFFLE && first.settings[VALUE_BYTES_AT] == (unsigned)value_bytes)
    return bitshuffle_storage(first.count, first.settings);
  return AIRY_STORED_HDF5;
}
