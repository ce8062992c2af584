#include "io/array/formats/tiff.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

#include "core/base.h"
#include "io/array/formats/tiff_directory.h"

enum { MOST_TILE_BYTES = 1 << 30, METAMORPH_PLANES = 33629 };

// Zstandard shrinks a blank image about 32,000 times.
enum { MOST_RATIO = 1 << 16 };

static const airy_phrase lost_description = {"its description lies past its end"};

// Keeps the first error, if it is given a place, and has libtiff print nothing.
static int note(TIFF *tiff, void *reason, const char *module, const char *format, va_list args) {
  (void)tiff;
  (void)module;
  airy_phrase *text = reason;
  if (text && !*text->text) vsnprintf(text->text, sizeof text->text, format, args);
  return 1;
}

// libtiff goes on without a tag that is cut off. Without its description, a stack has other axes.
static int note_loss(TIFF *tiff, void *reason, const char *module, const char *format,
                     va_list args) {
  airy_phrase warning = {""}, *text = reason;
  if (text && !*text->text && strstr(format, "IO error"))
    note(tiff, &warning, module, format, args);
  if (text && strstr(warning.text, "ImageDescription")) *text = lost_description;
  return 1;
}

// Borrows the descriptor; end with TIFFCleanup. NULL on failure.
static TIFF *open_tiff(int fd, const char *mode, airy_phrase *reason) {
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (!options) return NULL;
  TIFFOpenOptionsSetErrorHandlerExtR(options, note, reason);
  TIFFOpenOptionsSetWarningHandlerExtR(options, note_loss, reason);
  lseek(fd, 0, SEEK_SET);
  TIFF *tiff = TIFFFdOpenExt(fd, "TIFF", mode, options);
  TIFFOpenOptionsFree(options);
  return tiff;
}

