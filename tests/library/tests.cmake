airy_c_test(extremes_library libairy)
airy_c_test(hdf5_host libairy)
airy_test_program(guest airy_internal)

# The test reads a German locale from a folder of its own, which Debian's `locales` can fill.
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
file(MAKE_DIRECTORY ${locales})
add_test(NAME guest_locale COMMAND localedef -i de_DE -f ISO-8859-1 ${locales}/de_DE)
set_tests_properties(guest_locale PROPERTIES FIXTURES_SETUP german LABELS cpu)

airy_test(guest cpu ${CMAKE_COMMAND} -E env --unset=OMP_WAIT_POLICY --unset=GOMP_SPINCOUNT
  LOCPATH=${locales} $<TARGET_FILE:test_guest>)
set_tests_properties(guest PROPERTIES FIXTURES_REQUIRED german)

if(NOT AIRY_SANITIZE) # Python cannot load such a library
  airy_python_test(jobs cpu ${CMAKE_CURRENT_LIST_DIR}/test_given_arrays.py)
endif()

if(AIRY_MPI) # Open MPI leaks
  airy_test_program(communicator airy_internal)
  airy_test(communicator_on_3_ranks cpu ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:test_communicator>)
endif()
