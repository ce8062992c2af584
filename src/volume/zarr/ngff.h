// OME-Zarr: a stack at several resolutions, in Zarr arrays with the metadata of OME-NGFF.
#pragma once

#include "io/stamp.h"
#include "io/zarr/zarr.h"
#include "run/context.h"
#include "run/files/targets.h"
#include "volume/stack.h"

// Opens the chosen level of the image in a folder, and sets the stack's axes and calibration.
int airy_ngff_open(const char *folder, airy_stack_choice choice, airy_pool *pool, airy_stack *stack,
                   airy_stored_array *array, airy_err *err);

// Lists the metadata of such a stack, and the files of its level.
int airy_ngff_add_inputs(const airy_stack *stack, airy_inputs *inputs, airy_err *err);

typedef struct {
  int version;      // of Zarr
  int64_t chunk[3]; // the longest sides
  int64_t levels;   // 0 goes on until planes are small
} airy_ngff_options;

typedef struct {
  airy_form form;
  int64_t factor[3]; // the last level's voxels along each side of one of its own
  airy_zarr zarr;
  airy_stored_array array; // TCZYX
} airy_ngff_level;

// The levels that a stack is written as, the largest first.
typedef struct {
  const airy_stack *stack;
  const char *folder;
  airy_ngff_level *levels;
  int count;
} airy_ngff_pyramid;

// Borrows the stack and the folder. The rest lives in the pool.
int airy_ngff_plan(const airy_stack *stack, const airy_ngff_options *options, const char *folder,
                   airy_pool *pool, airy_ngff_pyramid *pyramid, airy_err *err);

// Until this is done, the folder is no store.
int airy_ngff_describe(const airy_ngff_pyramid *pyramid, const airy_stamp *stamp, airy_err *err);

// AIRY_EINPUT if the store has none.
int airy_ngff_read_stamp(const char *folder, airy_pool *pool, airy_stamp *stamp, airy_err *err);

// Collective. Writes the pyramid of a stack in a finished file into a target's partial folder, and
// publishes that. Files that an earlier run wrote from the same file are kept.
int airy_ngff_export(const airy_ngff_pyramid *pyramid, const airy_stamp *stamp, const airy_ctx *ctx,
                     airy_targets *targets, airy_target *store, airy_err *err);

// Collective. The files of one level, which are first written in the folder `drafts`. Adds this
// rank's to targets->published.
int airy_ngff_write_level(const airy_ngff_pyramid *pyramid, int level, const char *drafts,
                          const airy_ctx *ctx, airy_targets *targets, airy_err *err);
