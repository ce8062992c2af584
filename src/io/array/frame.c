#include "io/array/frame.h"

#include <blosc.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <lz4.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "core/base.h"
#include "core/pool.h"
#include "io/array/gzip.h"
#include "io/array/strided.h"
#include "io/codecs/unpack.h"
#include "io/file.h"
#include "io/mapping.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the decoders assume little-endian");

enum { WINDOW_BYTES = 64 << 10, CHUNK_HEADER_BYTES = 12, LONGEST_OFFSET = 15 };

// Zstandard, which Blosc may use, shrinks a blank image about 32,000 times.
enum { ZSTD_MOST_RATIO = 1 << 16, ZSTD_CONTEXT_BYTES = 160 << 10 };

static const airy_unpack_kernels *const kernels_at[] = {AIRY_LEVEL_ADDRESSES(airy_unpack)};

static const struct {
  bool streams;
  bool loaded; // all its stored bytes are held at once
  bool bit_planes;
  int copies;
} storages[] = {[AIRY_STORED_PLAIN] = {.streams = true},
                [AIRY_STORED_BYTE_OFFSET] = {.streams = true},
                [AIRY_STORED_BITSHUFFLE_LZ4] = {.bit_planes = true},
                [AIRY_STORED_BITSHUFFLE_ZSTD] = {.bit_planes = true},
                [AIRY_STORED_BLOSC] = {.loaded = true, .copies = 2},
                [AIRY_STORED_LZ4] = {.loaded = true, .copies = 1},
                [AIRY_STORED_DEFLATE] = {.loaded = true, .copies = 1},
                [AIRY_STORED_SHUFFLE_DEFLATE] = {.loaded = true, .copies = 2},
                [AIRY_STORED_STRIDED] = {.copies = 1},
                [AIRY_STORED_FIT2D_BITS] = {.copies = 1},
                [AIRY_STORED_BY_LIBRARY] = {.copies = 1},
                [AIRY_STORED_HDF5] = {.copies = 0}};

bool airy_storage_streams(airy_storage storage) { return storages[storage].streams; }

int airy_storage_copies(airy_storage storage) { return storages[storage].copies; }

int64_t airy_storage_most_ratio(airy_storage storage) {
  bool zstd = storage == AIRY_STORED_BITSHUFFLE_ZSTD || storage == AIRY_STORED_BLOSC;
  return zstd ? ZSTD_MOST_RATIO : AIRY_DEFLATE_MOST_RATIO;
}

void airy_frame_add_monitor(airy_frame *frame, int number, double value) {
  if (frame->monitors != number) return;
  frame->has_monitor = true;
  frame->monitor = number ? frame->monitor * value : value;
  if (frame->monitor > 0 && isfinite(frame->monitor)) frame->monitors++;
}

void airy_frame_lack_monitor(airy_frame *frame, int number) {
  if (frame->monitors != number) return;
  frame->monitor = 0;
  frame->has_monitor = false;
}

airy_err airy_frame_name(const airy_frame *frame) {
  airy_err name;
  airy_err_set(&name, "%s%s%s: frame %" PRId64, frame->path, frame->dataset ? "::" : "",
               frame->dataset ? frame->dataset : "", frame->index);
  return name;
}

int airy_frame_refuse(const airy_frame *frame, airy_frame_fault fault, airy_err *err) {
  static const char *const words[] = {[AIRY_FRAME_SOUND] = "is sound",
                                      [AIRY_FRAME_TRUNCATED] = "is truncated",
                                      [AIRY_FRAME_CORRUPT] = "is corrupt",
                                      [AIRY_FRAME_UNWRITTEN] = "was never written",
                                      [AIRY_FRAME_BAD_MONITOR] = "has a bad monitor"};
  if (frame->problem) return FAILURE(AIRY_EINPUT, "%s", frame->problem);
  return FAILURE(AIRY_EINPUT, "%s %s", airy_frame_name(frame).text, words[fault]);
}

#define SOUND(ok, how) \
  TRY((ok) ? AIRY_OK : airy_frame_refuse(&r->frame, r->frame.fault = (how), err))

