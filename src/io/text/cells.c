#include "io/text/cells.h"

#include <stdio.h>
#include <string.h>

#include "core/text.h"

char *airy_lines_next(airy_lines *text) {
  char *line = text->next, *end = line + strcspn(line, "\r\n");
  if (!*line) return NULL;
  text->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != 0);
  *end = 0;
  text->number++;
  return line;
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Removes the quotes of the cell at *at, in place, and moves *at past them. Returns the cell's end.
static char *unquote(char **at) {
  char *end = *at, *from = *at + 1;
  for (; *from && (*from != '"' || *++from == '"'); from++) *end++ = *from;
  *at = from;
  return end;
}

int64_t airy_cells_split(char *at, char separator, const char **cells, int64_t most) {
  const char stops[] = {separator, separator == ' ' ? '\t' : 0, 0};
  int64_t filled = 0;
  for (int64_t count = 0;; count++) {
    while (*at == ' ' || (*at == '\t' && separator != '\t')) at++;
    if (!*at || (*at == '#' && separator == ' ')) return filled;
    char *cell = at, *end = *at == '"' ? unquote(&at) : NULL;
    char *rest = at, *last = at += strcspn(at, stops);
    while (last > rest && is_blank(last[-1])) last--;
    // What follows a closing quote is part of the cell, lest "1"5 pass for 1.
    end = end ? (char *)memmove(end, rest, last - rest) + (last - rest) : last;
    if (*at) at++;
    *end = 0;
    if (count < most) cells[count] = cell;
    if (*cell) filled = count + 1;
  }
}

char airy_cells_separator(const char *line) {
  if (strchr(line, ';')) return ';';
  if (strchr(line, '\t')) return strstr(line, ",\t") ? ',' : '\t';
  return strchr(line, ',') ? ',' : ' ';
}

// Tabs separate cells, which may then hold blanks or be empty, if they give the right count.
// Otherwise they only align the text, like blanks.
char airy_cells_row_separator(const char *line, char separator, int64_t columns) {
  if (separator != '\t') return separator;
  int64_t cells = 1;
  for (; *line; line++) cells += *line == '\t';
  return cells == columns ? '\t' : ' ';
}

// A header's tabs are too irregular to count.
char airy_cells_header_separator(const char *line) {
  char separator = airy_cells_separator(line);
  if (separator == '\t') return ' ';
  return separator;
}

void airy_commas_note(airy_commas *commas, const char *cell, bool may_be_name) {
  cell += strspn(cell, "+-");
  size_t whole = strspn(cell, "0123456789");
  const char *mark = cell + whole;
  if (*mark != '.' && *mark != ',') return;
  size_t fraction = strspn(mark + 1, "0123456789");
  const char *rest = mark + 1 + fraction;
  commas->points |= *mark == '.' && fraction && !*rest && !may_be_name;
  commas->certain |=
      *mark == ',' && *rest != ',' && (fraction != 3 || whole > 3 || *cell == '0' || *rest);
}

bool airy_commas_are_decimal(airy_commas commas, char separator) {
  return !commas.points && (commas.certain || separator == ';');
}

const char *airy_cells_number(const char *cell, bool decimal_commas, double *value) {
  char copy[64];
  const char *comma = strchr(cell, ',');
  if (comma && decimal_commas && strlen(cell) < sizeof copy) {
    snprintf(copy, sizeof copy, "%.*s.%s", (int)(comma - cell), cell, comma + 1);
    cell = copy;
  }
  if (airy_text_number(cell, value)) return NULL;
  return comma ? "a number; its comma could mark decimals or thousands, so write it with a decimal "
                 "point"
               : "a number";
}
