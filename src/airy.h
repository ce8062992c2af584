// libairy: airy's whole commands as jobs, and its computations on the caller's arrays.
//
// The library never prints or exits, and needs no MPI. Arguments are borrowed for the call only.
// Arrays are in C order. Objects may be used from any thread, by one thread at a time, in
// any locale, and on the CPU in a forked child.
#ifndef AIRY_H
#define AIRY_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AIRY_API __attribute__((visibility("default")))

// Return codes, which are also the program's exit codes.
enum {
  AIRY_OK = 0,
  AIRY_ERUN = 1,     // failure at run time
  AIRY_EINPUT = 2,   // bad usage or input
  AIRY_ESTOPPED = 75 // stopped on request
};

// Filled with one line of text whenever a call returns other than AIRY_OK.
typedef struct {
  char text[1024];
} airy_err;

typedef enum { AIRY_DOUBLE, AIRY_SINGLE } airy_precision;

// How to compute. All zeros gives the defaults.
typedef struct {
  airy_precision precision;
  const char *device;   // "cpu", "auto", "cuda[:N]" or "opencl[:N]"; NULL: "cpu"
  int threads;          // 0: OMP_NUM_THREADS, else the cores that the process may use
  int64_t memory_bytes; // cap on working arrays; 0: the process's share of the machine
  void (*warn)(void *user, const char *text);
  void (*progress)(void *user, int64_t done, int64_t total);
  bool (*stop)(void *user); // polled; true ends the call with AIRY_ESTOPPED
  void *user;               // for the callbacks, which run on the calling thread
} airy_settings;

// Complex numbers and text occur only in a job's results. A complex number is two floats, and text
// is UTF-8 that is padded with zeros to the element's size.
typedef enum { AIRY_UNSIGNED, AIRY_SIGNED, AIRY_FLOAT, AIRY_COMPLEX, AIRY_TEXT } airy_element_kind;

// Integers, and booleans as such, have 1, 2, 4 or 8 bytes, and IEEE floats 2, 4 or 8.
typedef struct {
  airy_element_kind kind;
  int bytes;
  bool big_endian;
} airy_element;

enum { AIRY_MOST_AXES = 8 };

// Element [i][j]... lies at data + i * strides[0] + j * strides[1] + ..., in bytes. A stride may be
// zero or negative, and elements need not be aligned.
typedef struct {
  airy_element type;
  int rank; // 0 for a single value
  int64_t shape[AIRY_MOST_AXES], strides[AIRY_MOST_AXES];
  const void *data;
} airy_array;

AIRY_API const char *airy_version(void);

// Whole commands. docs/library.md gives the rules, and each command's page its options.

// Zeros give the defaults.
typedef struct {
  void (*warn)(void *user, const char *text);
  void (*progress)(void *user, int64_t done, int64_t total);
  bool (*stop)(void *user); // polled; true ends the run with AIRY_ESTOPPED
  void *user;               // for the callbacks, which run on the calling thread
  bool full_report;         // with the figures that take time to find, as the option `report` asks
} airy_job_settings;

typedef struct airy_job airy_job;

// `command` is as the program takes it, such as "image". `settings` may be NULL. On success the
// caller owns *job.
AIRY_API int airy_job_create(const char *command, const airy_job_settings *settings, airy_job **job,
                             airy_err *err);

// As --NAME=VALUE, or for a flag, whose value is NULL, as --NAME.
AIRY_API int airy_job_set(airy_job *job, const char *name, const char *value, airy_err *err);

// The next of the command's inputs: a path, or a name that something is put under.
AIRY_API int airy_job_add_input(airy_job *job, const char *name, airy_err *err);

// These stand for the file of that name, wherever an input, an option or a set-up file has it.
// The text is copied. The array's data is borrowed until the last run, and is never changed.
AIRY_API int airy_job_put_array(airy_job *job, const char *name, const airy_array *array,
                                airy_err *err);
AIRY_API int airy_job_put_text(airy_job *job, const char *name, const char *text, airy_err *err);

