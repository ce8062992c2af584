// A chain on a series of stacks, as work for the driver.
#pragma once

#include "image/chain.h"
#include "image/chain_plan.h"
#include "run/files/audit.h"
#include "run/work.h"

// What a unit is. The numbers are in state files.
typedef enum {
  AIRY_IMAGE_BY_TILES,   // a tile, as each chain plan has one phase
  AIRY_IMAGE_BY_VOLUMES, // a volume, which one worker takes through all its phases
  AIRY_IMAGE_BY_SWEEPS   // a volume for all ranks, or one for each, with a phase's tiles on their
                         // workers
} airy_image_split;

// Some of the rows that a volume gives a table. A volume's pieces come in order.
typedef struct {
  int table;
  int64_t volume, count;
  const airy_image_object *objects;
  const airy_image_shape *shapes; // NULL unless the table has all columns
  bool first, last;
} airy_image_table_piece;

// Starts zeroed.
typedef struct {
  airy_pool pool, plan_pool;
  const airy_ctx *ctx;
  airy_stack_series series; // an output with neither a path nor memory is dropped
  airy_image_entries entries;
  airy_image_chain_plan *chain_plans; // one for each input
  int64_t volumes;
  int tables;
  int thresholds; // steps that find a level
  double *levels; // [volume][threshold], as this rank has found them; else minus infinity
  // Called by any thread of one rank.
  int (*keep)(void *job, const airy_image_table_piece *piece, airy_err *err);

  airy_image_split split;
  int64_t group;       // of volumes in a unit of sweeps
  bool spills;         // volumes between phases go to files
  int64_t store_bytes; // or take so much memory
  int64_t list_bytes;  // what is left for the lists of one whole-volume op
  int64_t cache_bytes; // of the inputs' unpacked chunks
  struct airy_chunk_cache *cache;
  airy_image_needs needs;
  airy_checkpoint checkpoint; // zeros in the library
  const char *folder;         // for those files; NULL asks for a temporary one
  char *temporary;
  airy_stack_writer writer;
} airy_image_job;

extern const airy_work airy_image_work;

// Once the series and the entries are there. `inputs` may be NULL.
int airy_image_job_bind(airy_image_job *job, airy_inputs *inputs, airy_err *err);

void airy_image_job_note_level(airy_image_job *job, const airy_image_chain_plan *chain_plan,
                               int64_t volume, const airy_image_step *step, double level);

// Rows that are kept in memory, of one table and volume. Starts zeroed.
typedef struct {
  airy_buffer objects, shapes;
} airy_image_kept_rows;

int airy_image_rows_keep(airy_image_kept_rows *rows, const airy_image_table_piece *piece,
                         airy_err *err);
void airy_image_rows_free(airy_image_kept_rows *rows);

bool airy_image_job_has_all_columns(const airy_image_job *job, int table);

// As airy_sink.write.
int airy_image_job_write(void *self, int64_t unit, void *result, airy_err *err);

// As airy_format's `locate` and `bytes_in_result`.
int airy_image_job_locate(const airy_image_job *job, int64_t unit, airy_audit *audit,
                          airy_err *err);
int64_t airy_image_job_result_bytes(const void *self, int64_t unit);

void airy_image_job_clear(airy_image_job *job);

// In plan.c, for airy_work.
int airy_image_choose(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
int airy_image_adopt(void *self, const airy_ctx *ctx, airy_plan *plan, airy_err *err);
