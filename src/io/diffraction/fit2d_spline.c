#include "io/diffraction/fit2d_spline.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "core/text.h"
#include "io/file.h"
#include "num/spline.h"

enum { MOST_BYTES = 16 << 20, LEAST_KNOTS = 8, LONGEST_NUMBER = 40 };

typedef struct {
  const char *path, *section;
  char *text, *at;
} cursor;

static int find_section(cursor *c, const char *title, airy_err *err) {
  int rc;
  c->section = title;
  c->at = strcasestr(c->text, title);
  NEED(c->at, AIRY_EINPUT, "%s has no section %s; expected a Fit2D spline", c->path, title);
  c->at += strcspn(c->at, "\r\n");
done:
  return rc;
}

// Fields may touch. The next then starts with its sign, or with one digit before its point.
static size_t number_length(const char *text) {
  size_t length = 0;
  for (bool point = false; text[length] && !isspace((unsigned char)text[length]); length++) {
    char c = text[length];
    if (length && (c == '-' || c == '+') && !strchr("EeDd", text[length - 1])) break;
    if (c == '.' && point) return length - 1;
    point |= c == '.';
  }
  return length;
}

static int read_numbers(cursor *c, int64_t count, double *values, airy_err *err) {
  int rc = AIRY_OK;
  for (int64_t i = 0, exponent_before = 0; i < count; i++) {
    char field[LONGEST_NUMBER + 1] = "";
    while (isspace((unsigned char)*c->at)) c->at++;
    size_t length = number_length(c->at);
    memcpy(field, c->at, airy_min((int64_t)length, LONGEST_NUMBER));
    c->at += length;
    // A file that is cut inside its last number shows it by the exponent alone.
    int64_t exponent = (int64_t)strlen(field + strcspn(field, "ED"));
    NEED(*c->at || (length && exponent >= exponent_before), AIRY_EINPUT,
         "%s ends inside its section %s", c->path, c->section);
    NEED(length <= LONGEST_NUMBER && airy_text_number(field, &values[i]) && isfinite(values[i]),
         AIRY_EINPUT, "%s: %s holds '%s', expected a number", c->path, c->section, field);
    exponent_before = exponent;
  }
done:
  return rc;
}

static int read_surface(cursor *c, const char *title, airy_pool *pool, airy_surface *surface,
                        airy_err *err) {
  int rc;
  double counts[2], *values;
  TRY(find_section(c, title, err));
  TRY(read_numbers(c, 2, counts, err));
  NEED(airy_is_whole(counts[0]) && airy_is_whole(counts[1]) &&
           fmin(counts[0], counts[1]) >= LEAST_KNOTS &&
           (counts[0] - 4) * (counts[1] - 4) <= (double)strlen(c->at),
       AIRY_EINPUT, "%s: %s has %g by %g knots, expected at least %d and all their coefficients",
       c->path, title, counts[0], counts[1], LEAST_KNOTS);
  for (int axis = AIRY_X; axis <= AIRY_Y; axis++) {
    int64_t knots = surface->knots[axis] = (int64_t)counts[axis];
    ALLOC(pool, values, knots);
    TRY(read_numbers(c, knots, values, err));
    bool rising = values[3] < values[4] && values[knots - 5] < values[knots - 4];
    for (int64_t i = 1; i < knots; i++) rising &= values[i - 1] <= values[i];
    NEED(rising, AIRY_EINPUT, "%s: the %c knots of %s do not rise", c->path, "xy"[axis], title);
    surface->knot[axis] = values;
  }
  int64_t coefficients = (surface->knots[AIRY_X] - 4) * (surface->knots[AIRY_Y] - 4);
  ALLOC(pool, values, coefficients);
  surface->coefficient = values;
  rc = read_numbers(c, coefficients, values, err);
done:
  return rc;
}

int airy_fit2d_spline_read(const char *path, airy_pool *pool, airy_fit2d_spline *spline,
                           airy_err *err) {
  int rc;
  cursor c = {.path = path};
  double region[4], sizes[3];
  TRY(airy_file_read_text(path, MOST_BYTES, pool, &c.text, err));
  TRY(find_section(&c, "VALID REGION", err));
  TRY(read_numbers(&c, 4, region, err));
  NEED(!region[0] && !region[1] && airy_is_whole(region[2]) && airy_is_whole(region[3]),
       AIRY_EINPUT, "%s: VALID REGION is %g, %g, %g, %g, expected 0, 0, columns, rows", path,
       region[0], region[1], region[2], region[3]);
  TRY(find_section(&c, "GRID SPACING", err));
  TRY(read_numbers(&c, 3, sizes, err));
  NEED(sizes[1] > 0 && sizes[2] > 0, AIRY_EINPUT,
       "%s: the pixel sizes are %g and %g, expected micrometres above 0", path, sizes[1], sizes[2]);
  *spline = (airy_fit2d_spline){
      (int64_t)region[3], (int64_t)region[2], {sizes[1] * 1e-6, sizes[2] * 1e-6}};
  TRY(read_surface(&c, "X-DISTORTION", pool, &spline->shift[AIRY_X], err));
  TRY(read_surface(&c, "Y-DISTORTION", pool, &spline->shift[AIRY_Y], err));
done:
  return rc;
}

// By the recursion of Cox and de Boor.
int64_t airy_surface_basis(const airy_surface *surface, int axis, double at, double basis[4]) {
  const double *knot = surface->knot[axis];
  int64_t knots = surface->knots[axis];
  at = fmin(fmax(at, knot[3]), knot[knots - 4]);
  int64_t first = airy_interval(knot + 3, sizeof *knot, knots - 6, at);
  basis[0] = 1;
  for (int degree = 1; degree <= 3; degree++) {
    double carried = 0;
    for (int i = 0; i < degree; i++) {
      double high = knot[first + 4 + i], low = knot[first + 4 + i - degree];
      double part = basis[i] / (high - low);
      basis[i] = carried + (high - at) * part;
      carried = (at - low) * part;
    }
    basis[degree] = carried;
  }
  return first;
}
