#include "core/sleepers.h"

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "core/base.h"
#include "core/lock.h"
#include "core/machine.h"

// libgomp exits if it cannot start a thread, so sleepers stay far from ulimit -u, and take only a
// small part of ulimit -v for their stacks of 8 MiB and their leader's heap of 64 MiB.
enum { MOST_SLEEPERS = 32, ADDRESS_BYTES_EACH = 512 << 20 };

static const struct timespec between_looks = {.tv_nsec = 50000000};

// They belong to the process, as libgomp's count does. Under AIRY_LOCK_BRIEF.
static struct {
  int holders;
  atomic_int wanted; // 0 once they are to end
  bool held_lately, running;
} sleepers;

static int wanted_now(void) {
  airy_lock(AIRY_LOCK_BRIEF);
  if (!sleepers.holders && !sleepers.held_lately) sleepers.wanted = 0;
  sleepers.held_lately = false;
  sleepers.running = sleepers.wanted;
  int wanted = sleepers.wanted;
  airy_unlock(AIRY_LOCK_BRIEF);
  return wanted;
}

// Returns the new number that is wanted. The others wait at a gate, as in OpenMP's own barrier they
// might spin.
static int sleep_as_team(int size) {
  int wanted = size;
  pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&gate);
#pragma omp parallel num_threads(size)
  {
    if (omp_get_thread_num() == 0) {
      while (wanted == size) {
        nanosleep(&between_looks, NULL);
        wanted = wanted_now();
      }
    } else {
      pthread_mutex_lock(&gate);
    }
    pthread_mutex_unlock(&gate);
  }
  return wanted;
}

static void *lead(void *unused) {
  pthread_setname_np(pthread_self(), "airy-sleeper"); // which its team inherits
  for (int size = wanted_now(); size;) size = sleep_as_team(size);
  return unused;
}

static int count_needed(int threads) {
  if (!threads) threads = omp_get_max_threads();
  if (threads < 2 || getenv("OMP_WAIT_POLICY") || getenv("GOMP_SPINCOUNT")) return 0;
  int needed = omp_get_num_procs() - threads + 2; // libgomp does not count their leader
  int64_t most = airy_min(MOST_SLEEPERS, airy_machine_address_bytes() / ADDRESS_BYTES_EACH);
  return needed >= 2 && needed <= most ? needed : 0;
}

void airy_sleepers_hold(int threads) {
  int needed = count_needed(threads);
  pthread_t leader;
  airy_lock(AIRY_LOCK_BRIEF);
  sleepers.holders++;
  sleepers.held_lately = true;
  if (needed > sleepers.wanted) sleepers.wanted = needed;
  if (needed && !sleepers.running && !pthread_create(&leader, NULL, lead, NULL)) {
    pthread_detach(leader);
    sleepers.running = true;
  }
  airy_unlock(AIRY_LOCK_BRIEF);
}

void airy_sleepers_release(void) {
  airy_lock(AIRY_LOCK_BRIEF);
  sleepers.holders--;
  airy_unlock(AIRY_LOCK_BRIEF);
}

void airy_sleepers_linger(atomic_int *arrived) {
  const double most_s = 50e-6; // about what it takes to wake a thread
  int team = omp_get_num_threads();
  if (++*arrived == team || !sleepers.wanted) return;
  double until_s = airy_clock_s() + most_s;
  while (*arrived < team && airy_clock_s() < until_s) continue;
}

static void forget_in_child(void) { sleepers.running = false; }

__attribute__((constructor)) static void set_up(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}
