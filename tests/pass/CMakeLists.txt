set_source_files_properties(pass_reference.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_library(pass_harness STATIC pass_case.c pass_reference.c random_pass.c model_passes.c
            check_pass.c)
target_include_directories(pass_harness PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(pass_harness PUBLIC test_harness)
add_executable(check_passes check_passes.c)
target_link_libraries(check_passes PRIVATE pass_harness)

add_test(NAME cpu_random_passes COMMAND check_passes cpu random 1 150 8000)
add_test(NAME cpu_batch_of_passes COMMAND check_passes cpu batch 1001 40 2000)
slow_test(cpu_random_passes check_passes cpu random 1 10000 60000)
slow_test(cpu_model_passes check_passes cpu models 0 100 1)
