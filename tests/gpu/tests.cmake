airy_device_test(fft "cpu;cuda;opencl")
airy_device_test(gpu_faults "cuda;opencl" ../vis/plain_vis.c)
airy_device_test(gpu "cuda;opencl")
airy_gpu_program(test_gpu probe_program gpu/probe.cl)

if(TARGET airy-opencl)
  airy_device_test(clblast_tuning opencl)
  target_link_libraries(test_clblast_tuning PRIVATE OpenCL::OpenCL PkgConfig::CLBLAST)
endif()

if(TARGET airy-opencl AND AIRY_PYTHON AND NOT AIRY_SANITIZE) # ASan must be the first library
  add_library(card_shim MODULE gpu/card_shim.c)
  target_include_directories(card_shim SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(card_shim PRIVATE airy_flags ${CMAKE_DL_LIBS})
  set_target_properties(card_shim PROPERTIES C_VISIBILITY_PRESET default)
  airy_python_test(cards opencl)
endif()

if(stand_in_folder)
  include(${CMAKE_CURRENT_LIST_DIR}/stand_in/build.cmake)
endif()
airy_stand_in_test(planted_faults)
airy_stand_in_test(auto)
airy_stand_in_test(gpu_check)
