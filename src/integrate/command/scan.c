#include "integrate/command/scan.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "integrate/units.h"
#include "io/text/yaml_value.h"

enum { MOST_NAME_BYTES = 63 };

static bool read_count(const char *text, int64_t *count) {
  double value;
  if (!airy_text_number(text, &value) || !airy_is_whole(value) || value < 1) return false;
  *count = (int64_t)value;
  return true;
}

static int read_merge(const char *text, airy_integrate_job *job, airy_err *err) {
  int rc;
  job->merge = text ? job->frames : 1;
  NEED(!text || !strcmp(text, "all") || read_count(text, &job->merge), AIRY_EINPUT,
       "--merge is '%s', expected a number of frames or all", text);
  NEED(job->frames % job->merge == 0, AIRY_EINPUT,
       "--merge %s does not divide the %" PRId64 " frames; --frames can leave some out", text,
       job->frames);
done:
  return rc;
}

static int read_shape(const char *text, int64_t rows, airy_pool *pool, airy_integrate_scan *scan,
                      airy_err *err) {
  int rc;
  char *rest;
  int64_t points = 1;
  PRINT(pool, rest, "%s", text);
  for (scan->rank = 0; rest; scan->rank++) {
    char *word = airy_text_trim(strsep(&rest, ","));
    NEED(scan->rank < AIRY_INTEGRATE_MOST_SCAN_AXES && (scan->rank || rest) &&
             read_count(word, &scan->shape[scan->rank]),
         AIRY_EINPUT, "--scan-shape is '%s', expected two or three counts, as in 40,50", text);
    points = airy_times(points, scan->shape[scan->rank]);
  }
  NEED(points == rows, AIRY_EINPUT, "--scan-shape %s has %" PRId64 " points, but there are %s",
       text, points, airy_text_count(rows, "row").text);
done:
  return rc;
}

static int read_kept(const airy_integrate_selection *selection, const char *text, airy_pool *pool,
                     airy_integrate_scan *scan, airy_err *err) {
  int rc;
  airy_integrate_kept *kept = &scan->kept[scan->kept_count];
  int length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_') length++;
  NEED(length && length <= MOST_NAME_BYTES && text[length] == '=' && text[length + 1], AIRY_EINPUT,
       "--keep is '%s', expected NAME=SOURCE, with up to %d letters, digits or _ in the name", text,
       MOST_NAME_BYTES);
  PRINT(pool, kept->name, "%.*s", length, text);
  for (const airy_integrate_kept *other = scan->kept; other < kept; other++)
    NEED(strcmp(other->name, kept->name) != 0, AIRY_EINPUT, "--keep names %s twice", kept->name);
  TRY(airy_integrate_source_read(selection, "keep", text + length + 1, pool, &kept->value, err));
  scan->kept_count++;
done:
  return rc;
}

int airy_integrate_scan_read(const airy_integrate_config *config,
                             const airy_integrate_selection *selection, airy_integrate_job *job,
                             airy_integrate_scan *scan, airy_err *err) {
  int rc;
  TRY(read_merge(config->merge, job, err));
  int64_t rows = airy_integrate_rows(job);
  *scan = (airy_integrate_scan){.rank = 1, .shape = {rows}, .zigzag = config->zigzag};
  if (config->scan_shape) TRY(read_shape(config->scan_shape, rows, &job->pool, scan, err));
  ALLOC(&job->pool, scan->kept, config->keeps.count);
  for (int i = 0; i < config->keeps.count; i++)
    TRY(read_kept(selection, config->keeps.at[i], &job->pool, scan, err));
done:
  return rc;
}

void airy_integrate_scan_place(const airy_integrate_scan *scan, int64_t row, int64_t *index) {
  int64_t length = scan->shape[scan->rank - 1];
  if (scan->zigzag && row / length % 2) row += length - 1 - 2 * (row % length);
  for (int axis = scan->rank - 1; axis >= 0; axis--) {
    index[axis] = row % scan->shape[axis];
    row /= scan->shape[axis];
  }
}

