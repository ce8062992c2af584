#include "relax/command/agreement.h"

#include <float.h>
#include <stdio.h>

#include "io/array/element.h"
#include "relax/command/output.h"
#include "relax/command/writer.h"

// Each solution is within twice the tolerance of the truth, relative to its range.
static const double tolerances_apart = 4;

typedef struct {
  double value;
  int after; // the character that follows it in text, or whether it is an electrode's
} node;

static bool read_node(const airy_relax_task *task, FILE *file, node *n) {
  char word[40];
  float single;
  *n = (node){0};
  if (task->target == AIRY_RELAX_TO_TEXT) {
    if (fscanf(file, "%39s", word) != 1) return false;
    n->after = fgetc(file);
    return airy_text_number(word, &n->value);
  }
  if (airy_relax_value_bytes(task) == 4) {
    if (!fread(&single, sizeof single, 1, file)) return false;
    n->value = single;
    return true;
  }
  if (!fread(&n->value, sizeof n->value, 1, file)) return false;
  if (task->target != AIRY_RELAX_TO_SIMION) return true;
  airy_elements_to_native((airy_element){AIRY_FLOAT, 8}, &n->value, 1);
  n->after = airy_simion_decode(&task->simion, &n->value);
  return true;
}

// With a negative count, to the end of both.
static bool same_bytes(FILE *ours, FILE *theirs, int64_t count) {
  while (count--) {
    int byte = fgetc(ours);
    if (byte != fgetc(theirs)) return false;
    if (byte == EOF) break;
  }
  return true;
}

static bool same_values(const airy_relax_task *task, FILE *ours, FILE *theirs) {
  double low = INFINITY, high = -INFINITY, apart = 0;
  for (int64_t left = airy_relax_nodes(task->job.level); left > 0; left--) {
    node own, other;
    if (!read_node(task, ours, &own) || !read_node(task, theirs, &other)) return false;
    if (own.after != other.after || !isfinite(other.value)) return false;
    low = fmin(low, own.value);
    high = fmax(high, own.value);
    apart = fmax(apart, fabs(own.value - other.value));
  }
  const airy_relax_goal *goal = &task->job.goal;
  double rounding = airy_relax_value_bytes(task) == 4 ? FLT_EPSILON : DBL_EPSILON;
  double tolerance = goal->iterations ? 0 : goal->tolerance;
  return apart <= tolerances_apart * tolerance * (high - low) + rounding * fmax(-low, high);
}

bool airy_relax_outputs_agree(const void *self, const char *partial, const char *path) {
  const airy_relax_task *task = self;
  char header[AIRY_NPY_HEADER_BYTES];
  if (task->surfaces_copy && partial == task->surfaces_copy->partial) return false;
  FILE *ours = fopen(partial, "re"), *theirs = fopen(path, "re");
  bool agree = ours && theirs && same_bytes(ours, theirs, airy_relax_plain_header(task, header)) &&
               same_values(task, ours, theirs) && same_bytes(ours, theirs, -1);
  if (ours) fclose(ours);
  if (theirs) fclose(theirs);
  return agree;
}
