// Bitshuffle-LZ4 and LZ4 for HDF5's own reads, so that no plugin is needed.
#pragma once

#include <hdf5.h>

enum { AIRY_H5_LZ4 = 32004, AIRY_H5_BITSHUFFLE = 32008 };

// Registers those of the two that HDF5 lacks. Ours cannot write, so inside a host they must not
// replace its own.
void airy_h5_register_filters(void);

// The same for only those that a dataset needs.
void airy_h5_register_missing_filters(hid_t dataset);

// The values' size, from the settings of a bitshuffle filter; 0 unless it compresses by LZ4.
int airy_h5_bitshuffle_bytes(size_t count, const unsigned *settings);
