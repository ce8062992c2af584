#include "api/job.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "api/commands.h"
#include "core/base.h"
#include "core/guest.h"

int airy_job_create(const char *command, const airy_job_settings *settings, airy_job **out,
                    airy_err *err) {
  AIRY_IN_C_LOCALE;
  int rc;
  airy_job *job = calloc(1, sizeof *job);
  *out = NULL;
  HAVE_MEMORY(job);
  job->end_of_arguments = &job->arguments;
  if (settings) job->settings = *settings;
  NEED(command, AIRY_EINPUT, "the command's name is missing");
  TRY(airy_command_find(command, (const char *[]){NULL}, &job->command, err));
  TRY(airy_option_values_init(&job->trial, job->command->options, job->command->config_bytes,
                              &job->pool, err));
  *out = job;
  job = NULL;
done:
  airy_job_free(job);
  return rc;
}

static int add_argument(airy_job *job, const airy_opt *option, const char *text, airy_err *err) {
  int rc;
  airy_job_argument *argument;
  ALLOC(&job->pool, argument, 1);
  argument->option = option;
  if (text) PRINT(&job->pool, argument->text, "%s", text);
  if (option) TRY(airy_option_values_set(&job->trial, option, "--", argument->text, err));
  *job->end_of_arguments = argument;
  job->end_of_arguments = &argument->next;
  job->argument_count++;
done:
  return rc;
}

int airy_job_set(airy_job *job, const char *name, const char *value, airy_err *err) {
  AIRY_IN_C_LOCALE;
  int rc;
  const airy_opt *tables[] = {airy_shared_options, airy_run_options, job->command->options, NULL};
  const airy_opt *option;
  NEED(name, AIRY_EINPUT, "the option's name is missing");
  NEED(strcmp(name, "help") != 0, AIRY_EINPUT, "--help is the program's; call airy_describe");
  TRY(airy_option_find(tables, "--", name, &option, err));
  rc = add_argument(job, option, value, err);
done:
  return rc;
}

int airy_job_add_input(airy_job *job, const char *name, airy_err *err) {
  if (!name) return FAILURE(AIRY_EINPUT, "the input's name is missing");
  return add_argument(job, NULL, name, err);
}

static int hold(airy_job *job, const char *name, const airy_array *array, const char *path,
                airy_err *err) {
  int rc;
  airy_held *held;
  ALLOC(&job->pool, held, 1);
  *held = (airy_held){.array = *array, .path = path, .next = job->held};
  PRINT(&job->pool, held->name, "%s", name);
  job->held = held;
done:
  return rc;
}

static bool is_real_number(airy_element type) {
  bool is_integer = type.kind == AIRY_UNSIGNED || type.kind == AIRY_SIGNED;
  if (type.bytes == 1) return is_integer;
  return (is_integer || type.kind == AIRY_FLOAT) &&
         (type.bytes == 2 || type.bytes == 4 || type.bytes == 8);
}

int airy_job_put_array(airy_job *job, const char *name, const airy_array *array, airy_err *err) {
  int rc;
  NEED(name && *name && array && array->data, AIRY_EINPUT, "an array, or its name, is missing");
  NEED(is_real_number(array->type), AIRY_EINPUT,
       "%s holds neither integers of 1, 2, 4 or 8 bytes nor floats of 2, 4 or 8", name);
  NEED(array->rank >= 1 && array->rank <= AIRY_MOST_AXES, AIRY_EINPUT,
       "%s has %d axes, expected 1 to %d", name, array->rank, AIRY_MOST_AXES);
  int64_t bytes = array->type.bytes;
  for (int axis = 0; axis < array->rank; axis++) {
    NEED(array->shape[axis] >= 1, AIRY_EINPUT, "%s has %" PRId64 " elements along axis %d", name,
         array->shape[axis], axis);
    bytes = airy_times(bytes, array->shape[axis]);
  }
  NEED(bytes < INT64_C(1) << 52, AIRY_EINPUT, "%s is too large for any memory", name);
  rc = hold(job, name, array, NULL, err);
done:
  return rc;
}

int airy_job_put_text(airy_job *job, const char *name, const char *text, airy_err *err) {
  int rc;
  airy_job_text *own;
  NEED(name && *name && text, AIRY_EINPUT, "a text, or its name, is missing");
  int64_t bytes = (int64_t)strlen(text);
  NEED(bytes < INT_MAX, AIRY_EINPUT, "%s has over 2 GiB; give it as a file", name);
  airy_array array = {.type = {.kind = AIRY_TEXT, .bytes = (int)bytes}};
  array.data = airy_pool_copy(&job->pool, text, bytes + 1, 1);
  HAVE_MEMORY(array.data);
  ALLOC(&job->pool, own, 1);
  own->next = job->texts;
  job->texts = own;
  TRY(airy_memory_file_create(&own->file, text, bytes, err));
  rc = hold(job, name, &array, own->file.path, err);
done:
  return rc;
}

int airy_job_set_communicator(airy_job *job, int64_t fortran_handle, airy_err *err) {
  if (job->comm) return FAILURE(AIRY_EINPUT, "the job has a communicator already");
  return airy_comm_borrow(fortran_handle, &job->comm, err);
}

void airy_job_set_launch(airy_job *job, airy_job_launch launch) { job->launch = launch; }

const airy_array *airy_job_result(const airy_job *job, const char *name) {
  for (const airy_result *result = job->results.first; result; result = result->next)
    if (name && !strcmp(result->name, name)) return &result->array;
  return NULL;
}

const char *airy_job_result_name(const airy_job *job, int64_t index) {
  for (const airy_result *result = job->results.first; result; result = result->next)
    if (index-- == 0) return result->name;
  return NULL;
}

const char *airy_job_report(const airy_job *job) { return job->report; }

const char *airy_job_summary(const airy_job *job) {
  return *job->summary.text ? job->summary.text : NULL;
}

void airy_job_forget_run(airy_job *job) {
  airy_results_clear(&job->results);
  free(job->report);
  job->report = NULL;
  *job->summary.text = 0;
}

void airy_job_free(airy_job *job) {
  if (!job) return;
  airy_job_forget_run(job);
  for (airy_job_text *text = job->texts; text; text = text->next)
    airy_memory_file_close(&text->file);
  if (job->comm) airy_comm_finish(job->comm);
  airy_pool_free(&job->pool);
  free(job);
}
