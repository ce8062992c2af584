#include "io/radio/oskar_model.h"

#include <dirent.h>
#include <erfa.h>
#include <erfam.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base.h"
#include "core/buffer.h"
#include "core/text.h"
#include "io/file.h"
#include "io/text/number_rows.h"

enum {
  MOST_FILE_BYTES = 64 << 20,
  MOST_ANTENNAS = 1 << 20,
  MOST_ELEMENTS = 1 << 24, // in all stations, with their tiles written out
  COLUMNS = 6              // of any file
};

// OSKAR's files that would change the result, and that we do not read where they stand.
static const char *const refused[] = {"gain_phase*",
                                      "cable_length_error*",
                                      "element_types*",
                                      "element_pattern*",
                                      "permitted_beams*",
                                      "mount_types*",
                                      "feed_angle*",
                                      "apodi[sz]ation*",
                                      "layout_[xy].txt",
                                      "layout_ecef.txt",
                                      "layout_wgs84.txt",
                                      "noise_frequencies.txt",
                                      "rms.txt",
                                      "gain_model*.h5",
                                      "station_type_map.txt",
                                      "virtual_antenna_angle*",
                                      "*HARP*",
                                      NULL};
static const char *const of_telescope[] = {"layout_ecef.txt", "layout_wgs84.txt", "gain_model.h5",
                                           "station_type_map.txt", NULL};
static const char *const of_station[] = {"feed_angle.txt", "apodisation.txt", "apodization.txt",
                                         NULL};

typedef struct {
  airy_oskar_listener *listen;
  void *self;
  airy_pool *pool, scratch;
  int64_t elements; // so far
} reader;

typedef struct {
  const char *path; // NULL if there is no such file
  int64_t rows;
  double (*value)[COLUMNS];
} table;

// What a file's rows hold. Columns past `used` must be zero.
typedef struct {
  const char *name;
  int least, used, most;
  const char *expected, *unsupported;
} form;

static const form position = {"position.txt", 2, 3, 3, "longitude, latitude and optionally height"};
static const form layouts[] = {
    {"layout.txt", 2, 3, 6, "east, north and optionally up", "errors of position"},
    {"layout_ecef.txt", 3, 3, 6, "x, y and z", "errors of position"},
    {"layout_wgs84.txt", 2, 3, 3, "longitude, latitude and optionally height"}};
static const form type_map = {"station_type_map.txt", 1, 1, 1, "a subfolder's index"};
static const form tapers[] = {{"apodisation.txt", 1, 1, 2, "a weight", "complex weights"},
                              {"apodization.txt", 1, 1, 2, "a weight", "complex weights"}};
static const form angles = {"feed_angle.txt", 1, 1, 3, "an angle in degrees", "tilted elements"};

static int read_table(reader *r, const char *folder, const form *f, table *t, airy_err *err) {
  int rc;
  airy_pool text = {0};
  airy_buffer values = {0};
  airy_number_rows rows;
  const char *path;
  *t = (table){0};
  PRINT(&r->scratch, path, "%s%s", folder, f->name);
  if (!airy_file_exists(path)) goto done;
  t->path = path;
  TRY(r->listen(r->self, path, err));
  TRY(airy_number_rows_open(path, MOST_FILE_BYTES, &text, &rows, err));
  for (;; t->rows++) {
    TRY(airy_number_rows_next(&rows, f->least, f->most, f->expected, err));
    if (!rows.count) break;
    for (int k = 0; k < rows.count; k++) {
      NEED(k < f->used || !rows.value[k], AIRY_EINPUT,
           "%s:%" PRId64 ": column %d is %g, but %s are not supported", path, rows.lines.number,
           k + 1, rows.value[k], f->unsupported);
      NEED(fabs(rows.value[k]) < 1e9, AIRY_EINPUT, "%s:%" PRId64 ": column %d is %g, expected %s",
           path, rows.lines.number, k + 1, rows.value[k], f->expected);
    }
    TRY(airy_buffer_append(&values, rows.value, sizeof *t->value, err));
  }
  NEED(t->rows, AIRY_EINPUT, "%s has no rows, expected %s", path, f->expected);
  COPY(&r->scratch, t->value, values.at, t->rows);
done:
  airy_buffer_free(&values);
  airy_pool_free(&text);
  return rc;
}

