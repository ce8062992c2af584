// Loops over rows that compare, move and count voxels in their own type.
#include "image/cpu/rows.h"
#include "num/simd/lanes.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `stored` is a type
#define EACH_VALUE(stored, count, statement)                                      \
  SIMD for (int64_t i = 0; i < (count); i++) {                                    \
    const stored a = ((const stored *)first)[i], b = ((const stored *)second)[i]; \
    statement;                                                                    \
  }

static void combine(int how, airy_sample type, const void *first, const void *second, int64_t count,
                    void *out) {
  if (how == IMAGE_SUM && type == AIRY_F32) EACH_VALUE(float, count, ((float *)out)[i] = a + b)
  if (how == IMAGE_SUM && type == AIRY_F64) EACH_VALUE(double, count, ((double *)out)[i] = a + b)
#define COMBINE(name, stored)                                    \
  if (type == (name) && how == IMAGE_MIN)                        \
    EACH_VALUE(stored, count, ((stored *)out)[i] = LESSER(a, b)) \
  if (type == (name) && how == IMAGE_MAX)                        \
  EACH_VALUE(stored, count, ((stored *)out)[i] = GREATER(a, b))
  AIRY_EACH_SAMPLE(COMBINE)
}

#define EACH_VECTOR(stored, statement)                                     \
  for (int64_t at = 0; at < bytes; at += AIRY_VECTOR_BYTES) {              \
    const char *first = wires + e.a + at, *second = wires + e.b + at;      \
    EACH_VALUE(stored, AIRY_VECTOR_BYTES / (int)sizeof(stored), statement) \
  }
#define PUT(stored, wire, value) ((stored *)(wires + (wire) + at))[i] = (value)

static void exchange(airy_sample type, const airy_image_exchange *list, int64_t count, char *wires,
                     int64_t bytes) {
#define EXCHANGE(name, stored)                                                              \
  if (type == (name))                                                                       \
    for (int64_t k = 0; k < count; k++) {                                                   \
      const airy_image_exchange e = list[k];                                                \
      if (e.high < 0)                                                                       \
        EACH_VECTOR(stored, PUT(stored, e.low, LESSER(a, b)))                               \
      else if (e.low < 0)                                                                   \
        EACH_VECTOR(stored, PUT(stored, e.high, GREATER(a, b)))                             \
      else                                                                                  \
        EACH_VECTOR(stored,                                                                 \
                    (PUT(stored, e.low, LESSER(a, b)), PUT(stored, e.high, GREATER(a, b)))) \
    }
  AIRY_EACH_SAMPLE(EXCHANGE)
}

// With a square's columns and rows sorted, only its three middle antidiagonals can hold the median
// (Kolte, Smith and Su 1999). The compiler drops the exchanges that lead nowhere.
#define SORT(stored, count, first, step)                                           \
  AIRY_UNROLL for (int k = 0; k < sorter_length[count]; k++) {                     \
    stored *a = &v[(first) + (step)*sorter[count][k][0]];                          \
    stored *b = &v[(first) + (step)*sorter[count][k][1]], lesser = LESSER(*a, *b); \
    *b = GREATER(*a, *b), *a = lesser;                                             \
  }
#define SQUARE(name, stored, n)                                                                   \
  if (type == (name) && side == (n))                                                              \
    for (int64_t at = 0; at < bytes; at += AIRY_VECTOR_BYTES)                                     \
      _Pragma("GCC unroll 1") for (int i = 0; i < AIRY_VECTOR_BYTES / (int)sizeof(stored); i++) { \
        stored v[n * n];                                                                          \
        AIRY_UNROLL for (int j = 0; j < n * n; j++) v[j] =                                        \
            ((const stored *)(lines + j / n * pitch + at))[i + j % n];                            \
        AIRY_UNROLL for (int j = 0; j < n; j++) SORT(stored, n, j, n)                             \
            AIRY_UNROLL for (int j = 0; j < n; j++) SORT(stored, n, j *n, 1)                      \
                SORT(stored, n, n - 1, n - 1) if (n == 5){SORT(stored, 4, 3, 4) SORT(             \
                    stored, 4, 9, 4) SORT(stored, 3, 9, 3)}((stored *)(out + at))[i] =            \
                    v[n * n / 2];                                                                 \
      }

static void median_of_square(airy_sample type, int64_t side, const char *restrict lines,
                             int64_t pitch, int64_t bytes, char *restrict out) {
  static const int sorter_length[] = {[3] = 3, 5, 9};
  static const int8_t sorter[][9][2] = {
      [3] = {{0, 1}, {1, 2}, {0, 1}},
      {{0, 1}, {2, 3}, {0, 2}, {1, 3}, {1, 2}},
      {{0, 1}, {3, 4}, {2, 4}, {2, 3}, {0, 3}, {0, 2}, {1, 4}, {1, 3}, {1, 2}}};
#define SQUARES(name, stored) SQUARE(name, stored, 3) SQUARE(name, stored, 5)
  SQUARES(AIRY_U8, uint8_t)
  SQUARES(AIRY_U16, uint16_t)
  SQUARES(AIRY_F32, float)
}

