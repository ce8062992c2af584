#include "run/files/identity.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>

#include "core/base.h"

enum { CRC_DIGITS = 8, MOST_SHOWN_BYTES = 100 };

static const char *device_name(int kind) {
  return kind == AIRY_BACK_ENDS ? "cpu" : airy_back_end_names[kind];
}

static airy_fingerprint fingerprint_of(uint32_t of_settings, uint32_t of_inputs) {
  airy_fingerprint fingerprint;
  snprintf(fingerprint.text, sizeof fingerprint.text, "%08" PRIx32 "%08" PRIx32, of_settings,
           of_inputs);
  return fingerprint;
}

int airy_identity_start(airy_identity *identity, const airy_comm *comm, airy_inputs *inputs,
                        airy_pool *pool, airy_err *err) {
  *identity = (airy_identity){.inputs = inputs, .stamp.inputs = airy_inputs_list(inputs, pool)};
  int rc = identity->stamp.inputs ? AIRY_OK : OUT_OF_MEMORY;
  if (!rc && airy_comm_rank(comm) == 0) rc = airy_inputs_digest(inputs, &identity->of_inputs, err);
  TRY(airy_agree(comm, rc, err));
  airy_comm_broadcast(comm, &identity->of_inputs, sizeof identity->of_inputs);
done:
  return rc;
}

static int quote_command(const airy_order *order, airy_pool *pool, airy_stamp *stamp,
                         airy_err *err) {
  int rc;
  const char **options, *const *word = order->words;
  const char *all = airy_stamp_quote(order->arguments, pool);
  int64_t count = 0, kept = 0;
  HAVE_MEMORY(all);
  while (order->arguments[count]) count++;
  ALLOC(pool, options, count + 1);
  for (int64_t i = 0; i < count; i++) {
    if (order->arguments[i] == *word)
      word++;
    else
      options[kept++] = order->arguments[i];
  }
  PRINT(pool, stamp->verb, "airy %s", order->command);
  PRINT(pool, stamp->command, "%s%s", stamp->verb, all);
  stamp->options = airy_stamp_quote(options, pool);
  HAVE_MEMORY(stamp->options);
done:
  return rc;
}

// The command's own options, as " KEY=VALUE" words.
typedef struct {
  char *all;
  const char *chosen, *goals; // those that are not at their defaults
} option_lists;

// Options that name files count through the files themselves.
static int list_options(const airy_order *order, airy_pool *pool, option_lists *lists,
                        airy_err *err) {
  int rc;
  char *defaults;
  *lists = (option_lists){.chosen = "", .goals = ""};
  ALLOC(pool, lists->all, 1);
  ALLOC(pool, defaults, (int64_t)order->config_bytes);
  TRY(airy_opt_set_presets(order->options, defaults, err));
  for (const airy_opt *option = order->options; option->name; option++) {
    if (option->role == AIRY_OPT_LIMIT) continue;
    if (option->role == AIRY_OPT_FILES && option->type == AIRY_OPT_TEXT) continue;
    const char *value = airy_opt_show(option, order->config, pool);
    const char *preset = airy_opt_show(option, defaults, pool);
    const char **list = option->role == AIRY_OPT_GOAL ? &lists->goals : &lists->chosen;
    HAVE_MEMORY(value && preset);
    PRINT(pool, lists->all, "%s %s=%s", lists->all, option->name, value);
    if (strcmp(value, preset) != 0) PRINT(pool, *list, "%s %s=%s", *list, option->name, value);
  }
  airy_text_repair(lists->all);
done:
  return rc;
}

static uint32_t absorb(uint32_t crc, const char *text) {
  return libdeflate_crc32(crc, text, strlen(text));
}

int airy_identity_settle(airy_identity *identity, const airy_ctx *ctx, const airy_order *order,
                         airy_pool *pool, airy_err *err) {
  int rc;
  option_lists lists;
  TRY(quote_command(order, pool, &identity->stamp, err));
  TRY(list_options(order, pool, &lists, err));
  identity->any_device = order->any_device;
  for (int kind = 0; kind < AIRY_DEVICE_KINDS; kind++) {
    airy_phrase shared = airy_text_print(
        "command=%s device=%s precision=%s memory=%" PRId64, order->command, device_name(kind),
        airy_precision_names[ctx->settings.precision], ctx->settings.memory_bytes);
    uint32_t but_for_goals = absorb(absorb(0, shared.text), lists.chosen);
    identity->of_settings[kind] = absorb(but_for_goals, lists.goals);
    if (strcmp(device_name(kind), ctx->device.kind) != 0) continue;
    identity->device = kind;
    identity->but_for_goals = but_for_goals;
    PRINT(pool, identity->stamp.settings, "%s%s", shared.text, lists.all);
  }
  identity->stamp.fingerprint =
      fingerprint_of(identity->of_settings[identity->device], identity->of_inputs.now);
done:
  return rc;
}

void airy_identity_of_checkpoint(const airy_identity *identity, airy_fingerprint both[2]) {
  both[0] = fingerprint_of(identity->but_for_goals, identity->of_inputs.now);
  both[1] = identity->inputs->change
                ? both[0]
                : fingerprint_of(identity->but_for_goals, identity->of_inputs.in_version_1);
}

static bool has_inputs(const airy_trace *trace, uint32_t of_inputs) {
  return !strcmp(trace->fingerprint.text + CRC_DIGITS,
                 fingerprint_of(0, of_inputs).text + CRC_DIGITS);
}

