#include "io/radio/feeds.h"

#include <stddef.h>

#include "core/base.h"

const char *const airy_feed_names[] = {"x", "y", "e", "n", NULL};
const char *const airy_feed_sides[] = {"east", "north", "e", "n", "ew", "ns", NULL};

bool airy_feeds_are_a_pair(const int feed[2]) { return feed[0] >= 0 && (feed[0] ^ feed[1]) == 1; }

void airy_feeds_point(const int feed[2], const double *given, int side, double angle_rad[2]) {
  bool compass = feed[0] >= 2;
  int eastward = compass ? 0 : side % 2;
  angle_rad[eastward] = AIRY_PI / 2;
  angle_rad[!eastward] = 0;
  if (given && !compass)
    for (int i = 0; i < 2; i++) angle_rad[feed[i]] = given[i];
}

int airy_feeds_complete(int feed[2], double *given) {
  feed[1] = feed[0] ^ 1;
  if (given) given[1] = given[0] - AIRY_PI / 2;
  return 1 + (feed[0] & 1);
}
