// Reads the arrays of elements, from FITS files or from the library's caller.
#include <float.h>
#include <inttypes.h>

#include "core/lock.h"
#include "io/file.h"
#include "io/fits.h"
#include "num/finite.h"
#include "optics/reader.h"

// What the header of a map's file says.
typedef struct {
  const char *const *scale_keys; // the cards to look for, the best first
  airy_phrase scale, scale_unit, unit;
} headers;

static void note_scale(const airy_fits_image *image, headers *h) {
  for (const char *const *key = h->scale_keys; key && *key && !*h->scale.text; key++)
    h->scale = airy_fits_text(image, *key);
  h->scale_unit = airy_fits_text(image, "PIXUNIT");
}

typedef struct {
  airy_optics_map map;
  headers headers;
} description;

static int describe_file(const char *path, int64_t layer, airy_fits_image *image, description *d,
                         airy_err *err) {
  int rc;
  TRY(airy_fits_open(path, image, err));
  NEED(layer < image->size[2], AIRY_EINPUT,
       "%s has %" PRId64 " layer(s), and none with the index %" PRId64, path, image->size[2],
       layer);
  d->map =
      (airy_optics_map){.size = {image->size[0], image->size[1]}, .floats = image->fits_floats};
  note_scale(image, &d->headers);
  d->headers.unit = airy_fits_text(image, "BUNIT");
done:
  return rc;
}

static int read_file(airy_optics_reader *r, const airy_yaml *node, int64_t layer,
                     airy_optics_map *map, headers *h, airy_err *err) {
  AIRY_HOLDING(AIRY_LOCK_HDF5); // for CFITSIO
  int rc;
  airy_lockstep *step = r->inputs ? &r->inputs->step : NULL;
  airy_fits_image image = {0};
  description d = {.headers = *h};
  const char *path;
  TRY(airy_file_beside(node->text, node->path, r->pool, &path, err));
  if (r->inputs) TRY(airy_inputs_add_linked(r->inputs, path, err));
  if (airy_lockstep_leads(step)) TRY(describe_file(path, layer, &image, &d, err));
  TRY(airy_lockstep_share(step, AIRY_OK, &d, sizeof d, err));
  d.headers.scale_keys = h->scale_keys; // rank 0's pointer means nothing here
  *map = d.map;
  *h = d.headers;
  int64_t bytes = airy_times(airy_times(map->size[0], map->size[1]), map->floats ? 4 : 8);
  HAVE_MEMORY(map->values = airy_pool_alloc_huge(r->pool, bytes, 1));
  if (image.fits) TRY(airy_fits_read(&image, layer, map->floats, map->values, err));
  rc = airy_lockstep_share(step, AIRY_OK, map->values, bytes, err);
done:
  airy_fits_close(&image);
  return rc;
}

static void flip(airy_optics_map *map, int axis) {
  size_t bytes = map->floats ? 4 : 8;
  int64_t width = map->size[0], height = map->size[1];
  for (int64_t y = 0; y < (axis ? height / 2 : height); y++)
    for (int64_t x = 0; x < (axis ? width : width / 2); x++) {
      char held[8], *one = (char *)map->values + (y * width + x) * bytes;
      char *other = (char *)map->values +
                    (axis ? (height - 1 - y) * width + x : y * width + width - 1 - x) * bytes;
      memcpy(held, one, bytes);
      memcpy(one, other, bytes);
      memcpy(other, held, bytes);
    }
}

static double size_at(const airy_optics_map *map, int64_t at) {
  return fabs(airy_optics_map_at(map, at));
}

// The largest size in a row, and NaN if it has one. Sizes rank as their bits do, which vectorises.
static double largest_in_row(const airy_optics_map *map, int64_t y) {
  const int64_t width = map->size[0];
  if (map->floats) {
    const char *row = (const char *)map->values + 4 * y * width;
    int32_t most = 0;
    float size;
    for (int64_t x = 0; x < width; x++) {
      int32_t word;
      memcpy(&word, row + 4 * x, 4);
      word &= INT32_MAX;
      most = word > most ? word : most;
    }
    memcpy(&size, &most, 4);
    return size;
  }
  const double *row = (const double *)map->values + y * width;
  double most = 0, unsound = 0;
#pragma omp simd reduction(max : most) reduction(+ : unsound)
  for (int64_t x = 0; x < width; x++) {
    most = fabs(row[x]) > most ? fabs(row[x]) : most;
    unsound += row[x] * 0;
  }
  return most + unsound;
}

static int find_lit_window(airy_optics_map *map, const char *name, airy_err *err) {
  int rc = AIRY_OK;
  int64_t width = map->size[0];
  map->lit = (airy_optics_window){{width, map->size[1]}};
  map->largest = 0;
  for (int64_t y = 0; y < map->size[1]; y++) {
    int64_t first = 0, end = width;
    double largest = largest_in_row(map, y);
    for (int64_t x = 0; !isfinite(largest); x++)
      NEED(size_at(map, y * width + x) <= DBL_MAX, AIRY_EINPUT,
           "%s is not finite at x = %" PRId64 ", y = %" PRId64, name, x, y);
    if (largest == 0) continue;
    map->largest = fmax(map->largest, largest);
    while (size_at(map, y * width + first) == 0) first++;
    while (size_at(map, y * width + end - 1) == 0) end--;
    map->lit =
        (airy_optics_window){{airy_min(map->lit.first[0], first), airy_min(map->lit.first[1], y)},
                             {airy_max(map->lit.end[0], end), y + 1}};
  }
done:
  return rc;
}

