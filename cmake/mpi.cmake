# MPI stays in a library of its own beside the helper, which Tenon loads only under a launcher.
option(TENON_WITH_MPI "Use MPI if it is installed" ON)
if(TENON_WITH_MPI AND NOT WIN32 AND NOT TENON_CORE_ONLY)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(NOT TENON_WITH_MPI OR NOT MPI_C_FOUND)
  message(STATUS "Building without MPI")
  return()
endif()

add_library(tenon-mpi MODULE mpi/plugin.c)
target_include_directories(tenon-mpi PRIVATE include src)
target_link_libraries(tenon-mpi PRIVATE MPI::MPI_C)
set_target_properties(tenon-mpi PROPERTIES PREFIX "" SUFFIX .so LIBRARY_OUTPUT_DIRECTORY libexec/tenon
                                           INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(tenon tenon-mpi)
install(TARGETS tenon-mpi LIBRARY DESTINATION libexec/tenon COMPONENT runtime)
