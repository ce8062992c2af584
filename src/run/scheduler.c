#include "run/scheduler.h"

#include <inttypes.h>
#include <string.h>

#include "core/base.h"
#include "core/machine.h"

// A rank has at most one report unanswered, and its last needs no answer, so that no message is
// left over at the end. A report ends with the synced units, each with its checksum, and an answer
// with the granted ones.
enum { NEEDED, SPARE, WANTS_STOP, LAST, WRITTEN, REPORT_WORDS };
enum { MUST_STOP, SCARCE, EXHAUSTED, ANSWER_WORDS };

static const double heartbeat_s = 0.25; // so that a busy rank hears of a stop

int airy_scheduler_init(airy_scheduler *scheduler, const airy_comm *comm, int64_t units,
                        const bool *finished, uint64_t *checksums, airy_pool *pool, airy_err *err) {
  int rc;
  *scheduler = (airy_scheduler){.comm = comm, .units = units, .others = airy_comm_size(comm) - 1};
  scheduler->checksums = checksums;
  NEED(units < INT32_MAX / 2 - REPORT_WORDS, AIRY_EINPUT, "%" PRId64 " work units are too many",
       units);
  ALLOC(pool, scheduler->own, units);
  ALLOC(pool, scheduler->ended, units);
  ALLOC(pool, scheduler->message, REPORT_WORDS + 2 * units);
  ALLOC(pool, scheduler->finished, units);
  if (finished) memcpy(scheduler->finished, finished, units * sizeof *finished);
  for (int64_t unit = 0; unit < units; unit++)
    scheduler->finished_count += scheduler->finished[unit];
  scheduler->written_by_all = scheduler->finished_count;
  scheduler->unassigned = units - scheduler->finished_count;
done:
  return rc;
}

// Near the end a spare unit would wait on one rank while another idles.
static bool plenty(const airy_scheduler *scheduler, int64_t wanted) {
  int ranks = airy_comm_size(scheduler->comm);
  return ranks == 1 || scheduler->unassigned > ranks * wanted;
}

static int64_t grant(airy_scheduler *scheduler, int64_t needed, int64_t spare, int64_t *units) {
  int64_t count =
      airy_min(needed + (plenty(scheduler, needed + spare) ? spare : 0), scheduler->unassigned);
  if (scheduler->stopping) count = 0;
  for (int64_t i = 0; i < count; scheduler->next++)
    if (!scheduler->finished[scheduler->next]) units[i++] = scheduler->next;
  scheduler->unassigned -= count;
  scheduler->exhausted = !scheduler->unassigned;
  return count;
}

// Fills scheduler->message, and returns its length.
static int write_report(airy_scheduler *scheduler, int64_t needed, int64_t spare, bool last) {
  int64_t *report = scheduler->message, synced = scheduler->synced - scheduler->told_synced;
  report[NEEDED] = needed;
  report[SPARE] = spare;
  report[WANTS_STOP] = scheduler->stopping;
  report[LAST] = last;
  report[WRITTEN] = scheduler->written - scheduler->told_written;
  for (int64_t i = 0; i < synced; i++) {
    int64_t unit = scheduler->ended[scheduler->told_synced + i];
    report[REPORT_WORDS + 2 * i] = unit;
    report[REPORT_WORDS + 2 * i + 1] =
        scheduler->checksums ? (int64_t)scheduler->checksums[unit] : 0;
  }
  scheduler->told_written = scheduler->written;
  scheduler->told_synced = scheduler->synced;
  scheduler->told_stopping = scheduler->stopping;
  return REPORT_WORDS + 2 * (int)synced;
}

static void read_report(airy_scheduler *scheduler, int length) {
  const int64_t *report = scheduler->message;
  scheduler->stopping |= report[WANTS_STOP];
  scheduler->others -= (int)report[LAST];
  scheduler->written_by_all += report[WRITTEN];
  for (int i = REPORT_WORDS; i < length; i += 2) {
    scheduler->finished[report[i]] = true;
    scheduler->finished_count++;
    if (scheduler->checksums) scheduler->checksums[report[i]] = (uint64_t)report[i + 1];
  }
}

