// From a file's rows to sorted points on the grid.
#include <inttypes.h>

#include "dirty/job.h"

static const double light_speed = 299792458.0;

int airy_dirty_open(airy_dirty_job *job, const char *path, airy_err *err) {
  int rc;
  airy_uvh5_stream *in = &job->input;
  double top_hz = 0, top_w_m = 0, longest_m = 0;
  TRY(airy_uvh5_stream_open(path, in, err));
  int64_t first_code = in->header.product_code[0] > -5 ? -1 : -5;
  for (int i = 0; i < 2; i++) job->parallel[i] = airy_uvh5_stream_product(in, first_code - i);
  NEED(job->parallel[0] >= 0 && job->parallel[1] >= 0, AIRY_EINPUT,
       "%s: Header/polarization_array lacks xx or yy, and Stokes I needs both", path);
  for (int64_t c = 0; c < in->header.channels; c++)
    top_hz = fmax(top_hz, in->header.frequency_hz[c]);
  for (int64_t first = 0; first < in->rows; first += in->most_rows) {
    int64_t count = airy_min(in->most_rows, in->rows - first);
    TRY(airy_uvh5_stream_read_rows(in, first, count, err));
    for (int64_t i = 0; i < count; i++) {
      double u = fabs(in->uvw_m[i][0]), v = fabs(in->uvw_m[i][1]), w = fabs(in->uvw_m[i][2]);
      top_w_m = w > top_w_m ? w : top_w_m;
      longest_m = u > longest_m ? u : longest_m;
      longest_m = v > longest_m ? v : longest_m;
    }
  }
  job->top_w = top_w_m * top_hz / light_speed;
  job->longest = longest_m * top_hz / light_speed;
  NEED(job->longest * job->shape.pixel_rad < 1e9, AIRY_EINPUT,
       "%s has a baseline of %g wavelengths, whose phase a pixel of --scale would lose", path,
       job->longest);
done:
  return rc;
}

// Up to AIRY_DIRTY_RUN cross-correlations, of the rows that were read last.
typedef struct {
  int count;
  int64_t row[AIRY_DIRTY_RUN];
  double sign[AIRY_DIRTY_RUN]; // -1 if it is mirrored to make w positive, which conjugates it
  airy_dirty_tracks tracks;
} row_run;

// From the row *next on, which it moves. False once there are no more.
static bool take_run(const airy_dirty_job *job, int64_t *next, int64_t rows, row_run *run) {
  const airy_uvh5_stream *in = &job->input;
  const airy_dirty_shape *shape = &job->shape;
  double cells = shape->pixel_rad * (double)shape->fft.length;
  const double scale[3] = {-cells / light_speed, // l falls along x
                           cells / light_speed, 1 / shape->step_w / light_speed};
  for (run->count = 0; *next < rows && run->count < AIRY_DIRTY_RUN; ++*next) {
    if (in->antenna_number[0][*next] == in->antenna_number[1][*next]) continue;
    const double *uvw_m = in->uvw_m[*next];
    int i = run->count++;
    run->row[i] = *next;
    run->sign[i] = copysign(1, uvw_m[2]);
    for (int k = 0; k < 3; k++) run->tracks.per_hz[k][i] = run->sign[i] * scale[k] * uvw_m[k];
    run->tracks.turns_per_hz[i] = -shape->middle_z / light_speed * fabs(uvw_m[2]);
  }
  return run->count;
}

static int64_t bucket_of(const airy_dirty_shape *shape, const airy_dirty_places *at, int i) {
  return airy_min(at->first[2][i], shape->planes - 1) * shape->fft.length + at->first[1][i];
}

// Each bucket's count goes two places on, so that filling it in leaves its start where it belongs.
static void count_rows(const airy_dirty_job *job, int64_t rows, uint32_t *start) {
  const airy_uvh5_header *header = &job->input.header;
  row_run run = {0};
  airy_dirty_places at;
  for (int64_t next = 0; take_run(job, &next, rows, &run);)
    for (int64_t c = 0; c < header->channels; c++) {
      job->kernels->locate(&job->shape, &run.tracks, header->frequency_hz[c], false, &at);
      for (int i = 0; i < run.count; i++) start[bucket_of(&job->shape, &at, i) + 2]++;
    }
}

