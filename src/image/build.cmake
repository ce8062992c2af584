airy_kernels(image_rows src/image/cpu/simd/rows.c)
foreach(real float double)
  foreach(part points sums blends distance)
    airy_kernels(image_${part}_${real} src/image/cpu/simd/${part}.c REAL=${real})
  endforeach()
  airy_kernels(image_basins_${real} src/image/watershed/simd/basins.c REAL=${real})
endforeach()
airy_gpu_program(common airy_image_program
  gpu/kernels/samples.h gpu/kernels/image/shared.h gpu/kernels/image/spans.cl
  gpu/kernels/image/image.cl gpu/kernels/image/windows.cl gpu/kernels/image/parts.cl)
