// Which job this is: the stamp that its outputs get, and whether a stamp or a state that was found
// is this job's.
//
// A fingerprint is the CRC-32 of the settings followed by that of the inputs. It leaves out options
// at their defaults, so that adding an option does not orphan stopped runs.
#pragma once

#include "core/options.h"
#include "io/stamp.h"
#include "run/context.h"
#include "run/files/inputs.h"

// A job as it was asked for.
typedef struct {
  const char *command;
  const char *const *arguments; // after the command's name; ends with NULL
  const char *const *words;     // those of them that are inputs, in order; ends with NULL
  const airy_opt *options;
  const void *config;
  size_t config_bytes;
  bool any_device; // the device is left to airy
} airy_order;

enum { AIRY_DEVICE_KINDS = AIRY_BACK_ENDS + 1 };

// The same on all ranks, but for what needs the list of inputs, which is rank 0's.
typedef struct {
  airy_stamp stamp;
  const airy_inputs *inputs;
  airy_inputs_crc of_inputs;
  uint32_t of_settings[AIRY_DEVICE_KINDS]; // as they would be on each kind of device
  uint32_t but_for_goals;                  // of the settings that a saved iteration must match
  int device;
  bool any_device;
} airy_identity;

// Collective. Takes the inputs' half of the fingerprint.
int airy_identity_start(airy_identity *identity, const airy_comm *comm, airy_inputs *inputs,
                        airy_pool *pool, airy_err *err);

// Takes the settings' half, for the context's device, and fills in the stamp. May be called again.
int airy_identity_settle(airy_identity *identity, const airy_ctx *ctx, const airy_order *order,
                         airy_pool *pool, airy_err *err);

// What a checkpoint's fingerprint is, and what it may be if it is of format version 1.
void airy_identity_of_checkpoint(const airy_identity *identity, airy_fingerprint both[2]);

// What is known of the job that left a file. All but the fingerprint may be NULL or empty.
typedef struct {
  airy_fingerprint fingerprint;
  const char *command, *settings;
  const uint32_t *digests; // of its inputs
  int64_t inputs;
  bool finished; // so the device does not matter, unless one was asked for
} airy_trace;

// True if that was this job. If not, *difference says what differs.
bool airy_identity_matches(const airy_identity *identity, const airy_trace *trace,
                           airy_phrase *difference);

// The same, whatever its settings were.
bool airy_identity_has_inputs(const airy_identity *identity, const airy_trace *trace,
                              airy_phrase *difference);

// The kind of device that a job with these inputs ran on, or NULL.
const char *airy_identity_device_of(const airy_identity *identity, const airy_trace *trace);