static int read_map(airy_optics_reader *r, const airy_optics_optic *optic, const airy_yaml *node,
                    int64_t layer, airy_optics_map *map, headers *h, airy_err *err) {
  int rc;
  const char *name;
  TRY(airy_yaml_text(node, &name, err));
  for (const airy_optics_array *array = r->arrays;
       array < r->arrays + r->array_count && !map->values; array++) {
    if (strcmp(array->name, name) != 0) continue;
    *map = (airy_optics_map){.size = {array->width, array->height}, .source = array->values};
    NEED_AT(array->values && array->width > 0 && array->height > 0, node,
            "names an empty array, '%s'", name);
    map->values = (void *)array->values; // which only a flip would change
    if (optic->flips[0] || optic->flips[1])
      map->values = airy_pool_copy(r->pool, array->values, airy_times(array->width, array->height),
                                   sizeof(double));
    HAVE_MEMORY(map->values);
    h->unit = (airy_phrase){"m"};
  }
  if (!map->values) TRY_AT(node, read_file(r, node, layer, map, h, err));
  HAVE_MEMORY(map->values);
  for (int axis = 0; axis < 2; axis++)
    if (optic->flips[axis]) flip(map, axis);
  TRY_AT(node, find_lit_window(map, name, err));
done:
  return rc;
}

// An OPD's window bounds nothing.
static bool renew_map(airy_optics_optic *optic, airy_optics_map *map, bool bounds_light) {
  airy_optics_window before = map->lit;
  int64_t count = map->size[0] * map->size[1];
  if (map->values != map->source) memcpy(map->values, map->source, count * sizeof(double));
  for (int axis = 0; axis < 2; axis++)
    if (optic->flips[axis]) flip(map, axis);
  if (!bounds_light) return airy_doubles_within(map->values, count, DBL_MAX);
  return !find_lit_window(map, "", &(airy_err){""}) && !memcmp(&before, &map->lit, sizeof before);
}

bool airy_optics_optic_renew(airy_optics_optic *optic, bool slopes_count) {
  const unsigned amplitude = 1U << AIRY_OPTICS_T;
  bool stands = true;
  for (int which = 0; which < 2; which++) {
    bool is_amplitude = !which && optic->draw == airy_optics_draw_maps;
    if (!optic->map[which].source) continue;
    stands &= renew_map(optic, &optic->map[which], is_amplitude) && !optic->map[1].filled &&
              !optic->map[1].wraps && (is_amplitude || !slopes_count);
    optic->swept_layers |= optic->layers & (is_amplitude ? amplitude : ~amplitude);
  }
  for (airy_optics_optic *part = optic->part; part < optic->part + optic->parts; part++) {
    stands &= airy_optics_optic_renew(part, slopes_count);
    optic->swept_layers |= part->swept_layers;
  }
  return stands;
}

static bool is_phase(const char *unit) {
  return airy_words_find(WORDS("rad", "radian", "radians"), unit) >= 0;
}

static int read_opd_unit(airy_optics_reader *r, airy_optics_optic *optic, const airy_yaml *opd,
                         airy_phrase unit, airy_err *err) {
  int rc;
  const airy_yaml *node = airy_optics_get(r, optic->node, "opdunits");
  if (node) snprintf(unit.text, sizeof unit.text, "%s", node->text);
  NEED_AT(*unit.text, opd, "%s", "has no unit; give opdunits, or BUNIT in its header");
  optic->map[1].factor =
      is_phase(unit.text) ? 0.5 / AIRY_PI : airy_optics_unit(unit.text, AIRY_OPTICS_LENGTH);
  NEED_AT(optic->map[1].factor > 0, node ? node : opd,
          "is in '%s', expected meter, micron, nm or radian", unit.text);
  optic->layers |= 1 << (is_phase(unit.text) ? AIRY_OPTICS_PHASE : AIRY_OPTICS_OPD);
done:
  return rc;
}

// The first file's scale counts, and the other's may only be a rounding of it.
static int take_scale(airy_optics_optic *optic, const airy_yaml *const files[2], const headers h[2],
                      airy_err *err) {
  int rc = AIRY_OK;
  for (int which = 0; which < 2; which++) {
    const char *unit = h[which].scale_unit.text;
    double pixel;
    if (!airy_text_number(h[which].scale.text, &pixel)) continue;
    double factor =
        *unit ? airy_optics_unit(unit, optic->image ? AIRY_OPTICS_ARCSECONDS : AIRY_OPTICS_LENGTH)
              : 1;
    NEED_AT(factor > 0, files[which], "has the PIXUNIT '%s', expected %s; set plane, or pixelscale",
            unit, optic->image ? "an angle in an image plane" : "a length in a pupil");
    pixel *= factor;
    NEED_AT(!optic->pixel || fabs(pixel / optic->pixel - 1) < 0.01, files[which],
            "has the scale %g, but the transmission has %g; give pixelscale", pixel, optic->pixel);
    if (!optic->pixel) optic->pixel = pixel;
  }
done:
  return rc;
}

