// The grids of a system: choosing what its file leaves out, and judging what it gives.
#pragma once

#include "core/log.h"
#include "optics/program.h"

// The choices that shape the result, and that all points of a sweep must therefore share.
typedef struct {
  double diameter_m, npix, detector_samples;
} airy_optics_shared_grid;

// Settles a system that has just been read, and refuses it if it would alias. It takes no less than
// `least`. `base` is the sweep's first point, or NULL.
int airy_optics_sampling_choose(airy_optics_system *system, const airy_optics_system *base,
                                airy_optics_shared_grid least, int threads, airy_pool *pool,
                                airy_err *err);

// What the other points must follow of this one's choices. The rest is 0.
airy_optics_shared_grid airy_optics_sampling_shared(const airy_optics_system *system);

// The width of the light in the first pupil, which sets the finest fringe of an image.
double airy_optics_sampling_beam_m(const airy_optics_system *system);

// The least power of two from a count on.
static inline double airy_optics_power_of_two(double count) {
  return exp2(ceil(log2(count * (1 - 1e-9))));
}

// A phase of more turns a sample is drawn on a finer grid, if npix is airy's.
#define AIRY_OPTICS_MOST_STEP_TURNS 0.05

// Warns of the given keys that leave a system too coarse. `program` is of its shortest wavelength.
// `said` has a bit for each kind of warning, which is given once.
void airy_optics_sampling_warn(const airy_optics_system *system, const airy_optics_program *program,
                               const airy_log *log, unsigned *said);

// The ways in which a system's numbers differ from those of format version 1, as bits.
unsigned airy_optics_sampling_changes(const airy_optics_system *system);

// The first of some changes, as a phrase.
const char *airy_optics_sampling_change_text(unsigned changes);
