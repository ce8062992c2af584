#include "relax/array.h"

#include <float.h>
#include <unistd.h>

#include "io/array/formats/npy.h"
#include "io/file.h"
#include "relax/tile.h"

enum { PIECE_NODES = 1 << 17, FORTRAN_COLUMNS = 16 };

static int take_shape(airy_relax_array *array, int rank, const int64_t *shape, airy_err *err) {
  int rc;
  NEED(rank == 2 || rank == 3, AIRY_EINPUT, "%s has %d axes, expected 2 or 3", array->name.text,
       rank);
  array->dimensions = rank;
  for (int a = 0; a < rank; a++) array->nodes[a] = shape[rank - 1 - a];
done:
  return rc;
}

static int open_npy(airy_relax_array *array, int64_t bytes, airy_err *err) {
  int rc;
  char start[AIRY_NPY_MOST_HEADER_BYTES];
  airy_npy npy;
  TRY(airy_file_read_at(array->fd, array->path, 0, airy_min(bytes, sizeof start), start, err));
  TRY(airy_npy_parse(array->path, start, bytes, &npy, err));
  TRY(take_shape(array, npy.rank, npy.shape, err));
  array->type = npy.type;
  array->offset = npy.offset;
  array->fortran_order = npy.fortran_order;
  if (npy.fortran_order) {
    array->grain[AIRY_RELAX_X] = FORTRAN_COLUMNS;
    array->grain[AIRY_RELAX_Z] = npy.shape[0];
  }
done:
  return rc;
}

static int open_simion(airy_relax_array *array, int64_t bytes, airy_err *err) {
  int rc;
  TRY(airy_simion_read(array->fd, array->path, bytes, &array->simion, err));
  memcpy(array->nodes, array->simion.nodes, sizeof array->nodes);
  array->dimensions = array->nodes[2] == 1 ? 2 : 3;
  array->type = (airy_element){AIRY_FLOAT, 8};
  array->offset = array->simion.header_bytes;
done:
  return rc;
}

static int open_hdf5(airy_relax_array *array, const char *name, airy_err *err) {
  int rc;
  int64_t shape[H5S_MAX_RANK];
  hsize_t chunk[3];
  airy_err_set(&array->name, "%s: %s", array->path, name);
  TRY(airy_h5_open(array->path, &array->scope, &array->file, err));
  int rank = airy_h5_rank(array->file, name);
  TRY(airy_h5_open_sparse(array->file, name, rank,
                          array->sparse ? AIRY_GAPS_TAKEN : AIRY_GAPS_OFFERED, &array->scope,
                          &array->dataset, shape, err));
  TRY(take_shape(array, rank, shape, err));
  hid_t layout = airy_h5_keep(&array->scope, H5Dget_create_plist(array->dataset));
  if (H5Pget_layout(layout) != H5D_CHUNKED || H5Pget_chunk(layout, rank, chunk) != rank) goto done;
  for (int a = 1; a < rank; a++)
    array->grain[airy_relax_axis(rank, a)] = (int64_t)chunk[rank - 1 - a];
done:
  return rc;
}

int airy_relax_array_open(const char *path, const char *dataset, airy_lockstep *step,
                          airy_relax_array *array, airy_err *err) {
  static const char *const texts[] = {".txt", ".csv", ".tsv", ".dat", NULL};
  int rc;
  int64_t bytes;
  bool npy = airy_text_ends_with(path, ".npy");
  array->path = path;
  airy_err_set(&array->name, "%s", path);
  if (airy_text_ends_with(path, ".h5") || airy_text_ends_with(path, ".hdf5")) {
    array->home = AIRY_RELAX_IN_HDF5;
    rc = open_hdf5(array, dataset, err);
  } else if (npy || airy_simion_named(path)) {
    TRY(airy_file_open(path, &array->fd, &bytes, err));
    array->home = AIRY_RELAX_IN_BINARY;
    rc = (npy ? open_npy : open_simion)(array, bytes, err);
  } else {
    const char *extension = strrchr(path, '.');
    NEED(extension && airy_words_find(texts, extension) >= 0, AIRY_EINPUT,
         "the input is '%s', expected a name ending in .txt, .csv, .tsv, .dat, .npy, .h5, .yaml, "
         ".pa or .pa#",
         path);
    array->home = AIRY_RELAX_IN_TEXT;
    TRY(airy_text_grid_open(path, step, &array->text, err));
    rc =
        take_shape(array, 2, (int64_t[]){array->text.index->rows, array->text.index->columns}, err);
  }
done:
  return rc;
}

