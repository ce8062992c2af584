#include "volume/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiff.h>
#include <unistd.h>

#include "io/array/formats/tiff.h"
#include "io/file.h"
#include "run/files/claim.h"

#define FILE_EXTENSIONS ".tif", ".ome.tif", ".h5", ".tiff", ".hdf5"
const char *const airy_stack_file_extensions[] = {FILE_EXTENSIONS, NULL};
const char *const airy_stack_extensions[] = {FILE_EXTENSIONS, ".ome.zarr", AIRY_ZARR_ENDING, NULL};

enum { TAGS = 15, PAGE_BYTES = 4096 };
static const bool big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;

bool airy_stack_is_zarr(const char *name) { return airy_text_ends_with(name, AIRY_ZARR_ENDING); }

static bool is_h5(const char *name) {
  return airy_text_ends_with(name, ".h5") || airy_text_ends_with(name, ".hdf5") ||
         airy_stack_is_zarr(name);
}
static bool is_ome(const char *name) {
  return airy_text_ends_with(name, ".ome.tif") || airy_text_ends_with(name, ".ome.tiff");
}
static int64_t all_bytes(const airy_stack *s) { return airy_times(s->step[0], s->times); }

void airy_stack_lay_out(const char *name, airy_stack *stack) {
  airy_stack_pack(stack);
  stack->big_endian = big_endian;
  if (is_h5(name) || is_ome(name)) return;
  stack->step[1] = stack->step[2];
  stack->step[2] = airy_times(stack->step[1], stack->channels);
}

bool airy_stack_keeps_calibration(const char *name, const airy_form *form) {
  return is_ome(name) || airy_stack_is_zarr(name) || !airy_form_is_partly_calibrated(form);
}

