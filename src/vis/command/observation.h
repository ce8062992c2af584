// A job as the command has it: read from pyuvsim's files, and bound for a UVH5 file.
#pragma once

#include "io/radio/oskar_model.h"
#include "io/radio/uvh5.h"
#include "io/text/yaml_value.h"
#include "run/files/inputs.h"
#include "vis/job.h"

typedef struct {
  airy_vis_job job; // first, so that the driver may take this for one
  airy_uvh5_header header;
  int64_t catalogs;
  airy_catalog *catalog; // without their arrays, unless they are streamed
  airy_uvh5 *file;
  bool filled; // this run has opened the output to write it
  const airy_log *log;
} airy_vis_observation;

// Collective. Fills a zeroed observation. `eop_path` and `like_path` may be NULL.
int airy_vis_observation_read(airy_ctx *ctx, const char *obsparam, const char *eop_path,
                              const char *like_path, airy_inputs *inputs,
                              airy_vis_observation *observation, airy_err *err);

// Closes the files that it streams.
void airy_vis_observation_close(airy_vis_observation *observation);

// What the readers of the obsparam file's sections share.

// An antenna's place is its rank in order of number.
typedef struct {
  double utc_jd, integration_s;
  int32_t place[2];
} airy_vis_listed_row;

// Pairs of antennas' places, sorted.
typedef struct {
  int64_t count;
  int32_t (*pair)[2];
} airy_vis_pairs;

// The pair's index, or -1.
int64_t airy_vis_pairs_find(const airy_vis_pairs *pairs, int32_t one, int32_t two);

enum { AIRY_VIS_NO_BEAM_ID = -1 };

typedef struct {
  airy_vis_observation *observation;
  airy_uvh5_header *header;
  airy_vis_model *model;
  airy_pool *pool; // the job's
  airy_pool scratch;
  const airy_log *log;
  airy_inputs *inputs;
  int64_t *beam_id;   // [antenna], as in the layout; NULL if there is none
  int32_t *by_number; // antennas in order of their numbers
  const char *layout_path, *beam_id_path, *like_path;
  airy_oskar_model folder;  // zeros unless there is an oskar_model
  airy_uvh5_pointing like;  // of --like's file
  bool like_turned_dipoles; // some point north for that file's sake alone
  double band_hz[2];        // before any selection
  int named_products;       // a bit for each that ant_str leaves
  int64_t row_count;
  airy_vis_listed_row *rows; // those that there may be; NULL for all
} airy_vis_obsparam;

// Finds the file that a value names, and lists it as an input. The path lives in the job's pool.
int airy_vis_obsparam_file(airy_vis_obsparam *r, const airy_yaml *node, const char **path,
                           airy_err *err);

// Text for the output's header, which outlives the YAML tree.
int airy_vis_obsparam_name(airy_vis_obsparam *r, const airy_yaml *node, const char **name,
                           airy_err *err);

// The frequencies, times and layout fill in the header, or --like does in their place. With --like,
// `layout` may be NULL.
int airy_vis_obsparam_frequencies(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err);
int airy_vis_obsparam_times(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err);
int airy_vis_obsparam_layout(airy_vis_obsparam *r, const airy_yaml *file, airy_err *err);
int airy_vis_obsparam_like(airy_vis_obsparam *r, const airy_yaml *layout, airy_err *err);

// Fills in by_number. `twins` gets two antennas that share a number, or -1.
int airy_vis_obsparam_number_antennas(airy_vis_obsparam *r, int32_t twins[2], airy_err *err);
int32_t airy_vis_obsparam_place_of(const airy_vis_obsparam *r,
                                   int64_t number); // -1 if there is none
int airy_vis_obsparam_need_antenna(const airy_vis_obsparam *r, const airy_yaml *node,
                                   int64_t number, int32_t *place, airy_err *err);