int airy_optics_optic_read_maps(airy_optics_reader *r, airy_optics_optic *optic, airy_err *err) {
  int rc;
  const airy_yaml *files[] = {airy_optics_get(r, optic->node, "transmission"),
                              airy_optics_get(r, optic->node, "opd")};
  const airy_yaml *scale = airy_optics_get(r, optic->node, "pixelscale");
  airy_optics_map *map = optic->map;
  bool names_card = scale && strspn(scale->text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  const char *const *keys = names_card     ? WORDS(scale->text)
                            : optic->image ? WORDS("PIXELSCL", "PIXSCALE", "PUPLSCAL")
                                           : WORDS("PIXELSCL", "PUPLSCAL", "PIXSCALE");
  headers h[2] = {{keys}, {keys}};
  NEED_AT(files[0] || files[1], optic->node, "%s",
          "has a FITSOpticalElement with neither transmission nor opd");
  NEED_AT(files[1] || (!optic->index[1] && !airy_optics_get(r, optic->node, "opdunits")),
          optic->node, "%s", "has opdunits or opd_index, but no opd");
  for (int which = 0; which < 2; which++)
    if (files[which])
      TRY(read_map(r, optic, files[which], optic->index[which], &map[which], &h[which], err));
  if (files[1]) TRY(read_opd_unit(r, optic, files[1], h[1].unit, err));
  if (!files[0])
    map[0] = (airy_optics_map){.size = {map[1].size[0], map[1].size[1]},
                               .lit.end = {map[1].size[0], map[1].size[1]}};
  if (files[1]) {
    NEED_AT(!memcmp(map[0].size, map[1].size, sizeof map->size), files[1],
            "has %" PRId64 " x %" PRId64 " pixels, expected the transmission's %" PRId64
            " x %" PRId64,
            map[1].size[0], map[1].size[1], map->size[0], map->size[1]);
    NEED_AT(airy_min(map->size[0], map->size[1]) >= 4, files[1], "%s",
            "has under 4 pixels along an axis");
  }
  if (scale && !names_card)
    TRY(airy_optics_quantity(scale, optic->image ? AIRY_OPTICS_ARCSECONDS : AIRY_OPTICS_LENGTH,
                             &optic->pixel, err));
  else
    TRY(take_scale(optic, files, h, err));
  NEED_AT(
      optic->pixel > 0 && isfinite(optic->pixel), scale ? scale : files[!files[0]], "%s",
      "has no positive scale; give pixelscale, or PIXELSCL, PUPLSCAL or PIXSCALE in the header");
  // A grid may take its pixels for its own, though they differ by a thousandth.
  for (int a = 0; a < 2; a++) {
    double middle = (double)map->size[a] / 2, slack = 1e-3 * middle + 0.5;
    optic->bounds.low[a] = ((double)map->lit.first[a] - middle - slack) * optic->pixel;
    optic->bounds.high[a] = ((double)map->lit.end[a] - middle + slack) * optic->pixel;
    optic->lit.low[a] = ((double)map->lit.first[a] - middle) * optic->pixel;
    optic->lit.high[a] = ((double)map->lit.end[a] - middle) * optic->pixel;
  }
  optic->most_slope = 2 * map[1].factor * map[1].largest / optic->pixel;
  optic->diameter_m = optic->pixel * (double)airy_max(map->size[0], map->size[1]);
done:
  return rc;
}

int airy_optics_optic_read_surface(airy_optics_reader *r, airy_optics_optic *optic, airy_err *err) {
  int rc = AIRY_OK;
  const airy_yaml *file = airy_optics_get(r, optic->node, "surface");
  airy_optics_map *map = optic->map;
  headers h = {0};
  if (!file) goto done;
  TRY(read_map(r, optic, file, optic->index[0], map, &h, err));
  map->factor = *h.unit.text ? airy_optics_unit(h.unit.text, AIRY_OPTICS_LENGTH) : 1;
  NEED_AT(map->factor > 0, file, "has the BUNIT '%s', expected heights in meter, micron or nm",
          h.unit.text);
  if (!optic->pixels[0]) memcpy(optic->pixels, map->size, sizeof map->size);
  NEED_AT(!memcmp(map->size, optic->pixels, sizeof map->size), file,
          "has the shape [%" PRId64 ", %" PRId64 "], expected dm_shape's [%" PRId64 ", %" PRId64
          "]",
          map->size[1], map->size[0], optic->pixels[1], optic->pixels[0]);
  NEED_AT(airy_max(map->size[0], map->size[1]) <= AIRY_OPTICS_MOST_ACTUATORS, file,
          "has over %d actuators along an axis", AIRY_OPTICS_MOST_ACTUATORS);
done:
  return rc;
}
