airy_python_test(named_files cpu ${CMAKE_CURRENT_SOURCE_DIR}/test_stored_values.py)
