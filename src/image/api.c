// The chains of airy.h.
#include <stdlib.h>
#include <string.h>

#include "core/guest.h"
#include "image/job.h"
#include "run/device.h"
#include "run/driver.h"

struct airy_chain {
  airy_image_job job;
  airy_ctx ctx;
  airy_plan plan;
  airy_image_kept_rows *objects; // [table][volume]
};

static int keep(void *self, const airy_image_table_piece *piece, airy_err *err) {
  airy_chain *chain = self;
  return airy_image_rows_keep(&chain->objects[piece->table * chain->job.volumes + piece->volume],
                              piece, err);
}

int airy_chain_create(const char *const *ops, const airy_image_layout *input,
                      const airy_settings *settings, airy_chain **out, airy_err *err) {
  AIRY_AS_GUEST(settings ? settings->threads : 0);
  int rc;
  airy_chain *chain = calloc(1, sizeof *chain);
  *out = NULL;
  HAVE_MEMORY(chain);
  airy_image_job *job = &chain->job;
  job->ctx = &chain->ctx;
  job->keep = keep;
  TRY(airy_ctx_open_alone(&chain->ctx, settings, err));
  chain->ctx.settings.precision = AIRY_SINGLE; // as zeroed settings would double the output's size
  for (int i = 0; ops[i]; i++) {
    TRY(airy_image_entries_add(&job->entries, ops[i], &job->pool, err));
    NEED(!job->entries.at[i].table, AIRY_EINPUT,
         "measure takes no file here; airy_chain_objects gives its rows");
  }
  TRY(airy_series_hold(&job->series, input, err));
  TRY(airy_image_job_bind(job, NULL, err));
  ALLOC(&job->pool, chain->objects, job->tables * job->volumes);
  TRY(airy_plan_make(&chain->ctx, &airy_image_work, job, true, &chain->plan, err));
  *out = chain;
  chain = NULL;
done:
  airy_chain_free(chain);
  return rc;
}

airy_image_layout airy_chain_output(const airy_chain *chain) {
  const airy_stack *output = &chain->job.series.at->output;
  airy_image_layout layout = {.times = output->times,
                              .channels = output->channels,
                              .type = airy_sample_element(output->form.type)};
  memcpy(layout.size, output->form.size, sizeof layout.size);
  for (int a = 0; a < 3; a++) layout.voxel_um[a] = airy_form_side_um(&output->form, a);
  return layout;
}

int airy_chain_run(airy_chain *chain, const void *input, void *output, airy_err *err) {
  AIRY_AS_GUEST(chain->ctx.settings.threads);
  airy_image_job *job = &chain->job;
  if (!input || !output || input == output)
    return FAILURE(AIRY_EINPUT, "expected an input array, and another for the output");
  job->series.at->input.memory = (void *)input;
  job->series.at->output.memory = output;
  return airy_run(&chain->ctx, &airy_image_work, job, &chain->plan, NULL,
                  &(airy_sink){.self = job, .write = airy_image_job_write}, err);
}

static const airy_image_kept_rows *find_rows(const airy_chain *chain, int measure, int64_t t,
                                             int64_t c) {
  static const airy_image_kept_rows none;
  const airy_stack *output = &chain->job.series.at->output;
  if (measure < 0 || measure >= chain->job.tables || t < 0 || t >= output->times || c < 0 ||
      c >= output->channels)
    return &none;
  return &chain->objects[measure * chain->job.volumes + t * output->channels + c];
}

const airy_image_object *airy_chain_objects(const airy_chain *chain, int measure, int64_t t,
                                            int64_t c, int64_t *count) {
  const airy_buffer *objects = &find_rows(chain, measure, t, c)->objects;
  *count = objects->used / (int64_t)sizeof(airy_image_object);
  return (const airy_image_object *)objects->at;
}

const airy_image_shape *airy_chain_shapes(const airy_chain *chain, int measure, int64_t t,
                                          int64_t c) {
  return (const airy_image_shape *)find_rows(chain, measure, t, c)->shapes.at;
}

void airy_chain_free(airy_chain *chain) {
  if (!chain) return;
  if (chain->objects)
    for (int64_t i = 0; i < chain->job.tables * chain->job.volumes; i++)
      airy_image_rows_free(&chain->objects[i]);
  airy_image_job_clear(&chain->job);
  airy_device_close(&chain->ctx);
  free(chain);
}
