// The locks that all of a process's objects share. A fork waits for each to be free, as the child
// would otherwise find it held by a thread that it does not have.
#pragma once

// A thread that holds one may take only a later one.
typedef enum {
  AIRY_LOCK_HDF5,  // through airy_h5_enter
  AIRY_LOCK_FFTW,  // its planner is global, and not thread-safe
  AIRY_LOCK_BRIEF, // for a few statements, such as adding a thread's sum to the total
  AIRY_LOCKS
} airy_lock_name;

void airy_lock(airy_lock_name name);
void airy_unlock(airy_lock_name name);
