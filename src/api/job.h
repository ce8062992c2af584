// The jobs of airy.h. job.c takes what the caller asks for, and run.c runs it.
#pragma once

#include "api/options.h"

// One call of airy_job_set or airy_job_add_input. Each run goes through them anew, as reading a
// job's files may change its options.
typedef struct airy_job_argument {
  const airy_opt *option; // NULL for an input
  const char *text;
  struct airy_job_argument *next;
} airy_job_argument;

typedef struct airy_job_text {
  airy_memory_file file;
  struct airy_job_text *next;
} airy_job_text;

// What the program knows of a job, and other callers do not.
typedef struct {
  const airy_comm *comm;        // of its launch
  double began_s;               // on airy_clock_s, for the time limit and the report
  const char *const *arguments; // as typed after the command's name, for outputs to record
  const char *const *inputs;    // the very pointers among them that are inputs
} airy_job_launch;

struct airy_job {
  const airy_command *command;
  airy_job_settings settings;
  airy_job_launch launch; // zeros but for the program
  const airy_comm *comm;  // the caller's communicator, or NULL

  airy_pool pool;
  airy_option_values trial; // so that a bad value is refused when it is set
  airy_job_argument *arguments, **end_of_arguments;
  int64_t argument_count;
  const airy_held *held;
  airy_job_text *texts;

  // Of the last run.
  airy_results results;
  char *report; // from malloc
  airy_err summary;
};

// All of the launch is borrowed. The job then needs an output, unless the run is dry.
void airy_job_set_launch(airy_job *job, airy_job_launch launch);

void airy_job_forget_run(airy_job *job);
