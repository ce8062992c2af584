// pyuvdata's ways of naming two linear feeds, which beam files and telescope files share.
#pragma once

#include <stdbool.h>

// Feeds and sides are indices into these. An even feed is x, and an even side is east.
extern const char *const airy_feed_names[], *const airy_feed_sides[];

// True for x and y, or e and n, in either order.
bool airy_feeds_are_a_pair(const int feed[2]);

// The angles of x and y, from north through east. The names e and n decide them; failing that
// `given`, in the order of `feed`, which may be NULL; failing that the side that x points to.
void airy_feeds_point(const int feed[2], const double *given, int side, double angle_rad[2]);

// Makes a pair of a lone feed, with a second at right angles. Returns 1 for x and 2 for y.
int airy_feeds_complete(int feed[2], double *given);
