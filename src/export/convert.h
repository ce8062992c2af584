// From UVH5's conventions to a Measurement Set's. docs/export.md states both.
#pragma once

#include "export/ms.h"
#include "io/radio/uvh5_stream.h"

typedef struct {
  airy_uvh5_stream *from;
  airy_ms_layout layout;
  int source_of[4]; // each product's place in the UVH5 file
  airy_ms_rows rows;
} airy_export;

// Fills in the layout, and makes room for the rows of one read.
int airy_export_start(airy_export *export, airy_uvh5_stream *from, airy_pool *pool, airy_err *err);

// Reads and converts some rows.
int airy_export_take(airy_export *export, int64_t first, int64_t count, airy_err *err);
