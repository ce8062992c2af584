// Finds, unpacks and packs the chunks of a Zarr array.
#include <blosc.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "core/base.h"
#include "io/array/element.h"
#include "io/file.h"
#include "io/zarr/zarr.h"

enum { AXES = AIRY_ARRAY_MOST_AXES, ENTRY_BYTES = 2 * sizeof(uint64_t) };

// Castagnoli's polynomial, which none of our libraries has.
static uint32_t crc32c(const void *data, int64_t bytes) {
  uint32_t table[256], crc = UINT32_MAX;
  for (uint32_t i = 0; i < 256; i++) {
    table[i] = i;
    for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0x82F63B78 : 0);
  }
  for (int64_t i = 0; i < bytes; i++)
    crc = crc >> 8 ^ table[(crc ^ ((const uint8_t *)data)[i]) & 0xFF];
  return ~crc;
}

static bool ends_in_its_crc(const char *data, int64_t bytes) {
  uint32_t stored;
  if (bytes < AIRY_ZARR_CRC_BYTES) return false;
  memcpy(&stored, data + bytes - sizeof stored, sizeof stored);
  return le32toh(stored) == crc32c(data, bytes - AIRY_ZARR_CRC_BYTES);
}

int64_t airy_zarr_seal_index(uint64_t *index, int64_t chunks) {
  for (int64_t i = 0; i < 2 * chunks; i++) index[i] = htole64(index[i]);
  uint32_t crc = htole32(crc32c(index, chunks * ENTRY_BYTES));
  memcpy(index + 2 * chunks, &crc, sizeof crc);
  return chunks * ENTRY_BYTES + AIRY_ZARR_CRC_BYTES;
}

airy_phrase airy_zarr_key(const airy_stored_array *array, const int64_t *indices) {
  const airy_zarr *zarr = array->own;
  airy_phrase key = airy_text_print("c");
  for (int axis = 0; axis < array->rank; axis++)
    key = axis || zarr->prefixed
              ? airy_text_print("%s%c%" PRId64, key.text, zarr->separator, indices[axis])
              : airy_text_print("%" PRId64, indices[axis]);
  return key;
}

int airy_zarr_pack_chunk(const airy_stored_array *array, void *values, airy_buffer *packed,
                         airy_err *err) {
  int rc;
  int64_t bytes = array->chunk_bytes;
  TRY(airy_buffer_fit(packed, bytes + BLOSC_MAX_OVERHEAD, err));
  airy_elements_to_native(array->type, values, bytes / array->type.bytes); // its own inverse
  packed->used = blosc_compress_ctx(1, BLOSC_SHUFFLE, array->type.bytes, bytes, values, packed->at,
                                    bytes + BLOSC_MAX_OVERHEAD, BLOSC_ZSTD_COMPNAME, 0, 1);
  NEED(packed->used > 0, AIRY_ERUN, "%s: Blosc cannot compress a chunk with zstd", array->path);
done:
  return rc;
}

// What one thread has open.
typedef struct {
  char path[PATH_MAX]; // of the last file
  int fd;              // -1 if that is missing
  int64_t file_bytes;
  airy_buffer index, stored, chunk;
  ZSTD_DCtx *zstd;
  struct libdeflate_decompressor *inflater;
} reader;

static int read_index(reader *r, const airy_stored_array *array, airy_err *err) {
  int rc;
  const airy_zarr *zarr = array->own;
  int64_t bytes = airy_array_count(zarr->shard, array->rank) * ENTRY_BYTES +
                  (zarr->index_has_crc ? AIRY_ZARR_CRC_BYTES : 0);
  NEED(bytes <= r->file_bytes, AIRY_EINPUT, "%s is truncated: it is shorter than a shard's index",
       r->path);
  TRY(airy_buffer_fit(&r->index, bytes, err));
  TRY(airy_file_read_at(r->fd, r->path, zarr->index_first ? 0 : r->file_bytes - bytes, bytes,
                        r->index.at, err));
  NEED(!zarr->index_has_crc || ends_in_its_crc(r->index.at, bytes), AIRY_EINPUT,
       "%s is truncated or corrupt: its index fails its checksum", r->path);
done:
  return rc;
}

