# A project of its own, so that nothing else needs oneDNN.
cmake_minimum_required(VERSION 3.18)
project(polytap_onednn LANGUAGES C)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_subdirectory(../.. polytap EXCLUDE_FROM_ALL)

find_path(DNNL_INCLUDE oneapi/dnnl/dnnl.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

add_executable(versus_onednn main.c peer.c)
target_compile_options(versus_onednn PRIVATE -Wall -Wextra)
target_include_directories(versus_onednn SYSTEM PRIVATE ${DNNL_INCLUDE})
target_link_libraries(versus_onednn PRIVATE polytap_support ${DNNL_LIBRARY})
