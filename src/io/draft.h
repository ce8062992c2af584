// A file that is written under one name, and takes another once it is whole.
#pragma once

#include "core/pool.h"

// Makes `draft` anew and empty. If `model` exists, the draft is never open to more people than that
// file is. `model` and `identity` may be NULL.
int airy_draft_begin(const char *draft, const char *model, uint64_t *identity, airy_err *err);

// A number that tells the file from any that takes its name later. 0 if there is no file.
uint64_t airy_draft_identity(const char *draft);

// Gives the draft the name `path`. A file that it replaces passes on its permissions.
// AIRY_EINPUT if there is such a file, and no leave to replace it.
int airy_draft_rename(const char *draft, const char *path, bool may_replace, airy_err *err);

// Makes the names in the folder of `path` last through a power cut.
int airy_draft_sync_folder(const char *path, airy_err *err);

// Both of these, with leave to replace.
int airy_draft_publish(const char *draft, const char *path, airy_err *err);

// True if both files can be read and have the same bytes.
bool airy_draft_equals(const char *draft, const char *path);

// Where a chain of symbolic links ends, though nothing may be there. `name` itself if it is no
// link.
int airy_draft_follow_links(const char *name, airy_pool *pool, const char **path, airy_err *err);
