#include "io/array/formats/tiff_directory.h"

#include <inttypes.h>
#include <string.h>
#include <tiff.h>

#include "core/base.h"
#include "io/file.h"

enum { MOST_ENTRY_BYTES = 20 };

static bool is_big_endian(const airy_array_source *source) { return *source->head == 'M'; }

// As far as any file could reach.
static int64_t unsigned_at(const airy_array_source *source, const void *at, int64_t bytes) {
  const uint8_t *digits = at;
  uint64_t value = 0;
  for (int64_t i = 0; i < bytes; i++)
    value = value << 8 | digits[is_big_endian(source) ? i : bytes - 1 - i];
  return value > INT64_MAX / 16 ? INT64_MAX / 16 : (int64_t)value;
}

static int64_t type_bytes(int type) {
  switch (type) {
    case TIFF_SHORT:
    case TIFF_SSHORT: return 2;
    case TIFF_LONG:
    case TIFF_SLONG:
    case TIFF_FLOAT:
    case TIFF_IFD: return 4;
    case TIFF_RATIONAL:
    case TIFF_SRATIONAL:
    case TIFF_DOUBLE:
    case TIFF_LONG8:
    case TIFF_SLONG8:
    case TIFF_IFD8: return 8;
    default: return 1;
  }
}

int airy_tiff_read_bytes(const airy_array_source *source, int64_t offset, int64_t bytes, void *to,
                         airy_err *err) {
  if (offset <= source->bytes - bytes)
    return airy_file_read_at(source->fd, source->path, offset, bytes, to, err);
  return FAILURE(AIRY_EINPUT,
                 "%s is truncated or corrupt: its tags reach to byte %" PRId64 " of %" PRId64,
                 source->path, offset + bytes, source->bytes);
}

double airy_tiff_number(const airy_array_source *source, const void *at, airy_element_kind kind,
                        int bytes) {
  airy_element type = {.kind = kind, .bytes = bytes, .big_endian = is_big_endian(source)};
  char stored[8];
  double value;
  memcpy(stored, at, bytes);
  airy_elements_to_native(type, stored, 1);
  airy_elements_to_doubles(type, stored, 1, &value);
  return value;
}

int airy_tiff_directory_read(const airy_array_source *source, int64_t offset,
                             airy_tiff_directory *directory, airy_err *err) {
  int rc;
  char stored[AIRY_TIFF_MOST_ENTRIES * MOST_ENTRY_BYTES];
  bool big = unsigned_at(source, source->head + 2, 2) == TIFF_VERSION_BIG;
  int64_t word = big ? 8 : 4, count_bytes = big ? 8 : 2, each = 4 + 2 * word;
  if (!offset) offset = unsigned_at(source, source->head + word, word);
  TRY(airy_tiff_read_bytes(source, offset, count_bytes, stored, err));
  int64_t count = unsigned_at(source, stored, count_bytes), first = offset + count_bytes;
  TRY(airy_tiff_read_bytes(source, first + airy_times(count, each), word, stored, err));
  directory->next = unsigned_at(source, stored, word);
  directory->count = (int)airy_min(count, AIRY_TIFF_MOST_ENTRIES);
  TRY(airy_tiff_read_bytes(source, first, directory->count * each, stored, err));
  for (int i = 0; i < directory->count; i++) {
    const char *at = stored + i * each;
    airy_tiff_entry *entry = &directory->entries[i];
    *entry = (airy_tiff_entry){.tag = (int)unsigned_at(source, at, 2),
                               .type = (int)unsigned_at(source, at + 2, 2),
                               .count = unsigned_at(source, at + 4, word),
                               .pointer = unsigned_at(source, at + 4 + word, word)};
    bool fits = entry->count * type_bytes(entry->type) <= word;
    entry->offset = fits ? first + i * each + 4 + word : entry->pointer;
  }
done:
  return rc;
}

const airy_tiff_entry *airy_tiff_find(const airy_tiff_directory *directory, int tag) {
  for (int i = 0; i < directory->count; i++)
    if (directory->entries[i].tag == tag) return &directory->entries[i];
  return NULL;
}

int airy_tiff_read_integer(const airy_array_source *source, const airy_tiff_entry *entry,
                           int64_t index, int64_t *value, airy_err *err) {
  int rc;
  char stored[8];
  if (!entry) return AIRY_OK;
  int64_t bytes = type_bytes(entry->type);
  NEED(index < entry->count, AIRY_EINPUT,
       "%s is corrupt: its tag %d has %" PRId64 " values, expected over %" PRId64, source->path,
       entry->tag, entry->count, index);
  TRY(airy_tiff_read_bytes(source, entry->offset + index * bytes, bytes, stored, err));
  *value = unsigned_at(source, stored, bytes);
done:
  return rc;
}

int airy_tiff_read_text(const airy_array_source *source, const airy_tiff_entry *entry,
                        airy_pool *pool, char **text, airy_err *err) {
  int rc;
  int64_t bytes = entry ? airy_min(entry->count, AIRY_TIFF_MOST_TEXT_BYTES) : 0;
  ALLOC(pool, *text, bytes + 1);
  if (entry) rc = airy_tiff_read_bytes(source, entry->offset, bytes, *text, err);
done:
  return rc;
}
