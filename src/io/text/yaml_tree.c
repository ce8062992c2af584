#include "io/text/yaml_tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "core/base.h"
#include "core/text.h"
#include "io/file.h"

enum { MOST_BYTES = 64 << 20, MOST_LEVELS = 64, MOST_NODES = 2 << 20, MOST_ANCHORS = 10000 };

typedef struct anchor {
  const char *name;
  const airy_yaml *node;
  const struct anchor *older;
} anchor;

typedef struct {
  yaml_parser_t parser;
  yaml_event_t event;
  const char *path;
  const airy_yaml *in_place_of; // may be NULL
  airy_pool *pool;
  const anchor *anchors;
  int64_t anchor_count, nodes;
} reader;

static int64_t line_of(const reader *r, yaml_mark_t mark) {
  return r->in_place_of ? r->in_place_of->line : (int64_t)mark.line + 1;
}

#define NEED_HERE(ok, format, ...)                                                           \
  NEED(ok, AIRY_EINPUT, "%s:%" PRId64 ": " format, r->path, line_of(r, r->event.start_mark), \
       __VA_ARGS__)

static int advance(reader *r, airy_err *err) {
  yaml_event_delete(&r->event);
  if (yaml_parser_parse(&r->parser, &r->event)) return AIRY_OK;
  const yaml_parser_t *p = &r->parser;
  if (p->error == YAML_MEMORY_ERROR) return FAILURE(AIRY_ERUN, "out of memory");
  if (p->error == YAML_READER_ERROR)
    return FAILURE(AIRY_EINPUT, "%s: byte %zu: %s; expected UTF-8 text", r->path, p->problem_offset,
                   p->problem);
  bool tab = p->buffer.pointer && *p->buffer.pointer == '\t';
  return FAILURE(AIRY_EINPUT, "%s:%" PRId64 ": bad YAML: %s%s", r->path,
                 line_of(r, p->problem_mark), p->problem,
                 tab ? "; indent with spaces, not tabs" : "");
}

static int append(reader *r, airy_yaml *node, const airy_yaml *item, airy_err *err) {
  int rc = AIRY_OK;
  if (!(node->count & (node->count - 1))) { // full at each power of two
    const airy_yaml **old = node->items;
    node->items = airy_pool_alloc(r->pool, airy_max(1, 2 * node->count), sizeof(airy_yaml *));
    HAVE_MEMORY(node->items);
    for (int64_t i = 0; i < node->count; i++) node->items[i] = old[i];
  }
  node->items[node->count++] = item;
  node->expanded += item->expanded;
done:
  return rc;
}

static int by_key_then_line(const void *a, const void *b) {
  const airy_yaml *first = *(const airy_yaml *const *)a, *second = *(const airy_yaml *const *)b;
  int order = strcmp(first->key, second->key);
  return order ? order : AIRY_ORDER(first->line, second->line);
}

static int refuse_repeated_keys(reader *r, const airy_yaml *map, airy_err *err) {
  int rc;
  const airy_yaml **sorted = airy_pool_copy(r->pool, map->items, map->count, sizeof(airy_yaml *));
  HAVE_MEMORY(sorted);
  qsort(sorted, map->count, sizeof(airy_yaml *), by_key_then_line);
  for (int64_t i = 1; i < map->count; i++)
    NEED(strcmp(sorted[i]->key, sorted[i - 1]->key) != 0, AIRY_EINPUT,
         "%s:%" PRId64 ": key '%s' is repeated from line %" PRId64, r->path, sorted[i]->line,
         sorted[i]->key, sorted[i - 1]->line);
done:
  return rc;
}

// Adds the keys of `from`, a map or a list of them, that `map` lacks.
static int merge(reader *r, airy_yaml *map, const airy_yaml *from, airy_err *err) {
  int rc;
  NEED(from->kind != AIRY_YAML_SCALAR, AIRY_EINPUT, "%s:%" PRId64 ": '<<' is '%s', expected a map",
       r->path, from->line, from->text);
  for (int64_t i = 0; i < from->count; i++) {
    const airy_yaml *item = from->items[i];
    if (from->kind == AIRY_YAML_LIST) {
      TRY(merge(r, map, item, err));
      continue;
    }
    r->nodes += map->count / 16; // bounds the search below too
    NEED_HERE(r->nodes <= MOST_NODES, "merges give over %d values", MOST_NODES);
    bool present = false;
    for (int64_t j = 0; j < map->count; j++) present |= !strcmp(map->items[j]->key, item->key);
    if (!present) TRY(append(r, map, item, err));
  }
done:
  return rc;
}

static int read_node(reader *r, const airy_yaml *parent, int level, airy_yaml **out, airy_err *err);

static int read_items(reader *r, airy_yaml *node, int level, airy_err *err) {
  int rc;
  airy_yaml *key = NULL, *item, merged = {.kind = AIRY_YAML_LIST};
  for (;;) {
    TRY(advance(r, err));
    if (r->event.type == YAML_SEQUENCE_END_EVENT || r->event.type == YAML_MAPPING_END_EVENT) break;
    if (node->kind == AIRY_YAML_MAP) {
      TRY(read_node(r, node, level + 1, &key, err));
      NEED_HERE(key->kind == AIRY_YAML_SCALAR, "a key is a list or map, expected %s", "a word");
      TRY(advance(r, err));
    }
    TRY(read_node(r, node, level + 1, &item, err));
    if (key) {
      item->key = key->text;
      item->line = key->line;
    }
    TRY(append(r, key && !strcmp(key->text, "<<") ? &merged : node, item, err));
  }
  if (node->kind == AIRY_YAML_MAP) TRY(refuse_repeated_keys(r, node, err));
  TRY(merge(r, node, &merged, err));
done:
  return rc;
}

