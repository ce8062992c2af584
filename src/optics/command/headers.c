// What an output holds besides its images: POPPY's cards, and the sweep's table.
#include <inttypes.h>

#include "io/file.h"
#include "optics/command/output.h"

enum { FORMAT_VERSION = 1, OTHER_CARDS = 16, MOST_WAVES_ON_ROOT = 64 };

typedef struct {
  airy_pool pool;
  int64_t cards;
  airy_card *card;
  airy_column *column;
} contents;

static void add_card(contents *c, airy_card card) { c->card[c->cards++] = card; }

static int list_contents(const airy_optics_task *task, contents *c, airy_err *err) {
  int rc;
  const airy_optics_system *s = &task->job.base;
  const airy_optics_sheet *sheet = task->job.sample.sheet;
  const airy_optics_image *psf = task->image;
  double mean_m = 0;
  ALLOC(&c->pool, c->card, OTHER_CARDS + 2 * s->weights.count);
  for (int64_t i = 0; i < s->weights.count; i++)
    mean_m += s->weights.at[i] * s->wavelengths_m.at[i] / s->weight_sum;
  add_card(
      c, (airy_card){
             .key = "WAVELEN", .comment = "weighted mean wavelength in metres", .number = mean_m});
  add_card(c, (airy_card){.key = "PIXELSCL",
                          .comment = sheet->in_arcsec ? "arcsec per sample" : "metres per sample",
                          .number = airy_optics_result_pixel(&task->job)});
  if (!s->fresnel) {
    add_card(c, (airy_card){.key = "OVERSAMP",
                            .comment = "of the FFTs",
                            .number = (double)s->oversample,
                            .whole = true});
    add_card(c, (airy_card){.key = "DET_SAMP",
                            .comment = "samples per detector pixel",
                            .number = (double)s->detector_samples,
                            .whole = true});
  }
  bool square = psf->width == psf->height;
  if (sheet->in_arcsec)
    add_card(c, (airy_card){.key = square ? "FOV" : "FOV_X",
                            .comment = "in arcsec",
                            .number = sheet->pixel * (double)psf->width});
  if (sheet->in_arcsec && !square)
    add_card(c, (airy_card){.key = "FOV_Y",
                            .comment = "in arcsec",
                            .number = sheet->pixel * (double)psf->height});
  add_card(c, (airy_card){.key = "NORMALIZ",
                          .comment = "the plane whose flux is 1",
                          .text = airy_optics_normalization_names[s->normalization]});
  add_card(c, (airy_card){.key = "NWAVES",
                          .comment = "wavelengths",
                          .number = (double)s->weights.count,
                          .whole = true});
  for (int64_t i = 0; i < 2 * s->weights.count; i++) {
    airy_card card = {.comment = i % 2 ? "its weight" : "in metres",
                      .number = (i % 2 ? s->weights : s->wavelengths_m).at[i / 2]};
    PRINT(&c->pool, card.key, "%s%" PRId64, i % 2 ? "WGHT" : "WAVE", i / 2);
    add_card(c, card);
  }
  ALLOC(&c->pool, c->column, task->job.sweep.keys);
  for (int key = 0; key < task->job.sweep.keys; key++)
    TRY(airy_optics_sweep_column(&task->job.sweep, key, &c->pool, &c->column[key], err));
done:
  return rc;
}

static airy_h5_dataset shape_of(const airy_optics_task *task, const airy_optics_image *image) {
  airy_h5_dataset what = {.rank = image->sheet || task->job.sweep.keys, .shape = {image->layers}};
  what.shape[what.rank++] = image->height;
  what.shape[what.rank++] = image->width;
  return what;
}