// Shares the job among the ranks of MPI_Comm_c2f(communicator), each of which must make the same
// calls. This one, airy_job_run and airy_job_free are then collective.
AIRY_API int airy_job_set_communicator(airy_job *job, int64_t fortran_handle, airy_err *err);

// Writes the option `output`, or without it keeps the results in memory. It may be called again.
AIRY_API int airy_job_run(airy_job *job, airy_err *err);

// What the last run gave, until the next run or airy_job_free; NULL if it gave no such thing.
// Results are named as the datasets of the command's HDF5 output, and counted from 0.
AIRY_API const airy_array *airy_job_result(const airy_job *job, const char *name);
AIRY_API const char *airy_job_result_name(const airy_job *job, int64_t index);
AIRY_API const char *airy_job_report(const airy_job *job);  // JSON; after a dry run, the plan
AIRY_API const char *airy_job_summary(const airy_job *job); // the program's last line

AIRY_API void airy_job_free(airy_job *job);

// All commands, options and image ops, as JSON. The caller frees it with free(). NULL if memory is
// short.
AIRY_API char *airy_describe(void);

// Visibilities. docs/vis.md gives the sum and its conventions.

typedef enum {
  AIRY_BEAM_UNIFORM,
  AIRY_BEAM_AIRY,
  AIRY_BEAM_GAUSSIAN,
  AIRY_BEAM_SHORT_DIPOLE,
  AIRY_BEAM_GRID,
  AIRY_BEAM_CHEBYSHEV,
  AIRY_BEAM_HALF_WAVE_DIPOLE
} airy_beam_kind;

typedef enum { AIRY_CUBIC, AIRY_LINEAR, AIRY_NEAREST } airy_interpolation;

// Samples at first + k * step, for k below count.
typedef struct {
  int64_t count;
  double first, step;
} airy_range;

typedef struct {
  airy_beam_kind kind;
  double diameter_m; // Airy; Gaussian, in place of sigma_rad
  // Gaussian: the field's width is sigma_rad * (frequency / reference_hz)^spectral_index.
  double sigma_rad, reference_hz, spectral_index;
  bool x_north;  // dipoles: feed x points north and y east
  bool unscaled; // grid: take the values as they are, without scaling each frequency to a peak of 1

  // Grid: [frequency][zenith angle][azimuth][feed x, y][along zenith angle, azimuth][re, im].
  // Azimuth runs from east through north, round the whole circle. Zenith angles come within a
  // step of the zenith and of the horizon.
  const double *efield;
  airy_range frequency_hz, zenith_rad, azimuth_rad;
  airy_interpolation across_frequency;
  airy_interpolation across_sky; // cubic or linear

  // Chebyshev: a series in 2 sin(zenith angle / (frequency / reference_hz)^spectral_index) - 1.
  int64_t terms;
  const double *coefficients;
} airy_vis_beam;

typedef enum {
  AIRY_SPECTRUM_FLAT,
  AIRY_SPECTRUM_POWER_LAW, // stokes * (frequency / reference_hz)^spectral_index
  AIRY_SPECTRUM_FULL,      // band_hz holds every channel
  AIRY_SPECTRUM_SUBBAND    // a cubic spline through band_hz
} airy_spectrum;

typedef struct {
  int64_t sources;
  const double *ra_rad, *dec_rad; // [source], ICRS
  airy_spectrum spectrum;
  bool polarised;
  const double *stokes_jy; // [I, or IQUV if polarised][band][source]
  int64_t bands;           // full and subband spectra; the others have one band
  const double *band_hz;
  const double *reference_hz, *spectral_index; // [source], for a power law
} airy_vis_sky;

typedef enum { AIRY_VIS_AUTO, AIRY_VIS_MATRIX, AIRY_VIS_NUFFT } airy_vis_method;

typedef struct {
  double latitude_rad, longitude_rad, height_m; // WGS84
  int64_t antennas;
  const double *enu_m;    // [antenna][east, north, up]
  const int32_t *beam_of; // [antenna], an index into beam; NULL: all 0
  int64_t beams;
  const airy_vis_beam *beam;
  int64_t baselines;
  const int32_t *pairs; // [baseline][ant1, ant2], indices into enu_m
  int64_t channels;
  const double *frequency_hz;
  airy_vis_sky sky;
  bool pyuvsim_pol_angle; // take a polarised sky as pyuvsim does: mirrored, and with any beam
  const char *eop_path;   // Earth orientation table; NULL: the built-in one; "none": zeros
  airy_vis_method method;
  double tolerance; // of a NUFFT; 0: 1e-9, or 1e-6 in single precision
} airy_vis_setup;

