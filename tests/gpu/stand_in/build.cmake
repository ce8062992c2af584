# One library with every kernel in it, under the names of NVIDIA's three.

set(here ${CMAKE_CURRENT_LIST_DIR})
file(GLOB stand_in_sources CONFIGURE_DEPENDS ${here}/*.c)
add_library(cuda_stand_in SHARED ${stand_in_sources})
set_target_properties(cuda_stand_in PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})
target_include_directories(cuda_stand_in PRIVATE ${here})
target_include_directories(cuda_stand_in SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_stand_in PRIVATE airy_flags PkgConfig::LIBRARIES
  fftw3_threads fftw3f_threads Threads::Threads m)
target_link_options(cuda_stand_in PRIVATE LINKER:--no-undefined,--as-needed)
set_source_files_properties(${here}/cublas.c PROPERTIES
  COMPILE_OPTIONS -march=native)

# Each of the other two gives its symbols its own name as their version.
set(versions "")
foreach(library cublas cufft)
  file(REAL_PATH ${CUDA_${library}_LIBRARY} path)
  string(REGEX MATCH "lib${library}\\.so\\.[0-9]+" name ${path})
  string(APPEND versions "${name} { ${library}*; };\n")
  file(MAKE_DIRECTORY ${stand_in_folder})
  file(CREATE_LINK libcuda.so.1 ${stand_in_folder}/${name} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT generated/stand_in.versions CONTENT "${versions}")
target_link_options(cuda_stand_in PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/generated/stand_in.versions)

get_property(programs GLOBAL PROPERTY AIRY_GPU_PROGRAMS)
add_dependencies(cuda_stand_in common test_gpu) # which make the programs' text and fatbins
foreach(program ${programs})
  cmake_path(GET program FILENAME name)
  foreach(real double float)
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/generated/${name}.${real})
    add_custom_command(OUTPUT ${stem}.ptx.c
      DEPENDS ${program}.${real}.fatbin ${here}/ptx_to_c.py ${here}/ptx_instructions.py
      COMMAND ${nvcc} -ptx -arch=compute_90 -w -DREAL=${real} -o ${stem}.ptx ${program}.cu
      COMMAND ${AIRY_PYTHON} -B ${here}/ptx_to_c.py ${stem}.ptx ${program}.${real}.fatbin
        ${stem}.ptx.c
      BYPRODUCTS ${stem}.ptx)
    set_source_files_properties(${stem}.ptx.c PROPERTIES COMPILE_OPTIONS
      "-O1;-w;-march=native;-fwrapv;-fno-strict-aliasing;-ffp-contract=off")
    target_sources(cuda_stand_in PRIVATE ${stem}.ptx.c)
  endforeach()
endforeach()
