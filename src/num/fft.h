// Fourier transforms on any device, in place and unnormalised: forward with exp(-2 pi i jk / n),
// inverse with exp(+2 pi i jk / n), so that a round trip multiplies by the number of samples.
//
// Data is [batch][size 0]...[last size], with interleaved real and imaginary parts. A real
// transform's last axis has room for size / 2 + 1 complex numbers, which is all of its spectrum.
#pragma once

#include "gpu/gpu.h"

// Keeps the plans of the last few shapes. One thread uses it at a time.
typedef struct airy_fft airy_fft;
enum { AIRY_FFT_PLANS = 8 };

// Transforms run on the stream, which must outlive it, or with NULL at once on this thread.
int airy_fft_create(airy_stream *stream, airy_fft **out, airy_err *err);
void airy_fft_free(airy_fft *fft);

// Each size is 2 or more. Host data is aligned to 64 bytes, as a pool's is. A device's may start at
// any complex number of a buffer, though OpenCL then takes as much memory again.
int airy_fft_run(airy_fft *fft, const airy_fft_shape *shape, bool inverse, airy_buf data,
                 airy_err *err);

// On the host only, and faster: a complex transform into other memory, which may spoil `from`.
int airy_fft_run_apart(airy_fft *fft, const airy_fft_shape *shape, bool inverse, void *from,
                       void *to, airy_err *err);
