// The XML in an OME-TIFF's description.
#include <expat.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "volume/formats.h"

enum { MOST_REPEATS = 16, MOST_DEPTH = 64 };

const char *const airy_channel_keys[] = {"Name",
                                         "Fluor",
                                         "Color",
                                         "ExcitationWavelength",
                                         "ExcitationWavelengthUnit",
                                         "EmissionWavelength",
                                         "EmissionWavelengthUnit",
                                         NULL};

typedef struct {
  XML_Parser parser;
  airy_stack_choice choice;
  int64_t pages, images, depth;
  airy_pool *pool, *scratch;
  airy_stack *stack;
  int64_t size[3], stride[3]; // along T, C and Z, and their steps in the DimensionOrder
  char order[3];              // of those three, the fastest first
  int64_t samples;            // of a page
  int64_t planes, *page_of;   // set once the channels have been read
  airy_channel_label *labels;
  int64_t labelled; // channels, so far
  bool has_tiff_data, in_uuid;
  int64_t placed;                    // planes, with those that TiffData give again
  const char *own_uuid, *first_uuid; // the root's, and the first of any TiffData
  bool chosen, named_here;           // of the Image and the UUID being read
  bool several_files, named_elsewhere;
  airy_phrase uuid;
  int rc;
  airy_err *err;
} reading;

static const char *attribute(const char **list, const char *name, const char *preset) {
  for (; *list; list += 2)
    if (!strcmp(*list, name)) return list[1];
  return preset;
}

static int read_pixels(reading *r, const char **list, airy_err *err) {
  int rc;
  airy_stack *stack = r->stack;
  const char *order = attribute(list, "DimensionOrder", ""), *letters = "TCZYX";
  int64_t size[5];
  for (int a = 0; a < 5; a++) {
    char key[32], unit[32];
    snprintf(key, sizeof key, "Size%c", letters[a]);
    TRY(airy_stack_count(stack, key, attribute(list, key, ""), 1, &size[a], err));
    NEED(strlen(order) == 5 && !strncmp(order, "XY", 2) && strchr(order, letters[a]), AIRY_EINPUT,
         "%s: DimensionOrder is '%s', expected XY and then Z, C and T in any order", stack->path,
         order);
    if (a < 2 || r->choice.ignores_calibration) continue;
    snprintf(key, sizeof key, "PhysicalSize%c", letters[a]);
    snprintf(unit, sizeof unit, "PhysicalSize%cUnit", letters[a]);
    const char *name = attribute(list, unit, "um");
    if (!strcmp(name, "pixel") || !strcmp(name, "reference frame")) continue;
    TRY(airy_stack_quantity(stack, key, attribute(list, key, NULL), name, airy_micron_units,
                            &stack->form.voxel_um[a - 2], err));
  }
  TRY(airy_stack_quantity(stack, "TimeIncrement", attribute(list, "TimeIncrement", NULL),
                          attribute(list, "TimeIncrementUnit", "s"), airy_second_units,
                          &stack->interval_s, err));
  stack->times = size[0];
  stack->channels = size[1];
  memcpy(stack->form.size, size + 2, sizeof stack->form.size);
  memcpy(r->size, size, sizeof r->size);
  memcpy(r->order, order + 2, sizeof r->order);
  ALLOC(r->pool, r->labels, airy_min(stack->channels, r->pages));
  stack->channel_labels = r->labels;
  r->labelled = 0;
  r->samples = 1;
  r->page_of = NULL;
done:
  return rc;
}

static int count_planes(reading *r, airy_err *err) {
  int rc;
  airy_stack *stack = r->stack;
  NEED(stack->channels % r->samples == 0, AIRY_EINPUT,
       "%s: SizeC is no multiple of SamplesPerPixel", stack->path);
  r->size[1] = stack->channels /= r->samples;
  if (r->samples > 1) stack->channel_labels = NULL;
  r->planes = 1;
  for (int i = 0; i < 3; i++) {
    int a = airy_stack_place_of(r->order[i]);
    r->stride[a] = r->planes;
    r->planes = airy_times(r->planes, r->size[a]);
  }
  NEED(r->planes <= r->pages, AIRY_EINPUT,
       "%s has %" PRId64 " pages for %" PRId64
       " planes: it is truncated, or part of a multi-file OME-TIFF, which is not supported",
       stack->path, r->pages, r->planes);
  ALLOC(r->scratch, r->page_of, r->planes);
  memset(r->page_of, -1, r->planes * sizeof *r->page_of);
done:
  return rc;
}

