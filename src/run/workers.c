#include "run/workers.h"

#include <pthread.h>
#include <time.h>

#include "core/base.h"
#include "core/guest.h"
#include "core/lock.h"
#include "core/text.h"

typedef struct {
  void *data;
  int64_t index, users;
} input;

typedef struct task task;

typedef struct {
  void *data;
  task *owner; // NULL when free
  int64_t piece;
  bool computed;
} result;

// A unit under way. Its first piece's result becomes the sum.
struct task {
  bool used, folding;
  int64_t unit, started, folded;
  input *input;
  result *sum;
};

struct airy_workers {
  airy_pool pool;
  const airy_work *work;
  const void *job;
  const airy_plan *plan;
  airy_gpu *gpu;
  airy_workers_size size;
  airy_worker *each;
  input *inputs; // the main thread's alone
  atomic_bool dismissed;

  pthread_mutex_t lock; // guards the tasks, the results and all that follows them
  pthread_cond_t for_workers, for_main;
  task *tasks; // as many as results
  result *results;
  airy_stream *pinner; // owns the results if they are pinned
  int running, rc;
  bool news;
  airy_err err;
};

static airy_workers_size size_for(const airy_plan *plan, int workers, int spares) {
  int64_t all_inputs = airy_div_up(plan->units, plan->units_per_input);
  airy_workers_size size = {
      .workers = workers,
      .results = workers + (plan->pieces > 1) + spares,
      .inputs = (int)airy_min(all_inputs, airy_div_up(workers, plan->pieces) + spares)};
  size.bytes = plan->loader_bytes + airy_times(size.workers, plan->worker_bytes) +
               airy_times(size.results, plan->result_bytes) +
               airy_times(size.inputs, plan->input_bytes);
  size.device_bytes = plan->device_bytes + airy_times(size.workers, plan->device_worker_bytes);
  return size;
}

// What --memory caps: a GPU's working arrays too, but not what stays on it.
static int64_t capped_bytes(const airy_ctx *ctx, const airy_plan *plan, airy_workers_size size) {
  return size.bytes + (ctx->settings.memory_bytes ? size.device_bytes - plan->device_bytes : 0);
}

int64_t airy_workers_budget(const airy_ctx *ctx) {
  int64_t cap = ctx->settings.memory_bytes;
  return cap ? cap : ctx->memory_share_bytes * 9 / 10 - airy_machine_held_memory_bytes();
}

int airy_workers_fit(const airy_ctx *ctx, const airy_plan *plan, airy_workers_size *size,
                     airy_err *err) {
  int rc;
  const airy_device *device = &ctx->device;
  int64_t cap = ctx->settings.memory_bytes, least = capped_bytes(ctx, plan, size_for(plan, 1, 0));
  int64_t budget = airy_workers_budget(ctx);
  NEED(least <= budget, AIRY_EINPUT, "one unit of this job needs %s of memory, but %s %s",
       airy_text_bytes(least + least / 100).text, cap ? "--memory is" : "a rank's share leaves",
       airy_text_bytes(airy_max(budget, 0)).text);
  least = size_for(plan, 1, 0).device_bytes;
  NEED(least <= device->budget_bytes, AIRY_EINPUT,
       "this job needs %s of memory on %s, where a rank has %s free; try --device cpu",
       airy_text_bytes(least).text, device->info.name, airy_text_bytes(device->budget_bytes).text);
  int64_t buffer_limit = airy_gpu_buffer_limit(device->gpu);
  NEED(plan->device_buffer_bytes <= buffer_limit, AIRY_EINPUT,
       "this job needs %s in one buffer, and %s allows %s; try --device cpu",
       airy_text_bytes(plan->device_buffer_bytes).text, device->info.name,
       airy_text_bytes(buffer_limit).text);
  // On a GPU, one stream's copies and waits overlap with the other's kernels.
  int workers = (int)airy_min(device->gpu ? 2 - device->info.is_serial : ctx->settings.threads,
                              airy_times(plan->units, plan->pieces));
  if (plan->most_workers) workers = (int)airy_min(workers, plan->most_workers);
  while (capped_bytes(ctx, plan, size_for(plan, workers, 0)) > budget ||
         size_for(plan, workers, 0).device_bytes > device->budget_bytes)
    workers--;
  int spares = workers + 1; // so that workers go on while results are written
  while (capped_bytes(ctx, plan, size_for(plan, workers, spares)) > budget) spares--;
  *size = size_for(plan, workers, spares);
done:
  return rc;
}

// Pinning memory costs about as much as a few copies of it.
static bool pins_results(const airy_workers *workers) {
  const airy_plan *plan = workers->plan;
  return workers->gpu && plan->pins_results && plan->units >= INT64_C(4) * workers->size.results &&
         plan->result_bytes <= airy_gpu_buffer_limit(workers->gpu);
}

