airy_kernels(optics_lines_double src/optics/cpu/simd/lines.c REAL=double)
airy_kernels(optics_lines_float src/optics/cpu/simd/lines.c REAL=float)
airy_gpu_program(common airy_optics_gpu_program gpu/kernels/bspline.h gpu/kernels/optics/shared.h
  gpu/kernels/optics/loads.h gpu/kernels/optics/optics.cl)