// Only a file that is not there stands for the fill value. One that cannot be read is an error.
static int open_file(reader *r, const airy_stored_array *array, const int64_t *indices,
                     airy_err *err) {
  int rc;
  char path[PATH_MAX];
  struct stat status;
  int length =
      snprintf(path, sizeof path, "%s/%s", array->path, airy_zarr_key(array, indices).text);
  if (length >= PATH_MAX) return FAILURE(AIRY_EINPUT, "%s: its path is too long", array->path);
  if (!strcmp(path, r->path)) return AIRY_OK;
  if (r->fd >= 0) close(r->fd);
  r->fd = -1;
  memcpy(r->path, path, length + 1);
  if (lstat(path, &status) && errno == ENOENT) return AIRY_OK;
  TRY(airy_file_open(r->path, &r->fd, &r->file_bytes, err));
  if (((const airy_zarr *)array->own)->sharded) rc = read_index(r, array, err);
done:
  if (rc) *r->path = 0;
  return rc;
}

static bool unpack(const reader *r, const airy_stored_array *array, char *values) {
  const airy_zarr *zarr = array->own;
  const char *stored = r->stored.at;
  size_t bytes = r->stored.used, expected = array->chunk_bytes, claimed;
  if (zarr->has_crc && !ends_in_its_crc(stored, r->stored.used)) return false;
  if (zarr->has_crc) bytes -= AIRY_ZARR_CRC_BYTES;
  switch (zarr->codec) {
    case AIRY_ZARR_BLOSC:
      return !blosc_cbuffer_validate(stored, bytes, &claimed) && claimed == expected &&
             blosc_decompress_ctx(stored, values, expected, 1) == array->chunk_bytes;
    case AIRY_ZARR_ZSTD:
      return ZSTD_decompressDCtx(r->zstd, values, expected, stored, bytes) == expected;
    case AIRY_ZARR_GZIP:
      return !libdeflate_gzip_decompress(r->inflater, stored, bytes, values, expected, NULL);
    case AIRY_ZARR_ZLIB:
      return !libdeflate_zlib_decompress(r->inflater, stored, bytes, values, expected, NULL);
    case AIRY_ZARR_PLAIN: break;
  }
  if (bytes == expected) memcpy(values, stored, bytes);
  return bytes == expected;
}

static void fill_chunk(const airy_stored_array *array, char *values) {
  memcpy(values, ((const airy_zarr *)array->own)->fill, array->type.bytes);
  for (int64_t done = array->type.bytes; done < array->chunk_bytes; done *= 2)
    memcpy(values + done, values, airy_min(done, array->chunk_bytes - done));
}

// All of the chunk at these indices, in this machine's byte order.
static int read_chunk(reader *r, const airy_stored_array *array, const int64_t *indices,
                      char *values, airy_err *err) {
  int rc;
  const airy_zarr *zarr = array->own;
  int64_t file[AXES] = {0}, within = 0;
  for (int axis = 0; axis < array->rank; axis++) {
    file[axis] = indices[axis] / zarr->shard[axis];
    within = within * zarr->shard[axis] + indices[axis] % zarr->shard[axis];
  }
  TRY(open_file(r, array, file, err));
  uint64_t offset = 0, length = r->file_bytes, bytes = length;
  if (r->fd >= 0 && zarr->sharded) {
    offset = le64toh(((const uint64_t *)r->index.at)[2 * within]);
    bytes = le64toh(((const uint64_t *)r->index.at)[2 * within + 1]);
  }
  if (r->fd < 0 || (offset == AIRY_ZARR_NO_CHUNK && bytes == AIRY_ZARR_NO_CHUNK)) {
    fill_chunk(array, values);
    goto done;
  }
  // No codec doubles a chunk.
  bool sound = bytes && offset <= length && bytes <= length - offset &&
               bytes <= 2 * (uint64_t)array->chunk_bytes + (1 << 16);
  if (sound) {
    r->stored.used = (int64_t)bytes;
    TRY(airy_buffer_fit(&r->stored, r->stored.used, err));
    TRY(airy_file_read_at(r->fd, r->path, (int64_t)offset, r->stored.used, r->stored.at, err));
    sound = unpack(r, array, values);
  }
  NEED(
      sound, AIRY_EINPUT, "%s: %s is truncated or corrupt", r->path,
      zarr->sharded ? airy_text_print("chunk %" PRId64 " of the shard", within).text : "the chunk");
  airy_elements_to_native(array->type, values, array->chunk_bytes / array->type.bytes);
done:
  return rc;
}

