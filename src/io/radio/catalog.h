// A sky model as its file states it: point sources or HEALPix pixels, and their spectra.
#pragma once

#include <math.h>

#include "io/hdf5/h5.h"
#include "mpi/lockstep.h"

typedef enum { AIRY_ICRS, AIRY_FK5, AIRY_GALACTIC } airy_sky_frame;

typedef struct {
  const char *path;
  const int64_t *line; // [source], for text
  int64_t sources;
  airy_sky_frame frame;
  const double *longitude_rad, *latitude_rad; // [source], for points
  int64_t nside;                              // 0 for points
  bool nested;
  const int64_t *pixel; // [source]

  airy_spectrum spectrum;
  int64_t bands;
  const double *band_hz;                       // for full and subband spectra, else NULL
  const double *reference_hz, *spectral_index; // [source], for a power law

  int stokes;  // 1 for I, or 4
  double unit; // takes values to Jy or K for each steradian of a pixel, or for a point
  bool kelvin;
  const double *values;         // [stokes][band][source], or NULL if they stay in the file
  const char *const *band_path; // [band], for a series of files
  hid_t dataset;
  airy_h5_scope scope;
} airy_catalog;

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
void airy_catalog_close(airy_catalog *catalog);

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
