// One rank's tile of a grid, on every level, and what is to be solved on it.
#pragma once

#include "core/base.h"
#include "core/buffer.h"
#include "gpu/kernels/prelude.h"
#include "gpu/kernels/relax/shared.h"
#include "num/exact_sum.h"
#include "relax/grid.h"
#include "run/work.h"

enum { AIRY_RELAX_MOST_LEVELS = 3 * 30 + 2, AIRY_RELAX_MOST_ELECTRODES = UINT16_MAX };

// Rows are padded past their end, to whole vectors of each half, with nodes that are not free.
enum { AIRY_RELAX_LANES = 16, AIRY_RELAX_ROW_STEP = 2 * AIRY_RELAX_LANES };

// What a GPU holds copies of.
typedef enum {
  AIRY_RELAX_FLOATS,
  AIRY_RELAX_POTENTIAL,
  AIRY_RELAX_NEXT_POTENTIAL,
  AIRY_RELAX_RESISTIVITY,
  AIRY_RELAX_SOURCE,
  AIRY_RELAX_FREE,
  AIRY_RELAX_CUT_ROWS,
  AIRY_RELAX_CUT_NODES,
  AIRY_RELAX_WALLS,
  AIRY_RELAX_TERMS,
  AIRY_RELAX_INVERSE,
  AIRY_RELAX_BUFFERS
} airy_relax_buffer;

enum {
  AIRY_RELAX_STAGE_SET_UP = AIRY_STAGE_OWN,
  AIRY_RELAX_STAGE_RESIDUAL,
  AIRY_RELAX_STAGE_CYCLE,
  AIRY_RELAX_STAGE_STEP,
  AIRY_RELAX_STAGE_SWEEPS,
  AIRY_RELAX_STAGE_CAPACITANCE
};

// Stretches of an array, of one length. Their starts follow each other in job->run_starts.
typedef struct {
  int64_t first, count;
  int64_t length; // in elements, as the starts are
} airy_relax_runs;

// What an exchange of ghosts is for.
typedef enum {
  AIRY_RELAX_HALO_NODES,    // all, of an array in the order of x
  AIRY_RELAX_HALO_TERMS,    // all, of a level's links, leaks or weights
  AIRY_RELAX_HALO_RESIDUAL, // for both ways of a visit
  AIRY_RELAX_HALO_SMOOTHED, // the way down's result, for the way up
  AIRY_RELAX_HALO_REVISIT,  // the way up's result, for the next visit
  AIRY_RELAX_HALO_RESULT,   // or for the finer level, or for conjugate gradients
  AIRY_RELAX_HALO_KINDS
} airy_relax_halo_kind;

typedef struct {
  int rank;
  bool sends;
  int64_t runs;
} airy_relax_message;

// Along one axis. Its messages follow each other in job->messages, with those that it sends first.
typedef struct {
  airy_relax_runs sent, taken;
  int64_t first_message;
  int messages;
} airy_relax_halo;

typedef struct {
  double low, high; // both 0 if there is no node
} airy_relax_range;

// How jacobi and sor run. A pass has up to `stages` sweeps, or half-sweeps of the colours in turn.
typedef struct {
  int stages, colours;
  double omega;
  bool plain; // all links are equal, and there is no source
  airy_precision precision;
} airy_relax_sweeping;

// A stretch of one link between two conductors, as one of them sees it. Each gap is listed twice.
typedef struct {
  int64_t at; // the link's node on this conductor's side
  double g;
  float share;         // of the link's length
  uint16_t own, other; // electrodes, from 1, or 0 for a Dirichlet edge
  int side;            // of that node
} airy_relax_gap;

// Where surfaces lie between nodes. See surfaces/cuts.h.
typedef struct {
  bool any_nodes, any_gaps; // on any rank
  int64_t count, gap_count;
  int64_t *rows;              // each stored row's start in `nodes`, and their end; NULL if no nodes
  airy_relax_cut_node *nodes; // in the tile and its ghosts
  airy_relax_gap *gaps;       // of the tile's nodes, in their order
} airy_relax_cuts;

typedef enum {
  AIRY_RELAX_COARSE_TERMS, // constants, for the second level's links and leaks
  AIRY_RELAX_DOWN_TERMS,   // after the restriction
  AIRY_RELAX_UP_TERMS,     // before the prolongation
  AIRY_RELAX_TERM_LISTS
} airy_relax_term_list;

// See multigrid/regroup.h.
typedef struct {
  bool any;                                 // node has moved, on any rank
  int64_t start[AIRY_RELAX_TERM_LISTS + 1]; // of each list, and their end
  airy_relax_term *terms;
} airy_relax_regrouping;

typedef struct airy_relax_kernels airy_relax_kernels;

