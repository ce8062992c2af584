// The text sky models of WSClean, DP3 and OSKAR, whose Format line names the columns.
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/file.h"
#include "io/sky/components.h"
#include "io/text/cells.h"

enum { MOST_COLUMNS = 64 };

typedef enum {
  NAME,
  TYPE,
  PATCH,
  RA,
  DEC,
  RA_DEGREES,
  DEC_DEGREES,
  STOKES_I,
  STOKES_Q,
  STOKES_U,
  STOKES_V,
  FREQUENCY,
  INDEX,
  LOGARITHMIC,
  MAJOR,
  MINOR,
  ORIENTATION,
  ABSOLUTE,
  ROLES
} role;

static const char *const role_names[] = {[NAME] = "Name",
                                         [TYPE] = "Type",
                                         [PATCH] = "Patch",
                                         [RA] = "Ra",
                                         [DEC] = "Dec",
                                         [RA_DEGREES] = "RaD",
                                         [DEC_DEGREES] = "DecD",
                                         [STOKES_I] = "I",
                                         [STOKES_Q] = "Q",
                                         [STOKES_U] = "U",
                                         [STOKES_V] = "V",
                                         [FREQUENCY] = "ReferenceFrequency",
                                         [INDEX] = "SpectralIndex",
                                         [LOGARITHMIC] = "LogarithmicSI",
                                         [MAJOR] = "MajorAxis",
                                         [MINOR] = "MinorAxis",
                                         [ORIENTATION] = "Orientation",
                                         [ABSOLUTE] = "OrientationIsAbsolute",
                                         [ROLES] = NULL};

typedef struct {
  airy_catalog *catalog;
  airy_lines lines;
  int columns;
  const char *name[MOST_COLUMNS], *preset[MOST_COLUMNS];
  int role_of[MOST_COLUMNS]; // -1 for a column that we do not know
  int column_of[ROLES];      // -1 if absent
  bool has_commas;           // between the columns' names
  const char *cell[MOST_COLUMNS];
} reader;

static const char blanks[] = " \t";

#define NEED_LINE(ok, format, ...) \
  NEED(ok, AIRY_EINPUT, "%s:%" PRId64 ": " format, r->catalog->path, r->lines.number, __VA_ARGS__)
#define EXPECT_CELL(ok, which, expected) \
  NEED_LINE(ok, "%s is '%.80s', expected %s", role_names[which], cell_of(r, which), expected)

// The first of `stops` that is outside quotes and brackets, or the end.
static char *find_bare(char *at, const char *stops) {
  for (char closing = 0; *at && (closing || !strchr(stops, *at)); at++) {
    if (closing)
      closing = (char)(*at == closing ? 0 : closing);
    else if (*at == '[')
      closing = ']';
    else if (*at == '\'' || *at == '"')
      closing = *at;
  }
  return at;
}

static char *unquoted(char *cell) {
  cell = airy_text_trim(cell);
  size_t length = strlen(cell);
  if (length < 2 || !strchr("'\"", *cell) || cell[length - 1] != *cell) return cell;
  cell[length - 1] = 0;
  return airy_text_trim(cell + 1);
}

// Cuts out the cell at *at, and moves past the blanks and the one comma that follow it.
static char *next_cell(char **at, const char *stops) {
  char *cell = *at, *end = find_bare(cell, stops);
  *at = end + strspn(end, blanks);
  if (**at == ',') *at += 1 + strspn(*at + 1, blanks);
  *end = 0;
  return cell;
}

// Where the columns' names start, and their length; or NULL if this is no Format line.
static const char *find_format(const char *line, size_t length, size_t *span) {
  const char *end = line + length, *at = line + strspn(line, " \t#\"");
  if (!strncasecmp(at, "format", 6) && at[6 + strspn(at + 6, blanks)] == '=') {
    at += 6 + strspn(at + 6, blanks) + 1;
    *span = (size_t)(end - at);
    return at;
  }
  if (*at != '(') return NULL;
  const char *close = memrchr(at, ')', (size_t)(end - at));
  if (!close) return NULL;
  const char *sign = close + 1 + strspn(close + 1, blanks);
  if (*sign != '=' || strncasecmp(sign + 1 + strspn(sign + 1, blanks), "format", 6) != 0)
    return NULL;
  *span = (size_t)(close - at - 1);
  return at + 1;
}

bool airy_catalog_is_format_line(const char *line, size_t length) {
  return find_format(line, length, &(size_t){0});
}

static void close_up_signs(char *text) {
  for (char *sign = text; *(sign = find_bare(sign, "=")); sign++) {
    const char *rest = sign + 1 + strspn(sign + 1, blanks);
    while (sign > text && strchr(blanks, sign[-1])) sign--;
    *sign = '=';
    memmove(sign + 1, rest, strlen(rest) + 1);
  }
}

