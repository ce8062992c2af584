// What core/error.c needs inside a back end's module, which links nothing else of airy.
// A module's messages hold no fractions, so they may be written in the thread's own locale.
#include "core/guest.h"

locale_t airy_c_locale(void) { return uselocale((locale_t)0); }

void airy_locale_restore(const locale_t *before) { uselocale(*before); }