static int copy_alias(reader *r, airy_yaml *node, airy_err *err) {
  int rc;
  const char *name = (const char *)r->event.data.alias.anchor;
  const anchor *found = r->anchors;
  while (found && strcmp(found->name, name) != 0) found = found->older;
  NEED_HERE(found, "alias *%s has no complete anchor before it", name);
  airy_yaml place = *node;
  *node = *found->node;
  node->parent = place.parent;
  node->line = place.line;
  node->key = NULL;
  r->nodes += node->expanded + r->anchor_count / 16;
done:
  return rc;
}

static int read_value(reader *r, airy_yaml *node, int level, airy_err *err) {
  static const char *const nulls[] = {"", "~", "null", NULL};
  int rc = AIRY_OK;
  const yaml_event_t *event = &r->event;
  const yaml_char_t *name = event->data.mapping_start.anchor, *tag = event->data.mapping_start.tag;
  anchor *mark = NULL;
  if (name) { // all three kinds of event begin with the anchor and the tag
    ALLOC(r->pool, mark, 1);
    PRINT(r->pool, mark->name, "%s", name);
    NEED_HERE(++r->anchor_count <= MOST_ANCHORS, "over %d anchors", MOST_ANCHORS);
  }
  if (tag) PRINT(r->pool, node->tag, "%s", tag);
  if (event->type == YAML_SCALAR_EVENT) {
    node->text = memcpy(node + 1, event->data.scalar.value, event->data.scalar.length);
    node->null = event->data.scalar.plain_implicit && airy_words_find(nulls, node->text) >= 0;
  } else {
    node->kind = event->type == YAML_MAPPING_START_EVENT ? AIRY_YAML_MAP : AIRY_YAML_LIST;
    TRY(read_items(r, node, level, err));
  }
  if (mark) {
    *mark = (anchor){mark->name, node, r->anchors};
    r->anchors = mark;
  }
done:
  return rc;
}

// Starts at the current event, and stops at the node's last.
static int read_node(reader *r, const airy_yaml *parent, int level, airy_yaml **out,
                     airy_err *err) {
  int rc;
  NEED_HERE(level <= MOST_LEVELS, "nested over %d levels deep", MOST_LEVELS);
  NEED_HERE(++r->nodes <= MOST_NODES, "over %d values, with aliases written out", MOST_NODES);
  size_t length = r->event.type == YAML_SCALAR_EVENT ? r->event.data.scalar.length : 0;
  HAVE_MEMORY(*out = airy_pool_alloc(r->pool, 1, sizeof **out + length + 1)); // its text follows it
  **out = (airy_yaml){.path = r->path,
                      .line = line_of(r, r->event.start_mark),
                      .parent = parent,
                      .tag = "",
                      .text = "",
                      .expanded = 1};
  rc = r->event.type == YAML_ALIAS_EVENT ? copy_alias(r, *out, err)
                                         : read_value(r, *out, level, err);
done:
  return rc;
}

static int read_document(reader *r, const char *text, const airy_yaml **root, airy_err *err) {
  int rc;
  airy_yaml *node;
  HAVE_MEMORY(yaml_parser_initialize(&r->parser));
  yaml_parser_set_input_string(&r->parser, (const unsigned char *)text, strlen(text));
  TRY(advance(r, err));
  TRY(advance(r, err));
  NEED_HERE(r->event.type == YAML_DOCUMENT_START_EVENT, "%s", "empty, expected YAML");
  TRY(advance(r, err));
  TRY(read_node(r, r->in_place_of ? r->in_place_of->parent : NULL, 1, &node, err));
  if (r->in_place_of) node->key = r->in_place_of->key;
  *root = node;
  do {
    TRY(advance(r, err));
    // A closing `---` opens a document that holds one empty scalar.
    bool empty = r->event.type == YAML_SCALAR_EVENT && !r->event.data.scalar.length;
    NEED_HERE(empty || r->event.type <= YAML_DOCUMENT_END_EVENT, "%s",
              "a second document follows '---', expected one");
  } while (r->event.type != YAML_STREAM_END_EVENT);
done:
  yaml_event_delete(&r->event);
  yaml_parser_delete(&r->parser);
  return rc;
}

int airy_yaml_from_text(const char *text, const char *name, airy_pool *pool, const airy_yaml **root,
                        airy_err *err) {
  return read_document(&(reader){.path = name, .pool = pool}, text, root, err);
}

int airy_yaml_read(const char *path, airy_pool *pool, const airy_yaml **root, airy_err *err) {
  int rc;
  char *text;
  TRY(airy_file_read_text(path, MOST_BYTES, pool, &text, err));
  rc = airy_yaml_from_text(text, path, pool, root, err);
done:
  return rc;
}

int airy_yaml_parse(const char *text, const airy_yaml *in_place_of, airy_pool *pool,
                    const airy_yaml **root, airy_err *err) {
  reader r = {.path = in_place_of->path, .in_place_of = in_place_of, .pool = pool};
  return read_document(&r, text, root, err);
}
