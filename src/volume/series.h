// A command's inputs, each with the volumes chosen from it and an output of its own. The first
// output is the one that the driver knows, and is renamed last.
#pragma once

#include "run/command.h"
#include "volume/writer.h"
#include "volume/zarr/ngff.h"

typedef struct {
  const char *voxel, *channels, *times, *tile, *chunk;
  int64_t series, level, levels;
  int zarr;
  bool sparse;
} airy_stack_config;

extern const char *const airy_zarr_versions[];

// Rows of an option table, for a config that starts with an airy_stack_config.
// clang-format off
#define AIRY_STACK_OPTIONS                                                                         \
  {"voxel", AIRY_OPT_TEXT, offsetof(airy_stack_config, voxel), .value = "ZxYxX",                   \
   .help = "the voxel's size in um [the file's]"},                                                 \
  {"channel", AIRY_OPT_TEXT, offsetof(airy_stack_config, channels), .value = "LIST",               \
   .help = "from 0, as 0,2-3 [all]"},                                                              \
  {"time", AIRY_OPT_TEXT, offsetof(airy_stack_config, times), .value = "LIST",                     \
   .help = "time points, from 0 [all]"},                                                           \
  {"series", AIRY_OPT_INTEGER, offsetof(airy_stack_config, series), .value = "N", .max = 1e9,      \
   .help = "which image or stage position of a TIFF or OME-Zarr, from 0"},                         \
  {"level", AIRY_OPT_INTEGER, offsetof(airy_stack_config, level), .preset = "0", .value = "N",     \
   .max = 1e9, .help = "which resolution of an OME-Zarr input; 0 is the full one"},                \
  {"sparse", AIRY_OPT_FLAG, offsetof(airy_stack_config, sparse), .role = AIRY_OPT_LIMIT,           \
   .help = "take HDF5 chunks that were never written as zeros"},                                   \
  {"zarr", AIRY_OPT_CHOICE, offsetof(airy_stack_config, zarr), .preset = "0.5",                    \
   .choices = airy_zarr_versions, .help = "the version of an OME-Zarr output"},                    \
  {"chunk", AIRY_OPT_TEXT, offsetof(airy_stack_config, chunk), .preset = "32x128x128",             \
   .value = "ZxYxX", .help = "the size of its chunks"},                                            \
  {"levels", AIRY_OPT_INTEGER, offsetof(airy_stack_config, levels), .value = "N", .min = 1,        \
   .max = 1e9, .help = "its resolutions, with the full one [until y and x are at most 512]"},      \
  {"tile", AIRY_OPT_TEXT, offsetof(airy_stack_config, tile), .value = "ZxYxX",                     \
   .help = "the size of the tiles' cores [chosen to fit]"}
// clang-format on

typedef struct {
  airy_stack input, output; // the second has the partial file's path, and the caller's form
  const char *name;         // the input, as it was typed
  const char *final_path;
  int64_t *times, *channels; // the input's, for each of the output's; NULL for all

  // An OME-Zarr output is exported from the partial file, once that is whole.
  airy_target *store;
  airy_ngff_pyramid pyramid;
} airy_stack_pair;

// Starts zeroed.
typedef struct {
  airy_pool pool;
  int64_t count;
  airy_stack_pair *at;
  int64_t tile[3]; // zeros unless the user chose one
  airy_ngff_options zarr;
  airy_targets *targets;
} airy_stack_series;

// The path with {name} replaced by that of an input. Several inputs need it.
int airy_series_name(const char *pattern, const char *input, bool several, airy_pool *pool,
                     const char **path, airy_err *err);

// For airy_command.name_output.
int airy_series_first_output(const char *const *words, airy_pool *pool, const char **output,
                             airy_err *err);

// The request's config starts with an airy_stack_config. Each output becomes a target, whose item
// is the number of its pair.
int airy_series_read(airy_stack_series *series, const airy_request *request, airy_inputs *inputs,
                     airy_err *err);

// An option's ZxYxX in whole voxels, from `least` up.
int airy_sides_read(const char *option, const char *text, int least, int64_t *sides, airy_err *err);

// For a job without files: the series of one stack in memory, which has yet to be set.
int airy_series_hold(airy_stack_series *series, const airy_image_layout *layout, airy_err *err);

// The same for a benchmark, with room for one volume, which stands for them all.
int airy_series_make_bench(airy_stack_series *series, const airy_image_layout *layout,
                           airy_err *err);

// Adds the counts, sizes and type of the outputs.
void airy_series_describe(const airy_stack_series *series, airy_facts *facts);

// Gives the output its form, and the input's time interval.
void airy_pair_set_form(airy_stack_pair *pair, const airy_form *form);

// Once the outputs have their forms. Plans their levels, and warns of what they will lack.
int airy_series_settle(airy_stack_series *series, airy_inputs *inputs, const airy_log *log,
                       airy_err *err);

// The input's volume that becomes this one of the output.
int64_t airy_pair_source(const airy_stack_pair *pair, int64_t volume);

// Where a box of the output is computed: in the caller's array if there is one, else in `room`.
airy_view airy_pair_result(const airy_stack_pair *pair, int64_t volume, airy_box box, void *room);

// These follow airy_format.
int airy_series_create(const airy_stack_series *series, const airy_stamp *stamp, airy_err *err);
// Also readies the writer. `token` is that of the run's claims on the files.
int airy_series_open(airy_stack_series *series, const airy_comm *comm, uint64_t token,
                     airy_stack_writer *writer, airy_err *err);
int airy_series_read_stamp(const airy_stack_series *series, const airy_target *target,
                           const char *path, airy_pool *pool, airy_stamp *stamp, airy_err *err);
int airy_series_export(const airy_stack_series *series, const airy_ctx *ctx,
                       const airy_stamp *stamp, airy_err *err);
int airy_series_locate_headers(const airy_stack_series *series, airy_audit *audit, airy_err *err);
