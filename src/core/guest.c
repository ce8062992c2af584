#include "core/guest.h"

#include <omp.h>
#include <pthread.h>

#include "core/sleepers.h"

static locale_t c_locale;
static _Thread_local locale_t host_locale;

airy_guest airy_guest_enter(int threads) {
  airy_guest guest = {.outer_host = host_locale};
  host_locale = uselocale(c_locale);
  airy_sleepers_hold(threads);
  return guest;
}

void airy_guest_leave(const airy_guest *guest) {
  airy_sleepers_release();
  uselocale(host_locale);
  host_locale = guest->outer_host;
}

locale_t airy_c_locale(void) { return c_locale; }

locale_t airy_host_locale(void) { return host_locale; }

void airy_locale_restore(const locale_t *before) { uselocale(*before); }

// Each thread has a pool of OpenMP threads, for which a child would wait for ever. So the forking
// thread ends its own, and both processes make a new one when they need it.
static void end_pool(void) { omp_pause_resource_all(omp_pause_soft); }

__attribute__((constructor)) static void set_up(void) {
  c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  pthread_atfork(end_pool, NULL, NULL);
}