static int reserve(airy_buffer *buffer, int64_t bytes, airy_err *err) {
  return airy_buffer_fit(buffer, bytes + AIRY_UNPACK_SLACK, err);
}

static uint8_t *bytes_of(const airy_buffer *buffer) { return (uint8_t *)buffer->at; }

static int64_t stored_left(const airy_frame_reader *r) { return r->end - r->at + r->unread; }

static int read_unsummed(airy_frame_reader *r, void *to, int64_t bytes, airy_err *err) {
  int rc = airy_file_read_at(r->fd, r->frame.path, r->next, bytes, to, err);
  r->next += bytes;
  r->unread -= bytes;
  return rc;
}

static void add_to_md5(airy_frame_reader *r, const void *stored, int64_t bytes) {
  if (*r->frame.md5.text) airy_md5_add(&r->md5, stored, bytes);
}

// Fills a window of this size behind the bytes at hand. The caller adds *fresh to the MD5.
static int fill_window(airy_frame_reader *r, int64_t room, airy_md5_run *fresh, airy_err *err) {
  int rc;
  int64_t held = r->end - r->at, more = airy_min(r->unread, room - held);
  if (held) memmove(bytes_of(&r->window), r->at, held);
  TRY(reserve(&r->window, room, err));
  r->at = bytes_of(&r->window);
  r->end = r->at + held + more;
  *fresh = (airy_md5_run){.md5 = &r->md5, .data = r->at + held, .bytes = more};
  rc = read_unsummed(r, bytes_of(&r->window) + held, more, err);
done:
  return rc;
}

// Has this many stored bytes at hand.
static int need_stored(airy_frame_reader *r, int64_t bytes, airy_err *err) {
  int rc;
  airy_md5_run fresh;
  if (bytes <= r->end - r->at) return AIRY_OK;
  SOUND(bytes <= stored_left(r), AIRY_FRAME_CORRUPT);
  TRY(fill_window(r, airy_max(bytes, WINDOW_BYTES), &fresh, err));
  add_to_md5(r, fresh.data, fresh.bytes);
done:
  return rc;
}

static bool has_more_to_sum(const airy_frame_reader *r) { return *r->frame.md5.text && r->unread; }

int airy_frames_read_ahead(airy_frame_reader *const *readers, int lanes, int64_t count,
                           airy_cpu_level level, airy_err *err) {
  enum { USUAL_OFFSET_BYTES = 3 }; // which reach 32,767 counts from the last pixel
  int rc = AIRY_OK, filled = 0;
  airy_md5_run fresh[AIRY_MD5_LANES];
  bool running_out = false;
  for (int lane = 0; lane < lanes; lane++) {
    const airy_frame_reader *r = readers[lane];
    int each = r->frame.storage == AIRY_STORED_PLAIN ? r->frame.type.bytes : USUAL_OFFSET_BYTES;
    running_out |= has_more_to_sum(r) && r->end - r->at < count * each;
  }
  if (!running_out) return AIRY_OK;
  for (int lane = 0; lane < lanes; lane++)
    if (has_more_to_sum(readers[lane]))
      TRY(fill_window(readers[lane], WINDOW_BYTES, &fresh[filled++], err));
  if (filled) airy_md5_add_together(fresh, filled, level);
done:
  return rc;
}

static int check_md5(airy_frame_reader *r, airy_err *err) {
  const char *expected = r->frame.md5.text;
  if (!*expected || !strcmp(airy_md5_finish(r->md5).text, expected)) return AIRY_OK;
  r->frame.fault = AIRY_FRAME_CORRUPT;
  return FAILURE(AIRY_EINPUT, "%s is corrupt: its MD5 is %s, but its Content-MD5 is %s",
                 airy_frame_name(&r->frame).text, airy_md5_finish(r->md5).text, expected);
}

