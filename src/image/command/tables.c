// The tables of `measure`: journals while the job runs, and CSV at its end.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "image/command/task.h"
#include "io/file.h"

// Its objects follow. A kill may tear the last record of a journal, which the checksum shows.
typedef struct {
  int32_t table;
  // Other pieces of this volume's rows come before, or after. Version 0.1 wrote zeros here.
  uint16_t continues, unfinished;
  int64_t volume, count, checksum;
} record;

// Where a volume's records lie. Those of other volumes may lie between them.
typedef struct {
  const char *path; // NULL until the last is found
  int64_t first, end;
  int64_t begun; // the offset of the latest first piece
} place;

enum { PIECE_OBJECTS = 512 };

static int64_t record_bytes(int64_t objects) {
  return (int64_t)sizeof(record) + airy_times(objects, sizeof(airy_image_object));
}

static uint32_t checksum_of_head(const record *head) {
  return libdeflate_crc32(0, head, offsetof(record, checksum));
}

static void add_to_checksum(void *crc, const airy_image_object *objects, int64_t count) {
  if (count)
    *(uint32_t *)crc = libdeflate_crc32(*(uint32_t *)crc, objects, count * sizeof *objects);
}

static bool write_all(int fd, const void *data, int64_t bytes) {
  for (int64_t at = 0, count; at < bytes; at += count)
    if ((count = write(fd, (const char *)data + at, bytes - at)) <= 0) return false;
  return true;
}

static int append(airy_image_task *task, const record *head, const airy_image_object *objects,
                  airy_err *err) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/rows-XXXXXX", task->job.folder);
  if (task->journal < 0) {
    task->journal = mkostemp(path, O_CLOEXEC);
    int lost = airy_claim_check(task->job.checkpoint.token, task->job.checkpoint.partial, err);
    if (lost && task->journal >= 0) unlink(path); // the folder is another run's now
    if (lost) return lost;
  }
  bool ok = task->journal >= 0 && write_all(task->journal, head, sizeof *head) &&
            write_all(task->journal, objects, head->count * (int64_t)sizeof *objects);
  if (ok) return AIRY_OK;
  int rc = FAILURE(AIRY_ERUN, "%s: %s", task->job.folder, strerror(errno));
  // Nothing may follow a torn record.
  if (task->journal >= 0) {
    fdatasync(task->journal);
    close(task->journal);
  }
  task->journal = -1;
  return rc;
}

int airy_image_tables_keep(void *task, const airy_image_table_piece *piece, airy_err *err) {
  int rc;
  record head = {.table = piece->table,
                 .continues = !piece->first,
                 .unfinished = !piece->last,
                 .volume = piece->volume,
                 .count = piece->count};
  uint32_t crc = checksum_of_head(&head);
  add_to_checksum(&crc, piece->objects, piece->count);
  head.checksum = crc;
#pragma omp critical(airy_image_journal)
  rc = append(task, &head, piece->objects, err);
  return rc;
}

// Reads the objects of the record at an offset, a few at a time, for `take`.
static int visit_objects(int fd, const char *path, int64_t offset, const record *head,
                         void (*take)(void *self, const airy_image_object *objects, int64_t count),
                         void *self, airy_err *err) {
  int rc = AIRY_OK;
  airy_image_object piece[PIECE_OBJECTS];
  for (int64_t first = 0; first < head->count; first += PIECE_OBJECTS) {
    int64_t count = airy_min(PIECE_OBJECTS, head->count - first), each = sizeof *piece;
    TRY(airy_file_read_at(fd, path, offset + record_bytes(first), count * each, piece, err));
    take(self, piece, count);
  }
done:
  return rc;
}

