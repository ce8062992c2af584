#include "airy.h"

const char *airy_version(void) { return AIRY_VERSION; }