static int copy_stored(airy_frame_reader *r, void *to, int64_t bytes, airy_err *err) {
  int rc;
  int64_t held = airy_min(bytes, r->end - r->at);
  SOUND(bytes <= stored_left(r), AIRY_FRAME_CORRUPT);
  if (held) memcpy(to, r->at, held);
  r->at += held;
  TRY(read_unsummed(r, (uint8_t *)to + held, bytes - held, err));
  add_to_md5(r, (uint8_t *)to + held, bytes - held);
done:
  return rc;
}

static int read_chunk_header(airy_frame_reader *r, airy_err *err) {
  int rc;
  uint8_t header[CHUNK_HEADER_BYTES];
  bool shuffled = storages[r->frame.storage].bit_planes;
  TRY(copy_stored(r, header, sizeof header, err));
  r->block_bytes = airy_big_endian(header + 8, 4);
  if (shuffled && !r->block_bytes) r->block_bytes = 8192; // the filter's default
  SOUND(airy_big_endian(header, 8) == r->packed && r->block_bytes &&
            r->block_bytes <= LZ4_MAX_INPUT_SIZE &&
            (!shuffled || r->block_bytes % (INT64_C(8) * r->frame.type.bytes) == 0),
        AIRY_FRAME_CORRUPT);
done:
  return rc;
}

static void close_file(airy_frame_reader *r) {
  if (r->has_file) close(r->fd);
  r->has_file = false;
}

// Leaves the whole of a gzipped file's contents in the window.
static int unzip(airy_frame_reader *r, int64_t zipped_bytes, airy_err *err) {
  int rc;
  const airy_frame *f = &r->frame;
  size_t used = 0;
  struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
  HAVE_MEMORY(inflater);
  TRY(reserve(&r->shuffled, zipped_bytes, err));
  TRY(reserve(&r->window, f->unzipped_bytes, err));
  TRY(airy_file_read_at(r->fd, f->path, 0, zipped_bytes, bytes_of(&r->shuffled), err));
  SOUND(!libdeflate_gzip_decompress_ex(inflater, bytes_of(&r->shuffled), zipped_bytes,
                                       bytes_of(&r->window), f->unzipped_bytes, &used, NULL),
        AIRY_FRAME_CORRUPT);
  NEED((int64_t)used == zipped_bytes, AIRY_EINPUT,
       "%s is several gzipped files joined, expected one; unzip it first", f->path);
  r->at = bytes_of(&r->window) + f->offset;
  r->end = r->at + f->bytes;
done:
  libdeflate_free_decompressor(inflater);
  return rc;
}

static int borrow_file(airy_frame_reader *r, int fd, int64_t *bytes, airy_err *err) {
  r->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (r->fd < 0) return FAILURE(AIRY_ERUN, "%s: %s", r->frame.path, strerror(errno));
  *bytes = lseek(r->fd, 0, SEEK_END);
  return AIRY_OK;
}

static int open_file(airy_frame_reader *r, int fd, airy_err *err) {
  int rc;
  const airy_frame *f = &r->frame;
  int64_t bytes = 0;
  bool whole = true;
  if (fd >= 0)
    rc = borrow_file(r, fd, &bytes, err);
  else if (f->gzipped && !f->unzipped_bytes)
    rc =
        airy_gzip_open(f->path, INT64_MAX, airy_frame_reader_bytes(f), &r->fd, &bytes, &whole, err);
  else
    rc = airy_file_open(f->path, &r->fd, &bytes, err);
  r->has_file = r->fd >= 0;
  TRY(rc);
  if (f->unzipped_bytes) return unzip(r, bytes, err);
  SOUND(whole && f->bytes <= bytes - f->offset, AIRY_FRAME_TRUNCATED);
  r->next = f->offset;
  r->unread = f->bytes;
done:
  return rc;
}

int airy_frame_start(airy_frame_reader *r, const airy_frame *frame, airy_cpu_level level,
                     airy_err *err) {
  return airy_frame_start_in(r, frame, -1, level, err);
}

