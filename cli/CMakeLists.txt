# What the command line shares with the tests: the float64 reference, and files of layer text.
add_library(polytap_support STATIC
  support/comparison.c support/elements.c support/layer_list.c support/reference.c)
target_include_directories(polytap_support PUBLIC support)
target_link_libraries(polytap_support PUBLIC polytap_static m)

add_library(polytap_commands STATIC
  bench.c cache.c cpu_meter.c explain.c gpu_meter.c measure.c meter.c print.c task.c
  tensor_probe.c)
target_link_libraries(polytap_commands PUBLIC polytap_support ${CMAKE_DL_LIBS})

# The probe must be FMAs in registers, whatever the build type.
set_source_files_properties(cpu_meter.c PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

find_package(OpenMP QUIET COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(polytap_commands PUBLIC OpenMP::OpenMP_C)
else()
  target_compile_options(polytap_commands PRIVATE -Wno-unknown-pragmas)
endif()

add_executable(polytap_cli main.c)
target_link_libraries(polytap_cli PRIVATE polytap_commands)
set_target_properties(polytap_cli PROPERTIES OUTPUT_NAME polytap)