static int read_format(reader *r, char *at, airy_err *err) {
  int rc;
  for (int i = 0; i < ROLES; i++) r->column_of[i] = -1;
  r->has_commas = *find_bare(at, ",");
  close_up_signs(at);
  at += strspn(at, blanks);
  for (r->columns = 0; at[strspn(at, ", \t")]; r->columns++) {
    NEED_LINE(r->columns < MOST_COLUMNS, "over %d columns", MOST_COLUMNS);
    char *name = next_cell(&at, ", \t"), *preset = name + strcspn(name, "=");
    if (*preset) *preset++ = 0;
    int known = r->role_of[r->columns] = airy_words_find(role_names, name);
    r->name[r->columns] = name;
    r->preset[r->columns] = unquoted(preset);
    if (known < 0) continue;
    NEED_LINE(r->column_of[known] < 0, "the column %s is repeated", name);
    r->column_of[known] = r->columns;
  }
  const int *at_column = r->column_of;
  NEED_LINE((at_column[RA] < 0) != (at_column[RA_DEGREES] < 0) &&
                (at_column[DEC] < 0) != (at_column[DEC_DEGREES] < 0) && at_column[STOKES_I] >= 0,
            "expected the columns %s", "Ra or RaD, Dec or DecD, and I");
done:
  return rc;
}

// A name may hold blanks, where commas part the cells.
static int split_row(reader *r, char *at, airy_err *err) {
  int rc;
  bool by_commas = r->has_commas && *find_bare(at, ",");
  for (int i = 0; i < r->columns; i++) {
    bool is_name = r->role_of[i] == NAME || r->role_of[i] == PATCH;
    r->cell[i] = unquoted(next_cell(&at, is_name && by_commas ? "," : ", \t"));
  }
  NEED_LINE(!at[strspn(at, ", \t")], "has more cells than the format's %d columns", r->columns);
done:
  return rc;
}

static const char *value_in(const reader *r, int column) {
  return *r->cell[column] ? r->cell[column] : r->preset[column];
}

static const char *cell_of(const reader *r, role which) {
  return r->column_of[which] < 0 ? "" : value_in(r, r->column_of[which]);
}

static bool is_left_empty(const reader *r, role which) {
  return r->column_of[which] >= 0 && !*r->cell[r->column_of[which]];
}

// An empty cell is 0.
static int read_number(const reader *r, role which, double *value, airy_err *err) {
  int rc;
  *value = 0;
  EXPECT_CELL(!*cell_of(r, which) || airy_text_number(cell_of(r, which), value), which, "a number");
done:
  return rc;
}

// An empty cell is true.
static int read_flag(const reader *r, role which, bool *flag, airy_err *err) {
  static const char *const words[] = {"false", "true", "f", "t", "0", "1", "no", "yes", NULL};
  int rc, index = *cell_of(r, which) ? airy_words_find(words, cell_of(r, which)) : 1;
  EXPECT_CELL(index >= 0, which, "true or false");
  *flag = index % 2;
done:
  return rc;
}

// As "hh:mm:ss.s" or "-dd.mm.ss.s", in the unit of its first part.
static bool parse_sixtieths(const char *text, char mark, double *value) {
  double sign = *text == '-' ? -1 : 1, part[3] = {0};
  text += *text == '-' || *text == '+';
  for (int i = 0; i < 2; i++) {
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 3 || text[digits] != mark) return false;
    for (; *text != mark; text++) part[i] = 10 * part[i] + (*text - '0');
    text++;
  }
  if (!strspn(text, "0123456789") || !airy_text_number(text, &part[2])) return false;
  *value = sign * (part[0] + part[1] / 60 + part[2] / 3600);
  return part[1] < 60 && part[2] <= 60;
}

static int read_angle(const reader *r, bool is_ra, double *rad, airy_err *err) {
  static const airy_unit units[] = {{"rad", 1}, {"deg", AIRY_DEGREE}, {0}};
  int rc;
  role in_degrees = is_ra ? RA_DEGREES : DEC_DEGREES;
  role which = r->column_of[in_degrees] >= 0 ? in_degrees : is_ra ? RA : DEC;
  const char *text = cell_of(r, which);
  bool parsed = true;
  if (airy_text_number(text, rad))
    *rad *= which == in_degrees ? AIRY_DEGREE : 1;
  else if (which != in_degrees && parse_sixtieths(text, is_ra ? ':' : '.', rad))
    *rad *= is_ra ? 15 * AIRY_DEGREE : AIRY_DEGREE;
  else
    parsed = airy_text_quantity(text, units, rad);
  const char *forms = is_ra ? "hh:mm:ss.s, a number with deg or rad, or radians, within a turn"
                            : "dd.mm.ss.s, a number with deg or rad, or radians, up to a pole";
  EXPECT_CELL(parsed && fabs(*rad) <= (is_ra ? 2 * AIRY_PI : AIRY_PI / 2) + 1e-6, which,
              which != in_degrees ? forms
              : is_ra             ? "degrees, within a turn"
                                  : "degrees, up to 90");
done:
  return rc;
}