int airy_frame_start_in(airy_frame_reader *r, const airy_frame *frame, int fd, airy_cpu_level level,
                        airy_err *err) {
  static const uint8_t nothing;
  int rc;
  close_file(r);
  *r = (airy_frame_reader){.frame = *frame,
                           .kernels = kernels_at[level],
                           .at = &nothing,
                           .end = &nothing,
                           .packed = airy_frame_unpacked_bytes(frame),
                           .md5 = airy_md5_start(),
                           .window = r->window,
                           .shuffled = r->shuffled,
                           .block = r->block,
                           .zstd = r->zstd};
  SOUND(!frame->fault, frame->fault);
  if (frame->memory) {
    r->at = frame->memory;
    r->end = r->at + frame->bytes;
  } else {
    TRY(open_file(r, fd, err));
  }
  add_to_md5(r, r->at, r->end - r->at);
  if (storages[frame->storage].bit_planes || frame->storage == AIRY_STORED_LZ4)
    rc = read_chunk_header(r, err);
done:
  return rc;
}

int airy_frame_read_blocks(airy_frame_reader *r, void *stored, int64_t *bytes, airy_err *err) {
  *bytes = stored_left(r);
  return copy_stored(r, stored, *bytes, err);
}

// The bytes that the next step gives. Bit planes hold whole eights of values, and the rest is
// plain.
static int64_t next_block_bytes(const airy_frame_reader *r) {
  int64_t eight = INT64_C(8) * r->frame.type.bytes;
  if (!storages[r->frame.storage].bit_planes || r->packed < eight) return r->packed;
  return airy_min(r->block_bytes, r->packed - r->packed % eight);
}

static int read_block_length(airy_frame_reader *r, int64_t *length, airy_err *err) {
  int rc;
  TRY(need_stored(r, 4, err));
  *length = airy_big_endian(r->at, 4);
  r->at += 4;
done:
  return rc;
}

// With room to spare, liblz4 stays in its quick loop for a block's last run, of the upper planes'
// zeros.
static int unpack_lz4_block(airy_frame_reader *r, uint8_t *to, int64_t bytes, int spare,
                            airy_err *err) {
  int rc;
  int64_t length;
  TRY(read_block_length(r, &length, err));
  if (r->frame.storage == AIRY_STORED_LZ4 && length == bytes) return copy_stored(r, to, bytes, err);
  TRY(need_stored(r, length, err));
  SOUND(length <= INT32_MAX && LZ4_decompress_safe((const char *)r->at, (char *)to, (int)length,
                                                   (int)bytes + spare) == bytes,
        AIRY_FRAME_CORRUPT);
  r->at += length;
done:
  return rc;
}

static int unpack_zstd_block(airy_frame_reader *r, uint8_t *to, int64_t bytes, airy_err *err) {
  int rc;
  int64_t length;
  if (!r->zstd) r->zstd = ZSTD_createDCtx();
  HAVE_MEMORY(r->zstd);
  TRY(read_block_length(r, &length, err));
  TRY(need_stored(r, length, err));
  SOUND(ZSTD_decompressDCtx(r->zstd, to, bytes, r->at, length) == (size_t)bytes,
        AIRY_FRAME_CORRUPT);
  r->at += length;
done:
  return rc;
}

static int unpack_blosc(airy_frame_reader *r, uint8_t *to, int64_t bytes, airy_err *err) {
  int rc;
  size_t claimed;
  TRY(need_stored(r, stored_left(r), err));
  SOUND(!blosc_cbuffer_validate(r->at, r->end - r->at, &claimed) && claimed == (size_t)bytes &&
            blosc_decompress_ctx(r->at, to, bytes, 1) == bytes,
        AIRY_FRAME_CORRUPT);
  r->at = r->end;
done:
  return rc;
}

static int unpack_bit_planes(airy_frame_reader *r, uint8_t *to, int64_t bytes, airy_err *err) {
  int rc, size = r->frame.type.bytes;
  if (bytes < INT64_C(8) * size) return copy_stored(r, to, bytes, err);
  TRY(reserve(&r->shuffled, bytes, err));
  if (r->frame.storage == AIRY_STORED_BITSHUFFLE_ZSTD)
    TRY(unpack_zstd_block(r, bytes_of(&r->shuffled), bytes, err));
  else
    TRY(unpack_lz4_block(r, bytes_of(&r->shuffled), bytes, AIRY_UNPACK_SLACK, err));
  r->kernels->unshuffle_bits(bytes_of(&r->shuffled), bytes / size, size, to);
done:
  return rc;
}