int airy_workers_create(const airy_work *work, const void *job, const airy_plan *plan,
                        airy_gpu *gpu, airy_workers_size size, airy_workers **out, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_workers *workers;
  *out = NULL;
  ALLOC(&pool, workers, 1);
  *workers = (airy_workers){
      .pool = pool, .work = work, .job = job, .plan = plan, .gpu = gpu, .size = size};
  pthread_mutex_init(&workers->lock, NULL);
  pthread_cond_init(&workers->for_workers, NULL);
  pthread_cond_init(&workers->for_main, NULL);
  *out = workers;
  ALLOC(&workers->pool, workers->each, size.workers);
  ALLOC(&workers->pool, workers->inputs, size.inputs);
  ALLOC(&workers->pool, workers->tasks, size.results);
  ALLOC(&workers->pool, workers->results, size.results);
  for (int i = 0; i < size.workers; i++) workers->each[i].abandon = &workers->dismissed;
  for (int i = 0; i < size.inputs; i++) {
    workers->inputs[i] =
        (input){.data = airy_pool_alloc(&workers->pool, plan->input_bytes, 1), .index = -1};
    HAVE_MEMORY(workers->inputs[i].data);
  }
  if (pins_results(workers)) TRY(airy_stream_create(gpu, &workers->pinner, err));
  for (int i = 0; i < size.workers; i++) workers->each[i].pinned_results = workers->pinner;
  for (int i = 0; i < size.results; i++) {
    void **data = &workers->results[i].data;
    if (workers->pinner)
      TRY(airy_gpu_pin(workers->pinner, plan->result_bytes, data, err));
    else
      *data = airy_pool_alloc_pages(&workers->pool, plan->result_bytes);
    HAVE_MEMORY(*data);
  }
done:
  return rc;
}

void airy_workers_free(airy_workers *workers) {
  if (!workers) return;
  if (workers->each)
    for (int i = 0; i < workers->size.workers; i++) airy_worker_clear(&workers->each[i]);
  airy_stream_free(workers->pinner);
  pthread_mutex_destroy(&workers->lock);
  pthread_cond_destroy(&workers->for_workers);
  pthread_cond_destroy(&workers->for_main);
  airy_pool pool = workers->pool;
  airy_pool_free(&pool);
}

void airy_workers_add_stages(const airy_workers *workers, airy_stages *stages) {
  for (int i = 0; i < workers->size.workers; i++) airy_stages_add(stages, &workers->each[i].stages);
}

// The next piece of the lowest unit, with a buffer, or NULL. As pieces start in order, the one
// that a sum waits for always has its buffer already.
static result *start_piece(airy_workers *workers) {
  task *next = NULL;
  result *buffer = NULL;
  for (int i = workers->size.results - 1; i >= 0; i--) {
    task *t = &workers->tasks[i];
    if (t->used && t->started < workers->plan->pieces && (!next || t->unit < next->unit)) next = t;
    if (!workers->results[i].owner) buffer = &workers->results[i];
  }
  if (!next || !buffer) return NULL;
  *buffer = (result){.data = buffer->data, .owner = next, .piece = next->started++};
  return buffer;
}

static result *next_to_fold(airy_workers *workers, const task *t) {
  for (result *r = workers->results; r < workers->results + workers->size.results; r++)
    if (r->owner == t && r->computed && r->piece == t->folded) return r;
  return NULL;
}

// A piece that ends early stays in its buffer, for the thread that folds the one before it.
static void fold_in_order(airy_workers *workers, task *t) {
  for (result *next; !t->folding && (next = next_to_fold(workers, t)); t->folded++) {
    if (!t->folded) {
      t->sum = next;
      continue;
    }
    t->folding = true;
    pthread_mutex_unlock(&workers->lock);
    workers->work->fold(workers->job, t->unit, t->sum->data, next->data);
    pthread_mutex_lock(&workers->lock);
    t->folding = false;
    next->owner = NULL;
    pthread_cond_broadcast(&workers->for_workers);
  }
}

static int run_piece(const airy_workers *workers, airy_worker *worker, const result *buffer,
                     airy_err *err) {
  int rc;
  const task *t = buffer->owner;
  TRY(airy_worker_ready(worker, workers->gpu, workers->work->equip, workers->job, err));
  TRY(workers->work->run(workers->job, worker, t->unit, buffer->piece, t->input->data, buffer->data,
                         err));
  return airy_worker_end(worker, err);
done:
  airy_worker_end(worker, &(airy_err){""}); // queued copies may still be using the buffers
  return rc;
}

// Enters and leaves with the lock held.
static void compute_piece(airy_workers *workers, airy_worker *worker, result *buffer) {
  task *t = buffer->owner;
  airy_err err;
  workers->running++;
  pthread_mutex_unlock(&workers->lock);
  int rc = run_piece(workers, worker, buffer, &err);
  pthread_mutex_lock(&workers->lock);
  if (rc && !workers->rc) {
    workers->rc = rc;
    workers->err = err;
  }
  if (rc) workers->dismissed = true;
  buffer->computed = !workers->dismissed;
  fold_in_order(workers, t);
  workers->running--;
  workers->news = true;
  pthread_cond_signal(&workers->for_main);
}

