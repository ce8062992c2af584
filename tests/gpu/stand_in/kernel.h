// A kernel that ptx_to_c.py has turned into C, and what it sees of the card while it runs.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PTX_MOST_PARAMETERS = 64, PTX_SHARED_BYTES = 48 << 10, PTX_MOST_ITEMS = 1024 };

typedef struct {
  int64_t launches, groups, items;
  int64_t instructions; // as ptx_instructions.py weighs them
  int64_t global_bytes; // loaded and stored, whether or not a cache would serve them
} ptx_counts;

typedef struct {
  const char *name;
  void (*run)(void *const *parameters); // one item
  int shared_bytes;
  bool has_barrier;
  int parameter_bytes[PTX_MOST_PARAMETERS + 1]; // ends with 0
  ptx_counts counts;
} ptx_kernel;

typedef struct ptx_module {
  uint32_t fatbin_crc;
  ptx_kernel *kernels; // ends with {0}
  struct ptx_module *next;
} ptx_module;

// PTX's special registers.
typedef struct {
  uint32_t tid[3], ntid[3], ctaid[3], nctaid[3];
} ptx_place;

// One kernel runs at a time, on the thread that holds the driver's lock.
extern ptx_module *ptx_modules;
extern ptx_place ptx_item;
extern unsigned char ptx_shared[PTX_SHARED_BYTES];
extern uint64_t ptx_shared_used;
extern int64_t ptx_instructions, ptx_global_bytes;

// Runs every item, and adds what they did to the kernel's counts.
void ptx_run(ptx_kernel *kernel, const ptx_place *grid, void *const *parameters);

void ptx_barrier(int line);
_Noreturn void ptx_bad_access(const char *space, uint64_t address, int bytes);

// Addresses on the card have a bit that no pointer has, so each side faults on the other's.
static const uint64_t device_bit = UINT64_C(1) << 62;

static inline uint64_t device_address(const void *host) { return (uintptr_t)host ^ device_bit; }

static inline void *host_pointer(uint64_t address) {
  return (void *)(uintptr_t)(address ^ device_bit); // NOLINT(performance-no-int-to-ptr)
}