static int unpack_offsets(airy_frame_reader *r, uint8_t *to, int64_t bytes, airy_err *err) {
  int rc = AIRY_OK, size = r->frame.type.bytes;
  for (int64_t left = bytes / size, count; left; left -= count, to += count * size) {
    TRY(need_stored(r, airy_min(LONGEST_OFFSET, stored_left(r)), err));
    count = r->kernels->add_offsets(&r->at, r->end, &r->previous, left, size, to);
    SOUND(count, AIRY_FRAME_CORRUPT);
  }
done:
  return rc;
}

static inline void unshuffle_bytes(const uint8_t *restrict planes, int64_t count, int size,
                                   uint8_t *restrict to) {
  for (int64_t i = 0; i < count; i++)
    for (int b = 0; b < size; b++) to[i * size + b] = planes[b * count + i];
}

static int unpack_deflate(airy_frame_reader *r, uint8_t *to, int64_t bytes, airy_err *err) {
  int rc, size = r->frame.type.bytes;
  bool shuffled = r->frame.storage == AIRY_STORED_SHUFFLE_DEFLATE;
  struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
  HAVE_MEMORY(inflater);
  if (shuffled) TRY(reserve(&r->shuffled, bytes, err));
  TRY(need_stored(r, stored_left(r), err));
  SOUND(!libdeflate_zlib_decompress(inflater, r->at, r->end - r->at,
                                    shuffled ? bytes_of(&r->shuffled) : to, bytes, NULL),
        AIRY_FRAME_CORRUPT);
  r->at = r->end;
  if (shuffled && size == 4) // constant sizes vectorise
    unshuffle_bytes(bytes_of(&r->shuffled), bytes / 4, 4, to);
  else if (shuffled && size == 2)
    unshuffle_bytes(bytes_of(&r->shuffled), bytes / 2, 2, to);
  else if (shuffled)
    unshuffle_bytes(bytes_of(&r->shuffled), bytes / size, size, to);
done:
  libdeflate_free_decompressor(inflater);
  return rc;
}

// In a file, each value may lie among those of all the other frames, so a mapping is quickest.
static int unpack_strided(airy_frame_reader *r, uint8_t *to, airy_err *err) {
  const airy_frame *f = &r->frame;
  int64_t length = f->offset + f->bytes;
  char *map = f->memory ? NULL : airy_mapping_open(r->fd, length);
  airy_strided from = {.fd = r->fd,
                       .path = f->path,
                       .memory = f->memory ? f->memory : map,
                       .offset = f->offset,
                       .value_bytes = f->type.bytes,
                       .rank = 2,
                       .size = {f->rows, f->columns},
                       .stride = {f->stride[0], f->stride[1]}};
  int rc = airy_strided_read(&from, to, err);
  r->at = r->end;
  r->unread = 0;
  if (map) munmap(map, length);
  return rc;
}

static int unpack_by_library(airy_frame_reader *r, uint8_t *to, airy_err *err) {
  int rc;
  airy_frame_window all = {.rows = r->frame.rows, .columns = r->frame.columns};
  SOUND(r->frame.decode(r->fd, &r->frame, &all, to), AIRY_FRAME_CORRUPT);
done:
  return rc;
}

static int unpack_fit2d_bits(airy_frame_reader *r, uint8_t *to, airy_err *err) {
  int rc = AIRY_OK;
  int64_t row_bytes = r->frame.bytes / r->frame.rows;
  for (int64_t row = 0; row < r->frame.rows; row++, r->at += row_bytes) {
    TRY(need_stored(r, row_bytes, err));
    for (int64_t j = 0; j < r->frame.columns; j++) *to++ = r->at[j / 8] >> j % 8 & 1;
  }
done:
  return rc;
}

