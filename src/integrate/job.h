// Integration as the driver sees it. A device takes a batch of frames at a time. Unless frames are
// added, a unit is one batch; units.h has the other cases.
#pragma once

#include <pthread.h>

#include "integrate/model.h"
#include "io/array/frames.h"
#include "run/work.h"

enum { AIRY_INTEGRATE_MOST_BATCH = AIRY_INTEGRATE_GPU_LANES };

// The plan's choices, which leave the bits alone. The second is 0 unless frames are added.
enum { AIRY_INTEGRATE_BATCH, AIRY_INTEGRATE_UNIT_ROWS, AIRY_INTEGRATE_CHOICES };
_Static_assert((int)AIRY_INTEGRATE_CHOICES <= AIRY_PLAN_CHOICES,
               "a state file holds no more choices");

enum {
  AIRY_INTEGRATE_STAGE_DECODE = AIRY_STAGE_OWN,
  AIRY_INTEGRATE_STAGE_TRANSPOSE,
  AIRY_INTEGRATE_STAGE_PRODUCT,
  AIRY_INTEGRATE_STAGE_FINISH,
  AIRY_INTEGRATE_STAGE_WEIGHTS
};

// The frames of one kind, in the order of the output.
typedef struct {
  const airy_frame *frame;
  airy_frames *source; // what fetches them; NULL if none needs it
} airy_integrate_frame_rows;

enum { AIRY_INTEGRATE_VALUES, AIRY_INTEGRATE_VARIANCES };

// One detector's. The first's stands for the whole job, and all have the same bins and options.
typedef struct airy_integrate_job {
  airy_pool pool;
  struct airy_integrate_job *next; // the next detector's, or NULL
  airy_integrate_model model;
  int64_t frames;
  airy_integrate_frame_rows rows[2]; // the second for AIRY_ERRORS_VARIANCE
  bool keeps_sums, skips_bad;
  int64_t merge; // the frames of a row; 0 is 1
  bool adds;     // a row has several frames or detectors

  // [frame], or NULL if all share the model's weights. Otherwise those are of some one frame, and
  // serve estimates.
  const airy_integrate_pose *poses;
  int64_t frame_weights_bytes;

  // From the plan.
  const struct airy_integrate_device *device;
  airy_cpu_level cpu_level;
  airy_precision precision;
  int threads;
  const airy_ctx *ctx;       // during a run
  pthread_mutex_t *fetching; // for workers that load their own frames
  int64_t batch, unit_rows, fetch_bytes[2], reader_bytes;
  bool keeps[2];                    // the source keeps frames from fetch to fetch
  int64_t budget_bytes, room_bytes; // for the whole run, and the most for such frames
  struct airy_integrate_on_gpu *on_gpu;
} airy_integrate_job;

extern const airy_work airy_integrate_work;

// The most that sources may keep of their files' contents.
int64_t airy_integrate_fetch_room(const airy_ctx *ctx);

// Of one detector.
void airy_integrate_job_clear(airy_integrate_job *job);

// Values, and perhaps variances.
static inline int airy_integrate_kinds(const airy_integrate_job *job) {
  return job->model.setup.errors == AIRY_ERRORS_VARIANCE ? 2 : 1;
}

// Readies one detector's weights for its device.
int airy_integrate_start_device(airy_integrate_job *job, const airy_ctx *ctx, airy_err *err);

// Adds to a bad frame's message how to go on without it. Returns AIRY_EINPUT.
int airy_integrate_offer_skip(airy_err *err);

typedef struct {
  int64_t first;
  int frames;
  airy_integrate_results results; // zeros if frames are added
  uint8_t *fault;                 // [frame], an airy_frame_fault
} airy_integrate_batch_results;

// A batch that is being computed.
typedef struct {
  const airy_integrate_job *job;
  airy_worker *worker;
  void *scratch; // from the device's `equip`
  airy_integrate_batch_results batch;
  const airy_frame *frame[2]; // of values and variances, fetched; the variances' may be NULL
  airy_integrate_row_sums *row_sums[AIRY_INTEGRATE_MOST_BATCH]; // [frame][bin]: what each adds to
} airy_integrate_piece;

// For a fault that the caller found in a frame. It fails unless the job skips such frames.
int airy_integrate_reject(const airy_integrate_piece *piece, int lane, airy_frame_fault fault,
                          airy_err *err);

// How one kind of device does a batch.
typedef struct airy_integrate_device {
  int64_t (*most_frames)(const airy_integrate_job *job);
  // Adds the bytes that a worker and the device need, and the time, for job->batch.
  void (*measure)(const airy_integrate_job *job, airy_plan *plan);
  int (*start)(airy_integrate_job *job, const airy_ctx *ctx, airy_err *err); // may be NULL
  int (*equip)(const airy_integrate_job *job, airy_worker *worker, void **scratch, airy_err *err);
  void (*release)(void *scratch);
  int (*run)(const airy_integrate_piece *piece, airy_err *err);
} airy_integrate_device;

extern const airy_integrate_device airy_integrate_cpu, airy_integrate_gpu;

// The CPU again, for a job with poses and without a matrix. It takes one frame at a time, and
// neither the robust reductions nor the azimuthal errors.
extern const airy_integrate_device airy_integrate_cpu_direct;

// The plan's estimate. It is infinite unless every frame can cross the bus compressed: floats take
// as long on the bus as the whole job on the cores.
double airy_integrate_gpu_seconds(const airy_integrate_job *job);

void airy_integrate_leave_gpu(airy_integrate_job *job);
