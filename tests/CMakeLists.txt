pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(AIRY_PYTHON python PATHS ${PROJECT_SOURCE_DIR}/.venv/bin NO_DEFAULT_PATH
  DOC "A Python with tools/requirements-test.txt installed")

# Ranks share this machine's cores and talk over its memory alone.
set(environment
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_PLUGINS_PATH=/none
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0
  OMPI_MCA_osc=sm,pt2pt OMPI_MCA_ess_singleton_isolated=1
  LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp:print_suppressions=0
  AIRY=$<TARGET_FILE:airy> AIRY_MPIRUN=${MPIEXEC_EXECUTABLE} AIRY_CASES=${AIRY_CASES}
  AIRY_SANITIZE=${AIRY_SANITIZE} AIRY_EXAMPLES=${PROJECT_SOURCE_DIR}/inputs PYTHONDONTWRITEBYTECODE=1)

function(airy_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 400)
endfunction()

function(airy_c_test name library)
  add_executable(test_${name} test_${name}.c ${ARGN})
  target_link_libraries(test_${name} PRIVATE ${library} airy_base PkgConfig::CMOCKA)
  airy_test(${name} test_${name})
endfunction()

airy_c_test(text airy_internal)
airy_c_test(numeric airy_internal)
airy_c_test(readers airy_internal)
airy_c_test(driver airy_internal)
airy_c_test(vis_kernels airy_internal plain_vis.c)
airy_c_test(vis_library libairy plain_vis.c)
airy_c_test(faults airy_internal)
foreach(call calloc write fsync fdatasync rename fallocate H5Dwrite)
  target_link_options(test_faults PRIVATE LINKER:--wrap=${call})
endforeach()

# Open MPI leaks, from modules that it has unloaded by then.
foreach(ranks 2 5)
  airy_test(driver_on_${ranks}_ranks ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:test_driver>)
endforeach()

if(NOT AIRY_PYTHON)
  message(STATUS "The program's own tests are left out: they need AIRY_PYTHON, or tools/test")
  return()
endif()
set(python_tests cli outputs refusals vis_inputs vis_pyuvsim)
if(AIRY_CASES)
  list(APPEND python_tests vis_cases)
endif()
foreach(name ${python_tests})
  airy_test(${name} ${AIRY_PYTHON} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
