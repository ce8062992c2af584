// The Wiener back projector (Guo et al. 2020): on h's own grid, (1 + a) T / (|T|^2 + a).
#include <string.h>

#include "deconvolve/psf.h"
#include "num/fft.h"

// T's phase passes through, so the origin need not be moved to index 0 and back.
int airy_deconvolve_psf_invert(airy_deconvolve_psf *psf, double alpha, airy_pool *pool,
                               airy_err *err) {
  int rc;
  airy_pool scratch = {0};
  airy_fft *fft = NULL;
  airy_fft_shape shape = {.batch = 1, .precision = AIRY_DOUBLE, .real = true};
  airy_deconvolve_psf *back;
  int64_t voxels = 1;
  double *spectrum;
  COPY(pool, back, psf, 1);
  psf->back = back;
  for (int a = 0; a < 3; a++) {
    voxels *= airy_deconvolve_psf_side(psf, a);
    if (psf->radius[a]) shape.size[shape.rank++] = airy_deconvolve_psf_side(psf, a);
  }
  if (!shape.rank) goto done; // a point is its own inverse
  const int64_t width = shape.size[shape.rank - 1], pitch = width + 1, rows = voxels / width;
  ALLOC(pool, back->h, voxels);
  ALLOC(&scratch, spectrum, rows * pitch);
  TRY(airy_fft_create(NULL, &fft, err));
  for (int64_t row = 0; row < rows; row++)
    memcpy(spectrum + row * pitch, psf->h + row * width, width * sizeof *spectrum);
  TRY(airy_fft_run(fft, &shape, false, (airy_buf){spectrum}, err));
  for (double *t = spectrum; t < spectrum + rows * pitch; t += 2) {
    double gain = (1 + alpha) / (t[0] * t[0] + t[1] * t[1] + alpha) / (double)voxels;
    t[0] *= gain;
    t[1] *= gain;
  }
  TRY(airy_fft_run(fft, &shape, true, (airy_buf){spectrum}, err));
  for (int64_t row = 0; row < rows; row++)
    memcpy(back->h + row * width, spectrum + row * pitch, width * sizeof *spectrum);
done:
  airy_fft_free(fft);
  airy_pool_free(&scratch);
  return rc;
}
