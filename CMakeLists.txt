cmake_minimum_required(VERSION 3.18)
project(
  tenon
  VERSION 0.1.0
  DESCRIPTION "Deep learning in C, on any OpenCL device"
  LANGUAGES C)
include(GNUInstallDirs)

option(TENON_TESTS "Build the tests, which need cmocka" ON)
option(TENON_EXAMPLES "Build the examples" ON)
option(TENON_CORE_ONLY "Leave out model files and the command, and so do without cJSON" OFF)
option(TENON_WERROR "Treat compiler warnings as errors" ON)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
# Messages are cut to fit their buffers on purpose.
add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
# Sanitizers make GCC warn of what is not so.
if(TENON_WERROR AND NOT TENON_SANITIZE)
  add_compile_options(-Werror)
endif()
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  add_link_options(LINKER:--as-needed)
endif()
if(MINGW)
  add_compile_definitions(__USE_MINGW_ANSI_STDIO=1 WIN32_LEAN_AND_MEAN)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()
if(TENON_SANITIZE MATCHES fuzzer)
  add_compile_definitions(TN_FUZZING)
endif()

find_package(ZLIB REQUIRED)
if(NOT TENON_CORE_ONLY)
  find_library(CJSON_LIBRARY cjson REQUIRED)
  find_path(CJSON_INCLUDE_DIR cjson/cJSON.h REQUIRED)
endif()

# Each NAME.cl, and the table of tuned schedules, becomes the string `skeleton_NAME`.
file(GLOB_RECURSE skeletons CONFIGURE_DEPENDS src/*.cl src/plan/schedule/tuned.txt)
add_custom_command(
  OUTPUT skeletons.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${skeletons}" -DOUTPUT=skeletons.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${skeletons} cmake/embed.cmake
  VERBATIM)

# A saved plan serves only the source that made it.
set(planner include src/base src/graph src/hardware src/kernels src/opencl src/plan src/run)
list(TRANSFORM planner REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*")
file(GLOB_RECURSE planner_files CONFIGURE_DEPENDS ${planner})
add_custom_command(
  OUTPUT digest.c
  COMMAND ${CMAKE_COMMAND} "-DPATTERNS=${planner}" -DOUTPUT=digest.c -P ${PROJECT_SOURCE_DIR}/cmake/digest.cmake
  DEPENDS ${planner_files} cmake/digest.cmake
  VERBATIM)

# The library with its internal symbols in reach. cmake/libraries.cmake makes the installed forms from its objects.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "_posix\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "_windows\\.c$")
endif()
if(TENON_CORE_ONLY)
  list(FILTER sources EXCLUDE REGEX "^src/(formats|model|train)/")
endif()
add_library(tenon_internal STATIC ${sources} skeletons.c digest.c)
target_compile_definitions(tenon_internal PRIVATE TN_BUILDING)
target_include_directories(tenon_internal PUBLIC include src)
target_include_directories(tenon_internal SYSTEM PUBLIC ${ZLIB_INCLUDE_DIRS} ${CJSON_INCLUDE_DIR})
target_link_libraries(tenon_internal PUBLIC ${ZLIB_LIBRARIES} ${CJSON_LIBRARY})
if(NOT WIN32)
  target_link_libraries(tenon_internal PUBLIC -pthread -ldl -lm)
endif()
set_source_files_properties(src/opencl/worker.c PROPERTIES COMPILE_DEFINITIONS
                                                           TN_HELPER_FOLDER="${CMAKE_INSTALL_PREFIX}/libexec/tenon")
include(cmake/optional.cmake)
include(cmake/libraries.cmake)

# The library looks for its helper in libexec/tenon, from its own folder and the two above.
add_executable(tenon-helper helper/main.c)
target_link_libraries(tenon-helper PRIVATE tenon_internal)
set_target_properties(tenon-helper PROPERTIES RUNTIME_OUTPUT_DIRECTORY libexec/tenon)
add_dependencies(tenon_shared tenon-helper)

if(NOT TENON_CORE_ONLY)
  file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
  add_executable(tenon ${cli_sources})
  target_include_directories(tenon PRIVATE cli)
  target_link_libraries(tenon PRIVATE tenon_internal)
  add_dependencies(tenon tenon-helper)
  # The command acts as these programs when it is called by their names.
  foreach(name deepcl_train deepcl_predict)
    set(alias ${PROJECT_BINARY_DIR}/${name}${CMAKE_EXECUTABLE_SUFFIX})
    list(APPEND tenon_aliases ${alias})
    add_custom_command(
      TARGET tenon POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E $<IF:$<BOOL:${WIN32}>,copy,create_symlink> $<TARGET_FILE_NAME:tenon> ${alias})
  endforeach()
endif()

if(TENON_EXAMPLES AND NOT TENON_CORE_ONLY)
  file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
  foreach(source ${examples})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE tenon_internal)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples)
  endforeach()
endif()

# The cost model alone, for bench/fit_costs.py. The source distribution leaves out bench/.
if(EXISTS ${PROJECT_SOURCE_DIR}/bench)
  add_library(cost_model MODULE EXCLUDE_FROM_ALL bench/cost_model.c)
  target_link_libraries(cost_model PRIVATE tenon_internal)
endif()

include(cmake/mpi.cmake)
include(cmake/install.cmake)
if(TENON_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
endif()
