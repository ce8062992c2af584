airy_c_test(extremes_library libairy)

if(NOT AIRY_SANITIZE) # which starts the program too slowly for hundreds of runs
  foreach(device cpu cuda opencl)
    airy_python_test(extremes ${device})
  endforeach()
endif()
