// Stacks as ImageJ TIFF, OME-TIFF or HDF5. All three hold plain planes at known offsets, so that
// any rank can write any box.
#pragma once

#include "io/stamp.h"
#include "mpi/shared_file.h"
#include "run/files/audit.h"
#include "volume/stack.h"

// The first list has those of files. The second adds OME-Zarr, which is made from an HDF5 file.
extern const char *const airy_stack_file_extensions[], *const airy_stack_extensions[];

#define AIRY_ZARR_ENDING ".zarr"
bool airy_stack_is_zarr(const char *name);

// Sets the steps between planes for the format that `name` asks for by its extension.
void airy_stack_lay_out(const char *name, airy_stack *stack);

// Only OME-TIFF and OME-Zarr can give some of a voxel's sides and leave others unknown. The other
// formats then give none, unless all the unknown ones are on axes of length 1.
bool airy_stack_keeps_calibration(const char *name, const airy_form *form);

// By one rank: the header, and the file at its full length.
int airy_stack_create(const char *name, const airy_stack *stack, const airy_stamp *stamp,
                      airy_err *err);

// Reads the stamp of a file that we made, and finds where its planes start. AIRY_EINPUT if it has
// no stamp, or is too short for this stack; the stamp is set in the second case too.
int airy_stack_inspect(const airy_stack *stack, const char *path, airy_pool *pool,
                       airy_stamp *stamp, int64_t *offset, airy_err *err);

// Sets the stack's offset from its file.
int airy_stack_find_planes(airy_stack *stack, airy_err *err);

// These give an audit the bytes of a box in packed order, and all that lies around the planes.
int airy_stack_locate(const airy_stack *stack, int64_t volume, airy_box box, airy_audit *audit,
                      airy_err *err);
int airy_stack_locate_header(const airy_stack *stack, airy_audit *audit, airy_err *err);

// Keeps its last file open. For the main thread.
typedef struct {
  // Given by the caller. The other fields start zeroed.
  const airy_comm *comm;
  bool bypasses_cache; // for results, which unlike spills are seldom read back at once
  uint64_t token;      // of the run's claims on those files, or 0

  const char *path;
  airy_shared_file *file;
} airy_stack_writer;

// The view is packed.
int airy_stack_write(airy_stack_writer *writer, const airy_stack *stack, int64_t volume,
                     const airy_view *view, airy_err *err);

// Makes the writes last. Returns `rc` if that is a failure.
int airy_stack_writer_close(airy_stack_writer *writer, int rc, airy_err *err);
