#include "run/files/inputs.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base.h"
#include "io/file.h"

// Fingerprints depend on these.
enum {
  MOST_HASHED_BYTES = 4 << 20, // larger files count by name, size, time and a sample
  SAMPLE_PIECES = 32,
  SAMPLE_PIECE_BYTES = 512,
  SAMPLED_FILES = 16, // of a list
};

enum { MOST_COMPARED_BYTES = 256 << 10, BLOCK_BYTES = 1 << 16 };

static const airy_array *find_held(const airy_inputs *inputs, const char *name) {
  const airy_held *held = inputs ? airy_held_find(inputs->held, name) : NULL;
  return held ? &held->array : NULL;
}

const airy_array *airy_inputs_find_array(const airy_inputs *inputs, const char *name) {
  const airy_array *array = find_held(inputs, name);
  return array && array->type.kind != AIRY_TEXT ? array : NULL;
}

// The elements from one axis on, in C order, so that the strides make no difference.
static uint32_t absorb_elements(uint32_t crc, const airy_array *array, int axis, const char *at) {
  int64_t packed_bytes = array->type.bytes;
  int packed_from = array->rank;
  while (packed_from > axis && array->strides[packed_from - 1] == packed_bytes)
    packed_bytes *= array->shape[--packed_from];
  if (packed_from == axis) return libdeflate_crc32(crc, at, (size_t)packed_bytes);
  for (int64_t i = 0; i < array->shape[axis]; i++)
    crc = absorb_elements(crc, array, axis + 1, at + i * array->strides[axis]);
  return crc;
}

// All of it counts, as it has no time of change to stand for what a sample would miss.
static uint32_t digest_array(const airy_array *array) {
  int64_t type[] = {array->type.kind, array->type.bytes, array->type.big_endian};
  uint32_t crc = libdeflate_crc32(0, type, sizeof type);
  crc = libdeflate_crc32(crc, array->shape, (size_t)array->rank * sizeof *array->shape);
  return absorb_elements(crc, array, 0, array->data);
}

// Zeros if there is no such file.
static airy_file_version version_of(const char *path) {
  struct stat status = {0};
  stat(path, &status);
  return (airy_file_version){
      .bytes = status.st_size,
      .modified_s = status.st_mtim.tv_sec,
      .modified_ns = status.st_mtim.tv_nsec,
      .device = status.st_dev,
      .inode = status.st_ino,
      .changed_ns = status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec};
}

// The link that leads to this file's input, or that would. Bits of a hash steer the way, so that
// inodes in a row do not make a chain.
static airy_input *const *seek(airy_input *const *link, uint64_t device, uint64_t inode) {
  uint64_t hash = (inode ^ device << 32) * UINT64_C(0x9E3779B97F4A7C15);
  for (; *link && ((*link)->version.inode != inode || (*link)->version.device != device);
       hash <<= 1)
    link = &(*link)->child[hash >> 63];
  return link;
}

const char *airy_inputs_find_inode(const airy_inputs *inputs, uint64_t device, uint64_t inode) {
  const airy_input *input = *seek(&inputs->first, device, inode);
  return input ? input->path : NULL;
}

const char *airy_inputs_find(const airy_inputs *inputs, const char *path) {
  const airy_array *held = find_held(inputs, path);
  if (held) {
    const airy_input *input = inputs->first;
    while (input && input->held != held) input = input->next;
    return input ? input->path : NULL;
  }
  airy_file_version version = version_of(path);
  return version.inode ? airy_inputs_find_inode(inputs, version.device, version.inode) : NULL;
}

static int append(airy_inputs *inputs, const char *path, airy_err *err) {
  int rc;
  airy_input *input;
  ALLOC(&inputs->pool, input, 1);
  PRINT(&inputs->pool, input->path, "%s", path);
  input->held = find_held(inputs, path);
  if (!input->held) {
    TRY(airy_file_check(path, NULL, err));
    input->version = version_of(path);
  }
  airy_input **link =
      (airy_input **)seek(&inputs->first, input->version.device, input->version.inode);
  if (!*link) *link = input; // held ones all have the inode 0, which no file has
  if (inputs->last) inputs->last->next = input;
  inputs->last = input;
  inputs->count++;
done:
  return rc;
}

