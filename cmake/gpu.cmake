# The GPU back ends, each a module that is built if its libraries are found, and their kernels.

option(AIRY_CUDA "Build the CUDA back end if the toolkit is found" ON)
option(AIRY_OPENCL "Build the OpenCL back end if OpenCL, CLBlast and VkFFT are found" ON)
include(cmake/cuda_cards.cmake)

function(airy_back_end name)
  add_library(airy-${name} MODULE ${ARGN} gpu/module.c src/core/error.c)
  if(NOT AIRY_SANITIZE) # whose runtime the program brings
    target_link_options(airy-${name} PRIVATE LINKER:--no-undefined)
  endif()
  target_link_libraries(airy-${name} PRIVATE airy_flags)
  target_compile_options(airy-${name} PRIVATE $<$<BOOL:${AIRY_WERROR}>:-Werror>)
  install(TARGETS airy-${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  set(back_ends ${back_ends} airy-${name} PARENT_SCOPE)
endfunction()

set(cuda_major 0)
if(AIRY_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
if(AIRY_CUDA AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cuda_driver AND TARGET CUDA::cublas
   AND TARGET CUDA::cufft)
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -Wno-deprecated-gpu-targets)
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND nvcc -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  # nvcc needs a C++ compiler, and one that is not too new for it.
  execute_process(COMMAND ${nvcc} -E -x cu /dev/null
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE reason)
  if(failed)
    message(WARNING "CUDA is left out, as nvcc fails; set CMAKE_CUDA_HOST_COMPILER.\n${reason}")
  else()
    set(cuda_major ${CUDAToolkit_VERSION_MAJOR})
  endif()
endif()
target_compile_definitions(airy_flags INTERFACE AIRY_CUDA_MAJOR=${cuda_major})
if(cuda_major)
  airy_back_end(cuda gpu/cuda.c)
  target_link_libraries(airy-cuda PRIVATE CUDA::cuda_driver CUDA::cublas CUDA::cufft)
  # Not the folder of the driver's stub, which would hide the real one.
  set_target_properties(airy-cuda PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
  set(cards "$ENV{CUDAARCHS}")
  if(cards STREQUAL "")
    airy_default_cards(cards)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${cards}" CACHE STRING "Cards to compile for")
  airy_card_options(gencode "${CMAKE_CUDA_ARCHITECTURES}")
endif()

if(AIRY_OPENCL)
  find_package(OpenCL QUIET)
  pkg_check_modules(CLBLAST QUIET IMPORTED_TARGET clblast)
  find_path(VKFFT_INCLUDE_DIR vkFFT.h)
endif()
if(AIRY_OPENCL AND OpenCL_FOUND AND CLBLAST_FOUND AND VKFFT_INCLUDE_DIR)
  airy_back_end(opencl gpu/opencl.c gpu/opencl_fft.c)
  target_include_directories(airy-opencl SYSTEM PRIVATE ${VKFFT_INCLUDE_DIR})
  target_link_libraries(airy-opencl PRIVATE OpenCL::OpenCL PkgConfig::CLBLAST m)
  # VkFFT is 30,000 lines that only write kernels' text, and takes minutes to optimise.
  set_source_files_properties(gpu/opencl_fft.c PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=all")
endif()
message(STATUS "GPU back ends: ${back_ends}")

# airy_gpu_program(TARGET SYMBOL FILE...) adds `const airy_gpu_program SYMBOL` to a target: the
# prelude and the files as one text, which nvcc also compiles in both precisions.
function(airy_gpu_program target symbol)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/generated/${symbol})
  set(files ${PROJECT_SOURCE_DIR}/gpu/kernels/prelude.h ${ARGN})
  add_custom_command(OUTPUT ${stem}.cu COMMAND ${CMAKE_COMMAND} -E cat ${files} > ${stem}.cu
    DEPENDS ${files} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(embedded ${stem}.cu)
  set(has_cuda 0)
  if(TARGET airy-cuda)
    set(has_cuda 1)
    foreach(real double float)
      add_custom_command(OUTPUT ${stem}.${real}.fatbin DEPENDS ${stem}.cu
        COMMAND ${nvcc} -fatbin ${gencode} -DREAL=${real} -lineinfo
          --diag-suppress=177 # shared headers have functions that only the host calls
          $<$<BOOL:${AIRY_WERROR}>:--Werror=all-warnings>
          -o ${stem}.${real}.fatbin ${stem}.cu
        COMMAND_EXPAND_LISTS)
      list(APPEND embedded ${stem}.${real}.fatbin)
    endforeach()
  endif()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/gpu_program.c.in ${stem}.c @ONLY)
  set_source_files_properties(${stem}.c PROPERTIES OBJECT_DEPENDS "${embedded}")
  target_sources(${target} PRIVATE ${stem}.c)
  set_property(GLOBAL APPEND PROPERTY AIRY_GPU_PROGRAMS ${stem})
endfunction()
