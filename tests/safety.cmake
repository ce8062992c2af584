# A run never loses, mixes up or deletes a user's work.
add_library(meddle MODULE meddle.c)
target_compile_definitions(meddle PRIVATE _GNU_SOURCE)
target_link_libraries(meddle PRIVATE ${CMAKE_DL_LIBS})

if(AIRY_PYTHON)
  foreach(name ownership identity saved_work released_files)
    airy_python_test(${name} cpu)
    set_property(TEST ${name}_on_cpu APPEND PROPERTY ENVIRONMENT AIRY_MEDDLE=$<TARGET_FILE:meddle>)
  endforeach()
endif()
