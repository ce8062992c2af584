foreach(real float double)
  airy_kernels(lines_${real} src/num/simd/lines.c REAL=${real})
endforeach()
