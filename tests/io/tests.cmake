foreach(name text readers frames strides)
  airy_c_test(${name} airy_internal)
endforeach()
airy_python_test(arrays cpu ${CMAKE_CURRENT_LIST_DIR}/test_layout.py)
airy_python_test(named_files cpu ${CMAKE_CURRENT_LIST_DIR}/test_stored_values.py)
if(NOT AIRY_SANITIZE) # which takes memory and signals of its own
  airy_python_test(reader_limits cpu)
endif()
