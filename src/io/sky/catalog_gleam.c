// The GLEAM catalogue (Hurley-Walker et al. 2017, MNRAS 464, 1146), as a VOTable from VizieR.
#include <errno.h>
#include <expat.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/sky/catalog.h"

enum { SUBBANDS = 20, RA = 0, DEC, FLUX, MOST_USED = FLUX + SUBBANDS, MOST_FIELDS = 4096 };
enum { MOST_LEVELS = 64 };
static const int subband_mhz[SUBBANDS] = {76,  84,  92,  99,  107, 115, 122, 130, 143, 151,
                                          158, 166, 174, 181, 189, 197, 204, 212, 220, 227};

typedef struct {
  char name[16];
  const airy_unit *units;
  double factor; // 0 until its FIELD is met
  bool single;   // its datatype is float
} column;

typedef struct {
  double value[MOST_USED];
  int64_t line;
} row;

typedef struct {
  const char *path;
  XML_Parser parser;
  int used, level;
  column column[MOST_USED];
  column *of_field[MOST_FIELDS];
  bool in_table, finished;
  int64_t fields, cells, rows, room;
  row *row;
  column *open; // the cell being read, if it is wanted
  airy_phrase text;
  int rc;
  airy_err *err;
} reader;

static void want(reader *r, const char *name, const airy_unit *units) {
  r->column[r->used].units = units;
  snprintf(r->column[r->used++].name, sizeof r->column->name, "%s", name);
}

static void list_columns(reader *r, airy_spectrum spectrum) {
  static const airy_unit jy[] = {{"Jy", 1}, {"mJy", 1e-3}, {0}};
  want(r, "RAJ2000", airy_angle_units);
  want(r, "DEJ2000", airy_angle_units);
  if (spectrum == AIRY_SPECTRUM_FLAT) want(r, "Fintwide", jy);
  if (spectrum == AIRY_SPECTRUM_POWER_LAW) {
    want(r, "Fintfit200", jy);
    want(r, "alpha", NULL);
  }
  if (spectrum != AIRY_SPECTRUM_SUBBAND) return;
  for (int i = 0; i < SUBBANDS; i++) {
    char name[16];
    snprintf(name, sizeof name, "Fint%03d", subband_mhz[i]);
    want(r, name, jy);
  }
}

static const char *attribute(const char **pairs, const char *name) {
  while (*pairs && strcmp(*pairs, name) != 0) pairs += 2;
  return *pairs ? pairs[1] : "";
}

static int add_field(reader *r, const char **attributes, airy_err *err) {
  int rc;
  NEED(r->fields < MOST_FIELDS, AIRY_EINPUT, "the table has over %d columns", MOST_FIELDS);
  const char *unit = attribute(attributes, "unit");
  r->of_field[r->fields] = NULL;
  for (column *c = r->column; c < r->column + r->used; c++) {
    if (strcasecmp(c->name, attribute(attributes, "name")) != 0) continue;
    c->factor = c->units ? airy_unit_factor(c->units, unit) : 1;
    c->single = !strcmp(attribute(attributes, "datatype"), "float");
    NEED(c->factor > 0, AIRY_EINPUT, "%s has the unit '%s', expected one such as %s", c->name, unit,
         c->units ? c->units->name : "");
    r->of_field[r->fields] = c;
  }
  r->fields++;
done:
  return rc;
}

static int add_row(reader *r, airy_err *err) {
  int rc = AIRY_OK;
  if (!r->rows)
    for (const column *c = r->column; c < r->column + r->used; c++)
      NEED(c->factor, AIRY_EINPUT, "the table lacks GLEAM's column %s", c->name);
  if (r->rows == r->room) {
    r->room = 2 * r->room + 64;
    row *more = realloc(r->row, r->room * sizeof *more);
    HAVE_MEMORY(more);
    r->row = more;
  }
  r->row[r->rows++].line = (int64_t)XML_GetCurrentLineNumber(r->parser);
  r->cells = 0;
done:
  return rc;
}

// An empty cell is NaN.
static int end_cell(reader *r, airy_err *err) {
  const column *c = r->open;
  const char *text = airy_text_trim(r->text.text);
  double value = NAN;
  r->open = NULL;
  if (*text && !airy_text_number(text, &value))
    return FAILURE(AIRY_EINPUT, "%s is '%.40s', expected a number", c->name, text);
  r->row[r->rows - 1].value[c - r->column] = (c->single ? (float)value : value) * c->factor;
  return AIRY_OK;
}

static void stop_on(reader *r, int rc) {
  if (!rc) return;
  r->rc = airy_err_prefix(rc, r->err, "%s:%lu", r->path, XML_GetCurrentLineNumber(r->parser));
  r->in_table = false;
  r->finished = true;
  XML_StopParser(r->parser, XML_FALSE);
}