void airy_relax_array_close(airy_relax_array *array) {
  if (array->home == AIRY_RELAX_IN_BINARY) close(array->fd);
  airy_text_grid_close(&array->text);
  airy_h5_release(&array->scope);
  *array = (airy_relax_array){0};
}

airy_relax_array airy_relax_array_of(const airy_relax_grid *grid, const char *name,
                                     const void *memory, airy_element type) {
  airy_relax_array array = {AIRY_RELAX_IN_MEMORY, .dimensions = grid->dimensions, .memory = memory,
                            .type = type};
  memcpy(array.nodes, grid->nodes, sizeof array.nodes);
  airy_err_set(&array.name, "%s", name);
  return array;
}

// Values that follow each other where they are stored.
static int read_run(const airy_relax_array *array, int64_t first, int64_t count, double *values,
                    airy_err *err) {
  int rc = AIRY_OK;
  int64_t size = array->type.bytes;
  char *raw = (char *)(values + count) - count * size;
  if (array->home == AIRY_RELAX_IN_BINARY) {
    TRY(airy_file_read_at(array->fd, array->path, array->offset + first * size, count * size, raw,
                          err));
    airy_elements_to_native(array->type, raw, count);
  }
  airy_elements_to_doubles(
      array->type, array->memory ? (const char *)array->memory + first * size : raw, count, values);
done:
  return rc;
}

