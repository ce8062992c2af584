#include "run/files/checkpoint.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base.h"
#include "io/draft.h"
#include "io/file.h"
#include "mpi/shared_file.h"
#include "run/files/targets.h"

enum { FORMAT_VERSION = 1, RUN_VALUES = 1 << 18 };

#define UNIT_FILES "+([0-9])" // in a folder of checkpoints

// In the machine's byte order, which the version would give away. The values follow.
typedef struct {
  char magic[8];
  int64_t version;
  char fingerprint[16];
  int64_t unit, iterations, total;
  int64_t checksum;
} header;

static header header_with(const airy_fingerprint *fingerprint) {
  header h = {.magic = {'a', 'i', 'r', 'y', 'i', 't', 'e', 'r'}, .version = FORMAT_VERSION};
  memcpy(h.fingerprint, fingerprint->text, sizeof h.fingerprint);
  return h;
}

static bool is_link_to_folder(const char *path) {
  struct stat link, target;
  return !lstat(path, &link) && S_ISLNK(link.st_mode) && !stat(path, &target) &&
         S_ISDIR(target.st_mode);
}

static int name_file(const char *partial, const char *suffix, uint64_t folder_id, airy_pool *pool,
                     const char **path, airy_err *err) {
  int rc;
  PRINT(pool, *path, "%s%s", partial, suffix);
  if (folder_id && is_link_to_folder(*path))
    PRINT(pool, *path, "%s/airy-%016" PRIx64 "%s", *path, folder_id, suffix);
done:
  return rc;
}

int airy_checkpoint_name(airy_checkpoint *checkpoint, const char *partial, uint64_t folder_id,
                         airy_pool *pool, airy_err *err) {
  int rc;
  checkpoint->partial = partial;
  TRY(name_file(partial, AIRY_CHECKPOINT_SUFFIX, folder_id, pool, &checkpoint->path, err));
  TRY(name_file(partial, AIRY_SCRATCH_SUFFIX, folder_id, pool, &checkpoint->scratch, err));
  TRY(name_file(partial, AIRY_WORK_SUFFIX, folder_id, pool, &checkpoint->work, err));
  PRINT(pool, checkpoint->draft, "%s" AIRY_NEW_SUFFIX, checkpoint->path);
done:
  return rc;
}

int airy_checkpoint_of_unit(const airy_checkpoint *checkpoint, int64_t unit, airy_pool *pool,
                            airy_checkpoint *own, airy_err *err) {
  int rc = AIRY_OK;
  *own = *checkpoint;
  own->folder = checkpoint->path;
  if (!checkpoint->path) goto done;
  PRINT(pool, own->path, "%s/%" PRId64, own->folder, unit);
  PRINT(pool, own->draft, "%s" AIRY_NEW_SUFFIX, own->path);
done:
  return rc;
}

// A word's term of the checksum. Terms add up in any order, so the sum suits any split.
static uint64_t term(int64_t index, const void *word) {
  uint64_t bits;
  memcpy(&bits, word, sizeof bits);
  bits = (bits ^ bits >> 32) + (uint64_t)index * UINT64_C(0x9E3779B97F4A7C15);
  return (bits ^ bits >> 29) * UINT64_C(0xBF58476D1CE4E5B9);
}

static uint64_t sum_terms(int64_t first, const double *values, int64_t count) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; i++) sum += term(first + i, values + i);
  return sum;
}

// Collective.
static int64_t checksum(const airy_comm *comm, uint64_t own_terms, const header *h) {
  int64_t sum = (int64_t)own_terms;
  airy_comm_sum_integers(comm, &sum, 1);
  return (int64_t)((uint64_t)sum + term(-1, &h->unit) + term(-2, &h->iterations));
}

