// The obsparam file's `gains` and `ionosphere`.
#include <inttypes.h>

#include "core/base.h"
#include "vis/command/observation.h"

static int64_t nearest_channel(const airy_gain_table *table, double hz) {
  int64_t best = 0;
  for (int64_t i = 1; i < table->channels; i++)
    if (fabs(table->frequency_hz[i] - hz) < fabs(table->frequency_hz[best] - hz)) best = i;
  return best;
}

// So that a bad value is found before the work.
static int read_each_gain(airy_vis_obsparam *r, airy_err *err) {
  int rc;
  const airy_vis_gains *gains = &r->model->gains;
  double *values;
  ALLOC(&r->scratch, values, airy_vis_gain_reals(gains));
  for (int64_t time = 0; time < airy_min(gains->table.times, r->header->times); time++)
    for (int64_t c = 0; c < r->model->channels; c++)
      if (!c || gains->channel_of[c] != gains->channel_of[c - 1])
        TRY(airy_vis_gains_load(gains, time, c, values, err));
done:
  return rc;
}

static int read_gains(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  int rc;
  airy_vis_model *model = r->model;
  airy_vis_gains *gains = &model->gains;
  const airy_gain_table *table = &gains->table;
  const char *path = r->folder.gains_path;
  if (node && path) NEED_AT(false, node, "is given, but so is %s; remove one of them", path);
  TRY(node ? airy_vis_obsparam_file(r, node, &path, err) : airy_inputs_add(r->inputs, path, err));
  TRY(airy_gain_table_open(path, r->pool, &gains->table, err));
  NEED(table->antennas == model->antennas, AIRY_EINPUT,
       "%s: gain_xpol, which is (time, channel, antenna), has %s, but %s has %" PRId64, path,
       airy_text_count(table->antennas, "antenna").text, r->layout_path, model->antennas);
  NEED(table->times == 1 || table->times >= r->header->times, AIRY_EINPUT,
       "%s: gain_xpol has %s, expected 1, or the job's %" PRId64, path,
       airy_text_count(table->times, "time").text, r->header->times);
  ALLOC(r->pool, gains->channel_of, model->channels);
  ALLOC(r->pool, gains->column_of, model->antennas);
  for (int64_t c = 0; c < model->channels; c++)
    gains->channel_of[c] = nearest_channel(table, model->frequency_hz[c]);
  for (int32_t place = 0; place < model->antennas; place++)
    gains->column_of[r->by_number[place]] = place;
  if (airy_lockstep_leads(&r->inputs->step)) rc = read_each_gain(r, err);
done:
  return rc;
}

static int find_planes(airy_vis_obsparam *r, airy_err *err) {
  int rc;
  airy_vis_ionosphere *ionosphere = &r->model->ionosphere;
  const airy_tec_screen *file = &ionosphere->file;
  const double *utc_jd = r->header->utc_jd;
  int64_t times = r->header->times;
  double *values, span_s = (utc_jd[times - 1] - utc_jd[0]) * 86400;
  NEED(round(span_s / file->step_s) < (double)file->image.size[2], AIRY_EINPUT,
       "%s: NAXIS3 is %" PRId64 ", but the job's %.6g s need %.0f planes of CDELT3, %g s",
       file->image.path, file->image.size[2], span_s, round(span_s / file->step_s) + 1,
       file->step_s);
  ALLOC(r->pool, ionosphere->plane_of, times);
  ALLOC(&r->scratch, values, airy_vis_screen_reals(ionosphere));
  for (int64_t *plane = ionosphere->plane_of, t = 0; t < times; t++) {
    plane[t] = llround((utc_jd[t] - utc_jd[0]) * 86400 / file->step_s);
    if (airy_lockstep_leads(&r->inputs->step) && (!t || plane[t] != plane[t - 1]))
      TRY(airy_tec_screen_read(file, plane[t], values, err));
  }
done:
  return rc;
}

// Copies of one beam follow each other, as they share its planes.
static int give_each_antenna_a_beam(airy_vis_obsparam *r, airy_err *err) {
  int rc;
  airy_vis_model *model = r->model;
  airy_vis_tuned_beam *beams;
  int32_t *beam_of, count = 0;
  bool *in_use;
  ALLOC(&r->scratch, in_use, model->antennas);
  ALLOC(r->pool, beams, model->antennas);
  ALLOC(r->pool, beam_of, model->antennas);
  for (int64_t i = 0; i < 2 * model->baselines; i++) in_use[model->pairs[i]] = true;
  for (int64_t beam = 0; beam < model->beams; beam++)
    for (int64_t i = 0; i < model->antennas; i++) {
      if (!in_use[i] || model->beam_of[i] != beam) continue;
      beams[count] = model->beam[beam];
      beams[count].antenna_m = airy_vis_antenna_m(model, i);
      beam_of[i] = count++;
    }
  model->beam = beams;
  model->beam_of = beam_of;
  model->beams = count;
done:
  return rc;
}

static int read_ionosphere(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  int rc;
  airy_vis_ionosphere *ionosphere = &r->model->ionosphere;
  const airy_yaml *file, *height;
  const char *path;
  TRY(airy_yaml_check_keys(node, (const char *[]){"tec_screen", "height_km", NULL}, NULL, err));
  NEED_AT(r->model->tracking.tracks, node, "%s", "needs a phase_center, on which the screen lies");
  NEED_AT(r->model->method != AIRY_VIS_NUFFT, node, "%s",
          "gives each antenna its own beam, so --method nufft cannot apply; leave that option out");
  TRY(airy_yaml_need(node, "tec_screen", &file, err));
  TRY(airy_yaml_need(node, "height_km", &height, err));
  TRY(airy_yaml_positive(height, &ionosphere->height_m, err));
  EXPECT(ionosphere->height_m <= 3e4, height, "a height in km, up to 30000");
  ionosphere->height_m *= 1e3;
  TRY(airy_vis_obsparam_file(r, file, &path, err));
  TRY(airy_tec_screen_open(path, &ionosphere->file, err));
  TRY(find_planes(r, err));
  rc = give_each_antenna_a_beam(r, err);
done:
  return rc;
}

int airy_vis_obsparam_effects(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *gains = airy_yaml_get(root, "gains");
  const airy_yaml *ionosphere = airy_yaml_get(root, "ionosphere");
  if (gains || r->folder.gains_path) TRY(read_gains(r, gains, err));
  if (ionosphere) rc = read_ionosphere(r, ionosphere, err);
done:
  return rc;
}
