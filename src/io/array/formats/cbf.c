// The Crystallographic Binary File: a CIF header, and a MIME section of byte offsets.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/array/format.h"

static const char *const binary_start[] = {"\x0C\x1A\x04\xD5", NULL};

// What follows "KEY:" or "KEY=" up to the line's end; "" if it is absent.
static airy_phrase value_of(const char *header, const char *key) {
  airy_phrase value = {""};
  const char *at = header;
  do {
    at = strcasestr(at, key);
    if (!at) return value;
    at += strlen(key);
    at += strspn(at, " \t");
  } while (*at != ':' && *at != '=');
  at += 1 + strspn(at + 1, " \t\"");
  memcpy(value.text, at, airy_min((int64_t)strcspn(at, "\";\r\n"), sizeof value.text - 1));
  return value;
}

// A size that is set already is a default.
static int read_size(const char *path, const char *header, const char *key, int64_t *size,
                     airy_err *err) {
  int rc;
  airy_phrase value = value_of(header, key);
  double number;
  if (*size && (!*value.text || !strcmp(value.text, "0"))) return AIRY_OK;
  NEED(*value.text, AIRY_EINPUT, "%s has no %s in its binary section's header", path, key);
  NEED(airy_text_number(airy_text_trim(value.text), &number) && airy_is_whole(number) && number > 0,
       AIRY_EINPUT, "%s: %s is '%s', expected a positive number", path, key, value.text);
  *size = (int64_t)number;
done:
  return rc;
}

// Such as "signed 32-bit integer" and "signed 32-bit real IEEE".
static int read_type(const char *path, const char *header, airy_frame *frame, airy_err *err) {
  int rc;
  airy_phrase name = value_of(header, "X-Binary-Element-Type");
  airy_phrase conversion = value_of(header, "conversions");
  bool plain = !*conversion.text || !strcasecmp(conversion.text, "x-CBF_NONE");
  NEED(plain || !strcasecmp(conversion.text, "x-CBF_BYTE_OFFSET"), AIRY_EINPUT,
       "%s is compressed by %s, expected x-CBF_BYTE_OFFSET", path, conversion.text);
  long bits = strtol(name.text + strcspn(name.text, " "), NULL, 10);
  bool real = strcasestr(name.text, "real") && plain && bits >= 32;
  NEED((real || strcasestr(name.text, "integer")) &&
           (bits == 8 || bits == 16 || bits == 32 || bits == 64),
       AIRY_EINPUT, "%s holds values of type '%s', expected integers", path, name.text);
  frame->storage = plain ? AIRY_STORED_PLAIN : AIRY_STORED_BYTE_OFFSET;
  frame->type =
      (airy_element){.kind = strcasestr(name.text, "unsigned") ? AIRY_UNSIGNED : AIRY_SIGNED,
                     .bytes = (int)bits / 8,
                     .big_endian = plain && strcasestr(header, "BIG_ENDIAN")};
  if (real) frame->type.kind = AIRY_FLOAT;
done:
  return rc;
}

// Dectris's own header is a comment within the CIF one.
static bool names_dectris(const char *header) {
  const char *line = strcasestr(header, "# Detector:");
  return line && airy_marks_names_dectris(value_of(line, "Detector").text);
}

static bool recognise(const airy_array_source *source) {
  return !strncasecmp(source->head, "###CBF", 6) || strstr(source->head, "_array_data.");
}

static int list(const airy_array_source *source, airy_err *err) {
  int rc;
  const char *path = source->path;
  airy_pool pool = {0};
  airy_frame frame = {0};
  char *text, *more;
  int64_t elements, depth = 1;
  TRY(airy_array_source_header(source, 0, binary_start, &pool, &text, &frame.offset, err));
  const char *header = text ? strstr(text, "--CIF-BINARY-FORMAT-SECTION--") : NULL;
  NEED(header, AIRY_EINPUT, "%s is truncated, or is a CBF file with no binary section", path);
  TRY(read_type(path, header, &frame, err));
  TRY(read_size(path, header, "X-Binary-Size", &frame.bytes, err));
  TRY(read_size(path, header, "X-Binary-Size-Fastest-Dimension", &frame.columns, err));
  TRY(read_size(path, header, "X-Binary-Size-Second-Dimension", &frame.rows, err));
  elements = airy_times(frame.rows, frame.columns);
  TRY(read_size(path, header, "X-Binary-Number-of-Elements", &elements, err));
  TRY(read_size(path, header, "X-Binary-Size-Third-Dimension", &depth, err));
  TRY(airy_array_source_header(source, frame.offset + frame.bytes, binary_start, &pool, &more,
                               &(int64_t){0}, err));
  NEED(depth == 1 && !(more && strstr(more, "X-Binary-Size")), AIRY_EINPUT,
       "%s holds several images, expected one in a CBF file", path);
  NEED(airy_times(frame.rows, frame.columns) == elements &&
           (frame.storage == AIRY_STORED_PLAIN ? frame.bytes == elements * frame.type.bytes
                                               : frame.bytes >= elements),
       AIRY_EINPUT,
       "%s is corrupt: it claims %" PRId64 " by %" PRId64 " pixels, as %" PRId64
       " values in %" PRId64 " bytes",
       path, frame.rows, frame.columns, elements, frame.bytes);
  frame.marks.dectris = names_dectris(text);
  airy_phrase md5 = value_of(header, "Content-MD5");
  memcpy(frame.md5.text, md5.text,
         airy_min((int64_t)strcspn(md5.text, " \t"), sizeof frame.md5.text - 1));
  rc = airy_array_source_add(source, frame, 1, err);
done:
  airy_pool_free(&pool);
  return rc;
}

const airy_array_format airy_cbf_format = {.name = "CBF", .recognise = recognise, .list = list};
