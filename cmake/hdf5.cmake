# Finds parallel HDF5, or for a build without MPI a serial one.

# FindHDF5 hands HDF5's compiler wrapper a file in the build folder, and the wrapper splits that
# path at its spaces. So it works in a temporary folder.
execute_process(COMMAND mktemp -d /tmp/airy-hdf5.XXXXXX
  OUTPUT_VARIABLE hdf5_scratch OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_CURRENT_BINARY_DIR ${hdf5_scratch})
set(HDF5_PREFER_PARALLEL ${AIRY_MPI})
find_package(HDF5 1.10.7 COMPONENTS C)
set(CMAKE_CURRENT_BINARY_DIR ${PROJECT_BINARY_DIR})
file(REMOVE_RECURSE ${hdf5_scratch})

# FindHDF5 takes a parallel HDF5 2 for a serial one, so the header is asked.
if(HDF5_FOUND)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES ${HDF5_INCLUDE_DIRS})
  check_symbol_exists(H5_HAVE_PARALLEL H5pubconf.h AIRY_HDF5_IS_PARALLEL)
  unset(CMAKE_REQUIRED_INCLUDES)
endif()
if(AIRY_MPI AND (NOT HDF5_FOUND OR NOT AIRY_HDF5_IS_PARALLEL))
  unset(AIRY_HDF5_IS_PARALLEL CACHE)
  message(FATAL_ERROR
    "airy needs parallel HDF5 1.10.7 or later, such as Debian's libhdf5-openmpi-dev; or "
    "pass -DAIRY_MPI=OFF")
elseif(NOT AIRY_MPI AND (NOT HDF5_FOUND OR AIRY_HDF5_IS_PARALLEL))
  unset(AIRY_HDF5_IS_PARALLEL CACHE)
  message(FATAL_ERROR "With -DAIRY_MPI=OFF, airy needs serial HDF5 1.10.7 or later, such as "
    "Debian's libhdf5-dev, and a build folder that has not found a parallel one")
endif()
