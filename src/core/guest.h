// What lets the library run inside any program: in a forked child, in any locale, and on a busy
// machine. Each macro holds until its block ends, and must stand before the block's first TRY.
#pragma once

#include <locale.h>

// Opens each function of airy.h that can fail. `threads` is as in airy_settings.
#define AIRY_AS_GUEST(threads)                                                \
  const airy_guest guest __attribute__((cleanup(airy_guest_leave), unused)) = \
      airy_guest_enter(threads)

// For work on OpenMP's threads that reads or writes numbers. Those threads may be the host's too.
#define AIRY_IN_C_LOCALE AIRY_IN_LOCALE(airy_c_locale())

// For calling the host back.
#define AIRY_IN_HOST_LOCALE AIRY_IN_LOCALE(airy_host_locale())

#define AIRY_IN_LOCALE(locale)                                                         \
  const locale_t locale_before __attribute__((cleanup(airy_locale_restore), unused)) = \
      uselocale(locale)

typedef struct {
  locale_t outer_host; // a callback may call the library again
} airy_guest;

airy_guest airy_guest_enter(int threads);
void airy_guest_leave(const airy_guest *guest);

locale_t airy_c_locale(void);
// What this thread had when it entered. Outside a call it is 0, which uselocale takes as no change.
locale_t airy_host_locale(void);
void airy_locale_restore(const locale_t *before);