// The table is the first that has a column named GLEAM.
static void on_start(void *self, const char *tag, const char **attributes) {
  reader *r = self;
  airy_err *err = r->err;
  if (++r->level > MOST_LEVELS)
    stop_on(r, FAILURE(AIRY_EINPUT, "nested over %d levels deep", MOST_LEVELS));
  if (r->finished) return;
  if (r->in_table && r->rows && !strcmp(tag, "TD")) {
    r->open = r->cells < r->fields ? r->of_field[r->cells] : NULL;
    r->cells++;
    r->text.text[0] = 0;
  } else if (r->in_table && !strcmp(tag, "TR")) {
    stop_on(r, add_row(r, err));
  } else if (!strcmp(tag, "TABLE")) {
    r->fields = 0;
    for (int i = 0; i < r->used; i++) r->column[i].factor = 0;
  } else if (!r->rows && !strcmp(tag, "FIELD")) {
    r->in_table |= !strcasecmp(attribute(attributes, "name"), "GLEAM");
    stop_on(r, add_field(r, attributes, err));
  } else if (r->in_table && !strcmp(tag, "STREAM")) {
    stop_on(r, FAILURE(AIRY_EINPUT, "the table is binary, expected TABLEDATA"));
  }
}

static void on_text(void *self, const char *text, int length) {
  reader *r = self;
  size_t used = r->open ? strlen(r->text.text) : 0;
  if (r->open) snprintf(r->text.text + used, sizeof r->text.text - used, "%.*s", length, text);
}

static void on_end(void *self, const char *tag) {
  reader *r = self;
  airy_err *err = r->err;
  r->level--;
  if (!r->in_table) return;
  if (r->open) stop_on(r, end_cell(r, err));
  if (r->in_table && !strcmp(tag, "TR") && r->cells != r->fields)
    stop_on(r, FAILURE(AIRY_EINPUT, "the row has %lld cells, expected %lld", (long long)r->cells,
                       (long long)r->fields));
  if (!strcmp(tag, "TABLE")) {
    r->in_table = false;
    r->finished = true;
  }
}

static int parse(reader *r, airy_err *err) {
  int rc;
  FILE *file = fopen(r->path, "rb");
  NEED(file, AIRY_EINPUT, "%s: %s", r->path, strerror(errno));
  XML_SetUserData(r->parser, r);
  XML_SetElementHandler(r->parser, on_start, on_end);
  XML_SetCharacterDataHandler(r->parser, on_text);
  for (bool last = false; !last;) {
    char block[1 << 16];
    size_t bytes = fread(block, 1, sizeof block, file);
    NEED(!ferror(file), AIRY_EINPUT, "%s: %s", r->path, strerror(errno));
    last = bytes < sizeof block;
    bool ok = XML_Parse(r->parser, block, (int)bytes, last) == XML_STATUS_OK;
    TRY(r->rc);
    NEED(ok, AIRY_EINPUT, "%s:%lu: %s", r->path, XML_GetCurrentLineNumber(r->parser),
         XML_ErrorString(XML_GetErrorCode(r->parser)));
  }
  NEED(r->rows, AIRY_EINPUT,
       "%s has no table with rows and a column GLEAM; convert other VOTables to skyh5 with "
       "pyradiosky",
       r->path);
done:
  if (file) fclose(file);
  return rc;
}

static int fill_catalog(const reader *r, airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  int rc;
  int64_t n = r->rows, *line;
  double *columns, *hz;
  bool banded = catalog->spectrum == AIRY_SPECTRUM_SUBBAND;
  ALLOC(pool, columns, r->used * n);
  ALLOC(pool, line, n);
  ALLOC(pool, hz, banded ? SUBBANDS : n);
  for (int64_t i = 0; i < n; i++) {
    line[i] = r->row[i].line;
    for (int c = 0; c < r->used; c++) columns[c * n + i] = r->row[i].value[c];
  }
  for (int64_t i = 0; i < (banded ? SUBBANDS : n); i++)
    hz[i] = 1e6 * (banded ? subband_mhz[i] : 200);
  catalog->sources = n;
  catalog->line = line;
  catalog->bands = banded ? SUBBANDS : 1;
  catalog->longitude_rad = columns;
  catalog->latitude_rad = columns + DEC * n;
  catalog->values = columns + FLUX * n;
  if (banded) catalog->band_hz = hz;
  if (catalog->spectrum == AIRY_SPECTRUM_POWER_LAW) {
    catalog->reference_hz = hz;
    catalog->spectral_index = catalog->values + n;
  }
done:
  return rc;
}

int airy_catalog_read_gleam(const char *path, airy_spectrum spectrum, airy_pool *pool,
                            airy_catalog *catalog, airy_err *err) {
  int rc;
  reader r = {.path = path, .parser = XML_ParserCreate(NULL), .err = err};
  *catalog =
      (airy_catalog){.path = path, .frame = AIRY_FK5, .spectrum = spectrum, .stokes = 1, .unit = 1};
  HAVE_MEMORY(r.parser);
  list_columns(&r, spectrum);
  TRY(parse(&r, err));
  rc = fill_catalog(&r, pool, catalog, err);
done:
  XML_ParserFree(r.parser);
  free(r.row);
  return rc;
}