// Starts zeroed.
typedef struct {
  airy_pool pool;
  const airy_comm *comm;
  int threads;
  airy_cpu_level cpu_level;

  airy_relax_grid grid;
  airy_relax_goal goal;
  bool estimates; // the error is wanted, and so the coarse levels are
  int64_t electrodes;
  bool charges;            // are wanted of the first unit
  bool bases, capacitance; // units after the first
  bool keeps_bases;        // in the scratch file
  const char *scratch;

  int parts[3], part[3];     // the ranks along each axis, and this one's place
  int levels, shared_levels; // all ranks hold the whole of those after the shared ones
  airy_relax_level level[AIRY_RELAX_MOST_LEVELS];
  airy_relax_halo halo[AIRY_RELAX_MOST_LEVELS][AIRY_RELAX_HALO_KINDS][2]; // along y and z
  airy_relax_runs gathered; // an array of the first level that all ranks hold
  airy_relax_runs charged; // the potential that charges depend on; of no length if it is not listed
  airy_buffer run_starts, messages;
  airy_transfer *transfers;
  char *packed;
  int64_t packed_bytes; // of the longest packed copy
  int64_t float_count;
  airy_relax_sweeping sweeping;

  // Laid out as the finest level. `electrode`, `resistivity` and `source` may be NULL.
  double *potential, *next_potential; // less `offset`
  uint8_t *free;
  uint16_t *electrode; // from 1
  double *resistivity; // 1 / k, or 0 at fixed nodes
  double *source;
  airy_pool resistivity_pool; // which goes if k proves uniform
  int64_t loaded_bytes;
  int64_t spare_bytes; // that the plan leaves for the cuts
  airy_relax_cuts cuts;
  airy_relax_regrouping regrouping;
  // [electrode], from 1. The first stands for a Dirichlet edge.
  double *given_walls, *walls; // the input's potentials; the latest unit's, less `offset`
  double *wall_sources;        // what each takes of the source beside it, in C or W
  float *floats;
  // Where k varies, for each row of the finest level: the factor on its cells' links if k is one
  // number on and around it, else 0. Most rows of a scene are so, and cost no more than uniform
  // ones.
  double *even_rows;
  double *inverse; // of the coarsest level's matrix

  bool any_fixed;
  bool matches_leaks;               // see multigrid/leaks.h
  double least_k, most_k, contrast; // the last is their ratio
  double most_result;               // that the output's precision holds
  double link_unit;                 // in F or W/K
  double most_source;

  airy_worker worker; // the rank's, for its stream and timers
  const airy_relax_kernels *kernels;
  void *device; // the kernels' own
  int tail;     // the level from which they run the rest of a cycle
  int rc;       // a device's first failure, after which a rank sends its messages and no more
  airy_err err;

  double solving_s;
  int64_t basis_iterations;
  airy_relax_result result; // of the first unit; -1 iterations until it is solved

  // The latest unit's.
  bool sourced;
  double offset;
  int64_t resumed_from;
  double *maxwell; // [electrode][electrode]
} airy_relax_job;

extern const airy_work airy_relax_work;

// Collective. Takes the grid, the goal and the electrodes, once they are set, and makes this rank's
// tile. AIRY_EINPUT if the job will not fit.
int airy_relax_job_init(airy_relax_job *job, const airy_ctx *ctx, bool has_coefficient,
                        bool has_source, airy_err *err);
void airy_relax_job_clear(airy_relax_job *job);

// Once the tile is loaded, the plan counts it as input.
void airy_relax_job_count_loaded(airy_relax_job *job);

// Charges the work since the last lap to a stage. A failure goes to job->rc.
void airy_relax_lap(airy_relax_job *job, int stage);

// Collective. Returns job->rc and job->err of a rank whose device has failed, if any has.
int airy_relax_device_failure(airy_relax_job *job, airy_err *err);

void *airy_relax_host(const airy_relax_job *job, airy_relax_buffer buffer);
int64_t airy_relax_bytes(const airy_relax_job *job, airy_relax_buffer buffer);

// True if k is uniform, cells are cubes or squares, and no surface lies between nodes.
bool airy_relax_has_equal_links(const airy_relax_job *job);

// The finest level's rows, for a file of the whole grid.
airy_rows airy_relax_rows(const airy_relax_job *job);

// True for the level that each rank restricts a part of, and all hold the whole of.
static inline bool airy_relax_gathers(const airy_relax_job *job, int level) {
  return level == job->shared_levels && airy_comm_size(job->comm) > 1;
}

static inline int64_t airy_relax_nodes(const airy_relax_level *level) {
  return airy_times(level->axis[AIRY_RELAX_X].nodes * level->axis[AIRY_RELAX_Y].nodes,
                    level->axis[AIRY_RELAX_Z].nodes);
}

static inline int64_t airy_relax_pitch(const airy_relax_level *level) {
  return level->axis[AIRY_RELAX_Y].stride;
}

// Those of the ghosts too.
static inline int64_t airy_relax_stored_rows(const airy_relax_level *level) {
  return level->size / airy_relax_pitch(level);
}

// A user's axis as one of ours.
static inline int airy_relax_axis(int dimensions, int axis) {
  return dimensions == 2 && axis == 1 ? AIRY_RELAX_Z : axis;
}
