// The layout of the HDF5 files: NeXus with a row of results for each row of the job, or with
// `of_parts`, the sums of each unit. Both have each frame's fault.
#pragma once

#include "integrate/command/reduction.h"
#include "integrate/units.h"

int airy_integrate_nexus_create(const airy_integrate_reduction *reduction, bool of_parts,
                                const char *path, const airy_stamp *stamp, airy_err *err);

// Collective. The caller sets file->of_parts, and closes it even after a failure.
int airy_integrate_nexus_open(const airy_integrate_reduction *reduction, const airy_comm *comm,
                              const char *path, airy_integrate_open_file *file, airy_err *err);
int airy_integrate_nexus_close(const airy_integrate_reduction *reduction,
                               airy_integrate_open_file *file, int rc, airy_err *err);

// `unit` matters only for a part.
int airy_integrate_nexus_write(const airy_integrate_reduction *reduction,
                               const airy_integrate_open_file *file, int64_t unit,
                               const airy_integrate_share *share, airy_err *err);

// As airy_format.locate, for the partial file.
int airy_integrate_nexus_locate(const airy_integrate_reduction *reduction, const char *path,
                                int64_t unit, airy_audit *audit, airy_err *err);

// Fills the arrays of whole rows that the share has. Parts are added up, and need all of them.
int airy_integrate_nexus_read(const airy_integrate_reduction *reduction, hid_t file, bool of_parts,
                              const airy_integrate_share *share, airy_err *err);

// The frame that has this place among the faults.
const airy_frame *airy_integrate_frame_at(const airy_integrate_job *job, int64_t place);
