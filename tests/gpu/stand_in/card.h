// What the stand-ins for the driver, cuBLAS and cuFFT share. README.md says how they behave.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "kernel.h"

// The model by which events are timed: an H100 on PCIe 5.
static const double launch_s = 4e-6, instructions_per_s = 2e13, memory_bytes_per_s = 3e12,
                    bus_bytes_per_s = 5e10, single_flops_per_s = 5e13;

// A number from the environment's STAND_IN_NAME.
double setting(const char *variable, double preset);
bool is_null(void); // no work is done, only counted

// Ends the process, as airy ignores what some calls return.
__attribute__((format(printf, 1, 2))) _Noreturn void misuse(const char *format, ...);
#define REQUIRE(condition) ((condition) ? (void)0 : misuse("%s needs %s", __func__, #condition))

// Holds the one lock until the function returns.
int take_lock(void);
void drop_lock(const int *taken);
#define LOCKED __attribute__((cleanup(drop_lock), unused)) const int taken = take_lock()

typedef enum { STREAM, EVENT, MODULE, DEVICE_MEMORY, PINNED_MEMORY, BLAS, FFT, KINDS } object_kind;

// The start of everything that is made in a context. It is never freed, so a stale handle shows.
typedef struct {
  object_kind kind;
  CUcontext context;
  bool alive;
} object;

// These three need the object's context to be the thread's current one.
void *make_object(object_kind kind, size_t bytes);
void *live_object(const void *handle, object_kind kind, const char *call);
void *end_object(const void *handle, object_kind kind, const char *call);
#define LIVE(handle, kind) live_object(handle, kind, __func__)
#define END(handle, kind) end_object(handle, kind, __func__)

// The host's view of a range that must lie in one live buffer of the current context.
void *device_range(uint64_t address, size_t bytes, const char *call);

// Does the work, and gives the seconds that the model says it takes.
typedef double work_function(void *arguments);

// Copies the arguments, and runs the work once something waits for it.
void enqueue(CUstream stream, work_function *run, const void *arguments, size_t bytes);
void drain(CUstream stream);

#define TALLIES(X)         \
  X(waits)                 \
  X(products)              \
  X(product_sums)          \
  X(product_flops)         \
  X(product_bytes)         \
  X(ffts)                  \
  X(fft_bytes)             \
  X(zeroings)              \
  X(pinned_uploads)        \
  X(pinned_upload_bytes)   \
  X(pinned_downloads)      \
  X(pinned_download_bytes) \
  X(pageable_uploads)      \
  X(pageable_upload_bytes) \
  X(pageable_downloads) X(pageable_download_bytes) X(peak_device_bytes) X(peak_pinned_bytes)
#define TALLY_FIELD(name) int64_t name;
typedef struct {
  TALLIES(TALLY_FIELD)
} tallies;
extern tallies tally;
