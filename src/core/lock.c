#include "core/lock.h"

#include <pthread.h>

static pthread_mutex_t locks[AIRY_LOCKS];

void airy_lock(airy_lock_name name) { pthread_mutex_lock(&locks[name]); }

void airy_unlock(airy_lock_name name) { pthread_mutex_unlock(&locks[name]); }

static void lock_all(void) {
  for (int i = 0; i < AIRY_LOCKS; i++) pthread_mutex_lock(&locks[i]);
}

static void unlock_all(void) {
  for (int i = 0; i < AIRY_LOCKS; i++) pthread_mutex_unlock(&locks[i]);
}

__attribute__((constructor)) static void set_up(void) {
  for (int i = 0; i < AIRY_LOCKS; i++) pthread_mutex_init(&locks[i], NULL);
  pthread_atfork(lock_all, unlock_all, unlock_all);
}
