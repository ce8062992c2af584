if(NOT AIRY_SANITIZE) # which has its own use for memory
  airy_python_test(image_lists cpu)
endif()
