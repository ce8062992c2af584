#include "vis/cost.h"

#include <math.h>

static const double gpu_flop_ns = 1 / 3e4, gpu_byte_ns = 1 / 3e3, gpu_launch_ns = 5e3;

static double cpu_rate(const airy_vis_job *job) { return job->precision == AIRY_SINGLE ? 0.57 : 1; }

// One distinct baseline, for each risen source. A GPU reads its phasors and fields from cache.
static double term_ns(const airy_vis_job *job, int rows, int fields) {
  return job->on_gpu ? (16 + 16 * fields) * gpu_byte_ns : cpu_rate(job) * (0.1 + 0.047 * rows);
}

double airy_vis_least_term_ns(const airy_vis_job *job) {
  return (double)job->model.sky.sources / 2 * term_ns(job, 1, 1);
}

// For each risen source.
static double cpu_products_ns(const airy_vis_job *job) {
  const airy_vis_scheme *scheme = &job->scheme;
  double rate = cpu_rate(job);
  double ns = (double)scheme->slots * (0.5 * rate + (scheme->kind == AIRY_VIS_BY_ANTENNA ? 7 : 0));
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    double pairs = (double)g->part_stride, rows = (double)(g->panel.lefts * scheme->lanes);
    double panel_ns = g->fields.fields * (rate * (0.047 * pairs + 0.2 * rows) + 0.4);
    double dots_ns = (double)g->terms * term_ns(job, g->fields.rows, g->fields.fields);
    if (scheme->kind == AIRY_VIS_BY_ANTENNA)
      ns += 2 * panel_ns;
    else
      ns += 0.2 * g->fields.rows + (scheme->kind == AIRY_VIS_BY_BEAM ? panel_ns : dots_ns);
  }
  return ns;
}

static airy_vis_costs cpu_costs(const airy_vis_job *job) {
  const airy_vis_model *model = &job->model;
  double sources = (double)model->sky.sources, risen = sources / 2, beams_ns = 1, lookups_ns = 0;
  for (const airy_beam *beam = model->beam; beam < model->beam + model->beams; beam++) {
    double lookup_ns = !beam->grid.planes ? 0 : beam->given.across_sky == AIRY_CUBIC ? 8 : 3;
    beams_ns += 1.5 + lookup_ns, lookups_ns += lookup_ns;
  }
  airy_vis_costs c = {.per_time = AIRY_VIS_ASTROMETRY_NS + 3 * sources,
                      .per_collect = 300 + 0.3 * (double)job->scheme.sums +
                                     2. * (double)(model->baselines * model->products),
                      .per_table = (double)model->table_size};
  c.per_sample = risen * (beams_ns + cpu_products_ns(job)) + c.per_collect;
  c.per_mixing = c.per_table ? 3 * risen * lookups_ns : 0;
  return c;
}

static airy_vis_costs gpu_costs(const airy_vis_job *job) {
  const double least_side = 32; // of a product; less takes as long
  const airy_vis_model *model = &job->model;
  const airy_vis_scheme *scheme = &job->scheme;
  double sources = (double)model->sky.sources, risen = sources / 2, launches = 4, flops = 0;
  double bytes = 300. * (double)model->beams +
                 (double)scheme->slots * (scheme->kind == AIRY_VIS_BY_ANTENNA ? 400 : 16);
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    double fields = g->fields.fields, rows = (double)g->panel.lefts,
           columns = (double)g->panel.rights;
    if (scheme->kind == AIRY_VIS_BY_BASELINE) {
      bytes += (double)g->terms * term_ns(job, g->fields.rows, g->fields.fields) / gpu_byte_ns;
      continue;
    }
    double products = scheme->kind == AIRY_VIS_BY_BEAM ? 1 : 2 * fields;
    if (scheme->kind == AIRY_VIS_BY_BEAM) rows *= fields, bytes += 16 * rows, launches++;
    flops += products * 8 * fmax(rows, least_side) * fmax(columns, least_side);
    bytes += products * 16 * (rows + columns), launches += products;
  }
  airy_vis_costs c = {
      .per_time = AIRY_VIS_ASTROMETRY_NS + 6 * gpu_launch_ns + 200 * gpu_byte_ns * sources,
      .per_collect = 2 * gpu_launch_ns + 2. * (double)(model->baselines * model->products)};
  c.per_sample = risen * (flops * gpu_flop_ns + bytes * gpu_byte_ns) +
                 ceil(risen / AIRY_VIS_GPU_BLOCK) * launches * gpu_launch_ns + c.per_collect;
  return c;
}

airy_vis_costs airy_vis_costs_of(const airy_vis_job *job) {
  return job->on_gpu ? gpu_costs(job) : cpu_costs(job);
}
