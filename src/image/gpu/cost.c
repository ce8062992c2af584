// The time of a chain on a GPU, from the counts of tests/image/test_image_budgets.py. Halos are
// left out. The bus, and the two threads that feed it, usually take longer than the kernels.
#include "image/chain_plan.h"
#include "run/card_model.h"

enum { WORKERS = 2 };
static const double copy_s = 1e-10;          // of a byte, into pinned memory
static const double deconvolution_gain = 50; // of a card over one core

static double voxels_of(const airy_form *form) { return (double)airy_voxels(form->size); }

static double step_seconds(const airy_image_step *step) {
  double voxels = fmax(voxels_of(&step->in), voxels_of(&step->out)), instructions = 30, passes = 1;
  double on_core_s = 1e-9 * step->halo_ns * voxels;
  if (!step->op.run && !step->op.run_whole) return 0;
  if (step->deconvolution) return on_core_s / deconvolution_gain;
  if (step->host_bytes) return on_core_s / WORKERS;
  switch (step->op.stage) {
    case AIRY_IMAGE_STAGE_MEASURE: return on_core_s / WORKERS; // summed on the host
    case AIRY_IMAGE_STAGE_HISTOGRAM:
      instructions = 100;
      passes = 3;
      break;
    case AIRY_IMAGE_STAGE_GEOMETRY: instructions = 1500; break;
    case AIRY_IMAGE_STAGE_LABEL:
      instructions = 1500;
      passes = 10;
      break;
    case AIRY_IMAGE_STAGE_DISTANCE: instructions = 3000; break; // for objects of some ten voxels
    default: passes = step->transforms ? 20 : 1;
  }
  for (int i = 0; i < COUNT_OF(step->windows); i++)
    for (int a = 0; a < 3; a++) {
      const airy_image_window *window = &step->windows[i][a];
      if (window->taps <= 1 || step->transforms) continue;
      instructions += airy_image_gpu_window_instructions(window, step->in.type);
      passes++;
    }
  double bytes = (double)(airy_form_bytes(&step->in) + airy_form_bytes(&step->out));
  return airy_card_seconds((airy_card_work){
      .instructions = instructions * voxels, .memory_bytes = passes * bytes, .launches = passes});
}

double airy_image_gpu_seconds(const airy_image_chain_plan *chain_plan, bool held) {
  const airy_stack_pair *pair = chain_plan->pair;
  double up = (double)airy_form_bytes(&pair->input.form),
         down = (double)airy_form_bytes(&pair->output.form);
  double card_s = 0, host_s = 0;
  for (int i = 0; i < chain_plan->step_count; i++) {
    const airy_image_step *step = &chain_plan->steps[i];
    card_s += step_seconds(step);
    if (step->other) up += (double)airy_form_bytes(&step->other->form);
    if (step->op.stage == AIRY_IMAGE_STAGE_MEASURE) down += (double)airy_form_bytes(&step->in);
  }
  for (int i = 0; i < chain_plan->phase_count; i++) {
    const airy_image_phase *phase = &chain_plan->phases[i];
    double bytes = (double)airy_form_bytes(&phase->form);
    host_s += 1e-9 * phase->read_ns;
    if (held) continue;
    if (phase->whole_step) up += 2 * bytes; // it sweeps more than once
    if (phase->stores && i + 1 < chain_plan->phase_count) {
      up += bytes;
      down += bytes;
    }
  }
  return card_s + airy_card_seconds((airy_card_work){.bus_bytes = up + down}) +
         (host_s + copy_s * up) / WORKERS;
}
