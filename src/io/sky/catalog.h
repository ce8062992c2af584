// A sky model as its file states it: points, Gaussians or pixels, and their spectra.
#pragma once

#include <math.h>

#include "io/fits.h"
#include "io/hdf5/h5.h"
#include "mpi/lockstep.h"

typedef enum { AIRY_ICRS, AIRY_FK5, AIRY_GALACTIC } airy_sky_frame;

#define AIRY_MOST_CATALOG_BYTES (INT64_C(16) << 30) // of text

// Full widths at half maximum, and the major axis's angle from north through east.
typedef struct {
  double major_rad, minor_rad, angle_rad;
} airy_gaussian;

static inline bool airy_gaussian_has_size(airy_gaussian shape) {
  return shape.major_rad > 0 || shape.minor_rad > 0;
}

// An image in the SIN projection. Pixel p is at x = p % columns and y = p / columns.
typedef struct {
  int64_t columns, rows;
  double origin[2], step[2]; // l = step[0] (x - origin[0]), and m likewise
  double axis[3][3];         // the directions of l, m and n
} airy_sky_image;

static inline void airy_sky_image_direction(const airy_sky_image *image, int64_t pixel,
                                            double v[3]) {
  int64_t x = pixel % image->columns, y = pixel / image->columns;
  double l = image->step[0] * ((double)x - image->origin[0]);
  double m = image->step[1] * ((double)y - image->origin[1]), n = sqrt(1 - (l * l + m * m));
  for (int k = 0; k < 3; k++)
    v[k] = l * image->axis[0][k] + m * image->axis[1][k] + n * image->axis[2][k];
}

typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): grouped by meaning
  const char *path;
  const int64_t *line; // [source], for text
  bool by_row;         // those are a table's rows
  int64_t sources;
  airy_sky_frame frame;
  const double *longitude_rad, *latitude_rad; // [source], for points
  int64_t nside;                              // 0 for points
  bool nested;
  airy_sky_image image;       // zeros for points
  const int64_t *pixel;       // [source], of a map or an image
  const airy_gaussian *shape; // [source], or NULL if all are points

  int64_t shapelets, flux_lists; // that were left out
  int64_t first_relative_line;   // of a Gaussian whose angle counts from the phase centre's north

  airy_spectrum spectrum;
  int64_t bands;
  const double *band_hz;                       // for full and subband spectra, else NULL
  const double *reference_hz, *spectral_index; // [source], for a power law
  // [term][source]: the index gains terms in ln x, ln^2 x and so on, with x a frequency over the
  // reference. Then the power gains terms in x - 1, (x - 1)^2 and so on.
  const double *more_terms;
  int64_t curvature_terms, linear_terms;

  int stokes;  // 1 for I, or 4
  double unit; // takes values to Jy or K for each steradian of a pixel, or for a point
  bool kelvin;
  const double *values;         // [stokes][band][source], or NULL if they stay in the file
  const char *const *band_path; // [band], for a series of files
  airy_fits_image file;
  hid_t dataset;
  airy_h5_scope scope;
} airy_catalog;

static inline bool airy_catalog_is_streamed(const airy_catalog *catalog) {
  return catalog->spectrum == AIRY_SPECTRUM_FULL && !catalog->values;
}

// HEALPix's mark for a pixel with no data, which healpy calls UNSEEN. It stands for NaN.
static inline bool airy_catalog_is_blank(const airy_catalog *catalog, double value) {
  return catalog->nside && fabs(value + 1.6375e30) <= 1.6375e25;
}

// Arrays live in the pool, and `path` is borrowed. Close the catalogue even after a failure.
int airy_catalog_read_text(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err);
int airy_catalog_read_skyh5(const char *path, airy_pool *pool, airy_catalog *catalog,
                            airy_err *err);
int airy_catalog_read_gleam(const char *path, airy_spectrum spectrum, airy_pool *pool,
                            airy_catalog *catalog, airy_err *err);
int airy_catalog_read_skymodel(const char *path, airy_pool *pool, airy_catalog *catalog,
                               airy_err *err);
int airy_catalog_read_osm(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err);
int airy_catalog_read_lobes(const airy_fits_image *table, airy_pool *pool, airy_catalog *catalog,
                            airy_err *err);
// Of a catalogue that has only its `path` and its open `file`.
int airy_catalog_read_image(airy_pool *pool, airy_catalog *catalog, airy_err *err);
// Any of these but GLEAM, by its content.
int airy_catalog_read(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err);
void airy_catalog_close(airy_catalog *catalog);

bool airy_catalog_is_format_line(const char *line, size_t length); // of a sky model's text
int airy_catalog_read_image_band(const airy_catalog *catalog, int64_t band, double *values,
                                 airy_err *err);

// A series is skyh5 files of one band each, read as one `full` spectrum. It borrows both lists.
int airy_catalog_lone_band_hz(const char *path, double *hz, airy_err *err);
int airy_catalog_read_series(const char *const *paths, const double *band_hz, int64_t bands,
                             airy_pool *pool, airy_catalog *catalog, airy_err *err);

// Gives all ranks what rank 0 has read. Theirs start with `path` and `band_path` alone. Only a full
// spectrum stays in its files.
int airy_catalog_share(airy_lockstep *step, airy_pool *pool, airy_catalog *catalog, airy_err *err);

// Refuses a file of a series whose components or unit differ from the first's.
int airy_catalog_check_band(const airy_catalog *catalog, int64_t band, airy_err *err);

// Fills values[band][source] for one Stokes parameter.
int airy_catalog_read_bands(const airy_catalog *catalog, int stokes, int64_t first, int64_t count,
                            double *values, airy_err *err);
