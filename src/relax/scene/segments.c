#include "relax/scene/segments.h"

#include <string.h>

static bool make_room(airy_relax_segments *segments, int64_t count) {
  int64_t bytes = count * (int64_t)sizeof *segments->at;
  if (bytes <= segments->buffer.bytes) return true;
  airy_err err;
  if (airy_buffer_fit(&segments->buffer, 2 * bytes, &err)) segments->failed = true;
  segments->at = (airy_relax_segment *)segments->buffer.at;
  return !segments->failed;
}

void airy_relax_segments_lay(airy_relax_segments *segments, airy_relax_segment segment) {
  if (!make_room(segments, segments->count + 2)) return;
  airy_relax_segment *at = segments->at, pieces[3];
  int64_t end = segments->count, count = 0;
  while (end > 0 && at[end - 1].low > segment.high) end--;
  int64_t first = end;
  while (first > 0 && at[first - 1].high >= segment.low) first--;

  if (first < end && at[first].low < segment.low) {
    pieces[count] = at[first];
    pieces[count++].high = segment.low;
  }
  if (segment.entry) pieces[count++] = segment;
  if (first < end && at[end - 1].high > segment.high) {
    pieces[count] = at[end - 1];
    pieces[count++].low = segment.high;
  }
  if (end < segments->count)
    memmove(at + first + count, at + end, (segments->count - end) * sizeof *at);
  for (int64_t i = 0; i < count; i++) at[first + i] = pieces[i];
  segments->count += count - (end - first);
}
