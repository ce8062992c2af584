# A run never loses, mixes up or deletes a user's work.
add_library(meddle MODULE meddle.c)
target_compile_definitions(meddle PRIVATE _GNU_SOURCE)
target_link_libraries(meddle PRIVATE ${CMAKE_DL_LIBS})

function(airy_meddling_test name device)
  airy_python_test(${name} ${device})
  set_property(TEST ${name}_on_${device} APPEND PROPERTY ENVIRONMENT
    AIRY_MEDDLE=$<TARGET_FILE:meddle>)
endfunction()

if(AIRY_PYTHON)
  foreach(name ownership identity saved_work released_files)
    airy_meddling_test(${name} cpu)
  endforeach()
  airy_meddling_test(resumed_device cuda)
  airy_meddling_test(resumed_device opencl)
endif()