// The kind of device with which our settings are the trace's, or -1.
static int device_with_settings(const airy_identity *identity, const airy_trace *trace) {
  for (int kind = 0; kind < AIRY_DEVICE_KINDS; kind++)
    if (!strncmp(trace->fingerprint.text, fingerprint_of(identity->of_settings[kind], 0).text,
                 CRC_DIGITS))
      return kind;
  return -1;
}

// Where the setting that `at` starts or lies in ends: before the next " KEY=".
static const char *end_of_setting(const char *at) {
  for (; (at = strchr(at, ' ')); at++) {
    size_t key = strspn(at + 1, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-");
    if (key && at[1 + key] == '=') break;
  }
  return at;
}

// The value of " KEY=", cut to fit a message. False if there is no such setting.
static bool find_setting(const char *settings, const char *key, const char **value, int *length) {
  *value = settings ? strstr(settings, key) : NULL;
  if (!*value) return false;
  *value += strlen(key);
  const char *end = end_of_setting(*value);
  *length = (int)(end ? (size_t)(end - *value) : strlen(*value));
  return true;
}

static airy_phrase show_value(const char *value, int length) {
  airy_phrase shown = airy_text_print("'%.*s%s'", (int)airy_min(length, MOST_SHOWN_BYTES), value,
                                      length > MOST_SHOWN_BYTES ? "..." : "");
  airy_text_repair(shown.text);
  return length ? shown : (airy_phrase){"not given"};
}

static airy_phrase name_other_setting(const airy_identity *identity, const airy_trace *trace) {
  const char *ours = identity->stamp.settings;
  int device = device_with_settings(identity, trace);
  if (device >= 0)
    return airy_text_print("--device was '%s', and is now '%s'", device_name(device),
                           device_name(identity->device));
  for (const char *at = ours; (at = end_of_setting(at)); at++) {
    int name_length = (int)strcspn(at + 1, "="), own_length = 0, other_length = 0;
    airy_phrase key = airy_text_print(" %.*s=", name_length, at + 1);
    const char *own, *other;
    bool is_free = trace->finished && identity->any_device && !strcmp(key.text, " device=");
    if (is_free || !find_setting(trace->settings, key.text, &other, &other_length)) continue;
    if (!find_setting(ours, key.text, &own, &own_length)) continue;
    if (own_length != other_length || strncmp(own, other, (size_t)own_length) != 0)
      return airy_text_print("--%.*s was %s, and is now %s", name_length, at + 1,
                             show_value(other, other_length).text,
                             show_value(own, own_length).text);
  }
  return (airy_phrase){"the command or an option differs"};
}

static airy_phrase name_other_input(const airy_inputs *inputs, const airy_trace *trace) {
  const airy_input *input = inputs->first;
  if (!trace->digests)
    return airy_text_print("%s differs", inputs->count == 1 ? input->path : "an input file");
  for (int64_t i = 0; input && i < trace->inputs; i++) {
    if (input->digest != trace->digests[i])
      return airy_text_print("%s differs%s", input->path,
                             input->large ? " in its name, size, time or contents" : "");
    input = input->next;
  }
  if (inputs->count != trace->inputs)
    return airy_text_print("there were %s, and are now %" PRId64,
                           airy_text_count(trace->inputs, "input file").text, inputs->count);
  return (airy_phrase){"the same files are read in another way, or a built-in table differs"};
}

static bool mentions(const char *command, const char *name) {
  for (const char *at = command; (at = strstr(at, name)); at++)
    if (at > command && strchr(" /='", at[-1]) && strchr(" :,'", at[strlen(name)])) return true;
  return false;
}

// Format version 1 knew large files by size and time alone, but its command still shows their
// names.
static const char *unmentioned_input(const airy_identity *identity, const char *command) {
  if (!command || !*command || strstr(command, AIRY_STAMP_GAP)) return NULL;
  for (const airy_input *input = identity->inputs->first; input; input = input->next) {
    const char *name = basename(input->path);
    if (input->large && input->sampled && mentions(identity->stamp.command, name) &&
        !mentions(command, name))
      return input->path;
  }
  return NULL;
}

bool airy_identity_has_inputs(const airy_identity *identity, const airy_trace *trace,
                              airy_phrase *difference) {
  const airy_inputs *inputs = identity->inputs;
  if (has_inputs(trace, identity->of_inputs.now)) return true;
  const char *stranger = unmentioned_input(identity, trace->command);
  if (!has_inputs(trace, identity->of_inputs.in_version_1))
    *difference = name_other_input(inputs, trace);
  else if (inputs->change)
    *difference = airy_text_print("since the airy that wrote it, %s", inputs->change);
  else if (stranger)
    *difference = airy_text_print("%s was not among its inputs", stranger);
  else
    return true;
  return false;
}

bool airy_identity_matches(const airy_identity *identity, const airy_trace *trace,
                           airy_phrase *difference) {
  int device = device_with_settings(identity, trace);
  if (device == identity->device || (device >= 0 && trace->finished && identity->any_device))
    return airy_identity_has_inputs(identity, trace, difference);
  *difference = name_other_setting(identity, trace);
  return false;
}

const char *airy_identity_device_of(const airy_identity *identity, const airy_trace *trace) {
  const char *value;
  int length, device = device_with_settings(identity, trace);
  if (!has_inputs(trace, identity->of_inputs.now) &&
      !has_inputs(trace, identity->of_inputs.in_version_1))
    return NULL;
  if (device >= 0) return device_name(device);
  // A setting may follow from the plan, which follows from the device.
  if (!find_setting(trace->settings, " device=", &value, &length)) return NULL;
  for (int kind = 0; kind < AIRY_DEVICE_KINDS; kind++)
    if (!strncmp(value, device_name(kind), (size_t)length)) return device_name(kind);
  return NULL;
}
