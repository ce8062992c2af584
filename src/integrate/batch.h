// What a worker does with a unit: it passes each detector's frames to the device, a batch at a
// time.
#pragma once

#include "integrate/units.h"

// Of a batch's list of frames, with room for those that must be fetched.
int64_t airy_integrate_input_bytes(const airy_integrate_job *job);

// Fills that. The caller holds the lock of HDF5.
int airy_integrate_load(const airy_integrate_job *job, int64_t first, int64_t count, void *input,
                        airy_err *err);

// What a worker holds besides the devices' scratch.
int64_t airy_integrate_worker_bytes(const airy_integrate_job *job);

int airy_integrate_equip(const airy_integrate_job *job, airy_worker *worker, airy_err *err);

// A job that adds frames has no input, as its unit may have more frames than memory holds. Its
// worker loads each batch itself.
int airy_integrate_run(const airy_integrate_job *job, airy_worker *worker,
                       const airy_integrate_share *share, const void *input, airy_err *err);
