airy_c_test(driver airy_internal)
airy_c_test(faults airy_internal)
foreach(call calloc write fsync fdatasync rename fallocate H5Dwrite)
  target_link_options(test_faults PRIVATE LINKER:--wrap=${call})
endforeach()

# Open MPI leaks, from modules that it has unloaded by then.
foreach(ranks 2 5)
  airy_test(driver_on_${ranks}_ranks cpu ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:test_driver>)
endforeach()

airy_c_test(poll airy_internal)
airy_c_test(numeric airy_internal)
foreach(name cli common_options outputs launchers ownership identity saved_work released_files)
  airy_python_test(${name} cpu)
endforeach()
airy_python_test(commits cpu)
airy_python_test(resumed_device cuda)
airy_python_test(resumed_device opencl)

if(NOT AIRY_SANITIZE) # which starts the program too slowly for hundreds of runs
  foreach(device cpu cuda opencl)
    airy_python_test(extremes ${device})
  endforeach()
endif()

airy_python_test(cluster_inputs cpu)

# These take many minutes, so they are asked for by name, and have labels of their own.
option(AIRY_FAULT_TESTS "Add the tests that kill and starve every command" OFF)
set(AIRY_SLURM "" CACHE FILEPATH "Runs a SLURM of two nodes: PROGRAM start|exec|stop FOLDER")
if(AIRY_FAULT_TESTS AND AIRY_PYTHON)
  foreach(command vis relax integrate optics deconvolve image)
    airy_test(cluster_faults_of_${command} cpu ${AIRY_PYTHON} -m pytest -q
      ${CMAKE_CURRENT_LIST_DIR}/test_cluster_faults.py -k ${command})
    set_tests_properties(cluster_faults_of_${command} PROPERTIES LABELS faults TIMEOUT 1500)
  endforeach()
endif()
if(AIRY_SLURM)
  airy_python_test(cluster_slurm cpu)
  set_tests_properties(cluster_slurm_on_cpu PROPERTIES LABELS slurm TIMEOUT 3000 RUN_SERIAL ON)
  set_property(TEST cluster_slurm_on_cpu APPEND PROPERTY ENVIRONMENT AIRY_SLURM=${AIRY_SLURM})
endif()

# All of the host's headers compile together, so no name has two meanings.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/src/*.h ${PROJECT_SOURCE_DIR}/mpi/*.h ${PROJECT_SOURCE_DIR}/gpu/gpu.h)
list(FILTER headers EXCLUDE REGEX "/simd/")
list(TRANSFORM headers REPLACE "^(src/)?(.+)$" "#include \"\\2\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT generated/all_headers.c CONTENT "${includes}")
add_library(all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/generated/all_headers.c)
target_link_libraries(all_headers PRIVATE airy_base)
target_compile_options(all_headers PRIVATE -Werror)
