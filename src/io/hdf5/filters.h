// The filters that detectors use, so that no plugin is needed: LZ4, bitshuffle with LZ4 or
// Zstandard, and Blosc. And h5py's LZF.
#pragma once

#include "io/array/frame.h"
#include "io/hdf5/handles.h"

// Gives HDF5 those of ours that a dataset needs, unless it has its own or a plugin's. Ours cannot
// write, so they must not replace a host's.
void airy_h5_register_filters(hid_t dataset);

// Refuses a dataset that needs a filter which neither we nor HDF5 have.
int airy_h5_check_filters(hid_t dataset, airy_err *err);

// How a chunk of values of this size is packed: AIRY_STORED_HDF5 unless we can unpack it ourselves.
// `layout` is the dataset's creation list.
airy_storage airy_h5_packing(hid_t layout, int value_bytes);