// Adds to *weights. Returns a row that has a value which is not finite, or -1.
static int64_t add_channel(const airy_dirty_job *job, const row_run *run, int64_t channel,
                           airy_dirty_points *points, double *weights) {
  const airy_uvh5_stream *in = &job->input;
  airy_dirty_places at;
  airy_dirty_point *point[AIRY_DIRTY_RUN];
  double sum = 0;
  job->kernels->locate(&job->shape, &run->tracks, in->header.frequency_hz[channel], true, &at);
  for (int i = 0; i < run->count; i++) {
    point[i] = &points->point[points->start[bucket_of(&job->shape, &at, i) + 1]++];
    __builtin_prefetch(point[i], 1);
  }
  for (int i = 0; i < run->count; i++) {
    int64_t cell = (run->row[i] * in->header.channels + channel) * in->header.products;
    int64_t xx = cell + job->parallel[0], yy = cell + job->parallel[1];
    double re = 0, im = 0;
    if (!in->flags[xx] && !in->flags[yy]) {
      double weight = in->samples[xx];
      re = weight * (in->values[xx][0] + in->values[yy][0]);
      im = weight * (in->values[xx][1] + in->values[yy][1]) * run->sign[i];
      sum += weight;
      if (!isfinite(re + im)) return run->row[i];
    }
    *point[i] = (airy_dirty_point){.cell = (uint32_t)at.first[0][i] * AIRY_DIRTY_ROWS +
                                           (uint32_t)at.first[1][i] % AIRY_DIRTY_ROWS,
                                   .offset = {at.offset[0][i], at.offset[1][i], at.offset[2][i]},
                                   .re = (float)(re * at.cosine[i] - im * at.sine[i]),
                                   .im = (float)(re * at.sine[i] + im * at.cosine[i])};
  }
  *weights += sum;
  return -1;
}

static int add_rows(const airy_dirty_job *job, int64_t first, int64_t rows,
                    airy_dirty_points *points, double *weight, airy_err *err) {
  int rc = AIRY_OK;
  row_run run = {0};
  for (int64_t next = 0; take_run(job, &next, rows, &run);)
    for (int64_t c = 0; c < job->input.header.channels; c++) {
      int64_t bad = add_channel(job, &run, c, points, weight);
      NEED(bad < 0, AIRY_EINPUT,
           "%s: row %" PRId64 " of " AIRY_UVH5_DATA
           " has a value that is not finite, and not flagged",
           job->input.path, first + bad);
    }
done:
  return rc;
}

int airy_dirty_read_points(airy_dirty_job *job, int64_t first_row, int64_t rows,
                           airy_dirty_points *points, double *weight, airy_err *err) {
  int rc = AIRY_OK;
  airy_uvh5_stream *in = &job->input;
  int64_t buckets = job->shape.planes * job->shape.fft.length, end = first_row + rows;
  memset(points->start, 0, (buckets + 2) * sizeof *points->start);
  for (int64_t first = first_row; first < end; first += in->most_rows) {
    int64_t count = airy_min(in->most_rows, end - first);
    TRY(airy_uvh5_stream_read_rows(in, first, count, err));
    count_rows(job, count, points->start);
  }
  for (int64_t i = 0; i <= buckets; i++) points->start[i + 1] += points->start[i];
  for (int64_t first = first_row; first < end; first += in->most_rows) {
    int64_t count = airy_min(in->most_rows, end - first);
    TRY(airy_uvh5_stream_read_rows(in, first, count, err));
    TRY(airy_uvh5_stream_read_data(in, first, count, err));
    TRY(add_rows(job, first, count, points, weight, err));
  }
done:
  return rc;
}