static int index_journal(const airy_image_job *job, const char *path, place *places,
                         airy_err *err) {
  int rc, fd;
  int64_t bytes;
  record head;
  TRY(airy_file_open(path, &fd, &bytes, err));
  for (int64_t at = 0; at + record_bytes(0) <= bytes; at += record_bytes(head.count)) {
    TRY(airy_file_read_at(fd, path, at, sizeof head, &head, err));
    if (head.table < 0 || head.table >= job->tables || head.volume < 0 ||
        head.volume >= job->volumes || head.count < 0 || record_bytes(head.count) > bytes - at)
      break;
    uint32_t crc = checksum_of_head(&head);
    TRY(visit_objects(fd, path, at, &head, add_to_checksum, &crc, err));
    if (crc != head.checksum) break;
    place *found = &places[head.table * job->volumes + head.volume];
    if (!head.continues) found->begun = at;
    if (!head.unfinished)
      *found = (place){.path = path, .first = found->begun, .end = at + record_bytes(head.count)};
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

static void print_objects(void *out, const airy_image_object *objects, int64_t count) {
  for (const airy_image_object *o = objects; o < objects + count; o++) {
    const double numbers[] = {o->volume_um3,
                              o->centroid_um[0],
                              o->centroid_um[1],
                              o->centroid_um[2],
                              o->mean,
                              o->min,
                              o->max,
                              o->sum};
    fprintf(out, "%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, o->t, o->c, o->label, o->voxels);
    for (int i = 0; i < COUNT_OF(numbers); i++)
      if (airy_is_whole(numbers[i]) && fabs(numbers[i]) < 1e10) // the same text, and far quicker
        fprintf(out, ",%" PRId64, (int64_t)numbers[i]);
      else
        fprintf(out, ",%.10g", numbers[i]);
    fputc('\n', out);
  }
}

static int print_volume(FILE *out, const place *where, airy_err *err) {
  int rc, fd;
  record head, own = {0};
  TRY(airy_file_open(where->path, &fd, NULL, err));
  for (int64_t at = where->first; at < where->end; at += record_bytes(head.count)) {
    TRY(airy_file_read_at(fd, where->path, at, sizeof head, &head, err));
    if (at == where->first) own = head;
    if (head.table == own.table && head.volume == own.volume)
      TRY(visit_objects(fd, where->path, at, &head, print_objects, out, err));
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

static int draft_table(airy_targets *targets, airy_target *table, const place *places,
                       int64_t volumes, airy_err *err) {
  int rc;
  FILE *out = NULL;
  TRY(airy_target_begin(targets, table, err));
  out = fopen(table->partial, "r+e");
  NEED(out, AIRY_ERUN, "%s: %s", table->partial, strerror(errno));
  fputs("t,c,label,voxels,volume,z,y,x,mean,min,max,sum\n", out);
  for (int64_t volume = 0; volume < volumes; volume++) {
    NEED(places[volume].path, AIRY_EINPUT,
         "the saved rows of %s are lost; pass --overwrite without --resume to start afresh",
         table->name);
    TRY(print_volume(out, &places[volume], err));
  }
  NEED(!fflush(out) && !ferror(out) && !fsync(fileno(out)), AIRY_ERUN, "%s: %s", table->partial,
       strerror(errno));
done:
  if (out) fclose(out);
  return rc;
}

int airy_image_tables_export(const airy_image_task *task, airy_err *err) {
  int rc;
  const airy_image_job *job = &task->job;
  int64_t count = job->series.count * job->tables;
  airy_pool pool = {0};
  place *places;
  DIR *listing = opendir(job->folder);
  NEED(listing, AIRY_ERUN, "%s: %s", job->folder, strerror(errno));
  ALLOC(&pool, places, job->tables * job->volumes);
  for (const struct dirent *entry; (entry = readdir(listing));) {
    const char *path;
    if (fnmatch(AIRY_JOURNAL_FILES, entry->d_name, 0)) continue;
    PRINT(&pool, path, "%s/%s", job->folder, entry->d_name);
    TRY(index_journal(job, path, places, err));
  }
  for (int64_t i = 0; i < count; i++) {
    const airy_image_chain_plan *chain_plan = &job->chain_plans[i / job->tables];
    const place *first = places + i % job->tables * job->volumes + chain_plan->first_volume;
    TRY(draft_table(task->targets, task->tables[i], first, chain_plan->volumes, err));
  }
  rc = airy_targets_publish(task->targets, task->tables, count, err);
done:
  for (int64_t i = 0; i < count; i++) airy_target_discard(task->targets, task->tables[i]);
  if (listing) closedir(listing);
  airy_pool_free(&pool);
  return rc;
}
