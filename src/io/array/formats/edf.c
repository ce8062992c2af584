// ESRF's data format: frames of a `{ Key = value ; }` header and plain values.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/base.h"
#include "io/array/format.h"
#include "io/file.h"

enum { BLOCK_BYTES = 512, MOST_AXES = 5 };

typedef struct header {
  const airy_array_source *source;
  const struct header *general; // the file's first, which holds defaults; may be NULL
  int64_t count;
  char **key, **value;
} header;

static int split_header(char *text, airy_pool *pool, header *h, airy_err *err) {
  int rc;
  ALLOC(pool, h->key, (int64_t)strlen(text));
  ALLOC(pool, h->value, (int64_t)strlen(text));
  for (char *rest = strchr(text, '{') + 1, *entry; (entry = strsep(&rest, ";\n"));) {
    char *equals = strchr(entry, '=');
    if (!equals) continue;
    *equals = 0;
    h->key[h->count] = airy_text_trim(entry);
    h->value[h->count++] = airy_text_trim(equals + 1);
  }
done:
  return rc;
}

// NULL if it is absent.
static const char *value_of(const header *h, const char *key) {
  for (int64_t i = h->count - 1; i >= 0; i--)
    if (!strcasecmp(h->key[i], key)) return h->value[i];
  bool inherited = strncasecmp(key, "EDF_", 4) != 0 && strcasecmp(key, "Size") != 0;
  return h->general && inherited ? value_of(h->general, key) : NULL;
}

static int refuse(const header *h, const char *key, const char *expected, airy_err *err) {
  const char *value = value_of(h, key);
  return FAILURE(AIRY_EINPUT, "%s: the EDF key %s of frame %" PRId64 " is %s%.60s%s, expected %s",
                 h->source->path, key, h->source->list->count, value ? "'" : "",
                 value ? value : "missing", value ? "'" : "", expected);
}

#define EXPECT(ok, key, expected) TRY((ok) ? AIRY_OK : refuse(h, key, expected, err))

// Leaves *size as it is if the key is absent, which it may be unless that is negative.
static int read_size(const header *h, const char *key, int64_t *size, airy_err *err) {
  int rc;
  const char *value = value_of(h, key);
  double number = (double)*size;
  EXPECT((!value || (airy_text_number(value, &number) && airy_is_whole(number))) && number >= 0,
         key, "a whole number");
  *size = (int64_t)number;
done:
  return rc;
}

static int read_type(const header *h, airy_element *type, airy_err *err) {
  static const struct {
    const char *names[7];
    airy_element type;
  } types[] = {
      {{"UnsignedByte", "Unsigned8"}, {.kind = AIRY_UNSIGNED, .bytes = 1}},
      {{"SignedByte", "Signed8"}, {.kind = AIRY_SIGNED, .bytes = 1}},
      {{"UnsignedShort", "Unsigned16", "UnsignedShortInteger"},
       {.kind = AIRY_UNSIGNED, .bytes = 2}},
      {{"SignedShort", "Signed16"}, {.kind = AIRY_SIGNED, .bytes = 2}},
      {{"UnsignedInteger", "Unsigned32", "UnsignedLong"}, {.kind = AIRY_UNSIGNED, .bytes = 4}},
      {{"SignedInteger", "Signed32", "SignedLong"}, {.kind = AIRY_SIGNED, .bytes = 4}},
      {{"Unsigned64"}, {.kind = AIRY_UNSIGNED, .bytes = 8}},
      {{"Signed64"}, {.kind = AIRY_SIGNED, .bytes = 8}},
      {{"FloatValue", "Float", "Float32", "FloatIEEE32"}, {.kind = AIRY_FLOAT, .bytes = 4}},
      {{"DoubleValue", "Double", "FloatIEEE64", "DoubleIEEE64"}, {.kind = AIRY_FLOAT, .bytes = 8}}};
  static const char *const orders[] = {"LowByteFirst", "HighByteFirst", NULL};
  int rc;
  const char *name = value_of(h, "DataType"), *order = value_of(h, "ByteOrder");
  for (int i = 0; i < COUNT_OF(types); i++)
    if (name && airy_words_find(types[i].names, name) >= 0) *type = types[i].type;
  EXPECT(type->bytes, "DataType", "one such as UnsignedShort, SignedInteger or FloatValue");
  EXPECT(!order || airy_words_find(orders, order) >= 0, "ByteOrder", airy_words_list(orders).text);
  type->big_endian = order && airy_words_find(orders, order);
done:
  return rc;
}

