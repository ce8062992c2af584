# With no contraction, a node has the same bits in every copy of a loop, and so in any block.
function(airy_relax_kernels name)
  airy_kernels(${ARGV})
  foreach(level ${levels})
    target_compile_options(${name}_${level} PRIVATE -ffp-contract=off)
  endforeach()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

airy_relax_kernels(relax_gradients src/relax/cpu/simd/gradients.c)
airy_relax_kernels(relax_cycle src/relax/cpu/simd/cycle.c)
airy_relax_kernels(relax_sweeps_double src/relax/cpu/simd/sweeps.c REAL=double)
airy_relax_kernels(relax_sweeps_float src/relax/cpu/simd/sweeps.c REAL=float)
airy_gpu_program(common airy_relax_program
  gpu/kernels/relax/shared.h gpu/kernels/relax/ops.h gpu/kernels/relax/columns.cl
  gpu/kernels/relax/cycle.cl gpu/kernels/relax/potential.cl)
