// What a dataset's stored values are: their type, and whether they were all written.
#pragma once

#include "io/hdf5/handles.h"

typedef struct {
  airy_element element;
  // The type has padding bits, an odd size or an odd float format. Its bytes mean nothing to us, so
  // HDF5 must convert them to `element`, which is then in this machine's byte order.
  bool converted;
} airy_h5_number;

// False unless the dataset holds integers, booleans or floats of up to 64 bits.
bool airy_h5_number_of(hid_t dataset, airy_h5_number *number);

// The type in this machine's byte order, for any element but a float of 2 bytes. Do not close it.
hid_t airy_h5_native_type(airy_element element);

// True if some of it was never written, and the file gives no fill value of its own for that. HDF5
// reads such parts as zeros, or leaves the buffer as it was.
bool airy_h5_has_gaps(hid_t dataset);
