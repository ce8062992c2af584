#include "vis/cost.h"

#include <math.h>

#include "core/base.h"
#include "vis/gpu/resident.h"

static const double gpu_flop_ns = 1 / 3e4, gpu_instruction_ns = 1 / 2e4, gpu_byte_ns = 1 / 3e3,
                    gpu_launch_ns = 4e3;
// What the host adds: a pageable upload, and a result's download, copy and check.
static const double upload_byte_ns = 0.1, result_value_ns = 2;
// Baselines are arranged twice, while the other core waits.
static const double term_arranging_ns = 300;

static double cpu_rate(const airy_vis_job *job) { return job->precision == AIRY_SINGLE ? 0.57 : 1; }

// One distinct baseline, for each risen source. A GPU reads its phasors and fields from cache.
static double term_ns(const airy_vis_job *job, int rows, int fields) {
  return job->on_gpu ? (16 + 16 * fields) * gpu_byte_ns : cpu_rate(job) * (0.1 + 0.047 * rows);
}

static double samples_of(const airy_vis_job *job) {
  return (double)job->times * (double)job->model.channels;
}

double airy_vis_risen_points(const airy_vis_job *job) {
  double risen = 0;
  for (int64_t i = 0; i < job->model.skies; i++)
    if (!job->model.sky[i].shapes) risen += job->model.sky[i].risen;
  return risen;
}

double airy_vis_most_terms(const airy_vis_job *job, airy_vis_scheme_kind kind, double ns) {
  double each_ns = ns / samples_of(job), arranging_ns = term_arranging_ns / samples_of(job);
  double risen = airy_vis_risen_points(job);
  if (kind == AIRY_VIS_BY_BASELINE) return each_ns / (arranging_ns + risen * term_ns(job, 1, 1));
  return job->on_gpu ? each_ns / arranging_ns : (each_ns - 8 * risen) / (arranging_ns + 60);
}

// One pass of a NUFFT.
typedef struct {
  double per_source, per_grid, per_term;
} pass_costs;

static double fft_ns(int64_t size) { return 20 + 0.16 * (double)size * log2((double)size); }

// 0 for what stays in a core's own cache, rising to 1 for what is far larger than the shared one.
static double coldness(double bytes) { return fmin(fmax(log2(bytes / 7e5) / 6, 0), 1); }

static pass_costs cpu_pass_costs(const airy_vis_nufft_grid *grid, int lanes, bool by_place) {
  const airy_vis_nufft_axis *axis = grid->axis;
  int reals = airy_vis_nufft_cell_reals(lanes), group = 8 / reals;
  int64_t vectors = (grid->spreading.width + 2 * (int64_t)group - 2) / group;
  double width = (double)grid->spreading.width, reading = (double)grid->reading.width;
  double lines = (double)axis[1].cells, columns = (double)airy_vis_nufft_columns(grid);
  double bytes = 8 * lines * (double)airy_vis_nufft_line_stride(grid, reals),
         cold = coldness(bytes);
  double vector_ns = 0.3 + cold * (by_place ? 0.15 : 10 * cold);
  double lines_ns =
      lines / 2 * (fft_ns(axis[0].size) + 0.8 * ((double)axis[0].cells + 2 * columns));
  double columns_ns = columns * (fft_ns(axis[1].size) + 0.8 * (lines + 2 * (double)axis[1].reach));
  return (pass_costs){
      .per_source =
          5 + 0.3 * width + 0.1 * (double)grid->layers + width * (double)vectors * vector_ns,
      .per_grid = 1000 + lanes * (lines_ns + columns_ns) + bytes * (0.02 + 0.1 * cold),
      .per_term = 20 + 3 * lanes + reading * (1 + 0.1 * reading * reals)};
}

// Each tile that a source's bin reaches finds its windows, and adds them to some rows of bins.
static double gpu_spreading_instructions(const airy_vis_nufft_grid *grid) {
  int64_t width = grid->spreading.width, reach = airy_vis_nufft_bin_reach(width);
  double tiles_across = 1 + (double)(reach * AIRY_VIS_NUFFT_BIN) / AIRY_VIS_NUFFT_TILE;
  double visit = 360 + 32 * (double)width + 8 * (double)grid->layers;
  return tiles_across * (tiles_across * visit + 340 * (double)(reach + 1));
}