static int check_plain(const header *h, airy_err *err) {
  static const char *const none[] = {
      "None", "NoCompression", "Uncompressed", "NoSpecificValue", "no", "0", "", NULL};
  static const char *const keys[] = {"Compression", "EDF_BinaryFileName", "DataValueOffset"};
  int rc = AIRY_OK;
  for (int i = 0; i < COUNT_OF(keys); i++)
    EXPECT(!value_of(h, keys[i]) || airy_words_find(none, value_of(h, keys[i])) >= 0, keys[i],
           "none, as only plain values are supported");
done:
  return rc;
}

// Moves *text to its next word, and returns that word's length.
static size_t next_word(const char **text) {
  *text += strspn(*text, " \t");
  return strcspn(*text, " \t");
}

// A key, or as in pyFAI `counter/mon` for the value in counter_pos that counter_mne calls mon.
static bool read_monitor(const header *h, const char *key, double *monitor) {
  const char *value = value_of(h, key), *slash = strchr(key, '/');
  airy_phrase word;
  if (!value && slash) {
    snprintf(word.text, sizeof word.text, "%.*s_mne", (int)(slash - key), key);
    const char *names = value_of(h, word.text);
    snprintf(word.text, sizeof word.text, "%.*s_pos", (int)(slash - key), key);
    const char *values = value_of(h, word.text);
    if (!names || !values) return false;
    for (size_t length; (length = next_word(&names)); names += length) {
      size_t digits = next_word(&values);
      if (length == strlen(slash + 1) && !strncmp(names, slash + 1, length)) {
        snprintf(word.text, sizeof word.text, "%.*s", (int)digits, values);
        value = word.text;
      }
      values += digits;
    }
  }
  return value && airy_text_number(value, monitor);
}

// Leaves *number as it is if the key is absent or has no value.
static int read_number(const header *h, const char *key, double *number, airy_err *err) {
  const char *value = value_of(h, key);
  if (!value || !*value || !strcasecmp(value, "None") || airy_text_number(value, number))
    return AIRY_OK;
  return refuse(h, key, "a number", err);
}

// By the rules of ESRF's SAXS programs, for which a dummy within its margin of 0 means none.
static int read_dummy(const header *h, airy_marks *marks, airy_err *err) {
  static const double least_margin = 0.1, relative_margin = 1e-5;
  int rc;
  TRY(read_number(h, "Dummy", &marks->dummy, err));
  marks->delta_dummy = fmax(least_margin, relative_margin * fabs(marks->dummy));
  TRY(read_number(h, "DDummy", &marks->delta_dummy, err));
  marks->delta_dummy = fmax(marks->delta_dummy, 0);
  marks->has_dummy =
      isfinite(marks->dummy) && fabs(marks->dummy) > fmax(marks->delta_dummy, least_margin);
done:
  return rc;
}

// Whether the block's name, such as 1.Image.Psd, has this part.
static bool is_named(const header *h, const char *part) {
  const char *name = value_of(h, "EDF_DataBlockID");
  return name && strcasestr(name, part);
}

// Axes past the second count frames. areaDetector gives no size, and counts them in a key of its
// own, as 0 if the capture had no set end.
static int count_frames(const header *h, const airy_frame *frame, int64_t size, int64_t *frames,
                        airy_err *err) {
  int rc = AIRY_OK;
  *frames = 1;
  if (!size) TRY(read_size(h, "Num_Images", frames, err));
  for (int axis = 3; axis <= MOST_AXES; axis++) {
    char key[] = {'D', 'i', 'm', '_', (char)('0' + axis), 0};
    int64_t length = 1;
    TRY(read_size(h, key, &length, err));
    EXPECT(length, key, "at least 1");
    *frames = airy_times(*frames, length);
  }
  if (!*frames) *frames = airy_div_up(h->source->bytes - frame->offset, airy_max(frame->bytes, 1));
done:
  return rc;
}

