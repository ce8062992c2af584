#include "io/text/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

// Shorter words get one slip, so that "field" is not taken for "fixed".
enum { LETTERS_FOR_TWO_SLIPS = 8 };

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// A slip drops, adds or changes a letter, or swaps two. Case does not count.
static bool within_slips(const char *a, const char *b, int slips) {
  while (*a && same_letter(*a, *b)) {
    a++;
    b++;
  }
  if (!*a && !*b) return true;
  if (!slips--) return false;
  bool swapped = *a && *b && same_letter(a[0], b[1]) && same_letter(a[1], b[0]);
  return (*a && within_slips(a + 1, b, slips)) || (*b && within_slips(a, b + 1, slips)) ||
         (*a && *b && within_slips(a + 1, b + 1, slips)) ||
         (swapped && within_slips(a + 2, b + 2, slips));
}

const char *airy_misspelt_word(const char *const *words, const char *name) {
  for (int i = 0; words[i]; i++)
    if (!strcmp(words[i], name)) return NULL;
  for (int slips = 0; slips <= 2; slips++)
    for (int i = 0; words[i]; i++)
      if ((slips < 2 || strlen(words[i]) >= LETTERS_FOR_TWO_SLIPS) &&
          within_slips(words[i], name, slips))
        return words[i];
  return NULL;
}
