# The shared and the static library, which export only the public API.
get_target_property(tenon_dependencies tenon_internal INTERFACE_LINK_LIBRARIES)

add_library(tenon_shared SHARED $<TARGET_OBJECTS:tenon_internal>)
target_link_libraries(tenon_shared PRIVATE ${tenon_dependencies})
set_target_properties(tenon_shared PROPERTIES OUTPUT_NAME tenon EXPORT_NAME tenon LINKER_LANGUAGE C)
add_dependencies(tenon_shared tenon_internal)
if(NOT SKBUILD) # a wheel can't hold links
  set_target_properties(tenon_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

# Once all objects are linked into one, their hidden symbols can be made local, and clash with none of a user's.
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  add_custom_command(
    OUTPUT tenon.o
    COMMAND ${CMAKE_LINKER} -r -o tenon.o $<TARGET_OBJECTS:tenon_internal>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden tenon.o
    DEPENDS tenon_internal
    COMMAND_EXPAND_LISTS)
  add_library(tenon_static STATIC tenon.o)
else()
  add_library(tenon_static STATIC $<TARGET_OBJECTS:tenon_internal>)
  add_dependencies(tenon_static tenon_internal)
endif()
target_link_libraries(tenon_static PRIVATE ${tenon_dependencies})
set_target_properties(tenon_static PROPERTIES OUTPUT_NAME tenon EXPORT_NAME static LINKER_LANGUAGE C)

foreach(library tenon_shared tenon_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
