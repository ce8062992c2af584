#include "volume/numbered.h"

#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MARKER_LENGTH = 3, MOST_DIGITS = 18, UNSET = -1 };

static const char letters[] = "tcz";

typedef struct {
  const char *path;
  int64_t number[3];
} match;

// The axis among T, C and Z of the marker that a text starts with, or -1.
static int marker_at(const char *text) {
  if (text[0] != '{' || !text[1] || text[2] != '}' || !strchr(letters, text[1])) return -1;
  return (int)(strchr(letters, text[1]) - letters);
}

const char *airy_numbered_find_marker(const char *name) {
  for (; *name; name++)
    if (marker_at(name) >= 0) return name;
  return NULL;
}

// A marker that comes twice must have one number.
static bool matches(const char *pattern, const char *path, int64_t *number) {
  for (; *pattern && marker_at(pattern) < 0; pattern++, path++)
    if (*pattern != *path) return false;
  if (!*pattern) return !*path;
  int axis = marker_at(pattern);
  int64_t known = number[axis];
  for (int64_t digits = airy_min((int64_t)strspn(path, "0123456789"), MOST_DIGITS); digits;
       digits--) {
    number[axis] = strtoll(airy_text_print("%.*s", (int)digits, path).text, NULL, 10);
    if ((known == UNSET || known == number[axis]) &&
        matches(pattern + MARKER_LENGTH, path + digits, number))
      return true;
  }
  number[axis] = known;
  return false;
}

static int make_wildcard(const char *pattern, airy_pool *pool, char **wildcard, airy_err *err) {
  enum { MOST_MARKERS = 8 };
  int rc, markers = 0;
  ALLOC(pool, *wildcard, 2 * (int64_t)strlen(pattern) + 1);
  char *to = *wildcard;
  for (const char *at = pattern; *at;) {
    if (marker_at(at) >= 0) {
      to = stpcpy(to, "[0-9]*");
      at += MARKER_LENGTH;
      NEED(!airy_numbered_find_marker(at) ||
               airy_numbered_find_marker(at) > at + strspn(at, "0123456789"),
           AIRY_EINPUT, "%s has two numbers with nothing to part them", pattern);
      NEED(++markers <= MOST_MARKERS, AIRY_EINPUT, "%s has over %d numbers", pattern, MOST_MARKERS);
      continue;
    }
    if (strchr("*?[\\", *at)) *to++ = '\\';
    *to++ = *at++;
  }
done:
  return rc;
}

static int by_number(const void *a, const void *b) {
  return AIRY_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static int by_numbers(const void *first, const void *second) {
  const match *a = first, *b = second;
  for (int axis = 0; axis < 3; axis++)
    if (a->number[axis] != b->number[axis]) return AIRY_ORDER(a->number[axis], b->number[axis]);
  return strcmp(a->path, b->path);
}

typedef struct {
  const char *pattern;
  match *matches; // in the order TCZ
  int64_t count;
  int64_t *numbers[3], lengths[3]; // the different ones along each axis, in order
} listing;

static int list_files(listing *l, airy_pool *pool, airy_err *err) {
  int rc;
  char *wildcard;
  glob_t found = {0};
  TRY(make_wildcard(l->pattern, pool, &wildcard, err));
  HAVE_MEMORY(glob(wildcard, GLOB_NOSORT, NULL, &found) != GLOB_NOSPACE);
  ALLOC(pool, l->matches, (int64_t)found.gl_pathc);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    match *m = &l->matches[l->count];
    *m = (match){.number = {UNSET, UNSET, UNSET}};
    if (!matches(l->pattern, found.gl_pathv[i], m->number)) continue;
    PRINT(pool, m->path, "%s", found.gl_pathv[i]);
    l->count++;
  }
  NEED(l->count, AIRY_EINPUT, "no file matches %s", l->pattern);
  qsort(l->matches, l->count, sizeof *l->matches, by_numbers);
done:
  globfree(&found);
  return rc;
}

