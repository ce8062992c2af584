// Tells whether a system still has the numbers that files of format version 1 hold for it.
#include "optics/sampling/sampling.h"

enum { DIAMETER, NPIX, DETECTOR, FRESNEL, MASK, VORTEX, TURN, EDGES, MAP, CHANGES };

static const char *const texts[CHANGES] = {
    [DIAMETER] = "the default pupil_diameter holds the whole aperture",
    [NPIX] = "the default npix follows the system",
    [DETECTOR] = "a Detector's coarse pixels are integrated",
    [FRESNEL] = "Fresnel light no longer wraps round the default grid",
    [MASK] = "focal masks are sampled finely by default",
    [VORTEX] = "a vortex's grids are centred on it",
    [TURN] = "a Rotation keeps the corners of the pupil",
    [EDGES] = "edges are drawn by area by default",
    [MAP] = "an OPD map is resampled from its lit pixels, without aliasing"};

// Circles were always grey.
static bool has_new_edges(const airy_optics_optic *optic) {
  static airy_optics_drawing *const sampled_at_centres[] = {
      airy_optics_draw_rectangle, airy_optics_draw_bar,       airy_optics_draw_secondary,
      airy_optics_draw_hexagons,  airy_optics_draw_quadrants, airy_optics_draw_phase_disc,
      airy_optics_draw_zernikes};
  bool found = false;
  for (int i = 0; i < COUNT_OF(sampled_at_centres); i++)
    found |= optic->grey && optic->draw == sampled_at_centres[i];
  for (int64_t i = 0; i < optic->parts; i++) found |= has_new_edges(&optic->part[i]);
  return found;
}

static unsigned changes_of_plane(const airy_optics_system *s, int64_t plane) {
  const airy_optics_optic *p = &s->plane[plane],
                          *vortex = airy_optics_optic_find(p, 1, airy_optics_draw_vortex);
  bool pupil_follows = false;
  for (const airy_optics_optic *later = p + 1; later < s->plane + s->planes; later++)
    pupil_follows |= later->role == AIRY_OPTICS_MASK && !later->image;
  bool filters = !s->fresnel && p->image && p->draw && pupil_follows;
  return (unsigned)(filters && s->chooses.images && !p->names_method) << MASK |
         (unsigned)(filters && vortex && !p->method && (vortex->shift[0] || vortex->shift[1]))
             << VORTEX |
         (unsigned)(p->role == AIRY_OPTICS_TURN && s->chooses.images && s->chooses.diameter &&
                    fabs(sin(2 * p->angle_rad)) > 1e-9)
             << TURN |
         (unsigned)has_new_edges(p) << EDGES | (unsigned)p->map[1].differs << MAP;
}

unsigned airy_optics_sampling_changes(const airy_optics_system *s) {
  unsigned changes =
      (unsigned)(s->chooses.diameter &&
                 (s->diameter_m != s->plane->diameter_m || s->entrance_planes > 1))
          << DIAMETER |
      (unsigned)(s->npix != s->default_npix) << NPIX |
      (unsigned)(s->chooses.detector && s->detector_samples != (s->fresnel ? 1 : s->oversample))
          << DETECTOR |
      (unsigned)airy_optics_system_is_collins(s) << FRESNEL;
  for (int64_t i = 0; i < s->planes; i++) changes |= changes_of_plane(s, i);
  return changes;
}

const char *airy_optics_sampling_change_text(unsigned changes) {
  return texts[__builtin_ctz(changes)];
}
