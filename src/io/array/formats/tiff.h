// TIFF pages, in strips or tiles, with any compression that libtiff has.
#pragma once

#include "core/pool.h"
#include "io/array/format.h"

// Of the first page.
typedef struct {
  char *description;
  float x_resolution, y_resolution; // 0 if absent
  bool per_cm;
  int64_t first_byte;              // of its values
  int64_t part_rows, part_columns; // of a strip or a tile
} airy_tiff_tags;

int airy_tiff_read_tags(int fd, const char *path, airy_pool *pool, airy_tiff_tags *tags,
                        airy_err *err);

// As the format's `list`. With a pool, it lists one frame for each directory, thumbnails too, and
// one that we cannot read gets a problem.
int airy_tiff_list_pages(const airy_array_source *source, airy_pool *problems, airy_err *err);
