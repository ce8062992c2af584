// Reads an optic by the table of its class.
#include "optics/elements/classes.h"

static const airy_optics_optic_key placing[] = {
    {"shift_x", NUMBER, AT(shift[0]), SIZE},
    {"shift_y", NUMBER, AT(shift[1]), SIZE},
    {"rotation", NUMBER, AT(rotation_rad), AIRY_OPTICS_RADIANS},
    {0}};
static const airy_optics_optic_key of_a_fresnel_plane[] = {
    LENGTH("distance", distance_m, NULL, ANY), {0}};
static const airy_optics_optic_key of_a_fraunhofer_mask[] = {
    {"method", CHOICE, AT(method), .choices = WORDS("fft", "semianalytic", "mft")},
    SIZED("occulter_box", box_arcsec, NULL),
    {"occulter_oversample", WHOLE, AT(box_oversample), .limit = POSITIVE},
    {0}};

static int read_pixels(airy_optics_reader *r, const airy_yaml *node, int64_t *pixels,
                       airy_err *err) {
  int rc;
  const airy_yaml *list;
  TRY(airy_yaml_list(node, r->pool, &list, err));
  EXPECT(list->count == 1 || list->count == 2, node, "n or [ny, nx]");
  for (int a = 0; a < 2; a++) {
    TRY(airy_yaml_integer(list->items[(1 - a) % list->count], &pixels[a], err));
    EXPECT(pixels[a] >= 1 && pixels[a] <= 1000000, node, "1 to 1000000");
  }
done:
  return rc;
}

static int read_parameter(airy_optics_reader *r, const airy_optics_optic_key *p,
                          airy_optics_optic *optic, airy_err *err) {
  static const char *const limits[] = {[ANY] = "",
                                       [POSITIVE] = "a positive value",
                                       [NOT_NEGATIVE] = "0 or more",
                                       [NOT_ZERO] = "a value other than 0"};
  int rc = AIRY_OK, choice = 0;
  const airy_yaml *node = airy_optics_get(r, optic->node, p->key);
  void *field = (char *)optic + p->offset;
  airy_optics_dimension measure = p->measure != SIZE ? (airy_optics_dimension)p->measure
                                  : optic->image     ? AIRY_OPTICS_ARCSECONDS
                                                     : AIRY_OPTICS_LENGTH;
  airy_yaml preset = {.text = p->preset};
  double value = 1;
  if (!node && !p->preset) goto done;
  NEED_AT(node || *p->preset, optic->node, "has a %s that lacks the key '%s'", optic->class_name,
          p->key);
  if (!node && *p->preset == '[') TRY(airy_yaml_parse(p->preset, optic->node, r->pool, &node, err));
  if (!node) node = &preset;
  switch (p->shape) {
    case NUMBER:
      TRY(airy_optics_quantity(node, measure, field, err));
      value = *(double *)field;
      break;
    case LIST: {
      airy_optics_numbers_list *list = field;
      TRY(airy_optics_quantities(node, measure, r->pool, list, err));
      for (int64_t i = 0; i < list->count; i++) value = fmin(value, list->at[i]);
      break;
    }
    case WHOLE:
      TRY(airy_yaml_integer(node, field, err));
      value = (double)*(int64_t *)field;
      break;
    case FLAG: TRY(airy_yaml_flag(node, field, err)); break;
    case CHOICE:
      TRY(airy_yaml_choice(node, p->choices, &choice, err));
      *(int64_t *)field = choice;
      break;
    case PIXELS: TRY(read_pixels(r, node, field, err)); break;
    case OWN: break;
  }
  EXPECT(p->limit == ANY || value > 0 ||
             (p->limit == NOT_NEGATIVE ? value == 0 : p->limit == NOT_ZERO && value < 0),
         node, limits[p->limit]);
done:
  return rc;
}

static const airy_optics_optic_class *class_of(const airy_yaml *node, const char **names) {
  const airy_yaml *name = airy_yaml_get(node, "optic");
  const airy_optics_optic_class *found = NULL;
  for (int i = 0; airy_optics_optic_classes[i].name; i++) {
    if (names) names[i] = airy_optics_optic_classes[i].name;
    if (name && !strcmp(name->text, airy_optics_optic_classes[i].name))
      found = &airy_optics_optic_classes[i];
  }
  return found;
}

// The plane that a class belongs in, or that of the first part that has one.
static home home_of(const airy_yaml *node) {
  const airy_optics_optic_class *kind = class_of(node, NULL);
  const airy_yaml *parts = airy_yaml_get(node, "opticslist");
  home found = kind ? kind->home : EITHER;
  if (parts)
    for (int64_t i = 0; i < parts->count && found == EITHER; i++) found = home_of(parts->items[i]);
  return found;
}

static int choose_plane(const airy_optics_reader *r, const airy_optics_optic_class *kind,
                        const airy_optics_optic *holder, airy_optics_optic *optic, airy_err *err) {
  int rc;
  home own = home_of(optic->node);
  int image = holder                               ? holder->image
              : kind->role == AIRY_OPTICS_DETECTOR ? !r->fresnel
                                                   : own == IMAGE;
  const airy_yaml *plane =
      kind->role == AIRY_OPTICS_DETECTOR ? NULL : airy_yaml_get(optic->node, "plane");
  TRY(airy_yaml_choice(plane, WORDS("pupil", "image"), &image, err));
  if (holder) EXPECT(image == holder->image, plane, "the plane of the optic that holds it");
  NEED_AT(own == EITHER || (int)own == image, optic->node, "has a %s, which belongs in %s",
          kind->name, own == IMAGE ? "an image plane" : "a pupil");
  NEED_AT(!holder || (kind->role == AIRY_OPTICS_MASK && kind->draw != airy_optics_draw_maps),
          optic->node, "cannot hold a %s", kind->name);
  NEED_AT(r->fresnel || kind->role != AIRY_OPTICS_LENS, optic->node, "%s",
          "has a QuadraticLens, which needs 'propagation: fresnel'");
  optic->image = image;
done:
  return rc;
}

