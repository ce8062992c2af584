// A checksum of a stream of bytes whose parts add up: the sum is the same however the stream is
// cut, in whatever order the parts come, and with runs of zeros left out. So ranks can share the
// work. It finds accidents, not forgeries. State files hold its values, so it may never change.
#pragma once

#include <stdint.h>

// Of the bytes that start at `position` in the stream. Parts add modulo 2^64.
uint64_t airy_checksum(int64_t position, const void *data, int64_t bytes);