// A number, or a list of them. -1 if it is neither, or too long.
static int parse_terms(const char *text, double terms[AIRY_MOST_SPECTRAL_TERMS]) {
  if (*text != '[') return !*text ? 0 : airy_text_number(text, terms) ? 1 : -1;
  int count = 0;
  for (text += 1 + strspn(text + 1, blanks); *text != ']'; count++) {
    const char *end =
        count < AIRY_MOST_SPECTRAL_TERMS ? airy_text_leading_number(text, &terms[count]) : NULL;
    if (!end || !strchr(" \t,]", *end)) return -1;
    text = end + strspn(end, blanks);
    if (*text == ',') text += 1 + strspn(text + 1, blanks);
  }
  return text[1] ? -1 : count;
}

static int check_other_columns(const reader *r, airy_err *err) {
  int rc = AIRY_OK;
  for (int i = 0; i < r->columns; i++) {
    if (r->role_of[i] >= 0) continue;
    double terms[AIRY_MOST_SPECTRAL_TERMS];
    int count = parse_terms(value_in(r, i), terms);
    while (count > 0 && !terms[count - 1]) count--;
    NEED_LINE(!count, "%s is '%.80s', but that column is supported only if it is empty or zero",
              r->name[i], value_in(r, i));
  }
done:
  return rc;
}

static int read_shape(const reader *r, airy_gaussian *shape, airy_err *err) {
  int rc;
  bool absolute;
  TRY(read_number(r, MAJOR, &shape->major_rad, err));
  TRY(read_number(r, MINOR, &shape->minor_rad, err));
  TRY(read_number(r, ORIENTATION, &shape->angle_rad, err));
  TRY(read_flag(r, ABSOLUTE, &absolute, err));
  shape->major_rad *= AIRY_DEGREE / 3600;
  shape->minor_rad *= AIRY_DEGREE / 3600;
  shape->angle_rad *= AIRY_DEGREE;
  if (!absolute && !r->catalog->first_relative_line && airy_gaussian_has_size(*shape))
    r->catalog->first_relative_line = r->lines.number;
done:
  return rc;
}

static int read_row(const reader *r, airy_components *list, airy_err *err) {
  enum { UNSTATED, POINT, GAUSSIAN, SHAPELET };
  static const char *const types[] = {
      [UNSTATED] = "", [POINT] = "POINT", [GAUSSIAN] = "GAUSSIAN", [SHAPELET] = "SHAPELET", NULL};
  int rc, type = airy_words_find(types, cell_of(r, TYPE));
  if (is_left_empty(r, NAME) && is_left_empty(r, TYPE)) return AIRY_OK; // it declares a patch
  EXPECT_CELL(type >= 0, TYPE, "POINT or GAUSSIAN");
  if (type == SHAPELET) {
    r->catalog->shapelets++;
    goto done;
  }
  airy_component c = {.line = r->lines.number};
  double terms[AIRY_MOST_SPECTRAL_TERMS];
  bool logarithmic;
  TRY(check_other_columns(r, err));
  TRY(read_angle(r, true, &c.ra_rad, err));
  TRY(read_angle(r, false, &c.dec_rad, err));
  EXPECT_CELL(*cell_of(r, STOKES_I), STOKES_I, "a flux in Jy");
  const role stokes[] = {STOKES_I, STOKES_Q, STOKES_U, STOKES_V};
  for (int k = 0; k < 4; k++) TRY(read_number(r, stokes[k], &c.stokes_jy[k], err));
  TRY(read_number(r, FREQUENCY, &c.reference_hz, err));
  TRY(read_flag(r, LOGARITHMIC, &logarithmic, err));
  c.linear = !logarithmic;
  c.terms = parse_terms(cell_of(r, INDEX), terms);
  EXPECT_CELL(c.terms >= 0, INDEX, "a number, or a list of up to 16 such as [-0.7, 0.1]");
  if (type != POINT) TRY(read_shape(r, &c.shape, err));
  rc = airy_err_prefix(airy_components_add(list, c, terms, err), err, "%s:%" PRId64,
                       r->catalog->path, c.line);
done:
  return rc;
}

int airy_catalog_read_skymodel(const char *path, airy_pool *pool, airy_catalog *catalog,
                               airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_components list = {0};
  reader state = {.catalog = catalog}, *r = &state;
  *catalog = (airy_catalog){.path = path};
  TRY(airy_file_read_text(path, AIRY_MOST_CATALOG_BYTES, &scratch, &r->lines.next, err));
  for (char *line; (line = airy_lines_next(&r->lines));) {
    size_t span;
    char *format = (char *)find_format(line, strlen(line), &span);
    line += strspn(line, blanks);
    if (format) { // models that were joined have one each
      format[span] = 0;
      TRY(read_format(r, format, err));
    } else if (*line != '#' && line[strspn(line, ", \t")]) {
      NEED_LINE(r->columns, "expected %s before the first row",
                "a line 'Format = Name, Type, ...'");
      TRY(split_row(r, line, err));
      TRY(read_row(r, &list, err));
    }
  }
  rc = airy_components_finish(&list, pool, catalog, err);
done:
  airy_components_free(&list);
  airy_pool_free(&scratch);
  return rc;
}
