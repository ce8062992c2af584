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

// Its objects follow, and then any shapes. A kill may tear the last record of a journal, which the
// checksum shows.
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

const airy_image_column airy_image_object_columns[] = {
    {"t", AIRY_SIGNED, offsetof(airy_image_object, t)},
    {"c", AIRY_SIGNED, offsetof(airy_image_object, c)},
    {"label", AIRY_SIGNED, offsetof(airy_image_object, label)},
    {"voxels", AIRY_SIGNED, offsetof(airy_image_object, voxels)},
    {"volume", AIRY_FLOAT, offsetof(airy_image_object, volume_um3)},
    {"z", AIRY_FLOAT, offsetof(airy_image_object, centroid_um[0])},
    {"y", AIRY_FLOAT, offsetof(airy_image_object, centroid_um[1])},
    {"x", AIRY_FLOAT, offsetof(airy_image_object, centroid_um[2])},
    {"mean", AIRY_FLOAT, offsetof(airy_image_object, mean)},
    {"min", AIRY_FLOAT, offsetof(airy_image_object, min)},
    {"max", AIRY_FLOAT, offsetof(airy_image_object, max)},
    {"sum", AIRY_FLOAT, offsetof(airy_image_object, sum)},
    {0}};

const airy_image_column airy_image_shape_columns[] = {
    {"std", AIRY_FLOAT, offsetof(airy_image_shape, std)},
    {"wz", AIRY_FLOAT, offsetof(airy_image_shape, weighted_um[0])},
    {"wy", AIRY_FLOAT, offsetof(airy_image_shape, weighted_um[1])},
    {"wx", AIRY_FLOAT, offsetof(airy_image_shape, weighted_um[2])},
    {"z0", AIRY_SIGNED, offsetof(airy_image_shape, box[0])},
    {"y0", AIRY_SIGNED, offsetof(airy_image_shape, box[1])},
    {"x0", AIRY_SIGNED, offsetof(airy_image_shape, box[2])},
    {"z1", AIRY_SIGNED, offsetof(airy_image_shape, box[3])},
    {"y1", AIRY_SIGNED, offsetof(airy_image_shape, box[4])},
    {"x1", AIRY_SIGNED, offsetof(airy_image_shape, box[5])},
    {"major", AIRY_FLOAT, offsetof(airy_image_shape, axes_um[0])},
    {"middle", AIRY_FLOAT, offsetof(airy_image_shape, axes_um[1])},
    {"minor", AIRY_FLOAT, offsetof(airy_image_shape, axes_um[2])},
    {0}};

static int64_t shape_bytes(const airy_image_job *job, const record *head) {
  return airy_image_job_has_all_columns(job, head->table) ? sizeof(airy_image_shape) : 0;
}

static int64_t record_bytes(const airy_image_job *job, const record *head) {
  return (int64_t)sizeof(record) +
         airy_times(head->count, (int64_t)sizeof(airy_image_object) + shape_bytes(job, head));
}

static uint32_t checksum_of_head(const record *head) {
  return libdeflate_crc32(0, head, offsetof(record, checksum));
}

// Objects and shapes have a checksum each, and a record holds both.
static void add_to_checksums(void *self, const airy_image_table_piece *piece) {
  uint32_t *crcs = self;
  if (!piece->count) return;
  crcs[0] = libdeflate_crc32(crcs[0], piece->objects, piece->count * sizeof *piece->objects);
  if (piece->shapes)
    crcs[1] = libdeflate_crc32(crcs[1], piece->shapes, piece->count * sizeof *piece->shapes);
}

static bool write_all(int fd, const void *data, int64_t bytes) {
  for (int64_t at = 0, count; at < bytes; at += count)
    if ((count = write(fd, (const char *)data + at, bytes - at)) <= 0) return false;
  return true;
}

static int append(airy_image_task *task, const record *head, const airy_image_table_piece *piece,
                  airy_err *err) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/rows-XXXXXX", task->job.folder);
  if (task->journal < 0) {
    task->journal = mkostemp(path, O_CLOEXEC);
    int lost = airy_claim_check(task->job.checkpoint.token, task->job.checkpoint.partial, err);
    if (lost && task->journal >= 0) unlink(path); // the folder is another run's now
    if (lost) return lost;
  }
  bool ok =
      task->journal >= 0 && write_all(task->journal, head, sizeof *head) &&
      write_all(task->journal, piece->objects, head->count * (int64_t)sizeof *piece->objects) &&
      write_all(task->journal, piece->shapes, head->count * shape_bytes(&task->job, head));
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
  uint32_t crcs[2] = {checksum_of_head(&head)};
  add_to_checksums(crcs, piece);
  head.checksum = crcs[0] ^ crcs[1];
#pragma omp critical(airy_image_journal)
  rc = append(task, &head, piece, err);
  return rc;
}

