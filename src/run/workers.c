#include "run/workers.h"

#include <pthread.h>
#include <time.h>

#include "core/base.h"
#include "core/guest.h"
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

struct airy_crew {
  airy_pool pool;
  const airy_work *work;
  const void *job;
  const airy_plan *plan;
  airy_gpu *gpu;
  airy_crew_size size;
  airy_worker *workers;
  input *inputs; // the main thread's alone
  atomic_bool dismissed;

  pthread_mutex_t lock; // guards the rest
  pthread_cond_t for_workers, for_main;
  task *tasks; // as many as results
  result *results;
  int running, rc;
  bool news;
  airy_err err;
};

static airy_crew_size size_for(const airy_plan *plan, int workers, int spares) {
  int64_t all_inputs = airy_div_up(plan->units, plan->units_per_input);
  airy_crew_size size = {workers, workers + (plan->pieces > 1) + spares,
                         (int)airy_min(all_inputs, airy_div_up(workers, plan->pieces) + spares)};
  size.bytes = plan->loader_bytes + airy_times(size.workers, plan->worker_bytes) +
               airy_times(size.results, plan->result_bytes) +
               airy_times(size.inputs, plan->input_bytes);
  size.device_bytes = plan->device_bytes + airy_times(size.workers, plan->device_worker_bytes);
  return size;
}

// What --memory caps: a GPU's working arrays too, but not what stays on it.
static int64_t capped_bytes(const airy_ctx *ctx, const airy_plan *plan, airy_crew_size size) {
  return size.bytes + (ctx->settings.memory_bytes ? size.device_bytes - plan->device_bytes : 0);
}

int64_t airy_crew_budget(const airy_ctx *ctx) {
  int64_t cap = ctx->settings.memory_bytes;
  return cap ? cap : ctx->memory_share_bytes * 9 / 10 - airy_machine_held_memory_bytes();
}

