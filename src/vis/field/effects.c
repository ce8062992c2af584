#include "vis/field/effects.h"

static const double phase_rad_hz_per_tec = -8.44797245e9;

int airy_vis_gains_load(const airy_vis_gains *gains, int64_t time, int64_t channel, double *values,
                        airy_err *err) {
  return airy_gain_table_read(&gains->table, gains->table.times > 1 ? time : 0,
                              gains->channel_of[channel], values, err);
}

airy_vis_screen airy_vis_screen_at(const airy_vis_ionosphere *ionosphere, double frequency_hz) {
  const airy_tec_screen *file = &ionosphere->file;
  if (!file->image.path) return (airy_vis_screen){0};
  return (airy_vis_screen){.columns = file->image.size[0],
                           .rows = file->image.size[1],
                           .per_m = 1 / file->pixel_m,
                           .height_m = ionosphere->height_m,
                           .turns_per_tec = phase_rad_hz_per_tec / AIRY_VIS_TURN / frequency_hz};
}
