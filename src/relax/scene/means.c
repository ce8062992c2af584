// A link stands for the lines that are nearest to it, each with the harmonic mean of k along it.
// But where a line conducts far better than the link itself, the excess goes to a link beside it
// that lies in the better conductor. Else a sliver of that would join the nodes outside it into a
// chain of their own, which makes the body too large and multigrid up to ten times slower.
#include "relax/scene/means.h"

#include "relax/scene/samples.h"

// A line's k over its link's, beyond which it is passed on. Of 1.3, 2, 4 and 8, discs and spheres
// of k = 10 to 1e5 were nearest their true size at the first two, and all took the same iterations.
static const double mild_contrast = 1.4;

enum { CORNERS = 4 };

static void add_box(airy_relax_walker *walker, const airy_relax_selection *parts,
                    const airy_relax_bounds *box, airy_relax_integrals *sums) {
  airy_relax_samples s = airy_relax_sample(walker, parts, box, AIRY_RELAX_X);
  double length = (box->high[AIRY_RELAX_X] - box->low[AIRY_RELAX_X]) /
                  walker->sampler.geometry->spacing[AIRY_RELAX_X];
  for (int64_t j = 0; j < s.count[1]; j++)
    for (int64_t i = 0; i < s.count[0]; i++) {
      double area = airy_relax_sample_area(&s, (airy_relax_strip[]){s.strip[0][i], s.strip[1][j]});
      sums->volume += area * length;
      sums->source += area * s.line[j * s.count[0] + i].source;
    }
}

airy_relax_integrals airy_relax_integrate(airy_relax_walker *walker,
                                          const airy_relax_selection *parts,
                                          const airy_relax_bounds *indices) {
  airy_relax_integrals sums = {0};
  airy_relax_region region;
  airy_relax_region_of(walker->sampler.geometry, indices, &region);
  airy_relax_selection near =
      airy_relax_select(walker->sampler.geometry, parts, &region, walker->spare);
  for (int i = 0; i < region.count; i++) add_box(walker, &near, &region.piece[i], &sums);
  return sums;
}

// What lies between four links, or in 2-D between two. A corner's number has a bit for each axis
// across them.
typedef struct {
  airy_relax_samples samples;
  bool real[2];             // the grid has that axis
  double corner_k[CORNERS]; // along the link there; 0 if it has none, or lies in an electrode
  double best_k;
} square;

// Sums over the lines that are nearest to one corner, without what is inside electrodes.
typedef struct {
  double volume;
  double kept, passed; // k times the volume
} quarter;

static bool has_corner(const bool real[2], int corner) {
  return (real[0] || !(corner & 1)) && (real[1] || !(corner & 2));
}

static airy_relax_strip half_of(const square *s, int n, int64_t strip, int corner) {
  airy_relax_strip piece = s->samples.strip[n][strip];
  if (!s->real[n]) return piece;
  if (corner >> n & 1)
    piece.low = airy_relax_greater(piece.low, 0.5);
  else
    piece.high = airy_relax_lesser(piece.high, 0.5);
  return piece;
}

static double most_kept(const square *s, int corner) {
  return s->corner_k[corner] > 0 ? mild_contrast * s->corner_k[corner] : INFINITY;
}

// What no link of the square could carry is a thin layer, and stays.
static quarter sum_quarter(const square *s, int corner) {
  quarter sums = {0};
  const airy_relax_line_sums *line = s->samples.line;
  double from = most_kept(s, corner), to = airy_relax_greater(s->best_k, from);
  for (int64_t j = 0; j < s->samples.count[1]; j++)
    for (int64_t i = 0; i < s->samples.count[0]; i++, line++) {
      airy_relax_strip piece[] = {half_of(s, 0, i, corner), half_of(s, 1, j, corner)};
      double volume = airy_relax_sample_area(&s->samples, piece) * line->length;
      double below = airy_relax_lesser(line->k, from), up_to = airy_relax_lesser(line->k, to);
      sums.volume += volume;
      sums.kept += volume * (below + (line->k - up_to));
      sums.passed += volume * (up_to - below);
    }
  return sums;
}

// Of what one corner passes on, the share that another takes.
static double share_taken(const square *s, int giver, int taker) {
  double limit = most_kept(s, giver), all = 0;
  if (!(s->corner_k[taker] > limit)) return 0;
  for (int c = 0; c < CORNERS; c++) all += airy_relax_greater(s->corner_k[c] - limit, 0);
  return (s->corner_k[taker] - limit) / all;
}

// Each corner's line lies a hair within the square, as it may run along a surface.
static void sample_corners(airy_relax_walker *walker, const airy_relax_selection *parts,
                           const airy_relax_bounds *box, int axis, square *s) {
  double hair = 2 * walker->sampler.geometry->slack;
  for (int corner = 0; corner < CORNERS; corner++) {
    if (!has_corner(s->real, corner)) continue;
    airy_relax_line line = {.axis = axis};
    for (int n = 0; n < 2; n++) {
      int a = s->samples.axis[n];
      if (s->real[n]) line.at[a] = corner >> n & 1 ? box->high[a] - hair : box->low[a] + hair;
    }
    s->corner_k[corner] = airy_relax_sum_line(&walker->sampler, parts, &line, box).k;
    s->best_k = airy_relax_greater(s->best_k, s->corner_k[corner]);
  }
}

// Adds the square that has this stretch of a link at one of its corners.
static void add_square(airy_relax_walker *walker, const airy_relax_selection *parts,
                       airy_relax_bounds indices, int axis, int corner, quarter *sums) {
  const airy_relax_geometry *geometry = walker->sampler.geometry;
  square s = {0};
  for (int n = 0; n < 2; n++) {
    int a = (axis + 1 + n) % 3, high = corner >> n & 1;
    s.real[n] = geometry->spacing[a] > 0;
    indices.low[a] -= high;
    indices.high[a] += !high;
  }
  if (!has_corner(s.real, corner)) return;
  airy_relax_region region;
  airy_relax_region_of(geometry, &indices, &region);
  region.count = 1; // any others have no volume
  airy_relax_selection near = airy_relax_select(geometry, parts, &region, walker->spare);
  s.samples = airy_relax_sample(walker, &near, region.piece, axis);
  if (near.material_crosses) sample_corners(walker, &near, region.piece, axis, &s);
  quarter own = sum_quarter(&s, corner);
  sums->volume += own.volume;
  sums->kept += own.kept;
  for (int giver = 0; giver < CORNERS; giver++) {
    double share = share_taken(&s, giver, corner);
    if (share) sums->kept += share * sum_quarter(&s, giver).passed;
  }
}

// Where no material's surface passes.
static double uniform_coefficient(const airy_relax_selection *parts) {
  return parts->materials ? parts->at[0]->entry->coefficient : 1;
}

double airy_relax_link_coefficient(airy_relax_walker *walker, const airy_relax_selection *parts,
                                   const int64_t node[3], int axis, double from, double to) {
  const airy_relax_geometry *geometry = walker->sampler.geometry;
  if (!parts->material_crosses) return uniform_coefficient(parts);
  airy_relax_bounds stretch;
  for (int a = 0; a < 3; a++) {
    double index = (double)airy_relax_wrap(&geometry->axis[a], node[a]);
    stretch.low[a] = index + (a == axis ? from : 0);
    stretch.high[a] = index + (a == axis ? to : 0);
  }
  quarter sums = {0};
  for (int corner = 0; corner < CORNERS; corner++)
    add_square(walker, parts, stretch, axis, corner, &sums);
  return sums.volume > 0 ? sums.kept / sums.volume : NAN;
}