// Reads the rows of the record at an offset, a few at a time, for `take`.
static int visit_rows(const airy_image_job *job, int fd, const char *path, int64_t offset,
                      const record *head,
                      void (*take)(void *self, const airy_image_table_piece *piece), void *self,
                      airy_err *err) {
  int rc = AIRY_OK;
  airy_image_object objects[PIECE_OBJECTS];
  airy_image_shape shapes[PIECE_OBJECTS];
  const int64_t each = sizeof *objects, more = shape_bytes(job, head),
                start = offset + (int64_t)sizeof *head;
  for (int64_t first = 0; first < head->count; first += PIECE_OBJECTS) {
    int64_t count = airy_min(PIECE_OBJECTS, head->count - first);
    TRY(airy_file_read_at(fd, path, start + first * each, count * each, objects, err));
    if (more)
      TRY(airy_file_read_at(fd, path, start + head->count * each + first * more, count * more,
                            shapes, err));
    take(self, &(airy_image_table_piece){
                   .count = count, .objects = objects, .shapes = more ? shapes : NULL});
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
  for (int64_t at = 0; at + (int64_t)sizeof head <= bytes; at += record_bytes(job, &head)) {
    TRY(airy_file_read_at(fd, path, at, sizeof head, &head, err));
    if (head.table < 0 || head.table >= job->tables || head.volume < 0 ||
        head.volume >= job->volumes || head.count < 0 || record_bytes(job, &head) > bytes - at)
      break;
    uint32_t crcs[2] = {checksum_of_head(&head)};
    TRY(visit_rows(job, fd, path, at, &head, add_to_checksums, crcs, err));
    if ((crcs[0] ^ crcs[1]) != head.checksum) break;
    place *found = &places[head.table * job->volumes + head.volume];
    if (!head.continues) found->begun = at;
    if (!head.unfinished)
      *found = (place){.path = path, .first = found->begun, .end = at + record_bytes(job, &head)};
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

static void print_fields(FILE *out, const airy_image_column *columns, const void *row) {
  for (const airy_image_column *c = columns; c->name; c++) {
    const void *field = (const char *)row + c->offset;
    double number = c->kind == AIRY_FLOAT ? *(const double *)field : 0;
    if (c != airy_image_object_columns) fputc(',', out);
    if (c->kind != AIRY_FLOAT)
      fprintf(out, "%" PRId64, *(const int64_t *)field);
    else if (airy_is_whole(number) && fabs(number) < 1e10) // the same text, and far quicker
      fprintf(out, "%" PRId64, (int64_t)number);
    else
      fprintf(out, "%.10g", number);
  }
}

static void print_rows(void *out, const airy_image_table_piece *piece) {
  for (int64_t i = 0; i < piece->count; i++) {
    print_fields(out, airy_image_object_columns, &piece->objects[i]);
    if (piece->shapes) print_fields(out, airy_image_shape_columns, &piece->shapes[i]);
    fputc('\n', out);
  }
}

static void print_heading(FILE *out, bool all_columns) {
  for (const airy_image_column *c = airy_image_object_columns; c->name; c++)
    fprintf(out, c == airy_image_object_columns ? "%s" : ",%s", c->name);
  if (all_columns)
    for (const airy_image_column *c = airy_image_shape_columns; c->name; c++)
      fprintf(out, ",%s", c->name);
  fputc('\n', out);
}

static int print_volume(const airy_image_job *job, FILE *out, const place *where, airy_err *err) {
  int rc, fd;
  record head, own = {0};
  TRY(airy_file_open(where->path, &fd, NULL, err));
  for (int64_t at = where->first; at < where->end; at += record_bytes(job, &head)) {
    TRY(airy_file_read_at(fd, where->path, at, sizeof head, &head, err));
    if (at == where->first) own = head;
    if (head.table == own.table && head.volume == own.volume)
      TRY(visit_rows(job, fd, where->path, at, &head, print_rows, out, err));
  }
done:
  if (fd >= 0) close(fd);
  return rc;
}

static int draft_table(const airy_image_task *task, int64_t number, const place *places,
                       int64_t volumes, airy_err *err) {
  int rc;
  FILE *out = NULL;
  airy_target *table = task->tables[number];
  TRY(airy_target_begin(task->targets, table, err));
  out = fopen(table->partial, "r+e");
  NEED(out, AIRY_ERUN, "%s: %s", table->partial, strerror(errno));
  print_heading(out, airy_image_job_has_all_columns(&task->job, (int)(number % task->job.tables)));
  for (int64_t volume = 0; volume < volumes; volume++) {
    NEED(places[volume].path, AIRY_EINPUT,
         "the saved rows of %s are lost; pass --overwrite without --resume to start afresh",
         table->name);
    TRY(print_volume(&task->job, out, &places[volume], err));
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
    TRY(draft_table(task, i, first, chain_plan->volumes, err));
  }
  rc = airy_targets_publish(task->targets, task->tables, count, err);
done:
  for (int64_t i = 0; i < count; i++) airy_target_discard(task->targets, task->tables[i]);
  if (listing) closedir(listing);
  airy_pool_free(&pool);
  return rc;
}
