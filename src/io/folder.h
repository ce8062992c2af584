// Folders that count as one result, with all that is in them.
#pragma once

#include "core/error.h"

bool airy_folder_exists(const char *path);

// Whether it has a file of one of these names, which end with NULL.
bool airy_folder_has_any(const char *folder, const char *const *names);

// Whether `path`, which need not exist, lies anywhere within the folder.
bool airy_folder_holds(const char *folder, const char *path);

typedef int airy_file_visitor(void *self, const char *path, airy_err *err);

// Visits the files down to `depth` folders below it, through links, in the order of their names.
int airy_folder_walk(const char *folder, int depth, airy_file_visitor *visit, void *self,
                     airy_err *err);

// Makes the folders that lead to a file.
int airy_folder_make_way(const char *path, airy_err *err);

// Makes the names in it, and in all folders below, last through a power cut.
void airy_folder_sync(const char *folder);

// With all that is in it. Links are not followed. A folder that is not there is no error.
int airy_folder_remove(const char *folder, airy_err *err);

// As airy_draft_rename. The folder that it replaces is removed.
int airy_folder_rename(const char *draft, const char *path, bool may_replace, airy_err *err);
