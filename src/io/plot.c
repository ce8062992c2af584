#include "io/plot.h"

#include <cairo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base.h"
#include "io/file.h"

enum { WIDTH = 1000, HEIGHT = 640, LEFT = 95, RIGHT = 850, TOP = 50, BOTTOM = 570 };
enum { BAR_LEFT = 875, BAR_RIGHT = 897, TICK = 5, MOST_DECADES = 12 };

// Maps values, or their logarithms, from low to high onto pixels.
typedef struct {
  double low, high, from_pixel, to_pixel;
  bool log;
} scale;

static double fraction(const scale *s, double value) {
  return (value - s->low) / (s->high - s->low);
}

static double pixel(const scale *s, double value) {
  return s->from_pixel + fraction(s, value) * (s->to_pixel - s->from_pixel);
}

static scale fit_scale(const double *values, int64_t count, bool log, double margin,
                       double from_pixel, double to_pixel) {
  scale s = {INFINITY, -INFINITY, from_pixel, to_pixel, log};
  for (int64_t i = 0; i < count; i++) {
    double value = log ? log10(values[i]) : values[i];
    if (isfinite(value)) s.low = fmin(s.low, value), s.high = fmax(s.high, value);
  }
  if (s.low > s.high) s.low = s.high = 0;
  if (log) s.low = fmax(s.low, s.high - MOST_DECADES);
  double span = s.high - s.low, pad = margin * span;
  if (span <= 1e-9 * fabs(s.high)) pad = 0.5 + 1e-3 * fabs(s.high);
  if (log) pad = fmax(pad, 0.55 - span / 2); // so that a decade's tick shows
  s.low -= pad, s.high += pad;
  return s;
}

// Dark blue through green to yellow, growing steadily lighter.
static void set_colour(cairo_t *cr, double level) {
  static const double stops[][3] = {{0.27, 0.00, 0.33},
                                    {0.23, 0.32, 0.55},
                                    {0.13, 0.57, 0.55},
                                    {0.37, 0.79, 0.38},
                                    {0.95, 0.85, 0.10}};
  double at = fmin(fmax(level, 0), 1) * (COUNT_OF(stops) - 1), rgb[3];
  int k = (int)fmin(at, COUNT_OF(stops) - 2);
  for (int c = 0; c < 3; c++) rgb[c] = stops[k][c] + (at - k) * (stops[k + 1][c] - stops[k][c]);
  cairo_set_source_rgb(cr, rgb[0], rgb[1], rgb[2]);
}

// `anchor` is the share of the text that lies before (x, y).
static void label(cairo_t *cr, const char *text, double x, double y, double anchor, bool upright) {
  cairo_text_extents_t size;
  cairo_text_extents(cr, text, &size);
  cairo_save(cr);
  cairo_translate(cr, x, y);
  if (upright) cairo_rotate(cr, -AIRY_PI / 2);
  cairo_move_to(cr, -anchor * size.x_advance, 5);
  cairo_show_text(cr, text);
  cairo_restore(cr);
}

typedef enum { BELOW, TO_THE_LEFT, TO_THE_RIGHT } side;

static void draw_ticks(cairo_t *cr, const scale *s, side where, double edge) {
  double rough = (s->high - s->low) / 8, decade = pow(10, floor(log10(rough)));
  double step = decade * (rough <= decade       ? 1
                          : rough <= 2 * decade ? 2
                          : rough <= 5 * decade ? 5
                                                : 10);
  if (s->log) step = fmax(step, 1);
  double out = where == TO_THE_LEFT ? -TICK : TICK;
  for (int64_t k = (int64_t)ceil(s->low / step); (double)k * step <= s->high; k++) {
    double value = (double)k * step, at = floor(pixel(s, value)) + 0.5;
    char text[32];
    snprintf(text, sizeof text, s->log ? "%g" : "%.8g", s->log ? pow(10, value) : value);
    cairo_move_to(cr, where == BELOW ? at : edge, where == BELOW ? edge : at);
    cairo_rel_line_to(cr, where == BELOW ? 0 : out, where == BELOW ? out : 0);
    cairo_stroke(cr);
    if (where == BELOW)
      label(cr, text, at, edge + 3 * out, 0.5, false);
    else
      label(cr, text, edge + 2 * out, at, where == TO_THE_LEFT, false);
  }
}

