#include "run/scheduler.h"

#include <inttypes.h>

#include "core/base.h"
#include "core/machine.h"

// A rank has at most one report unanswered, and its last needs no answer, so that no message is
// left over at the end. A report ends with the synced units, each with its checksum, and an answer
// with the granted ones.
enum { NEEDED, SPARE, WANTS_STOP, LAST, WRITTEN, REPORT_WORDS };
enum { MUST_STOP, SCARCE, EXHAUSTED, ANSWER_WORDS };

static const double heartbeat_s = 0.25; // so that a busy rank hears of a stop

int airy_handout_init(airy_handout *h, const airy_comm *comm, int64_t units, const bool *finished,
                      uint64_t *checksums, airy_pool *pool, airy_err *err) {
  int rc;
  *h = (airy_handout){.comm = comm, .units = units, .others = airy_comm_size(comm) - 1};
  h->checksums = checksums;
  NEED(units < INT32_MAX / 2 - REPORT_WORDS, AIRY_EINPUT, "%" PRId64 " work units are too many",
       units);
  ALLOC(pool, h->own, units);
  ALLOC(pool, h->ended, units);
  ALLOC(pool, h->message, REPORT_WORDS + 2 * units);
  ALLOC(pool, h->finished, units);
  for (int64_t unit = 0; finished && unit < units; unit++) {
    h->finished[unit] = finished[unit];
    h->finished_count += finished[unit];
  }
  h->written_by_all = h->finished_count;
  h->unassigned = units - h->finished_count;
done:
  return rc;
}

// Near the end a spare unit would wait on one rank while another idles.
static bool plenty(const airy_handout *h, int64_t wanted) {
  int ranks = airy_comm_size(h->comm);
  return ranks == 1 || h->unassigned > ranks * wanted;
}

static int64_t grant(airy_handout *h, int64_t needed, int64_t spare, int64_t *units) {
  int64_t count = airy_min(needed + (plenty(h, needed + spare) ? spare : 0), h->unassigned);
  if (h->stopping) count = 0;
  for (int64_t i = 0; i < count; h->next++)
    if (!h->finished[h->next]) units[i++] = h->next;
  h->unassigned -= count;
  h->exhausted = !h->unassigned;
  return count;
}

// Fills h->message, and returns its length.
static int write_report(airy_handout *h, int64_t needed, int64_t spare, bool last) {
  int64_t *report = h->message, synced = h->synced - h->told_synced;
  report[NEEDED] = needed;
  report[SPARE] = spare;
  report[WANTS_STOP] = h->stopping;
  report[LAST] = last;
  report[WRITTEN] = h->written - h->told_written;
  for (int64_t i = 0; i < synced; i++) {
    int64_t unit = h->ended[h->told_synced + i];
    report[REPORT_WORDS + 2 * i] = unit;
    report[REPORT_WORDS + 2 * i + 1] = h->checksums ? (int64_t)h->checksums[unit] : 0;
  }
  h->told_written = h->written;
  h->told_synced = h->synced;
  h->told_stopping = h->stopping;
  return REPORT_WORDS + 2 * (int)synced;
}

static void read_report(airy_handout *h, int length) {
  const int64_t *report = h->message;
  h->stopping |= report[WANTS_STOP];
  h->others -= (int)report[LAST];
  h->written_by_all += report[WRITTEN];
  for (int i = REPORT_WORDS; i < length; i += 2) {
    h->finished[report[i]] = true;
    h->finished_count++;
    if (h->checksums) h->checksums[report[i]] = (uint64_t)report[i + 1];
  }
}

static void serve(airy_handout *h, int64_t needed, int64_t spare) {
  read_report(h, write_report(h, 0, 0, false));
  int rank, length;
  int64_t *message = h->message;
  while ((length = airy_comm_poll(h->comm, &rank, message, REPORT_WORDS + 2 * (int)h->units))) {
    read_report(h, length);
    if (message[LAST]) continue;
    int64_t wanted = message[NEEDED] + message[SPARE];
    int64_t count = grant(h, message[NEEDED], message[SPARE], message + ANSWER_WORDS);
    message[MUST_STOP] = h->stopping;
    message[SCARCE] = count < wanted;
    message[EXHAUSTED] = h->exhausted;
    airy_comm_send(h->comm, rank, message, ANSWER_WORDS + (int)count);
  }
  h->granted += grant(h, needed, spare, h->own + h->granted);
}

// False if none has come yet.
static bool take_answer(airy_handout *h) {
  int rank, length = airy_comm_poll(h->comm, &rank, h->message, ANSWER_WORDS + (int)h->units);
  if (!length) return false;
  const int64_t *answer = h->message;
  h->awaiting = false;
  h->stopping |= answer[MUST_STOP];
  h->scarce |= answer[SCARCE];
  h->exhausted = answer[EXHAUSTED];
  for (int i = ANSWER_WORDS; i < length; i++) h->own[h->granted++] = answer[i];
  return true;
}

static void ask(airy_handout *h, int64_t needed, int64_t spare) {
  if (h->exhausted || h->stopping) needed = spare = 0;
  if (h->scarce) spare = 0;
  double now_s = airy_clock_s();
  bool news = h->synced > h->told_synced || h->stopping != h->told_stopping;
  if (!needed && !spare && !news && now_s < h->told_at_s + heartbeat_s) return;
  airy_comm_send(h->comm, 0, h->message, write_report(h, needed, spare, false));
  h->awaiting = true;
  h->told_at_s = now_s;
}

void airy_handout_exchange(airy_handout *h, int64_t needed, int64_t spare) {
  if (h->awaiting && !take_answer(h)) return;
  int64_t waiting = h->granted - h->begun, wanted = airy_max(needed + spare - waiting, 0);
  needed = airy_max(needed - waiting, 0);
  (airy_comm_rank(h->comm) ? ask : serve)(h, needed, wanted - needed);
}

bool airy_handout_drained(const airy_handout *h) {
  return h->stopping || (h->exhausted && h->begun == h->granted);
}

bool airy_handout_leave(airy_handout *h) {
  if (airy_comm_rank(h->comm) == 0) {
    serve(h, 0, 0);
    return !h->others;
  }
  if (h->awaiting) return false;
  airy_comm_send(h->comm, 0, h->message, write_report(h, 0, 0, true));
  return true;
}

double airy_handout_patience_s(const airy_handout *h) {
  return h->awaiting ? 3e-4 : airy_comm_rank(h->comm) == 0 && h->others ? 1e-3 : 0.05;
}
