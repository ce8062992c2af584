// The driver's cards and contexts, and the life of what is made in them.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "card.h"

enum { MOST_CARDS = 8 };

struct CUctx_st {
  int retained;
  int alive[KINDS];
};

static const char *const kind_names[KINDS] = {
    [STREAM] = "stream",      [EVENT] = "event",
    [MODULE] = "module",      [DEVICE_MEMORY] = "buffer",
    [BLAS] = "cuBLAS handle", [PINNED_MEMORY] = "piece of pinned memory",
    [FFT] = "cuFFT plan"};

static struct CUctx_st contexts[MOST_CARDS];
static _Thread_local CUcontext current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int cards; // 0 before cuInit

double setting(const char *variable, double preset) {
  const char *text = getenv(variable);
  return text ? strtod(text, NULL) : preset;
}

bool is_null(void) { return getenv("STAND_IN_NULL"); }

void misuse(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("CUDA stand-in: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  va_end(arguments);
  abort();
}

int take_lock(void) { return pthread_mutex_lock(&lock); }

void drop_lock(const int *taken) {
  (void)taken;
  pthread_mutex_unlock(&lock);
}

void *make_object(object_kind kind, size_t bytes) {
  if (!current || !current->retained) misuse("a %s is made with no context", kind_names[kind]);
  object *made = calloc(1, bytes);
  REQUIRE(made);
  *made = (object){.kind = kind, .context = current, .alive = true};
  current->alive[kind]++;
  return made;
}

void *live_object(const void *handle, object_kind kind, const char *call) {
  object *found = (object *)handle;
  if (!found || found->kind != kind || !found->alive)
    misuse("%s is given no live %s", call, kind_names[kind]);
  if (found->context != current)
    misuse("%s is given a %s whose context is not current", call, kind_names[kind]);
  return found;
}

void *end_object(const void *handle, object_kind kind, const char *call) {
  object *ended = live_object(handle, kind, call);
  ended->alive = false;
  current->alive[kind]--;
  return ended;
}

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
  switch (error) {
    case CUDA_ERROR_OUT_OF_MEMORY: *pStr = "out of memory"; break;
    case CUDA_ERROR_NO_DEVICE: *pStr = "no CUDA-capable device is detected"; break;
    case CUDA_ERROR_NOT_FOUND: *pStr = "named symbol not found"; break;
    default: misuse("no call has returned the error %d", (int)error);
  }
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int Flags) {
  LOCKED;
  REQUIRE(Flags == 0);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && !*visible) return CUDA_ERROR_NO_DEVICE;
  cards = (int)setting("STAND_IN_CARDS", 1);
  REQUIRE(cards <= MOST_CARDS);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(cards > 0);
  *count = cards;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(ordinal >= 0 && ordinal < cards);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
  memset(uuid, dev + 1, sizeof *uuid);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  snprintf(name, len, "Stand-in %d", dev);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
  LOCKED;
  REQUIRE(dev >= 0 && dev < cards);
  *pctx = &contexts[dev];
  contexts[dev].retained++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
  LOCKED;
  REQUIRE(dev >= 0 && dev < cards && contexts[dev].retained > 0);
  if (--contexts[dev].retained > 0) return CUDA_SUCCESS;
  for (int kind = 0; kind < KINDS; kind++)
    if (contexts[dev].alive[kind]) misuse("a %s was never released", kind_names[kind]);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  LOCKED;
  REQUIRE(!ctx || ctx->retained);
  current = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
  *pctx = current;
  return CUDA_SUCCESS;
}
