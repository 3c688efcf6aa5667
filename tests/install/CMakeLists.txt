# Someone else's project, which finds an installed polytap.
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(polytap 0.1 REQUIRED)
foreach(library polytap polytap_static)
  add_executable(with_${library} ../../examples/conv.c)
  target_link_libraries(with_${library} PRIVATE polytap::${library})
endforeach()
