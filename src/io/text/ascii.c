#include "io/text/ascii.h"

#include <stdio.h>
#include <string.h>

char *airy_ascii_escape(const char *text, const char *kept, airy_pool *pool) {
  char *plain = airy_pool_alloc(pool, 4 * (int64_t)strlen(text) + 1, 1), *end = plain;
  if (!plain) return NULL;
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    end += sprintf(end, (*c < ' ' || *c > '~') && !strchr(kept, *c) ? "\\x%02x" : "%c", *c);
  return plain;
}
