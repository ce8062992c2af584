// Plain files and their names.
#pragma once

#include "core/pool.h"

// Checks that `path` is a regular file that we may read. `bytes` may be NULL.
int airy_file_check(const char *path, int64_t *bytes, airy_err *err);

// Checks that so many bytes of a file are one string, and steps over a byte-order mark.
int airy_file_check_text(const char *path, char **text, int64_t bytes, airy_err *err);

// The whole file as a string without its byte-order mark.
int airy_file_read_text(const char *path, int64_t most_bytes, airy_pool *pool, char **text,
                        airy_err *err);

// A file that another one names: as given, or beside `named_in`. Refuses two that differ.
int airy_file_locate(const char *name, const char *named_in, airy_pool *pool, const char **path,
                     airy_err *err);

// Of two files that one name could mean, refuses the choice unless their contents are the same.
int airy_file_check_twins(const char *given, const char *beside, airy_err *err);

// As airy_file_locate, but only beside `named_in`, unless the name is absolute.
int airy_file_beside(const char *name, const char *named_in, airy_pool *pool, const char **path,
                     airy_err *err);

bool airy_file_exists(const char *path); // a dangling link counts
bool airy_file_same(const char *a, const char *b);

// The folder that holds `path`, or NULL if memory is short.
const char *airy_file_folder(const char *path, airy_pool *pool);

// Writes and syncs the file. This and airy_file_create keep the permissions of a begun draft.
int airy_file_save(const char *path, const void *data, int64_t bytes, airy_err *err);

// Claims disk space for the file's whole length, so that a full disk fails now.
int airy_file_reserve(const char *path, airy_err *err);

// Writes a file of `length` reserved bytes, which starts with the header.
int airy_file_create(const char *path, const void *header, int64_t header_bytes, int64_t length,
                     airy_err *err);

// For reading from any thread. The descriptor is -1 on failure.
int airy_file_open(const char *path, int *fd, int64_t *bytes, airy_err *err);
int airy_file_read_at(int fd, const char *path, int64_t offset, int64_t bytes, void *data,
                      airy_err *err);

int airy_file_sync(const char *path, airy_err *err);

// Has the disk start on what was written, so that a later sync is short.
void airy_file_write_back(const char *path);

// Removes the files whose names match the extended shell pattern, and the folder if that empties
// it.
void airy_folder_clear(const char *folder, const char *pattern);
