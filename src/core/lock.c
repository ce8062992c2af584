#include "core/lock.h"

#include <pthread.h>

static pthread_mutex_t locks[AIRY_LOCKS];
static _Thread_local int depths[AIRY_LOCKS];

airy_lock_depth airy_lock_set_depth(airy_lock_name name, int depth) {
  airy_lock_depth before = {.name = name, .depth = depths[name]};
  if (depth && !before.depth) pthread_mutex_lock(&locks[name]);
  if (!depth && before.depth) pthread_mutex_unlock(&locks[name]);
  depths[name] = depth;
  return before;
}

void airy_lock_restore(const airy_lock_depth *before) {
  airy_lock_set_depth(before->name, before->depth);
}

void airy_lock(airy_lock_name name) { airy_lock_set_depth(name, depths[name] + 1); }

void airy_unlock(airy_lock_name name) { airy_lock_set_depth(name, depths[name] - 1); }

static void lock_all(void) {
  for (int i = 0; i < AIRY_LOCKS; i++) airy_lock((airy_lock_name)i);
}

static void unlock_all(void) {
  for (int i = 0; i < AIRY_LOCKS; i++) airy_unlock((airy_lock_name)i);
}

__attribute__((constructor)) static void set_up(void) {
  for (int i = 0; i < AIRY_LOCKS; i++) pthread_mutex_init(&locks[i], NULL);
  pthread_atfork(lock_all, unlock_all, unlock_all);
}
