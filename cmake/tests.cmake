# Each tests/AREA/test_NAME.c or .py is one CTest test, with the labels AREA and "c" or "python".
# These have the label "slow" too, and are left to `make test-slow`. The longest come first, and start first.
set(slow_tests
    tests/faults/test_faults.py
    test_kernels
    tests/vendors/test_compilers.py
    test_attention
    tests/python/test_python_install.py
    tests/onnx/test_conformance.py
    tests/onnx/test_packed_weights.py
    tests/onnx/test_quantized.py
    test_small_weights
    tests/train/test_ranks.py
    tests/python/test_python_faults.py
    tests/packaging/test_install.py)

if(CMAKE_CROSSCOMPILING AND WIN32)
  add_library(test_runner STATIC tests/windows/runner_windows.c)
  set(CMOCKA_LIBRARY test_runner)
  set(CMOCKA_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/tests/windows)
else()
  find_library(CMOCKA_LIBRARY cmocka)
  find_path(CMOCKA_INCLUDE_DIR cmocka.h)
endif()
if(NOT CMOCKA_LIBRARY OR NOT CMOCKA_INCLUDE_DIR)
  message(STATUS "Building without tests, since cmocka is missing")
  return()
endif()
set(TENON_PYTHON python3 CACHE STRING "The Python that runs pytest")

function(tenon_add_test name source language)
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(area ${folder} NAME)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${area};${language}" TIMEOUT 1200 ENVIRONMENT
                                          "TENON_BUILD=${PROJECT_BINARY_DIR}")
  list(FIND slow_tests ${name} place)
  if(place GREATER_EQUAL 0)
    math(EXPR cost "20 - ${place}")
    set_tests_properties(${name} PROPERTIES LABELS "${area};${language};slow" COST ${cost})
  endif()
endfunction()

file(GLOB support CONFIGURE_DEPENDS tests/support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC tests)
target_include_directories(test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC tenon_internal ${CMOCKA_LIBRARY})
add_dependencies(test_support tenon-helper)

file(GLOB_RECURSE c_tests CONFIGURE_DEPENDS tests/*/test_*.c)
if(TENON_CORE_ONLY OR WIN32)
  list(FILTER c_tests INCLUDE REGEX "/tests/(base|engine|nn|opencl)/[^/]*$")
endif()
if(WIN32)
  list(FILTER c_tests EXCLUDE REGEX "_posix\\.c$")
else()
  list(FILTER c_tests EXCLUDE REGEX "_windows\\.c$")
endif()
foreach(source ${c_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  tenon_add_test(${name} ${source} c ${name})
endforeach()

if(TENON_CORE_ONLY OR WIN32)
  return()
endif()

file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tests/*/test_*.py)
foreach(source ${python_tests})
  tenon_add_test(${source} ${source} python ${TENON_PYTHON} -m pytest -q -p no:cacheprovider ${source})
  # pytest's status when the whole file skips itself
  set_tests_properties(${source} PROPERTIES SKIP_RETURN_CODE 5)
endforeach()

# The faulty driver, and a program that meets it through the C API.
find_path(OPENCL_LAYER_INCLUDE_DIR CL/cl_layer.h)
if(OPENCL_LAYER_INCLUDE_DIR AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  file(GLOB layer_sources CONFIGURE_DEPENDS tests/faults/layer/*.c)
  add_library(fault_layer MODULE ${layer_sources})
  target_include_directories(fault_layer SYSTEM PRIVATE ${OPENCL_LAYER_INCLUDE_DIR})
  add_executable(fault_client tests/faults/client.c)
  target_link_libraries(fault_client PRIVATE tenon_shared -pthread)
  set_target_properties(fault_layer fault_client PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests RUNTIME_OUTPUT_DIRECTORY tests)
endif()

# Each tests/AREA/fuzz_NAME.c is a libFuzzer target; scripts/fuzz.sh runs them. Other builds list them for linting.
file(GLOB fuzzers CONFIGURE_DEPENDS tests/*/fuzz_*.c)
add_custom_target(fuzzers)
foreach(source ${fuzzers})
  get_filename_component(name ${source} NAME_WE)
  if(TENON_SANITIZE MATCHES fuzzer)
    add_executable(${name} ${source})
    add_dependencies(fuzzers ${name})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY fuzz)
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  target_link_libraries(${name} PRIVATE test_support)
endforeach()