// airy_vis_obsparam_select applies `select` and `ordering` to the filled header, through the
// readers of the axes, of ant_str and of the rows.
int airy_vis_obsparam_select(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err);
int airy_vis_obsparam_select_axes(airy_vis_obsparam *r, const airy_yaml *select, airy_err *err);
int airy_vis_obsparam_ant_str(airy_vis_obsparam *r, const airy_yaml *node, airy_vis_pairs *pairs,
                              airy_err *err);
int airy_vis_obsparam_rows(airy_vis_obsparam *r, const airy_vis_pairs *pairs, const airy_yaml *root,
                           airy_err *err);

// The sources and the telescope are read once the model has the header's sizes.
int airy_vis_obsparam_sources(airy_vis_obsparam *r, const airy_yaml *sources,
                              airy_vis_sky_cuts *cuts, airy_err *err);
int airy_vis_obsparam_telescope(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err);

// `oskar_model` gives the site and the antennas, unless --like does. Once the model has its element
// as the one beam, airy_vis_obsparam_stations makes the stations of that.
int airy_vis_obsparam_folder(airy_vis_obsparam *r, const airy_yaml *section, airy_err *err);
int airy_vis_obsparam_stations(airy_vis_obsparam *r, airy_err *err);

// The phase centre and the smearing come before the telescope. The centre's altitude, the gains and
// the ionosphere come after it.
int airy_vis_obsparam_field(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err);
int airy_vis_obsparam_check_centre(const airy_vis_obsparam *r, const airy_yaml *root,
                                   airy_err *err);
int airy_vis_obsparam_effects(airy_vis_obsparam *r, const airy_yaml *root, airy_err *err);

// Adds to the fingerprint what the job's files do not show, once the model is whole. `kept` is
// [catalogue].
void airy_vis_obsparam_note_changes(const airy_vis_obsparam *r, const char *eop_path,
                                    const airy_vis_kept_sources *kept);

// What a telescope file says of one beam.
typedef struct {
  airy_vis_beam beam;
  const airy_vis_analytic_type *analytic; // NULL for a file
  const airy_yaml *file;                  // NULL for an analytic beam
  const airy_yaml *range;                 // its freq_range
  int lone_feed;                          // 0 for both feeds, 1 for x alone and 2 for y
  double feed_angle_rad[2];
  bool follows_like; // its feed x points north only because that of --like's file does
  const char *mount; // NULL if not given
  bool mount_from_like;
} airy_vis_beam_entry;

// Its feeds point east and north: it is a pair of dipoles, or a scalar beam that gets ideal ones.
static inline bool airy_vis_has_crossed_feeds(const airy_vis_obsparam *r,
                                              const airy_vis_beam_entry *entry) {
  const airy_vis_analytic_type *type = entry->analytic;
  return type && (type->dipoles || (type->scalar && r->model->tracking.tracks));
}

// `telescope` is the file's top level, whose diameter, sigma and x_orientation are defaults.
int airy_vis_obsparam_beam(airy_vis_obsparam *r, const airy_yaml *node, const airy_yaml *telescope,
                           airy_vis_beam_entry *entry, airy_err *err);

// Whether and how the beam follows the phase centre.
int airy_vis_obsparam_mount(const airy_vis_obsparam *r, const airy_yaml *node,
                            const airy_vis_beam_entry *entry, int *mount, airy_err *err);

// With --like and a phase centre, a beam that names no mount takes that of an antenna in the file.
void airy_vis_obsparam_take_like_mount(const airy_vis_obsparam *r, int64_t antenna,
                                       airy_vis_beam_entry *entry);

// With --like, these hold a beam against where the file's feeds and one of its antennas point.
void airy_vis_obsparam_like_feeds(airy_vis_obsparam *r, const airy_yaml *node,
                                  const airy_vis_beam_entry *entry);
int airy_vis_obsparam_like_mount(const airy_vis_obsparam *r, int64_t antenna, const airy_yaml *node,
                                 const airy_vis_beam_entry *entry, airy_err *err);

extern const char *const airy_vis_mount_types[];

// Keys of a beam that old telescope files have at their top level, where they set nothing.
extern const char *const airy_vis_beam_only_keys[];
