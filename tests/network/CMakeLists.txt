set_source_files_properties(graph_reference.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_library(graph_harness STATIC test_graph.c graph_reference.c random_graph.c check_graph.c)
target_link_libraries(graph_harness PUBLIC test_harness)

function(network_program name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE graph_harness)
endfunction()

network_program(check_networks)
add_test(NAME cpu_random_networks COMMAND check_networks cpu 1 150 12)
add_test(NAME cpu_network_with_a_gradient_of_equal_terms COMMAND check_networks cpu 1962 1 20)
slow_test(cpu_random_networks check_networks cpu 1 30000 20)
slow_test(gpu_random_networks check_networks cuda 1 400 12)

# Each kernel costs a compilation, so the seeds are shared out between tests that can run at once.
foreach(seed RANGE 1 60 10)
  add_test(NAME gpu_random_networks_${seed} COMMAND check_networks cuda ${seed} 10 12)
  set_tests_properties(gpu_random_networks_${seed} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

add_test(NAME standin_random_networks COMMAND check_networks cuda 1 5 8)
slow_test(standin_random_networks check_networks cuda 1 100 12)
use_standin(standin_random_networks)
use_standin(slow_standin_random_networks)

network_program(test_rules)
add_test(NAME cpu_network_rules COMMAND test_rules cpu)
add_test(NAME gpu_network_rules COMMAND test_rules cuda)
set_tests_properties(gpu_network_rules PROPERTIES SKIP_RETURN_CODE 77)

network_program(test_one_pass_norms)
add_test(NAME gpu_one_pass_norms COMMAND test_one_pass_norms sizes)
add_test(NAME standin_one_pass_norms COMMAND test_one_pass_norms)
set_tests_properties(gpu_one_pass_norms PROPERTIES SKIP_RETURN_CODE 77)
use_standin(standin_one_pass_norms)

network_program(test_bad_graphs)
add_test(NAME bad_graphs COMMAND test_bad_graphs)

network_program(test_jobs)
target_link_libraries(test_jobs PRIVATE Threads::Threads)
add_test(NAME cpu_network_jobs COMMAND test_jobs cpu)
add_test(NAME gpu_network_jobs COMMAND test_jobs cuda)
add_test(NAME standin_network_jobs COMMAND test_jobs cuda)
set_tests_properties(gpu_network_jobs PROPERTIES SKIP_RETURN_CODE 77)
use_standin(standin_network_jobs)

network_program(test_memory)
target_include_directories(test_memory PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_test(NAME memory_plan COMMAND test_memory)

network_program(test_branches)
add_test(NAME gpu_branches COMMAND test_branches)
add_test(NAME standin_branches COMMAND test_branches)
set_tests_properties(gpu_branches PROPERTIES SKIP_RETURN_CODE 77)
use_standin(standin_branches)

network_program(test_workspace)
target_include_directories(test_workspace PRIVATE .)
add_test(NAME standin_workspace COMMAND test_workspace)
use_standin(standin_workspace)

network_program(test_planning_time)
slow_test(planning_time test_planning_time)

add_test(NAME example_vocoder COMMAND example_vocoder --explain)
add_test(NAME standin_example_vocoder COMMAND example_vocoder)
use_standin(standin_example_vocoder)
set_tests_properties(example_vocoder PROPERTIES PASS_REGULAR_EXPRESSION
                     "layers: 28\nother passes: 0\n.*12800 samples, right against float64")
