#include "io/plot.h"

#include <cairo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base.h"
#include "io/file.h"

const bool airy_plots_are_built = true;

enum { WIDTH = 1000, HEIGHT = 640, LEFT = 95, RIGHT = 850, TOP = 50, BOTTOM = 570 };
enum { BAR_GAP = 25, BAR_WIDTH = 22, TICK = 5, MOST_DECADES = 12, BANDS = 24, LEAST_SIDE = 120 };

// Maps values, or their logarithms, from low to high onto pixels.
typedef struct {
  double low, high, from_pixel, to_pixel;
  bool log, grey;
  double band; // the step between contours, or 0
} scale;

static double fraction(const scale *s, double value) {
  return (value - s->low) / (s->high - s->low);
}

static double pixel(const scale *s, double value) {
  return s->from_pixel + fraction(s, value) * (s->to_pixel - s->from_pixel);
}

static scale fit_scale(const double *values, int64_t count, bool log, double margin,
                       double from_pixel, double to_pixel) {
  scale s = {.low = INFINITY,
             .high = -INFINITY,
             .from_pixel = from_pixel,
             .to_pixel = to_pixel,
             .log = log};
  for (int64_t i = 0; i < count; i++) {
    double value = log ? log10(values[i]) : values[i];
    if (isfinite(value)) {
      s.low = fmin(s.low, value);
      s.high = fmax(s.high, value);
    }
  }
  if (s.low > s.high) s.low = s.high = 0;
  if (log) s.low = fmax(s.low, s.high - MOST_DECADES);
  double span = s.high - s.low, pad = margin * span;
  if (span <= 1e-9 * fabs(s.high)) pad = 0.5 + 1e-3 * fabs(s.high);
  if (log) pad = fmax(pad, 0.55 - span / 2); // so that a decade's tick shows
  s.low -= pad;
  s.high += pad;
  return s;
}

// The least of 1, 2 or 5 times a power of ten that cuts the scale into no more than `parts`.
static double round_step(const scale *s, int parts) {
  double rough = (s->high - s->low) / parts, decade = pow(10, floor(log10(rough)));
  return decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
}

// The middle of a value's band, if there are bands.
static double banded(const scale *s, double value) {
  if (!s->band) return value;
  // A region that lies on a contour, as an electrode may, must not be speckled by rounding.
  return (floor(fmin(value, s->high - s->band / 2) / s->band + 1e-6) + 0.5) * s->band;
}

// Grey, or dark blue through green to yellow, growing steadily lighter. As 0xRRGGBB.
static uint32_t colour_of(const scale *s, double value) {
  static const double stops[][3] = {{0.27, 0.00, 0.33},
                                    {0.23, 0.32, 0.55},
                                    {0.13, 0.57, 0.55},
                                    {0.37, 0.79, 0.38},
                                    {0.95, 0.85, 0.10}};
  if (s->grey) return 0x010101 * (uint32_t)(255 * fmin(fmax(fraction(s, value), 0), 1));
  double at = fmin(fmax(fraction(s, banded(s, value)), 0), 1) * (COUNT_OF(stops) - 1);
  int k = (int)fmin(at, COUNT_OF(stops) - 2);
  uint32_t rgb = 0;
  for (int c = 0; c < 3; c++)
    rgb = rgb << 8 | (uint32_t)(255 * (stops[k][c] + (at - k) * (stops[k + 1][c] - stops[k][c])));
  return rgb;
}