void airy_workers_work(airy_workers *workers, int index) {
  AIRY_IN_C_LOCALE;
  pthread_mutex_lock(&workers->lock);
  while (!workers->dismissed) {
    result *buffer = start_piece(workers);
    if (buffer)
      compute_piece(workers, &workers->each[index], buffer);
    else
      pthread_cond_wait(&workers->for_workers, &workers->lock);
  }
  pthread_mutex_unlock(&workers->lock);
}

void airy_workers_help(airy_workers *workers, void (*look_for_stop)(void *self), void *self) {
  workers->each->look_for_stop = look_for_stop;
  workers->each->self = self;
  pthread_mutex_lock(&workers->lock);
  result *buffer = workers->dismissed ? NULL : start_piece(workers);
  if (buffer) compute_piece(workers, workers->each, buffer);
  pthread_mutex_unlock(&workers->lock);
}

static void unlock_and_wake_workers(airy_workers *workers) {
  pthread_cond_broadcast(&workers->for_workers);
  pthread_mutex_unlock(&workers->lock);
}

void airy_workers_dismiss(airy_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  workers->dismissed = true;
  unlock_and_wake_workers(workers);
}

void airy_workers_wants(airy_workers *workers, int64_t *needed, int64_t *spare) {
  pthread_mutex_lock(&workers->lock);
  int64_t pieces = workers->plan->pieces, idle = workers->size.workers - workers->running, room = 0;
  for (const task *t = workers->tasks; t < workers->tasks + workers->size.results; t++) {
    if (t->used) idle -= pieces - t->started;
    room += !t->used;
  }
  *needed = airy_clamp(airy_div_up(idle, pieces), 0, room);
  *spare = airy_clamp(airy_div_up(idle + workers->size.workers, pieces), 0, room) - *needed;
  pthread_mutex_unlock(&workers->lock);
}

// The buffer that holds this input, else one that nobody uses, else NULL.
static input *input_for(airy_workers *workers, int64_t index) {
  input *unused = NULL;
  for (input *in = workers->inputs; in < workers->inputs + workers->size.inputs; in++) {
    if (in->index == index) return in;
    if (!in->users && !unused) unused = in;
  }
  return unused;
}

int airy_workers_add(airy_workers *workers, int64_t unit, airy_stages *stages, bool *added,
                     airy_err *err) {
  int rc = AIRY_OK;
  int64_t index = workers->plan->input_bytes ? unit / workers->plan->units_per_input : -1;
  input *in = input_for(workers, index);
  task *t = workers->tasks, *end = t + workers->size.results;
  while (t < end && t->used) t++; // only this thread changes `used`
  *added = in && t < end;
  if (!*added) goto done;
  if (in->index != index) {
    double clock_s = airy_clock_s();
    in->index = index;
    airy_lock(AIRY_LOCK_HDF5);
    rc = workers->work->load(workers->job, index, in->data, err);
    airy_unlock(AIRY_LOCK_HDF5);
    TRY(rc);
    airy_stage_lap(stages, AIRY_STAGE_READ, &clock_s);
  }
  in->users++;
  pthread_mutex_lock(&workers->lock);
  *t = (task){.used = true, .unit = unit, .input = in};
  unlock_and_wake_workers(workers);
done:
  return rc;
}

// The lowest, so that the file fills in order.
static task *finished_task(airy_workers *workers) {
  task *found = NULL;
  for (task *t = workers->tasks; t < workers->tasks + workers->size.results; t++)
    if (t->used && t->folded == workers->plan->pieces && (!found || t->unit < found->unit))
      found = t;
  return found;
}

void *airy_workers_finished(airy_workers *workers, int64_t *unit) {
  pthread_mutex_lock(&workers->lock);
  const task *t = finished_task(workers);
  pthread_mutex_unlock(&workers->lock);
  if (t) *unit = t->unit;
  return t ? t->sum->data : NULL;
}

void airy_workers_release(airy_workers *workers, int64_t unit) {
  pthread_mutex_lock(&workers->lock);
  task *t = workers->tasks;
  while (!t->used || t->unit != unit) t++;
  t->used = false;
  t->sum->owner = NULL;
  t->input->users--;
  unlock_and_wake_workers(workers);
}

bool airy_workers_idle(airy_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  bool idle = !workers->running && !finished_task(workers);
  for (int i = 0; i < workers->size.results; i++)
    idle &= workers->dismissed || !workers->tasks[i].used;
  pthread_mutex_unlock(&workers->lock);
  return idle;
}

int airy_workers_failure(airy_workers *workers, airy_err *err) {
  pthread_mutex_lock(&workers->lock);
  int rc = workers->rc;
  if (rc) *err = workers->err;
  pthread_mutex_unlock(&workers->lock);
  return rc;
}

void airy_workers_wait(airy_workers *workers, double seconds) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += (long)(seconds * 1e9);
  until.tv_sec += until.tv_nsec / 1000000000;
  until.tv_nsec %= 1000000000;
  pthread_mutex_lock(&workers->lock);
  if (!workers->news) pthread_cond_timedwait(&workers->for_main, &workers->lock, &until);
  workers->news = false;
  pthread_mutex_unlock(&workers->lock);
}
