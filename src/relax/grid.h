// The grid as users describe it.
#pragma once

#include "core/pool.h"
#include "core/text.h"

extern const char *const airy_relax_edge_names[], *const airy_relax_physics_names[];
extern const char *const airy_relax_method_names[], *const airy_relax_coordinates_names[];

// "x", "y" and "z", and then "x-", "x+" and so on.
extern const char *const airy_relax_side_names[];
enum { AIRY_RELAX_SIDE_NAMES = 9 };

// The edges that the user has named.
typedef struct {
  bool edge[3][2];
} airy_relax_stated;

// Sets the named sides, of which one end overrides its axis. -1 leaves a side as it is.
int airy_relax_set_edges(airy_relax_grid *grid, const int edges[AIRY_RELAX_SIDE_NAMES],
                         airy_relax_stated *stated, airy_err *err);

// From "x=periodic,y+=neumann" or "neumann", and from "0.1" or "0.1,0.2".
int airy_relax_parse_edges(airy_relax_grid *grid, const char *text, airy_relax_stated *stated,
                           airy_err *err);
int airy_relax_parse_spacing(airy_relax_grid *grid, const char *text, airy_err *err);

int airy_relax_check_grid(const airy_relax_grid *grid, airy_err *err);

airy_phrase airy_relax_show_edges(const airy_relax_grid *grid);
airy_phrase airy_relax_show_size(const airy_relax_grid *grid); // "101 x 71"
