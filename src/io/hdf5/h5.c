#include "io/hdf5/h5.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base.h"
#include "io/hdf5/filters.h"
#include "io/hdf5/values.h"
#include "io/text/spelling.h"

// "FILE: NAME". Without a name, the handle's own.
static airy_err place(hid_t id, const char *name) {
  airy_err path = {""}, own = {""}, both;
  H5Fget_name(id, path.text, sizeof path.text);
  if (!name) H5Iget_name(id, own.text, sizeof own.text);
  airy_err_set(&both, "%s: %s", path.text, name ? name : own.text);
  return both;
}

static int check(herr_t status, int code, hid_t id, const char *name, airy_err *err) {
  if (status >= 0) return AIRY_OK;
  airy_phrase reason = airy_h5_reason(); // first, as other calls clear it
  return FAILURE(code, "%s: %s", place(id, name).text, reason.text);
}

static herr_t check_link(hid_t file, const char *name, const H5L_info_t *info, void *unused) {
  (void)info;
  (void)unused;
  hid_t object = H5Oopen(file, name, H5P_DEFAULT);
  if (object < 0) return -1;
  if (H5Iget_type(object) == H5I_DATASET) H5Dget_storage_size(object); // walks the chunks' index
  bool failed = H5Eget_num(H5E_DEFAULT) > 0;
  return H5Oclose(object) < 0 || failed ? -1 : 0;
}

bool airy_h5_is_sound(hid_t file) {
  return H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, check_link, NULL) >= 0;
}

static int open_named(hid_t file, const char *name, airy_h5_scope *scope, hid_t *dataset,
                      airy_err *err) {
  if (airy_h5_has(file, name)) return airy_h5_open_linked(file, name, scope, dataset, err);
  return FAILURE(AIRY_EINPUT, "%s is missing", place(file, name).text);
}

static int open_any_dataset(hid_t file, const char *name, airy_h5_scope *scope, hid_t *dataset,
                            hid_t *space, airy_err *err) {
  int rc;
  TRY(open_named(file, name, scope, dataset, err));
  TRY(airy_h5_check_storage(*dataset, false, err));
  *space = airy_h5_keep(scope, H5Dget_space(*dataset));
done:
  return rc;
}

int airy_h5_rank(hid_t file, const char *name) {
  airy_h5_scope scope = {0};
  hid_t dataset;
  if (airy_h5_open_linked(file, name, &scope, &dataset, &(airy_err){""})) return -1;
  hid_t layout = airy_h5_keep(&scope, H5Dget_create_plist(dataset));
  size_t mappings = 0;
  if (H5Pget_layout(layout) == H5D_VIRTUAL) H5Pget_virtual_count(layout, &mappings);
  // A virtual dataset's own space would have HDF5 open its sources.
  hid_t space = mappings ? H5Pget_virtual_vspace(layout, 0) : H5Dget_space(dataset);
  int rank = H5Sget_simple_extent_ndims(airy_h5_keep(&scope, space));
  airy_h5_release(&scope);
  return rank;
}

static int refuse_gaps(hid_t dataset, const char *remedy, airy_err *err) {
  return FAILURE(AIRY_EINPUT, "%s has parts that were never written, and no fill value%s",
                 place(dataset, NULL).text, remedy);
}

// HDF5 gives zeros, and no error, for what these layouts' other files lack.
static int check_layout(hid_t dataset, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t layout = airy_h5_keep(&scope, H5Dget_create_plist(dataset));
  NEED(H5Pget_layout(layout) != H5D_VIRTUAL && H5Pget_external_count(layout) <= 0, AIRY_EINPUT,
       "%s is a virtual dataset or has external storage; copy its values into a plain dataset",
       place(dataset, NULL).text);
done:
  airy_h5_release(&scope);
  return rc;
}

