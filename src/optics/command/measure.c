// What a finished output shows: each PSF's figures, and a picture of the first.
#include "io/plot.h"
#include "optics/command/exit_flux.h"
#include "optics/command/output.h"

enum { RINGS_A_SAMPLE = 4, MOST_DECADES = 8 };

// Starts zeroed.
typedef struct {
  airy_pool pool;
  airy_fits_image fits;
  airy_h5_scope scope;
  hid_t dataset;
  double *psf;
} reader;

static int open_psfs(const airy_optics_task *task, const char *path, reader *r, airy_err *err) {
  int rc;
  hid_t file;
  int64_t shape[3];
  ALLOC(&r->pool, r->psf, task->image->width * task->image->height);
  if (!task->hdf5) return airy_fits_open(path, &r->fits, err);
  TRY(airy_h5_open(path, &r->scope, &file, err));
  rc = airy_h5_open_dataset(file, "psf", task->job.sweep.keys ? 3 : 2, &r->scope, &r->dataset,
                            shape, err);
done:
  return rc;
}

static int read_psf(const airy_optics_task *task, reader *r, int64_t point, airy_err *err) {
  int skip = !task->job.sweep.keys;
  if (!task->hdf5) return airy_fits_read(&r->fits, point, false, r->psf, err);
  return airy_h5_read_box(r->dataset, H5T_NATIVE_DOUBLE, (int64_t[]){point, 0, 0} + skip,
                          (int64_t[]){1, task->image->height, task->image->width} + skip, r->psf,
                          err);
}

static void close_psfs(reader *r) {
  airy_fits_close(&r->fits);
  airy_h5_release(&r->scope);
  airy_pool_free(&r->pool);
}

// The sample on the axis, counted from the first.
static double axis_sample(const airy_optics_task *task, int64_t count) {
  const airy_optics_job *job = &task->job;
  return job->sample.sheet->on_a_sample ? floor((double)count / 2) : (double)(count - 1) / 2;
}

// NaN if an edge comes first.
static double width_through(const double *peak, int64_t stride, int64_t before, int64_t after,
                            double half) {
  double width = 0;
  for (int64_t way = -1; way <= 1; way += 2) {
    int64_t k = 1, most = way < 0 ? before : after;
    while (k <= most && peak[k * way * stride] > half) k++;
    if (k > most) return NAN;
    double inner = peak[(k - 1) * way * stride], outer = peak[k * way * stride];
    width += (double)k - (half - outer) / (inner - outer);
  }
  return width;
}

// The peak's own height is that of a parabola through it and its neighbours.
static double full_width(const double *psf, int64_t width, int64_t height) {
  int64_t at = 0;
  for (int64_t i = 0; i < width * height; i++) at = psf[i] > psf[at] ? i : at;
  int64_t place[] = {at % width, at / width}, size[] = {width, height}, stride[] = {1, width};
  double top = psf[at], sum = 0;
  for (int a = 0; a < 2; a++) {
    if (!place[a] || place[a] == size[a] - 1) return NAN;
    double low = psf[at - stride[a]], high = psf[at + stride[a]];
    top *= 1 + (high - low) * (high - low) / (8 * (2 * psf[at] - low - high) * psf[at]);
  }
  for (int a = 0; a < 2; a++)
    sum += width_through(psf + at, stride[a], place[a], size[a] - 1 - place[a], top / 2);
  return sum / 2;
}

// A sample's light is spread over one sample of radius. A radius is NaN if its circle leaves the
// image.
static void enclose(const double *psf, int64_t width, int64_t height, const double centre[2],
                    double flux, double *rings, double radius[2]) {
  int64_t count = RINGS_A_SAMPLE * (width + height + 2);
  double room = 0.5 + fmin(fmin(centre[0], (double)width - 1 - centre[0]),
                           fmin(centre[1], (double)height - 1 - centre[1]));
  memset(rings, 0, count * sizeof *rings);
  for (int64_t y = 0; y < height; y++)
    for (int64_t x = 0; x < width; x++) {
      double u = (double)x - centre[0], v = (double)y - centre[1];
      int64_t ring = (int64_t)(RINGS_A_SAMPLE * sqrt(u * u + v * v) + 0.5) - RINGS_A_SAMPLE / 2;
      for (int k = 0; k < RINGS_A_SAMPLE; k++)
        rings[airy_max(ring + k, 0)] += psf[y * width + x] / RINGS_A_SAMPLE;
    }
  for (int i = 0; i < 2; i++) {
    double left = (i ? 0.8 : 0.5) * flux;
    int64_t ring = 0;
    for (; ring < count - 1 && left > rings[ring]; ring++) left -= rings[ring];
    radius[i] = ((double)ring + left / rings[ring]) / RINGS_A_SAMPLE;
    if (!(radius[i] <= room)) radius[i] = NAN;
  }
}

