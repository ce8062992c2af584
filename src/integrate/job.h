// Integration as the driver sees it. A unit is a batch of frames, and has one piece.
#pragma once

#include "integrate/model.h"
#include "io/array/frames.h"
#include "run/work.h"

// The plan's one choice, which leaves the bits alone.
enum { AIRY_INTEGRATE_BATCH, AIRY_INTEGRATE_CHOICES };
_Static_assert((int)AIRY_INTEGRATE_CHOICES <= AIRY_PLAN_CHOICES,
               "a state file holds no more choices");

enum {
  AIRY_INTEGRATE_STAGE_DECODE = AIRY_STAGE_OWN,
  AIRY_INTEGRATE_STAGE_TRANSPOSE,
  AIRY_INTEGRATE_STAGE_PRODUCT,
  AIRY_INTEGRATE_STAGE_FINISH
};

// A frame for each row of the output.
typedef struct {
  const airy_frame *frame;
  airy_frames *source; // what fetches them; NULL if none needs it
} airy_integrate_frame_rows;

enum { AIRY_INTEGRATE_VALUES, AIRY_INTEGRATE_VARIANCES };

typedef struct {
  airy_pool pool;
  airy_integrate_model model;
  int64_t frames;
  airy_integrate_frame_rows rows[2]; // the second for AIRY_ERRORS_VARIANCE
  bool keeps_sums, skips_bad;

  // From the plan.
  const struct airy_integrate_device *device;
  airy_cpu_level cpu_level;
  airy_precision precision;
  int threads;
  int64_t batch, fetch_bytes[2], reader_bytes;
  bool keeps[2];                    // the source keeps frames from fetch to fetch
  int64_t budget_bytes, room_bytes; // for the whole run, and the most for such frames
  struct airy_integrate_on_gpu *on_gpu;
} airy_integrate_job;

extern const airy_work airy_integrate_work;

// The most that sources may keep of their files' contents.
int64_t airy_integrate_fetch_room(const airy_ctx *ctx);

void airy_integrate_job_clear(airy_integrate_job *job);

// Adds to a bad frame's message how to go on without it. Returns AIRY_EINPUT.
int airy_integrate_offer_skip(airy_err *err);

// A unit's part of the job, and the arrays in its result.
typedef struct {
  int64_t first;
  int frames;
  airy_integrate_results results; // the sums are there together or not at all
  uint8_t *fault;                 // [frame], an airy_frame_fault
} airy_integrate_batch_results;

airy_integrate_batch_results airy_integrate_batch(const airy_integrate_job *job, int64_t unit,
                                                  void *result);

// A batch that is being computed.
typedef struct {
  const airy_integrate_job *job;
  airy_worker *worker;
  airy_integrate_batch_results batch;
  const airy_frame *frame[2]; // of values and variances, fetched; the variances' may be NULL
} airy_integrate_piece;

// How one kind of device does a batch.
typedef struct airy_integrate_device {
  int64_t (*most_frames)(const airy_integrate_job *job);
  // Adds the bytes that a worker and the device need, and the time, for job->batch.
  void (*measure)(const airy_integrate_job *job, airy_plan *plan);
  int (*start)(airy_integrate_job *job, const airy_ctx *ctx, airy_err *err); // may be NULL
  int (*equip)(const airy_integrate_job *job, airy_worker *worker, airy_err *err);
  int (*run)(const airy_integrate_piece *piece, airy_err *err);
} airy_integrate_device;

extern const airy_integrate_device airy_integrate_cpu, airy_integrate_gpu;

// The plan's estimate. It is infinite unless every frame can cross the bus compressed: floats take
// as long on the bus as the whole job on the cores.
double airy_integrate_gpu_seconds(const airy_integrate_job *job);

void airy_integrate_leave_gpu(airy_integrate_job *job);
