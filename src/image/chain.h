// A chain of ops, from the command line's words or a pipeline file.
#pragma once

#include "image/op.h"

typedef struct {
  int count;
  airy_image_entry at[AIRY_IMAGE_MOST_STEPS];
} airy_image_entries;

// NAME:key=value,key=value
int airy_image_entries_add(airy_image_entries *entries, const char *text, airy_pool *pool,
                           airy_err *err);
int airy_image_entries_read(airy_image_entries *entries, const char *path, airy_pool *pool,
                            airy_err *err);

// Makes the steps of one input, and opens the files that they name. `inputs` may be NULL.
int airy_image_entries_bind(const airy_image_entries *entries, const airy_stack_pair *pair,
                            bool several, airy_precision precision, airy_inputs *inputs,
                            airy_pool *pool, airy_image_step **steps, int *count, airy_err *err);
