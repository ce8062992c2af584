#include "run/files/state.h"

#include <endian.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base.h"
#include "io/draft.h"
#include "io/file.h"
#include "run/files/targets.h"

enum { FORMAT_VERSION = 2 };
static const char magic[8] = {'a', 'i', 'r', 'y', 's', 't', 'a', 't'};

// The header's little-endian 64-bit words. That of format version 1 ends before FOLDER_ID.
enum {
  MAGIC,
  VERSION,
  FINGERPRINT,
  UNITS = FINGERPRINT + 2,
  PARTIAL_BYTES,
  MAY_OVERWRITE,
  CHOICES,
  FOLDER_ID = CHOICES + AIRY_PLAN_CHOICES,
  IDLE_RUNS,
  HEADER_CHECKSUM,
  INPUTS,
  SETTINGS_BYTES,
  HEADER_WORDS
};

// The words at which the parts after the header start.
typedef struct {
  int64_t bits, checksums, digests, settings, crc;
} layout;

static layout layout_of(int64_t units, int64_t inputs, int64_t settings_bytes) {
  layout at = {.bits = HEADER_WORDS};
  at.checksums = at.bits + airy_div_up(units, 64);
  at.digests = at.checksums + units;
  at.settings = at.digests + inputs;
  at.crc = at.settings + airy_div_up(settings_bytes, 8);
  return at;
}

typedef struct {
  char state[PATH_MAX + 16], draft[PATH_MAX + 16];
} names;

static names names_of(const char *partial) {
  names n;
  snprintf(n.state, sizeof n.state, "%s" AIRY_STATE_SUFFIX, partial);
  snprintf(n.draft, sizeof n.draft, "%s" AIRY_STATE_SUFFIX AIRY_NEW_SUFFIX, partial);
  return n;
}

static uint64_t crc_of(const uint64_t *words, int64_t count) {
  return libdeflate_crc32(0, words, (size_t)count * sizeof *words);
}

static int64_t count_in(uint64_t word) { return (int64_t)(le64toh(word) & INT32_MAX); }

// All words before the CRC, with zeros beyond them for a whole header.
static int read_words(const char *path, airy_pool *pool, uint64_t **words, int64_t *count,
                      airy_err *err) {
  int rc, fd = -1;
  int64_t bytes;
  NEED(airy_file_exists(path), AIRY_EINPUT, "%s is missing", path);
  TRY(airy_file_open(path, &fd, &bytes, err));
  *count = bytes / 8 - 1;
  NEED(bytes % 8 == 0 && *count >= FOLDER_ID &&
           *count <= layout_of(INT32_MAX, INT32_MAX, INT32_MAX).crc,
       AIRY_EINPUT, "%s is damaged", path);
  ALLOC(pool, *words, *count + HEADER_WORDS);
  TRY(airy_file_read_at(fd, path, 0, bytes, *words, err));
  NEED(!memcmp(*words, magic, sizeof magic) && le64toh((*words)[*count]) == crc_of(*words, *count),
       AIRY_EINPUT, "%s is damaged", path);
done:
  if (fd >= 0) close(fd);
  return rc;
}

static int unpack_version_2(const uint64_t *words, layout at, airy_pool *pool, airy_state *state,
                            airy_err *err) {
  int rc;
  uint32_t *digests;
  state->folder_id = le64toh(words[FOLDER_ID]);
  state->idle_runs = count_in(words[IDLE_RUNS]);
  state->header_checksum = le64toh(words[HEADER_CHECKSUM]);
  state->job.inputs = count_in(words[INPUTS]);
  ALLOC(pool, state->checksums, state->units);
  for (int64_t unit = 0; unit < state->units; unit++)
    state->checksums[unit] = le64toh(words[at.checksums + unit]);
  ALLOC(pool, digests, state->job.inputs);
  for (int64_t i = 0; i < state->job.inputs; i++)
    digests[i] = (uint32_t)le64toh(words[at.digests + i]);
  state->job.digests = digests;
  PRINT(pool, state->job.settings, "%.*s", (int)count_in(words[SETTINGS_BYTES]),
        (const char *)(words + at.settings));
done:
  return rc;
}

