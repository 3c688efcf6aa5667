set(polytap -DPOLYTAP=$<TARGET_FILE:polytap_cli>)
set(arrangements ${CMAKE_CURRENT_SOURCE_DIR}/arrangements.txt ${CMAKE_CURRENT_SOURCE_DIR}/switches.txt)

# Every arrangement, on the stand-in and on a real GPU.
function(test_arrangements name options)
  foreach(where standin gpu)
    add_test(NAME ${where}_${name} COMMAND check_layers --device cuda ${options} ${arrangements})
  endforeach()
  use_standin(standin_${name} ${ARGN})
  set_tests_properties(gpu_${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
endfunction()
test_arrangements(fp32 "--math;fp32")
test_arrangements(bfloat16 "--dtype;bfloat16")
test_arrangements(tf32_portable "--math;tf32" POLYTAP_PORTABLE=1)

foreach(architecture 80 89 90 100 120)
  add_test(NAME compiles_for_sm_${architecture}
           COMMAND ${CMAKE_COMMAND} ${polytap} -DARCHITECTURE=${architecture}
                   -DFLAGSHIP=${PROJECT_SOURCE_DIR}/bench/flagship.txt
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/test_architectures.cmake)
  use_standin(compiles_for_sm_${architecture})
  set_tests_properties(compiles_for_sm_${architecture}
                       PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endforeach()

test_script(cache ${polytap} -DCHECK_LAYERS=$<TARGET_FILE:check_layers>)
test_script(wide -DCHECK_LAYERS=$<TARGET_FILE:check_layers>)
test_script(missing ${polytap})
test_script(variants ${polytap})
test_program(test_devices test_devices.c)
add_test(NAME devices COMMAND test_devices)
foreach(test cache variants wide missing devices)
  use_standin(${test})
endforeach()

test_program(test_packed_weight test_packed_weight.c)
add_test(NAME standin_packed_weight COMMAND test_packed_weight)
use_standin(standin_packed_weight)
add_test(NAME gpu_packed_weight COMMAND test_packed_weight)
set_tests_properties(gpu_packed_weight PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME standin_steps COMMAND test_steps cuda)
use_standin(standin_steps)
add_test(NAME cpu_arrangements COMMAND check_layers --device cpu ${arrangements})

test_program(test_reached test_reached.c)
target_include_directories(test_reached PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(test_reached PRIVATE LINKER:--wrap=pt_load_kernel)
foreach(multiprocessors 2 132) # the stand-in's, and an H100's
  add_test(NAME reached_on_${multiprocessors} COMMAND test_reached ${arrangements})
  use_standin(reached_on_${multiprocessors} STANDIN_MULTIPROCESSORS=${multiprocessors})
endforeach()

test_program(check_any_tiling ../check_layers.c any_tiling.c)
target_include_directories(check_any_tiling PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(check_any_tiling PRIVATE LINKER:--wrap=pt_rate_tiling)
add_test(NAME standin_any_tiling COMMAND check_any_tiling --device cuda --random 20 --seed 4001)
use_standin(standin_any_tiling)
add_test(NAME gpu_any_tiling COMMAND check_any_tiling --device cuda --random 100 --seed 5001)
set_tests_properties(gpu_any_tiling PROPERTIES SKIP_RETURN_CODE 77)
