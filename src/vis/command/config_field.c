// The obsparam file's `phase_center` and `smearing`, and how each beam is mounted.
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "vis/command/observation.h"

static int take_centre_of_file(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  int rc;
  NEED_AT(r->like_path, node, "%s", "is 'file', which needs --like");
  TRY_AT(node, airy_uvh5_need_centre(r->like_path, &r->like, err));
  r->model->tracking.ra_rad = r->like.ra_rad;
  r->model->tracking.dec_rad = r->like.dec_rad;
  if (!r->header->phase_centre_name)
    PRINT(r->pool, r->header->phase_centre_name, "%s", r->like.centre_name.text);
done:
  return rc;
}

static int read_centre(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  int rc;
  const airy_yaml *ra, *dec;
  double ra_deg, dec_deg;
  if (node->kind == AIRY_YAML_SCALAR && !strcasecmp(node->text, "file"))
    return take_centre_of_file(r, node, err);
  EXPECT(node->kind == AIRY_YAML_MAP, node, "{ra: DEGREES, dec: DEGREES}, or 'file' with --like");
  TRY(airy_yaml_check_keys(node, (const char *[]){"ra", "dec", NULL}, NULL, err));
  TRY(airy_yaml_need(node, "ra", &ra, err));
  TRY(airy_yaml_need(node, "dec", &dec, err));
  TRY(airy_yaml_number(ra, &ra_deg, err));
  TRY(airy_yaml_number(dec, &dec_deg, err));
  EXPECT(fabs(ra_deg) <= 360, ra, "degrees from 0 to 360");
  EXPECT(fabs(dec_deg) <= 90, dec, "degrees from -90 to 90");
  r->model->tracking.ra_rad = (ra_deg < 0 ? ra_deg + 360 : ra_deg) * AIRY_DEGREE;
  r->model->tracking.dec_rad = dec_deg * AIRY_DEGREE;
done:
  return rc;
}

static int read_smearing(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  enum { TIME, FREQUENCY };
  static const char *const kinds[] = {[TIME] = "time", [FREQUENCY] = "frequency", NULL};
  int rc;
  const airy_yaml *list;
  TRY(airy_yaml_list(node, &r->scratch, &list, err));
  for (int64_t i = 0; i < list->count; i++) {
    int kind;
    TRY(airy_yaml_choice(list->items[i], kinds, &kind, err));
    r->model->tracking.smears_time |= kind == TIME;
    r->model->tracking.smears_frequency |= kind == FREQUENCY;
  }
done:
  return rc;
}

// Gives a row its rank among the distinct integration times of its time.
static int rank_integration(airy_vis_integrations *all, const airy_yaml *node, int64_t time,
                            double seconds, int *rank, airy_err *err) {
  int rc;
  double *known = all->seconds[time];
  *rank = 0;
  while (*rank < AIRY_VIS_MOST_INTEGRATIONS && known[*rank] && known[*rank] != seconds) ++*rank;
  NEED_AT(*rank < AIRY_VIS_MOST_INTEGRATIONS, node,
          "holds time, but the rows of one time have over %d different integration times",
          AIRY_VIS_MOST_INTEGRATIONS);
  known[*rank] = seconds;
  all->most = (int)airy_max(all->most, *rank + 1);
  all->longest_s = fmax(all->longest_s, seconds);
done:
  return rc;
}

static int list_integrations(airy_vis_obsparam *r, const airy_yaml *node, airy_err *err) {
  int rc, rank;
  const airy_uvh5_header *h = r->header;
  airy_vis_integrations *all = &r->observation->job.integrations;
  ALLOC(r->pool, all->seconds, h->times);
  if (!h->row) {
    for (int64_t time = 0; time < h->times; time++)
      TRY(rank_integration(all, node, time, h->integration_s[time], &rank, err));
    goto done;
  }
  ALLOC(r->pool, all->rank_of, h->times * h->baselines);
  for (const airy_uvh5_row *row = h->row; row < h->row + h->rows; row++) {
    TRY(rank_integration(all, node, row->time, row->integration_s, &rank, err));
    all->rank_of[row->time * h->baselines + row->baseline] = (uint8_t)rank;
  }
done:
  return rc;
}

int airy_vis_obsparam_field(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *centre = airy_yaml_get(root, "phase_center");
  const airy_yaml *smearing = airy_yaml_get(root, "smearing");
  airy_vis_tracking *tracking = &r->model->tracking;
  if (centre) TRY(read_centre(r, centre, err));
  if (smearing) TRY(read_smearing(r, smearing, err));
  if (tracking->smears_time) TRY(list_integrations(r, smearing, err));
  r->header->phased = tracking->tracks = centre;
  r->header->centre_ra_rad = tracking->ra_rad;
  r->header->centre_dec_rad = tracking->dec_rad;
  if (!r->header->phase_centre_name)
    r->header->phase_centre_name = centre ? "field" : "unprojected";
done:
  return rc;
}

int airy_vis_obsparam_check_centre(const airy_vis_obsparam *r, const airy_yaml *root,
                                   airy_err *err) {
  const double most_rise_per_day = 6.4; // of an altitude's sine
  int rc = AIRY_OK;
  const airy_vis_model *model = r->model;
  double seen_jd = 0, height = 0;
  if (!model->tracking.tracks) return AIRY_OK;
  for (const double *jd = r->header->utc_jd; jd < r->header->utc_jd + r->header->times; jd++) {
    if (height > most_rise_per_day * fabs(*jd - seen_jd)) continue;
    seen_jd = *jd;
    airy_vis_epoch epoch = airy_vis_site_epoch(&model->site, *jd);
    height = airy_vis_pointing_at(&model->tracking, &model->site, &epoch).field.z.z;
    NEED_AT(height > 0, airy_yaml_get(root, "phase_center"),
            "is %.3g degrees below the horizon at JD %.6f; choose times at which it is up",
            -asin(height) / AIRY_DEGREE, *jd);
  }
done:
  return rc;
}

int airy_vis_obsparam_mount(const airy_vis_obsparam *r, const airy_yaml *node,
                            const airy_vis_beam_entry *entry, int *mount, airy_err *err) {
  int rc;
  const char *name = entry->mount;
  *mount = AIRY_VIS_FIXED;
  if (!r->model->tracking.tracks) return AIRY_OK;
  if (!name && entry->analytic && entry->analytic->scale)
    airy_warn(r->log,
              "%s has no mount_type, so it stays at the zenith; give it 'mount_type: alt-az' to "
              "follow phase_center, or 'fixed'",
              airy_yaml_place(node).text);
  if (!name || !strcmp(name, "fixed") || !strcmp(name, "phased")) return AIRY_OK;
  *mount = !strcmp(name, "alt-az") ? AIRY_VIS_ALT_AZ : AIRY_VIS_EQUATORIAL;
  NEED_AT(
      *mount == AIRY_VIS_ALT_AZ || !strcmp(name, "equatorial"), node,
      "has the mount_type %s, but with phase_center expected alt-az, equatorial, fixed or phased",
      name);
done:
  return rc;
}
