// An array on the whole grid, in a file or in the caller's memory, from which ranks take their
// tiles.
#pragma once

#include "io/array/array.h"
#include "io/simion.h"
#include "io/text/text_grid.h"
#include "relax/layout.h"

typedef enum {
  AIRY_RELAX_IN_NOTHING,
  AIRY_RELAX_IN_ARRAY,
  AIRY_RELAX_IN_TEXT
} airy_relax_array_home;

// Close it even after a failure.
typedef struct {
  // Given by the caller. The other fields start zeroed.
  const airy_array *given; // by the library's caller, in place of a file; may be NULL
  bool sparse;             // parts that were never written count as zeros

  airy_relax_array_home home;
  airy_err name; // for messages
  int dimensions;
  int64_t nodes[3]; // along the user's x, y and z
  int64_t grain[3]; // a box along our axes that is best read whole; zeros for rows

  airy_pool pool;
  airy_stored_array stored;
  airy_array_reader reader;
  airy_simion simion; // with no header bytes, for other formats
  airy_text_grid text;
} airy_relax_array;

// Tables and SIMION's arrays are known by their extensions, and other files by their content.
// `dataset` is for an HDF5 file whose name gives none.
int airy_relax_array_open(const char *path, const char *dataset, airy_lockstep *step,
                          airy_relax_array *array, airy_err *err);
void airy_relax_array_close(airy_relax_array *array);

airy_relax_array airy_relax_array_of(const airy_relax_grid *grid, const char *name,
                                     const void *memory, airy_element type);

// A box along our axes, packed. A text's boxes are whole rows, in rising order.
int airy_relax_array_read(airy_relax_array *array, const airy_relax_box *box, double *values,
                          airy_err *err);

// What an array holds, and so where it goes and what it may hold.
typedef enum {
  AIRY_RELAX_LOAD_POTENTIAL,
  AIRY_RELAX_LOAD_FIXED,
  AIRY_RELAX_LOAD_COEFFICIENT,
  AIRY_RELAX_LOAD_SOURCE
} airy_relax_array_role;

// Collective, and agrees on failure. `has_nan`, which may be NULL, is for the whole array.
int airy_relax_load(airy_relax_job *job, airy_relax_array *array, airy_relax_array_role role,
                    bool *has_nan, airy_err *err);
