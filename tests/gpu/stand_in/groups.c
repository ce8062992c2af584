// Runs a kernel's groups and their items, each last first, as that is the order least likely to
// hide a missing barrier. The items of a kernel with barriers are fibres, which yield at each.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "card.h"

enum { STACK_BYTES = 64 << 10, ENDED = 0 };

ptx_place ptx_item;
_Alignas(16) unsigned char ptx_shared[PTX_SHARED_BYTES];
uint64_t ptx_shared_used;
int64_t ptx_instructions, ptx_global_bytes;

typedef struct {
  void *resume[5]; // for __builtin_longjmp, which unlike swapcontext makes no system call
  int barrier;     // the line at which it waits, or ENDED
  bool started;
} fibre;

static fibre scheduler, fibres[PTX_MOST_ITEMS], *running;
static const ptx_kernel *launched;
static void *const *launched_parameters;

void ptx_bad_access(const char *space, uint64_t address, int bytes) {
  misuse("%s, item %u of group %u: %d bytes at %#llx of %s memory are misaligned or outside it",
         launched->name, ptx_item.tid[0], ptx_item.ctaid[0], bytes, (unsigned long long)address,
         space);
}

// A function may not both set and take such a jump.
__attribute__((noinline)) static void jump_to(fibre *target) {
  __builtin_longjmp(target->resume, 1);
}

__attribute__((noinline)) static void switch_fibres(fibre *from, fibre *to) {
  if (!__builtin_setjmp(from->resume)) jump_to(to);
}

void ptx_barrier(int line) {
  running->barrier = line;
  switch_fibres(running, &scheduler);
}

static void run_items_forever(void) {
  while (true) {
    launched->run(launched_parameters);
    ptx_barrier(ENDED);
  }
}

__attribute__((noinline)) static void start_running(void) {
  static ucontext_t context;
  running->started = true;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
  REQUIRE(context.uc_stack.ss_sp);
  makecontext(&context, run_items_forever, 0);
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
}

// Moves to the place before this one. From the first it wraps to the last.
static void step_back(uint32_t place[3], const uint32_t size[3]) {
  for (int axis = 0; axis < 3; axis++) {
    bool wraps = place[axis] == 0;
    place[axis] = (wraps ? size[axis] : place[axis]) - 1;
    if (!wraps) return;
  }
}

// Takes each item that has not ended to its next barrier. Returns that barrier, or ENDED.
static int run_to_barrier(int items, bool from_start) {
  int barrier = ENDED;
  for (int item = 0; item < items; item++) {
    step_back(ptx_item.tid, ptx_item.ntid);
    running = &fibres[item];
    if (!from_start && running->barrier == ENDED) continue;
    if (running->started)
      switch_fibres(&scheduler, running);
    else
      start_running();
    if (running->barrier == ENDED) continue;
    if (barrier != ENDED && barrier != running->barrier)
      misuse("%s: the items of a group wait at different barriers", launched->name);
    barrier = running->barrier;
  }
  return barrier;
}

static void run_group(int items) {
  memset(ptx_shared, 0xff, ptx_shared_used);
  if (launched->has_barrier) {
    int barrier = run_to_barrier(items, true);
    while (barrier != ENDED) barrier = run_to_barrier(items, false);
    return;
  }
  for (int item = 0; item < items; item++) {
    step_back(ptx_item.tid, ptx_item.ntid);
    launched->run(launched_parameters);
  }
}

void ptx_run(ptx_kernel *kernel, const ptx_place *grid, void *const *parameters) {
  launched = kernel;
  launched_parameters = parameters;
  ptx_item = *grid;
  ptx_shared_used = kernel->shared_bytes;
  ptx_instructions = 0;
  ptx_global_bytes = 0;
  int64_t groups = (int64_t)grid->nctaid[0] * grid->nctaid[1] * grid->nctaid[2];
  for (int64_t group = 0; group < groups; group++) {
    step_back(ptx_item.ctaid, ptx_item.nctaid);
    run_group((int)(grid->ntid[0] * grid->ntid[1] * grid->ntid[2]));
  }
  kernel->counts.instructions += ptx_instructions;
  kernel->counts.global_bytes += ptx_global_bytes;
}