static void copy_every(int64_t step, airy_sample type, const char *from, int64_t count,
                       char *restrict to) {
#define COPY_EVERY(stored)                                                              \
  if (airy_sample_bytes(type) == sizeof(stored) && step == -1)                          \
    for (int64_t i = 0; i < count; i++) ((stored *)to)[i] = ((const stored *)from)[-i]; \
  else if (airy_sample_bytes(type) == sizeof(stored))                                   \
    for (int64_t i = 0; i < count; i++) ((stored *)to)[i] = ((const stored *)from)[i * step];
  COPY_EVERY(uint8_t) COPY_EVERY(uint16_t) COPY_EVERY(uint32_t) COPY_EVERY(uint64_t)
}

// Four perfect shuffles of a square of 16 make its rows its columns.
static void turn_square(airy_sample type, const char *from, int64_t from_step, char *to,
                        int64_t to_step) {
  enum { SIDE = AIRY_IMAGE_SQUARE_SIDE, HALF = SIDE * SIDE / 2 };
#define TURN(stored)                                                                             \
  if (airy_sample_bytes(type) == sizeof(stored)) {                                               \
    stored squares[2][SIDE * SIDE];                                                              \
    for (int64_t i = 0; i < SIDE; i++)                                                           \
      memcpy(squares[0] + i * SIDE, (const stored *)from + i * from_step, sizeof(stored[SIDE])); \
    for (int round = 0; round < 4; round++) {                                                    \
      const stored *restrict a = squares[round % 2];                                             \
      stored *restrict b = squares[1 - round % 2];                                               \
      SIMD for (int64_t i = 0; i < HALF; i++) b[2 * i] = a[i], b[2 * i + 1] = a[HALF + i];       \
    }                                                                                            \
    for (int64_t i = 0; i < SIDE; i++)                                                           \
      memcpy((stored *)to + i * to_step, squares[0] + i * SIDE, sizeof(stored[SIDE]));           \
  }
  TURN(uint8_t) TURN(uint16_t) TURN(uint32_t) TURN(uint64_t)
}
// NOLINTEND(bugprone-macro-parentheses)

typedef AIRY_VECTOR_OF(int16_t, 32) tallies;

static void tally_bytes(const uint8_t *values, int64_t count, int change,
                        airy_image_tallies *columns) {
  int16_t ramp[32]; // so that a load gives the change from any level on
  for (int i = 0; i < 32; i++) ramp[i] = (int16_t)(i < 16 ? 0 : change);
  for (int64_t x = 0; x < count; x++) {
    const int group = values[x] / 16, level = values[x] % 16;
    *(tallies *)columns[x].groups += *(tallies *)(ramp + 16 - group);
    *(tallies *)columns[x].levels[group] += *(tallies *)(ramp + 16 - level);
  }
}

AIRY_INLINE int count_up_to(const tallies *sums, int rank) {
  typedef AIRY_VECTOR_OF(uint16_t, 32) bits;
  typedef AIRY_VECTOR_OF(uint64_t, 32) words;
  words signs = (words)((bits)(*sums - (int16_t)(rank + 1)) >> 15);
  return (int)((signs[0] + signs[1] + signs[2] + signs[3]) * 0x0001000100010001 >> 48);
}

// A group's sums are brought up to date only when the median falls into it.
static void median_of_tallies(const airy_image_tallies *columns, int64_t side, int rank,
                              int64_t count, uint8_t *restrict out) {
  tallies groups = {0}, levels[16];
  int16_t below[17] = {0};
  int64_t summed_at[16];
  for (int i = 0; i < 16; i++) summed_at[i] = -side;
  for (int64_t x = 0; x < side - 1; x++) groups += *(const tallies *)columns[x].groups;
  for (int64_t x = 0; x < count; x++) {
    groups += *(const tallies *)columns[x + side - 1].groups;
    const int group = count_up_to(&groups, rank);
    *(tallies *)(below + 1) = groups;
    groups -= *(const tallies *)columns[x].groups;
#define LEVELS(at) (*(const tallies *)columns[at].levels[group])
    tallies sums = {0};
    if (2 * (x - summed_at[group]) > side) {
      for (int64_t at = x; at < x + side; at++) sums += LEVELS(at);
    } else {
      sums = levels[group];
      for (int64_t at = summed_at[group]; at < x; at++) sums += LEVELS(at + side) - LEVELS(at);
    }
    levels[group] = sums;
    summed_at[group] = x;
    out[x] = (uint8_t)(16 * group + count_up_to(&sums, rank - below[group]));
  }
}

const airy_image_rows AIRY_AT_LEVEL(airy_image_rows) = {.combine = combine,
                                                        .exchange = exchange,
                                                        .median_of_square = median_of_square,
                                                        .copy_every = copy_every,
                                                        .turn_square = turn_square,
                                                        .tally_bytes = tally_bytes,
                                                        .median_of_tallies = median_of_tallies};
