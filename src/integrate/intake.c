#include "integrate/intake.h"

#include "core/base.h"
#include "integrate/validity.h"

const airy_integrate_lane_kernels *airy_integrate_lane_kernels_of(const airy_integrate_job *job) {
  static const airy_integrate_lane_kernels *const kernels_at[] = {
      AIRY_LEVEL_ADDRESSES(airy_integrate_lanes)};
  return kernels_at[job->cpu_level];
}

static int excuse(const airy_integrate_piece *piece, int lane, airy_frame_fault fault, int rc,
                  airy_err *err) {
  if (!rc || !fault) return rc;
  if (!piece->job->skips_bad) return airy_integrate_offer_skip(err);
  piece->batch.fault[lane] = fault;
  return AIRY_OK;
}

int airy_integrate_reject(const airy_integrate_piece *piece, int lane, airy_frame_fault fault,
                          airy_err *err) {
  return excuse(piece, lane, fault,
                airy_frame_refuse(&piece->frame[AIRY_INTEGRATE_VALUES][lane], fault, err), err);
}

static bool takes(const airy_integrate_intake *in, int kind) {
  return kind <= AIRY_INTEGRATE_VARIANCES && in->piece->frame[kind] &&
         !in->piece->batch.fault[in->lane];
}

int airy_integrate_intake_start(airy_integrate_intake *in, const airy_integrate_piece *piece,
                                int lane, airy_err *err) {
  int rc = AIRY_OK;
  const airy_integrate_model *model = &piece->job->model;
  in->piece = piece;
  in->lane = lane;
  for (int kind = AIRY_INTEGRATE_VALUES; !rc && takes(in, kind); kind++) {
    const airy_frame *frame = &piece->frame[kind][lane];
    in->valid[kind] = kind == AIRY_INTEGRATE_VALUES
                          ? airy_integrate_valid_in_frame(model, frame->type, frame->marks)
                          : airy_integrate_valid_in_variances(model, frame->type, frame->marks);
    rc = airy_frame_start(&in->reader[kind], frame, piece->job->cpu_level, err);
    rc = excuse(piece, lane, in->reader[kind].frame.fault, rc, err);
  }
  return rc;
}

// A pixel without a variance is invalid.
static void join_validity(float *restrict values, const float *restrict variances, int64_t count,
                          int64_t stride) {
  for (int64_t first = 0, at = 0; first < count; first += AIRY_INTEGRATE_LANES, at += stride)
#pragma omp simd
    for (int i = 0; i < AIRY_INTEGRATE_LANES; i++) values[at + i] += 0 * variances[at + i];
}

static int read_pixels(airy_integrate_intake *in, int64_t count,
                       airy_integrate_intake_target target, airy_err *err) {
  _Alignas(64) double room[AIRY_INTEGRATE_TILE_PIXELS];
  for (int kind = AIRY_INTEGRATE_VALUES; takes(in, kind); kind++) {
    airy_frame_reader *reader = &in->reader[kind];
    const void *raw;
    int rc = airy_frame_read(reader, count, room, &raw, err);
    if (rc) return excuse(in->piece, in->lane, reader->frame.fault, rc, err);
    if (!target.to[kind]) continue;
    airy_integrate_lane_kernels_of(in->piece->job)
        ->convert(reader->frame.type, &in->valid[kind], raw, count, target.to[kind], target.stride);
    if (kind)
      join_validity(target.to[AIRY_INTEGRATE_VALUES], target.to[kind], count, target.stride);
  }
  return AIRY_OK;
}

// By the first of a batch's intakes, for them all.
static int read_ahead(airy_integrate_intake *first, int64_t count, airy_err *err) {
  _Static_assert((int)AIRY_INTEGRATE_LANES <= AIRY_MD5_LANES,
                 "a batch has more frames than MD5 has lanes");
  int rc = AIRY_OK;
  const airy_integrate_piece *piece = first->piece;
  for (int kind = AIRY_INTEGRATE_VALUES; !rc && kind <= AIRY_INTEGRATE_VARIANCES; kind++) {
    airy_frame_reader *readers[AIRY_INTEGRATE_LANES];
    int lanes = 0;
    for (airy_integrate_intake *in = first; in < first + piece->batch.frames; in++)
      if (takes(in, kind)) readers[lanes++] = &in->reader[kind];
    rc = airy_frames_read_ahead(readers, lanes, count, piece->job->cpu_level, err);
  }
  return rc;
}

int airy_integrate_intake_read(airy_integrate_intake *in, int64_t count,
                               airy_integrate_intake_target target, airy_err *err) {
  int rc = in->lane == 0 ? read_ahead(in, count, err) : AIRY_OK;
  return rc ? rc : read_pixels(in, count, target, err);
}

int airy_integrate_intake_read_all(airy_integrate_intake *in, float *values, float *variances,
                                   airy_err *err) {
  int rc = AIRY_OK;
  int64_t pixels = in->piece->job->model.weights.pixels;
  for (int64_t first = 0; !rc && first < pixels; first += AIRY_INTEGRATE_TILE_PIXELS) {
    airy_integrate_intake_target target = {
        .to = {values + first, variances ? variances + first : NULL},
        .stride = AIRY_INTEGRATE_LANES};
    rc = read_pixels(in, airy_min(AIRY_INTEGRATE_TILE_PIXELS, pixels - first), target, err);
  }
  return rc;
}

void airy_integrate_intake_clear(airy_integrate_intake *in) {
  airy_frame_reader_clear(&in->reader[AIRY_INTEGRATE_VALUES]);
  airy_frame_reader_clear(&in->reader[AIRY_INTEGRATE_VARIANCES]);
}
