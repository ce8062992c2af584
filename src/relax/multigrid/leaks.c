#include "relax/multigrid/leaks.h"

#include <float.h>

#include "relax/cpu/simd/rows.h"

// One step of Jacobi's makes the function too steep beside a strong leak, which is therefore eased.
// On plates, points, combs and dust in 2-D and 3-D, 0.4 to 0.6 took the fewest iterations. The
// bounds keep a leak positive and finite.
static const float easing = 0.55F, least_share = 0.3F, least_value = 0x1p-6F;

// What the finer level's links carry out of a cell, less what its own do, is left for its leak.
void airy_relax_match_leaks(const airy_relax_job *job, const airy_relax_level *level,
                            airy_relax_row row, int64_t x, int64_t count) {
  int64_t step[AIRY_RELAX_SIDES];
  airy_relax_slot_steps(level, x, row.y, row.z, step);
  float *floats = job->floats + airy_relax_slot(level, x, row.y, row.z);
  float *leak = floats + level->at[AIRY_RELAX_LEAK], halved[3], solid = level->flat ? 0 : 1;
  const float *drop = floats + level->at[AIRY_RELAX_DROP], *link[3], *slope[3];
  for (int a = 0; a < 3; a++) {
    link[a] = floats + level->at[AIRY_RELAX_LINK + a];
    slope[a] = floats + level->at[AIRY_RELAX_SLOPE + a];
    halved[a] = (float)level[-1].axis[a].halved;
  }
  if (level->flat) step[2] = step[3] = 0;
  INDEPENDENT
  for (int64_t i = 0; i < count; i++) {
    float carried = leak[i], links = 0;
    AIRY_UNROLL
    for (int side = 0; side < AIRY_RELAX_SIDES; side++) {
      int a = side / 2;
      int64_t j = i + step[side];
      float g = link[a][side % 2 ? i : j], slopes = slope[a][i] + slope[a][j];
      carried += halved[a] * g * (drop[j] - drop[i] + (side % 2 ? -2.F : 2.F) * slopes);
      links += a == AIRY_RELAX_Y ? solid * g : g;
    }
    float value = 1 - drop[i], least = least_share * leak[i];
    float matched = carried / (value > least_value ? value : least_value);
    matched *= 1 - easing * matched / (fabsf(matched) + links + FLT_MIN);
    leak[i] = matched > least ? matched : least;
  }
}
