// libFuzzer's entry. $AIRY_FUZZ is "FILE WORD...": each input is saved as FILE, and read by the
// reader that the first word names, or else by the program with those words and --dry-run.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "io/array/frames.h"
#include "io/codecs/lzf.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/hdf5/h5.h"
#include "volume/stack.h"

// A few bytes can rightly unpack to a great deal, which is slow and shows nothing new.
enum { MOST_VALUES = 1 << 18, MOST_IMAGES = 8, MOST_WORDS = 16 };

static volatile double sink;

static void touch(void *self, int64_t first, int64_t count, const double *values) {
  (void)self;
  (void)first;
  sink = values[0] + values[count - 1];
}

static int visit(airy_frames *frames, const airy_frame *frame, airy_err *err) {
  if (frame->rows * frame->columns > MOST_VALUES) return AIRY_OK;
  return airy_frames_visit(frames, frame, touch, NULL, err);
}

static int read_frames(const char *path, airy_cpu_level level, airy_err *err) {
  airy_frames frames = {.cpu_level = level, .threads = 1};
  int rc = airy_frames_add(&frames, NULL, &path, NULL, 1, err);
  for (int64_t i = 0; !rc && i < airy_min(frames.list.count, MOST_IMAGES); i++)
    rc = visit(&frames, &frames.list.at[i], err);
  airy_frames_clear(&frames);
  return rc;
}

// The first three bytes give the packing, the type and the length.
static int read_chunk(const uint8_t *data, int64_t bytes, airy_cpu_level level, airy_err *err) {
  static const airy_storage packings[] = {
      AIRY_STORED_BYTE_OFFSET, AIRY_STORED_BITSHUFFLE_LZ4,  AIRY_STORED_LZ4,
      AIRY_STORED_DEFLATE,     AIRY_STORED_SHUFFLE_DEFLATE, AIRY_STORED_BITSHUFFLE_ZSTD,
      AIRY_STORED_BLOSC};
  if (bytes < 3) return AIRY_OK;
  airy_frames frames = {.cpu_level = level, .threads = 1};
  airy_frame frame = {.path = "chunk",
                      .rows = 1,
                      .columns = 1 + data[1] + 256 * data[2],
                      .type.bytes = 1 << data[0] % 4,
                      .storage = packings[data[0] / 4 % COUNT_OF(packings)],
                      .bytes = bytes - 3,
                      .memory = data + 3};
  int rc = visit(&frames, &frame, err);
  airy_frames_clear(&frames);
  return rc;
}

static int read_stack(const char *path, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_stack stack;
  airy_stack_reader reader = {0};
  airy_view view;
  char *room;
  TRY(airy_stack_open(path, (airy_stack_choice){.series = 0}, &pool, &stack, err));
  if (airy_voxels(stack.form.size) > MOST_VALUES || stack.chunk_bytes > (int64_t)64 * MOST_VALUES)
    goto done;
  ALLOC(&pool, room, airy_form_bytes(&stack.form));
  for (int64_t volume = 0; volume < airy_min(stack.times * stack.channels, MOST_IMAGES); volume++)
    TRY(airy_stack_read(&reader, &stack, volume, airy_form_box(&stack.form), room, &view, err));
done:
  airy_stack_reader_close(&reader);
  airy_pool_free(&pool);
  return rc;
}

// As the attribute of a sound file, since HDF5's own parser is not ours to mend.
static int read_axistags(const char *path, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  hid_t file = H5I_INVALID_HID;
  char *text;
  airy_h5_dataset image = {.rank = 2, .shape = {2, 3}, .values = "abcdef"};
  TRY(airy_file_read_text(path, MOST_VALUES, &pool, &text, err));
  TRY(airy_h5_create("tagged.h5", &file, err));
  TRY(airy_h5_add(file, "data", H5T_NATIVE_UINT8, image, err));
  rc = airy_h5_set_attribute(file, "data", "axistags", text, err);
done:
  airy_pool_free(&pool);
  rc = airy_h5_close(file, "tagged.h5", rc, err);
  return rc ? rc : read_stack("tagged.h5", err);
}

// Parts that end with a zero byte: the group's JSON, the array's, and then all of its first file.
static int read_zarr(const char *data, int64_t bytes, airy_err *err) {
  static const char *const paths[2][3] = {
      {"store/.zattrs", "store/0/.zarray", "store/0/0.0"},
      {"store/zarr.json", "store/0/zarr.json", "store/0/c/0/0"}};
  int rc;
  const char *end = data + bytes, *const *names =
                                      paths[memmem(data, bytes, "node_type", 9) != NULL];
  TRY(airy_folder_remove("store", err));
  for (int i = 0; i < 3 && data < end; i++) {
    int64_t length = i < 2 ? (int64_t)strnlen(data, end - data) : end - data;
    TRY(airy_folder_make_way(names[i], err));
    TRY(airy_file_create(names[i], data, length, length, err));
    data += airy_min(length + 1, end - data);
  }
  rc = read_stack("store", err);
done:
  return rc;
}

static int read_lzf(const uint8_t *data, size_t bytes) {
  size_t length = airy_lzf_unpack(data, bytes, NULL);
  uint8_t *out = length ? malloc(length) : NULL;
  if (out && airy_lzf_unpack(data, bytes, out) != length) abort();
  free(out);
  return AIRY_OK;
}

static int run_program(char **words, int count, airy_err *err) {
  words[count] = "--dry-run";
  words[count + 1] = "--device=cpu";
  words[count + 2] = "--threads=1";
  airy_cli cli = {.comm = airy_comm_alone(), .argc = count + 3, .argv = words};
  int rc = airy_cli_dispatch(&cli, err);
  airy_pool_free(&cli.pool);
  return rc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  char line[256], *words[MOST_WORDS + 4] = {0}, *rest = line;
  snprintf(line, sizeof line, "%s", getenv("AIRY_FUZZ"));
  int count = 0;
  while (rest && count < MOST_WORDS) words[count++] = strsep(&rest, " ");
  FILE *file = fopen(words[0], "wb");
  airy_cpu_level level;
  airy_err err = {0};
  if (count < 2 || !file || fwrite(data, 1, bytes, file) != bytes || fclose(file) ||
      airy_machine_cpu_level(&level, &err))
    abort();
  int rc = !strcmp(words[1], "frames")     ? read_frames(words[0], level, &err)
           : !strcmp(words[1], "chunk")    ? read_chunk(data, (int64_t)bytes, level, &err)
           : !strcmp(words[1], "axistags") ? read_axistags(words[0], &err)
           : !strcmp(words[1], "zarr")     ? read_zarr((const char *)data, (int64_t)bytes, &err)
           : !strcmp(words[1], "lzf")      ? read_lzf(data, bytes)
           : !strcmp(words[1], "stack")    ? read_stack(words[0], &err)
                                           : run_program(words, count, &err);
  if (rc && !*err.text) abort(); // every failure has a message
  return 0;
}