static void draw_frame(cairo_t *cr, const airy_scatter *plot, const scale *x, const scale *y,
                       const scale *colour) {
  for (int row = TOP; row < BOTTOM; row++) {
    set_colour(cr, (double)(BOTTOM - row) / (BOTTOM - TOP));
    cairo_rectangle(cr, BAR_LEFT, row, BAR_RIGHT - BAR_LEFT, 1);
    cairo_fill(cr);
  }
  cairo_set_source_rgb(cr, 0, 0, 0);
  cairo_set_line_width(cr, 1);
  cairo_rectangle(cr, LEFT + 0.5, TOP + 0.5, RIGHT - LEFT, BOTTOM - TOP);
  cairo_rectangle(cr, BAR_LEFT + 0.5, TOP + 0.5, BAR_RIGHT - BAR_LEFT, BOTTOM - TOP);
  cairo_stroke(cr);
  cairo_select_font_face(cr, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
  cairo_set_font_size(cr, 13);
  draw_ticks(cr, x, BELOW, BOTTOM);
  draw_ticks(cr, y, TO_THE_LEFT, LEFT);
  draw_ticks(cr, colour, TO_THE_RIGHT, BAR_RIGHT);
  cairo_set_font_size(cr, 15);
  label(cr, plot->title, (LEFT + RIGHT) / 2., TOP / 2., 0.5, false);
  label(cr, plot->x_label, (LEFT + RIGHT) / 2., BOTTOM + 45, 0.5, false);
  label(cr, plot->y_label, 20, (TOP + BOTTOM) / 2., 0.5, true);
  label(cr, plot->colour_label, WIDTH - 18, (TOP + BOTTOM) / 2., 0.5, true);
}

static void draw_scatter(cairo_t *cr, const airy_scatter *plot) {
  scale x = fit_scale(plot->x, plot->points, false, 0.02, LEFT, RIGHT);
  scale y = fit_scale(plot->y, plot->points, plot->log_y, 0.03, BOTTOM, TOP);
  scale colour = fit_scale(plot->colour, plot->points, false, 0, BOTTOM, TOP);
  int half = plot->points > 30000 ? 1 : plot->points > 1000 ? 2 : 3;
  cairo_set_source_rgb(cr, 1, 1, 1);
  cairo_paint(cr);
  for (int64_t i = 0; i < plot->points; i++) {
    double height = plot->log_y ? log10(plot->y[i]) : plot->y[i];
    if (!(height >= y.low && height <= y.high)) continue;
    set_colour(cr, fraction(&colour, plot->colour[i]));
    cairo_rectangle(cr, round(pixel(&x, plot->x[i])) - half, round(pixel(&y, height)) - half,
                    2 * half, 2 * half);
    cairo_fill(cr);
  }
  draw_frame(cr, plot, &x, &y, &colour);
}

static cairo_status_t append(void *stream, const unsigned char *data, unsigned length) {
  return fwrite(data, 1, length, stream) == length ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_NO_MEMORY;
}

int airy_plot_scatter(const char *path, const airy_scatter *scatter, airy_err *err) {
  int rc;
  char *png = NULL;
  size_t bytes = 0;
  FILE *stream = open_memstream(&png, &bytes);
  cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, WIDTH, HEIGHT);
  cairo_t *cr = cairo_create(surface);
  HAVE_MEMORY(stream);
  draw_scatter(cr, scatter);
  cairo_status_t status = cairo_status(cr);
  if (!status) status = cairo_surface_write_to_png_stream(surface, append, stream);
  NEED(!status, AIRY_ERUN, "%s: %s", path, cairo_status_to_string(status));
  HAVE_MEMORY(!fflush(stream));
  rc = airy_file_save(path, png, (int64_t)bytes, err);
done:
  cairo_destroy(cr);
  cairo_surface_destroy(surface);
  if (stream) fclose(stream);
  free(png);
  return rc;
}
