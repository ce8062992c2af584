airy_kernels(vis_sky src/vis/cpu/simd/sky.c)
airy_kernels(vis_sums_double src/vis/cpu/simd/sums.c REAL=double)
airy_kernels(vis_sums_float src/vis/cpu/simd/sums.c REAL=float)
airy_kernels(vis_nufft src/vis/cpu/simd/nufft.c)
airy_kernels(vis_antennas src/vis/cpu/simd/antennas.c)
airy_kernels(vis_direct src/vis/cpu/simd/direct.c)
airy_gpu_program(common airy_vis_program
  gpu/kernels/bspline.h gpu/kernels/vis/shared.h gpu/kernels/vis/field.h gpu/kernels/vis/beams.h
  gpu/kernels/vis/vis.cl gpu/kernels/vis/matrix.cl gpu/kernels/vis/direct.cl
  gpu/kernels/kaiser.h gpu/kernels/vis/nufft.h gpu/kernels/vis/sort.cl
  gpu/kernels/vis/nufft.cl)
