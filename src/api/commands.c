#include "api/commands.h"

#include <string.h>

#include "core/base.h"
#include "deconvolve/command/command.h"
#include "dirty/command/command.h"
#include "export/command.h"
#include "image/command/command.h"
#include "integrate/command/command.h"
#include "optics/command/command.h"
#include "relax/command/command.h"
#include "vis/command/command.h"

const airy_command *const airy_commands[] = {
    &airy_vis_command,    &airy_relax_command,      &airy_integrate_command,
    &airy_optics_command, &airy_deconvolve_command, &airy_image_command,
    &airy_export_command, &airy_dirty_command,      NULL};

int airy_command_find(const char *name, const char *const *others, const airy_command **command,
                      airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const char **names;
  int64_t count = 0, room = COUNT_OF(airy_commands);
  for (const char *const *other = others; *other; other++) room++;
  ALLOC(&pool, names, room);
  for (; airy_commands[count]; count++) {
    *command = airy_commands[count];
    names[count] = (*command)->name;
    if (!strcmp(name, names[count])) goto done;
  }
  while (*others) names[count++] = *others++;
  rc = FAILURE(AIRY_EINPUT, "unknown command '%s'; %s", name, airy_words_suggest(names, name).text);
done:
  airy_pool_free(&pool);
  return rc;
}