// A part is shifted and turned in its holder's frame.
static void place_in(const airy_optics_optic *holder, airy_optics_optic *optic) {
  double cosine = cos(holder->rotation_rad), sine = sin(holder->rotation_rad), x = optic->shift[0],
         y = optic->shift[1];
  optic->shift[0] = holder->shift[0] + cosine * x - sine * y;
  optic->shift[1] = holder->shift[1] + sine * x + cosine * y;
  optic->rotation_rad += holder->rotation_rad;
}

// POPPY's keys that are refused by name. An optic that cannot be placed refuses those of `placing`
// too.
#define UNSUPPORTED                                                         \
  "inclination_x", "inclination_y", "influence_func", "actuator_mask_file", \
      "include_actuator_print_through", "shift"
static const char *const unsupported_if_placed[] = {UNSUPPORTED, NULL};
static const char *const unsupported_if_not[] = {"shift_x", "shift_y", "rotation", UNSUPPORTED,
                                                 NULL};

static const airy_optics_optic_key no_keys[] = {{0}};

// The keys that an optic takes for standing as a plane of the system.
static const airy_optics_optic_key *plane_keys(const airy_optics_reader *r,
                                               const airy_optics_optic *holder,
                                               const airy_optics_optic *optic) {
  if (holder) return no_keys;
  if (r->fresnel) return of_a_fresnel_plane;
  return optic->image && optic->role == AIRY_OPTICS_MASK ? of_a_fraunhofer_mask : no_keys;
}

// Refuses a key that is in none of the tables, and that not every optic has.
static int check_keys(airy_optics_reader *r, const airy_yaml *node,
                      const airy_optics_optic_key *const *tables, int table_count,
                      const char *const *unsupported, airy_err *err) {
  static const char *const common[] = {"optic", "name", "plane"};
  int rc, count = COUNT_OF(common);
  airy_pool pool = {0};
  const char **known;
  for (int i = 0; i < table_count; i++)
    for (const airy_optics_optic_key *p = tables[i]; p->key; p++) count++;
  ALLOC(&pool, known, count + 1);
  for (count = 0; count < COUNT_OF(common); count++) known[count] = common[count];
  for (int i = 0; i < table_count; i++)
    for (const airy_optics_optic_key *p = tables[i]; p->key; p++) known[count++] = p->key;
  rc = airy_optics_check_keys(r, node, known, unsupported, err);
done:
  airy_pool_free(&pool);
  return rc;
}

// A sweep of these leaves T as it is.
static const char *const keys_of_the_path[] = {"surface", "surface_index", "actuators",
                                               "coefficients", NULL};

// Edges are grey on the grids that airy chooses, unless the file says otherwise.
static bool is_grey_by_default(const airy_optics_reader *r, const airy_optics_optic *optic) {
  if (optic->draw == airy_optics_draw_zernikes) return r->chooses_npix && !r->starts_with_map;
  return r->chooses_npix || (optic->image && r->chooses_images && !optic->names_method);
}

int airy_optics_optic_read(airy_optics_reader *r, const airy_yaml *node,
                           const airy_optics_optic *holder, airy_optics_optic *optic,
                           airy_err *err) {
  int rc;
  const char *names[AIRY_OPTICS_MOST_CLASSES] = {0};
  const airy_optics_optic_class *kind = class_of(node, names);
  const airy_yaml *name;
  bool changed_before = r->changed;
  EXPECT(node->kind == AIRY_YAML_MAP, node, "{optic: CLASS, ...}");
  TRY(airy_yaml_need(node, "optic", &name, err));
  NEED_AT(kind, name, "is '%.80s', an unknown class; %s", name->text,
          airy_words_suggest(names, name->text).text);
  *optic = (airy_optics_optic){.node = node,
                               .class_name = kind->name,
                               .role = kind->role,
                               .draw = kind->draw,
                               .layers = kind->layers,
                               .bounds = airy_optics_everywhere,
                               .lit = airy_optics_everywhere};
  TRY(choose_plane(r, kind, holder, optic, err));
  bool placed = airy_optics_role_multiplies(kind->role) && (kind->draw != airy_optics_draw_maps);
  const airy_optics_optic_key *tables[] = {kind->parameters, placed ? placing : no_keys,
                                           plane_keys(r, holder, optic)};
  TRY(check_keys(r, node, tables, COUNT_OF(tables),
                 placed ? unsupported_if_placed : unsupported_if_not, err));
  unsigned own_changes = 0;
  r->changed = false;
  optic->names_method = holder ? holder->names_method : !!airy_optics_get(r, node, "method");
  optic->grey = is_grey_by_default(r, optic);
  for (int i = 0; i < COUNT_OF(tables); i++)
    for (const airy_optics_optic_key *p = tables[i]; p->key; p++) {
      bool before = r->changed;
      r->changed = false;
      TRY(read_parameter(r, p, optic, err));
      if (r->changed)
        own_changes |= airy_words_find(keys_of_the_path, p->key) < 0 ? ~0U : ~(1U << AIRY_OPTICS_T);
      r->changed |= before;
    }
  if (holder) place_in(holder, optic);
  if (kind->finish) TRY(kind->finish(r, optic, err));
  optic->swept_layers |= optic->layers & own_changes;
  optic->swept = r->changed;
  r->changed |= changed_before;
done:
  return rc;
}