static void serve(airy_scheduler *scheduler, int64_t needed, int64_t spare) {
  read_report(scheduler, write_report(scheduler, 0, 0, false));
  int rank, length;
  int64_t *message = scheduler->message;
  while ((length = airy_comm_poll(scheduler->comm, &rank, message,
                                  REPORT_WORDS + 2 * (int)scheduler->units))) {
    read_report(scheduler, length);
    if (message[LAST]) continue;
    int64_t wanted = message[NEEDED] + message[SPARE];
    int64_t count = grant(scheduler, message[NEEDED], message[SPARE], message + ANSWER_WORDS);
    message[MUST_STOP] = scheduler->stopping;
    message[SCARCE] = count < wanted;
    message[EXHAUSTED] = scheduler->exhausted;
    airy_comm_send(scheduler->comm, rank, message, ANSWER_WORDS + (int)count);
  }
  scheduler->granted += grant(scheduler, needed, spare, scheduler->own + scheduler->granted);
}

// False if none has come yet.
static bool take_answer(airy_scheduler *scheduler) {
  int rank, length = airy_comm_poll(scheduler->comm, &rank, scheduler->message,
                                    ANSWER_WORDS + (int)scheduler->units);
  if (!length) return false;
  const int64_t *answer = scheduler->message;
  scheduler->awaiting = false;
  scheduler->stopping |= answer[MUST_STOP];
  scheduler->scarce |= answer[SCARCE];
  scheduler->exhausted = answer[EXHAUSTED];
  for (int i = ANSWER_WORDS; i < length; i++) scheduler->own[scheduler->granted++] = answer[i];
  return true;
}

static void ask(airy_scheduler *scheduler, int64_t needed, int64_t spare) {
  if (scheduler->exhausted || scheduler->stopping) needed = spare = 0;
  if (scheduler->scarce) spare = 0;
  double now_s = airy_clock_s();
  bool news =
      scheduler->synced > scheduler->told_synced || scheduler->stopping != scheduler->told_stopping;
  if (!needed && !spare && !news && now_s < scheduler->told_at_s + heartbeat_s) return;
  airy_comm_send(scheduler->comm, 0, scheduler->message,
                 write_report(scheduler, needed, spare, false));
  scheduler->awaiting = true;
  scheduler->told_at_s = now_s;
}

void airy_scheduler_exchange(airy_scheduler *scheduler, int64_t needed, int64_t spare) {
  if (scheduler->awaiting && !take_answer(scheduler)) return;
  int64_t waiting = scheduler->granted - scheduler->begun,
          wanted = airy_max(needed + spare - waiting, 0);
  needed = airy_max(needed - waiting, 0);
  if (airy_comm_rank(scheduler->comm) == 0)
    serve(scheduler, needed, wanted - needed);
  else
    ask(scheduler, needed, wanted - needed);
}

bool airy_scheduler_drained(const airy_scheduler *scheduler) {
  return scheduler->stopping || (scheduler->exhausted && scheduler->begun == scheduler->granted);
}

bool airy_scheduler_leave(airy_scheduler *scheduler) {
  if (airy_comm_rank(scheduler->comm) == 0) {
    serve(scheduler, 0, 0);
    return !scheduler->others;
  }
  if (scheduler->awaiting) return false;
  airy_comm_send(scheduler->comm, 0, scheduler->message, write_report(scheduler, 0, 0, true));
  return true;
}

double airy_scheduler_patience_s(const airy_scheduler *scheduler) {
  if (scheduler->awaiting) return 3e-4;
  bool serving = airy_comm_rank(scheduler->comm) == 0 && scheduler->others;
  return serving ? 1e-3 : 0.05;
}
