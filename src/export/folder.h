// A Measurement Set is a folder, which is written as NAME.partial and renamed once it is whole.
#pragma once

#include "core/pool.h"

typedef struct {
  const char *path, *partial;
  bool overwrite;
  int lock; // of the partial folder, once it is this run's; else -1
} airy_export_folder;

// Refuses a name that is taken, unless that may be replaced. Changes no file.
int airy_export_folder_check(airy_export_folder *folder, const char *name, const char *input,
                             bool overwrite, airy_pool *pool, airy_err *err);

// Leaves the partial folder empty, and locked against other runs.
int airy_export_folder_begin(airy_export_folder *folder, airy_err *err);

int airy_export_folder_publish(airy_export_folder *folder, airy_err *err);

// Removes a partial folder that this run began.
void airy_export_folder_discard(airy_export_folder *folder);