static int64_t short_field(TIFF *tiff, uint32_t tag) {
  uint16_t value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

static int64_t long_field(TIFF *tiff, uint32_t tag) {
  uint32_t value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

static int read_type(TIFF *tiff, const airy_array_source *source, airy_element *type,
                     airy_err *err) {
  int rc;
  const char *path = source->path;
  int64_t samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
  int64_t bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
  int64_t format = short_field(tiff, TIFFTAG_SAMPLEFORMAT);
  int64_t compression = short_field(tiff, TIFFTAG_COMPRESSION);
  NEED(samples == 1 || (source->takes_samples && samples > 1 && bits > 1), AIRY_EINPUT,
       "%s has %" PRId64 " samples a pixel, as colour does; expected 1", path, samples);
  NEED(samples == 1 || short_field(tiff, TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_YCBCR ||
           compression == COMPRESSION_JPEG,
       AIRY_EINPUT, "%s has the colours YCbCr, expected RGB", path);
  NEED((bits == 16 || bits == 32 || bits == 64 ||
        ((bits == 1 || bits == 8) && format != SAMPLEFORMAT_IEEEFP)) &&
           format <= SAMPLEFORMAT_VOID,
       AIRY_EINPUT,
       "%s has samples of %" PRId64 " bits and format %" PRId64
       ", expected integers or floats of 1, 8, 16, 32 or 64 bits",
       path, bits, format);
  NEED(long_field(tiff, TIFFTAG_IMAGEDEPTH) <= 1, AIRY_EINPUT,
       "%s has a page with an ImageDepth, expected a page for each plane", path);
  NEED(TIFFIsCODECConfigured((uint16_t)compression), AIRY_EINPUT,
       "%s has compression %" PRId64 ", which libtiff lacks", path, compression);
  type->bytes = (int)airy_div_up(bits, 8);
  type->kind = format == SAMPLEFORMAT_IEEEFP ? AIRY_FLOAT
               : format == SAMPLEFORMAT_INT  ? AIRY_SIGNED
                                             : AIRY_UNSIGNED;
done:
  return rc;
}

static void spread_bits(const uint8_t *row, int64_t first, int64_t end, uint8_t *to) {
  for (int64_t j = first; j < end; j++) to[j - first] = row[j / 8] >> (7 - j % 8) & 1;
}

// A strip is a tile as wide as the page.
static bool decode_parts(TIFF *tiff, const airy_frame *page, const airy_frame_window *w,
                         uint8_t *values) {
  int64_t size = page->type.bytes,
          step = page->interleaved ? (1 + page->more_samples) * size : size;
  int64_t parts = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  int64_t first_part = page->interleaved ? 0 : parts / (1 + page->more_samples) * page->sample;
  bool tiled = TIFFIsTiled(tiff), bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE) == 1;
  int64_t page_width = long_field(tiff, TIFFTAG_IMAGEWIDTH);
  int64_t width = tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : page_width;
  int64_t bottom = w->top + w->rows, right = w->left + w->columns;
  int64_t height = tiled ? long_field(tiff, TIFFTAG_TILELENGTH)
                         : airy_min(long_field(tiff, TIFFTAG_ROWSPERSTRIP), bottom);
  int64_t row_bytes = bits ? airy_div_up(width, 8) : width * step;
  bool in_place =
      !tiled && !bits && step == size && height && w->top % height == 0 && w->columns == width;
  bool ok = width && height && (in_place || airy_times(row_bytes, height) <= MOST_TILE_BYTES);
  uint8_t *part = ok && !in_place ? malloc(row_bytes * height) : NULL;
  if (!ok || (!in_place && !part)) return false;
  for (int64_t top = w->top - w->top % height; ok && top < bottom; top += height)
    for (int64_t left = w->left - w->left % width; ok && left < right; left += width) {
      int64_t rows = airy_min(height, bottom - top), bytes = rows * row_bytes;
      int64_t first_row = airy_max(w->top - top, 0), first = airy_max(w->left - left, 0);
      int64_t end = airy_min(width, right - left);
      int64_t number = first_part + top / height * airy_div_up(page_width, width) + left / width;
      uint8_t *to =
          values + ((top + first_row - w->top) * w->columns + left + first - w->left) * size;
      ok = (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
               tiff, (uint32_t)number, in_place ? to : part, bytes) == bytes;
      if (!ok || in_place) continue;
      for (int64_t row = first_row; row < rows; row++, to += w->columns * size) {
        const uint8_t *from = part + row * row_bytes;
        if (bits)
          spread_bits(from, first, end, to);
        else if (page->interleaved)
          for (int64_t x = first; x < end; x++)
            memcpy(to + (x - first) * size, from + x * step + page->sample * size, size);
        else
          memcpy(to, from + first * size, (end - first) * size);
      }
    }
  free(part);
  return ok;
}

// A frame's offset is that of its page's directory.
static bool decode(int fd, const airy_frame *page, const airy_frame_window *window, void *values) {
  // The header alone, as the first directory's description may grow with the number of pages.
  TIFF *tiff = open_tiff(fd, "rmh", NULL);
  bool ok = tiff && TIFFSetSubDirectory(tiff, page->offset);
  if (ok && page->more_samples && short_field(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG)
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  ok = ok && decode_parts(tiff, page, window, values);
  if (tiff) TIFFCleanup(tiff);
  return ok;
}

// Above what each codec reaches on a blank page.
static int64_t most_shrinkage(int64_t compression) {
  switch (compression) {
    case COMPRESSION_NONE: return 1;
    case COMPRESSION_PACKBITS:
    case COMPRESSION_LZW:
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE: return 1 << 12;
    default: return 1 << 18;
  }
}

// Plain strips that follow one another need no library. Others are checked against the length.
static void find_storage(TIFF *tiff, int64_t file_bytes, airy_frame *page) {
  bool plain = !page->more_samples && !TIFFIsTiled(tiff) &&
               short_field(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_NONE &&
               short_field(tiff, TIFFTAG_BITSPERSAMPLE) >= 8 &&
               short_field(tiff, TIFFTAG_FILLORDER) == FILLORDER_MSB2LSB;
  uint32_t parts = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  uint64_t start = TIFFGetStrileOffset(tiff, 0), end = start, length = (uint64_t)file_bytes;
  double stored = 0;
  for (uint32_t i = 0; i < parts && !page->fault; i++) {
    uint64_t offset = TIFFGetStrileOffset(tiff, i), bytes = TIFFGetStrileByteCount(tiff, i);
    if (!bytes) page->fault = AIRY_FRAME_UNWRITTEN;
    if (offset > length || bytes > length - offset) page->fault = AIRY_FRAME_TRUNCATED;
    plain &= offset == end;
    end = offset + bytes;
    stored += (double)bytes;
  }
  double bits = (double)short_field(tiff, TIFFTAG_BITSPERSAMPLE) * (1 + page->more_samples);
  if (!page->fault && 8 * stored * (double)most_shrinkage(short_field(tiff, TIFFTAG_COMPRESSION)) <
                          bits * (double)page->rows * (double)page->columns)
    page->fault = AIRY_FRAME_TRUNCATED;
  int64_t bytes = airy_times(airy_times(page->rows, page->columns), page->type.bytes);
  if (plain && !page->fault && end - start == (uint64_t)bytes) {
    page->offset = (int64_t)start;
    page->bytes = bytes;
    page->type.big_endian = TIFFIsBigEndian(tiff);
  } else {
    page->storage = AIRY_STORED_BY_LIBRARY;
    page->decode = decode;
    page->offset = (int64_t)TIFFCurrentDirOffset(tiff);
  }
}

// MetaMorph's STK files have one directory, and so have ImageJ's of over 4 GiB.
static int64_t frames_in_page(TIFF *tiff) {
  if (TIFFCurrentDirectory(tiff) || !TIFFLastDirectory(tiff)) return 1;
  const char *description = "";
  TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
  const char *images = strncmp(description, "ImageJ=", 7) ? NULL : strstr(description, "\nimages=");
  if (images) return airy_max(strtoll(images + 8, NULL, 10), 1);
  const TIFFField *field = TIFFFindField(tiff, METAMORPH_PLANES, TIFF_ANY);
  uint32_t planes = 1;
  if (field && TIFFFieldReadCount(field) == TIFF_VARIABLE2)
    TIFFGetField(tiff, METAMORPH_PLANES, &planes, &(void *){NULL});
  return airy_max(planes, 1);
}

static int list_page(TIFF *tiff, const airy_array_source *source, airy_pool *problems,
                     airy_err *err) {
  airy_frame page = {.rows = long_field(tiff, TIFFTAG_IMAGELENGTH),
                     .columns = long_field(tiff, TIFFTAG_IMAGEWIDTH)};
  const char *model = "";
  TIFFGetField(tiff, TIFFTAG_MODEL, &model);
  page.marks.dectris = airy_marks_names_dectris(model);
  int64_t count = problems ? 1 : frames_in_page(tiff);
  int rc = read_type(tiff, source, &page.type, err);
  if (rc && !problems) goto done;
  if (rc) {
    page.fault = AIRY_FRAME_CORRUPT;
    PRINT(problems, page.problem, "%s", err->text);
  } else {
    page.more_samples = (int)short_field(tiff, TIFFTAG_SAMPLESPERPIXEL) - 1;
    page.interleaved =
        page.more_samples && short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
    find_storage(tiff, source->bytes, &page);
  }
  NEED(count == 1 || page.storage == AIRY_STORED_PLAIN || page.fault, AIRY_EINPUT,
       "%s claims %" PRId64 " images in one directory, which only uncompressed files can have",
       source->path, count);
  rc = airy_array_source_add(source, page, page.fault ? 1 : count, err);
done:
  return rc;
}

// libtiff takes a directory whose link to the next is cut off for the last.
static bool has_whole_link(TIFF *tiff, const airy_array_source *source) {
  airy_tiff_directory directory;
  return !airy_tiff_directory_read(source, (int64_t)TIFFCurrentDirOffset(tiff), &directory,
                                   &(airy_err){""});
}

int airy_tiff_list_pages(const airy_array_source *source, airy_pool *problems, airy_err *err) {
  int rc;
  airy_phrase reason = {""};
  TIFF *tiff = open_tiff(source->fd, "rm", &reason);
  for (bool opened = tiff;; opened = TIFFReadDirectory(tiff)) {
    NEED(opened, AIRY_EINPUT, "%s: frame %" PRId64 " is truncated or corrupt: %s", source->path,
         source->list->count, *reason.text ? reason.text : "the directories form a loop");
    bool thumbnail = long_field(tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE;
    if (problems || !thumbnail || !source->list->count) TRY(list_page(tiff, source, problems, err));
    if (TIFFLastDirectory(tiff)) break;
  }
  NEED(has_whole_link(tiff, source), AIRY_EINPUT, "%s is truncated after frame %" PRId64,
       source->path, source->list->count - 1);
done:
  if (tiff) TIFFCleanup(tiff);
  return rc;
}

int airy_tiff_read_tags(int fd, const char *path, airy_pool *pool, airy_tiff_tags *tags,
                        airy_err *err) {
  int rc;
  airy_phrase reason = {""};
  const char *description = "";
  TIFF *tiff = open_tiff(fd, "rm", &reason);
  NEED(tiff, AIRY_EINPUT, "%s is truncated or corrupt: %s", path, reason.text);
  NEED(strcmp(reason.text, lost_description.text) != 0, AIRY_EINPUT, "%s is truncated: %s", path,
       reason.text);
  bool tiled = TIFFIsTiled(tiff);
  *tags = (airy_tiff_tags){
      .per_cm = short_field(tiff, TIFFTAG_RESOLUTIONUNIT) == RESUNIT_CENTIMETER,
      .first_byte = (int64_t)TIFFGetStrileOffset(tiff, 0),
      .part_rows = long_field(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
      .part_columns = long_field(tiff, tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH)};
  TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &tags->x_resolution);
  TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &tags->y_resolution);
  TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
  PRINT(pool, tags->description, "%s", description);
done:
  if (tiff) TIFFCleanup(tiff);
  return rc;
}

static bool recognise(const airy_array_source *source) {
  const char *head = source->head;
  return !memcmp(head, "II*", 4) || !memcmp(head, "II+", 4) || !memcmp(head, "MM\0*", 4) ||
         !memcmp(head, "MM\0+", 4);
}

static int list(const airy_array_source *source, airy_err *err) {
  int rc = airy_tiff_list_pages(source, NULL, err);
  for (int64_t i = 0; i < source->list->count; i++) {
    airy_frame *page = &source->list->at[i];
    page->in_tiff = true;
    page->marks =
        airy_marks_join(page->marks, source->list->at->marks); // often only the first says
    if (!page->fault && airy_frame_unpacked_bytes(page) / MOST_RATIO > source->bytes)
      page->fault = AIRY_FRAME_CORRUPT;
  }
  return rc;
}

const airy_array_format airy_tiff_format = {
    .name = "TIFF", .recognise = recognise, .list = list, .decode = decode};
