// What keeps a stopped run from being finished with other numbers than it began with.
#include <inttypes.h>

#include "vis/command/observation.h"

static const char *change_in_beam(const airy_vis_beam_grid *grid) {
  if (grid->ludwig_basis) return "HEALPix beams are interpolated rightly near the zenith";
  if (grid->uneven_seam) return "a beam's azimuths are wrapped at the full circle";
  return grid->extrapolated ? "a beam is extrapolated to the zenith and the horizon" : NULL;
}

// Why airy 0.1 computed other numbers for this job, or NULL.
static const char *change_since_0_1(const airy_vis_obsparam *r, const char *eop_path,
                                    const airy_vis_kept_sources *kept) {
  const airy_vis_job *job = &r->observation->job;
  for (int64_t i = 0; i < job->model.beams; i++) {
    const char *change = change_in_beam(&job->model.beam[i].grid);
    if (change) return change;
  }
  if (kept->had_blanks) return "a map's blank pixels count as NaN";
  if (r->like_turned_dipoles) return "short dipoles point as the feeds of --like's file do";
  if (!eop_path && airy_vis_eop_was_renewed(job->utc_jd, job->times))
    return "the Earth orientation table has been renewed";
  if (airy_vis_eop_is_none(eop_path) && airy_vis_eop_is_built_in(job->utc_jd, job->times))
    return "--eop none has come to stand in for the Earth orientation table";
  return NULL;
}

void airy_vis_obsparam_note_changes(const airy_vis_obsparam *r, const char *eop_path,
                                    const airy_vis_kept_sources *kept) {
  const airy_vis_job *job = &r->observation->job;
  // A file of --eop is an input itself, but the built-in table changes with airy's version.
  if (!eop_path) {
    uint32_t checksum = airy_vis_eop_checksum(&job->model.site.eop, job->utc_jd, job->times);
    airy_inputs_note_new(r->inputs, airy_text_print("Earth orientation %08" PRIx32, checksum).text);
  }
  const char *change = change_since_0_1(r, eop_path, kept);
  if (change) airy_inputs_note_change(r->inputs, change);
  // A run that was stopped while Q and U were not turned must not be continued.
  if (job->model.sky->twice_psi) airy_inputs_note(r->inputs, "galactic north");
}
