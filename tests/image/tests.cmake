airy_device_test(image_kernels "cpu;cuda;opencl" plain_image.c)
airy_oclgrind_test(image_kernels)
airy_stand_in_test(image_budgets)

# Each start of the program is slow under sanitizers, so they see only the odd and the bad files.
if(NOT AIRY_SANITIZE)
  airy_python_test(image_files cpu)
  airy_python_test(image_runs cpu)
elseif(AIRY_PYTHON)
  airy_test(image_files_on_cpu cpu ${AIRY_PYTHON} -m pytest -q
    ${CMAKE_CURRENT_LIST_DIR}/test_image_files.py -k "bad_files or tiff_data or int16-options3")
endif()

if(NOT AIRY_SANITIZE)
  foreach(device cpu cuda opencl)
    airy_python_test(image_measures ${device})
    airy_python_test(image_objects ${device})
    airy_python_test(image_resampling ${device})
  endforeach()
  foreach(device cuda opencl) # which see the same headers, and so need only the values
    airy_python_test(image_vendors ${device} -k filter)
  endforeach()
  airy_python_test(image_vendors cpu)
  airy_python_test(image_changes cpu)
  airy_python_test(image_zarr cpu)
  airy_python_test(image_series cpu)
endif()

if(AIRY_CASES AND NOT AIRY_SANITIZE)
  foreach(device cpu cuda opencl)
    airy_python_test(image_cases ${device})
  endforeach()
endif()

# Debian's imagej and xvfb.
find_file(IMAGEJ_JAR ij.jar PATHS /usr/share/java)
find_program(XVFB_RUN xvfb-run)
if(IMAGEJ_JAR AND XVFB_RUN AND AIRY_PYTHON)
  airy_python_test(imagej_macro cpu)
  set_property(TEST imagej_macro_on_cpu APPEND PROPERTY ENVIRONMENT IMAGEJ_JAR=${IMAGEJ_JAR})
endif()