// HDF5's own reason for a missing filter speaks only of its folder of plugins.
static int check_read(herr_t status, hid_t dataset, airy_err *err) {
  int rc = check(status, AIRY_EINPUT, dataset, NULL, err);
  if (rc) airy_h5_check_filters(dataset, err);
  return rc;
}

const char *airy_h5_home(hid_t object, airy_pool *pool) {
  ssize_t length = airy_max(H5Fget_name(object, NULL, 0), 0);
  char *path = airy_pool_alloc(pool, length + 1, 1);
  if (path) H5Fget_name(object, path, length + 1);
  return path;
}

static int64_t most_values_per_byte(hid_t dataset) {
  airy_h5_scope scope = {0};
  hid_t layout = airy_h5_keep(&scope, H5Dget_create_plist(dataset));
  int value_bytes = (int)H5Tget_size(airy_h5_keep(&scope, H5Dget_type(dataset)));
  int64_t ratio = airy_storage_most_ratio(airy_h5_packing(layout, value_bytes));
  airy_h5_release(&scope);
  return ratio;
}

int airy_h5_check_written(hid_t file, const char *name, hid_t dataset, airy_h5_gaps gaps,
                          airy_err *err) {
  int rc;
  hsize_t extent[H5S_MAX_RANK], file_bytes = 0;
  if (gaps == AIRY_GAPS_TAKEN) return AIRY_OK;
  hid_t space = H5Dget_space(dataset);
  int rank = H5Sget_simple_extent_dims(space, extent, NULL);
  H5Sclose(space);
  int64_t values = 1;
  for (int axis = 0; axis < rank; axis++)
    values = airy_times(values, (int64_t)(extent[axis] & INT64_MAX));
  const char *remedy = gaps == AIRY_GAPS_OFFERED ? "; --sparse takes missing chunks as zeros" : "";
  hid_t home = H5Iget_file_id(dataset); // a link may lead into another file
  H5Fget_filesize(home, &file_bytes);
  H5Idec_ref(home);
  NEED(values / most_values_per_byte(dataset) <= (int64_t)file_bytes, AIRY_EINPUT,
       "%s claims %" PRId64 " values, more than the file can hold%s", place(file, name).text,
       values, remedy);
  if (airy_h5_has_gaps(dataset)) rc = refuse_gaps(dataset, remedy, err);
done:
  return rc;
}

int airy_h5_open_dataset(hid_t file, const char *name, int rank, airy_h5_scope *scope,
                         hid_t *dataset, int64_t *shape, airy_err *err) {
  int rc;
  hsize_t extent[H5S_MAX_RANK];
  TRY(open_named(file, name, scope, dataset, err));
  TRY(check_layout(*dataset, err));
  hid_t space = airy_h5_keep(scope, H5Dget_space(*dataset));
  int found = H5Sget_simple_extent_dims(space, extent, NULL);
  NEED(found == rank, AIRY_EINPUT, "%s has %d axes, expected %d", place(file, name).text, found,
       rank);
  for (int axis = 0; axis < rank; axis++) shape[axis] = (int64_t)(extent[axis] & INT64_MAX);
  rc = airy_h5_check_written(file, name, *dataset, AIRY_GAPS_REFUSED, err);
done:
  return rc;
}

hid_t airy_h5_complex_type(hid_t dataset, airy_precision precision, airy_h5_scope *scope) {
  hid_t stored = airy_h5_keep(scope, H5Dget_type(dataset));
  if (H5Tget_class(stored) != H5T_COMPOUND || H5Tget_nmembers(stored) != 2) return H5I_INVALID_HID;
  hid_t real = precision == AIRY_SINGLE ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  hid_t type = airy_h5_keep(scope, H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(real)));
  for (unsigned part = 0; part < 2; part++) {
    H5T_class_t kind = H5Tget_member_class(stored, part);
    char *name = H5Tget_member_name(stored, part);
    bool added = name && (kind == H5T_FLOAT || kind == H5T_INTEGER) &&
                 H5Tinsert(type, name, part * H5Tget_size(real), real) >= 0;
    H5free_memory(name);
    if (!added) return H5I_INVALID_HID;
  }
  return type;
}

