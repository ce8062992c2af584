// A TIFF's directories as they are stored. Vendors' private tags point to more than their entries
// admit, and some of their directories are beyond libtiff.
#pragma once

#include "io/array/format.h"

enum { AIRY_TIFF_MOST_ENTRIES = 512, AIRY_TIFF_MOST_TEXT_BYTES = 1 << 20 };

typedef struct {
  int tag, type;
  int64_t count;
  int64_t offset;  // of its values, which lie in the entry itself if they fit
  int64_t pointer; // the entry's last field, as an offset
} airy_tiff_entry;

typedef struct {
  int count; // any further entries are passed over
  airy_tiff_entry entries[AIRY_TIFF_MOST_ENTRIES];
  int64_t next; // the offset of the next directory, or 0
} airy_tiff_directory;

// An offset of 0 stands for the first directory.
int airy_tiff_directory_read(const airy_array_source *source, int64_t offset,
                             airy_tiff_directory *directory, airy_err *err);

const airy_tiff_entry *airy_tiff_find(const airy_tiff_directory *directory, int tag); // or NULL

// These refuse what lies beyond the file's end. Numbers are in the file's byte order.
int airy_tiff_read_bytes(const airy_array_source *source, int64_t offset, int64_t bytes, void *to,
                         airy_err *err);
double airy_tiff_number(const airy_array_source *source, const void *at, airy_element_kind kind,
                        int bytes);

// One value of an entry of unsigned integers. Leaves *value as it is if `entry` is NULL.
int airy_tiff_read_integer(const airy_array_source *source, const airy_tiff_entry *entry,
                           int64_t index, int64_t *value, airy_err *err);

// An entry's first AIRY_TIFF_MOST_TEXT_BYTES, or "" if `entry` is NULL.
int airy_tiff_read_text(const airy_array_source *source, const airy_tiff_entry *entry,
                        airy_pool *pool, char **text, airy_err *err);
