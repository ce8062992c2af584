// The decoders of frames at every CPU level, on plainly encoded and on damaged bytes. Each input
// has a block of its exact size, so that ASan sees any read outside it.
#include <libdeflate.h>

#include "check.h"
#include "packing.h"

enum { MOST_VALUES = 5000, MOST_BYTES = 16 * MOST_VALUES };

static int64_t pack_offsets(const airy_frame *frame, const uint8_t *values, uint8_t *stored) {
  uint8_t *to = stored;
  uint64_t previous = 0;
  for (int64_t i = 0; i < frame->columns; i++) {
    uint64_t value = 0;
    memcpy(&value, values + i * frame->type.bytes, frame->type.bytes);
    int64_t offset = (int64_t)(value - previous);
    for (int width = 1;; width *= 2) {
      int64_t escape = width == 8 ? 0 : -(INT64_C(1) << (8 * width - 1));
      bool fits = width == 8 || (offset > escape && offset < -escape);
      to = mempcpy(to, fits ? &offset : &escape, width);
      if (fits) break;
    }
    previous = value;
  }
  return to - stored;
}

static int64_t pack_deflate(const airy_frame *frame, const uint8_t *values, uint8_t *stored) {
  struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(1);
  size_t bytes = libdeflate_zlib_compress(deflater, values, airy_frame_unpacked_bytes(frame),
                                          stored, MOST_BYTES);
  libdeflate_free_compressor(deflater);
  return (int64_t)bytes;
}

// Small counts, with stretches of large ones.
static airy_frame random_frame(dice *d, uint8_t *values, uint8_t *stored) {
  static const airy_storage storages[] = {AIRY_STORED_BYTE_OFFSET, AIRY_STORED_BITSHUFFLE_LZ4,
                                          AIRY_STORED_LZ4, AIRY_STORED_DEFLATE};
  airy_frame frame = {"test", .rows = 1, .columns = roll(d, 1, roll(d, 0, 1) ? 40 : MOST_VALUES),
                      .type.bytes = 1 << roll(d, 0, 3), .storage = storages[roll(d, 0, 3)]};
  bool large = false;
  for (int64_t i = 0; i < frame.columns * frame.type.bytes; i++) {
    if (!roll(d, 0, large ? 30 : 3000)) large = !large;
    values[i] = (uint8_t)(large ? roll(d, 0, 255) : i % frame.type.bytes ? 0 : roll(d, 0, 9));
  }
  if (frame.storage == AIRY_STORED_BYTE_OFFSET)
    frame.bytes = pack_offsets(&frame, values, stored);
  else if (frame.storage == AIRY_STORED_DEFLATE)
    frame.bytes = pack_deflate(&frame, values, stored);
  else
    frame.bytes = pack_lz4(&frame, INT64_C(8) * roll(d, 1, 200), values, stored);
  return frame;
}

// Reads in pieces of any length.
static int decode(dice *d, airy_frame frame, const uint8_t *stored, uint8_t *values,
                  airy_err *err) {
  airy_cpu_level best;
  airy_frame_reader reader = {0};
  int rc = airy_machine_cpu_level(&best, err);
  uint8_t *copy = malloc(airy_max(frame.bytes, 1));
  frame.memory = memcpy(copy, stored, frame.bytes);
  if (!rc) rc = airy_frame_start(&reader, &frame, roll(d, AIRY_CPU_PLAIN, (int)best), err);
  for (int64_t done = 0, count; !rc && done < frame.columns; done += count) {
    count = airy_min(roll(d, 1, 3000), frame.columns - done);
    void *room = malloc(count * frame.type.bytes);
    const void *found;
    rc = airy_frame_read(&reader, count, room, &found, err);
    if (!rc) memcpy(values + done * frame.type.bytes, found, count * frame.type.bytes);
    free(room);
  }
  assert_int_equal(reader.frame.fault, rc ? AIRY_FRAME_CORRUPT : AIRY_FRAME_SOUND);
  airy_frame_reader_clear(&reader);
  free(copy);
  return rc;
}

static uint8_t values[MOST_BYTES], stored[MOST_BYTES], found[MOST_BYTES];

TEST(frames_decode_to_their_values) {
  airy_err err;
  dice d = seeded(1);
  for (int trial = 0; trial < 600; trial++) {
    airy_frame frame = random_frame(&d, values, stored);
    assert_ok(decode(&d, frame, stored, found, &err));
    assert_memory_equal(found, values, airy_frame_unpacked_bytes(&frame));
  }
}

TEST(frames_that_are_cut_short_are_refused) {
  airy_err err;
  dice d = seeded(2);
  for (int trial = 0; trial < 600; trial++) {
    airy_frame frame = random_frame(&d, values, stored);
    frame.bytes -= trial % 2 ? 1 : roll(&d, 1, (int)frame.bytes);
    assert_refused(decode(&d, frame, stored, found, &err), "test: frame 0 is corrupt");
  }
}

// Only deflate has a checksum, so the others may decode to other values.
TEST(damage_is_refused_or_stays_within_the_frame) {
  airy_err err;
  dice d = seeded(3);
  int refused = 0;
  for (int trial = 0; trial < 300; trial++) {
    airy_frame frame = random_frame(&d, values, stored);
    for (int blow = 0; blow < 8; blow++) {
      int at = roll(&d, 0, (int)airy_min(frame.bytes - 1, blow % 2 ? 20 : MOST_BYTES));
      uint8_t sound = stored[at];
      stored[at] = (uint8_t)(blow < 4 ? roll(&d, 0, 255) : blow < 6 ? 0x80 : 0xFF);
      int rc = decode(&d, frame, stored, found, &err);
      if (!rc && frame.storage == AIRY_STORED_DEFLATE)
        assert_memory_equal(found, values, airy_frame_unpacked_bytes(&frame));
      refused += rc == AIRY_EINPUT;
      stored[at] = sound;
    }
  }
  assert_true(refused > 1000);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(frames_decode_to_their_values),
                                     cmocka_unit_test(frames_that_are_cut_short_are_refused),
                                     cmocka_unit_test(damage_is_refused_or_stays_within_the_frame)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
