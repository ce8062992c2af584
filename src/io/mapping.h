// Input files that are mapped into memory. A read past the end of one that has been cut short, or
// one that fails, raises SIGBUS. Only a program may catch that, so inside a host nothing is mapped.
#pragma once

#include <stdint.h>

// Lets files be mapped. From the first on, SIGBUS calls `on_fault`, which must not return, with the
// path of the file. Call it before any thread starts.
void airy_mapping_allow(void (*on_fault)(const char *path));

// A file's first bytes, for munmap. NULL if they must be read instead, as under ulimit -v.
void *airy_mapping_open(int fd, int64_t bytes);
