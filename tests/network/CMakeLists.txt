set_source_files_properties(graph_reference.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_library(graph_harness STATIC test_graph.c graph_reference.c random_graph.c check_graph.c)
target_link_libraries(graph_harness PUBLIC test_harness)

function(network_program name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE graph_harness)
endfunction()

network_program(check_networks)
add_test(NAME cpu_random_networks COMMAND check_networks cpu 1 150 12)
slow_test(cpu_random_networks check_networks cpu 1 30000 20)
slow_test(gpu_random_networks check_networks cuda 1 400 12)

# Each kernel costs a compilation, so the seeds are shared out between tests that can run at once.
foreach(seed RANGE 1 60 10)
  add_test(NAME gpu_random_networks_${seed} COMMAND check_networks cuda ${seed} 10 12)
  set_tests_properties(gpu_random_networks_${seed} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