int airy_crew_fit(const airy_ctx *ctx, const airy_plan *plan, airy_crew_size *size, airy_err *err) {
  int rc;
  const airy_device *device = &ctx->device;
  int64_t cap = ctx->settings.memory_bytes, least = capped_bytes(ctx, plan, size_for(plan, 1, 0));
  int64_t budget = airy_crew_budget(ctx);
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

int airy_crew_create(const airy_work *work, const void *job, const airy_plan *plan, airy_gpu *gpu,
                     airy_crew_size size, airy_crew **out, airy_err *err) {
  int rc;
  airy_pool pool = {0};
  airy_crew *crew;
  *out = NULL;
  ALLOC(&pool, crew, 1);
  *crew =
      (airy_crew){.pool = pool, .work = work, .job = job, .plan = plan, .gpu = gpu, .size = size};
  pthread_mutex_init(&crew->lock, NULL);
  pthread_cond_init(&crew->for_workers, NULL);
  pthread_cond_init(&crew->for_main, NULL);
  *out = crew;
  ALLOC(&crew->pool, crew->workers, size.workers);
  ALLOC(&crew->pool, crew->inputs, size.inputs);
  ALLOC(&crew->pool, crew->tasks, size.results);
  ALLOC(&crew->pool, crew->results, size.results);
  for (int i = 0; i < size.workers; i++) crew->workers[i].abandon = &crew->dismissed;
  for (int i = 0; i < size.inputs; i++) {
    crew->inputs[i] = (input){airy_pool_alloc(&crew->pool, plan->input_bytes, 1), -1, 0};
    HAVE_MEMORY(crew->inputs[i].data);
  }
  for (int i = 0; i < size.results; i++) {
    crew->results[i].data = airy_pool_alloc_pages(&crew->pool, plan->result_bytes);
    HAVE_MEMORY(crew->results[i].data);
  }
done:
  return rc;
}

void airy_crew_free(airy_crew *crew) {
  if (!crew) return;
  for (int i = 0; crew->workers && i < crew->size.workers; i++)
    airy_worker_clear(&crew->workers[i]);
  pthread_mutex_destroy(&crew->lock);
  pthread_cond_destroy(&crew->for_workers);
  pthread_cond_destroy(&crew->for_main);
  airy_pool pool = crew->pool;
  airy_pool_free(&pool);
}

void airy_crew_add_stages(const airy_crew *crew, airy_stages *stages) {
  for (int i = 0; i < crew->size.workers; i++) airy_stages_add(stages, &crew->workers[i].stages);
}

// The next piece of the lowest unit, with a buffer, or NULL. As pieces start in order, the one
// that a sum waits for always has its buffer already.
static result *start_piece(airy_crew *crew) {
  task *next = NULL;
  result *buffer = NULL;
  for (int i = crew->size.results - 1; i >= 0; i--) {
    task *t = &crew->tasks[i];
    if (t->used && t->started < crew->plan->pieces && (!next || t->unit < next->unit)) next = t;
    if (!crew->results[i].owner) buffer = &crew->results[i];
  }
  if (!next || !buffer) return NULL;
  *buffer = (result){buffer->data, next, next->started++, false};
  return buffer;
}

static result *next_to_fold(airy_crew *crew, const task *t) {
  for (result *r = crew->results; r < crew->results + crew->size.results; r++)
    if (r->owner == t && r->computed && r->piece == t->folded) return r;
  return NULL;
}

// A piece that ends early stays in its buffer, for the thread that folds the one before it.
static void fold_in_order(airy_crew *crew, task *t) {
  for (result *next; !t->folding && (next = next_to_fold(crew, t)); t->folded++) {
    if (!t->folded) {
      t->sum = next;
      continue;
    }
    t->folding = true;
    pthread_mutex_unlock(&crew->lock);
    crew->work->fold(crew->job, t->unit, t->sum->data, next->data);
    pthread_mutex_lock(&crew->lock);
    t->folding = false;
    next->owner = NULL;
    pthread_cond_broadcast(&crew->for_workers);
  }
}

static int run_piece(const airy_crew *crew, airy_worker *worker, const result *buffer,
                     airy_err *err) {
  int rc;
  const task *t = buffer->owner;
  if (crew->gpu && !worker->stream) TRY(airy_stream_create(crew->gpu, &worker->stream, err));
  if (!worker->scratch) TRY(crew->work->equip(crew->job, worker, err));
  TRY(airy_worker_begin(worker, err));
  TRY(crew->work->run(crew->job, worker, t->unit, buffer->piece, t->input->data, buffer->data,
                      err));
  return airy_worker_end(worker, err);
done:
  airy_worker_end(worker, &(airy_err){""}); // queued copies may still be using the buffers
  return rc;
}

// Enters and leaves with the lock held.
static void compute_piece(airy_crew *crew, airy_worker *worker, result *buffer) {
  task *t = buffer->owner;
  airy_err err;
  crew->running++;
  pthread_mutex_unlock(&crew->lock);
  int rc = run_piece(crew, worker, buffer, &err);
  pthread_mutex_lock(&crew->lock);
  if (rc && !crew->rc) {
    crew->rc = rc;
    crew->err = err;
  }
  if (rc) crew->dismissed = true;
  buffer->computed = !crew->dismissed;
  fold_in_order(crew, t);
  crew->running--;
  crew->news = true;
  pthread_cond_signal(&crew->for_main);
}

void airy_crew_work(airy_crew *crew, int index) {
  AIRY_IN_C_LOCALE;
  pthread_mutex_lock(&crew->lock);
  while (!crew->dismissed) {
    result *buffer = start_piece(crew);
    if (buffer)
      compute_piece(crew, &crew->workers[index], buffer);
    else
      pthread_cond_wait(&crew->for_workers, &crew->lock);
  }
  pthread_mutex_unlock(&crew->lock);
}

void airy_crew_help(airy_crew *crew, void (*look_up)(void *self), void *self) {
  crew->workers->look_up = look_up;
  crew->workers->self = self;
  pthread_mutex_lock(&crew->lock);
  result *buffer = crew->dismissed ? NULL : start_piece(crew);
  if (buffer) compute_piece(crew, crew->workers, buffer);
  pthread_mutex_unlock(&crew->lock);
}

static void unlock_and_wake_workers(airy_crew *crew) {
  pthread_cond_broadcast(&crew->for_workers);
  pthread_mutex_unlock(&crew->lock);
}

void airy_crew_dismiss(airy_crew *crew) {
  pthread_mutex_lock(&crew->lock);
  crew->dismissed = true;
  unlock_and_wake_workers(crew);
}

void airy_crew_wants(airy_crew *crew, int64_t *needed, int64_t *spare) {
  pthread_mutex_lock(&crew->lock);
  int64_t pieces = crew->plan->pieces, idle = crew->size.workers - crew->running, room = 0;
  for (const task *t = crew->tasks; t < crew->tasks + crew->size.results; t++) {
    if (t->used) idle -= pieces - t->started;
    room += !t->used;
  }
  *needed = airy_clamp(airy_div_up(idle, pieces), 0, room);
  *spare = airy_clamp(airy_div_up(idle + crew->size.workers, pieces), 0, room) - *needed;
  pthread_mutex_unlock(&crew->lock);
}

// The buffer that holds this input, else one that nobody uses, else NULL.
static input *input_for(airy_crew *crew, int64_t index) {
  input *unused = NULL;
  for (input *in = crew->inputs; in < crew->inputs + crew->size.inputs; in++) {
    if (in->index == index) return in;
    if (!in->users && !unused) unused = in;
  }
  return unused;
}

int airy_crew_add(airy_crew *crew, int64_t unit, airy_stages *stages, bool *added, airy_err *err) {
  int rc = AIRY_OK;
  int64_t index = crew->plan->input_bytes ? unit / crew->plan->units_per_input : -1;
  input *in = input_for(crew, index);
  task *t = crew->tasks, *end = t + crew->size.results;
  while (t < end && t->used) t++; // only this thread changes `used`
  *added = in && t < end;
  if (!*added) goto done;
  if (in->index != index) {
    double clock_s = airy_clock_s();
    in->index = index;
    TRY(crew->work->load(crew->job, index, in->data, err));
    airy_stage_lap(stages, AIRY_STAGE_READ, &clock_s);
  }
  in->users++;
  pthread_mutex_lock(&crew->lock);
  *t = (task){.used = true, .unit = unit, .input = in};
  unlock_and_wake_workers(crew);
done:
  return rc;
}

// The lowest, so that the file fills in order.
static task *finished_task(airy_crew *crew) {
  task *found = NULL;
  for (task *t = crew->tasks; t < crew->tasks + crew->size.results; t++)
    if (t->used && t->folded == crew->plan->pieces && (!found || t->unit < found->unit)) found = t;
  return found;
}

void *airy_crew_finished(airy_crew *crew, int64_t *unit) {
  pthread_mutex_lock(&crew->lock);
  const task *t = finished_task(crew);
  pthread_mutex_unlock(&crew->lock);
  if (t) *unit = t->unit;
  return t ? t->sum->data : NULL;
}

void airy_crew_release(airy_crew *crew, int64_t unit) {
  pthread_mutex_lock(&crew->lock);
  task *t = crew->tasks;
  while (!t->used || t->unit != unit) t++;
  t->used = false;
  t->sum->owner = NULL;
  t->input->users--;
  unlock_and_wake_workers(crew);
}

bool airy_crew_idle(airy_crew *crew) {
  pthread_mutex_lock(&crew->lock);
  bool idle = !crew->running && !finished_task(crew);
  for (int i = 0; i < crew->size.results; i++) idle &= crew->dismissed || !crew->tasks[i].used;
  pthread_mutex_unlock(&crew->lock);
  return idle;
}

int airy_crew_failure(airy_crew *crew, airy_err *err) {
  pthread_mutex_lock(&crew->lock);
  int rc = crew->rc;
  if (rc) *err = crew->err;
  pthread_mutex_unlock(&crew->lock);
  return rc;
}

void airy_crew_wait(airy_crew *crew, double seconds) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += (long)(seconds * 1e9);
  until.tv_sec += until.tv_nsec / 1000000000;
  until.tv_nsec %= 1000000000;
  pthread_mutex_lock(&crew->lock);
  if (!crew->news) pthread_cond_timedwait(&crew->for_main, &crew->lock, &until);
  crew->news = false;
  pthread_mutex_unlock(&crew->lock);
}
