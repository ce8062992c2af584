#include "run/files/course.h"

#include <sys/stat.h>

#include "io/file.h"
#include "run/device.h"

// `difference` stays empty if the file is damaged or has no stamp.
static int compare_stamp(const airy_output *output, const airy_target *target, const char *path,
                         airy_phrase *difference, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_stamp found = {0};
  *difference->text = 0;
  int unsound = output->format->read_stamp(output->job, target, path, &pool, &found, err);
  if (unsound != AIRY_EINPUT) TRY(unsound);
  NEED(*found.fingerprint.text, AIRY_EINPUT, "%s has no stamp", path);
  airy_trace trace = {.fingerprint = found.fingerprint,
                      .command = found.command,
                      .settings = found.settings,
                      .finished = path == target->path};
  NEED(airy_identity_matches(output->identity, &trace, difference), AIRY_EINPUT,
       "%s is from other inputs or settings (%s)", path, difference->text);
  rc = unsound;
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_course_check_stamp(const airy_output *output, const airy_target *target, const char *path,
                            airy_err *err) {
  airy_phrase difference;
  if (target->unstamped) return AIRY_OK;
  int rc = compare_stamp(output, target, path, &difference, err);
  return rc == AIRY_EINPUT && !*difference.text ? FAILURE(rc, "%s is damaged", path) : rc;
}

static bool is_result(const airy_target *target) {
  return target->kind == AIRY_TARGET_FILLED || target->kind == AIRY_TARGET_EXPORTED;
}

// The output is renamed last. So a file that was written after that is not what the job left.
static bool is_later(const airy_target *target, const airy_target *output) {
  struct stat own, renamed;
  if (stat(target->path, &own) || stat(output->path, &renamed)) return true;
  if (own.st_mtim.tv_sec != renamed.st_ctim.tv_sec)
    return own.st_mtim.tv_sec > renamed.st_ctim.tv_sec;
  return own.st_mtim.tv_nsec > renamed.st_ctim.tv_nsec;
}

// What stands under the results' final names.
typedef struct {
  int64_t ours;
  bool any_unstamped;
  bool all_there;              // and none has another job's stamp
  const airy_target *stranger; // the first that has, or that should have a stamp but has none
  airy_phrase difference;      // empty for the latter
} finals;

static int inspect_finals(const airy_output *output, finals *found, airy_err *err) {
  int rc = AIRY_OK;
  *found = (finals){.all_there = true};
  for (int64_t i = 0; i < output->targets->count; i++) {
    airy_target *target = output->targets->at[i];
    airy_phrase difference;
    if (!is_result(target)) continue;
    bool exists = airy_file_exists(target->path);
    found->all_there &= exists && !(target->unstamped && is_later(target, output->targets->at[0]));
    found->any_unstamped |= exists && target->unstamped;
    if (!exists || target->unstamped) continue;
    int foreign = compare_stamp(output, target, target->path, &difference, err);
    if (foreign != AIRY_EINPUT) TRY(foreign);
    if (!foreign) {
      target->standing = AIRY_OURS;
      found->ours++;
    } else if (!found->stranger) {
      found->all_there = false;
      found->stranger = target;
      found->difference = difference;
    }
  }
done:
  return rc;
}

static int check_partials(const airy_output *output, const airy_state *state,
                          const airy_checkpoint *checkpoint, airy_err *err) {
  int rc;
  int64_t bytes;
  for (int64_t i = 0; i < output->targets->count; i++) {
    const airy_target *target = output->targets->at[i];
    if (!airy_target_holds_units(target)) continue;
    bool exists = airy_file_exists(target->partial);
    NEED(exists || target->standing == AIRY_OURS, AIRY_EINPUT, "%s is missing", target->partial);
    if (exists) TRY(airy_course_check_stamp(output, target, target->partial, err));
  }
  TRY(airy_file_check(output->targets->at[0]->partial, &bytes, err));
  NEED(bytes == state->partial_bytes, AIRY_EINPUT, "it is damaged");
  if (!output->plan.scratch_bytes) goto done;
  TRY(airy_file_check(checkpoint->scratch, &bytes, err));
  NEED(bytes == output->plan.scratch_bytes, AIRY_EINPUT, "%s is damaged", checkpoint->scratch);
done:
  return rc;
}

// A kill may have left files without their headers, but another job's must not be made anew.
static int check_unfilled_partials(const airy_output *output, airy_err *err) {
  for (int64_t i = 1; i < output->targets->count; i++) {
    const airy_target *target = output->targets->at[i];
    airy_phrase difference;
    if (!airy_target_holds_units(target) || target->unstamped) continue;
    int rc = compare_stamp(output, target, target->partial, &difference, err);
    if (*difference.text) return rc;
  }
  return AIRY_OK;
}

// A state of format version 1 has no settings or command, which the partial file may have.
static void recall_stamp(const airy_output *output, airy_pool *pool, airy_trace *job) {
  const airy_target *first = output->targets->at[0];
  airy_stamp found = {0};
  if (job->settings || first->unstamped) return;
  output->format->read_stamp(output->job, first, first->partial, pool, &found, &(airy_err){""});
  job->settings = found.settings;
  job->command = found.command;
}

static airy_phrase device_of_stopped_run(const airy_output *output) {
  const char *partial = output->targets->at[0]->partial, *kind = NULL;
  airy_pool pool = {0};
  airy_state state;
  if (airy_file_exists(partial) && !airy_state_load(partial, &pool, &state, &(airy_err){""})) {
    recall_stamp(output, &pool, &state.job);
    kind = airy_identity_device_of(output->identity, &state.job);
  }
  airy_pool_free(&pool);
  return airy_text_print("%s", kind ? kind : "");
}

void airy_course_return_to_device(airy_ctx *ctx, const airy_output *output) {
  airy_phrase kind = airy_comm_rank(ctx->comm) ? (airy_phrase){""} : device_of_stopped_run(output);
  airy_comm_broadcast(ctx->comm, &kind, sizeof kind);
  if (!*kind.text) return;
  airy_err reason;
  airy_device_close(ctx);
  if (!airy_device_open(ctx, kind.text, &reason)) return;
  // The fingerprint then tells whether that matters.
  airy_warn(&ctx->log, "the stopped run cannot go on here, as %s", reason.text);
  airy_device_open(ctx, "auto", &reason);
}

// AIRY_EINPUT, with the reason, if the stopped run cannot go on.
static int check_stopped_run(const airy_output *output, airy_pool *pool, airy_state *state,
                             airy_err *err) {
  int rc;
  airy_checkpoint checkpoint = {0};
  airy_phrase difference;
  TRY(airy_checkpoint_name(&checkpoint, output->targets->at[0]->partial, state->folder_id, pool,
                           err));
  airy_identity_of_checkpoint(output->identity, checkpoint.fingerprints);
  recall_stamp(output, pool, &state->job);
  if (airy_identity_matches(output->identity, &state->job, &difference)) {
    if (state->finished)
      rc = check_partials(output, state, &checkpoint, err);
    else if (!state->may_overwrite)
      rc = check_unfilled_partials(output, err);
    goto done;
  }
  NEED(airy_checkpoint_is_ours(&checkpoint) &&
           airy_identity_has_inputs(output->identity, &state->job, &difference),
       AIRY_EINPUT, "it was begun with other inputs or settings (%s), and needs those",
       difference.text);
  state->finished = NULL; // only the goal is new, which finished units may not meet
done:
  return rc;
}

// `begun` means that an earlier run of this job is known to have left files here.
static int settle_standing(airy_target *target, airy_course course, bool begun, airy_err *err) {
  int rc = AIRY_OK;
  if (course == AIRY_START && (airy_target_holds_units(target) || !begun))
    TRY(airy_target_refuse_existing(target->partial, err));
  if (target->kind == AIRY_TARGET_STAGING || target->standing == AIRY_OURS) goto done;
  if (!airy_file_exists(target->path)) goto done;
  if (!begun) TRY(airy_target_refuse_existing(target->name, err));
  target->standing = target->kind == AIRY_TARGET_SUMMARY ? AIRY_REPLACE : AIRY_UNPROVEN;
done:
  return rc;
}

static int settle_standings(airy_targets *targets, airy_course course, const finals *found,
                            airy_err *err) {
  int rc;
  const airy_target *first = targets->at[0];
  const char *difference = found->difference.text;
  // Only computing it again can show whose an output without a stamp is.
  bool exported = first->kind == AIRY_TARGET_STAGING && found->any_unstamped;
  bool begun = course != AIRY_START || found->ours ||
               (first->unstamped && (exported || airy_file_exists(first->path)));
  NEED(!found->stranger, AIRY_EINPUT,
       "%s exists, from other inputs or settings (%s); pass --overwrite to replace it",
       found->stranger->name, *difference ? difference : "it has no record of them");
  for (int64_t i = 0; i < targets->count; i++)
    TRY(settle_standing(targets->at[i], course, begun, err));
done:
  return rc;
}

int airy_course_choose(const airy_output *output, airy_pool *pool, airy_state *state,
                       airy_course *course, airy_err *err) {
  int rc;
  airy_targets *targets = output->targets;
  const airy_target *first = targets->at[0];
  airy_err reason;
  finals found;
  TRY(airy_targets_claim(targets, err));
  TRY(airy_targets_check(targets, output->identity->inputs, err)); // now no other run can act
  int damage = airy_state_load(first->partial, pool, state, &reason);
  bool stopped = airy_file_exists(first->partial);
  *course = AIRY_START;
  if (!targets->resume) goto done;
  TRY(inspect_finals(output, &found, err));
  if (stopped && !damage) damage = check_stopped_run(output, pool, state, &reason);
  if (stopped && !damage) {
    *course = state->finished ? AIRY_CONTINUE : AIRY_ITERATE_ON;
  } else if (found.all_there && found.ours) {
    *course = AIRY_FINISHED;
  } else if (stopped) {
    NEED(damage == AIRY_EINPUT && targets->overwrite, damage,
         "cannot resume %s: %s; pass --overwrite to start afresh", first->partial, reason.text);
  }
  if (*course != AIRY_START && state->may_overwrite) {
    for (int64_t i = 0; i < targets->count; i++)
      if (targets->at[i]->standing == AIRY_KEEP) targets->at[i]->standing = AIRY_REPLACE;
  } else if (!targets->overwrite) {
    rc = settle_standings(targets, *course, &found, err);
  }
done:
  if (!rc && *course == AIRY_START) *state = (airy_state){.folder_id = state->folder_id};
  return rc;
}