// The part of a chunk that lies in a box. Steps are in bytes.
typedef struct {
  int rank, value_bytes;
  int64_t size[AXES], from[AXES], to[AXES];
} overlap;

static void copy_overlap(const overlap *o, int axis, const char *from, char *to) {
  if (axis == o->rank) {
    memcpy(to, from, o->value_bytes);
  } else if (axis == o->rank - 1 && o->from[axis] == o->value_bytes) {
    memcpy(to, from, o->size[axis] * o->value_bytes);
  } else {
    for (int64_t i = 0; i < o->size[axis]; i++)
      copy_overlap(o, axis + 1, from + i * o->from[axis], to + i * o->to[axis]);
  }
}

static int read_part(reader *r, const airy_stored_array *array, const int64_t *indices,
                     const airy_array_box *box, char *values, airy_err *err) {
  int rc, rank = array->rank;
  const airy_zarr *zarr = array->own;
  const int64_t *chunk = array->grain;
  overlap o = {.rank = rank, .value_bytes = array->type.bytes};
  int64_t from = 0, to = 0;
  bool is_the_box = !zarr->fortran_order;
  for (int axis = 0; axis < rank; axis++) {
    int64_t corner = indices[axis] * chunk[axis], first = airy_max(corner, box->at[axis]);
    int later = rank - 1 - axis;
    o.size[axis] = airy_min(corner + chunk[axis], box->at[axis] + box->size[axis]) - first;
    o.from[axis] =
        o.value_bytes * (zarr->fortran_order ? airy_array_count(chunk, axis)
                                             : airy_array_count(chunk + axis + 1, later));
    o.to[axis] = o.value_bytes * airy_array_count(box->size + axis + 1, later);
    from += (first - corner) * o.from[axis];
    to += (first - box->at[axis]) * o.to[axis];
    is_the_box &= box->at[axis] == corner && box->size[axis] == chunk[axis];
  }
  if (is_the_box) return read_chunk(r, array, indices, values, err);
  TRY(airy_buffer_fit(&r->chunk, array->chunk_bytes, err));
  TRY(read_chunk(r, array, indices, r->chunk.at, err));
  copy_overlap(&o, 0, r->chunk.at + from, values + to);
done:
  return rc;
}

static int equip(void **state, airy_zarr_codec codec, airy_err *err) {
  int rc;
  bool is_new = !*state;
  if (is_new) *state = calloc(1, sizeof(reader));
  reader *r = *state;
  HAVE_MEMORY(r);
  if (is_new) r->fd = -1;
  if (codec == AIRY_ZARR_ZSTD && !r->zstd) {
    r->zstd = ZSTD_createDCtx();
    HAVE_MEMORY(r->zstd);
  }
  if ((codec == AIRY_ZARR_GZIP || codec == AIRY_ZARR_ZLIB) && !r->inflater) {
    r->inflater = libdeflate_alloc_decompressor();
    HAVE_MEMORY(r->inflater);
  }
done:
  return rc;
}

static int read_box(void **state, const airy_stored_array *array, const airy_array_box *box,
                    void *values, airy_err *err) {
  int rc;
  const int rank = array->rank;
  int64_t along[AXES] = {0}, indices[AXES] = {0};
  TRY(equip(state, ((const airy_zarr *)array->own)->codec, err));
  for (int axis = 0; axis < rank; axis++)
    along[axis] =
        airy_div_up(box->at[axis] % array->grain[axis] + box->size[axis], array->grain[axis]);
  for (int64_t i = 0, count = airy_array_count(along, rank); i < count; i++) {
    int64_t rest = i;
    for (int axis = rank - 1; axis >= 0; axis--) {
      // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): `count` would be 0 too
      indices[axis] = box->at[axis] / array->grain[axis] + rest % along[axis];
      rest /= along[axis];
    }
    TRY(read_part(*state, array, indices, box, values, err));
  }
done:
  return rc;
}

static void free_reader(void *state) {
  reader *r = state;
  if (r->fd >= 0) close(r->fd);
  airy_buffer_free(&r->index);
  airy_buffer_free(&r->stored);
  airy_buffer_free(&r->chunk);
  ZSTD_freeDCtx(r->zstd);
  libdeflate_free_decompressor(r->inflater);
  free(r);
}

const airy_array_format airy_zarr_format = {.read = read_box, .free_state = free_reader};