static pass_costs gpu_pass_costs(const airy_vis_nufft_grid *grid, int lanes) {
  double cells = (double)grid->axis[0].size * (double)grid->axis[1].size;
  double reading = (double)grid->reading.width;
  return (pass_costs){
      .per_source = gpu_spreading_instructions(grid) * gpu_instruction_ns,
      .per_grid = 4 * gpu_launch_ns + cells * (100 * gpu_instruction_ns + 64 * lanes * gpu_byte_ns),
      .per_term = 16 * lanes * reading * reading * gpu_byte_ns};
}

// Of all passes of all groups, as the mean of a few channels. `per_grid` includes the terms.
static pass_costs nufft_costs(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const airy_vis_model *model = &job->model;
  const airy_vis_nufft_plan *nufft = &job->nufft;
  int64_t samples = airy_min(model->channels, 3);
  pass_costs all = {0};
  for (int64_t i = 0; i < samples; i++) {
    airy_vis_nufft_sample sample = nufft->widest;
    sample.box = nufft->usual[sky - model->sky];
    sample.frequency_hz = model->frequency_hz[(2 * i + 1) * model->channels / (2 * samples)];
    airy_vis_nufft_grid grid = airy_vis_nufft_grid_for(nufft, &sample);
    double nodes = (double)airy_vis_nufft_nodes(nufft, &sample);
    for (int rows = 1; rows <= nufft->most_rows; rows++) {
      if (!nufft->groups_with[rows]) continue;
      for (int lanes = 1; lanes <= AIRY_VIS_NUFFT_LANES; lanes++) {
        int64_t total = grid.layers * rows;
        int64_t passes =
            lanes == AIRY_VIS_NUFFT_LANES ? total / lanes : total % AIRY_VIS_NUFFT_LANES == lanes;
        if (!passes) continue;
        pass_costs one = job->on_gpu ? gpu_pass_costs(&grid, lanes)
                                     : cpu_pass_costs(&grid, lanes, sky->by_place);
        double share = (double)passes / (double)samples, groups = (double)nufft->groups_with[rows];
        all.per_source += share * groups * one.per_source;
        all.per_grid += share * (groups * one.per_grid +
                                 nodes * (double)nufft->terms_with[rows] * one.per_term);
      }
    }
  }
  return all;
}

// A sample's batches. The last of each piece is not full.
static double count_batches(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const int64_t *choices = job->choices;
  double blocks = (double)choices[AIRY_VIS_BATCH_BLOCKS], pieces = (double)choices[AIRY_VIS_PIECES];
  if (job->on_gpu) // its batches hold sources that have not risen too
    return ceil((double)sky->sources / blocks / (double)choices[AIRY_VIS_BLOCK_SOURCES]);
  return pieces * ceil(sky->risen / pieces / blocks / AIRY_VIS_BLOCK);
}

