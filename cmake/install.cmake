# What `make install` installs. The component "runtime" is enough to run; "development" is for building on Tenon.
include(CMakePackageConfigHelpers)

install(TARGETS tenon-helper RUNTIME DESTINATION libexec/tenon COMPONENT runtime)
install(
  TARGETS tenon_shared tenon_static
  EXPORT tenon
  RUNTIME COMPONENT runtime
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development)
install(DIRECTORY include/tenon TYPE INCLUDE COMPONENT development)
if(SKBUILD) # the Python package reads its signatures from the headers
  install(DIRECTORY include/tenon TYPE INCLUDE COMPONENT runtime)
endif()

# CMake's package
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)
write_basic_package_version_file(tenon-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tenon NAMESPACE tenon:: FILE tenon-targets.cmake DESTINATION ${package_folder} COMPONENT development)
install(FILES packaging/tenon-config.cmake ${PROJECT_BINARY_DIR}/tenon-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

# pkg-config's, whose paths are relative so that the tree can be moved
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN tenon_dependencies " " pc_dependencies)
configure_file(packaging/tenon.pc.in tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

if(TENON_CORE_ONLY)
  return()
endif()
install(TARGETS tenon RUNTIME COMPONENT runtime)
if(NOT SKBUILD)
  install(PROGRAMS ${tenon_aliases} TYPE BIN COMPONENT runtime)
endif()
if(SKBUILD OR CMAKE_CROSSCOMPILING OR WIN32)
  return()
endif()

# The manual is made from the command's own help.
add_custom_command(
  OUTPUT tenon.1.gz
  COMMAND sh ${PROJECT_SOURCE_DIR}/packaging/manual.sh $<TARGET_FILE:tenon> tenon.1
  COMMAND gzip -9nf tenon.1
  DEPENDS tenon packaging/manual.sh)
add_custom_target(manual ALL DEPENDS tenon.1.gz)
install(FILES ${PROJECT_BINARY_DIR}/tenon.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT documents)
install(FILES packaging/completion.bash RENAME tenon DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        COMPONENT documents)
install(FILES packaging/completion.zsh RENAME _tenon DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions
        COMPONENT documents)
install(FILES LICENSE RENAME copyright TYPE DOC COMPONENT documents)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tenon contributors")
set(CPACK_PACKAGE_DESCRIPTION "A library and a command that train and run neural nets on any OpenCL device.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ocl-icd-libopencl1 | libopencl1, pocl-opencl-icd | opencl-icd")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "dataset-fashion-mnist, openmpi-bin")
include(CPack)
