pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(AIRY_PYTHON python PATHS ${PROJECT_SOURCE_DIR}/.venv/bin NO_DEFAULT_PATH
  DOC "A Python with tools/requirements-test.txt installed")

set(AIRY_REQUIRED_DEVICES "" CACHE STRING "Back ends whose tests fail, not skip, without a device")
option(AIRY_CUDA_STAND_IN "Run the tests of CUDA on a stand-in for the card" OFF)
if(AIRY_CUDA_STAND_IN AND TARGET airy-cuda AND AIRY_PYTHON)
  set(stand_in_folder ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
  list(APPEND AIRY_REQUIRED_DEVICES cuda)
endif()

# Tests and their ranks share this machine's cores, so nothing may spin, and talk over its memory
# alone. The PRTE settings are Open MPI 5's.
set(environment OMP_WAIT_POLICY=passive
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_PLUGINS_PATH=/none
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none
  OMPI_MCA_osc=^ucx OMPI_MCA_ess_singleton_isolated=1
  LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp':print_suppressions=0
  POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl-cache
  AIRY=$<TARGET_FILE:airy> AIRY_MEDDLE=$<TARGET_FILE:meddle>
  AIRY_MPIRUN=${MPIEXEC_EXECUTABLE} AIRY_CASES=${AIRY_CASES}
  AIRY_SANITIZE=${AIRY_SANITIZE} AIRY_EXAMPLES=${PROJECT_SOURCE_DIR}/inputs PYTHONDONTWRITEBYTECODE=1)

# What this build lacks. Python's tests skip where they ask for it, by conftest.py's `needs`.
set(lacks "")
if(NOT AIRY_MPI)
  string(APPEND lacks " mpirun")
endif()
if(NOT AIRY_PLOTS)
  string(APPEND lacks " --plot")
endif()
list(APPEND environment "AIRY_LACKS=${lacks}")

add_library(meddle MODULE common/meddle.c)
target_compile_definitions(meddle PRIVATE _GNU_SOURCE)
target_link_libraries(meddle PRIVATE ${CMAKE_DL_LIBS})

# A test on a device that is absent is shown as skipped, unless that device is required.
# One that is named for its ranks or its plots is left out of a build without them.
function(airy_test name device)
  if((name MATCHES "_ranks$" AND NOT AIRY_MPI) OR (name MATCHES "^plot" AND NOT AIRY_PLOTS))
    return()
  endif()
  add_test(NAME ${name} COMMAND ${ARGN})
  if(NOT name MATCHES _cases_) # small inputs take PoCL less time to run than to optimise for
    list(APPEND environment POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable)
  else()
    set_tests_properties(${name} PROPERTIES COST 30) # so that the longest start first
  endif()
  if(stand_in_folder AND device STREQUAL cuda)
    # cmocka would go on after a crash, and wait for the lock that the stand-in then still holds.
    list(APPEND environment LD_LIBRARY_PATH=${stand_in_folder} CMOCKA_TEST_ABORT=1)
  endif()
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment};AIRY_DEVICE=${device}" LABELS ${device} TIMEOUT 400)
  if(NOT device STREQUAL cpu AND NOT device IN_LIST AIRY_REQUIRED_DEVICES)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

function(airy_test_program name library)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  add_executable(test_${name} ${CMAKE_CURRENT_LIST_DIR}/test_${name}.c ${ARGN})
  target_include_directories(test_${name} PRIVATE common ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(test_${name} PRIVATE ${library} airy_base PkgConfig::CMOCKA)
endfunction()

function(airy_c_test name)
  airy_test_program(${ARGV})
  airy_test(${name} cpu test_${name})
endfunction()

# The program takes the device as its argument. tools/gpu-check lists these too.
function(airy_device_test name devices)
  airy_test_program(${name} airy_internal ${ARGN})
  foreach(device ${devices})
    airy_test(${name}_on_${device} ${device} test_${name} ${device})
  endforeach()
endfunction()

# Runs a device test's cases that are named one_tiny_*. Oclgrind exits 0 whatever it finds, so its
# words decide. VkFFT's kernels are let off: in place, they fence only local memory.
find_program(OCLGRIND oclgrind)
function(airy_oclgrind_test name)
  if(OCLGRIND AND TARGET airy-opencl AND NOT AIRY_SANITIZE)
    airy_test(${name}_under_oclgrind opencl ${OCLGRIND} --data-races --uniform-writes --check-api
      --local-mem-size 49152 --max-wgsize 1024 --max-errors 1000000
      $<TARGET_FILE:test_${name}> opencl one_tiny_*)
    set_tests_properties(${name}_under_oclgrind PROPERTIES
      FAIL_REGULAR_EXPRESSION "Kernel: [^V]|Oclgrind - |OCLGRIND|Work-group divergence")
  endif()
endfunction()

# Runs test_NAME.py on a device, and any further files, which then share its slow imports.
if(NOT AIRY_PYTHON)
  message(STATUS "The program's own tests are left out: they need AIRY_PYTHON, or tools/test")
endif()
function(airy_python_test name device)
  if(AIRY_PYTHON)
    airy_test(${name}_on_${device} ${device}
      ${AIRY_PYTHON} -m pytest -q ${CMAKE_CURRENT_LIST_DIR}/test_${name}.py ${ARGN})
  endif()
endfunction()

# One that needs the stand-in's counts or its made-up cards.
function(airy_stand_in_test name)
  if(stand_in_folder)
    airy_python_test(${name} cuda)
  endif()
endfunction()

# Each folder lists its own tests. They are included, so that all programs land in one folder.
file(GLOB lists CONFIGURE_DEPENDS */tests.cmake)
foreach(list ${lists})
  include(${list})
endforeach()