// Moves *offset from the values' start to their end.
static int list_block(const header *h, int64_t size, int64_t *offset, airy_err *err) {
  int rc;
  airy_frame frame = {.rows = -1, .columns = -1, .offset = *offset};
  int64_t frames;
  TRY(read_size(h, "Dim_1", &frame.columns, err));
  TRY(read_size(h, "Dim_2", &frame.rows, err));
  TRY(read_type(h, &frame.type, err));
  TRY(check_plain(h, err));
  frame.bytes = airy_times(airy_times(frame.rows, frame.columns), frame.type.bytes);
  TRY(count_frames(h, &frame, size, &frames, err));
  // As PyMca reads them, long integers have 64 bits if the size says so.
  if (strcasestr(value_of(h, "DataType"), "Long") && size == 2 * airy_times(frame.bytes, frames)) {
    frame.type.bytes *= 2;
    frame.bytes *= 2;
  }
  int64_t needed = airy_times(frame.bytes, frames);
  EXPECT(!size || size >= needed, value_of(h, "Size") ? "Size" : "EDF_BinarySize",
         "room for all its values");
  TRY(read_dummy(h, &frame.marks, err));
  const char *const *keys = h->source->monitor_keys;
  for (int i = 0; keys && keys[i]; i++) {
    double value;
    if (read_monitor(h, keys[i], &value))
      airy_frame_add_monitor(&frame, i, value);
    else
      airy_frame_lack_monitor(&frame, i);
  }
  *offset += airy_max(size, needed);
  bool holds_variances = is_named(h, ".Error") && h->source->list->count; // of a frame before it
  if (!holds_variances) rc = airy_array_source_add(h->source, frame, frames, err);
done:
  return rc;
}

// Moves *offset past the header. One that is left without keys stands for the end of the file.
static int read_header(int64_t *offset, airy_pool *pool, header *h, airy_err *err) {
  int rc;
  const airy_array_source *source = h->source;
  char *text, start[BLOCK_BYTES];
  int64_t left = source->bytes - *offset, bytes = airy_min(left, BLOCK_BYTES), blanks = 0;
  TRY(airy_file_read_at(source->fd, source->path, *offset, bytes, start, err));
  while (blanks < bytes && strchr(" \t\r\n", start[blanks])) blanks++; // or zeros
  if (blanks == left) { // padding after the last frame
    *offset = source->bytes;
    goto done;
  }
  NEED(blanks < bytes && start[blanks] == '{', AIRY_EINPUT,
       "%s: frame %" PRId64 " is corrupt: no EDF header starts it", source->path,
       source->list->count);
  TRY(airy_array_source_header(source, *offset, (const char *const[]){"}\n", "}\r\n", NULL}, pool,
                               &text, offset, err));
  NEED(text, AIRY_EINPUT, "%s: frame %" PRId64 " is truncated: its EDF header never ends",
       source->path, source->list->count);
  rc = split_header(text, pool, h, err);
done:
  return rc;
}

static bool recognise(const airy_array_source *source) {
  return source->head[strspn(source->head, " \r\n")] == '{';
}

static int list(const airy_array_source *source, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0}, general_pool = {0};
  header general = {.source = source};
  for (int64_t offset = 0; offset < source->bytes; airy_pool_free(&pool)) {
    header h = {.source = source, .general = &general};
    int64_t size = 0;
    bool first = !offset;
    TRY(read_header(&offset, first ? &general_pool : &pool, &h, err));
    if (!h.key) break;
    TRY(read_size(&h, "EDF_BinarySize", &size, err));
    TRY(read_size(&h, "Size", &size, err));
    if (!size && value_of(&h, "EDF_DataFormatVersion") && !is_named(&h, ".Image")) {
      if (first) {
        general = h;
        general.general = NULL;
      }
      continue;
    }
    TRY(list_block(&h, size, &offset, err));
  }
done:
  airy_pool_free(&pool);
  airy_pool_free(&general_pool);
  return rc;
}

const airy_array_format airy_edf_format = {.name = "EDF", .recognise = recognise, .list = list};