typedef struct airy_vis airy_vis;

// Checks and copies the set-up. `settings` may be NULL. On success the caller owns *vis.
AIRY_API int airy_vis_create(const airy_vis_setup *setup, const airy_settings *settings,
                             airy_vis **vis, airy_err *err);

// Fills out_jy[time][baseline][channel][xx, yy, xy, yx][re, im] for UTC Julian dates.
AIRY_API int airy_vis_simulate(airy_vis *vis, int64_t times, const double *utc_jd, double *out_jy,
                               airy_err *err);

AIRY_API void airy_vis_free(airy_vis *vis);

// Potentials on a grid: -div(k grad u) = q. docs/relax.md gives the equations.

typedef enum { AIRY_DIRICHLET, AIRY_NEUMANN, AIRY_PERIODIC } airy_edge;
typedef enum { AIRY_ELECTROSTATIC, AIRY_HEAT } airy_physics;
typedef enum { AIRY_MULTIGRID, AIRY_JACOBI, AIRY_SOR } airy_relax_method;

// Arrays on it are [y][x] or [z][y][x].
typedef struct {
  int dimensions;   // 2 or 3
  int64_t nodes[3]; // along x, y and z
  double spacing_m[3];
  airy_edge edges[3][2]; // at the low and the high end
  bool cylindrical;      // x is the axis, and y the radius from 0
  airy_physics physics;
} airy_relax_grid;

// Zeros give the defaults.
typedef struct {
  airy_relax_method method;
  double tolerance;       // 1e-6
  int64_t max_iterations; // 500 for multigrid, else 10^7
  int64_t iterations;     // exactly so many, whatever the error
} airy_relax_goal;

typedef struct {
  airy_relax_grid grid;
  airy_relax_goal goal;
  const uint8_t *fixed;      // nonzero where the potential is given, as it is on Dirichlet edges
  const double *coefficient; // k; NULL: 1
} airy_relax_setup;

// The residual and the error are relative, as the tolerance is. A sweeping method with `iterations`
// gives NaNs.
typedef struct {
  int64_t iterations;
  double residual, error_estimate;
} airy_relax_result;

typedef struct airy_relax airy_relax;

// Checks and copies the set-up. `settings` may be NULL. On success the caller owns *relax.
AIRY_API int airy_relax_create(const airy_relax_setup *setup, const airy_settings *settings,
                               airy_relax **relax, airy_err *err);

// `potential` holds the fixed values, and on success the solution. The other two may be NULL.
AIRY_API int airy_relax_solve(airy_relax *relax, double *potential, const double *source,
                              airy_relax_result *result, airy_err *err);

AIRY_API void airy_relax_free(airy_relax *relax);

// Azimuthal integration. docs/integrate.md gives the geometry, the weights and the sums.

// The numbers of a PONI file.
typedef struct {
  double distance_m, poni1_m, poni2_m, rot1_rad, rot2_rad, rot3_rad;
  double wavelength_m;       // 0 if the unit needs none
  const char *detector;      // pyFAI's name, for its gaps and invalid values; may be NULL
  double pixel1_m, pixel2_m; // along a column and along a row; 0: the detector's
  const char *spline_path;   // Fit2D's, whose pixel sizes win; may be NULL
  int orientation;           // 1 to 4; 0 is 3
} airy_poni;

typedef enum { AIRY_SPLIT_BBOX, AIRY_SPLIT_NO, AIRY_SPLIT_FULL } airy_split;

typedef enum {
  AIRY_ERRORS_NO,
  AIRY_ERRORS_POISSON,
  AIRY_ERRORS_AZIMUTHAL,
  AIRY_ERRORS_VARIANCE, // from images that come with the frames
  AIRY_ERRORS_COUNTS    // as Poisson's, but right for few counts too
} airy_error_model;

