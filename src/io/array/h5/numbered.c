#include "io/array/h5/numbered.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "io/array/h5/virtual.h"

typedef struct {
  const char *name;
  const char *problem;  // NULL unless its file is missing
  int64_t first, count; // among the frames that are present
} part;

typedef struct {
  airy_frames *frames;
  hid_t file;
  part *parts;
  int count, missing;
  airy_frame_list present;
} series;

static herr_t count_name(hid_t group, const char *name, const H5L_info_t *link, void *count) {
  (void)group;
  (void)link;
  *(int *)count +=
      !strncmp(name, "data_", 5) && strlen(name) == 11 && strspn(name + 5, "0123456789") == 6;
  return 0;
}

int airy_h5_count_numbered(hid_t file, int *count, airy_err *err) {
  airy_h5_target data;
  int rc = airy_h5_resolve(file, "/entry/data", &data, err);
  *count = 0;
  if (!rc && data.found)
    H5Literate_by_name(data.group, data.leaf, H5_INDEX_NAME, H5_ITER_INC, NULL, count_name, count,
                       H5P_DEFAULT);
  airy_h5_target_clear(&data);
  return rc;
}

static int list_part(series *s, part *p, airy_err *err) {
  airy_frames *frames = s->frames;
  p->first = s->present.count;
  int rc = airy_h5_list_dataset(frames, s->file, p->name, &s->present, err);
  p->count = s->present.count - p->first;
  if (rc != AIRY_EINPUT || frames->missing_files == AIRY_MISSING_REFUSED ||
      !airy_h5_lacks_file(frames->input, p->name))
    return rc;
  PRINT(&frames->pool, p->problem, "%s", err->text);
  NEED(frames->missing_files == AIRY_MISSING_TAKEN, AIRY_EINPUT,
       "%s; --skip-bad would go on without that file", p->problem);
  s->missing++;
done:
  return rc;
}

// An Eiger numbers a run's images, and gives each file its first and last. NaN if it does not.
static double image_number(const series *s, const part *p, const char *which) {
  double number;
  return airy_h5_numbers(s->file, p->name, which, 1, &number) == 1 ? number : NAN;
}

// What the run was set to take, or NaN.
static double planned_frames(const series *s) {
  double images, triggers;
  airy_err ignored;
  if (airy_h5_read(s->file, "/entry/instrument/detector/detectorSpecific/nimages",
                   H5T_NATIVE_DOUBLE, 1, &images, &ignored) ||
      airy_h5_read(s->file, "/entry/instrument/detector/detectorSpecific/ntrigger",
                   H5T_NATIVE_DOUBLE, 1, &triggers, &ignored))
    return NAN;
  return images * triggers;
}

// The frames of the missing parts from `gap` up to `next`, or NaN. The images' numbers on both
// sides prove it. A count from the run's start or its length must also fit files of one size, as
// numbers need not start at 1, nor a run reach its end.
static double count_lost(const series *s, const part *gap, const part *next) {
  const part *before = gap > s->parts ? gap - 1 : NULL;
  double low = image_number(s, next, "image_nr_low");
  double between = before ? low - image_number(s, before, "image_nr_high") - 1 : NAN;
  if (!isnan(between)) return between;
  double lost = before ? NAN : low - 1;
  if (isnan(lost) && s->missing == next - gap) lost = planned_frames(s) - (double)s->present.count;
  double each = lost / (double)(next - gap);
  bool is_last = next == s->parts + s->count - 1;
  bool fits = (is_last ? each >= (double)next->count : each == (double)next->count) &&
              (!before || each == (double)before->count);
  return fits && airy_is_whole(each) ? lost : NAN;
}

static int fill_gap(const series *s, const part *gap, const part *next, airy_err *err) {
  int rc;
  double lost = count_lost(s, gap, next);
  NEED(lost >= 0 && lost <= AIRY_MOST_MISSING_FRAMES && airy_is_whole(lost), AIRY_EINPUT,
       "%s; nothing tells how many frames it held, so later rows would lose their places. Restore "
       "it, or give the other data files as the inputs",
       gap->problem);
  int64_t left = (int64_t)lost;
  for (const part *p = gap; p < next; p++) {
    airy_frame frame = {.path = s->frames->input,
                        .dataset = p->name,
                        .fault = AIRY_FRAME_UNWRITTEN,
                        .problem = p->problem};
    int64_t share = left / (next - p);
    for (; frame.index < share; frame.index++)
      TRY(airy_frame_list_add(&s->frames->list, frame, err));
    left -= share;
  }
done:
  return rc;
}

// Adds the parts' frames to the list, in their places. *gap is the first of the missing parts at
// the end, or else the end.
static int join_parts(const series *s, const part **gap, airy_err *err) {
  int rc = AIRY_OK;
  *gap = s->parts;
  for (const part *p = s->parts; p < s->parts + s->count; p++) {
    if (p->problem) continue;
    if (*gap < p) TRY(fill_gap(s, *gap, p, err));
    for (int64_t i = 0; i < p->count; i++)
      TRY(airy_frame_list_add(&s->frames->list, s->present.at[p->first + i], err));
    *gap = p + 1;
  }
done:
  return rc;
}

int airy_h5_list_numbered(airy_frames *frames, hid_t file, int count, bool *dropped,
                          airy_err *err) {
  int rc, first = !airy_h5_has(file, "/entry/data/data_000000");
  series s = {.frames = frames, .file = file, .count = count};
  const part *gap;
  ALLOC(&frames->pool, s.parts, count);
  for (int i = 0; i < count; i++) {
    PRINT(&frames->pool, s.parts[i].name, "/entry/data/data_%06d", first + i);
    TRY(list_part(&s, &s.parts[i], err));
  }
  NEED(s.missing < count, AIRY_EINPUT, "%s", s.parts->problem);
  TRY(join_parts(&s, &gap, err));
  *dropped = gap < s.parts + count;
  if (*dropped) airy_warn(&frames->log, "%s; the run is taken to end before it", gap->problem);
done:
  free(s.present.at);
  return rc;
}
