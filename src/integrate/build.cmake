airy_kernels(integrate_shapes src/integrate/cpu/simd/shapes.c)
airy_kernels(integrate_shares src/integrate/cpu/simd/shares.c)
airy_kernels(integrate_lanes src/integrate/cpu/simd/lanes.c)
airy_kernels(integrate_bins src/integrate/cpu/simd/bins.c)
airy_gpu_program(common airy_integrate_program
  gpu/kernels/integrate/shared.h gpu/kernels/integrate/integrate.cl)

# The table of detectors becomes the rows of a C array. Empty numbers are zeros.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/integrate/detector/detectors.csv)
file(STRINGS src/integrate/detector/detectors.csv rows REGEX "^[A-Z]")
list(TRANSFORM rows REPLACE ",,,,(,,)$" ",0,0,0,0\\1")
list(TRANSFORM rows REPLACE "^(.+),(.*),([a-z]+),(.+,.+),(.+,.+),(.*),(.*)$"
  "{\"\\1\", \"\\2\", AIRY_INTEGRATE_DETECTOR_\\3, {\\4}, {\\5}, {\"\\6\", \"\\7\"}},")
list(JOIN rows "\n" rows)
file(CONFIGURE OUTPUT generated/detector_rows.inc CONTENT "${rows}\n")

# So does that of the sensors' attenuation.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/integrate/detector/sensors.csv)
file(STRINGS src/integrate/detector/sensors.csv rows REGEX "^[A-Z]")
list(TRANSFORM rows REPLACE "^([^,]+),(.+)$" "{\"\\1\", \\2},")
list(JOIN rows "\n" rows)
file(CONFIGURE OUTPUT generated/sensor_rows.inc CONTENT "${rows}\n")
