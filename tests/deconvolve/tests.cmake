airy_device_test(deconvolve_kernels "cpu;cuda" plain_deconvolve.c)
airy_oclgrind_test(deconvolve_kernels)
airy_stand_in_test(deconvolve_budgets)

# Each start of the program is slow under sanitizers, so they see only the ranks and the bad input.
if(AIRY_SANITIZE AND AIRY_PYTHON)
  airy_test(deconvolve_runs_on_cpu cpu ${AIRY_PYTHON} -m pytest -q
    ${CMAKE_CURRENT_LIST_DIR}/test_deconvolve_runs.py -k "slabs or refused or chain or psf")
endif()
if(NOT AIRY_SANITIZE)
  airy_test(deconvolve_kernels_on_opencl opencl test_deconvolve_kernels opencl)
  airy_python_test(deconvolve_runs cpu)
  foreach(device cpu cuda opencl)
    airy_python_test(deconvolve_origin ${device})
    airy_python_test(deconvolve_objectives ${device})
  endforeach()
endif()

if(AIRY_CASES AND NOT AIRY_SANITIZE)
  foreach(device cpu cuda opencl)
    airy_python_test(deconvolve_cases ${device})
  endforeach()
endif()
