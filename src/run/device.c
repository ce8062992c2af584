#include "run/device.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/base.h"
#include "io/text/yaml_value.h"
#include "run/card_model.h"

enum { AUTO = AIRY_BACK_ENDS, CPU, ANY = -1 };
static const char *const kinds[] = {
    [AIRY_CUDA] = "cuda", [AIRY_OPENCL] = "opencl", [AUTO] = "auto", [CPU] = "cpu", NULL};

static const double card_start_s = 1;               // of the driver and its libraries
static const double h100_double_flops_per_s = 5e13; // in a large product

void airy_device_close(airy_ctx *ctx) {
  airy_gpu_close(ctx->device.gpu);
  ctx->device = (airy_device){.kind = "cpu"};
}

// Of the GPUs, or else of the other devices, that have doubles.
static int list_usable(const airy_gpu_info *infos, int count, int *usable) {
  int found = 0;
  for (int i = 0; i < count; i++)
    if (infos[i].has_doubles && (!found || infos[i].is_gpu == infos[usable[0]].is_gpu))
      usable[found++] = i;
  return found;
}

static int open_own(airy_ctx *ctx, airy_back_end back_end, int index, bool by_auto, airy_err *err) {
  int rc, count, usable[AIRY_MOST_GPUS] = {0};
  airy_gpu_info infos[AIRY_MOST_GPUS];
  airy_device *device = &ctx->device;
  TRY(airy_gpu_list(back_end, infos, &count, err));
  int choices = index == ANY ? (int)airy_max(list_usable(infos, count, usable), 1) : 1;
  if (index == ANY) index = usable[ctx->node_rank % choices];
  NEED(index < count, AIRY_EINPUT, "its devices are numbered 0 to %d; see airy devices", count - 1);
  NEED(infos[index].has_doubles, AIRY_EINPUT, "%s lacks double precision", infos[index].name);
  NEED(infos[index].is_gpu || !by_auto, AIRY_EINPUT, "it has no GPU");
  TRY(airy_gpu_open(back_end, index, &device->gpu, err));
  TRY(airy_gpu_free_bytes(device->gpu, &device->budget_bytes, err));
  device->kind = airy_back_end_names[back_end];
  device->info = infos[index];
  airy_text_repair(device->info.name);
done:
  return rc;
}

// Collective. Ranks may each see only their own card, so they compare identities.
static int count_sharers(const airy_ctx *ctx) {
  int identities[AIRY_MOST_CORES] = {0}, sharers = 0;
  if (ctx->node_ranks > AIRY_MOST_CORES) return ctx->node_ranks;
  identities[ctx->node_rank] = ctx->device.info.identity;
  airy_comm_sum_on_node(ctx->comm, identities, ctx->node_ranks);
  for (int rank = 0; rank < ctx->node_ranks; rank++)
    sharers += identities[rank] == ctx->device.info.identity;
  return (int)airy_max(sharers, 1);
}

static int open_all(airy_ctx *ctx, airy_back_end back_end, int index, bool by_auto, airy_err *err) {
  int rc;
  TRY(airy_agree(ctx->comm, open_own(ctx, back_end, index, by_auto, err), err));
  // The libraries take some, and one plan must suit the tightest rank.
  int64_t sharers = count_sharers(ctx), negated = -ctx->device.budget_bytes / 10 * 9 / sharers;
  airy_comm_max(ctx->comm, &negated);
  airy_comm_max(ctx->comm, &sharers);
  ctx->device.budget_bytes = -negated;
  ctx->device.sharers = (int)sharers;
done:
  if (rc) airy_device_close(ctx);
  return rc;
}

int airy_device_open(airy_ctx *ctx, const char *name, airy_err *err) {
  int rc;
  char word[16];
  const char *colon = strchr(name, ':');
  double index = ANY;
  snprintf(word, sizeof word, "%.*s", (int)strcspn(name, ":"), name);
  int kind = airy_words_find(kinds, word);
  bool is_gpu = kind != AUTO && kind != CPU;
  NEED(kind >= 0 && (!colon || (is_gpu && airy_text_number(colon + 1, &index) &&
                                airy_is_whole(index) && index >= 0 && index < INT32_MAX)),
       AIRY_EINPUT, "the device is '%s', expected auto, cpu, cuda[:N] or opencl[:N]", name);
  ctx->device.may_move = kind == AUTO;
  if (!is_gpu) goto done;
  if (open_all(ctx, (airy_back_end)kind, (int)index, false, err))
    rc = airy_err_prefix(AIRY_EINPUT, err, "the device %s is unavailable", name);
done:
  return rc;
}

