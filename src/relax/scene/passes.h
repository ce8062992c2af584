// The passes that turn a scene into a tile's equations, in their order. All are collective, and
// agree on failure.
#pragma once

#include "core/log.h"
#include "relax/scene/geometry.h"

// Refuses an entry that this grid cannot show.
int airy_relax_check_entries(const airy_relax_geometry *geometry, const airy_relax_job *job,
                             airy_err *err);

// Gives each node the potential, the electrode, k and q at its own place.
int airy_relax_paint(const airy_relax_geometry *geometry, airy_relax_job *job, airy_err *err);

// Refuses walls at 0 K that nobody asked for.
int airy_relax_check_heat_edges(const airy_relax_scene *scene, const airy_relax_job *job,
                                const char *name, airy_err *err);

// Once the links are settled: lists those that a surface cuts, and warns of a short circuit.
int airy_relax_find_cuts(const airy_relax_geometry *geometry, airy_relax_job *job,
                         const airy_log *log, airy_err *err);

// Shares the source of each cell that a surface passes between its node and the electrodes. *moved
// tells whether that changed anything.
int airy_relax_share_sources(const airy_relax_geometry *geometry, airy_relax_job *job, bool *moved,
                             airy_err *err);