// Rows that follow each other in the file go in one write.
static int write_rows(airy_shared_file *file, int64_t first, const airy_rows *rows, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  int64_t room = airy_max(RUN_VALUES, rows->length), start = 0, filled = 0;
  double *run;
  ALLOC(&pool, run, room);
  for (int64_t row = 0; row <= rows->rows; row++) {
    int64_t index = -1;
    const double *values = row < rows->rows ? rows->row(rows->self, row, &index) : NULL;
    if (index != start + filled || filled + rows->length > room) {
      TRY(airy_shared_file_write(file, (first + start) * 8, run, filled * 8, err));
      start = index;
      filled = 0;
    }
    if (values) memcpy(run + filled, values, rows->length * sizeof *run);
    filled += rows->length;
  }
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_checkpoint_write(const airy_checkpoint *checkpoint, const char *path,
                          const airy_comm *comm, int64_t first, const airy_rows *rows,
                          airy_err *err) {
  airy_shared_file *file;
  int rc = airy_shared_file_open(comm, path, &file, err);
  if (rc) return rc;
  rc = airy_claim_check(checkpoint->token, checkpoint->partial, err);
  if (!rc) rc = write_rows(file, first, rows, err);
  return airy_shared_file_close(comm, file, rc, err);
}

static int begin_draft(const airy_checkpoint *checkpoint, const header *h, uint64_t *identity,
                       airy_err *err) {
  int rc;
  TRY(airy_claim_check(checkpoint->token, checkpoint->partial, err));
  if (checkpoint->folder)
    mkdir(checkpoint->folder, ACCESSPERMS); // a failure shows in the next call
  TRY(airy_draft_begin(checkpoint->draft, checkpoint->partial, identity, err));
  rc = airy_file_create(checkpoint->draft, h, sizeof *h, (int64_t)sizeof *h + h->total * 8, err);
done:
  return rc;
}

static int publish_draft(const airy_checkpoint *checkpoint, uint64_t identity, airy_err *err) {
  int rc;
  TRY(airy_claim_check(checkpoint->token, checkpoint->partial, err));
  NEED(airy_draft_identity(checkpoint->draft) == identity, AIRY_ERUN,
       "%s is no longer this run's: it was removed or replaced", checkpoint->draft);
  rc = airy_draft_publish(checkpoint->draft, checkpoint->path, err);
done:
  return rc;
}

int airy_checkpoint_save(const airy_checkpoint *checkpoint, const airy_comm *comm, int64_t unit,
                         int64_t iterations, const airy_rows *rows, airy_err *err) {
  int rc = AIRY_OK;
  bool root = airy_comm_rank(comm) == 0;
  uint64_t identity = 0;
  if (!checkpoint->path) goto done;
  header h = header_with(&checkpoint->fingerprints[0]);
  h.unit = unit;
  h.iterations = iterations;
  h.total = rows->total;
  uint64_t terms = 0;
  for (int64_t row = 0, index; row < rows->rows; row++) {
    const double *values = rows->row(rows->self, row, &index);
    terms += sum_terms(index, values, rows->length);
  }
  h.checksum = checksum(comm, terms, &h);
  TRY(airy_agree(comm, root ? begin_draft(checkpoint, &h, &identity, err) : AIRY_OK, err));
  TRY(airy_checkpoint_write(checkpoint, checkpoint->draft, comm, sizeof h / 8, rows, err));
  TRY(airy_agree(comm, root ? publish_draft(checkpoint, identity, err) : AIRY_OK, err));
done:
  if (rc && identity && airy_draft_identity(checkpoint->draft) == identity)
    unlink(checkpoint->draft);
  return rc;
}

static int read_header(const airy_checkpoint *checkpoint, header *h, airy_err *err) {
  int rc, fd;
  int64_t bytes;
  TRY(airy_file_open(checkpoint->path, &fd, &bytes, err));
  TRY(airy_file_read_at(fd, checkpoint->path, 0, sizeof *h, h, err));
  bool ours = false;
  for (int i = 0; i < COUNT_OF(checkpoint->fingerprints); i++) {
    header expected = header_with(&checkpoint->fingerprints[i]);
    ours |= !memcmp(h, &expected, offsetof(header, unit));
  }
  NEED(ours && h->total >= 0 && bytes == (int64_t)sizeof *h + airy_times(h->total, 8), AIRY_EINPUT,
       "%s is damaged", checkpoint->path);
done:
  if (fd >= 0) close(fd);
  return rc;
}

// With a buffer it only sums the terms, and else fills the rows.
static int read_rows(const char *path, const airy_rows *rows, double *buffer, uint64_t *terms,
                     airy_err *err) {
  int rc, fd;
  TRY(airy_file_open(path, &fd, NULL, err));
  for (int64_t row = 0, index; row < rows->rows; row++) {
    double *values = rows->row(rows->self, row, &index);
    TRY(airy_file_read_at(fd, path, (int64_t)sizeof(header) + index * 8, rows->length * 8,
                          buffer ? buffer : values, err));
    if (buffer) *terms += sum_terms(index, buffer, rows->length);
    if (!buffer && rows->filled) rows->filled(rows->self, row);
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

// Collective.
static int verify(const airy_checkpoint *checkpoint, const airy_comm *comm, int64_t unit,
                  const airy_rows *rows, header *h, airy_err *err) {
  int rc = AIRY_OK;
  airy_pool pool = {0};
  if (airy_comm_rank(comm) == 0 && airy_file_exists(checkpoint->path))
    rc = read_header(checkpoint, h, err);
  TRY(airy_agree(comm, rc, err));
  airy_comm_broadcast(comm, h, sizeof *h);
  if (h->unit != unit) goto done;
  uint64_t terms = 0;
  double *buffer = airy_pool_alloc(&pool, rows->length, sizeof *buffer);
  TRY(airy_agree(
      comm, buffer ? read_rows(checkpoint->path, rows, buffer, &terms, err) : OUT_OF_MEMORY, err));
  NEED(checksum(comm, terms, h) == h->checksum && h->total == rows->total, AIRY_EINPUT,
       "%s is damaged", checkpoint->path);
done:
  airy_pool_free(&pool);
  return rc;
}

int airy_checkpoint_load(const airy_checkpoint *checkpoint, const airy_comm *comm, int64_t unit,
                         int64_t *iterations, const airy_rows *rows, airy_err *err) {
  header h = {.unit = -1};
  airy_err reason;
  *iterations = 0;
  int rc = checkpoint->path ? verify(checkpoint, comm, unit, rows, &h, &reason) : AIRY_OK;
  if (rc == AIRY_EINPUT && checkpoint->may_discard) return AIRY_OK;
  NEED(!rc, rc, "cannot resume: %s; pass --overwrite to start afresh", reason.text);
  if (h.unit != unit) goto done;
  TRY(airy_agree(comm, read_rows(checkpoint->path, rows, NULL, NULL, err), err));
  *iterations = h.iterations;
done:
  return rc;
}

bool airy_checkpoint_is_ours(const airy_checkpoint *checkpoint) {
  header h;
  return !read_header(checkpoint, &h, &(airy_err){""});
}

static uint64_t progress_in(const char *path) {
  header h = {0};
  FILE *file = fopen(path, "re");
  bool whole = file && fread(&h, sizeof h, 1, file);
  if (file) fclose(file);
  return whole ? term(h.unit, &h.iterations) | 1 : 0;
}

uint64_t airy_checkpoint_progress(const airy_checkpoint *checkpoint) {
  DIR *folder = opendir(checkpoint->path);
  if (!folder) return progress_in(checkpoint->path);
  uint64_t sum = 0;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    char path[PATH_MAX + NAME_MAX + 1];
    snprintf(path, sizeof path, "%s/%s", checkpoint->path, entry->d_name);
    if (!fnmatch(UNIT_FILES, entry->d_name, FNM_EXTMATCH)) sum += progress_in(path);
  }
  closedir(folder);
  return sum;
}

void airy_checkpoint_remove(const airy_checkpoint *checkpoint) {
  airy_folder_clear(checkpoint->path, UNIT_FILES "?(" AIRY_NEW_SUFFIX ")");
  if (!is_link_to_folder(checkpoint->path)) unlink(checkpoint->path);
  unlink(checkpoint->draft);
}

void airy_checkpoint_remove_scratch(const airy_checkpoint *checkpoint) {
  airy_folder_clear(checkpoint->work, "@(" AIRY_SPILL_FILES "|" AIRY_JOURNAL_FILES ")");
  if (!is_link_to_folder(checkpoint->scratch)) unlink(checkpoint->scratch);
}
