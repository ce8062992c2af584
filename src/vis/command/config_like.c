// --like: the antennas, rows and channels of a UVH5 file.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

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
  airy_uvh5_columns columns = {.only_count = false};
  const char *path = r->layout_path = r->like_path;
  TRY(airy_inputs_add(r->inputs, path, err));
  TRY(airy_uvh5_read_header(path, r->pool, &pool, r->header, &columns, &r->like, err));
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

void airy_vis_obsparam_like_feeds(airy_vis_obsparam *r, const airy_yaml *node,
                                  const airy_vis_beam_entry *entry) {
  bool oriented = !entry->analytic || airy_vis_has_crossed_feeds(r, entry);
  r->like_turned_dipoles |= oriented && entry->follows_like;
  if (oriented && fabs(sin(entry->feed_angle_rad[0] - r->like.x_angle_rad)) > sin(AIRY_DEGREE))
    airy_warn(r->log,
              "%s has its feed x at %.0f degrees from north, but %s at %.0f; match their products "
              "by feed_angle, not by name",
              airy_yaml_place(node).text, entry->feed_angle_rad[0] / AIRY_DEGREE, r->like_path,
              r->like.x_angle_rad / AIRY_DEGREE);
}

// A phased array's beam file holds its steering.
static bool stands_still(const char *mount) {
  return mount && airy_words_find((const char *[]){"fixed", "phased", NULL}, mount) >= 0;
}

static bool tracks(const char *mount) {
  return mount && !stands_still(mount) &&
         airy_words_find((const char *[]){"", "other", NULL}, mount) < 0;
}

void airy_vis_obsparam_take_like_mount(const airy_vis_obsparam *r, int64_t antenna,
                                       airy_vis_beam_entry *entry) {
  if (entry->mount || !r->model->tracking.tracks || !r->like.mount_type) return;
  const char *own = r->like.mount_type[antenna];
  int known = airy_words_find(airy_vis_mount_types, own);
  if (known >= 0 && (tracks(own) || stands_still(own))) entry->mount = airy_vis_mount_types[known];
  entry->mount_from_like = entry->mount;
}

// With a phase centre, a beam's own mount_type wins over the file's.
static int check_tracking_mount(const airy_vis_obsparam *r, const char *own, const char *name,
                                const airy_yaml *node, const airy_vis_beam_entry *entry,
                                airy_err *err) {
  int rc;
  bool stated = tracks(own) || stands_still(own);
  NEED(!entry->mount_from_like || !stated || !strcasecmp(own, entry->mount) ||
           (stands_still(own) && stands_still(entry->mount)),
       AIRY_EINPUT,
       "%s: %s has the mount_type %s, but another antenna of %s has %s; give them a beam each",
       r->like_path, name, own, airy_yaml_place(node).text, entry->mount);
  NEED(entry->mount || !r->like.phased || (entry->analytic && !entry->analytic->scale), AIRY_EINPUT,
       "%s does not say whether %s tracks the field; give %s 'mount_type: alt-az' or 'fixed'",
       r->like_path, name, airy_yaml_place(node).text);
done:
  return rc;
}

int airy_vis_obsparam_like_mount(const airy_vis_obsparam *r, int64_t antenna, const airy_yaml *node,
                                 const airy_vis_beam_entry *entry, airy_err *err) {
  int rc;
  const char *own = r->like.mount_type ? r->like.mount_type[antenna] : NULL;
  const char *name = r->header->antenna_name[antenna];
  if (!r->like_path) return AIRY_OK;
  if (r->model->tracking.tracks) return check_tracking_mount(r, own, name, node, entry, err);
  if (!r->like.phased) return AIRY_OK;
  bool has_main_lobe = !entry->analytic || entry->analytic->scale;
  NEED(!tracks(own) && !tracks(entry->mount), AIRY_EINPUT,
       "%s is phased and %s has the mount_type %s in %s, so it tracks the field, but the beams "
       "would stay at the zenith; add 'phase_center: file' to the obsparam file, or if this was a "
       "drift scan, undo the "
       "phasing with pyuvdata's unproject_phase",
       r->like_path, name, tracks(own) ? own : entry->mount,
       tracks(own) ? "that file" : airy_yaml_place(node).text);
  NEED(stands_still(own) || stands_still(entry->mount) || !has_main_lobe, AIRY_EINPUT,
       "%s is phased and does not say whether %s tracks the field, but the beams would stay at the "
       "zenith; if it stands still, give %s 'mount_type: fixed', and else add 'phase_center: file'",
       r->like_path, name, airy_yaml_place(node).text);
done:
  return rc;
}