// Zeros give the program's defaults.
typedef struct {
  int64_t rows, columns;
  const char *poni_path; // or NULL, and then `poni` holds the numbers
  airy_poni poni;
  const uint8_t *mask;      // [row][column], nonzero where masked; may be NULL
  const float *dark, *flat; // [row][column]; may be NULL

  const char *unit; // as pyFAI names it
  airy_split split;
  int64_t bins, azimuth_bins;                     // azimuth_bins above 0 asks for a cake
  const double *radial_range, *azimuth_range_deg; // [low, high]; NULL: all the data
  bool chi_zero;                                  // chi runs from 0 to 360 degrees

  bool no_solid_angle, polarised;
  double polarization, polarization_axis_rad; // the second is added to chi
  double normalization;

  bool has_dummy, has_saturation;
  double dummy, delta_dummy, saturation;

  airy_error_model errors;
  double empty;
  double sigma_clip; // above 0, it implies AIRY_SPLIT_NO
  int64_t clip_iterations;
  bool median;

  // The second axis's, and so that of azimuth_range_deg. NULL is chi_deg. Any pair of units but a
  // radial one with chi_deg implies AIRY_SPLIT_NO.
  const char *azimuth_unit;
  double incidence_deg, tilt_deg; // for the units of grazing incidence
  int sample_orientation;         // 1 to 8; 0 is 1
} airy_integrate_setup;

typedef struct {
  int64_t count;
  airy_element type;
  const void *values;    // [frame][row][column]
  const double *monitor; // [frame]; may be NULL
  const float *variance; // like `values`, for AIRY_ERRORS_VARIANCE
} airy_integrate_frames;

// Each is [frame][azimuth bin, in a cake][radial bin], and all but the first may be NULL.
typedef struct {
  float *intensity, *errors;
  double *sum_signal, *sum_normalization, *count;
} airy_integrate_results;

typedef struct airy_integrator airy_integrator;

// Checks the set-up and finds the weights. `settings` may be NULL, which here means single
// precision. On success the caller owns *integrator.
AIRY_API int airy_integrator_create(const airy_integrate_setup *setup,
                                    const airy_settings *settings, airy_integrator **integrator,
                                    airy_err *err);

// The bins' centres. A curve has one bin of azimuth. Either pointer may be NULL.
AIRY_API void airy_integrator_axes(const airy_integrator *integrator, airy_range *radial,
                                   airy_range *azimuth_deg);

AIRY_API int airy_integrator_run(airy_integrator *integrator, const airy_integrate_frames *frames,
                                 const airy_integrate_results *results, airy_err *err);

AIRY_API void airy_integrator_free(airy_integrator *integrator);

// Point spread functions. docs/optics.md gives the system's keys and the conventions.

// [height][width]. A path or a mirror's surface is in metres, unless the system says otherwise.
typedef struct {
  const char *name; // that the system has in place of a file's
  int64_t width, height;
  const double *values;
} airy_optics_array;

// The values are borrowed for the object's life, and each propagation reads them anew.
typedef struct {
  const char *system; // YAML text. Files are found from the working folder.
  int64_t arrays;
  const airy_optics_array *array;
} airy_optics_setup;

typedef struct {
  int64_t points, height, width;
  double pixel; // arcseconds, or metres at a pupil and in a Fresnel system
} airy_optics_shape;

typedef struct airy_optics airy_optics;

// Checks the set-up, and gives the result's shape. `settings` may be NULL. On success the caller
// owns *optics.
AIRY_API int airy_optics_create(const airy_optics_setup *setup, const airy_settings *settings,
                                airy_optics **optics, airy_optics_shape *shape, airy_err *err);

// Fills psf[point][height][width].
AIRY_API int airy_optics_propagate(airy_optics *optics, double *psf, airy_err *err);

AIRY_API void airy_optics_free(airy_optics *optics);

// Chains of image ops. docs/image.md gives the ops.

// Of an array [t][c][z][y][x], whose elements are integers of up to 4 bytes or floats of 4 or 8.
typedef struct {
  int64_t times, channels, size[3];
  airy_element type;
  double voxel_um[3]; // 0 for a side that is unknown
} airy_image_layout;

