#include "run/context.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/guest.h"
#include "core/text.h"
#include "mpi/launch.h"

enum { MOST_THREADS = 4096 };

const char *const airy_precision_names[] = {
    [AIRY_DOUBLE] = "double", [AIRY_SINGLE] = "single", NULL};

typedef struct {
  int allowed;  // to this rank
  int of_ranks; // allowed to any rank of the node
  double own;   // a core that several ranks may use is split between them
} core_counts;

// Collective.
static core_counts share_node(airy_ctx *ctx) {
  int allowed[AIRY_MOST_CORES], users[AIRY_MOST_CORES];
  airy_machine_cores(allowed);
  memcpy(users, allowed, sizeof users);
  airy_comm_sum_on_node(ctx->comm, users, AIRY_MOST_CORES);
  airy_comm_place_on_node(ctx->comm, &ctx->node_rank, &ctx->node_ranks);
  core_counts cores = {0};
  for (int core = 0; core < AIRY_MOST_CORES; core++) {
    cores.of_ranks += users[core] > 0;
    if (!allowed[core]) continue;
    cores.allowed++;
    cores.own += 1. / users[core];
  }
  cores.own = fmin(cores.own, airy_machine_core_quota() / ctx->node_ranks);
  ctx->memory_share_bytes =
      airy_min(airy_machine_memory_bytes() / ctx->node_ranks, airy_machine_address_bytes());
  return cores;
}

static void warn_of_idle_cores(const airy_ctx *ctx, int used) {
  if (ctx->comm == airy_comm_alone()) return;
  int unbound = (int)fmin(airy_launch_unbound_cores(), airy_machine_core_quota());
  if (2 * used <= unbound)
    airy_warn(&ctx->log, "mpirun has bound airy to %d of %d cores; add --bind-to none to use all",
              used, unbound);
}

static int check_settings(airy_ctx *ctx, airy_err *err) {
  int rc;
  const airy_settings *settings = &ctx->settings;
  NEED(settings->threads >= 1 && settings->threads <= MOST_THREADS, AIRY_EINPUT,
       "threads is %d, expected 1 to %d", settings->threads, MOST_THREADS);
  NEED(settings->memory_bytes >= 0, AIRY_EINPUT, "memory_bytes is negative");
  NEED((unsigned)settings->precision <= AIRY_SINGLE, AIRY_EINPUT, "unknown precision");
  rc = airy_machine_cpu_level(&ctx->cpu_level, err);
done:
  return rc;
}

int airy_ctx_init(airy_ctx *ctx, const airy_comm *comm, const airy_settings *settings,
                  airy_err *err) {
  *ctx = (airy_ctx){.comm = comm, .device.kind = "cpu", .settings = *settings};
  if (airy_comm_rank(comm) == 0)
    ctx->log = (airy_log){.warn = settings->warn, .user = settings->user};
  int rc = airy_comm_check_launch(comm, err), *threads = &ctx->settings.threads;
  TRY(airy_agree(comm, rc, err));
  core_counts cores = share_node(ctx);
  if (!*threads && getenv("OMP_NUM_THREADS")) *threads = omp_get_max_threads();
  if (!*threads) {
    *threads = (int)fmax(1, cores.own + 1e-6);
    warn_of_idle_cores(ctx, cores.of_ranks);
  }
  if (*threads > cores.allowed)
    airy_warn(&ctx->log, "%d threads share %s%s", *threads,
              airy_text_count(cores.allowed, "core").text,
              comm == airy_comm_alone() ? "" : "; try mpirun --bind-to none, or srun -c");
  rc = airy_agree(comm, check_settings(ctx, err), err);
done:
  return rc;
}

bool airy_ctx_stopping(const airy_ctx *ctx, double saving_s) {
  AIRY_IN_HOST_LOCALE;
  const airy_settings *settings = &ctx->settings;
  return (ctx->stop_at_s && airy_clock_s() + saving_s > ctx->stop_at_s) ||
         (settings->stop && settings->stop(settings->user));
}

void airy_ctx_progress(const airy_ctx *ctx, int64_t done, int64_t total) {
  AIRY_IN_HOST_LOCALE;
  if (ctx->settings.progress && airy_comm_rank(ctx->comm) == 0)
    ctx->settings.progress(ctx->settings.user, done, total);
}
