if(TARGET airy-opencl AND AIRY_PYTHON AND NOT AIRY_SANITIZE) # ASan must be the first library
  add_library(card_shim MODULE card_shim.c)
  target_include_directories(card_shim SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(card_shim PRIVATE airy_flags ${CMAKE_DL_LIBS})
  set_target_properties(card_shim PROPERTIES C_VISIBILITY_PRESET default)
  airy_python_test(cards opencl)
endif()
