#include "run/report.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/text.h"
#include "io/file.h"

airy_report airy_report_gather(const airy_ctx *ctx, const airy_work *work, double seconds) {
  int64_t peak_bytes = airy_machine_peak_memory_bytes();
  airy_traffic sent = airy_comm_traffic(ctx->comm);
  airy_comm_max(ctx->comm, &peak_bytes);
  airy_report report = {
      .gpu = ctx->device.info,
      .stage_names = {[AIRY_STAGE_READ] = "read", [AIRY_STAGE_WRITE] = "write"},
      .stages = ctx->stages,
      .traffic = {sent.calls[AIRY_MESSAGES], sent.bytes[AIRY_MESSAGES],
                  sent.calls[AIRY_COLLECTIVES], sent.bytes[AIRY_COLLECTIVES],
                  (double)airy_machine_io_count("syscr:"), (double)airy_machine_io_count("rchar:"),
                  (double)airy_machine_io_count("syscw:"),
                  (double)airy_machine_io_count("wchar:")}};
  ADD_FACTS(&report.facts, {"version", .text = airy_version()},
            {"ranks", .number = airy_comm_size(ctx->comm)},
            {"threads", .number = ctx->settings.threads}, {"device", .text = ctx->device.kind},
            {"cpu_level", .text = airy_cpu_level_names[ctx->cpu_level]},
            {"precision", .text = airy_precision_names[ctx->settings.precision]},
            {"seconds", .number = seconds}, {"peak_memory_bytes", .number = (double)peak_bytes});
  for (int i = 0; work->stage_names[i]; i++)
    report.stage_names[AIRY_STAGE_OWN + i] = work->stage_names[i];
  airy_comm_sum(ctx->comm, report.stages.calls, AIRY_MOST_STAGES);
  airy_comm_sum(ctx->comm, report.stages.seconds, AIRY_MOST_STAGES);
  airy_comm_sum(ctx->comm, report.traffic, AIRY_TRAFFIC_COUNTS);
  if (ctx->device.gpu) {
    airy_gpu_take_counts(ctx->device.gpu, report.gpu_counts);
    airy_comm_sum(ctx->comm, report.gpu_counts, AIRY_GPU_COUNTS);
  }
  return report;
}

static json_t *number_value(double number) {
  if (airy_is_whole(number)) return json_integer((json_int_t)number);
  return isfinite(number) ? json_real(number) : json_null();
}

static json_t *fact_value(const airy_fact *fact) {
  if (fact->text) return json_string(fact->text);
  if (!fact->list) return number_value(fact->number);
  json_t *list = json_array();
  int failed = 0;
  for (int64_t i = 0; i < (int64_t)fact->number; i++)
    failed |= json_array_append_new(list, number_value(fact->list[i]));
  if (failed) json_decref(list);
  return failed ? NULL : list;
}

void airy_facts_add(airy_facts *facts, const airy_fact *list) {
  if (!facts->object) facts->object = json_object();
  for (; list->name; list++)
    if (json_object_set_new(facts->object, list->name, fact_value(list))) facts->incomplete = true;
}

double airy_facts_number(const airy_facts *facts, const char *name) {
  return json_number_value(json_object_get(facts->object, name));
}

void airy_facts_clear(airy_facts *facts) {
  json_decref(facts->object);
  *facts = (airy_facts){0};
}

char *airy_facts_text(const airy_facts *facts) {
  return facts->incomplete ? NULL : json_dumps(facts->object, JSON_INDENT(2));
}

// NULL if memory is short.
static json_t *report_object(const airy_report *report) {
  static const char *const counts[AIRY_TRAFFIC_COUNTS] = {
      "messages", "message_bytes", "collectives", "collective_bytes",
      "reads",    "read_bytes",    "writes",      "written_bytes"};
  static const char *const gpu_counts[AIRY_GPU_COUNTS] = {
      [AIRY_LAUNCHES] = "launches",
      [AIRY_WAITS] = "waits",
      [AIRY_UPLOADED_BYTES] = "uploaded_bytes",
      [AIRY_DOWNLOADED_BYTES] = "downloaded_bytes"};
  json_t *object = json_object(), *stages = json_object(), *traffic = json_object();
  int failed = report->facts.incomplete || json_object_update(object, report->facts.object);
  if (*report->gpu.name)
    failed |= json_object_set_new(object, "device_name", json_string(report->gpu.name));
  for (int i = 0; report->stage_names[i]; i++)
    failed |=
        json_object_set_new(stages, report->stage_names[i],
                            json_pack("{s:I, s:f}", "calls", (json_int_t)report->stages.calls[i],
                                      "seconds", report->stages.seconds[i]));
  failed |= json_object_set_new(object, "stages", stages);
  for (int i = 0; i < AIRY_TRAFFIC_COUNTS; i++)
    failed |= json_object_set_new(traffic, counts[i], number_value(report->traffic[i]));
  if (*report->gpu.name)
    for (int i = 0; i < AIRY_GPU_COUNTS; i++)
      failed |= json_object_set_new(traffic, gpu_counts[i], number_value(report->gpu_counts[i]));
  failed |= json_object_set_new(object, "traffic", traffic);
  if (failed) json_decref(object);
  return failed ? NULL : object;
}

char *airy_report_text(const airy_report *report) {
  airy_facts all = {.object = report_object(report)};
  char *text = airy_facts_text(&all);
  airy_facts_clear(&all);
  return text;
}

int airy_report_save(airy_targets *targets, airy_target *target, const airy_report *reports,
                     int count, bool as_list, airy_err *err) {
  int rc;
  char *text = NULL;
  json_t *list = json_array();
  for (int i = 0; i < count; i++)
    HAVE_MEMORY(!json_array_append_new(list, report_object(&reports[i])));
  text =
      json_dumps(as_list ? list : json_array_get(list, 0), JSON_INDENT(2) | JSON_REAL_PRECISION(6));
  HAVE_MEMORY(text);
  size_t length = strlen(text);
  text[length] = '\n';
  TRY(airy_target_begin(targets, target, err));
  TRY(airy_file_save(target->partial, text, (int64_t)length + 1, err));
  rc = airy_targets_publish(targets, &target, 1, err);
done:
  airy_target_discard(targets, target);
  free(text);
  json_decref(list);
  return rc;
}
