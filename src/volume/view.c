#include "volume/view.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const char *const airy_sample_names[] = {
    [AIRY_U8] = "uint8",    [AIRY_I8] = "int8",     [AIRY_U16] = "uint16",
    [AIRY_I16] = "int16",   [AIRY_U32] = "uint32",  [AIRY_I32] = "int32",
    [AIRY_F32] = "float32", [AIRY_F64] = "float64", [AIRY_SAMPLES] = NULL};

// With the micro sign in UTF-8, as Java escapes it and in Latin-1, and with a Greek mu.
const airy_unit airy_micron_units[] = {
    {"um", 1},           {"micron", 1},       {"microns", 1},      {"micrometer", 1},
    {"micrometers", 1},  {"micrometre", 1},   {"µm", 1},           {"\\u00B5m", 1},
    {"\xB5m", 1},        {"μm", 1},           {"\\u03BCm", 1},     {"pm", 1e-6},
    {"Å", 1e-4},         {"\\u00C5", 1e-4},   {"nm", 1e-3},        {"nanometer", 1e-3},
    {"mm", 1e3},         {"millimeter", 1e3}, {"cm", 1e4},         {"m", 1e6},
    {"meter", 1e6},      {"inch", 25400},     {"inches", 25400},   {"in", 25400},
    {"picometer", 1e-6}, {"angstrom", 1e-4},  {"centimeter", 1e4}, {0}};
const airy_unit airy_second_units[] = {{"s", 1},
                                       {"sec", 1},
                                       {"second", 1},
                                       {"seconds", 1},
                                       {"ns", 1e-9},
                                       {"µs", 1e-6},
                                       {"us", 1e-6},
                                       {"ms", 1e-3},
                                       {"msec", 1e-3},
                                       {"min", 60},
                                       {"h", 3600},
                                       {"hr", 3600},
                                       {"hour", 3600},
                                       {"d", 86400},
                                       {"\\u00B5s", 1e-6},
                                       {"minute", 60},
                                       {"minutes", 60},
                                       {"hours", 3600},
                                       {"nanosecond", 1e-9},
                                       {"microsecond", 1e-6},
                                       {"millisecond", 1e-3},
                                       {"day", 86400},
                                       {0}};

airy_element airy_sample_element(airy_sample type) {
  static const airy_element_kind kinds[AIRY_SAMPLES] = {
      [AIRY_U8] = AIRY_UNSIGNED, [AIRY_I8] = AIRY_SIGNED,    [AIRY_U16] = AIRY_UNSIGNED,
      [AIRY_I16] = AIRY_SIGNED,  [AIRY_U32] = AIRY_UNSIGNED, [AIRY_I32] = AIRY_SIGNED,
      [AIRY_F32] = AIRY_FLOAT,   [AIRY_F64] = AIRY_FLOAT};
  return (airy_element){.kind = kinds[type], .bytes = (int)airy_sample_bytes(type)};
}

bool airy_sample_of(airy_element element, airy_sample *type) {
  for (*type = AIRY_U8; *type < AIRY_SAMPLES; ++*type) {
    airy_element own = airy_sample_element(*type);
    if (own.kind == element.kind && own.bytes == element.bytes) return true;
  }
  return false;
}

void airy_form_set_voxel(airy_form *form, const double *um) {
  for (int a = 0; a < 3; a++) {
    form->known[a] = um[a] > 0;
    form->voxel_um[a] = form->known[a] ? um[a] : 1;
  }
}

static bool lacks_side(const airy_form *form, int axis) {
  return !form->known[axis] && form->size[axis] > 1;
}

bool airy_form_is_partly_calibrated(const airy_form *form) {
  return airy_form_is_calibrated(form) &&
         (lacks_side(form, AXIS_Z) || lacks_side(form, AXIS_Y) || lacks_side(form, AXIS_X));
}

int airy_form_check_um(const airy_form *form, const double *lengths_um, const char *what,
                       airy_err *err) {
  static const char letters[] = "zyx";
  for (int a = 0; a < 3; a++)
    if (lacks_side(form, a) && (!lengths_um || lengths_um[a] > 0))
      return FAILURE(AIRY_EINPUT,
                     "%s needs a calibrated image, but the voxel's size along %c is unknown; pass "
                     "--voxel ZxYxX",
                     what, letters[a]);
  return AIRY_OK;
}

int airy_form_check_one_unit(const airy_form *form, const char *what, airy_err *err) {
  return airy_form_is_calibrated(form) ? airy_form_check_um(form, NULL, what, err) : AIRY_OK;
}

int64_t airy_tiles_count(const int64_t *size, const int64_t *tile) {
  return airy_div_up(size[0], tile[0]) * airy_div_up(size[1], tile[1]) *
         airy_div_up(size[2], tile[2]);
}

airy_box airy_tiles_box(const int64_t *size, const int64_t *tile, int64_t index) {
  airy_box box;
  for (int a = AXIS_X; a >= 0; a--) {
    int64_t along = airy_div_up(size[a], tile[a]);
    box.at[a] = index % along * tile[a];
    box.size[a] = airy_min(tile[a], size[a] - box.at[a]);
    index /= along;
  }
  return box;
}

airy_view airy_view_packed(airy_buf buf, airy_box box, airy_sample type) {
  return (airy_view){
      .buf = buf, .box = box, .stride = {box.size[1] * box.size[2], box.size[2]}, .type = type};
}

airy_view airy_view_part(const airy_view *view, airy_box box) {
  airy_view part = *view;
  int64_t first = box.at[AXIS_X] - view->box.at[AXIS_X];
  for (int a = 0; a < AXIS_X; a++) first += (box.at[a] - view->box.at[a]) * view->stride[a];
  part.buf = airy_buf_at(view->buf, first * airy_sample_bytes(view->type));
  part.box = box;
  return part;
}

void airy_view_copy(const airy_view *from, const airy_view *to) {
  AIRY_EACH_ROW(to->box, z, y) {
    memcpy(airy_view_row(to, z, y), airy_view_at(from, z, y, to->box.at[AXIS_X]),
           to->box.size[AXIS_X] * airy_sample_bytes(to->type));
  }
}

airy_phrase airy_size_show(const int64_t *size) {
  return airy_text_print("%" PRId64 "x%" PRId64 "x%" PRId64, size[0], size[1], size[2]);
}

bool airy_size_parse(const char *text, airy_size *size) {
  char copy[200], *rest = copy;
  int count = 0, with_unit = 0;
  double factor = 1;
  if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy) return false;
  *size = (airy_size){.given = true};
  for (char *word; (word = strsep(&rest, "xX")); count++) {
    word = airy_text_trim(word);
    if (count == 3) return false;
    double *value = &size->along[count];
    size->in_um = !airy_text_number(word, value);
    if (size->in_um && !airy_text_quantity(word, airy_micron_units, value)) return false;
    if (size->in_um)
      factor = airy_unit_factor(airy_micron_units, airy_text_leading_number(word, &(double){0}));
    with_unit += size->in_um;
    if (!(*value >= 0 && *value <= AIRY_LONGEST_AXIS)) return false;
  }
  if (count == 1) size->along[1] = size->along[2] = size->along[0];
  if (count == 3 && with_unit == 1) {
    size->along[0] *= factor;
    size->along[1] *= factor;
  }
  return count != 2 && (!with_unit || with_unit == count || (with_unit == 1 && size->in_um));
}
