#include "io/array/h5/filters.h"

#include "core/base.h"
#include "io/array/frame.h"

// LZ4 shrinks data about 255 times at best.
enum { MOST_RATIO = 256, VALUE_BYTES_AT = 2, COMPRESSION_AT = 4, WITH_LZ4 = 2 };

// Replaces the buffer, and returns its new length, or 0 on failure.
static size_t unpack_chunk(airy_storage storage, int value_bytes, size_t bytes, size_t *room,
                           void **buffer) {
  airy_err ignored;
  airy_cpu_level level;
  int64_t unpacked = bytes >= 8 ? airy_big_endian(*buffer, 8) : 0;
  if (!unpacked || unpacked / MOST_RATIO > (int64_t)bytes || unpacked % value_bytes ||
      airy_machine_cpu_level(&level, &ignored))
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

int airy_h5_bitshuffle_bytes(size_t count, const unsigned *settings) {
  unsigned size =
      count > COMPRESSION_AT && settings[COMPRESSION_AT] == WITH_LZ4 ? settings[VALUE_BYTES_AT] : 0;
  return size == 1 || size == 2 || size == 4 || size == 8 ? (int)size : 0;
}

static size_t bitshuffle(unsigned flags, size_t count, const unsigned settings[], size_t bytes,
                         size_t *room, void **buffer) {
  int size = airy_h5_bitshuffle_bytes(count, settings);
  return flags & H5Z_FLAG_REVERSE && size
             ? unpack_chunk(AIRY_STORED_BITSHUFFLE_LZ4, size, bytes, room, buffer)
             : 0;
}

static size_t lz4(unsigned flags, size_t count, const unsigned settings[], size_t bytes,
                  size_t *room, void **buffer) {
  (void)count;
  (void)settings;
  return flags & H5Z_FLAG_REVERSE ? unpack_chunk(AIRY_STORED_LZ4, 1, bytes, room, buffer) : 0;
}

static const H5Z_class2_t filters[] = {{.version = H5Z_CLASS_T_VERS,
                                        .id = AIRY_H5_BITSHUFFLE,
                                        .decoder_present = true,
                                        .name = "bitshuffle",
                                        .filter = bitshuffle},
                                       {.version = H5Z_CLASS_T_VERS,
                                        .id = AIRY_H5_LZ4,
                                        .decoder_present = true,
                                        .name = "lz4",
                                        .filter = lz4}};

static void register_if_missing(const H5Z_class2_t *filter) {
  if (H5Zget_filter_info(filter->id, &(unsigned){0}) < 0) H5Zregister(filter);
}

void airy_h5_register_filters(void) {
  for (int i = 0; i < COUNT_OF(filters); i++) register_if_missing(&filters[i]);
}

void airy_h5_register_missing_filters(hid_t dataset) {
  hid_t layout = H5Dget_create_plist(dataset);
  for (int i = 0; i < H5Pget_nfilters(layout); i++) {
    H5Z_filter_t used = H5Pget_filter2(layout, i, NULL, NULL, NULL, 0, NULL, NULL);
    for (int own = 0; own < COUNT_OF(filters); own++)
      if (filters[own].id == used) register_if_missing(&filters[own]);
  }
  H5Pclose(layout);
}