static int read_runs(const airy_relax_array *array, const airy_relax_box *box, double *values,
                     airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  int64_t nx = array->nodes[0], ny = array->dimensions == 3 ? array->nodes[1] : 1;
  int64_t nz = array->nodes[array->dimensions - 1], width = airy_relax_box_side(box, AIRY_RELAX_X);
  int64_t height = airy_relax_box_side(box, AIRY_RELAX_Y),
          depth = airy_relax_box_side(box, AIRY_RELAX_Z);
  int64_t rows = width < nx ? 1 : height < ny ? height : height * depth; // in a run
  for (int64_t i = 0; !array->fortran_order && i < height * depth; i += rows) {
    airy_relax_row row = airy_relax_box_row(box, i);
    TRY(read_run(array, (row.z * ny + row.y) * nx + box->first[AIRY_RELAX_X], rows * width,
                 values + i * width, err));
  }
  if (!array->fortran_order) goto done;
  double *column;
  ALLOC(&pool, column, depth);
  for (int64_t i = 0; i < height * width; i++) {
    int64_t x = box->first[AIRY_RELAX_X] + i % width, y = box->first[AIRY_RELAX_Y] + i / width;
    TRY(read_run(array, (x * ny + y) * nz + box->first[AIRY_RELAX_Z], depth, column, err));
    for (int64_t z = 0; z < depth; z++) values[z * height * width + i] = column[z];
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_relax_array_read(airy_relax_array *array, const airy_relax_box *box, double *values,
                          airy_err *err) {
  int rc = AIRY_OK, rank = array->dimensions;
  if (array->home == AIRY_RELAX_IN_HDF5) {
    int64_t start[3], count[3];
    for (int a = 0; a < rank; a++) {
      start[rank - 1 - a] = box->first[airy_relax_axis(rank, a)];
      count[rank - 1 - a] = airy_relax_box_side(box, airy_relax_axis(rank, a));
    }
    if (array->sparse)
      memset(values, 0,
             airy_relax_box_rows(box) * airy_relax_box_side(box, AIRY_RELAX_X) * sizeof *values);
    return airy_h5_read_box(array->dataset, H5T_NATIVE_DOUBLE, start, count, values, err);
  }
  if (array->home != AIRY_RELAX_IN_TEXT) return read_runs(array, box, values, err);
  for (int64_t z = box->first[AIRY_RELAX_Z]; !rc && z < box->end[AIRY_RELAX_Z];
       z++, values += array->nodes[0])
    rc = airy_text_grid_read(&array->text, z, values, err);
  return rc;
}

static airy_relax_pieces cut_tile(const airy_relax_job *job, const airy_relax_array *array) {
  airy_relax_box tile = airy_relax_tile(job->level);
  int64_t shape[3];
  for (int a = 0; a < 3; a++) shape[a] = airy_max(array->grain[a], 1);
  if (!array->grain[AIRY_RELAX_X]) shape[AIRY_RELAX_X] = airy_relax_box_side(&tile, AIRY_RELAX_X);
  for (int a = AIRY_RELAX_Y; a <= AIRY_RELAX_Z; a++) {
    int64_t times = airy_max(PIECE_NODES / airy_times(shape[0] * shape[1], shape[2]), 1);
    shape[a] = airy_clamp(shape[a] * times, 1, airy_relax_box_side(&tile, a));
  }
  return airy_relax_box_cut(tile, shape);
}

static const struct {
  double low, high;
  const char *expected;
} allowed[] = {[AIRY_RELAX_LOAD_POTENTIAL] = {-DBL_MAX, DBL_MAX, "a finite number or NaN"},
               [AIRY_RELAX_LOAD_FIXED] = {-DBL_MAX, DBL_MAX, "0 or 1"},
               [AIRY_RELAX_LOAD_COEFFICIENT] = {DBL_MIN, DBL_MAX, "a positive, finite number"},
               [AIRY_RELAX_LOAD_SOURCE] = {-DBL_MAX, DBL_MAX, "a finite number"}};

// Returns the first value that is not allowed, or `count`.
static int64_t take_row(const airy_relax_job *job, airy_relax_array_role role, int64_t at,
                        const double *values, int64_t count, int64_t *nans) {
  double *const homes[] = {job->potential, NULL, job->resistivity, job->source};
  double low = allowed[role].low, high = allowed[role].high, unusual = 0;
  uint8_t *restrict free = job->free + at;
  if (homes[role]) memcpy(homes[role] + at, values, count * sizeof *values);
  for (int64_t x = 0; !homes[role] && x < count; x++) free[x] = values[x] == 0;
#pragma omp simd reduction(+ : unusual)
  for (int64_t x = 0; x < count; x++) unusual += (values[x] >= low) & (values[x] <= high) ? 0. : 1.;
  for (int64_t x = 0; unusual && x < count; x++) {
    if (role == AIRY_RELAX_LOAD_POTENTIAL && isnan(values[x]))
      *nans = true;
    else if (!(values[x] >= low && values[x] <= high))
      return x;
  }
  return count;
}

static int load_pieces(airy_relax_job *job, airy_relax_array *array, airy_relax_array_role role,
                       int64_t *has_nan, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_relax_pieces pieces = cut_tile(job, array);
  double *values;
  ALLOC(&pool, values, airy_relax_pieces_most_nodes(&pieces));
  for (int64_t piece = 0; piece < pieces.count; piece++) {
    airy_relax_box box = airy_relax_pieces_at(&pieces, piece);
    int64_t width = airy_relax_box_side(&box, AIRY_RELAX_X), bad = INT64_MAX, nans = false;
    TRY(airy_relax_array_read(array, &box, values, err));
#pragma omp parallel for num_threads(job->threads) reduction(min : bad) reduction(max : nans)
    for (int64_t i = 0; i < airy_relax_box_rows(&box); i++) {
      airy_relax_row row = airy_relax_box_row(&box, i);
      int64_t x =
          take_row(job, role, airy_relax_node(job->level, box.first[AIRY_RELAX_X], row.y, row.z),
                   values + i * width, width, &nans);
      if (x < width) bad = airy_min(bad, i * width + x);
    }
    *has_nan |= nans;
    if (bad == INT64_MAX) continue;
    airy_relax_row row = airy_relax_box_row(&box, bad / width);
    int64_t index =
        airy_relax_index(job->level, row.y, row.z) + box.first[AIRY_RELAX_X] + bad % width;
    TRY(FAILURE(AIRY_EINPUT, "%s is %g at the node %s, expected %s", array->name.text, values[bad],
                airy_relax_show_node(&job->grid, index).text, allowed[role].expected));
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_relax_load(airy_relax_job *job, airy_relax_array *array, airy_relax_array_role role,
                    bool *has_nan, airy_err *err) {
  int64_t nans = false;
  int rc = airy_agree(job->comm, load_pieces(job, array, role, &nans, err), err);
  airy_comm_max(job->comm, &nans);
  if (has_nan) *has_nan = nans;
  return rc;
}
