// The types of the numbers in binary files.
#pragma once

#include "airy.h"

// Puts values into this machine's byte order, in place.
void airy_elements_to_native(airy_element type, void *values, int64_t count);

// From this machine's byte order. `from` may lie at the end of the room of `to`.
void airy_elements_to_doubles(airy_element type, const void *from, int64_t count, double *to);