static void fill_box(cairo_t *cr, uint32_t rgb, double x, double y, double width, double height) {
  cairo_set_source_rgb(cr, (rgb >> 16) / 255., (rgb >> 8 & 255) / 255., (rgb & 255) / 255.);
  cairo_rectangle(cr, x, y, width, height);
  cairo_fill(cr);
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
  double step = round_step(s, (int)fmax(2, fmin(8, fabs(s->to_pixel - s->from_pixel) / 55)));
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

static void fill_bar(cairo_t *cr, const scale *colour, double left) {
  for (int row = TOP; row < BOTTOM; row++) {
    double value =
        colour->low + (colour->high - colour->low) * (BOTTOM - row - 0.5) / (BOTTOM - TOP);
    fill_box(cr, colour_of(colour, value), left, row, BAR_WIDTH, 1);
  }
}

// Without a colour scale there is no bar.
static void draw_frame(cairo_t *cr, const airy_plot_labels *labels, const scale *x, const scale *y,
                       const scale *colour) {
  double left = x->from_pixel, right = x->to_pixel, bottom = y->from_pixel, top = y->to_pixel;
  double bar = right + BAR_GAP;
  if (colour) fill_bar(cr, colour, bar);
  cairo_set_source_rgb(cr, 0, 0, 0);
  cairo_set_line_width(cr, 1);
  cairo_rectangle(cr, left + 0.5, top + 0.5, right - left, bottom - top);
  if (colour) cairo_rectangle(cr, bar + 0.5, TOP + 0.5, BAR_WIDTH, BOTTOM - TOP);
  cairo_stroke(cr);
  cairo_select_font_face(cr, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
  cairo_set_font_size(cr, 13);
  draw_ticks(cr, x, BELOW, bottom);
  draw_ticks(cr, y, TO_THE_LEFT, left);
  if (colour) draw_ticks(cr, colour, TO_THE_RIGHT, bar + BAR_WIDTH);
  cairo_set_font_size(cr, 15);
  label(cr, labels->title, (LEFT + RIGHT) / 2., TOP / 2., 0.5, false);
  label(cr, labels->x, (left + right) / 2, bottom + 45, 0.5, false);
  label(cr, labels->y, left - 75, (top + bottom) / 2, 0.5, true);
  if (colour) label(cr, labels->colour, bar + 107, (TOP + BOTTOM) / 2., 0.5, true);
}

static void draw_scatter(cairo_t *cr, const void *what, int panel) {
  (void)panel;
  const airy_scatter *plot = what;
  scale x = fit_scale(plot->x, plot->points, false, 0.02, LEFT, RIGHT);
  scale y = fit_scale(plot->y, plot->points, plot->log_y, 0.03, BOTTOM, TOP);
  scale colour = fit_scale(plot->colour, plot->colour ? plot->points : 0, false, 0, BOTTOM, TOP);
  int half = plot->points > 30000 ? 1 : plot->points > 1000 ? 2 : 3;
  cairo_set_source_rgb(cr, 0.12, 0.35, 0.65);
  cairo_set_line_width(cr, 1.2);
  cairo_set_line_join(cr, CAIRO_LINE_JOIN_ROUND);
  for (int64_t i = 0; i < plot->points; i++) {
    double height = plot->log_y ? log10(plot->y[i]) : plot->y[i];
    if (!(height >= y.low && height <= y.high))
      cairo_stroke(cr);
    else if (!plot->colour)
      cairo_line_to(cr, pixel(&x, plot->x[i]), pixel(&y, height));
    else
      fill_box(cr, colour_of(&colour, plot->colour[i]), round(pixel(&x, plot->x[i])) - half,
               round(pixel(&y, height)) - half, 2 * half, 2 * half);
  }
  cairo_stroke(cr);
  draw_frame(cr, &plot->labels, &x, &y, plot->colour ? &colour : NULL);
}

// Contours run from the first sample to the last, and cells half a step further.
static scale axis_scale(airy_range range, bool contours, double from_pixel, double to_pixel) {
  double margin = contours && range.count > 1 ? 0 : range.step / 2;
  return (scale){.low = range.first - margin,
                 .high = range.first + (double)(range.count - 1) * range.step + margin,
                 .from_pixel = from_pixel,
                 .to_pixel = to_pixel};
}

static double sample_at(const airy_range *range, const scale *s, double at_pixel) {
  double value =
      s->low + (at_pixel - s->from_pixel) / (s->to_pixel - s->from_pixel) * (s->high - s->low);
  return fmin(fmax((value - range->first) / range->step, 0), (double)(range->count - 1));
}

static double value_at(const airy_picture *plot, const scale *x, const scale *y, int column,
                       int row) {
  double i = sample_at(&plot->x, x, column + 0.5), j = sample_at(&plot->y, y, row + 0.5), value = 0;
  if (!plot->contours) {
    i = round(i);
    j = round(j);
  }
  for (int corner = 0; corner < 4; corner++) {
    double near_i = floor(i) + (corner & 1), near_j = floor(j) + (corner >> 1);
    double weight = (1 - fabs(i - near_i)) * (1 - fabs(j - near_j));
    if (weight > 0)
      value += weight * plot->values[(int64_t)near_j * plot->x.count + (int64_t)near_i];
  }
  return plot->log ? log10(value) : value;
}

// Hues go round by the golden angle, so that labels with near numbers are far apart in colour.
static uint32_t tint(const airy_picture *plot, const scale *x, const scale *y, int column, int row,
                     uint32_t grey) {
  int64_t i = llround(sample_at(&plot->x, x, column + 0.5)),
          j = llround(sample_at(&plot->y, y, row + 0.5));
  double label = plot->regions[j * plot->x.count + i], hue = fmod(label * 0.6180339887498949, 1);
  double light = 0.6 + 0.4 * (grey & 255) / 255, pale = fmod(label, 3) * 0.15;
  uint32_t rgb = 0;
  for (int c = 0; c < 3; c++) {
    double share = fmin(fmax(fabs(fmod(6 * hue + 4 * c, 6) - 3) - 1, 0), 1);
    rgb = rgb << 8 | (uint32_t)(255 * light * (pale + (1 - pale) * share));
  }
  return label ? rgb : grey;
}

static void shrink(scale *s, double pixels) {
  double middle = (s->from_pixel + s->to_pixel) / 2, half = s->to_pixel - middle;
  half = copysign(fmin(fabs(half), fmax(pixels, LEAST_SIDE) / 2), half);
  s->from_pixel = round(middle - half);
  s->to_pixel = round(middle + half);
}

static void draw_picture(cairo_t *cr, const void *what, int panel) {
  const airy_picture *plot = (const airy_picture *)what + panel;
  scale x = axis_scale(plot->x, plot->contours, LEFT, RIGHT);
  scale y = axis_scale(plot->y, plot->contours, BOTTOM, TOP);
  scale colour = fit_scale(plot->values, plot->x.count * plot->y.count, plot->log, 0, BOTTOM, TOP);
  colour.grey = plot->regions;
  double aspect = (x.high - x.low) / (y.high - y.low);
  if (plot->to_scale) {
    shrink(&x, (BOTTOM - TOP) * aspect);
    shrink(&y, (RIGHT - LEFT) / aspect);
  }
  if (plot->contours) {
    colour.band = round_step(&colour, BANDS);
    colour.low = floor(colour.low / colour.band + 1e-6) * colour.band;
    colour.high = ceil(colour.high / colour.band - 1e-6) * colour.band;
  }
  cairo_surface_t *surface = cairo_get_target(cr);
  cairo_surface_flush(surface);
  uint32_t *pixels = (uint32_t *)cairo_image_surface_get_data(surface), below[WIDTH] = {0};
  if (!pixels) return; // cairo is out of memory, which its status tells
  for (int row = (int)y.from_pixel - 1; row >= y.to_pixel; row--)
    for (int column = (int)x.from_pixel; column < x.to_pixel; column++) {
      double value = value_at(plot, &x, &y, column, row);
      uint32_t rgb = isfinite(value) ? colour_of(&colour, value) : 0xFFFFFF;
      if (plot->regions) rgb = tint(plot, &x, &y, column, row, rgb);
      bool border = plot->contours && ((below[column] && below[column] != rgb) ||
                                       (below[column - 1] && below[column - 1] != rgb));
      pixels[row * cairo_image_surface_get_width(surface) + panel * WIDTH + column] =
          border ? rgb >> 1 & 0x7F7F7F : rgb;
      below[column] = rgb;
    }
  cairo_surface_mark_dirty(surface);
  draw_frame(cr, &plot->labels, &x, &y, &colour);
}

static cairo_status_t append(void *stream, const unsigned char *data, unsigned length) {
  return fwrite(data, 1, length, stream) == length ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_NO_MEMORY;
}

static int save(const char *path, void (*draw)(cairo_t *, const void *, int), const void *what,
                int panels, airy_err *err) {
  int rc;
  char *png = NULL;
  size_t bytes = 0;
  FILE *stream = open_memstream(&png, &bytes);
  cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, panels * WIDTH, HEIGHT);
  cairo_t *cr = cairo_create(surface);
  HAVE_MEMORY(stream);
  fill_box(cr, 0xFFFFFF, 0, 0, panels * WIDTH, HEIGHT);
  for (int panel = 0; panel < panels; panel++) {
    draw(cr, what, panel);
    cairo_translate(cr, WIDTH, 0);
  }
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

int airy_plot_scatter(const char *path, const airy_scatter *scatter, airy_err *err) {
  return save(path, draw_scatter, scatter, 1, err);
}

int airy_plot_picture(const char *path, const airy_picture *picture, airy_err *err) {
  return save(path, draw_picture, picture, 1, err);
}

int airy_plot_pictures(const char *path, const airy_picture *pictures, int count, airy_err *err) {
  return save(path, draw_picture, pictures, count, err);
}
