foreach(real float double)
  airy_kernels(dirty_planes_${real} src/dirty/cpu/simd/planes.c REAL=${real})
endforeach()

# FFTW's MPI interface must be built for our MPI. Debian's is for Open MPI, so with another the
# library is used only if -DAIRY_FFTW_MPI_LIBRARY names it.
if(AIRY_MPI)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
  check_symbol_exists(OPEN_MPI mpi.h AIRY_HAS_OPEN_MPI)
  unset(CMAKE_REQUIRED_LIBRARIES)
  if(AIRY_HAS_OPEN_MPI)
    find_library(AIRY_FFTW_MPI_LIBRARY fftw3_mpi HINTS ${LIBRARIES_LIBRARY_DIRS})
  endif()
  if(AIRY_FFTW_MPI_LIBRARY)
    target_link_libraries(airy_base INTERFACE ${AIRY_FFTW_MPI_LIBRARY})
    set_source_files_properties(mpi/slab_fft.c PROPERTIES COMPILE_DEFINITIONS AIRY_FFTW_MPI)
  endif()
endif()
