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

// A row's coordinates, in cells and planes for each Hz.
typedef struct {
  double per_hz[3];
  double turns_per_hz; // of the phase that is taken out
  float sign;          // -1 if it was mirrored to make w positive, which conjugates it
} track;

static track track_of(const airy_dirty_shape *shape, const double uvw_m[3]) {
  double sign = uvw_m[2] < 0 ? -1 : 1, per_m = sign / light_speed;
  double cells = shape->pixel_rad * (double)shape->fft.length;
  return (track){.per_hz = {-cells * per_m * uvw_m[0], cells * per_m * uvw_m[1], // l falls along x
                            per_m * uvw_m[2] / shape->step_w},
                 .turns_per_hz = -shape->middle_z * per_m * uvw_m[2],
                 .sign = (float)sign};
}

// The grid is periodic, as the pixels are evenly spaced.
AIRY_INLINE int64_t place_on(int64_t width, int64_t side, double x, float *offset) {
  double from = x - 0.5 * (double)width;
  int64_t first = (int64_t)from;
  first += (double)first < from;
  *offset = (float)(2 * ((double)first - x) + (double)(width - 1));
  if (!side) return first;
  if (first < -side || first >= side) first %= side;
  return first < 0 ? first + side : first;
}

// Returns its bucket.
AIRY_INLINE int64_t place(const airy_dirty_shape *shape, const track *row, double hz,
                          airy_dirty_point *point) {
  int64_t width = shape->window.width, side = shape->fft.length;
  point->u = (int32_t)place_on(width, side, row->per_hz[0] * hz, &point->offset[0]);
  point->v = (int32_t)place_on(width, side, row->per_hz[1] * hz, &point->offset[1]);
  int64_t plane =
      place_on(width, 0, row->per_hz[2] * hz + airy_dirty_lead(shape), &point->offset[2]);
  return airy_min(plane, shape->planes - 1) * side + point->v;
}

static bool is_cross(const airy_uvh5_stream *in, int64_t row) {
  return in->antenna_number[0][row] != in->antenna_number[1][row];
}

// Each bucket's count goes two places on, so that filling it in leaves its start where it belongs.
static void count_rows(const airy_dirty_job *job, int64_t rows, uint32_t *start) {
  const airy_uvh5_stream *in = &job->input;
  for (int64_t i = 0; i < rows; i++) {
    if (!is_cross(in, i)) continue;
    track row = track_of(&job->shape, in->uvw_m[i]);
    airy_dirty_point point;
    for (int64_t c = 0; c < in->header.channels; c++)
      start[place(&job->shape, &row, in->header.frequency_hz[c], &point) + 2]++;
  }
}

// Returns the sum of the weights, or NaN if a value is not finite.
static double add_row(const airy_dirty_job *job, int64_t i, airy_dirty_points *points) {
  const airy_uvh5_stream *in = &job->input;
  track row = track_of(&job->shape, in->uvw_m[i]);
  double weights = 0;
  for (int64_t c = 0; c < in->header.channels; c++) {
    int64_t cell = (i * in->header.channels + c) * in->header.products;
    int64_t xx = cell + job->parallel[0], yy = cell + job->parallel[1];
    double hz = in->header.frequency_hz[c], sine, cosine;
    airy_dirty_point point = {.re = 0};
    int64_t bucket = place(&job->shape, &row, hz, &point);
    if (!in->flags[xx] && !in->flags[yy]) {
      double weight = in->samples[xx];
      double re = weight * (in->values[xx][0] + in->values[yy][0]);
      double im = weight * (in->values[xx][1] + in->values[yy][1]) * row.sign;
      airy_sincos_turns(row.turns_per_hz * hz, &sine, &cosine);
      point.re = (float)(re * cosine - im * sine);
      point.im = (float)(re * sine + im * cosine);
      weights += isfinite(point.re) && isfinite(point.im) ? weight : NAN;
    }
    points->point[points->start[bucket + 1]++] = point;
  }
  return weights;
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
    for (int64_t i = 0; i < count; i++) {
      if (is_cross(in, i)) *weight += add_row(job, i, points);
      NEED(!isnan(*weight), AIRY_EINPUT,
           "%s: row %" PRId64 " of " AIRY_UVH5_DATA
           " has a value that is not finite, and not flagged",
           in->path, first + i);
    }
  }
done:
  return rc;
}
