// One volume on its way through the chain.
#pragma once

#include <pthread.h>

#include "image/job.h"

// Where a whole volume lies: in a stack, or else in a view.
typedef struct {
  const airy_stack *stack;
  int64_t volume;
  airy_view view;
} airy_image_location;

struct airy_image_flow {
  airy_image_job *job;
  const airy_image_chain_plan *chain_plan;
  int64_t volume;           // of the chain plan's output
  airy_image_worker *alone; // takes every tile; or NULL, and then ctx's ranks and threads do
  airy_ctx *ctx;
  const airy_comm *comm;
  const airy_image_phase *phase;
  airy_image_location source, target;
  airy_stack_writer *writer;            // for a target in a file
  double levels[AIRY_IMAGE_MOST_STEPS]; // that thresholds have found
  pthread_mutex_t lock;                 // for visitors
};

airy_image_flow airy_image_flow_start(airy_image_job *job, const airy_image_chain_plan *chain_plan,
                                      int64_t volume);

// Sees what the phase's steps gave for airy_image_phase_box, on the worker's device. If it is given
// `out`, it fills that.
typedef int airy_image_visitor(void *self, airy_image_worker *w, int64_t tile, const airy_view *in,
                               const airy_view *out, airy_err *err);

// Takes a tile of the phase to the visitor, if there is one, and to `to`, if that is not NULL.
int airy_image_flow_tile(const airy_image_flow *flow, airy_image_worker *w, int64_t tile,
                         airy_image_visitor *visit, void *self, const airy_view *to, airy_err *err);

// Collective. The same for all tiles, and with `stores` into the target.
int airy_image_flow_sweep(airy_image_flow *flow, airy_image_visitor *visit, void *self, bool stores,
                          airy_err *err);

// Collective. All the phases, and last into `output`.
int airy_image_flow_run(airy_image_flow *flow, airy_image_location output, airy_err *err);

// A box of the phase's source, on the host: where it lies, or else in `room`.
int airy_image_flow_read(const airy_image_flow *flow, airy_image_worker *w, airy_box box,
                         airy_buffer *room, airy_view *view, airy_err *err);

extern const char *const airy_image_level_methods[];

// Collective. Sets the step's entry of flow->levels from the volume's histogram. In
// ops/threshold.c.
int airy_image_find_level(airy_image_flow *flow, const airy_image_step *step, int method,
                          airy_err *err);

// A row of a view on the host. Refuses values that are no labels. In ops/relabel.c.
int airy_image_load_labels(const airy_image_worker *w, const airy_image_step *step,
                           const airy_view *view, int64_t z, int64_t y, uint32_t *labels,
                           airy_err *err);

// The failure for values that an op cannot take or give: an overflow, unless the chain has a
// distance.
int airy_image_flow_not_finite(const airy_image_flow *flow, const char *what, airy_err *err);

// The failure for a whole-volume op whose lists need more than the job's list_bytes.
int airy_image_flow_refuse_list(const airy_image_flow *flow, const airy_image_step *step,
                                int64_t bytes, airy_err *err);

// As airy_buffer_append, for such a list.
int airy_image_flow_append(const airy_image_flow *flow, airy_buffer *list, const void *data,
                           int64_t bytes, airy_err *err);

// Collective. Each rank's room ends up with what all held.
int airy_image_flow_share(const airy_image_flow *flow, airy_buffer *room, airy_err *err);

// Items that start with an int64_t key of 0 or more, of which equal ones are merged. If they
// outgrow the plan's room for lists, those with the highest keys are dropped, and a further sweep
// must find them.
typedef struct {
  int64_t item_bytes;
  void (*merge)(void *into, const void *from);
  airy_buffer items;
  int64_t settled_bytes;
  _Atomic int64_t end_key; // the least that is dropped; starts as AIRY_IMAGE_ALL_KEYS
} airy_image_tally;

#define AIRY_IMAGE_ALL_KEYS INT64_MAX

// From any visitor.
int airy_image_tally_add(airy_image_flow *flow, airy_image_tally *tally, const airy_buffer *items,
                         airy_err *err);

// Collective. Leaves all ranks' items below end_key, merged and in the order of their keys.
int airy_image_tally_finish(const airy_image_flow *flow, airy_image_tally *tally, int64_t *count,
                            airy_err *err);

// The room for lists in which a tally drops none of so many keys.
int64_t airy_image_tally_bytes(const airy_image_flow *flow, const airy_image_tally *tally,
                               int64_t keys);