static int unpack(airy_frame_reader *r, uint8_t *to, int64_t bytes, airy_err *err) {
  int rc = AIRY_OK;
  switch (r->frame.storage) {
    case AIRY_STORED_BYTE_OFFSET: TRY(unpack_offsets(r, to, bytes, err)); break;
    case AIRY_STORED_BITSHUFFLE_LZ4:
    case AIRY_STORED_BITSHUFFLE_ZSTD: TRY(unpack_bit_planes(r, to, bytes, err)); break;
    case AIRY_STORED_BLOSC: TRY(unpack_blosc(r, to, bytes, err)); break;
    case AIRY_STORED_LZ4:
      for (int64_t at = 0; at < bytes; at += r->block_bytes)
        TRY(unpack_lz4_block(r, to + at, airy_min(r->block_bytes, bytes - at), 0, err));
      break;
    case AIRY_STORED_DEFLATE:
    case AIRY_STORED_SHUFFLE_DEFLATE: TRY(unpack_deflate(r, to, bytes, err)); break;
    case AIRY_STORED_STRIDED: TRY(unpack_strided(r, to, err)); break;
    case AIRY_STORED_FIT2D_BITS: TRY(unpack_fit2d_bits(r, to, err)); break;
    case AIRY_STORED_BY_LIBRARY: TRY(unpack_by_library(r, to, err)); break;
    default: TRY(copy_stored(r, to, bytes, err));
  }
  airy_elements_to_native(r->frame.type, to, bytes / r->frame.type.bytes);
  r->packed -= bytes;
  if (r->packed) goto done;
  close_file(r);
  SOUND(!stored_left(r), AIRY_FRAME_CORRUPT);
  rc = check_md5(r, err);
done:
  return rc;
}

int airy_frame_read(airy_frame_reader *r, int64_t count, void *room, const void **values,
                    airy_err *err) {
  int rc = AIRY_OK;
  const airy_frame *f = &r->frame;
  int64_t wanted = count * f->type.bytes;
  if (f->storage == AIRY_STORED_PLAIN && f->memory && !f->type.big_endian && r->packed) {
    r->ready = f->memory;
    r->ready_bytes = r->packed;
    r->packed = 0;
  }
  *values = room;
  for (int64_t filled = 0, bytes; filled < wanted; filled += bytes) {
    if (!r->ready_bytes) {
      bytes = storages[f->storage].streams ? wanted : next_block_bytes(r);
      bool fits = bytes <= wanted - filled;
      if (!fits) TRY(reserve(&r->block, bytes, err));
      TRY(unpack(r, fits ? (uint8_t *)room + filled : bytes_of(&r->block), bytes, err));
      if (fits) continue;
      r->ready = bytes_of(&r->block);
      r->ready_bytes = bytes;
    }
    bytes = airy_min(r->ready_bytes, wanted - filled);
    if (bytes == wanted)
      *values = r->ready;
    else
      memcpy((uint8_t *)room + filled, r->ready, bytes);
    r->ready += bytes;
    r->ready_bytes -= bytes;
  }
done:
  return rc;
}

int64_t airy_frame_reader_bytes(const airy_frame *frame) {
  int copies = 2 * frame->gzipped + storages[frame->storage].copies;
  bool loaded = storages[frame->storage].loaded;
  int64_t context = frame->storage == AIRY_STORED_BITSHUFFLE_ZSTD ? ZSTD_CONTEXT_BYTES : 0;
  return copies * airy_frame_unpacked_bytes(frame) + (loaded ? frame->bytes : 0) + context +
         INT64_C(2) * WINDOW_BYTES;
}

void airy_frame_reader_clear(airy_frame_reader *r) {
  close_file(r);
  airy_buffer_free(&r->window);
  airy_buffer_free(&r->shuffled);
  airy_buffer_free(&r->block);
  ZSTD_freeDCtx(r->zstd);
  *r = (airy_frame_reader){0};
}
