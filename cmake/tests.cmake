# Each tests/AREA/test_NAME.c or .py is one CTest test, with the labels AREA and "c" or "python".
find_library(CMOCKA_LIBRARY cmocka)
find_path(CMOCKA_INCLUDE_DIR cmocka.h)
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
endfunction()

file(GLOB support CONFIGURE_DEPENDS tests/support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC tests)
target_include_directories(test_support SYSTEM PUBLIC ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC tenon_internal ${CMOCKA_LIBRARY})
add_dependencies(test_support tenon-helper)

file(GLOB_RECURSE c_tests CONFIGURE_DEPENDS tests/*/test_*.c)
foreach(source ${c_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  tenon_add_test(${name} ${source} c ${name})
endforeach()

file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} tests/*/test_*.py)
foreach(source ${python_tests})
  tenon_add_test(${source} ${source} python ${TENON_PYTHON} -m pytest -q -ra -p no:cacheprovider ${source})
  # pytest's status when the whole file skips itself
  set_tests_properties(${source} PROPERTIES SKIP_RETURN_CODE 5)
endforeach()
