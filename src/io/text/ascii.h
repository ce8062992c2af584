// Text for formats that allow only ASCII.
#pragma once

#include "core/pool.h"

// Other bytes become \xNN, and so do control characters that are not in `kept`. NULL if memory is
// short.
char *airy_ascii_escape(const char *text, const char *kept, airy_pool *pool);
