cmake_minimum_required(VERSION 3.20)
project(airy VERSION 0.2.0 LANGUAGES C
  DESCRIPTION "Heavy array work for observatories, beamlines and microscopy labs")

set(AIRY_CASES "" CACHE PATH "Folder of reference cases, to add their tests")
set(AIRY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
option(AIRY_WERROR "Treat warnings in the source as errors" OFF)
option(AIRY_MPI "Share jobs among ranks, with MPI and parallel HDF5" ON)
option(AIRY_PLOTS "Draw plots, with cairo" ON)
option(BUILD_TESTING "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(GNUInstallDirs)

# Each of these parts has a file that stands in for it.
if(AIRY_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  set(left_out mpi/serial.c)
else()
  set(left_out mpi/comm.c)
endif()
if(AIRY_PLOTS)
  set(cairo cairo)
  list(APPEND left_out src/io/no_plots.c)
else()
  list(APPEND left_out src/io/plot.c)
endif()

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
include(cmake/hdf5.cmake)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  ${cairo} blosc cfitsio erfa expat fftw3 fftw3f jansson libdeflate liblz4 libtiff-4>=4.5 libzstd
  muparser yaml-0.1)

# What all of our code is compiled with.
add_library(airy_flags INTERFACE)
target_include_directories(airy_flags INTERFACE src . ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(airy_flags INTERFACE _GNU_SOURCE AIRY_VERSION="${PROJECT_VERSION}")
target_compile_options(airy_flags INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes
  -Wmissing-prototypes -Wvla -Wno-missing-field-initializers -fno-math-errno -fno-trapping-math)
if(AIRY_SANITIZE)
  set(sanitize -fsanitize=${AIRY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  if(AIRY_SANITIZE MATCHES fuzzer) # clang would report NULL + 0, and loops that it cannot vectorise
    list(APPEND sanitize -fno-sanitize=pointer-overflow -w)
  endif()
  set(unchecked $<BOOL:$<TARGET_PROPERTY:AIRY_UNCHECKED>>)
  target_compile_options(airy_flags INTERFACE
    $<IF:${unchecked},-Og,-O1> "$<$<NOT:${unchecked}>:${sanitize}>")
  target_compile_definitions(airy_flags INTERFACE AIRY_SANITIZED)
  # ASan calls dlopen in our place, and so sees an RPATH but not a RUNPATH.
  target_link_options(airy_flags INTERFACE ${sanitize} LINKER:--disable-new-dtags)
endif()

# And with these libraries, but for the GPU back ends.
add_library(airy_base INTERFACE)
target_include_directories(airy_base SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
target_link_libraries(airy_base INTERFACE airy_flags PkgConfig::LIBRARIES ${HDF5_C_LIBRARIES}
  $<$<BOOL:${AIRY_MPI}>:MPI::MPI_C>
  OpenMP::OpenMP_C Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS} m)

# The back ends lie beside the program, or once installed beside libairy.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_BUILD_RPATH $ORIGIN $ORIGIN/..)
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib})
include(cmake/gpu.cmake)

# The Earth orientation table becomes the rows of a C array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/vis/sky/eop.txt)
file(READ src/vis/sky/eop.txt eop)
string(REGEX MATCH "predicted from MJD ([0-9]+)" ignored "${eop}")
math(EXPR last_measured "${CMAKE_MATCH_1} - 1")
string(REGEX REPLACE "#[^\n]*\n" "" eop "${eop}")
string(REGEX REPLACE "([^ \n]+) ([^ ]+) ([^ ]+) ([^\n]+)" "{\\1, \\2, \\3, \\4}," eop "${eop}")
file(CONFIGURE OUTPUT generated/eop_rows.inc CONTENT "enum { LAST_MEASURED_MJD = ${last_measured} };
static const airy_vis_eop_row built_in_rows[] = {\n${eop}};")

function(airy_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE airy_base)
  target_compile_options(${name} PRIVATE $<$<BOOL:${AIRY_WERROR}>:-Werror>)
endfunction()

# Kernels are compiled for each CPU level; core/machine.h names the same ones.
set(levels plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND levels v2 v3 v4)
  set(flags_v2 -march=x86-64-v2)
  set(flags_v3 -march=x86-64-v3)
  set(flags_v4 -march=x86-64-v4 -mprefer-vector-width=512)
endif()

# Unrolled kernels take minutes to instrument, so sanitizers get only this processor's best level.
set(checked_level plain)
if(AIRY_SANITIZE)
  include(CheckCSourceRuns)
  set(features sse2 sse4.2 avx2 avx512vl)
  foreach(level feature IN ZIP_LISTS levels features)
    check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"${feature}\"); }"
      AIRY_RUNS_${level})
    if(AIRY_RUNS_${level})
      set(checked_level ${level})
    endif()
  endforeach()
endif()

function(airy_kernels name source)
  foreach(level ${levels})
    airy_objects(${name}_${level} ${source})
    target_compile_definitions(${name}_${level} PRIVATE LEVEL=${level} ${ARGN})
    target_compile_options(${name}_${level} PRIVATE -ffp-contract=fast ${flags_${level}})
    if(AIRY_SANITIZE AND NOT level STREQUAL checked_level)
      set_target_properties(${name}_${level} PROPERTIES AIRY_UNCHECKED ON)
    endif()
    list(APPEND objects $<TARGET_OBJECTS:${name}_${level}>)
  endforeach()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

# Files in a folder named simd are compiled for each CPU level, as the build.cmake above it says.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} mpi/*.c src/*.c)
list(FILTER sources EXCLUDE REGEX "^src/cli/|/simd/")
list(REMOVE_ITEM sources ${left_out})
list(APPEND sources gpu/gpu.c gpu/proof.c)
airy_objects(common ${sources})
target_compile_options(common PRIVATE -ffp-contract=off) # times and channels keep their last bit

airy_gpu_program(common airy_proof_program gpu/kernels/proof.cl)
file(GLOB commands CONFIGURE_DEPENDS src/*/build.cmake)
foreach(command ${commands})
  include(${command})
endforeach()
if(back_ends)
  add_dependencies(common ${back_ends})
endif()
list(APPEND objects $<TARGET_OBJECTS:common>)

# The program and the tests use everything; libairy exports only airy.h.
add_library(airy_internal STATIC ${objects})
target_link_libraries(airy_internal PUBLIC airy_base)

add_library(libairy SHARED ${objects})
target_link_libraries(libairy PRIVATE airy_base)
target_link_options(libairy PRIVATE LINKER:-z,nodelete) # its sleepers outlast a call
target_include_directories(libairy INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
set_target_properties(libairy PROPERTIES
  OUTPUT_NAME airy EXPORT_NAME airy VERSION ${PROJECT_VERSION} SOVERSION 0
  PUBLIC_HEADER src/airy.h)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/main.c$")
airy_objects(cli ${cli_sources})
airy_objects(main src/cli/main.c)
add_executable(airy $<TARGET_OBJECTS:main> $<TARGET_OBJECTS:cli>)
target_link_libraries(airy PRIVATE airy_internal)

include(cmake/install.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
