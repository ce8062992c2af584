// What every output with a header records of the run that made it.
#pragma once

#include <string.h>

#include "io/hdf5/h5.h"

typedef struct {
  char text[17]; // hexadecimal
} airy_fingerprint;

// Of a stamp that is read back, only the command, the settings and the fingerprint are known.
typedef struct {
  const char *command;  // as a shell would take it
  const char *settings; // those that change the result, as KEY=VALUE words
  const char *inputs;   // their paths, a line each
  airy_fingerprint fingerprint;
  const char *verb, *options; // the command without its inputs: "airy NAME", and the rest
} airy_stamp;

// Stands for what was cut from the middle of a long text.
#define AIRY_STAMP_GAP " ... "

// The stamp of a file that is made from one input among many, whose command names only that one.
int airy_stamp_for_input(const airy_stamp *stamp, const char *input, airy_pool *pool,
                         airy_stamp *own, airy_err *err);

// The words, each after a blank and quoted for a POSIX shell. NULL if memory is short.
const char *airy_stamp_quote(const char *const *words, airy_pool *pool);

// As attributes of the root.
int airy_stamp_write_h5(hid_t file, const airy_stamp *stamp, airy_err *err);

// AIRY_EINPUT if the file is damaged.
int airy_stamp_read_h5(const char *path, airy_pool *pool, airy_stamp *stamp, airy_err *err);

static inline airy_fingerprint airy_fingerprint_from(const char *text) {
  airy_fingerprint fingerprint = {""};
  memcpy(fingerprint.text, text, strnlen(text, sizeof fingerprint.text - 1));
  return fingerprint;
}
