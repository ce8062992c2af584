// A job of the program: one with files for its results and tables.
#pragma once

#include "image/job.h"
#include "run/files/output.h"

typedef struct {
  airy_image_job job;
  airy_targets *targets;
  airy_target **tables; // [input][table]
  int journal;          // this rank's file of tables' rows, or -1
  bool has_all_levels;  // the job has those of the other ranks too
} airy_image_task;

// A field of 8 bytes in a table's row. Lists end with {0}.
typedef struct {
  const char *name;
  airy_element_kind kind;
  size_t offset;
} airy_image_column;

extern const airy_image_column airy_image_object_columns[], airy_image_shape_columns[];

extern const airy_format airy_image_format;

// Gives a job that has its entries made-up volumes, and binds it.
int airy_image_make_bench(int64_t volumes, const int64_t *size, airy_image_job *job, airy_err *err);

int airy_image_task_list_tables(airy_image_task *task, airy_targets *targets, airy_err *err);

// Each rank appends the rows of its volumes to a journal. At the end rank 0 puts those of all
// ranks and runs in order, as CSV.
int airy_image_tables_keep(void *task, const airy_image_table_piece *piece, airy_err *err);
int airy_image_tables_export(const airy_image_task *task, airy_err *err);