// A TIFF description is ASCII. ImageJ reads it as Java's properties.
static void put_text(FILE *out, const char *text, bool xml) {
  for (const uint8_t *at = (const uint8_t *)text; *at;) {
    int more = *at < 0xC0 ? 0 : *at < 0xE0 ? 1 : *at < 0xF0 ? 2 : 3;
    unsigned code = *at++ & (more ? 0x3F >> more : 0xFF);
    while (more-- && *at) code = code << 6 | (*at++ & 0x3F);
    if (code >= ' ' && code < 127 && !strchr(xml ? "<>&\"" : "\\=", (int)code))
      fputc((int)code, out);
    else if (xml)
      fprintf(out, "&#%u;",
              (code < ' ' && !strchr("\t\n\r", (int)code)) || code >> 1 == 0x7FFF ? 0xFFFD : code);
    else if (code > 0xFFFF)
      fprintf(out, "\\u%04X\\u%04X", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    else
      fprintf(out, "\\u%04X", code);
  }
}

static void put_stamp(FILE *out, const airy_stamp *stamp, bool xml) {
  const char *const pairs[][2] = {{"fingerprint", stamp->fingerprint.text},
                                  {"version", airy_version()},
                                  {"command", stamp->command},
                                  {"settings", stamp->settings}};
  for (int i = 0; i < COUNT_OF(pairs); i++) {
    fprintf(out, "airy_%s=", pairs[i][0]);
    put_text(out, pairs[i][1], xml);
    fputc('\n', out);
  }
}

static void describe_imagej(FILE *out, const airy_stack *s, int64_t planes,
                            const airy_stamp *stamp) {
  fprintf(out,
          "ImageJ=1.11a\nimages=%" PRId64 "\nchannels=%" PRId64 "\nslices=%" PRId64
          "\nframes=%" PRId64 "\n",
          planes, s->channels, s->form.size[AXIS_Z], s->times);
  if (s->times * s->channels > 1) fputs("hyperstack=true\nmode=grayscale\n", out);
  if (airy_form_is_calibrated(&s->form)) fputs("unit=um\n", out);
  if (s->form.known[AXIS_Z]) fprintf(out, "spacing=%.15g\n", s->form.voxel_um[AXIS_Z]);
  if (s->interval_s) fprintf(out, "finterval=%.15g\n", s->interval_s);
  put_stamp(out, stamp, false);
}

static void describe_channel(FILE *out, const airy_stack *s, int64_t c) {
  fprintf(out, "<Channel ID=\"Channel:0:%" PRId64 "\" SamplesPerPixel=\"1\"", c);
  for (int key = 0; key < AIRY_CHANNEL_KEYS; key++) {
    const char *value = s->channel_labels ? s->channel_labels[c].values[key] : NULL;
    if (!value) continue;
    fprintf(out, " %s=\"", airy_channel_keys[key]);
    put_text(out, value, true);
    fputc('"', out);
  }
  fputs("/>", out);
}

static void describe_ome(FILE *out, const airy_stack *s, int64_t planes, const airy_stamp *stamp) {
  airy_sample type = s->form.type;
  fputs(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<OME "
      "xmlns=\"http://www.openmicroscopy.org/Schemas/OME/2016-06\" Creator=\"airy\"><Image "
      "ID=\"Image:0\"><Description>",
      out);
  put_stamp(out, stamp, true);
  fprintf(out,
          "</Description><Pixels ID=\"Pixels:0\" DimensionOrder=\"XYZCT\" Type=\"%s\" "
          "BigEndian=\"%s\" SizeT=\"%" PRId64 "\" SizeC=\"%" PRId64 "\"",
          type == AIRY_F32   ? "float"
          : type == AIRY_F64 ? "double"
                             : airy_sample_names[type],
          big_endian ? "true" : "false", s->times, s->channels);
  for (int a = 0; a < 3; a++) {
    fprintf(out, " Size%c=\"%" PRId64 "\"", "ZYX"[a], s -> form.size[a]);
    if (s->form.known[a])
      fprintf(out, " PhysicalSize%c=\"%.15g\"", "ZYX"[a], s -> form.voxel_um[a]);
  }
  if (s->interval_s) fprintf(out, " TimeIncrement=\"%.15g\"", s->interval_s);
  fputc('>', out);
  for (int64_t c = 0; c < s->channels; c++) describe_channel(out, s, c);
  fprintf(out, "<TiffData IFD=\"0\" PlaneCount=\"%" PRId64 "\"/></Pixels></Image></OME>", planes);
}

// In this machine's byte order, and padded to `room` bytes.
static char *put(char *to, int64_t value, int64_t bytes, int64_t room) {
  memcpy(to, (char *)&value + (big_endian ? 8 - bytes : 0), bytes);
  return to + room;
}

// Pixels per micron, as two words that are positive in Java too.
static char *put_resolution(char *to, double um) {
  double scale = pow(10, fmax(fmin(floor(log10(2e9 / um)), 9), 0));
  return put(put(to, (int64_t)scale, 4, 4), llround(fmax(um * scale, 1)), 4, 4);
}

// The file's header, the resolutions, the description and the directories come before the planes.
static int create_tiff(const airy_stack *s, int64_t planes, bool big, const char *text,
                       airy_err *err) {
  int rc;
  airy_pool pool = {0};
  enum { RESOLUTIONS_AT = 16, TEXT_AT = 32 };
  const airy_form *form = &s->form;
  int64_t word = big ? 8 : 4, text_bytes = (int64_t)strlen(text) + 1,
          plane_bytes = all_bytes(s) / planes;
  int64_t first = airy_round_up(TEXT_AT + text_bytes, 8),
          each = airy_round_up(2 * word + TAGS * (4 + 2 * word), 8);
  int64_t pages =
      big || first + planes * each + PAGE_BYTES + all_bytes(s) <= UINT32_MAX ? planes : 1;
  int64_t data = airy_round_up(first + pages * each, PAGE_BYTES);
  NEED(big || plane_bytes <= UINT32_MAX, AIRY_EINPUT,
       "a plane has %s, more than ImageJ's TIFF can hold; write .ome.tif or .h5",
       airy_text_bytes(plane_bytes).text);
  char *header;
  ALLOC(&pool, header, data);
  char *to = put(put(header, big_endian ? TIFF_BIGENDIAN : TIFF_LITTLEENDIAN, 2, 2),
                 big ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC, 2, 2);
  put(big ? put(to, word, 2, 4) : to, first, word, word);
  put_resolution(put_resolution(header + RESOLUTIONS_AT, form->voxel_um[AXIS_X]),
                 form->voxel_um[AXIS_Y]);
  memcpy(header + TEXT_AT, text, text_bytes);
  int64_t place = big ? TIFF_LONG8 : TIFF_LONG,
          kinds[] = {SAMPLEFORMAT_UINT, SAMPLEFORMAT_INT, SAMPLEFORMAT_IEEEFP};
  for (int64_t page = 0; page < pages; page++) {
    const int64_t tags[TAGS][3] = {
        {TIFFTAG_SUBFILETYPE, TIFF_LONG, 0},
        {TIFFTAG_IMAGEWIDTH, TIFF_LONG, form->size[AXIS_X]},
        {TIFFTAG_IMAGELENGTH, TIFF_LONG, form->size[AXIS_Y]},
        {TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 8 * airy_sample_bytes(form->type)},
        {TIFFTAG_COMPRESSION, TIFF_SHORT, COMPRESSION_NONE},
        {TIFFTAG_PHOTOMETRIC, TIFF_SHORT, PHOTOMETRIC_MINISBLACK},
        {TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, TEXT_AT},
        {TIFFTAG_STRIPOFFSETS, place, data + page * plane_bytes},
        {TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, 1},
        {TIFFTAG_ROWSPERSTRIP, TIFF_LONG, form->size[AXIS_Y]},
        {TIFFTAG_STRIPBYTECOUNTS, place, plane_bytes},
        {TIFFTAG_XRESOLUTION, TIFF_RATIONAL, RESOLUTIONS_AT},
        {TIFFTAG_YRESOLUTION, TIFF_RATIONAL, RESOLUTIONS_AT + 8},
        {TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, RESUNIT_NONE},
        {TIFFTAG_SAMPLEFORMAT, TIFF_SHORT, kinds[airy_sample_element(form->type).kind]}};
    to = put(header + first + page * each, TAGS - (page > 0), big ? 8 : 2, big ? 8 : 2);
    for (int i = 0; i < TAGS; i++) {
      int64_t type = tags[i][1], value = tags[i][2];
      if (page && type == TIFF_ASCII) continue;
      if (big && type == TIFF_RATIONAL) memcpy(&value, header + value, 8); // it fits in its entry
      to = put(put(put(to, tags[i][0], 2, 2), type, 2, 2), type == TIFF_ASCII ? text_bytes : 1,
               word, word);
      to = put(to, value, type == TIFF_SHORT ? 2 : type == TIFF_LONG ? 4 : word, word);
    }
    put(to, page + 1 < pages ? first + (page + 1) * each : 0, word, word);
  }
  rc = airy_file_create(s->path, header, data, data + all_bytes(s), err);
done:
  airy_pool_free(&pool);
  return rc;
}

static int create_h5(const airy_stack *s, const airy_stamp *stamp, airy_err *err) {
  int rc;
  hid_t file = -1;
  const int64_t *size = s->form.size;
  TRY(airy_h5_create(s->path, &file, err));
  hid_t types[] = {H5T_NATIVE_UINT8,  H5T_NATIVE_INT8,  H5T_NATIVE_UINT16, H5T_NATIVE_INT16,
                   H5T_NATIVE_UINT32, H5T_NATIVE_INT32, H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
  TRY(airy_stamp_write_h5(file, stamp, err));
  TRY(airy_h5_add(file, "data", types[s->form.type],
                  (airy_h5_dataset){5, {s->times, s->channels, size[0], size[1], size[2]}}, err));
  if (airy_form_is_calibrated(&s->form))
    TRY(airy_h5_set_numbers(file, "data", "element_size_um", H5T_NATIVE_DOUBLE,
                            (airy_h5_dataset){1, {3}, .values = s->form.voxel_um}, err));
  if (s->interval_s)
    TRY(airy_h5_set_numbers(file, "data", "time_increment_s", H5T_NATIVE_DOUBLE,
                            (airy_h5_dataset){.values = &s->interval_s}, err));
done:
  rc = airy_h5_close(file, s->path, rc, err);
  return rc ? rc : airy_file_reserve(s->path, err);
}

int airy_stack_create(const char *name, const airy_stack *stack, const airy_stamp *stamp,
                      airy_err *err) {
  int rc;
  airy_stack stated = *stack;
  if (!airy_stack_keeps_calibration(name, &stack->form))
    airy_form_set_voxel(&stated.form, (double[3]){0});
  if (is_h5(name)) return create_h5(&stated, stamp, err);
  char *text = NULL;
  size_t bytes;
  int64_t planes = stack->times * stack->channels * stack->form.size[AXIS_Z];
  FILE *out = open_memstream(&text, &bytes);
  HAVE_MEMORY(out);
  (is_ome(name) ? describe_ome : describe_imagej)(out, &stated, planes, stamp);
  HAVE_MEMORY(!fclose(out));
  rc = create_tiff(&stated, planes, is_ome(name), text, err);
done:
  free(text);
  return rc;
}

// Undoes put_text as far as ASCII goes, and leaves other characters in their escapes.
static void unescape(char *text) {
  char *to = text;
  while (*text) {
    char digits[8] = "";
    int length = 0;
    bool xml = *text == '&';
    sscanf(text, xml ? "&#%3[0-9];%n" : "\\u00%2[0-9A-F]%n", digits, &length);
    long code = strtol(digits, NULL, xml ? 10 : 16);
    bool is_ascii = length && code > 0 && code < 128;
    *to++ = (char)(is_ascii ? code : *text);
    text += is_ascii ? length : 1;
  }
  *to = 0;
}

// A line of put_stamp, or "".
static int get_line(const char *description, const char *key, airy_pool *pool, const char **text,
                    airy_err *err) {
  int rc;
  const char *at = strstr(description, key);
  char *value;
  at = at ? at + strlen(key) : "";
  PRINT(pool, value, "%.*s", (int)strcspn(at, "\n"), at);
  unescape(value);
  *text = value;
done:
  return rc;
}

static int inspect_tiff(int fd, const char *path, airy_pool *pool, airy_stamp *stamp,
                        int64_t *offset, airy_err *err) {
  int rc;
  airy_tiff_tags tags;
  const char *fingerprint;
  TRY(airy_tiff_read_tags(fd, path, pool, &tags, err));
  *offset = tags.first_byte;
  TRY(get_line(tags.description, "airy_fingerprint=", pool, &fingerprint, err));
  stamp->fingerprint = airy_fingerprint_from(fingerprint);
  TRY(get_line(tags.description, "\nairy_command=", pool, &stamp->command, err));
  rc = get_line(tags.description, "\nairy_settings=", pool, &stamp->settings, err);
done:
  return rc;
}

static int inspect_h5(const char *path, airy_pool *pool, airy_stamp *stamp, int64_t *offset,
                      airy_err *err) {
  int rc;
  airy_h5_scope scope = {0};
  hid_t file;
  TRY(airy_h5_open(path, &scope, &file, err));
  *offset = (int64_t)H5Dget_offset(airy_h5_keep(&scope, H5Dopen2(file, "data", H5P_DEFAULT)));
  rc = airy_stamp_read_h5(path, pool, stamp, err);
done:
  airy_h5_release(&scope);
  return rc;
}

int airy_stack_inspect(const airy_stack *stack, const char *path, airy_pool *pool,
                       airy_stamp *stamp, int64_t *offset, airy_err *err) {
  int rc, fd;
  int64_t bytes;
  TRY(airy_file_open(path, &fd, &bytes, err));
  TRY(airy_h5_is_hdf5(path) ? inspect_h5(path, pool, stamp, offset, err)
                            : inspect_tiff(fd, path, pool, stamp, offset, err));
  NEED(*stamp->fingerprint.text && *offset > 0 && all_bytes(stack) <= bytes - *offset, AIRY_EINPUT,
       "%s is damaged, or from another job", path);
done:
  if (fd >= 0) close(fd);
  return rc;
}

int airy_stack_find_planes(airy_stack *stack, airy_err *err) {
  airy_pool pool = {0};
  int rc = airy_stack_inspect(stack, stack->path, &pool, &(airy_stamp){0}, &stack->offset, err);
  airy_pool_free(&pool);
  return rc;
}

typedef int run_taker(void *self, const airy_stack *stack, int64_t offset, int64_t bytes,
                      airy_err *err);

// Rows that follow each other in the file make one run.
static int for_each_run(const airy_stack *stack, int64_t volume, airy_box box, run_taker *take,
                        void *self, airy_err *err) {
  int rc;
  int64_t start = 0, bytes = 0;
  AIRY_EACH_ROW(box, z, y) {
    int64_t offset = airy_stack_offset(stack, volume, z, y, box.at[AXIS_X]);
    if (offset != start + bytes) {
      TRY(take(self, stack, start, bytes, err));
      start = offset;
      bytes = 0;
    }
    bytes += box.size[AXIS_X] * airy_sample_bytes(stack->form.type);
  }
  rc = take(self, stack, start, bytes, err);
done:
  return rc;
}

static int audit_run(void *audit, const airy_stack *stack, int64_t offset, int64_t bytes,
                     airy_err *err) {
  return airy_audit_bytes(audit, stack->path, offset, bytes, err);
}

int airy_stack_locate(const airy_stack *stack, int64_t volume, airy_box box, airy_audit *audit,
                      airy_err *err) {
  return for_each_run(stack, volume, box, audit_run, audit, err);
}

int airy_stack_locate_header(const airy_stack *stack, airy_audit *audit, airy_err *err) {
  int rc;
  int64_t bytes, end = stack->offset + all_bytes(stack);
  TRY(airy_file_check(stack->path, &bytes, err));
  TRY(airy_audit_bytes(audit, stack->path, 0, stack->offset, err));
  rc = airy_audit_bytes(audit, stack->path, end, bytes - end, err);
done:
  return rc;
}

int airy_stack_writer_close(airy_stack_writer *writer, int rc, airy_err *err) {
  rc = airy_shared_file_close(airy_comm_alone(), writer->file, rc, err);
  writer->file = NULL;
  writer->path = NULL;
  return rc;
}

typedef struct {
  airy_shared_file *file;
  const char *next;
} source;

static int write_run(void *self, const airy_stack *stack, int64_t offset, int64_t bytes,
                     airy_err *err) {
  (void)stack;
  source *from = self;
  const char *data = from->next;
  from->next += bytes;
  return airy_shared_file_write(from->file, offset, data, bytes, err);
}

int airy_stack_write(airy_stack_writer *writer, const airy_stack *stack, int64_t volume,
                     const airy_view *view, airy_err *err) {
  int rc = AIRY_OK;
  const airy_box *box = &view->box;
  if (writer->path != stack->path) {
    TRY(airy_stack_writer_close(writer, rc, err));
    TRY(airy_shared_file_open_apart(writer->comm, stack->path, &writer->file, err));
    if (writer->bypasses_cache) airy_shared_file_bypass_cache(writer->file);
    TRY(airy_claim_check(writer->token, stack->path, err));
    writer->path = stack->path;
  }
  source from = {.file = writer->file,
                 .next = airy_view_row(view, box->at[AXIS_Z], box->at[AXIS_Y])};
  rc = for_each_run(stack, volume, *box, write_run, &from, err);
done:
  return rc;
}
