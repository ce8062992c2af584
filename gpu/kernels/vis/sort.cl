// A stable radix sort of a NUFFT's sources by bin. Needs vis.cl and vis/nufft.h.
//
// An entry is a source's bin in its upper half, and its place in the batch in its lower half. Three
// kernels sort by one digit. The first and the last share a grid.

enum { TEAM = 32, TEAMS = MOST_GROUP / TEAM }; // a team's items compare their digits directly

DEVICE int digit_of(int64_t entry, int64_t shift) {
  return (int)(entry >> shift) & (AIRY_VIS_NUFFT_RADIX - 1);
}

// counts[digit][group], and each entry's rank among those of its group and digit.
KERNEL count_digits(int64_t count, int64_t shift, GLOBAL const int64_t *entries, GLOBAL int *counts,
                    GLOBAL int *ranks) {
  LOCAL int digits[TEAMS][TEAM], before[TEAMS][AIRY_VIS_NUFFT_RADIX];
  int item = (int)LID(0), items = (int)LSIZE(0), team = item / TEAM, member = item % TEAM;
  int digit = ITEM(0) < count ? digit_of(entries[ITEM(0)], shift) : -1;
  digits[team][member] = digit;
  for (int i = items + item; i < TEAM; i += items) digits[0][i] = -1;
  for (int d = item; d < AIRY_VIS_NUFFT_RADIX; d += items)
    for (int t = 0; t < TEAMS; t++) before[t][d] = 0;
  BARRIER();
  int rank = 0, equal = 0;
#pragma unroll
  for (int i = 0; i < TEAM; i++) {
    if (i == member) rank = equal;
    equal += digits[team][i] == digit;
  }
  if (digit >= 0 && rank == 0) before[team][digit] = equal;
  BARRIER();
  for (int d = item; d < AIRY_VIS_NUFFT_RADIX; d += items) {
    int so_far = 0;
    for (int t = 0; t < TEAMS; t++) {
      int own = before[t][d];
      before[t][d] = so_far;
      so_far += own;
    }
    counts[d * GROUPS(0) + GROUP(0)] = so_far;
  }
  BARRIER();
  if (digit >= 0) ranks[ITEM(0)] = before[team][digit] + rank;
}

// A group for each digit turns its counts into the sums of those before.
KERNEL sum_counts(int64_t groups, GLOBAL int *counts, GLOBAL int *totals) {
  LOCAL int sums[MOST_GROUP];
  GLOBAL int *own = counts + GROUP(0) * groups;
  int before = 0;
  for (int64_t first = 0; first < groups; first += LSIZE(0)) {
    int64_t i = first + LID(0);
    int count = i < groups ? own[i] : 0, so_far = running_sum(sums, count);
    if (i < groups) own[i] = before + so_far - count;
    before += sums[LSIZE(0) - 1];
  }
  if (LID(0) == 0) totals[GROUP(0)] = before;
}

KERNEL move_entries(int64_t count, int64_t shift, GLOBAL const int64_t *entries,
                    GLOBAL const int *counts, GLOBAL const int *totals, GLOBAL const int *ranks,
                    GLOBAL int64_t *sorted) {
  LOCAL int sums[MOST_GROUP], lower[AIRY_VIS_NUFFT_RADIX]; // the entries with lower digits
  int before = 0;
  for (int first = 0; first < AIRY_VIS_NUFFT_RADIX; first += (int)LSIZE(0)) {
    int d = first + (int)LID(0), total = totals[d];
    lower[d] = before + running_sum(sums, total) - total;
    before += sums[LSIZE(0) - 1];
  }
  BARRIER();
  if (ITEM(0) >= count) return;
  int64_t entry = entries[ITEM(0)];
  int digit = digit_of(entry, shift);
  sorted[lower[digit] + counts[digit * GROUPS(0) + GROUP(0)] + ranks[ITEM(0)]] = entry;
}

// An item for each bin, and one more for the end of the last.
KERNEL find_starts(int64_t bins, int64_t count, GLOBAL const int64_t *entries, GLOBAL int *starts) {
  if (ITEM(0) > bins) return;
  int low = 0;
  for (int high = (int)count; low < high;) {
    int middle = low + (high - low) / 2;
    if (entries[middle] < ITEM(0) << 32)
      low = middle + 1;
    else
      high = middle;
  }
  starts[ITEM(0)] = low;
}
