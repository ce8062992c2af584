// --like: the antennas, rows and channels of a UVH5 file.
#include <inttypes.h>
#include <stdlib.h>

#include "core/base.h"
#include "vis/command/observation.h"

static int list_rows(airy_vis_obsparam *r, const airy_uvh5_columns *columns, airy_err *err) {
  int rc;
  r->row_count = columns->count;
  ALLOC(&r->scratch, r->rows, columns->count);
  for (int64_t i = 0; i < columns->count; i++) {
    airy_vis_listed_row *row = &r->rows[i];
    *row = (airy_vis_listed_row){.utc_jd = columns->utc_jd[i],
                                 .integration_s = columns->integration_s[i]};
    for (int end = 0; end < 2; end++) {
      row->place[end] = airy_vis_obsparam_place_of(r, columns->antenna_number[end][i]);
      NEED(row->place[end] >= 0, AIRY_EINPUT,
           "%s: Header/ant_%d_array holds %" PRId64 ", which antenna_numbers lacks", r->like_path,
           end + 1, columns->antenna_number[end][i]);
    }
  }
done:
  return rc;
}

static int by_time(const void *a, const void *b) {
  return AIRY_ORDER(((const airy_vis_listed_row *)a)->utc_jd,
                    ((const airy_vis_listed_row *)b)->utc_jd);
}

static int list_times(airy_vis_obsparam *r, airy_err *err) {
  int rc;
  airy_uvh5_header *header = r->header;
  airy_vis_listed_row *sorted;
  int64_t count = 0;
  ALLOC(&r->scratch, sorted, r->row_count);
  for (int64_t i = 0; i < r->row_count; i++)
    if (!i || by_time(&r->rows[i], &r->rows[i - 1])) sorted[count++] = r->rows[i];
  qsort(sorted, count, sizeof *sorted, by_time);
  ALLOC(r->pool, header->utc_jd, count);
  ALLOC(r->pool, header->integration_s, count);
  for (int64_t i = 0; i < count; i++) {
    if (i && !by_time(&sorted[i], &sorted[i - 1])) continue;
    header->utc_jd[header->times] = sorted[i].utc_jd;
    header->integration_s[header->times++] = sorted[i].integration_s;
  }
  rc = airy_vis_site_check_times(&r->model->site, header->utc_jd, header->times, r->log, err);
  rc = airy_err_prefix(rc, err, "%s: Header/time_array", r->like_path);
done:
  return rc;
}

// A layout, if the obsparam file names one, gives only each antenna's BeamID.
static int find_beam_ids(airy_vis_obsparam *r, const airy_yaml *layout, airy_err *err) {
  int rc;
  airy_uvh5_header header = {0};
  airy_vis_obsparam listed = {.header = &header, .pool = &r->scratch, .inputs = r->inputs};
  TRY(airy_vis_obsparam_layout(&listed, layout, err));
  ALLOC(&r->scratch, r->beam_id, r->header->antennas);
  for (int64_t i = 0; i < r->header->antennas; i++) {
    int32_t place = airy_vis_obsparam_place_of(&listed, r->header->antenna_number[i]);
    r->beam_id[i] = place < 0 ? AIRY_VIS_NO_BEAM_ID : listed.beam_id[listed.by_number[place]];
  }
  r->beam_id_path = listed.layout_path;
done:
  airy_pool_free(&listed.scratch);
  return rc;
}

int airy_vis_obsparam_like(airy_vis_obsparam *r, const airy_yaml *layout, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_uvh5_columns columns;
  const char *path = r->layout_path = r->like_path;
  TRY(airy_inputs_add(r->inputs, path, err));
  TRY(airy_uvh5_read_header(path, r->pool, &pool, r->header, &columns, err));
  if (columns.phased)
    airy_warn(r->log, "%s is phased, but the output is unprojected; phase it with pyuvdata", path);
  r->like_x_angle_rad = columns.x_angle_rad;
  int32_t twins[2];
  TRY(airy_vis_obsparam_number_antennas(r, twins, err));
  NEED(twins[0] < 0, AIRY_EINPUT, "%s: Header/antenna_numbers holds %" PRId64 " twice", path,
       r->header->antenna_number[twins[0]]);
  TRY(list_rows(r, &columns, err));
  TRY(list_times(r, err));
  if (layout) rc = find_beam_ids(r, layout, err);
done:
  airy_pool_free(&pool);
  return rc;
}