double airy_integrate_kept_value(const airy_integrate_job *job, const airy_integrate_kept *kept,
                                 int64_t row, const uint8_t *fault) {
  int64_t merge = airy_integrate_merge(job), detectors = airy_integrate_detectors(job);
  bool any_sound = memchr(fault, AIRY_FRAME_SOUND, merge * detectors);
  double sum = 0, count = 0;
  for (int64_t i = 0; i < merge; i++) {
    if (any_sound && !memchr(fault + i * detectors, AIRY_FRAME_SOUND, detectors)) continue;
    sum += kept->value[row * merge + i];
    count++;
  }
  return sum / count;
}

// Gives numbers[formula][frame].
static int read_goniometer(const airy_texts *given, const airy_integrate_selection *selection,
                           const airy_goniometer *goniometer, const airy_frame *frames,
                           airy_pool *pool, double **numbers, airy_err *err) {
  int rc;
  const double **positions;
  NEED_AT(given->count == goniometer->motors->count, goniometer->motors,
          "has %s, but there are %d of --position; give one for each, in order",
          airy_text_count(goniometer->motors->count, "motor").text, given->count);
  ALLOC(pool, positions, given->count);
  for (int i = 0; i < given->count; i++)
    TRY(airy_integrate_source_read(selection, "position", given->at[i], pool, &positions[i], err));
  for (int k = 0; k < AIRY_GONIOMETER_FORMULAS; k++) {
    ALLOC(pool, numbers[k], selection->count);
    TRY(airy_goniometer_evaluate(goniometer, k, positions, selection->count, numbers[k], err));
    for (int64_t i = 0; i < selection->count; i++)
      NEED_AT(frames[i].fault || (isfinite(numbers[k][i]) && (k || numbers[k][i] > 0)),
              goniometer->formula[k], "is %g at the --position of %s, expected a %s number",
              numbers[k][i], airy_frame_name(&frames[i]).text, k ? "finite" : "positive");
  }
done:
  return rc;
}

int airy_integrate_scan_poses(const airy_integrate_config *config,
                              const airy_integrate_selection *selection,
                              const airy_goniometer *goniometer, const airy_poni *poni,
                              airy_integrate_job *job, airy_integrate_pose *only, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool scratch = {0};
  const airy_frame *frames = job->rows->frame;
  const double *incidence = NULL;
  double *numbers[AIRY_GONIOMETER_FORMULAS];
  airy_integrate_pose *poses;
  bool found = false, moves = false;
  *only = airy_integrate_pose_of(poni, 0);
  if (!goniometer && !config->incidence) goto done;
  if (goniometer)
    TRY(read_goniometer(&config->positions, selection, goniometer, frames, &scratch, numbers, err));
  if (config->incidence)
    TRY(airy_integrate_source_read(selection, "incidence", config->incidence, &scratch, &incidence,
                                   err));
  ALLOC(&job->pool, poses, job->frames);
  for (int64_t i = 0; i < job->frames; i++) {
    if (frames[i].fault) continue;
    poses[i] = airy_integrate_pose_of(poni, 0);
    if (goniometer)
      poses[i] = (airy_integrate_pose){.distance_m = numbers[0][i],
                                       .poni1_m = numbers[1][i],
                                       .poni2_m = numbers[2][i],
                                       .rot1_rad = numbers[3][i],
                                       .rot2_rad = numbers[4][i],
                                       .rot3_rad = numbers[5][i]};
    if (incidence) poses[i].incidence_deg = incidence[i];
    NEED(isfinite(poses[i].incidence_deg), AIRY_EINPUT,
         "--incidence %s is %g for %s, expected degrees", config->incidence, poses[i].incidence_deg,
         airy_frame_name(&frames[i]).text);
    if (!found) *only = poses[i];
    found = true;
    moves |= !airy_integrate_poses_are_equal(only, &poses[i]);
  }
  if (moves) job->poses = poses;
done:
  airy_pool_free(&scratch);
  return rc;
}
