// The joined parts of a tile on the CPU, by union-find on runs of voxels.
#include <endian.h>
#include <string.h>

#include "image/cpu/rows.h"
#include "image/union_find.h"

typedef struct {
  int32_t begin, end;
} run;

// A bit for each of up to 64 bytes that is not zero.
static inline uint64_t bits_of(const char *bytes, int64_t count) {
  const uint64_t low = 0x7F7F7F7F7F7F7F7F;
  uint64_t words[8] = {0}, bits = 0, any = 0;
  if (count >= 64)
    memcpy(words, bytes, 64);
  else
    memcpy(words, bytes, count);
  for (int i = 0; i < 8; i++) any |= words[i];
  if (!any) return 0;
  for (int i = 0; i < 8; i++) {
    uint64_t word = le64toh(words[i]);
    bits |= ((((word & low) + low) | word) & ~low) * 0x0002040810204081 >> 56 << 8 * i;
  }
  return bits;
}

// Returns the number of runs.
static int64_t find_runs(const char *row, int64_t count, int32_t *edges) {
  int64_t found = 0;
  uint64_t carry = 0;
  for (int64_t x = 0; x < count; x += 64) {
    uint64_t bits = bits_of(row + x, count - x);
    for (uint64_t changes = bits ^ (bits << 1 | carry); changes; changes &= changes - 1)
      edges[found++] = (int32_t)x + __builtin_ctzll(changes);
    carry = bits >> 63;
  }
  if (carry) edges[found++] = (int32_t)count;
  return found / 2;
}

static void join_rows(const run *runs, uint32_t *parent, const uint32_t *row, const uint32_t *other,
                      int32_t slack) {
  for (uint32_t i = row[0], j = other[0]; i < row[1] && j < other[1];) {
    if (runs[i].begin < runs[j].end + slack && runs[j].begin < runs[i].end + slack)
      airy_image_unite(parent, i, j);
    bool first_ends = runs[i].end < runs[j].end;
    i += first_ends;
    j += !first_ends;
  }
}

int airy_image_cpu_find_parts(airy_image_worker *w, const airy_view *mask, const image_rule *rule,
                              airy_err *err) {
  int rc;
  const airy_box *box = &mask->box;
  int64_t width = box->size[AXIS_X], height = box->size[AXIS_Y];
  TRY(airy_buffer_fit(&w->row_starts, (box->size[AXIS_Z] * height + 1) * 4, err));
  uint32_t *row = (uint32_t *)w->row_starts.at;
  row[0] = 0;
  w->parts_box = *box;
  w->parts.used = 0;
  AIRY_EACH_ROW(*box, z, y) {
    TRY(airy_buffer_fit(&w->edges, (row[0] + width / 2 + 1) * (int64_t)sizeof(run), err));
    TRY(airy_buffer_fit(&w->part_of, (row[0] + width / 2 + 1) * 4, err));
    run *runs = (run *)w->edges.at;
    uint32_t *parent = (uint32_t *)w->part_of.at;
    row[1] =
        row[0] + (uint32_t)find_runs(airy_view_row(mask, z, y), width, (int32_t *)(runs + row[0]));
    for (uint32_t i = row[0]; i < row[1]; i++) parent[i] = i;
    int32_t slack = (int32_t)rule->diagonals;
    if (y > box->at[AXIS_Y]) join_rows(runs, parent, row, row - 1, slack);
    if (z > box->at[AXIS_Z])
      for (int64_t dy = -slack; dy <= slack; dy++)
        if (airy_box_nearest(box, AXIS_Y, y + dy) == y + dy)
          join_rows(runs, parent, row, row - height + dy, slack);
    row++;
  }
  // A parent comes before its children, so one pass turns parents into the numbers of parts.
  const run *runs = (run *)w->edges.at;
  uint32_t *part_of = (uint32_t *)w->part_of.at, parts = 0, first = 0;
  row = (uint32_t *)w->row_starts.at;
  AIRY_EACH_ROW(*box, z, y) {
    TRY(airy_buffer_fit(
        &w->parts, ((int64_t)parts + row[1] - row[0]) * (int64_t)sizeof(airy_image_part), err));
    airy_image_part *list = (airy_image_part *)w->parts.at;
    for (uint32_t i = row[0]; i < row[1]; i++) {
      bool root = part_of[i] == i;
      if (root) list[parts] = (airy_image_part){first + runs[i].begin};
      part_of[i] = root ? parts++ : part_of[part_of[i]];
      list[part_of[i]].weight += (uint32_t)image_weigh_run(rule, z, y, runs[i].begin, runs[i].end);
    }
    row++;
    first += (uint32_t)width;
  }
  w->parts.used = parts * (int64_t)sizeof(airy_image_part);
done:
  return rc;
}

static const uint32_t *runs_of(const airy_image_worker *w, int64_t z, int64_t y) {
  const airy_box *box = &w->parts_box;
  return (uint32_t *)w->row_starts.at + (z - box->at[AXIS_Z]) * box->size[AXIS_Y] + y -
         box->at[AXIS_Y];
}

int airy_image_cpu_list_runs(airy_image_worker *w, airy_box rows, airy_buffer *list,
                             airy_err *err) {
  int rc = AIRY_OK;
  AIRY_EACH_ROW(rows, z, y) {
    const uint32_t *row = runs_of(w, z, y);
    TRY(airy_buffer_append(list, (uint32_t *)w->part_of.at + row[0], (int64_t)(row[1] - row[0]) * 4,
                           err));
  }
done:
  return rc;
}

int airy_image_cpu_paint(airy_image_worker *w, const uint32_t *values, uint32_t background,
                         const airy_view *out, airy_err *err) {
  (void)err;
  const run *runs = (run *)w->edges.at;
  const uint32_t *part_of = (uint32_t *)w->part_of.at;
  AIRY_EACH_ROW(out->box, z, y) {
    const uint32_t *row = runs_of(w, z, y);
    char *to = memset(airy_view_row(out, z, y), (int)background,
                      out->box.size[AXIS_X] * airy_sample_bytes(out->type));
    for (uint32_t i = row[0]; i < row[1]; i++) {
      const run r = runs[i];
      const uint32_t value = values[part_of[i]];
      if (out->type == AIRY_U8)
        memset(to + r.begin, (int)value, r.end - r.begin);
      else
        for (int32_t x = r.begin; x < r.end; x++) ((uint32_t *)to)[x] = value;
    }
  }
  return AIRY_OK;
}