static int list_numbers(listing *l, int axis, airy_pool *pool, airy_err *err) {
  int rc;
  int64_t *n, length = 1;
  ALLOC(pool, n, l->count);
  for (int64_t i = 0; i < l->count; i++) n[i] = l->matches[i].number[axis];
  qsort(n, l->count, sizeof *n, by_number);
  for (int64_t i = 1; i < l->count; i++)
    if (n[i] != n[length - 1]) n[length++] = n[i];
  l->numbers[axis] = n;
  l->lengths[axis] = length;
  if (letters[axis] == 'c') goto done; // channels may have any numbers, such as wavelengths
  for (int64_t i = 2; i < length; i++)
    NEED(n[i] - n[i - 1] == n[1] - n[0], AIRY_EINPUT,
         "%s has uneven steps in %c: %" PRId64 " is followed by %" PRId64 ", but %" PRId64
         " by %" PRId64,
         l->pattern, letters[axis], n[0], n[1], n[i - 1], n[i]);
done:
  return rc;
}

static int check_combinations(const listing *l, airy_err *err) {
  int rc = AIRY_OK;
  const match *m = l->matches;
  for (int64_t i = 1; i < l->count; i++)
    NEED(memcmp(m[i - 1].number, m[i].number, sizeof m->number) != 0, AIRY_EINPUT,
         "%s and %s have the same numbers", m[i - 1].path, m[i].path);
  for (int64_t i = 0; i < airy_voxels(l->lengths); i++) {
    airy_box place = airy_tiles_box(l->lengths, (const int64_t[]){1, 1, 1}, i);
    airy_phrase wanted = {""};
    bool found = i < l->count;
    for (int axis = 0; axis < 3; axis++) {
      int64_t number = l->numbers[axis][place.at[axis]];
      found = found && m[i].number[axis] == number;
      if (number != UNSET)
        wanted = airy_text_print("%s %c=%" PRId64, wanted.text, letters[axis], number);
    }
    NEED(found, AIRY_EINPUT, "%s has no file for%s", l->pattern, wanted.text);
  }
done:
  return rc;
}

static airy_phrase show_shape(const airy_stack *file) {
  return airy_text_print("%" PRId64 "x%" PRId64 "x%s %s", file->times, file->channels,
                         airy_size_show(file->form.size).text, airy_sample_names[file->form.type]);
}

// The first file gives all but the numbered axes.
static int join(const listing *l, const airy_stack *files, airy_stack *stack, airy_err *err) {
  int rc = AIRY_OK;
  int64_t *lengths[] = {&stack->times, &stack->channels, &stack->form.size[AXIS_Z]};
  *stack = (airy_stack){.path = l->pattern,
                        .times = files->times,
                        .channels = files->channels,
                        .form = files->form,
                        .interval_s = files->interval_s,
                        .channel_labels = l->lengths[1] == 1 ? files->channel_labels : NULL,
                        .storage = AIRY_IN_FILES,
                        .chunk_bytes = files->chunk_bytes,
                        .files = files,
                        .sparse = files->sparse};
  memcpy(stack->grain, files->grain, sizeof stack->grain);
  for (int axis = 0; axis < 3; axis++) {
    stack->file_counts[axis] = l->lengths[axis];
    NEED(*l->numbers[axis] == UNSET || *lengths[axis] == 1, AIRY_EINPUT,
         "%s has %" PRId64 " along %c, expected 1, as {%c} numbers the files", files->path,
         *lengths[axis], letters[axis], letters[axis]);
    *lengths[axis] *= l->lengths[axis];
  }
done:
  return rc;
}

int airy_numbered_open(const char *pattern, airy_stack_choice choice, airy_pool *pool,
                       airy_stack *stack, airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  listing l = {0};
  airy_stack *files;
  const char *dataset;
  TRY(airy_array_split_name(pattern, pool, &l.pattern, &dataset, err));
  TRY(list_files(&l, &scratch, err));
  for (int axis = 0; axis < 3; axis++) TRY(list_numbers(&l, axis, &scratch, err));
  TRY(check_combinations(&l, err));
  ALLOC(pool, files, l.count);
  for (int64_t i = 0; i < l.count; i++) {
    const char *name;
    PRINT(&scratch, name, "%s%s%s", l.matches[i].path, dataset ? "::" : "", dataset ? dataset : "");
    TRY(airy_stack_open(name, choice, pool, &files[i], err));
    NEED(!strcmp(show_shape(&files[i]).text, show_shape(files).text), AIRY_EINPUT,
         "%s is unlike %s: it has %s, expected %s", files[i].path, files->path,
         show_shape(&files[i]).text, show_shape(files).text);
    choice.ignores_calibration = true;
  }
  rc = join(&l, files, stack, err);
done:
  airy_pool_free(&scratch);
  return rc;
}
