#include "io/radio/tec_screen.h"

#include <inttypes.h>
#include <math.h>

#include "core/base.h"

enum { MOST_PIXELS = 1 << 28 }; // in a plane

static int read_step(const airy_fits_image *image, int axis, const char *unit, double otherwise,
                     double *step, airy_err *err) {
  int rc;
  airy_phrase stated = airy_fits_text(image, airy_text_print("CUNIT%d", axis).text);
  NEED(airy_words_find((const char *[]){"", unit, NULL}, stated.text) >= 0, AIRY_EINPUT,
       "%s: CUNIT%d is '%s', expected %s", image->path, axis, stated.text, unit);
  TRY(airy_fits_number(image, airy_text_print("CDELT%d", axis).text, otherwise, step, err));
  NEED(*step > 1e-9, AIRY_EINPUT, "%s: CDELT%d is %g, expected a positive step in %s", image->path,
       axis, *step, unit);
done:
  return rc;
}

int airy_tec_screen_open(const char *path, airy_tec_screen *screen, airy_err *err) {
  int rc, status = 0, rank = 0;
  airy_fits_image *image = &screen->image;
  LONGLONG size[4] = {1, 1, 1, 1};
  bool is_table;
  double second_m;
  TRY(airy_fits_open_any(path, image, &is_table, err));
  if (!is_table) fits_get_img_dim(image->fits, &rank, &status);
  if (rank >= 2 && rank <= 4) fits_get_img_sizell(image->fits, rank, size, &status);
  // ARatmospy adds an axis of one frequency.
  NEED(rank >= 2 && rank <= 4 && size[3] == 1, AIRY_EINPUT, "%s: expected a cube (x, y, time)",
       path);
  TRY(airy_fits_check_length(image->fits, path, "its image", rank, size, err));
  NEED(airy_times(size[0], size[1]) <= MOST_PIXELS, AIRY_EINPUT, "%s has over %d pixels a plane",
       path, MOST_PIXELS);
  for (int k = 0; k < 3; k++) image->size[k] = size[k];
  TRY(read_step(image, 1, "m", NAN, &screen->pixel_m, err));
  TRY(read_step(image, 2, "m", screen->pixel_m, &second_m, err));
  NEED(fabs(second_m / screen->pixel_m - 1) < 1e-6, AIRY_EINPUT,
       "%s: CDELT2 is %g, expected square pixels of CDELT1, %g", path, second_m, screen->pixel_m);
  rc = read_step(image, 3, "s", NAN, &screen->step_s, err);
done:
  return rc;
}

int airy_tec_screen_read(const airy_tec_screen *screen, int64_t plane, double *values,
                         airy_err *err) {
  int rc;
  int64_t columns = screen->image.size[0], pixels = columns * screen->image.size[1];
  TRY(airy_fits_read_run(&screen->image, plane * pixels, pixels, values, err));
  for (int64_t i = 0; i < pixels; i++)
    NEED(isfinite(values[i]), AIRY_EINPUT,
         "%s: pixel (%" PRId64 ", %" PRId64 ", %" PRId64 ") is %g, expected a finite TEC",
         screen->image.path, i % columns + 1, i / columns + 1, plane + 1, values[i]);
done:
  return rc;
}
