#include "vis/field/factors.h"

#include "num/elementary.h"

typedef airy_vis_complex feed_factors[2];

// factors[antenna][channel]
static void find_factors(const airy_vis_piece *p, int64_t time, feed_factors *factors) {
  const airy_vis_model *model = p->model;
  const airy_vis_gains *gains = &model->gains;
  airy_vis_epoch epoch =
      airy_vis_site_epoch(&model->site, p->job->utc_jd[p->tile.first_time + time]);
  airy_vis_pointing pointing = airy_vis_pointing_at(&model->tracking, &model->site, &epoch);
  airy_vis_xyz centre = airy_vis_phase_centre(&model->tracking, &pointing);
  airy_vis_xyz origin = airy_vis_antenna_m(model, model->pairs[0]); // keeps phases small
  for (int64_t i = 0; i < model->antennas; i++) {
    double delay_m =
        airy_vis_dot(centre, airy_vis_blend(1, airy_vis_antenna_m(model, i), -1, origin));
    for (int64_t c = 0; c < p->tile.channels; c++, factors++) {
      double hz = model->frequency_hz[p->tile.first_channel + c], sine, cosine;
      airy_sincos_turns(-delay_m * hz / AIRY_VIS_LIGHT_SPEED, &sine, &cosine);
      for (int feed = 0; feed < 2; feed++) {
        const double *g = (const double[]){1, 0};
        if (gains->table.path)
          g = p->input + airy_vis_gains_start(p->job, time, c) +
              2 * (feed * gains->table.antennas + gains->column_of[i]);
        (*factors)[feed] =
            airy_vis_complex_of(g[0] * cosine - g[1] * sine, g[0] * sine + g[1] * cosine);
      }
    }
  }
}

static void multiply(const airy_vis_model *model, int64_t channels, feed_factors *factors,
                     double *values) {
  for (int64_t b = 0; b < model->baselines; b++) {
    feed_factors *one = factors + model->pairs[2 * b] * channels;
    feed_factors *two = factors + model->pairs[2 * b + 1] * channels;
    for (int64_t c = 0; c < channels; c++)
      for (int i = 0; i < model->products; i++, values += 2) {
        airy_vis_complex f = one[c][model->product[i] / 2], g = two[c][model->product[i] % 2];
        double re = f.re * g.re + f.im * g.im, im = f.re * g.im - f.im * g.re, own = values[0];
        values[0] = own * re - values[1] * im;
        values[1] = own * im + values[1] * re;
      }
  }
}

int airy_vis_apply_factors(const airy_vis_piece *p, airy_err *err) {
  const airy_vis_model *model = p->model;
  if (!model->tracking.tracks && !model->gains.table.path) return AIRY_OK;
  int rc;
  airy_pool pool = {0};
  feed_factors *factors;
  ALLOC(&pool, factors, model->antennas * p->tile.channels);
  for (int64_t time = 0; time < p->tile.times; time++) {
    find_factors(p, time, factors);
    multiply(model, p->tile.channels, factors,
             p->result + airy_vis_tile_reals(model, time, p->tile.channels));
  }
done:
  airy_pool_free(&pool);
  return rc;
}
