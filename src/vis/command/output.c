#include "vis/command/output.h"

#include <erfa.h>

static airy_uvh5_header planned_header(const airy_vis_observation *observation) {
  airy_uvh5_header header = observation->header;
  header.precision = observation->job.precision;
  header.tile_times = observation->job.choices[AIRY_VIS_TILE_TIMES];
  header.tile_channels = observation->job.choices[AIRY_VIS_TILE_CHANNELS];
  return header;
}

int64_t airy_vis_output_bytes(const airy_vis_observation *observation) {
  airy_uvh5_header header = planned_header(observation);
  return airy_uvh5_bytes(&header);
}

// The hour angle and the declination are about the Earth's axis, and pyuvdata turns their axes by
// the frame's angle to get u and v.
static airy_uvh5_epoch epoch_at(const airy_vis_model *model, double utc_jd) {
  airy_vis_epoch at = airy_vis_site_epoch(&model->site, utc_jd);
  airy_uvh5_epoch epoch = {.lst_rad = at.lst_rad, .apparent_ra_rad = at.lst_rad};
  if (!model->tracking.tracks) return epoch;
  airy_vis_frame field = airy_vis_pointing_at(&model->tracking, &model->site, &at).field;
  const airy_vis_xyz pole = airy_vis_pole(&model->site), east = {1, 0, 0};
  double meridian = airy_vis_dot(field.z, airy_vis_cross(east, pole));
  double hour_rad = atan2(-field.z.x, meridian);
  epoch.apparent_ra_rad = eraAnp(at.lst_rad - hour_rad);
  epoch.apparent_dec_rad = atan2(airy_vis_dot(field.z, pole), hypot(field.z.x, meridian));
  airy_vis_xyz own_east =
      airy_vis_blend(cos(hour_rad), east, sin(hour_rad), airy_vis_cross(east, pole));
  epoch.frame_angle_rad = atan2(airy_vis_dot(field.y, own_east), airy_vis_dot(field.x, own_east));
  const airy_vis_xyz axes[3] = {field.x, field.y, field.z};
  for (int k = 0; k < 3; k++)
    memcpy(epoch.axis[k], (double[]){axes[k].x, axes[k].y, axes[k].z}, sizeof epoch.axis[k]);
  return epoch;
}

static int create(void *job, const char *path, const airy_stamp *stamp, airy_err *err) {
  int rc;
  const airy_vis_observation *observation = job;
  airy_uvh5_header header = planned_header(observation);
  airy_pool pool = {0};
  airy_uvh5_epoch *epoch;
  ALLOC(&pool, epoch, header.times);
  if (header.row)
    for (int64_t i = 0; i < header.times; i++)
      epoch[i] = epoch_at(&observation->job.model, header.utc_jd[i]);
  header.epoch = epoch;
  rc = airy_uvh5_create(path, &header, stamp, err);
done:
  airy_pool_free(&pool);
  return rc;
}

static int open_file(void *job, const airy_comm *comm, const char *path, airy_err *err) {
  airy_vis_observation *observation = job;
  observation->header = planned_header(observation);
  observation->filled = true;
  return airy_uvh5_open(comm, path, &observation->header, &observation->file, err);
}

static int close_file(void *job, airy_err *err) {
  airy_vis_observation *observation = job;
  airy_uvh5 *file = observation->file;
  observation->file = NULL;
  return airy_uvh5_close(file, err);
}

// A drift scan's rows need only the sidereal times, which come with the result.
static int write_rows(airy_vis_observation *observation, airy_vis_tile tile, const double *lst_rad,
                      airy_err *err) {
  int rc;
  const airy_vis_job *job = &observation->job;
  airy_pool pool = {0};
  airy_uvh5_epoch *epoch;
  ALLOC(&pool, epoch, tile.times);
  for (int64_t i = 0; i < tile.times; i++)
    epoch[i] = job->model.tracking.tracks
                   ? epoch_at(&job->model, job->utc_jd[tile.first_time + i])
                   : (airy_uvh5_epoch){.lst_rad = lst_rad[i], .apparent_ra_rad = lst_rad[i]};
  rc = airy_uvh5_write_rows(observation->file, tile.first_time, tile.times, epoch, err);
done:
  airy_pool_free(&pool);
  return rc;
}

