// The locks that all of a process's objects share. A fork waits for each to be free, as the child
// would otherwise find it held by a thread that it does not have.
#pragma once

// A thread that holds one may take it again, or a later one.
typedef enum {
  AIRY_LOCK_HDF5,  // and CFITSIO
  AIRY_LOCK_FFTW,  // its planner is global, and not thread-safe
  AIRY_LOCK_BRIEF, // for a few statements, such as adding a thread's sum to the total
  AIRY_LOCKS
} airy_lock_name;

void airy_lock(airy_lock_name name);
void airy_unlock(airy_lock_name name);

// Each macro lasts until its block ends, and must stand before the block's first TRY. A thread
// lends a lock that it may have, while it waits for other threads or calls the host back.
#define AIRY_HOLDING(name) AIRY_AT_LOCK_DEPTH(name, 1)
#define AIRY_LENDING(name) AIRY_AT_LOCK_DEPTH(name, 0)

#define AIRY_AT_LOCK_DEPTH(name, depth)                                                    \
  const airy_lock_depth depth_before __attribute__((cleanup(airy_lock_restore), unused)) = \
      airy_lock_set_depth(name, depth)

typedef struct {
  airy_lock_name name;
  int depth; // how many times this thread has taken it
} airy_lock_depth;

airy_lock_depth airy_lock_set_depth(airy_lock_name name, int depth); // returns the one before
void airy_lock_restore(const airy_lock_depth *before);