static int need_table(reader *r, const char *folder, const form *f, table *t, airy_err *err) {
  int rc;
  TRY(read_table(r, folder, f, t, err));
  NEED(t->path, AIRY_EINPUT, "%s%s is missing", folder, f->name);
done:
  return rc;
}

static int is_visible(const struct dirent *entry) { return *entry->d_name != '.'; }

static int by_name(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

// Gives the subfolders' paths by name, and refuses OSKAR's files that are not among `read`.
static int list_folder(reader *r, const char *folder, const char *const *read, const char ***paths,
                       int64_t *count, airy_err *err) {
  int rc;
  struct dirent **entries = NULL;
  int found = scandir(*folder ? folder : ".", &entries, is_visible, by_name);
  NEED(found >= 0, errno == ENOMEM ? AIRY_ERUN : AIRY_EINPUT, "%s: %s", folder, strerror(errno));
  ALLOC(&r->scratch, *paths, found);
  *count = 0;
  for (int i = 0; i < found; i++) {
    const char *name = entries[i]->d_name, *path;
    struct stat status;
    PRINT(&r->scratch, path, "%s%s/", folder, name);
    if (!stat(path, &status) && strcmp(name, "__MACOSX") != 0) (*paths)[(*count)++] = path;
    for (const char *const *pattern = refused; *pattern; pattern++)
      NEED(fnmatch(*pattern, name, 0) || airy_words_find(read, name) >= 0, AIRY_EINPUT,
           "%s%s is not supported%s", folder, name, read == of_station ? " in a station" : " here");
  }
done:
  for (int i = 0; i < found; i++) free(entries[i]);
  free(entries);
  return rc;
}

static int check_rows(const table *t, const table *layout, airy_err *err) {
  int rc;
  NEED(!t->path || t->rows == layout->rows, AIRY_EINPUT, "%s has %s, but %s has %" PRId64, t->path,
       airy_text_count(t->rows, "row").text, layout->path, layout->rows);
done:
  return rc;
}

// One folder's own files.
static int read_level(reader *r, const char *folder, airy_oskar_station *level, airy_err *err) {
  int rc;
  table layout, taper, angle;
  TRY(need_table(r, folder, &layouts[0], &layout, err));
  TRY(read_table(r, folder, &tapers[0], &taper, err));
  if (!taper.path) TRY(read_table(r, folder, &tapers[1], &taper, err));
  TRY(read_table(r, folder, &angles, &angle, err));
  TRY(check_rows(&taper, &layout, err));
  if (angle.rows != 1) TRY(check_rows(&angle, &layout, err));
  for (int64_t i = 1; i < angle.rows; i++)
    NEED(angle.value[i][0] == angle.value[0][0], AIRY_EINPUT,
         "%s: row %" PRId64 " is %g and the first is %g, but mixed angles are not supported",
         angle.path, i + 1, angle.value[i][0], angle.value[0][0]);
  *level = (airy_oskar_station){.elements = layout.rows,
                                .turn_rad = angle.path ? angle.value[0][0] * AIRY_DEGREE : NAN};
  ALLOC(&r->scratch, level->element, layout.rows);
  for (int64_t i = 0; i < layout.rows; i++) {
    memcpy(level->element[i], layout.value[i], 3 * sizeof(double));
    level->element[i][3] = taper.path ? taper.value[i][0] : 1;
  }
done:
  return rc;
}

static int check_subfolders(const char *folder, int64_t count, int64_t rows, airy_err *err) {
  int rc;
  NEED(count == 1 || count == rows, AIRY_EINPUT,
       "%s has %s, expected 1, or one for each of the %" PRId64 " rows of its layout", folder,
       airy_text_count(count, "subfolder").text, rows);
done:
  return rc;
}

// Replaces each of a station's elements by those of its tile.
static int add_tiles(reader *r, const char *folder, const char **paths, int64_t count,
                     airy_oskar_station *station, airy_err *err) {
  int rc;
  airy_oskar_station *tile, whole = {.turn_rad = station->turn_rad};
  TRY(check_subfolders(folder, count, station->elements, err));
  ALLOC(&r->scratch, tile, count);
  for (int64_t i = 0; i < count; i++) {
    const char **deeper;
    int64_t depth;
    TRY(list_folder(r, paths[i], of_station, &deeper, &depth, err));
    NEED(!depth, AIRY_EINPUT, "%s: a tile may have no subfolders", deeper[0]);
    TRY(read_level(r, paths[i], &tile[i], err));
    double turn_rad = isnan(tile[i].turn_rad) ? station->turn_rad : tile[i].turn_rad;
    if (isnan(turn_rad)) turn_rad = 0;
    NEED(
        isnan(whole.turn_rad) || turn_rad == whole.turn_rad, AIRY_EINPUT,
        "%sfeed_angle.txt differs from the rest of its station, but mixed angles are not supported",
        paths[i]);
    whole.turn_rad = turn_rad;
  }
  for (int64_t i = 0; i < station->elements; i++)
    whole.elements += tile[count == 1 ? 0 : i].elements;
  NEED(whole.elements <= MOST_ELEMENTS, AIRY_EINPUT, "%s has over %d elements", folder,
       MOST_ELEMENTS);
  ALLOC(&r->scratch, whole.element, whole.elements);
  for (int64_t i = 0, next = 0; i < station->elements; i++)
    for (int64_t k = 0; k < tile[count == 1 ? 0 : i].elements; k++, next++) {
      const double *outer = station->element[i], *inner = tile[count == 1 ? 0 : i].element[k];
      for (int axis = 0; axis < 3; axis++) whole.element[next][axis] = outer[axis] + inner[axis];
      whole.element[next][3] = outer[3] * inner[3];
    }
  *station = whole;
done:
  return rc;
}

static int read_station(reader *r, const char *folder, airy_oskar_station *station, airy_err *err) {
  int rc;
  const char **paths;
  int64_t tiles;
  double total = 0, size = 0;
  TRY(list_folder(r, folder, of_station, &paths, &tiles, err));
  TRY(read_level(r, folder, station, err));
  if (tiles) TRY(add_tiles(r, folder, paths, tiles, station, err));
  if (isnan(station->turn_rad)) station->turn_rad = 0;
  r->elements += station->elements;
  NEED(r->elements <= MOST_ELEMENTS, AIRY_EINPUT, "%s: the stations have over %d elements", folder,
       MOST_ELEMENTS);
  for (int64_t i = 0; i < station->elements; i++) {
    total += station->element[i][3];
    size += fabs(station->element[i][3]);
  }
  NEED(fabs(total) > 1e-12 * size, AIRY_EINPUT,
       "%sapodisation.txt: the weights add up to 0, so the station cannot be scaled to 1", folder);
  for (int64_t i = 0; i < station->elements; i++) station->element[i][3] /= fabs(total);
done:
  return rc;
}

static bool are_equal(const airy_oskar_station *a, const airy_oskar_station *b) {
  return a->elements == b->elements && a->turn_rad == b->turn_rad &&
         !memcmp(a->element, b->element, a->elements * sizeof *a->element);
}

static int add_station(reader *r, const char *folder, airy_oskar_model *model, int32_t *index,
                       airy_err *err) {
  int rc;
  airy_oskar_station own;
  TRY(read_station(r, folder, &own, err));
  for (*index = 0; *index < model->stations; ++*index)
    if (are_equal(&own, &model->station[*index])) goto done;
  model->station[*index] = own;
  COPY(r->pool, model->station[*index].element, own.element, own.elements);
  model->stations++;
done:
  return rc;
}

static int read_stations(reader *r, const char *folder, const table *layout,
                         airy_oskar_model *model, airy_err *err) {
  int rc;
  const char **paths;
  int64_t count;
  int32_t *index_of; // [subfolder], plus one
  table map;
  TRY(list_folder(r, folder, of_telescope, &paths, &count, err));
  TRY(read_table(r, folder, &type_map, &map, err));
  TRY(map.path ? check_rows(&map, layout, err)
               : check_subfolders(folder, count, layout->rows, err));
  ALLOC(&r->scratch, index_of, count);
  ALLOC(r->pool, model->station, count);
  ALLOC(r->pool, model->station_of, model->antennas);
  for (int64_t i = 0; i < model->antennas; i++) {
    double type = map.path ? map.value[i][0] : (double)(count == 1 ? 0 : i);
    NEED(airy_is_whole(type) && type >= 0 && type < (double)count, AIRY_EINPUT,
         "%s: row %" PRId64 " is %g, expected the index of one of %s, from 0", map.path, i + 1,
         type, airy_text_count(count, "subfolder").text);
    int32_t *known = &index_of[(int64_t)type];
    if (!*known) {
      TRY(add_station(r, paths[(int64_t)type], model, known, err));
      ++*known;
    }
    model->station_of[i] = *known - 1;
  }
done:
  return rc;
}

static int check_place(const table *t, int64_t row, airy_err *err) {
  int rc;
  const double *at = t->value[row];
  NEED(fabs(at[0]) <= 360 && fabs(at[1]) <= 90 && fabs(at[2]) < 1e5, AIRY_EINPUT,
       "%s: row %" PRId64
       " is (%g, %g, %g), expected longitude and then latitude in degrees, and "
       "height in metres",
       t->path, row + 1, at[0], at[1], at[2]);
done:
  return rc;
}

static void to_geocentric(const double *place, double xyz_m[3]) {
  eraGd2gc(ERFA_WGS84, place[0] * AIRY_DEGREE, place[1] * AIRY_DEGREE, place[2], xyz_m);
}

static void to_local(const double *site, const double *xyz_m, double *enu_m) {
  double origin[3], longitude = site[0] * AIRY_DEGREE, latitude = site[1] * AIRY_DEGREE;
  to_geocentric(site, origin);
  double x = xyz_m[0] - origin[0], y = xyz_m[1] - origin[1], z = xyz_m[2] - origin[2];
  double outward = x * cos(longitude) + y * sin(longitude);
  enu_m[0] = y * cos(longitude) - x * sin(longitude);
  enu_m[1] = z * cos(latitude) - outward * sin(latitude);
  enu_m[2] = z * sin(latitude) + outward * cos(latitude);
}

static int read_layout(reader *r, const char *folder, const double *site, table *layout,
                       airy_oskar_model *model, airy_err *err) {
  enum { LOCAL, GEOCENTRIC, GEODETIC };
  int rc, kind = LOCAL;
  *layout = (table){0};
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    table found;
    TRY(read_table(r, folder, &layouts[i], &found, err));
    if (!found.path) continue;
    NEED(!layout->path, AIRY_EINPUT, "%s and %s both give the layout; remove one", layout->path,
         found.path);
    *layout = found;
    kind = i;
  }
  NEED(layout->path, AIRY_EINPUT, "%s has no layout.txt, layout_ecef.txt or layout_wgs84.txt",
       folder);
  NEED(layout->rows <= MOST_ANTENNAS, AIRY_EINPUT, "%s has over %d stations", layout->path,
       MOST_ANTENNAS);
  model->antennas = layout->rows;
  PRINT(r->pool, model->layout_path, "%s", layout->path);
  ALLOC(r->pool, model->enu_m, 3 * layout->rows);
  for (int64_t i = 0; i < layout->rows; i++) {
    double *enu_m = model->enu_m + 3 * i;
    memcpy(enu_m, layout->value[i], 3 * sizeof *enu_m);
    if (kind == GEODETIC) {
      TRY(check_place(layout, i, err));
      to_geocentric(layout->value[i], enu_m);
    }
    if (kind != LOCAL) to_local(site, enu_m, enu_m);
  }
done:
  return rc;
}

int airy_oskar_model_read(const char *folder, airy_oskar_listener *listen, void *self,
                          airy_pool *pool, airy_oskar_model *model, airy_err *err) {
  int rc;
  reader r = {.listen = listen, .self = self, .pool = pool};
  table site, layout;
  TRY(need_table(&r, folder, &position, &site, err));
  NEED(site.rows == 1, AIRY_EINPUT, "%s has %" PRId64 " rows, expected 1", site.path, site.rows);
  TRY(check_place(&site, 0, err));
  const double *at = site.value[0];
  *model = (airy_oskar_model){
      .longitude_deg = remainder(at[0], 360), .latitude_deg = at[1], .height_m = at[2]};
  TRY(read_layout(&r, folder, at, &layout, model, err));
  TRY(read_stations(&r, folder, &layout, model, err));
  PRINT(pool, model->gains_path, "%sgain_model.h5", folder);
  if (!airy_file_exists(model->gains_path)) model->gains_path = NULL;
done:
  airy_pool_free(&r.scratch);
  return rc;
}
