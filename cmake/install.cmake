# What cmake --install and cpack give. All of it still works after the prefix is moved.

install(TARGETS airy)
install(TARGETS libairy EXPORT airy INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

file(RELATIVE_PATH pc_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/airy.pc.in airy.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/airy.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/airy)
write_basic_package_version_file(airy-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/airy-config-version.cmake DESTINATION ${package})
install(EXPORT airy NAMESPACE airy:: FILE airy-config.cmake DESTINATION ${package})

install(DIRECTORY inputs jobs imagej DESTINATION ${CMAKE_INSTALL_DATADIR}/airy
  USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md CONTRIBUTING.md CITATION.cff LICENSE
  DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES cmake/completion.bash RENAME airy
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

add_custom_command(OUTPUT airy.1 DEPENDS airy cmake/man_page.cmake cmake/airy.1.in
  COMMAND ${CMAKE_COMMAND} -DAIRY=$<TARGET_FILE:airy> -DVERSION=${PROJECT_VERSION}
    -P ${PROJECT_SOURCE_DIR}/cmake/man_page.cmake)
add_custom_target(man_page ALL DEPENDS airy.1)
install(FILES ${PROJECT_BINARY_DIR}/airy.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The airy maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "airy simulates radio visibilities, solves Laplace and Poisson grids, integrates
diffraction frames, propagates light, and restores and filters image stacks.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(AIRY_PLOTS)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS fonts-dejavu-core)
endif()
if(AIRY_MPI)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openmpi-bin)
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS opencl-icd)
if(TARGET airy-cuda) # dpkg-shlibdeps must find the driver, which is no package's
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/stubs)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/stubs)
  file(CREATE_LINK ${CUDA_cuda_driver_LIBRARY} ${PROJECT_BINARY_DIR}/stubs/libcuda.so.1 SYMBOLIC)
endif()
include(CPack)