int airy_h5_read_sparse(hid_t file, const char *name, airy_h5_gaps gaps, hid_t type, int64_t count,
                        void *values, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset, space;
  TRY(open_any_dataset(file, name, &scope, &dataset, &space, err));
  int64_t found = H5Sget_simple_extent_npoints(space);
  NEED(found == count, AIRY_EINPUT, "%s has %" PRId64 " values, expected %" PRId64,
       place(file, name).text, found, count);
  if (gaps != AIRY_GAPS_TAKEN && airy_h5_has_gaps(dataset)) TRY(refuse_gaps(dataset, "", err));
  rc = check_read(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), dataset, err);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_read_doubles(hid_t file, const char *name, airy_h5_gaps gaps, airy_pool *pool,
                         double **values, int64_t *count, airy_err *err) {
  enum { MOST_VALUES = 1 << 26 };
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset, space;
  TRY(open_any_dataset(file, name, &scope, &dataset, &space, err));
  *count = H5Sget_simple_extent_npoints(space);
  NEED(*count >= 0 && *count <= MOST_VALUES, AIRY_EINPUT,
       "%s has %" PRId64 " values, expected at most %d", place(file, name).text, *count,
       MOST_VALUES);
  ALLOC(pool, *values, *count);
  rc = airy_h5_read_sparse(file, name, gaps, H5T_NATIVE_DOUBLE, *count, *values, err);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_read(hid_t file, const char *name, hid_t type, int64_t count, void *values,
                 airy_err *err) {
  return airy_h5_read_sparse(file, name, AIRY_GAPS_REFUSED, type, count, values, err);
}

// Reads one string, of fixed or variable length, from a dataset or an attribute.
static bool read_string(hid_t id, char *text, size_t room) {
  airy_h5_scope scope = {0};
  bool attribute = H5Iget_type(id) == H5I_ATTR;
  hid_t type = airy_h5_keep(&scope, attribute ? H5Aget_type(id) : H5Dget_type(id));
  hid_t space = airy_h5_keep(&scope, attribute ? H5Aget_space(id) : H5Dget_space(id));
  bool ok = H5Tget_class(type) == H5T_STRING && H5Sget_simple_extent_npoints(space) == 1;
  bool variable = H5Tis_variable_str(type) > 0;
  char *owned = NULL;
  void *target = variable ? (void *)&owned : text;
  memset(text, 0, room);
  hid_t wanted = airy_h5_keep(&scope, H5Tcopy(type));
  if (!variable) H5Tset_size(wanted, room - 1);
  if (!variable) H5Tset_strpad(wanted, H5T_STR_NULLPAD);
  ok = ok && (attribute ? H5Aread(id, wanted, target)
                        : H5Dread(id, wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, target)) >= 0;
  if (owned) snprintf(text, room, "%s", owned);
  H5free_memory(owned);
  airy_h5_release(&scope);
  return ok;
}

int airy_h5_read_text(hid_t file, const char *name, airy_phrase *text, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset, space;
  TRY(open_any_dataset(file, name, &scope, &dataset, &space, err));
  NEED(read_string(dataset, text->text, sizeof text->text), AIRY_EINPUT, "%s is not one string",
       place(file, name).text);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_read_texts(hid_t file, const char *name, int64_t count, airy_pool *pool,
                       const char ***texts, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t dataset, space;
  airy_phrase *phrases;
  ALLOC(pool, phrases, count);
  ALLOC(pool, *texts, count);
  TRY(open_any_dataset(file, name, &scope, &dataset, &space, err));
  hid_t type = airy_h5_keep(&scope, H5Tcopy(airy_h5_keep(&scope, H5Dget_type(dataset))));
  NEED(H5Tget_class(type) == H5T_STRING && !H5Tis_variable_str(type), AIRY_EINPUT,
       "%s is not text of fixed length", place(file, name).text);
  H5Tset_size(type, sizeof *phrases);
  H5Tset_strpad(type, H5T_STR_NULLTERM);
  TRY(airy_h5_read(file, name, type, count, phrases, err));
  for (int64_t i = 0; i < count; i++) {
    phrases[i].text[sizeof phrases->text - 1] = 0;
    airy_text_repair(phrases[i].text);
    (*texts)[i] = phrases[i].text;
  }
done:
  airy_h5_release(&scope);
  return rc;
}

static hid_t open_attribute(hid_t file, const char *object, const char *name) {
  airy_h5_target t;
  hid_t id = H5I_INVALID_HID;
  if (!airy_h5_resolve(file, object, &t, &(airy_err){""}) && t.found)
    id = H5Aopen_by_name(t.group, t.leaf, name, H5P_DEFAULT, H5P_DEFAULT);
  airy_h5_target_clear(&t);
  return id;
}

typedef struct {
  const char *const *known;
  airy_err *err;
} spelling;

static herr_t check_spelling(hid_t object, const char *name, const H5A_info_t *info, void *self) {
  const spelling *s = self;
  const char *meant = airy_misspelt_word(s->known, name);
  (void)info;
  if (!meant || H5Aexists(object, meant) > 0) return 0;
  airy_err_set(s->err, "%s has the unknown attribute '%s'; did you mean '%s'?",
               place(object, NULL).text, name, meant);
  return 1;
}

int airy_h5_check_attributes(hid_t object, const char *const *known, airy_err *err) {
  spelling s = {.known = known, .err = err};
  herr_t stopped = H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, check_spelling, &s);
  return stopped > 0 ? AIRY_EINPUT : AIRY_OK;
}

void airy_h5_long_attribute(hid_t file, const char *object, const char *name, char *text,
                            size_t room) {
  airy_h5_scope scope = {0};
  hid_t id = airy_h5_keep(&scope, open_attribute(file, object, name));
  *text = 0;
  if (id >= 0) read_string(id, text, room);
  airy_h5_release(&scope);
}

airy_phrase airy_h5_attribute(hid_t file, const char *object, const char *name) {
  airy_phrase text;
  airy_h5_long_attribute(file, object, name, text.text, sizeof text.text);
  return text;
}

// They are read in their own type, as a conversion would put a zero in place of a lone character.
airy_phrase airy_h5_joined_attribute(hid_t file, const char *object, const char *name,
                                     const char *joint) {
  airy_phrase joined = {""};
  airy_h5_scope scope = {0};
  char *stored[sizeof joined.text] = {0}; // pointers, or the texts themselves
  hid_t id = airy_h5_keep(&scope, open_attribute(file, object, name));
  if (id < 0) return joined;
  hid_t type = airy_h5_keep(&scope, H5Aget_type(id));
  int64_t count = H5Sget_simple_extent_npoints(airy_h5_keep(&scope, H5Aget_space(id)));
  bool variable = H5Tis_variable_str(type) > 0;
  int64_t each = variable ? (int64_t)sizeof *stored : (int64_t)H5Tget_size(type);
  bool sound = H5Tget_class(type) == H5T_STRING && count > 0 &&
               airy_times(count, each) <= (int64_t)sizeof stored && H5Aread(id, type, stored) >= 0;
  for (int64_t i = 0; sound && i < count; i++) {
    const char *text = variable ? stored[i] : (const char *)stored + i * each;
    joined = airy_text_print("%s%s%.*s", joined.text, i ? joint : "",
                             variable ? (int)sizeof joined.text : (int)each, text ? text : "");
    if (variable) H5free_memory(stored[i]);
  }
  airy_h5_release(&scope);
  return joined;
}

int64_t airy_h5_numbers(hid_t file, const char *object, const char *name, int64_t most,
                        double *values) {
  airy_h5_scope scope = {0};
  hid_t id = airy_h5_keep(&scope, open_attribute(file, object, name));
  int64_t count = id < 0 ? 0 : H5Sget_simple_extent_npoints(airy_h5_keep(&scope, H5Aget_space(id)));
  if (id >= 0 && (count < 1 || (count <= most && H5Aread(id, H5T_NATIVE_DOUBLE, values) < 0)))
    count = -1;
  airy_h5_release(&scope);
  return count;
}

// Selects the box in *in_file, and returns the space of its packed copy.
static hid_t select_box(hid_t dataset, const int64_t *start, const int64_t *count,
                        airy_h5_scope *scope, hid_t *in_file) {
  *in_file = airy_h5_keep(scope, H5Dget_space(dataset));
  int rank = H5Sget_simple_extent_ndims(*in_file);
  hsize_t first[H5S_MAX_RANK], extent[H5S_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    first[axis] = start[axis];
    extent[axis] = count[axis];
  }
  if (H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, first, NULL, extent, NULL) < 0) return -1;
  return airy_h5_keep(scope, H5Screate_simple(rank, extent, NULL));
}

