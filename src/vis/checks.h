// Whether a model's sky, beams and array suit each other.
#pragma once

#include "vis/model.h"

// Of a model that has its beams: refuses a sky that its sum would get wrong, and warns of what is
// doubtful.
int airy_vis_check_model(const airy_vis_model *model, int64_t catalogs, const airy_catalog *catalog,
                         const airy_vis_kept_sources *kept, const airy_log *log, airy_err *err);

// Warns if no source is above the horizon at any of the times.
void airy_vis_warn_of_empty_sky(const airy_vis_model *model, const double *utc_jd, int64_t times,
                                const airy_log *log);

// Warns if an antenna sees a source beyond the edge of the screen, at a sample of the times.
void airy_vis_warn_of_small_screen(const airy_vis_model *model, const double *utc_jd, int64_t times,
                                   const airy_log *log);