// A row of the table of `measure`.
typedef struct {
  int64_t t, c, label, voxels;
  double volume_um3, centroid_um[3], mean, min, max, sum;
} airy_image_object;

// The rest of a row, with columns=all.
typedef struct {
  double std, weighted_um[3];
  int64_t box[6];    // z0, y0, x0, z1, y1, x1
  double axes_um[3]; // major, middle, minor
} airy_image_shape;

typedef struct airy_chain airy_chain;

// `ops` ends with NULL, and each is as for --op, but `measure` takes no file. `settings` may be
// NULL. On success the caller owns *chain.
AIRY_API int airy_chain_create(const char *const *ops, const airy_image_layout *input,
                               const airy_settings *settings, airy_chain **chain, airy_err *err);

AIRY_API airy_image_layout airy_chain_output(const airy_chain *chain);

// The arrays must not overlap.
AIRY_API int airy_chain_run(airy_chain *chain, const void *input, void *output, airy_err *err);

// What the chain's `measure` of that number, from 0, found in one volume. Valid until the next run.
AIRY_API const airy_image_object *airy_chain_objects(const airy_chain *chain, int measure,
                                                     int64_t t, int64_t c, int64_t *count);

// One for each of those objects, or NULL without columns=all.
AIRY_API const airy_image_shape *airy_chain_shapes(const airy_chain *chain, int measure, int64_t t,
                                                   int64_t c);
AIRY_API void airy_chain_free(airy_chain *chain);

// Richardson-Lucy deconvolution. docs/deconvolve.md gives the iteration and the PSFs.

typedef enum {
  AIRY_PSF_SAMPLES,
  AIRY_PSF_WIDEFIELD,
  AIRY_PSF_GAUSSIAN,
  AIRY_PSF_VECTORIAL,
  AIRY_PSF_CONFOCAL
} airy_psf_kind;

enum { AIRY_WIDEST_PINHOLE = 20 };

typedef struct {
  airy_psf_kind kind;
  const char *name; // for messages; may be NULL
  int64_t size[3];  // of the samples, or of an objective's model, where zeros give the defaults
  const double *values;
  double offset;      // which comes off the samples
  double voxel_um[3]; // of the samples, to be checked against the image's; zeros: unknown
  double aperture, immersion_index, wavelength_nm;
  double sigma[3]; // in voxels
  bool sigma_in_um;
  bool origin_at_peak;           // of the samples, as --psf-origin peak
  double sample_index, depth_um; // as --ns and --depth; an index of 0 is the immersion's
  double excitation_nm, pinhole; // in Airy units, and 0 is 1
} airy_psf_source;

enum { AIRY_MOST_ITERATIONS = 1000000 };

// Zeros give the program's defaults. A list has one entry, or one for each channel.
typedef struct {
  airy_image_layout image;
  int64_t psfs;
  const airy_psf_source *psf;
  int64_t backgrounds;
  const double *background;
  int64_t iterations;
  bool plain, periodic; // no momentum; edges that wrap round
  bool streams;         // on a GPU, as --stream
  bool tallies;         // find the I-divergence
  double tv;
  int64_t tile[3];
  const int64_t *halo; // [3]
  bool wiener;         // as --method wiener
  double alpha;        // of that method
} airy_deconvolve_setup;

typedef struct airy_deconvolver airy_deconvolver;

// Checks the set-up and prepares the PSFs. `settings` may be NULL, which means double precision,
// at twice the time of single. On success the caller owns *deconvolver.
AIRY_API int airy_deconvolver_create(const airy_deconvolve_setup *setup,
                                     const airy_settings *settings, airy_deconvolver **deconvolver,
                                     airy_err *err);

// The arrays must not overlap. divergence[iteration] gets the mean I-divergence, and may be NULL.
AIRY_API int airy_deconvolver_run(airy_deconvolver *deconvolver, const void *input, float *output,
                                  double *divergence, airy_err *err);

AIRY_API void airy_deconvolver_free(airy_deconvolver *deconvolver);

#ifdef __cplusplus
}
#endif
#endif
