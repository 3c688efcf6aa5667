add_library(test_harness STATIC case.c check_case.c random_case.c)
target_include_directories(test_harness PUBLIC .)
target_link_libraries(test_harness PUBLIC polytap_support)

add_executable(check_layers check_layers.c)
target_link_libraries(check_layers PRIVATE test_harness)

add_test(NAME cpu_random_layers COMMAND check_layers --device cpu --random 1000)
add_test(NAME gpu_random_layers COMMAND check_layers --device cuda --random 150)
add_test(NAME gpu_random_layers_portable COMMAND check_layers --device cuda --random 100 --seed 1001)
set_tests_properties(gpu_random_layers_portable PROPERTIES ENVIRONMENT POLYTAP_PORTABLE=1)
set_tests_properties(gpu_random_layers gpu_random_layers_portable PROPERTIES SKIP_RETURN_CODE 77)

foreach(part standin cuda cpu)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