static void measure_psf(airy_optics_task *task, int64_t point, const double *psf, double exit_flux,
                        double *rings) {
  int64_t width = task->image->width, height = task->image->height;
  double flux = 0, centre[2] = {0}, radius[2] = {NAN, NAN};
  for (int64_t y = 0; y < height; y++)
    for (int64_t x = 0; x < width; x++) {
      flux += psf[y * width + x];
      centre[0] += (double)x * psf[y * width + x];
      centre[1] += (double)y * psf[y * width + x];
    }
  centre[0] /= flux;
  centre[1] /= flux;
  if (flux > 0 && exit_flux > 0) enclose(psf, width, height, centre, exit_flux, rings, radius);
  double samples[AIRY_OPTICS_FIGURES] = {
      full_width(psf, width, height), centre[0] - axis_sample(task, width),
      centre[1] - axis_sample(task, height), radius[0], radius[1]};
  for (int i = 0; i < AIRY_OPTICS_FIGURES; i++)
    task->figures[i][point] = samples[i] * airy_optics_result_pixel(&task->job);
}

int airy_optics_measure(void *self, const char *path, airy_err *err) {
  int rc = AIRY_OK;
  airy_optics_task *task = self;
  reader r = {0};
  double *rings, exit_flux = NAN;
  if (!task->measures) goto done;
  TRY(open_psfs(task, path, &r, err));
  ALLOC(&r.pool, rings, RINGS_A_SAMPLE * (task->image->width + task->image->height + 2));
  for (int i = 0; i < AIRY_OPTICS_FIGURES; i++)
    ALLOC(&task->job.pool, task->figures[i], task->job.sweep.points);
  for (int64_t point = 0; point < task->job.sweep.points; point++) {
    TRY(read_psf(task, &r, point, err));
    if (!point || airy_optics_exit_flux_varies(&task->job))
      TRY(airy_optics_exit_flux(&task->job, point, &exit_flux, err));
    measure_psf(task, point, r.psf, exit_flux, rings);
  }
done:
  close_psfs(&r);
  return rc;
}

int airy_optics_plot(const void *self, const char *output, const char *png, airy_err *err) {
  int rc;
  const airy_optics_task *task = self;
  const airy_optics_sheet *sheet = task->job.sample.sheet;
  const airy_optics_numbers_list *band = &task->job.base.wavelengths_m;
  reader r = {0};
  int64_t width = task->image->width, height = task->image->height;
  double pixel = airy_optics_result_pixel(&task->job);
  double extent = pixel * (double)width,
         unit = sheet->in_arcsec || extent >= 1 ? 1
                : extent >= 1e-3                ? 1e-3
                                                : 1e-6,
         peak = 0;
  const char *name = sheet->in_arcsec ? "arcsec"
                     : unit == 1      ? "m"
                     : unit == 1e-3   ? "mm"
                                      : "um",
             *to = "";
  double step = pixel / unit;
  TRY(open_psfs(task, output, &r, err));
  TRY(read_psf(task, &r, 0, err));
  for (int64_t i = 0; i < width * height; i++) peak = fmax(peak, r.psf[i]);
  for (int64_t i = 0; i < width * height; i++)
    r.psf[i] = fmax(r.psf[i], peak * pow(10, -MOST_DECADES));
  airy_picture picture = {.labels.colour = "Intensity per sample",
                          .x = {width, -axis_sample(task, width) * step, step},
                          .y = {height, -axis_sample(task, height) * step, step},
                          .values = r.psf,
                          .log = true,
                          .to_scale = true};
  if (band->count > 1) PRINT(&r.pool, to, " to %.4g", band->at[band->count - 1] * 1e6);
  PRINT(&r.pool, picture.labels.title, "PSF at %.4g%s um%s", band->at[0] * 1e6, to,
        task->job.sweep.keys ? ", first point" : "");
  PRINT(&r.pool, picture.labels.x, "x (%s)", name);
  PRINT(&r.pool, picture.labels.y, "y (%s)", name);
  rc = airy_plot_picture(png, &picture, err);
done:
  close_psfs(&r);
  return rc;
}
