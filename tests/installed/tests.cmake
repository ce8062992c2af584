if(NOT AIRY_SANITIZE) # which the manual's C examples lack
  airy_python_test(installed cpu ${CMAKE_CURRENT_LIST_DIR}/test_manual.py)
  airy_python_test(configuring cpu)
endif()

# This builds airy again, so it is asked for by name, and has a label of its own.
set(AIRY_MPICH_PREFIX "" CACHE PATH "Holds MPICH and an HDF5 2 that was built with it")
if(AIRY_MPICH_PREFIX)
  airy_python_test(installed_mpich cpu)
  set_tests_properties(installed_mpich_on_cpu PROPERTIES LABELS mpich TIMEOUT 3000 RUN_SERIAL ON)
  set_property(TEST installed_mpich_on_cpu APPEND PROPERTY
    ENVIRONMENT AIRY_MPICH_PREFIX=${AIRY_MPICH_PREFIX})
endif()