// Adds all of the file to each of the checksums.
static int absorb_whole(const airy_input *input, uint32_t *crcs, int count, airy_err *err) {
  int rc, fd;
  char block[BLOCK_BYTES];
  TRY(airy_file_open(input->path, &fd, NULL, err));
  for (int64_t at = 0; at < input->version.bytes; at += BLOCK_BYTES) {
    int64_t bytes = airy_min(BLOCK_BYTES, input->version.bytes - at);
    TRY(airy_file_read_at(fd, input->path, at, bytes, block, err));
    for (int i = 0; i < count; i++) crcs[i] = libdeflate_crc32(crcs[i], block, (size_t)bytes);
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

// Pieces lie at multiples of the golden ratio, so that they miss no part of a frame in every frame.
static int take_sample(const airy_input *input, uint32_t *crc, airy_err *err) {
  int rc, fd;
  char piece[SAMPLE_PIECE_BYTES];
  int64_t last = input->version.bytes - SAMPLE_PIECE_BYTES;
  *crc = 0;
  if (last < (int64_t)SAMPLE_PIECES * SAMPLE_PIECE_BYTES) return absorb_whole(input, crc, 1, err);
  TRY(airy_file_open(input->path, &fd, NULL, err));
  for (uint32_t i = 0; i < SAMPLE_PIECES; i++) {
    double fraction = (double)(uint32_t)(i * UINT32_C(0x9E3779B9)) / 0x1p32;
    int64_t at = i + 1 == SAMPLE_PIECES ? last : (int64_t)(fraction * (double)last);
    TRY(airy_file_read_at(fd, input->path, at, sizeof piece, piece, err));
    *crc = libdeflate_crc32(*crc, piece, sizeof piece);
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

static bool in_one_list(const airy_input *input, const airy_input *next) {
  return next && input->bulk && next->bulk && input->list == next->list;
}

// Takes files that are evenly spread through each list, with its first and its last.
static void choose_samples(airy_inputs *inputs) {
  for (airy_input *input = inputs->first; input;) {
    int64_t length = 1;
    for (const airy_input *last = input; in_one_list(last, last->next); last = last->next) length++;
    for (int64_t i = 0, taken = 0; i < length; i++) {
      input->sampled = i * (SAMPLED_FILES - 1) >= taken * (length - 1);
      taken += input->sampled;
      input = input->next;
    }
  }
}

// What ranks compare of a file. True copies differ in their times.
typedef struct {
  int64_t bytes;
  uint32_t crc;
  char path[PATH_MAX]; // empty after the last
} likeness;

static int find_likeness(airy_input *input, likeness *found, airy_err *err) {
  *found = (likeness){.bytes = input->version.bytes};
  snprintf(found->path, sizeof found->path, "%s", input->path);
  if (input->held) {
    found->crc = digest_array(input->held);
    return AIRY_OK;
  }
  if (!input->bulk && input->version.bytes <= MOST_COMPARED_BYTES)
    return absorb_whole(input, &found->crc, 1, err);
  return take_sample(input, &found->crc, err);
}

static int check_likeness(const airy_inputs *inputs, const likeness *leader, airy_err *err) {
  int rc, rank = airy_comm_rank(inputs->step.comm);
  likeness own;
  TRY(find_likeness(inputs->last, &own, err));
  NEED(own.bytes == leader->bytes, AIRY_EINPUT,
       "%s has %" PRId64 " bytes on rank %d, but %" PRId64
       " on rank 0; all ranks must read the same files",
       own.path, own.bytes, rank, leader->bytes);
  NEED(own.crc == leader->crc, AIRY_EINPUT,
       "%s has other contents on rank %d than on rank 0; all ranks must read the same files",
       own.path, rank);
done:
  return rc;
}

static bool has_one_rank(const airy_inputs *inputs) {
  return airy_comm_size(airy_lockstep_comm(&inputs->step)) == 1;
}

int airy_inputs_add(airy_inputs *inputs, const char *path, airy_err *err) {
  likeness leader = {0};
  bool leads = airy_lockstep_leads(&inputs->step);
  int rc = append(inputs, path, err);
  if (rc || has_one_rank(inputs)) return rc;
  if (leads) rc = find_likeness(inputs->last, &leader, err);
  TRY(airy_lockstep_share(&inputs->step, rc, &leader, offsetof(likeness, path), err));
  if (!leads) rc = check_likeness(inputs, &leader, err);
done:
  return rc;
}

int airy_inputs_add_bulk(airy_inputs *inputs, const char *path, airy_err *err) {
  int rc = AIRY_OK;
  if (!airy_lockstep_leads(&inputs->step)) goto done;
  TRY(append(inputs, path, err));
  inputs->last->bulk = true;
  inputs->last->watched = true;
  inputs->last->list = inputs->lists;
  inputs->bulk_bytes += inputs->last->version.bytes;
done:
  return rc;
}

int airy_inputs_add_linked(airy_inputs *inputs, const char *path, airy_err *err) {
  bool skips = !airy_lockstep_leads(&inputs->step) || airy_inputs_find(inputs, path);
  return skips ? AIRY_OK : airy_inputs_add_bulk(inputs, path, err);
}

int airy_inputs_add_new(airy_inputs *inputs, const char *path, airy_err *err) {
  if (!airy_lockstep_leads(&inputs->step) || airy_inputs_find(inputs, path)) return AIRY_OK;
  int rc = append(inputs, path, err);
  if (!rc) inputs->last->is_new = true;
  return rc;
}

void airy_inputs_let_grow(airy_inputs *inputs, const char *path) {
  airy_file_version version = version_of(path);
  for (airy_input *input = inputs->first; input; input = input->next) {
    if (input->version.inode != version.inode || input->version.device != version.device) continue;
    input->growing = true;
    input->watched = false;
  }
}

void airy_inputs_begin_list(airy_inputs *inputs) { inputs->lists++; }

void airy_inputs_watch(airy_inputs *inputs, const char *path) {
  airy_file_version version = version_of(path);
  airy_input *input = *seek(&inputs->first, version.device, version.inode);
  if (input) input->watched = true;
}

void airy_inputs_unwatch_after(airy_inputs *inputs, const airy_input *earlier) {
  for (airy_input *input = earlier ? earlier->next : inputs->first; input; input = input->next)
    input->watched = false;
}

static uint32_t absorb_text(uint32_t crc, const char *text) {
  return libdeflate_crc32(crc, text, strlen(text) + 1);
}

void airy_inputs_note(airy_inputs *inputs, const char *text) {
  inputs->notes = absorb_text(inputs->notes, text);
}

void airy_inputs_note_new(airy_inputs *inputs, const char *text) {
  inputs->new_notes = absorb_text(inputs->new_notes, text);
}

void airy_inputs_note_change(airy_inputs *inputs, const char *change) {
  inputs->change = change;
  airy_inputs_note_new(inputs, "changed since format version 1");
}

// The other ranks list the file too, and so watch their own copies.
static int compare_copy(airy_inputs *inputs, const likeness *leader, airy_err *err) {
  int rc = append(inputs, leader->path, err);
  TRY(airy_err_prefix(rc, err, "on rank %d", airy_comm_rank(inputs->step.comm)));
  inputs->last->bulk = true;
  inputs->last->watched = true;
  rc = check_likeness(inputs, leader, err);
done:
  return rc;
}

int airy_inputs_compare_ranks(airy_inputs *inputs, airy_err *err) {
  int rc = AIRY_OK;
  if (has_one_rank(inputs) || inputs->bulk_compared) return rc;
  inputs->bulk_compared = true;
  bool leads = airy_lockstep_leads(&inputs->step);
  if (leads) choose_samples(inputs);
  for (airy_input *input = leads ? inputs->first : NULL;;) {
    likeness leader = {0};
    while (input && !(input->bulk && input->watched && input->sampled)) input = input->next;
    if (input) {
      rc = find_likeness(input, &leader, err);
      input = input->next;
    }
    TRY(airy_lockstep_share(&inputs->step, rc, &leader, sizeof leader, err));
    if (!*leader.path) break;
    if (!leads) rc = compare_copy(inputs, &leader, err);
  }
done:
  return rc;
}

// New permissions move the time of change, and FAT numbers its inodes anew as they leave the cache.
// So where only one of these has moved, the sample decides.
static bool has_changed(const airy_input *input) {
  if (input->held || input->growing) return false;
  airy_file_version now = version_of(input->path);
  uint32_t sample;
  if (memcmp(&now, &input->version, offsetof(airy_file_version, device)) != 0) return true;
  bool touched = now.changed_ns != input->version.changed_ns;
  if (touched == (now.inode != input->version.inode)) return touched;
  if (!input->sampled) return false;
  return take_sample(input, &sample, &(airy_err){""}) || sample != input->sample;
}

enum { NOW, IN_VERSION_1, OWN, CHECKSUMS };

static int absorb_file(airy_input *input, uint32_t crcs[CHECKSUMS], airy_err *err) {
  int rc = AIRY_OK;
  size_t bytes = input->large ? offsetof(airy_file_version, device) : sizeof input->version.bytes;
  crcs[OWN] = 0;
  for (int i = 0; i < CHECKSUMS; i++) crcs[i] = libdeflate_crc32(crcs[i], &input->version, bytes);
  input->sampled &= input->large || input->watched;
  if (input->sampled) TRY(take_sample(input, &input->sample, err));
  if (input->large) {
    uint32_t more = absorb_text(input->sample, basename(input->path));
    crcs[NOW] = libdeflate_crc32(crcs[NOW], &more, sizeof more);
    crcs[OWN] = libdeflate_crc32(crcs[OWN], &more, sizeof more);
  } else {
    TRY(absorb_whole(input, crcs, CHECKSUMS, err));
  }
  input->digest = crcs[OWN];
  NEED(!has_changed(input), AIRY_EINPUT, "%s changed while the job was being read", input->path);
done:
  return rc;
}

static void absorb_held(airy_input *input, uint32_t crcs[CHECKSUMS]) {
  input->large = false;
  input->digest = digest_array(input->held);
  for (int i = 0; i < CHECKSUMS; i++)
    crcs[i] = libdeflate_crc32(crcs[i], &input->digest, sizeof input->digest);
}

int airy_inputs_digest(airy_inputs *inputs, airy_inputs_crc *crc, airy_err *err) {
  int rc = AIRY_OK;
  uint32_t crcs[CHECKSUMS] = {[NOW] = inputs->notes, [IN_VERSION_1] = inputs->notes};
  choose_samples(inputs);
  for (airy_input *input = inputs->first; input; input = input->next) {
    input->large = (input->bulk ? inputs->bulk_bytes : input->version.bytes) > MOST_HASHED_BYTES;
    uint32_t in_version_1 = crcs[IN_VERSION_1];
    if (!input->held)
      TRY(absorb_file(input, crcs, err));
    else if (!inputs->never_resumed)
      absorb_held(input, crcs);
    if (input->is_new) crcs[IN_VERSION_1] = in_version_1;
  }
  *crc =
      (airy_inputs_crc){.now = crcs[NOW] ^ inputs->new_notes, .in_version_1 = crcs[IN_VERSION_1]};
done:
  return rc;
}

int airy_inputs_verify(const airy_inputs *inputs, airy_err *err) {
  for (const airy_input *input = inputs->first; input; input = input->next)
    if (input->watched && has_changed(input))
      return FAILURE(AIRY_ERUN, "%s changed during the run, so no result was written", input->path);
  return AIRY_OK;
}

const char *airy_inputs_list(const airy_inputs *inputs, airy_pool *pool) {
  int64_t length = 1;
  for (const airy_input *input = inputs->first; input; input = input->next)
    length += (int64_t)strlen(input->path) + 1;
  char *list = airy_pool_alloc(pool, length, 1), *end = list;
  if (!list) return NULL;
  for (const airy_input *input = inputs->first; input; input = input->next)
    end = stpcpy(stpcpy(end, input->path), "\n");
  airy_text_repair(list);
  return list;
}
