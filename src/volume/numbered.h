// A stack in numbered files, which a name such as scan/c{c}_z{z}.tif stands for.
#pragma once

#include "volume/stack.h"

// The first of {t}, {c} and {z} in a name, or NULL.
const char *airy_numbered_find_marker(const char *name);

// Opens each file, and gives the stack its `files`.
int airy_numbered_open(const char *pattern, airy_stack_choice choice, airy_pool *pool,
                       airy_stack *stack, airy_err *err);
