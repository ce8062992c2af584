// Tells a catalogue's format by its content.
#include <stdio.h>
#include <string.h>

#include "io/file.h"
#include "io/held.h"
#include "io/sky/catalog.h"

enum { HEAD_BYTES = 1 << 16 };

typedef int text_reader(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err);

// By its header, or by a first row of numbers alone.
static text_reader *reader_of_text(const char *text) {
  const char *first_row = NULL;
  if (!strncmp(text, "\xEF\xBB\xBF", 3)) text += 3;
  for (const char *line = text; *(line += strspn(line, "\r\n")); line += strcspn(line, "\r\n")) {
    if (airy_catalog_is_format_line(line, strcspn(line, "\r\n"))) return airy_catalog_read_skymodel;
    if (!first_row && !strchr("#\r\n", line[strspn(line, " \t,;")])) first_row = line;
  }
  if (!first_row || strcasestr(text, "SOURCE_ID")) return airy_catalog_read_text;
  bool numbers = strchr("#\r\n", first_row[strspn(first_row, "0123456789+-.eE \t,;\"")]);
  return numbers ? airy_catalog_read_osm : airy_catalog_read_text;
}

static int read_fits(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  bool is_table;
  *catalog = (airy_catalog){.path = path};
  int rc = airy_fits_open_any(path, &catalog->file, &is_table, err);
  if (rc || !is_table) return rc ? rc : airy_catalog_read_image(pool, catalog, err);
  airy_fits_image table = catalog->file;
  rc = airy_catalog_read_lobes(&table, pool, catalog, err);
  airy_fits_close(&table);
  return rc;
}

int airy_catalog_read(const char *path, airy_pool *pool, airy_catalog *catalog, airy_err *err) {
  if (airy_text_ends_with(path, "h5") || airy_h5_is_hdf5(path))
    return airy_catalog_read_skyh5(path, pool, catalog, err);
  int rc;
  char *head;
  ALLOC(pool, head, HEAD_BYTES + 1);
  FILE *file = fopen(airy_held_path(path), "rb"); // a reader says what is wrong with it
  if (file) {
    head[fread(head, 1, HEAD_BYTES, file)] = 0;
    fclose(file);
  }
  bool fits = !strncmp(head, "SIMPLE  =", 9) || airy_text_ends_with(path, ".fits.gz");
  rc = (fits ? read_fits : reader_of_text(head))(path, pool, catalog, err);
done:
  return rc;
}
