// Marc Lehmann's LZF, which h5py carries as a filter.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Returns the length of the result, which is at most 88 times the stream's, or 0 if the stream is
// damaged. With `out` NULL it only measures.
size_t airy_lzf_unpack(const uint8_t *in, size_t bytes, uint8_t *out);
