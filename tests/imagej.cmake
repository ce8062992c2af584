# Debian's imagej and xvfb.
find_file(IMAGEJ_JAR ij.jar PATHS /usr/share/java)
find_program(XVFB_RUN xvfb-run)
if(IMAGEJ_JAR AND XVFB_RUN AND AIRY_PYTHON)
  airy_python_test(imagej_macro cpu)
  set_property(TEST imagej_macro_on_cpu APPEND PROPERTY ENVIRONMENT IMAGEJ_JAR=${IMAGEJ_JAR})
endif()
