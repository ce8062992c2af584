// The stretches of one line that a scene's entries fill.
#pragma once

#include "core/buffer.h"

typedef struct airy_relax_entry airy_relax_entry;

// It includes both ends, which are equal where the line crosses a sheet.
typedef struct {
  double low, high;
  const airy_relax_entry *entry;
} airy_relax_segment;

// In rising order. Neighbours share at most an end. Starts zeroed; free the buffer.
typedef struct {
  airy_relax_segment *at;
  int64_t count;
  bool failed; // memory ran short, and some are missing
  airy_buffer buffer;
} airy_relax_segments;

// Lays a segment over the others. One with no entry only clears its stretch.
void airy_relax_segments_lay(airy_relax_segments *segments, airy_relax_segment segment);
