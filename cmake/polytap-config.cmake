# Defines polytap::polytap, the shared library, and polytap::polytap_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/polytap-targets.cmake)
