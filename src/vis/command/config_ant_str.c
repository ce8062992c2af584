// select.ant_str, in pyuvdata's grammar: a list such as `auto,1_2,(3,4x)_5,6,-6_7`.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "vis/command/observation.h"

// What one side of an item says of an antenna.
enum { NAMED = 1, EXCLUDED = 2, FEED_X = 4, FEED_Y = 8 };

typedef struct {
  airy_vis_obsparam *r;
  const airy_yaml *node;
  const airy_vis_pairs *pairs;
  const char *next;
  uint8_t *side[2]; // [place]
  bool *chosen;     // [pair]
  int products;     // a bit for each that is named
} parser;

static bool take(parser *p, const char *word) {
  bool found = !strncasecmp(p->next, word, strlen(word));
  if (found) p->next += strlen(word);
  return found;
}

static int expect(const parser *p, bool ok, airy_err *err) {
  int rc;
  NEED_AT(ok, p->node,
          "cannot be read from '%.20s' on; expected text such as 'auto,1_2,(3,4)_5,-6'", p->next);
done:
  return rc;
}

static int read_side(parser *p, uint8_t *side, airy_err *err) {
  int rc;
  bool several = take(p, "(");
  memset(side, 0, p->r->header->antennas);
  do {
    int mark = NAMED | (take(p, "-") ? EXCLUDED : 0);
    TRY(expect(p, isdigit((unsigned char)*p->next), err));
    char *end;
    int32_t place;
    TRY(airy_vis_obsparam_need_antenna(p->r, p->node, strtoll(p->next, &end, 10), &place, err));
    p->next = end;
    side[place] |= mark | (take(p, "x") ? FEED_X : take(p, "y") ? FEED_Y : 0);
  } while (several && take(p, ","));
  rc = expect(p, !several || take(p, ")"), err);
done:
  return rc;
}

static int products_of(int one, int two) {
  int products = 0, either = FEED_X | FEED_Y;
  if (!((one | two) & either)) return 0;
  for (int product = 0; product < 4; product++)
    if ((!(one & either) || one & FEED_X << product / 2) &&
        (!(two & either) || two & FEED_X << product % 2))
      products |= 1 << product;
  return products;
}

// An exclusion with feeds takes away products, and leaves the pair.
static int read_antennas(parser *p, airy_err *err) {
  int rc;
  TRY(read_side(p, p->side[0], err));
  if (take(p, "_"))
    TRY(read_side(p, p->side[1], err));
  else
    memset(p->side[1], NAMED, p->r->header->antennas);
  for (int64_t i = 0; i < 2 * p->pairs->count; i++) {
    const int32_t *pair = p->pairs->pair[i / 2];
    int one = p->side[0][pair[i % 2]], two = p->side[1][pair[1 - i % 2]];
    if (!one || !two) continue;
    bool included = !((one | two) & EXCLUDED);
    int products = products_of(one, two);
    if (included || !products) p->chosen[i / 2] = included;
    p->products = included ? p->products | products : p->products & ~products;
  }
done:
  return rc;
}

int airy_vis_obsparam_ant_str(airy_vis_obsparam *r, const airy_yaml *node, airy_vis_pairs *pairs,
                              airy_err *err) {
  int rc;
  parser p = {.r = r, .node = node, .pairs = pairs};
  TRY(airy_yaml_text(node, &p.next, err));
  ALLOC(&r->scratch, p.side[0], r->header->antennas);
  ALLOC(&r->scratch, p.side[1], r->header->antennas);
  ALLOC(&r->scratch, p.chosen, pairs->count);
  memset(p.chosen, *p.next == '-', pairs->count);
  do {
    bool all = take(&p, "all"), autos = all || take(&p, "autos") || take(&p, "auto");
    bool crosses = all || (!autos && take(&p, "cross"));
    if (!autos && !crosses) TRY(read_antennas(&p, err));
    for (int64_t i = 0; i < pairs->count; i++)
      p.chosen[i] |= pairs->pair[i][0] == pairs->pair[i][1] ? autos : crosses;
  } while (take(&p, ", ") || take(&p, ","));
  TRY(expect(&p, !*p.next, err));
  int64_t kept = 0;
  for (int64_t i = 0; i < pairs->count; i++)
    if (p.chosen[i]) memmove(pairs->pair[kept++], pairs->pair[i], sizeof *pairs->pair);
  pairs->count = kept;
  if (p.products) r->named_products = p.products;
done:
  return rc;
}
