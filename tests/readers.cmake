airy_python_test(named_files cpu ${CMAKE_CURRENT_SOURCE_DIR}/test_stored_values.py)
airy_c_test(hdf5_host libairy)
if(NOT AIRY_SANITIZE) # which takes memory and signals of its own
  airy_python_test(reader_limits cpu)
endif()