int airy_h5_read_box(hid_t dataset, hid_t type, const int64_t *start, const int64_t *count,
                     void *values, airy_err *err) {
  airy_h5_scope scope = {0};
  hid_t in_file, packed = select_box(dataset, start, count, &scope, &in_file);
  int rc = check_read(H5Dread(dataset, type, packed, in_file, H5P_DEFAULT, values), dataset, err);
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_write_box(hid_t dataset, hid_t type, const int64_t *start, const int64_t *count,
                      const void *values, airy_err *err) {
  airy_h5_scope scope = {0};
  hid_t in_file, packed = select_box(dataset, start, count, &scope, &in_file);
  int rc = check(H5Dwrite(dataset, type, packed, in_file, H5P_DEFAULT, values), AIRY_ERUN, dataset,
                 NULL, err);
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_create(const char *path, hid_t *file, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t list = airy_h5_access_list(path, &scope);
  H5Pset_alignment(list, 1 << 16, 1 << 12); // so that ranks' large writes share no page
  *file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, list);
  NEED(*file >= 0, AIRY_ERUN, "%s: %s", path, airy_h5_reason().text);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_open_shared(const airy_comm *comm, const char *path, hid_t *file, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t list = airy_h5_access_list(path, &scope);
  // Either cache would hold back data that the state file calls finished.
  H5Pset_sieve_buf_size(list, 0);
  H5Pset_cache(list, 0, 0, 0, 0);
  *file = airy_comm_share_hdf5(comm, path, list) ? H5Fopen(path, H5F_ACC_RDWR, list) : -1;
  NEED(*file >= 0, AIRY_ERUN, "%s: %s%s", path, airy_h5_reason().text,
       strchr(path, ':') ? "; some MPI libraries cannot take a ':' in a name" : "");
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_flush(hid_t file, const char *path, airy_err *err) {
  if (H5Fflush(file, H5F_SCOPE_LOCAL) >= 0) return AIRY_OK;
  return FAILURE(AIRY_ERUN, "%s: %s", path, airy_h5_reason().text);
}

int airy_h5_close(hid_t file, const char *path, int rc, airy_err *err) {
  if (file < 0 || H5Fclose(file) >= 0 || rc) return rc;
  return FAILURE(AIRY_ERUN, "%s: %s", path, airy_h5_reason().text);
}

static hid_t make_space(const airy_h5_dataset *what, airy_h5_scope *scope) {
  hsize_t shape[AIRY_H5_MOST_AXES];
  for (int axis = 0; axis < AIRY_H5_MOST_AXES; axis++) shape[axis] = what->shape[axis];
  return airy_h5_keep(scope, H5Screate_simple(what->rank, shape, NULL));
}

int airy_h5_add(hid_t file, const char *name, hid_t type, airy_h5_dataset what, airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hsize_t chunk[AIRY_H5_MOST_AXES];
  for (int axis = 0; axis < AIRY_H5_MOST_AXES; axis++) chunk[axis] = what.chunk[axis];
  hid_t space = make_space(&what, &scope);
  hid_t links = airy_h5_keep(&scope, H5Pcreate(H5P_LINK_CREATE));
  hid_t layout = airy_h5_keep(&scope, H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_create_intermediate_group(links, 1);
  if (chunk[0]) TRY(check(H5Pset_chunk(layout, what.rank, chunk), AIRY_ERUN, file, name, err));
  if (what.fill) {
    TRY(check(H5Pset_fill_value(layout, type, what.fill), AIRY_ERUN, file, name, err));
  } else {
    H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER);
  }
  hid_t dataset = H5Dcreate2(file, name, type, space, links, layout, H5P_DEFAULT);
  TRY(check(airy_h5_keep(&scope, dataset) < 0 ? -1 : 0, AIRY_ERUN, file, name, err));
  if (what.values)
    TRY(check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, what.values), AIRY_ERUN, file,
              name, err));
  TRY(check(H5Dclose(scope.ids[--scope.count]), AIRY_ERUN, file, name, err)); // it may write
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_h5_set_numbers(hid_t file, const char *object, const char *name, hid_t type,
                        airy_h5_dataset what, airy_err *err) {
  airy_h5_scope scope = {0};
  hid_t owner = airy_h5_keep(&scope, H5Oopen(file, object, H5P_DEFAULT));
  hid_t id = H5Aexists(owner, name) > 0 ? H5Aopen(owner, name, H5P_DEFAULT)
                                        : H5Acreate2(owner, name, type, make_space(&what, &scope),
                                                     H5P_DEFAULT, H5P_DEFAULT);
  int rc = check(airy_h5_keep(&scope, id) < 0 ? -1 : H5Awrite(id, type, what.values), AIRY_ERUN,
                 file, name, err);
  airy_h5_release(&scope);
  return rc;
}

// As a dataset, or as an attribute of `object`.
static int put_texts(hid_t file, const char *object, const char *name, const char *const *texts,
                     airy_h5_dataset what, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_h5_scope scope = {0};
  int64_t count = 1, width = 1;
  for (int axis = 0; axis < what.rank; axis++) count *= what.shape[axis];
  for (int64_t i = 0; i < count; i++) width = airy_max(width, (int64_t)strlen(texts[i]));
  char *packed;
  ALLOC(&pool, packed, airy_times(count, width));
  for (int64_t i = 0; i < count; i++) memcpy(packed + i * width, texts[i], strlen(texts[i]));
  what.values = packed;
  hid_t type = airy_h5_keep(&scope, H5Tcopy(H5T_C_S1));
  H5Tset_size(type, width);
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  bool ascii = true;
  for (int64_t i = 0; i < count * width; i++) ascii &= !(packed[i] & 0x80);
  if (!ascii && !what.typed_ascii) H5Tset_cset(type, H5T_CSET_UTF8);
  rc = object ? airy_h5_set_numbers(file, object, name, type, what, err)
              : airy_h5_add(file, name, type, what, err);
done:
  airy_h5_release(&scope);
  airy_pool_free(&pool);
  return rc;
}

int airy_h5_add_texts(hid_t file, const char *name, const char *const *texts, airy_h5_dataset what,
                      airy_err *err) {
  return put_texts(file, NULL, name, texts, what, err);
}

int airy_h5_set_attribute(hid_t file, const char *object, const char *name, const char *text,
                          airy_err *err) {
  return put_texts(file, object, name, &text, (airy_h5_dataset){0}, err);
}

int airy_h5_set_texts(hid_t file, const char *object, const char *name, const char *const *texts,
                      int64_t count, airy_err *err) {
  return put_texts(file, object, name, texts, (airy_h5_dataset){.rank = 1, .shape = {count}}, err);
}
