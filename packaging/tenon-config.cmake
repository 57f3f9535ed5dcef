# Defines tenon::tenon, the shared library, and tenon::static.
include(${CMAKE_CURRENT_LIST_DIR}/tenon-targets.cmake)