static int read_channel(reading *r, const char **list, airy_err *err) {
  int rc = AIRY_OK;
  if (!r->labelled && !r->page_of)
    TRY(airy_stack_count(r->stack, "SamplesPerPixel", attribute(list, "SamplesPerPixel", NULL), 1,
                         &r->samples, err));
  if (r->labelled >= airy_min(r->stack->channels, r->pages)) goto done;
  airy_channel_label *label = &r->labels[r->labelled++];
  for (int key = 0; key < AIRY_CHANNEL_KEYS; key++) {
    const char *value = attribute(list, airy_channel_keys[key], NULL);
    if (value) PRINT(r->pool, label->values[key], "%s", value);
  }
done:
  return rc;
}

static int read_tiff_data(reading *r, const char **list, airy_err *err) {
  static const char *const firsts[] = {"FirstT", "FirstC", "FirstZ"};
  int rc;
  int64_t page = 0, count = attribute(list, "IFD", NULL) ? 1 : r->pages, plane = 0;
  if (!r->page_of) TRY(count_planes(r, err));
  TRY(airy_stack_count(r->stack, "IFD", attribute(list, "IFD", NULL), 0, &page, err));
  TRY(airy_stack_count(r->stack, "PlaneCount",
                       attribute(list, "PlaneCount", attribute(list, "NumPlanes", NULL)), 0, &count,
                       err));
  for (int a = 0; a < 3; a++) {
    int64_t first = 0;
    TRY(airy_stack_count(r->stack, firsts[a], attribute(list, firsts[a], NULL), 0, &first, err));
    NEED(first < r->size[a], AIRY_EINPUT, "%s: %s is %" PRId64 ", expected less than %" PRId64,
         r->stack->path, firsts[a], first, r->size[a]);
    plane += first * r->stride[a];
  }
  for (; count-- && plane < r->planes && page < r->pages; plane++, page++) {
    int64_t index = 0;
    for (int a = 0; a < 3; a++) index = index * r->size[a] + plane / r->stride[a] % r->size[a];
    r->page_of[index] = page;
    r->placed++;
  }
  NEED(r->placed <= MOST_REPEATS * r->planes, AIRY_EINPUT,
       "%s: its TiffData give each plane over %d times", r->stack->path, MOST_REPEATS);
  r->has_tiff_data = true;
done:
  return rc;
}

static int refuse_other_files(const reading *r) {
  airy_err *err = r->err;
  return FAILURE(AIRY_EINPUT,
                 "%s is part of a multi-file OME-TIFF, which is not supported; save it as one file",
                 r->stack->path);
}

static int enter(reading *r, const char *name, const char **list, airy_err *err) {
  int rc;
  NEED(++r->depth <= MOST_DEPTH, AIRY_EINPUT, "%s: its OME-XML is nested over %d levels deep",
       r->stack->path, MOST_DEPTH);
  if (!strcmp(name, "OME") && attribute(list, "UUID", NULL))
    PRINT(r->scratch, r->own_uuid, "%s", attribute(list, "UUID", ""));
  if (!strcmp(name, "BinaryOnly")) return refuse_other_files(r);
  NEED(strcmp(name, "ModuloAlongZ") != 0 || r->size[2] <= 1, AIRY_EINPUT,
       "%s has an axis of %s folded into z by ModuloAlongZ; save each of its parts as an image",
       r->stack->path, attribute(list, "Type", "other"));
  r->images += !strcmp(name, "Image");
  r->chosen = r->images == airy_max(r->choice.series, 0) + 1;
  r->in_uuid = !strcmp(name, "UUID");
  r->uuid.text[0] = 0;
  r->named_here =
      r->in_uuid && !strcmp(basename(attribute(list, "FileName", "")), basename(r->stack->path));
  if (r->chosen && !strcmp(name, "Pixels")) return read_pixels(r, list, err);
  if (r->chosen && !strcmp(name, "Channel") && r->labels) return read_channel(r, list, err);
  if (r->chosen && !strcmp(name, "TiffData") && r->labels) return read_tiff_data(r, list, err);
done:
  return rc;
}

