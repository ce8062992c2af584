# The cards that nvcc compiles for.

# The default: code for each generation that this nvcc knows, and PTX for those between and after.
function(airy_default_cards result)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-arch OUTPUT_VARIABLE known)
  set(cards 75-real 80-real 90)
  if(known MATCHES "compute_120")
    list(APPEND cards 100-real 120)
  endif()
  set(${result} ${cards} PARENT_SCOPE)
endfunction()

# nvcc's options for a value of CMAKE_CUDA_ARCHITECTURES, in any form that CMake gives it.
function(airy_card_options result cards)
  set(options "")
  if(cards MATCHES "^(native|all|all-major)$")
    set(options -arch=${cards})
  elseif(cards)
    foreach(card ${cards})
      if(NOT card MATCHES "^([0-9]+[a-z]?)(-real|-virtual)?$")
        message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES holds ${card}, "
          "expected numbers such as 80-real;90, or else native, all or all-major")
      endif()
      if(NOT CMAKE_MATCH_2 STREQUAL "-virtual")
        list(APPEND options -gencode arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1})
      endif()
      if(NOT CMAKE_MATCH_2 STREQUAL "-real")
        list(APPEND options -gencode arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
      endif()
    endforeach()
  endif()
  set(${result} ${options} PARENT_SCOPE)
endfunction()