int airy_ctx_open_alone(airy_ctx *ctx, const airy_settings *settings, airy_err *err) {
  int rc = airy_ctx_init(ctx, airy_comm_alone(), settings ? settings : &(airy_settings){0}, err);
  return rc || !ctx->settings.device ? rc : airy_device_open(ctx, ctx->settings.device, err);
}

bool airy_device_gains(const airy_ctx *ctx, double core_seconds, double gpu_seconds) {
  double cards = airy_comm_size(ctx->comm);
  bool gains = fmax(ctx->device.slowness, 1) * gpu_seconds / cards + card_start_s <
               core_seconds / (AIRY_CORES_PER_CARD * cards);
  airy_comm_broadcast(ctx->comm, &gains, sizeof gains);
  return gains;
}

// Collective. Opens a card for each rank, sees that it works, and times it.
static int audition(airy_ctx *ctx, airy_back_end back_end, airy_err *err) {
  int rc;
  double flops_per_s = 0;
  TRY(open_all(ctx, back_end, ANY, true, err));
  NEED(ctx->device.sharers == 1, AIRY_EINPUT, "ranks would share a card");
  rc = airy_gpu_prove(ctx->device.gpu, err);
  if (!rc) rc = airy_gpu_time_doubles(ctx->device.gpu, &flops_per_s, err);
  TRY(airy_agree(ctx->comm, rc, err));
  int64_t negated = -(int64_t)fmin(flops_per_s, h100_double_flops_per_s);
  airy_comm_max(ctx->comm, &negated);
  ctx->device.slowness = h100_double_flops_per_s / (double)-negated;
done:
  return rc;
}

bool airy_device_consider(airy_ctx *ctx, double core_seconds, double gpu_seconds) {
  if (!ctx->device.may_move || !airy_device_gains(ctx, core_seconds, gpu_seconds)) return false;
  for (int back_end = 0; back_end < AIRY_BACK_ENDS; back_end++) {
    airy_err reason;
    int rc = audition(ctx, (airy_back_end)back_end, &reason);
    bool was_open = ctx->device.gpu;
    ctx->device.may_move = false;
    if (!rc && airy_device_gains(ctx, core_seconds, gpu_seconds)) return true;
    airy_device_close(ctx);
    if (rc == AIRY_ERUN)
      airy_warn(&ctx->log, "not using %s: %s", airy_back_end_names[back_end], reason.text);
    else if (was_open)
      break; // the next back end would offer the same cards
  }
  return false;
}

int airy_device_from_tuning(const char *path, const char *wanted, airy_precision precision,
                            const char **name, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  const airy_yaml *runs, *benchmark, *its_precision, *device, *seconds;
  double least_s = INFINITY;
  TRY(airy_yaml_read(path, &pool, &runs, err));
  EXPECT(runs->kind == AIRY_YAML_LIST, runs, "the list that airy bench writes");
  for (int64_t i = 0; i < runs->count; i++) {
    int kind = CPU;
    double run_s = 0;
    TRY(airy_yaml_need(runs->items[i], "benchmark", &benchmark, err));
    TRY(airy_yaml_need(runs->items[i], "precision", &its_precision, err));
    TRY(airy_yaml_need(runs->items[i], "device", &device, err));
    TRY(airy_yaml_need(runs->items[i], "seconds", &seconds, err));
    TRY(airy_yaml_choice(device, kinds, &kind, err));
    TRY(airy_yaml_positive(seconds, &run_s, err));
    bool applies = !strcmp(benchmark->text, wanted) &&
                   !strcmp(its_precision->text, airy_precision_names[precision]);
    if (applies && run_s < least_s) {
      least_s = run_s;
      *name = kinds[kind];
    }
  }
  NEED(isfinite(least_s), AIRY_EINPUT,
       "%s has no times of %s in %s precision; write them with airy bench", path, wanted,
       airy_precision_names[precision]);
done:
  airy_pool_free(&pool);
  return rc;
}