// Each group of a NUFFT finds its own beams: one, or two if they differ.
static double beam_repeats(const airy_vis_job *job) {
  return fmax(1, 2 * (double)job->scheme.groups / (double)job->model.beams - 1);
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

// The same for the direct sum.
static double cpu_direct_ns(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const airy_vis_scheme *direct = &job->direct;
  bool smeared = airy_vis_smears(&job->model.tracking);
  double weight_ns = 0.05 + (smeared ? 0.3 : 0) + (sky->shapes ? 0.3 : 0);
  double ns = (double)direct->slots * (0.7 + (smeared ? 1.4 : 0) + (direct->own_beams ? 3 : 0));
  for (const airy_vis_group *g = direct->group; g < direct->group + direct->groups; g++)
    ns += (double)g->terms * (weight_ns + (direct->own_beams ? 0.7 : 0.1 + 0.05 * g->fields.rows));
  return ns;
}

static airy_vis_costs cpu_costs(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const airy_vis_model *model = &job->model;
  double sources = (double)sky->sources, risen = sky->risen, beams_ns = 2, lookups_ns = 0;
  for (const airy_vis_tuned_beam *beam = model->beam; beam < model->beam + model->beams; beam++) {
    double lookup_ns = !beam->grid.planes                     ? 0
                       : beam->grid.nside                     ? 50
                       : beam->given.across_sky == AIRY_CUBIC ? 8
                                                              : 3;
    beams_ns += 1.5 + lookup_ns + (beam->mounting.moved ? 3 : 0) +
                0.45 * (double)beam->station.elements + (airy_vis_has_screen(model) ? 4 : 0);
    lookups_ns += lookup_ns;
  }
  airy_vis_costs c = {.per_time = AIRY_VIS_ASTROMETRY_NS + 3 * sources,
                      .per_collect = 300 + 0.3 * (double)job->scheme.sums +
                                     4. * (double)(model->baselines * model->products),
                      .per_table = (double)model->table_size};
  if (airy_vis_sums_directly(job, sky)) {
    c.per_sample = risen * (beams_ns + cpu_direct_ns(job, sky));
  } else if (airy_vis_uses_nufft(job)) {
    double groups = (double)job->scheme.groups;
    pass_costs passes = nufft_costs(job, sky);
    c.per_collect += passes.per_grid + 8 * (double)job->scheme.terms;
    c.per_sample = risen * (beams_ns * beam_repeats(job) + 2 * groups + passes.per_source);
  } else {
    c.per_sample = risen * (beams_ns + cpu_products_ns(job));
  }
  c.per_mixing = c.per_table ? 3 * risen * lookups_ns : 0;
  return c;
}

// Of all beams' Jones matrices, for each risen source. A sampled beam is bound by its loads.
static double gpu_beams_ns(const airy_vis_model *model) {
  double ns = 0;
  for (const airy_vis_tuned_beam *beam = model->beam; beam < model->beam + model->beams; beam++) {
    int stencil = beam->given.across_sky == AIRY_CUBIC && !beam->grid.nside ? 16 : 4;
    int64_t cells = beam->analytic ? 0 : stencil * airy_min(beam->grid.plane_count, 4);
    ns += (double)(400 + 70 * beam->station.elements) * gpu_instruction_ns +
          (double)(150 + cells * AIRY_VIS_JONES * 8) * gpu_byte_ns;
  }
  return ns;
}

// What every scheme costs, whatever its plan.
static airy_vis_costs least_gpu_costs(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const airy_vis_model *model = &job->model;
  double sources = (double)sky->sources;
  double planes = (double)(sky->streamed ? model->channels : sky->plane_count);
  double source_reals = 3 + planes * (double)sky->stokes + (double)airy_vis_spectra_rows(sky);
  return (airy_vis_costs){
      .once = 8 * sources * source_reals * upload_byte_ns,
      .per_time = AIRY_VIS_ASTROMETRY_NS + 6 * gpu_launch_ns + 600 * gpu_instruction_ns * sources,
      .per_sample = sky->risen * gpu_beams_ns(model),
      .per_collect =
          2 * gpu_launch_ns + result_value_ns * (double)(model->baselines * model->products)};
}

// The phasors and their products, for a sample.
static double gpu_products_ns(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const double least_side = 32; // of a product; less takes as long
  const airy_vis_scheme *scheme = &job->scheme;
  bool by_antenna = scheme->kind == AIRY_VIS_BY_ANTENNA;
  double slots = (double)scheme->slots, launches = 2, flops = 0;
  double bytes = slots * (by_antenna ? 256 : 16), ns = slots * 70 * gpu_instruction_ns;
  for (const airy_vis_group *g = scheme->group; g < scheme->group + scheme->groups; g++) {
    if (scheme->kind == AIRY_VIS_BY_BASELINE) {
      ns += (double)g->terms * term_ns(job, g->fields.rows, g->fields.fields);
      continue;
    }
    double rows = (double)g->panel.lefts, columns = (double)g->panel.rights;
    double products = 1, axes = by_antenna ? 2 : 1;
    if (g->panel.stacked) {
      rows *= 2;
      columns *= 2;
    } else if (by_antenna) {
      products = g->fields.fields;
    } else {
      bool weighs_apart = job->model.beams > 1;
      rows *= g->fields.fields;
      bytes += 16 * rows + (weighs_apart ? 16 * (double)g->panel.lefts : 0);
      launches += weighs_apart;
    }
    flops += products * axes * 8 * fmax(rows, least_side) * fmax(columns, least_side);
    bytes += products * axes * 16 * (rows + columns);
    launches += products;
  }
  double blocks = ceil(sky->risen / (double)job->choices[AIRY_VIS_BLOCK_SOURCES]);
  double sum_bytes = 16 * (double)(scheme->sums * job->choices[AIRY_VIS_SPLITS]); // in and out
  return sky->risen * (ns + flops * gpu_flop_ns + bytes * gpu_byte_ns) +
         blocks * (launches * gpu_launch_ns + sum_bytes * gpu_byte_ns);
}

// The same for the direct sum.
static double gpu_direct_ns(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  double pair = 90 + (airy_vis_smears(&job->model.tracking) ? 65 : 0) + (sky->shapes ? 50 : 0);
  double instructions = (double)job->direct.terms * pair + (double)job->direct.slots * 520;
  double chunks = ceil(sky->risen / (double)airy_vis_direct_gpu_chunk(job));
  return sky->risen * instructions * gpu_instruction_ns + 2 * chunks * gpu_launch_ns;
}

static airy_vis_costs gpu_costs(const airy_vis_job *job, const airy_vis_sky_model *sky) {
  const double sorting_instructions = 1300, sorting_launches = 10;
  airy_vis_costs c = least_gpu_costs(job, sky);
  bool direct = airy_vis_sums_directly(job, sky);
  if (direct || !airy_vis_uses_nufft(job)) {
    c.per_sample += (direct ? gpu_direct_ns : gpu_products_ns)(job, sky);
    return c;
  }
  double groups = (double)job->scheme.groups;
  pass_costs passes = nufft_costs(job, sky);
  c.per_sample = c.per_sample * beam_repeats(job) +
                 sky->risen * (sorting_instructions * gpu_instruction_ns + passes.per_source);
  c.per_collect += (sorting_launches + groups) * gpu_launch_ns + passes.per_grid;
  return c;
}

double airy_vis_least_gpu_ns(const airy_vis_job *job) {
  double ns = 0;
  for (int64_t i = 0; i < job->model.skies; i++) {
    airy_vis_costs c = least_gpu_costs(job, &job->model.sky[i]);
    c.per_sample += c.per_collect;
    ns += c.once + airy_vis_tile_ns(&c, job->times, job->model.channels);
  }
  return ns;
}

airy_vis_costs airy_vis_costs_of(const airy_vis_job *job) {
  const airy_vis_model *model = &job->model;
  airy_vis_costs costs = {0};
  double risen = 0;
  for (const airy_vis_sky_model *sky = model->sky; sky < model->sky + model->skies; sky++) {
    airy_vis_costs own = job->on_gpu ? gpu_costs(job, sky) : cpu_costs(job, sky);
    costs.once += own.once;
    costs.per_time += own.per_time;
    costs.per_sample += own.per_sample + count_batches(job, sky) * own.per_collect;
    costs.per_source += own.per_sample;
    costs.per_collect += own.per_collect;
    costs.per_table = own.per_table;
    costs.per_mixing += own.per_mixing;
    risen += sky->risen;
  }
  costs.per_source /= risen;
  costs.per_sample *= fmax(job->integrations.most, 1);
  airy_plan plan;
  airy_vis_size(job, &plan);
  costs.once += term_arranging_ns * (double)job->scheme.terms +
                AIRY_VIS_FRESH_BYTE_NS * (double)plan.worker_bytes;
  return costs;
}

double airy_vis_job_ns(const airy_vis_job *job, const airy_vis_costs *costs) {
  int64_t channels = job->choices[AIRY_VIS_TILE_CHANNELS];
  return costs->once + airy_vis_tile_ns(costs, job->times, channels) * (double)job->model.channels /
                           (double)channels;
}