int airy_state_load(const char *partial, airy_pool *pool, airy_state *state, airy_err *err) {
  int rc;
  names n = names_of(partial);
  uint64_t *words;
  int64_t count;
  bool *finished;
  *state = (airy_state){0};
  TRY(read_words(n.state, pool, &words, &count, err));
  uint64_t version = le64toh(words[VERSION]);
  NEED(version >= 1 && version <= FORMAT_VERSION, AIRY_EINPUT,
       "%s has format version %" PRIu64 ", from a newer airy", n.state, version);
  int64_t units = count_in(words[UNITS]);
  layout at = version == 1
                  ? (layout){.bits = FOLDER_ID, .crc = FOLDER_ID + airy_div_up(units, 64)}
                  : layout_of(units, count_in(words[INPUTS]), count_in(words[SETTINGS_BYTES]));
  NEED(count == at.crc, AIRY_EINPUT, "%s is damaged", n.state);
  state->units = units;
  state->partial_bytes = (int64_t)le64toh(words[PARTIAL_BYTES]);
  state->may_overwrite = words[MAY_OVERWRITE];
  memcpy(state->job.fingerprint.text, words + FINGERPRINT, 2 * sizeof *words);
  for (int i = 0; i < AIRY_PLAN_CHOICES; i++)
    state->choices[i] = (int64_t)le64toh(words[CHOICES + i]);
  ALLOC(pool, finished, units);
  for (int64_t unit = 0; unit < units; unit++) {
    finished[unit] = ((const uint8_t *)(words + at.bits))[unit / 8] >> unit % 8 & 1;
    if (finished[unit]) state->finished = finished;
  }
  if (version > 1) rc = unpack_version_2(words, at, pool, state, err);
done:
  return rc;
}

static void pack(const airy_state *state, layout at, uint64_t *words) {
  const airy_trace *job = &state->job;
  size_t settings_bytes = strlen(job->settings);
  memcpy(words + MAGIC, magic, sizeof magic);
  memcpy(words + FINGERPRINT, job->fingerprint.text, 2 * sizeof *words);
  words[VERSION] = htole64(FORMAT_VERSION);
  words[UNITS] = htole64(state->units);
  words[PARTIAL_BYTES] = htole64(state->partial_bytes);
  words[MAY_OVERWRITE] = htole64(state->may_overwrite);
  for (int i = 0; i < AIRY_PLAN_CHOICES; i++) words[CHOICES + i] = htole64(state->choices[i]);
  words[FOLDER_ID] = htole64(state->folder_id);
  words[IDLE_RUNS] = htole64(state->idle_runs);
  words[HEADER_CHECKSUM] = htole64(state->header_checksum);
  words[INPUTS] = htole64(job->inputs);
  words[SETTINGS_BYTES] = htole64(settings_bytes);
  if (state->finished)
    for (int64_t unit = 0; unit < state->units; unit++) {
      if (!state->finished[unit]) continue;
      ((uint8_t *)(words + at.bits))[unit / 8] |= 1 << unit % 8;
      words[at.checksums + unit] = htole64(state->checksums[unit]);
    }
  for (int64_t i = 0; i < job->inputs; i++) words[at.digests + i] = htole64(job->digests[i]);
  memcpy(words + at.settings, job->settings, settings_bytes);
  words[at.crc] = htole64(crc_of(words, at.crc));
}

int airy_state_save(const char *partial, const char *model, const airy_state *state,
                    airy_err *err) {
  int rc;
  airy_pool pool = {0};
  names n = names_of(partial);
  layout at = layout_of(state->units, state->job.inputs, (int64_t)strlen(state->job.settings));
  uint64_t *words;
  ALLOC(&pool, words, at.crc + 1);
  pack(state, at, words);
  TRY(airy_draft_begin(n.draft, model, NULL, err));
  TRY(airy_file_save(n.draft, words, (at.crc + 1) * 8, err));
  rc = airy_draft_publish(n.draft, n.state, err);
done:
  if (rc) unlink(n.draft);
  airy_pool_free(&pool);
  return rc;
}

void airy_state_remove(const char *partial) {
  names n = names_of(partial);
  unlink(n.draft);
  unlink(n.state);
}
