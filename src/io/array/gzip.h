// Gzipped files.
#pragma once

#include "core/error.h"

// Deflate shrinks data about a thousand times at best, and LZ4 less.
enum { AIRY_DEFLATE_MOST_RATIO = 1100 };

// The length that an open file's trailer gives its contents, or -1 if it is not gzipped. It is
// wrong from 4 GiB on, for several files joined, and for a truncated one.
int64_t airy_gzip_claimed_bytes(int fd, int64_t file_bytes);

// Makes a file with no name of the contents, or of about `most` bytes of them. It is in memory up
// to `room` bytes, and otherwise in $TMPDIR or /var/tmp. *whole comes back false if the contents
// end early or fail their checksum. The descriptor is -1 if it could not be made.
int airy_gzip_open(const char *path, int64_t most, int64_t room, int *fd, int64_t *bytes,
                   bool *whole, airy_err *err);
