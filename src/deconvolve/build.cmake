foreach(real float double)
  airy_kernels(deconvolve_${real} src/deconvolve/cpu/simd/sweeps.c REAL=${real})
endforeach()
airy_gpu_program(common airy_deconvolve_program gpu/kernels/butterflies.h
  gpu/kernels/deconvolve/grid.h gpu/kernels/deconvolve/shared.h gpu/kernels/deconvolve/deconvolve.cl)
