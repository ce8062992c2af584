// At exit, adds a line of JSON to the file $STAND_IN_COUNTS with all that the process has queued.
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "card.h"

tallies tally;

static void add(json_t *counts, const char *name, int64_t more) {
  json_int_t before = json_integer_value(json_object_get(counts, name));
  json_object_set_new(counts, name, json_integer(before + more));
}

static void add_launches(json_t *counts, const ptx_counts *more) {
  add(counts, "launches", more->launches);
  add(counts, "groups", more->groups);
  add(counts, "items", more->items);
  add(counts, "instructions", more->instructions);
  add(counts, "global_bytes", more->global_bytes);
}

__attribute__((destructor)) static void save_counts(void) {
  const char *path = getenv("STAND_IN_COUNTS");
  if (!path) return;
  json_t *counts = json_object(), *kernels = json_object();
#define ADD_TALLY(name) add(counts, #name, tally.name);
  TALLIES(ADD_TALLY)
  for (const ptx_module *module = ptx_modules; module; module = module->next)
    for (const ptx_kernel *kernel = module->kernels; kernel->name; kernel++) {
      add_launches(counts, &kernel->counts);
      if (!kernel->counts.launches) continue;
      if (!json_object_get(kernels, kernel->name))
        json_object_set_new(kernels, kernel->name, json_object());
      add_launches(json_object_get(kernels, kernel->name), &kernel->counts);
    }
  json_object_set_new(counts, "kernels", kernels);
  FILE *file = fopen(path, "a");
  REQUIRE(file);
  setvbuf(file, NULL, _IOFBF, 1 << 20); // one write, as ranks share the file
  fprintf(file, "%s\n", json_dumps(counts, 0));
  fclose(file);
}
