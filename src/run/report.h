// What a run tells of itself, as JSON.
#pragma once

#include "run/files/targets.h"
#include "run/work.h"

// A named figure: text or a list if one is set, else a number.
typedef struct {
  const char *name;
  const char *text;
  double number;
  const double *list; // of `number` numbers
} airy_fact;

// Copies of facts, in the order that they came. Starts zeroed.
typedef struct {
  struct json_t *object;
  bool incomplete; // memory was short, which shows when they become text
} airy_facts;

enum { AIRY_TRAFFIC_COUNTS = 8 };

typedef struct {
  airy_facts facts;
  airy_gpu_info gpu;                             // rank 0's, with an empty name on the CPU
  const char *stage_names[AIRY_MOST_STAGES + 1]; // ends with NULL
  airy_stages stages;                            // summed over all threads of all ranks
  double traffic[AIRY_TRAFFIC_COUNTS];           // summed over the ranks
  double gpu_counts[AIRY_GPU_COUNTS];            // likewise
} airy_report;

// A fact replaces an earlier one of its name. The list ends with {0}.
void airy_facts_add(airy_facts *facts, const airy_fact *list);
#define ADD_FACTS(facts, ...) airy_facts_add(facts, (const airy_fact[]){__VA_ARGS__, {0}})

double airy_facts_number(const airy_facts *facts, const char *name); // 0 if there is none
void airy_facts_clear(airy_facts *facts);

// As JSON, from malloc. NULL if memory is short.
char *airy_facts_text(const airy_facts *facts);
char *airy_report_text(const airy_report *report);

// Collective. Starts a report with the facts that every command has, and its stages. Clear its
// facts.
airy_report airy_report_gather(const airy_ctx *ctx, const airy_work *work, double seconds);

// Writes and publishes one object, or with `as_list` a list of them.
int airy_report_save(airy_targets *targets, airy_target *target, const airy_report *reports,
                     int count, bool as_list, airy_err *err);
