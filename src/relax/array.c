#include "relax/array.h"

#include <float.h>
#include <inttypes.h>

#include "relax/tile.h"
#include "volume/formats.h"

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

// Values that follow one another, with x fastest.
static void lay_out(airy_relax_array *array, airy_element type) {
  airy_stored_array *stored = &array->stored;
  stored->type = type;
  stored->rank = array->dimensions;
  for (int a = 0; a < stored->rank; a++) stored->shape[stored->rank - 1 - a] = array->nodes[a];
  airy_array_pack(stored);
}

static int open_simion(const char *path, airy_relax_array *array, airy_err *err) {
  int rc;
  airy_array_reader *reader = &array->reader;
  TRY(airy_array_reader_open(reader, path, err));
  TRY(airy_simion_read(reader->fd, path, reader->file_bytes, &array->simion, err));
  memcpy(array->nodes, array->simion.nodes, sizeof array->nodes);
  array->dimensions = array->nodes[2] == 1 ? 2 : 3;
  array->stored.path = path;
  array->stored.offset = array->simion.header_bytes;
  lay_out(array, (airy_element){.kind = AIRY_FLOAT, .bytes = 8});
done:
  return rc;
}

// A TIFF's description tells its planes from its channels and time points.
static int open_tiff(void *self, const airy_array_source *source, airy_pool *pool,
                     airy_stored_array *array, airy_err *err) {
  (void)self;
  int rc;
  airy_stack stack = {.times = 1, .channels = 1};
  TRY(airy_stack_open_tiff(source, (airy_stack_choice){.series = -1, .ignores_calibration = true},
                           pool, &stack, array, err));
  NEED(stack.times * stack.channels == 1, AIRY_EINPUT,
       "%s has %" PRId64 " time points of %" PRId64 " channels, expected one volume", source->path,
       stack.times, stack.channels);
  int rank = stack.form.size[AXIS_Z] > 1 ? 3 : 2, dropped = array->rank - rank;
  for (int axis = 0; axis < rank; axis++) {
    array->shape[axis] = array->shape[dropped + axis];
    array->stride[axis] = array->stride[dropped + axis];
    array->grain[axis] = array->grain[dropped + axis];
  }
  array->rank = rank;
done:
  return rc;
}

static int open_stored(const char *name, const char *dataset, airy_relax_array *array,
                       airy_err *err) {
  airy_stored_array *stored = &array->stored;
  airy_array_choice choice = {.given = array->given,
                              .default_dataset = dataset,
                              .sparse = array->sparse,
                              .takes_wide_numbers = true,
                              .open_tiff = open_tiff};
  int rc = airy_array_open(name, choice, &array->pool, stored, err);
  if (rc == AIRY_EINPUT && stored->path && !stored->format) {
    airy_err cause = *err;
    airy_err_set(err,
                 "%s; for a table, a scene or SIMION's array, expected a name ending in .txt, "
                 ".csv, .tsv, .dat, .yaml, .pa or .pa#",
                 cause.text);
  }
  TRY(rc);
  if (stored->dataset) airy_err_set(&array->name, "%s: %s", stored->path, stored->dataset);
  TRY(take_shape(array, stored->rank, stored->shape, err));
  int last = stored->rank - 1;
  for (int a = 1; a <= last; a++)
    array->grain[airy_relax_axis(stored->rank, a)] = stored->grain[last - a];
  if (!stored->memory && stored->layout == AIRY_ARRAY_STRIDED &&
      stored->stride[last] > stored->type.bytes)
    array->grain[AIRY_RELAX_X] = FORTRAN_COLUMNS;
done:
  return rc;
}

int airy_relax_array_open(const char *path, const char *dataset, airy_lockstep *step,
                          airy_relax_array *array, airy_err *err) {
  static const char *const texts[] = {".txt", ".csv", ".tsv", ".dat", NULL};
  int rc;
  const char *extension = strrchr(path, '.');
  airy_err_set(&array->name, "%s", path);
  array->home = AIRY_RELAX_IN_ARRAY;
  if (array->given) return open_stored(path, dataset, array, err);
  if (airy_simion_named(path)) return open_simion(path, array, err);
  if (!extension || airy_words_find(texts, extension) < 0)
    return open_stored(path, dataset, array, err);
  array->home = AIRY_RELAX_IN_TEXT;
  TRY(airy_text_grid_open(path, step, &array->text, err));
  rc = take_shape(array, 2, (int64_t[]){array->text.index->rows, array->text.index->columns}, err);
done:
  return rc;
}

void airy_relax_array_close(airy_relax_array *array) {
  airy_array_reader_close(&array->reader);
  airy_text_grid_close(&array->text);
  airy_pool_free(&array->pool);
  *array = (airy_relax_array){0};
}

airy_relax_array airy_relax_array_of(const airy_relax_grid *grid, const char *name,
                                     const void *memory, airy_element type) {
  airy_relax_array array = {
      .home = AIRY_RELAX_IN_ARRAY, .dimensions = grid->dimensions, .stored.memory = memory};
  memcpy(array.nodes, grid->nodes, sizeof array.nodes);
  lay_out(&array, type);
  airy_err_set(&array.name, "%s", name);
  return array;
}

int airy_relax_array_read(airy_relax_array *array, const airy_relax_box *box, double *values,
                          airy_err *err) {
  int rc = AIRY_OK, rank = array->dimensions;
  if (array->home == AIRY_RELAX_IN_TEXT) {
    for (int64_t row = 0; row < airy_relax_box_side(box, AIRY_RELAX_Z); row++)
      TRY(airy_text_grid_read(&array->text, box->first[AIRY_RELAX_Z] + row,
                              values + row * array->nodes[0], err));
    goto done;
  }
  airy_array_box part = {0};
  for (int a = 0; a < rank; a++) {
    part.at[rank - 1 - a] = box->first[airy_relax_axis(rank, a)];
    part.size[rank - 1 - a] = airy_relax_box_side(box, airy_relax_axis(rank, a));
  }
  rc = airy_array_read_doubles(&array->reader, &array->stored, &part, values, err);
done:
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
  double *const homes[] = {[AIRY_RELAX_LOAD_POTENTIAL] = job->potential,
                           [AIRY_RELAX_LOAD_FIXED] = NULL,
                           [AIRY_RELAX_LOAD_COEFFICIENT] = job->resistivity,
                           [AIRY_RELAX_LOAD_SOURCE] = job->source};
  double low = allowed[role].low, high = allowed[role].high, unusual = 0;
  uint8_t *restrict free = job->free + at;
  if (homes[role])
    memcpy(homes[role] + at, values, count * sizeof *values);
  else
    for (int64_t x = 0; x < count; x++) free[x] = values[x] == 0;
#pragma omp simd reduction(+ : unusual)
  for (int64_t x = 0; x < count; x++) unusual += (values[x] >= low) & (values[x] <= high) ? 0. : 1.;
  if (!unusual) return count;
  for (int64_t x = 0; x < count; x++) {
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