static void on_start(void *self, const char *name, const char **list) {
  reading *r = self;
  const char *colon = strrchr(name, ':');
  if (!r->rc) r->rc = enter(r, colon ? colon + 1 : name, list, r->err);
  if (r->rc) XML_StopParser(r->parser, false);
}

static void on_text(void *self, const char *text, int length) {
  reading *r = self;
  size_t used = strlen(r->uuid.text);
  if (r->in_uuid) snprintf(r->uuid.text + used, sizeof r->uuid.text - used, "%.*s", length, text);
}

// The UUID, unlike the file's name, survives a renaming. Micro-Manager gives the root none, and
// then only the name tells this file from the others.
static int leave_uuid(reading *r, airy_err *err) {
  int rc = AIRY_OK;
  const char *uuid = airy_text_trim(r->uuid.text);
  if (r->own_uuid) return r->chosen && strcmp(r->own_uuid, uuid) != 0 ? refuse_other_files(r) : rc;
  if (!r->first_uuid) PRINT(r->scratch, r->first_uuid, "%s", uuid);
  r->several_files |= strcmp(r->first_uuid, uuid) != 0;
  r->named_elsewhere |= r->chosen && !r->named_here;
  if (r->several_files && r->named_elsewhere) rc = refuse_other_files(r);
done:
  return rc;
}

static void on_end(void *self, const char *name) {
  (void)name;
  reading *r = self;
  if (r->in_uuid && !r->rc) r->rc = leave_uuid(r, r->err);
  r->in_uuid = false;
  r->depth--;
}

int airy_ome_read(const char *xml, airy_stack_choice choice, int64_t pages, airy_pool *pool,
                  airy_pool *scratch, airy_stack *stack, int64_t **page_of, int64_t *samples,
                  airy_err *err) {
  int rc;
  // Some writers put a Latin-1 micro sign in what they declare as UTF-8.
  reading r = {.parser = XML_ParserCreate(xml[airy_text_utf8_span(xml)] ? "ISO-8859-1" : NULL),
               .choice = choice,
               .pages = pages,
               .pool = pool,
               .scratch = scratch,
               .stack = stack,
               .err = err};
  HAVE_MEMORY(r.parser);
  XML_SetUserData(r.parser, &r);
  XML_SetElementHandler(r.parser, on_start, on_end);
  XML_SetCharacterDataHandler(r.parser, on_text);
  bool parsed = XML_Parse(r.parser, xml, (int)strnlen(xml, INT32_MAX), true) == XML_STATUS_OK;
  TRY(r.rc);
  NEED(parsed, AIRY_EINPUT, "%s: line %lu of its OME-XML: %s", stack->path,
       XML_GetCurrentLineNumber(r.parser), XML_ErrorString(XML_GetErrorCode(r.parser)));
  NEED(r.images, AIRY_EINPUT, "%s: its OME-XML has no Image", stack->path);
  NEED(choice.series < 0 ? r.images == 1 : choice.series < r.images, AIRY_EINPUT,
       "%s has %" PRId64 " series; pass --series with 0 to %" PRId64, stack->path, r.images,
       r.images - 1);
  NEED(r.labels && (r.has_tiff_data || r.images == 1), AIRY_EINPUT,
       "%s: its OME-XML lacks Pixels or TiffData", stack->path);
  if (!r.page_of) TRY(read_tiff_data(&r, (const char *[]){NULL}, err));
  for (int64_t i = 0; i < r.planes; i++)
    NEED(r.page_of[i] >= 0, AIRY_EINPUT,
         "%s is truncated or incomplete: its TiffData give no page for plane %" PRId64, stack->path,
         i);
  *page_of = r.page_of;
  *samples = r.samples;
done:
  XML_ParserFree(r.parser);
  return rc;
}
