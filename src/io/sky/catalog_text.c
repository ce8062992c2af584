// pyradiosky's text catalogues.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/sky/catalog.h"
#include "io/text/table.h"

enum { ID, LONGITUDE, LATITUDE, FLUX, FREQUENCY, INDEX, ROLES };

static const struct {
  const char *name;
  int role;
  airy_sky_frame frame;
} named_columns[] = {{"SOURCE_ID", ID, 0},
                     {"RA_ICRS", LONGITUDE, AIRY_ICRS},
                     {"Dec_ICRS", LATITUDE, AIRY_ICRS},
                     {"RA_J2000", LONGITUDE, AIRY_FK5},
                     {"Dec_J2000", LATITUDE, AIRY_FK5},
                     {"DE_J2000", LATITUDE, AIRY_FK5},
                     {"l_galactic", LONGITUDE, AIRY_GALACTIC},
                     {"b_galactic", LATITUDE, AIRY_GALACTIC},
                     {"Flux", FLUX, 0},
                     {"Flux_Density_I_Jy", FLUX, 0},
                     {"Frequency", FREQUENCY, 0},
                     {"Spectral_Index", INDEX, 0}};

static const airy_unit flux_units[] = {
    {"Jy", 1}, {"Jansky", 1}, {"mJy", 1e-3}, {"MJy", 1e6}, {"uJy", 1e-6}, {"µJy", 1e-6}, {0}};

typedef struct {
  int64_t of_role[ROLES]; // -1 if absent
  airy_sky_frame frame[ROLES];
  int64_t bands, *of_band; // Flux_150_MHz and the like
  double *band_hz;
} columns;

#define NEED_HEADER(ok, format, ...) \
  NEED(ok, AIRY_EINPUT, "%s:%" PRId64 ": " format, table->path, table->header_line, __VA_ARGS__)

static bool band_in_name(const char *name, double *hz) {
  char words[64];
  if (strncasecmp(name, "flux", 4) != 0) return false;
  snprintf(words, sizeof words, "%s", name + 4);
  for (char *c = words; (c = strchr(c, '_'));) *c = ' ';
  return airy_text_quantity(words, airy_frequency_units, hz) && *hz > 0;
}

static int find_columns(const airy_table *table, airy_pool *pool, columns *found, airy_err *err) {
  int rc;
  const char *names[COUNT_OF(named_columns) + 1] = {0};
  for (int i = 0; i < COUNT_OF(named_columns); i++) names[i] = named_columns[i].name;
  for (int role = 0; role < ROLES; role++) found->of_role[role] = -1;
  ALLOC(pool, found->of_band, table->columns);
  ALLOC(pool, found->band_hz, table->columns);
  for (int64_t column = 0; column < table->columns; column++) {
    const char *name = table->name[column];
    if (!*name) continue; // pandas's index, or a spreadsheet's margin
    NEED_HEADER(!airy_text_ends_with(name, "_B1950") && !strcasestr(name, "_fk"),
                "the frame of '%s' is not supported; transform the sky to ICRS with pyradiosky",
                name);
    if (!strncasecmp(name, "flux", 4) && strcasestr(name, "error")) continue;
    if (band_in_name(name, &found->band_hz[found->bands])) {
      found->of_band[found->bands++] = column;
      continue;
    }
    int known = airy_words_find(names, name);
    NEED_HEADER(known >= 0, "unknown column '%s'; %s", name, airy_words_suggest(names, name).text);
    int role = named_columns[known].role;
    NEED_HEADER(found->of_role[role] < 0, "column '%s' repeats an earlier one", name);
    found->of_role[role] = column;
    found->frame[role] = named_columns[known].frame;
  }
  const int64_t *at = found->of_role;
  NEED_HEADER(
      at[LONGITUDE] >= 0 && at[LATITUDE] >= 0 && found->frame[LONGITUDE] == found->frame[LATITUDE],
      "expected the columns %s", "RA_ICRS and Dec_ICRS, or RA_J2000 and Dec_J2000");
  NEED_HEADER((at[FLUX] >= 0) != (found->bands > 0), "expected %s",
              "either one column Flux, or columns such as Flux_150_MHz");
  NEED_HEADER(at[INDEX] < 0 || at[FREQUENCY] >= 0, "%s", "Spectral_Index needs a Frequency column");
  NEED_HEADER(found->bands < 2 || at[FREQUENCY] < 0, "%s",
              "a Frequency column goes with one flux column, not several");
  if (!found->bands) found->of_band[found->bands++] = at[FLUX];
done:
  return rc;
}

static int read_angles(const airy_table *table, int64_t column, airy_pool *pool,
                       const double **radians, airy_err *err) {
  int rc;
  double *angles;
  TRY(airy_table_numbers(table, column, airy_angle_units, pool, &angles, err));
  for (int64_t row = 0; row < table->rows; row++) angles[row] *= AIRY_DEGREE;
  *radians = angles;
done:
  return rc;
}

int airy_catalog_read_text(const char *path, airy_pool *pool, airy_catalog *catalog,
                           airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_table table;
  columns found = {0};
  *catalog = (airy_catalog){.path = path, .stokes = 1, .unit = 1};
  TRY(airy_table_read(path, "SOURCE_ID", &scratch, &table, err));
  TRY(find_columns(&table, pool, &found, err));
  catalog->sources = table.rows;
  catalog->frame = found.frame[LONGITUDE];
  catalog->bands = found.bands;
  catalog->band_hz = found.bands > 1 ? found.band_hz : NULL;
  catalog->spectrum = found.bands > 1 ? AIRY_SPECTRUM_FULL : AIRY_SPECTRUM_FLAT;
  COPY(pool, catalog->line, table.line, table.rows);
  TRY(read_angles(&table, found.of_role[LONGITUDE], pool, &catalog->longitude_rad, err));
  TRY(read_angles(&table, found.of_role[LATITUDE], pool, &catalog->latitude_rad, err));
  double *values, *column;
  ALLOC(pool, values, found.bands * table.rows);
  catalog->values = values;
  for (int64_t band = 0; band < found.bands; band++) {
    TRY(airy_table_numbers(&table, found.of_band[band], flux_units, &scratch, &column, err));
    memcpy(values + band * table.rows, column, table.rows * sizeof *column);
  }
  if (found.of_role[INDEX] < 0) goto done;
  catalog->spectrum = AIRY_SPECTRUM_POWER_LAW;
  TRY(airy_table_numbers(&table, found.of_role[FREQUENCY], airy_frequency_units, pool, &column,
                         err));
  catalog->reference_hz = column;
  TRY(airy_table_numbers(&table, found.of_role[INDEX], NULL, pool, &column, err));
  catalog->spectral_index = column;
done:
  airy_pool_free(&scratch);
  return rc;
}
