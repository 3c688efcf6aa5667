test_script(variants ${polytap} -DONE_IN=7)
slow_test(variants ${CMAKE_COMMAND} ${polytap} -DONE_IN=1
          -P ${CMAKE_CURRENT_SOURCE_DIR}/test_variants.cmake)
use_standin(variants)
use_standin(slow_variants)

test_program(test_packed_weight test_packed_weight.c)
add_test(NAME standin_packed_weight COMMAND test_packed_weight)
use_standin(standin_packed_weight)
add_test(NAME gpu_packed_weight COMMAND test_packed_weight)
set_tests_properties(gpu_packed_weight PROPERTIES SKIP_RETURN_CODE 77)

test_program(check_any_tiling ../../harness/check_layers.c any_tiling.c)
target_include_directories(check_any_tiling PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(check_any_tiling PRIVATE LINKER:--wrap=pt_rate_tiling)
add_test(NAME standin_any_tiling COMMAND check_any_tiling --device cuda --random 20 --seed 4001)
use_standin(standin_any_tiling)
gpu_random_tests(gpu_any_tiling check_any_tiling 5001 5100)
