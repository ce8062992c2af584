#include "io/stamp.h"

#include <string.h>

enum { MOST_ATTRIBUTE_BYTES = 60000 }; // HDF5 takes under 64 KiB

const char *airy_stamp_quote(const char *const *words, airy_pool *pool) {
  const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
  int64_t room = 1;
  for (const char *const *word = words; *word; word++) room += 4 * (int64_t)strlen(*word) + 3;
  char *text = airy_pool_alloc(pool, room, 1), *end = text;
  if (!text) return NULL;
  for (; *words; words++) {
    const char *word = *words, *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    end = stpcpy(stpcpy(end, " "), quote);
    for (; *word; word++) end = stpcpy(end, *word == '\'' ? "'\\''" : (char[]){*word, 0});
    end = stpcpy(end, quote);
  }
  airy_text_repair(text);
  return text;
}

int airy_stamp_for_input(const airy_stamp *stamp, const char *input, airy_pool *pool,
                         airy_stamp *own, airy_err *err) {
  int rc;
  const char *quoted = airy_stamp_quote((const char *[]){input, NULL}, pool);
  HAVE_MEMORY(quoted);
  *own = *stamp;
  own->inputs = input;
  PRINT(pool, own->command, "%s%s%s", stamp->verb, quoted, stamp->options);
done:
  return rc;
}

// A command line of thousands of files loses its middle.
static int set_ends(hid_t file, const char *name, const char *text, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  size_t length = strlen(text), half = MOST_ATTRIBUTE_BYTES / 2;
  if (length > MOST_ATTRIBUTE_BYTES) {
    char *ends;
    PRINT(&pool, ends, "%.*s" AIRY_STAMP_GAP "%s", (int)half, text, text + length - half);
    airy_text_repair(ends);
    text = ends;
  }
  rc = airy_h5_set_attribute(file, "/", name, text, err);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_stamp_write_h5(hid_t file, const airy_stamp *stamp, airy_err *err) {
  int rc;
  TRY(airy_h5_set_attribute(file, "/", "airy_version", airy_version(), err));
  TRY(set_ends(file, "airy_command", stamp->command, err));
  TRY(set_ends(file, "airy_settings", stamp->settings, err));
  TRY(airy_h5_set_attribute(file, "/", "airy_fingerprint", stamp->fingerprint.text, err));
done:
  return rc;
}

int airy_stamp_read_h5(const char *path, airy_pool *pool, airy_stamp *stamp, airy_err *err) {
  int rc;
  enum { ROOM = MOST_ATTRIBUTE_BYTES + sizeof AIRY_STAMP_GAP };
  airy_h5_scope scope = {0};
  hid_t file;
  char *command, *settings;
  ALLOC(pool, command, ROOM);
  ALLOC(pool, settings, ROOM);
  TRY(airy_h5_open(path, &scope, &file, err));
  NEED(airy_h5_is_sound(file), AIRY_EINPUT, "%s is damaged", path);
  airy_h5_long_attribute(file, "/", "airy_command", command, ROOM);
  airy_h5_long_attribute(file, "/", "airy_settings", settings, ROOM);
  *stamp = (airy_stamp){
      .command = command,
      .settings = settings,
      .fingerprint = airy_fingerprint_from(airy_h5_attribute(file, "/", "airy_fingerprint").text)};
done:
  airy_h5_release(&scope);
  return rc;
}
