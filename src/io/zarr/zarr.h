// Zarr arrays of versions 2 and 3 in a local folder: their metadata, and their chunks.
#pragma once

#include <jansson.h>

#include "core/buffer.h"
#include "io/array/format.h"

typedef enum {
  AIRY_ZARR_PLAIN,
  AIRY_ZARR_BLOSC,
  AIRY_ZARR_ZSTD,
  AIRY_ZARR_GZIP,
  AIRY_ZARR_ZLIB
} airy_zarr_codec;

// The `own` of an array whose path is its folder, and whose grain is its chunk.
typedef struct {
  int version;
  bool prefixed; // keys start with a c
  char separator;
  int64_t shard[AIRY_ARRAY_MOST_AXES]; // the chunks of a file; ones if it is not sharded
  bool sharded, index_first, index_has_crc;
  airy_zarr_codec codec;
  bool has_crc, fortran_order;
  char fill[8]; // in this machine's byte order
} airy_zarr;

enum { AIRY_ZARR_MOST_CHUNK_BYTES = 1 << 30, AIRY_ZARR_CRC_BYTES = 4 };

// It is not among the formats that know a file by its first bytes.
extern const airy_array_format airy_zarr_format;

// The files of which one shows that a folder is a group or an array. Ends with NULL.
extern const char *const airy_zarr_marks[];

// A group's attributes, for json_decref. NULL if it has none.
int airy_zarr_read_attributes(const char *folder, json_t **attributes, airy_err *err);

// `folder` is borrowed. The rest lives in the pool.
int airy_zarr_open(const char *folder, airy_pool *pool, airy_stored_array *array, airy_err *err);

// These write and sync metadata. The array is little-endian, and in Blosc.
int airy_zarr_write_group(const char *folder, int version, json_t *attributes, airy_err *err);
int airy_zarr_write_array(const airy_stored_array *array, const char *const *axes, airy_err *err);

// The key of the file at these indices among the files.
airy_phrase airy_zarr_key(const airy_stored_array *array, const int64_t *indices);

// Replaces what `packed` holds with a whole chunk of this machine's values, which it may spoil.
int airy_zarr_pack_chunk(const airy_stored_array *array, void *values, airy_buffer *packed,
                         airy_err *err);

// A shard's index has an offset and a length for each chunk, or twice this, and then a checksum.
#define AIRY_ZARR_NO_CHUNK UINT64_MAX

// Makes such pairs into the stored index, in place. Returns its bytes.
int64_t airy_zarr_seal_index(uint64_t *index, int64_t chunks);