// The tiles of the first channel bring their rows' part of the header, so ranks share that too.
static int write_tile(void *job, int64_t unit, void *result, airy_err *err) {
  airy_vis_observation *observation = job;
  airy_vis_tile tile = airy_vis_tile_of(&observation->job, unit);
  const double *lst_rad = airy_vis_tile_lst_rad(&observation->job.model, tile, result);
  int rc = tile.first_channel ? AIRY_OK : write_rows(observation, tile, lst_rad, err);
  return rc ? rc
            : airy_uvh5_write_tile(observation->file, tile.first_time, tile.times,
                                   tile.first_channel, tile.channels, result, err);
}

static int64_t row_bytes(const airy_uvh5_header *h, airy_vis_tile tile) {
  return tile.channels * h->products * (h->precision == AIRY_SINGLE ? 8 : 16);
}

// In the tile's order, with runs of neighbours at once.
static int locate_listed(const airy_uvh5_header *h, const char *path, airy_vis_tile tile,
                         airy_audit *audit, airy_err *err) {
  int rc = AIRY_OK;
  const int64_t *row_of = h->row_of + tile.first_time * h->baselines;
  int64_t rows = tile.times * h->baselines;
  if (audit->known) return rc; // the result held them all
  for (int64_t i = 0, length; i < rows; i += length) {
    length = 1;
    if (row_of[i] < 0) {
      airy_audit_skip(audit, row_bytes(h, tile));
      continue;
    }
    while (i + length < rows && row_of[i + length] == row_of[i] + length) length++;
    TRY(airy_audit_box(audit, path, AIRY_UVH5_DATA, 2, (int64_t[]){row_of[i], tile.first_channel},
                       (int64_t[]){length, tile.channels}, err));
  }
done:
  return rc;
}

static int locate(const void *job, const char *path, int64_t unit, airy_audit *audit,
                  airy_err *err) {
  int rc;
  const airy_vis_observation *observation = job;
  const airy_uvh5_header *h = &observation->header;
  airy_uvh5_names filled = airy_uvh5_filled(h);
  if (unit == AIRY_HEADERS)
    return airy_audit_h5_header(audit, path,
                                h->row ? (const char *[]){AIRY_UVH5_DATA, NULL} : filled.name, err);
  airy_vis_tile tile = airy_vis_tile_of(&observation->job, unit);
  int64_t first = tile.first_time * h->baselines, rows = tile.times * h->baselines;
  if (h->row) return locate_listed(h, path, tile, audit, err);
  TRY(airy_audit_box(audit, path, AIRY_UVH5_DATA, 2, (int64_t[]){first, tile.first_channel},
                     (int64_t[]){rows, tile.channels}, err));
  if (tile.first_channel) goto done;
  for (const char *const *name = filled.name; *name; name++)
    if (strcmp(*name, AIRY_UVH5_DATA) != 0)
      TRY(airy_audit_box(audit, path, *name, 1, &first, &rows, err));
done:
  return rc;
}

static int64_t bytes_in_result(const void *job, int64_t unit) {
  const airy_vis_observation *observation = job;
  airy_vis_tile tile = airy_vis_tile_of(&observation->job, unit);
  return tile.times * observation->header.baselines * row_bytes(&observation->header, tile);
}

static int read_stamp(const void *job, const airy_target *target, const char *path, airy_pool *pool,
                      airy_stamp *stamp, airy_err *err) {
  (void)job;
  (void)target;
  return airy_stamp_read_h5(path, pool, stamp, err);
}

// airy 0.1 did not write pol_convention. A file that it began gets it before it is published.
static int review(void *job, const char *path, airy_err *err) {
  int rc;
  const airy_vis_observation *observation = job;
  bool stated;
  TRY(airy_uvh5_has_pol_convention(path, &stated, err));
  if (stated) goto done;
  if (observation->filled) return airy_uvh5_add_pol_convention(path, err);
  airy_warn(observation->log,
            "%s is from airy 0.1 and does not say that xx + yy is Stokes I; set its pol_convention "
            "to 'sum' with pyuvdata, or pass --overwrite without --resume",
            path);
done:
  return rc;
}

const airy_format airy_vis_format = {.extensions = (const char *const[]){".uvh5", NULL},
                                     .create = create,
                                     .open = open_file,
                                     .close = close_file,
                                     .write = write_tile,
                                     .locate = locate,
                                     .read_stamp = read_stamp,
                                     .bytes_in_result = bytes_in_result,
                                     .review = review};
