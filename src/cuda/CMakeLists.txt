# The kernels' sources, and the headers that they share with the core, travel inside the library.
# They include each other by their paths from src/.
file(GLOB kernels CONFIGURE_DEPENDS device/*.h */kernels/*.cu */kernels/*.h)
foreach(header portable axis pointwise index_map history)
  list(APPEND kernels ${PROJECT_SOURCE_DIR}/src/core/${header}.h)
endforeach()
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.c)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DROOT=${PROJECT_SOURCE_DIR}/src
          -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
polytap_part(polytap_cuda ${sources} ${embedded})