// The file is made at its full length once that is known.
int airy_optics_create_fits(airy_optics_task *task, const char *path, const airy_stamp *stamp,
                            airy_err *err) {
  int rc;
  contents c = {0};
  airy_shared_file *file = NULL;
  const airy_optics_sweep *sweep = &task->job.sweep;
  char **header, *table = NULL;
  int64_t length = 0, table_bytes = 0;
  TRY(list_contents(task, &c, err));
  add_card(&c, (airy_card){.key = "AIRYVERS", .comment = "airy's version", .text = airy_version()});
  add_card(
      &c,
      (airy_card){
          .key = "AIRYFMT", .comment = "of this layout", .number = FORMAT_VERSION, .whole = true});
  add_card(&c, (airy_card){.key = "AIRYPRNT",
                           .comment = "fingerprint of the inputs and settings",
                           .text = stamp->fingerprint.text});
  add_card(&c, (airy_card){.key = "AIRYSETS", .comment = NULL, .text = stamp->settings});
  add_card(&c, (airy_card){.key = "AIRYCMD", .comment = NULL, .text = stamp->command});
  ALLOC(&c.pool, header, task->images);
  for (int64_t i = 0; i < task->images; i++) {
    const airy_optics_image *image = &task->image[i];
    const airy_optics_sheet *sheet = &task->job.sample.sheet[image->sheet];
    airy_card scale = {.key = "PIXELSCL",
                       .comment = sheet->in_arcsec ? "arcsec per sample" : "metres per sample",
                       .number = sheet->pixel * (double)image->binning};
    airy_h5_dataset what = shape_of(task, image);
    TRY(airy_fits_image_header(image->fits_name, airy_optics_value_bytes(task), what.rank,
                               what.shape, i ? &scale : c.card, i ? 1 : c.cards, &c.pool,
                               &header[i], err));
    task->image[i].offset = length += (int64_t)strlen(header[i]);
    length +=
        airy_round_up(image->layers * image->height * image->width * airy_optics_value_bytes(task),
                      AIRY_FITS_BLOCK);
  }
  if (sweep->keys)
    TRY(airy_fits_table("SWEEP", c.column, sweep->keys, sweep->points, &c.pool, &table,
                        &table_bytes, err));
  TRY(airy_file_create(path, NULL, 0, length + table_bytes, err));
  TRY(airy_shared_file_open(airy_comm_alone(), path, &file, err));
  for (int64_t i = 0, bytes; i < task->images; i++) {
    bytes = (int64_t)strlen(header[i]);
    TRY(airy_shared_file_write(file, task->image[i].offset - bytes, header[i], bytes, err));
  }
  rc = airy_shared_file_write(file, length, table, table_bytes, err);
done:
  rc = airy_shared_file_close(airy_comm_alone(), file, rc, err);
  airy_pool_free(&c.pool);
  return rc;
}

static int add_column(hid_t file, const airy_column *column, int64_t rows, airy_pool *pool,
                      airy_err *err) {
  int rc;
  char *name;
  PRINT(pool, name, "sweep/%s", column->name);
  for (char *slash = name + strlen("sweep/"); (slash = strchr(slash, '/'));) *slash = '_';
  if (column->texts)
    return airy_h5_add_texts(file, name, column->texts,
                             (airy_h5_dataset){.rank = 1, .shape = {rows}}, err);
  TRY(airy_h5_add(file, name, H5T_NATIVE_DOUBLE,
                  (airy_h5_dataset){.rank = 1 + (column->width > 1),
                                    .shape = {rows, column->width},
                                    .values = column->numbers},
                  err));
  rc = airy_h5_set_attribute(file, name, "unit", column->unit, err);
done:
  return rc;
}

static int set_card(hid_t file, const char *object, const airy_card *card, airy_err *err) {
  int64_t whole = (int64_t)(card->whole ? card->number : 0);
  if (card->text) return airy_h5_set_attribute(file, object, card->key, card->text, err);
  return airy_h5_set_numbers(
      file, object, card->key, card->whole ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
      (airy_h5_dataset){.values = card->whole ? (const void *)&whole : &card->number}, err);
}

// The cards are on the root and on the PSF, wherever a reader looks first. The root has HDF5's
// oldest header, where the time to add attributes grows as the cube of their number, so a long
// band's are on the PSF alone.
int airy_optics_create_h5(const airy_optics_task *task, const char *path, const airy_stamp *stamp,
                          airy_err *err) {
  int rc;
  contents c = {0};
  hid_t file = -1;
  TRY(list_contents(task, &c, err));
  TRY(airy_h5_create(path, &file, err));
  int64_t waves = task->job.base.weights.count,
          on_root = c.cards - (waves > MOST_WAVES_ON_ROOT ? 2 * waves : 0);
  H5Fset_libver_bounds(file, H5F_LIBVER_V18, H5F_LIBVER_LATEST);
  TRY(airy_stamp_write_h5(file, stamp, err));
  TRY(set_card(file, "/",
               &(airy_card){.key = "airy_format", .number = FORMAT_VERSION, .whole = true}, err));
  for (const airy_optics_image *image = task->image; image < task->image + task->images; image++) {
    TRY(airy_h5_add(file, image->h5_name,
                    airy_optics_value_bytes(task) == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE,
                    shape_of(task, image), err));
    TRY(set_card(
        file, image->h5_name,
        &(airy_card){.key = "PIXELSCL",
                     .number = task->job.sample.sheet[image->sheet].pixel * (double)image->binning},
        err));
  }
  for (int64_t i = 0; i < c.cards; i++) TRY(set_card(file, "psf", &c.card[i], err));
  for (int64_t i = 0; i < on_root; i++) TRY(set_card(file, "/", &c.card[i], err));
  for (int key = 0; key < task->job.sweep.keys; key++)
    TRY(add_column(file, &c.column[key], task->job.sweep.points, &c.pool, err));
done:
  airy_pool_free(&c.pool);
  return airy_h5_close(file, path, rc, err);
}
