set(shapes ${CMAKE_CURRENT_SOURCE_DIR}/shapes.txt)
add_test(NAME cpu_gradient_shapes COMMAND check_layers --device cpu ${shapes})

# Further arguments are settings.
function(test_gradients name options)
  set(check check_layers --device cuda ${options} ${shapes})
  add_test(NAME gpu_gradients_${name} COMMAND ${check})
  slow_test(standin_gradients_${name} ${check})
  use_standin(slow_standin_gradients_${name} ${ARGN})
  set_tests_properties(gpu_gradients_${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
endfunction()
test_gradients(fp32 "--math;fp32")
test_gradients(bfloat16 "--dtype;bfloat16")
test_gradients(float16_portable "--dtype;float16" POLYTAP_PORTABLE=1)
test_gradients(tf32 "--math;tf32")
test_gradients(tf32_portable "--math;tf32" POLYTAP_PORTABLE=1)

add_test(NAME standin_gradients
         COMMAND check_layers --device cuda --dtype bfloat16 --data integers ${shapes})
add_test(NAME standin_random_gradients COMMAND check_layers --device cuda --gradients --random 8)
slow_test(standin_random_gradients check_layers --device cuda --gradients --random 300)
foreach(test standin_gradients standin_random_gradients slow_standin_random_gradients)
  use_standin(${test})
endforeach()

# A large weight's few parts need many multiprocessors, and several runs of a long sum need few.
set(few_parts check_layers --device cuda --dtype bfloat16 --data integers
              "conv_weight_gradient input=1x128x1400 out=256 kernel=8 layout=channels_last")
set(long_runs check_layers --device cuda --dtype float16 --data signed
              "conv_weight_gradient input=1x32x130x260 out=32 kernel=2 layout=channels_last")
add_test(NAME gpu_gradient_in_few_parts COMMAND ${few_parts})
set_tests_properties(gpu_gradient_in_few_parts PROPERTIES SKIP_RETURN_CODE 77)
slow_test(standin_gradient_in_few_parts ${few_parts})
use_standin(slow_standin_gradient_in_few_parts STANDIN_MULTIPROCESSORS=132)
add_test(NAME standin_gradient_in_long_runs COMMAND ${long_runs})
use_standin(standin_gradient_in_long_runs)

# Ten million terms of one sign, on which rounding errors add up fastest.
foreach(device cpu cuda)
  slow_test(${device}_long_gradients check_layers --device ${device} --data positive
            "conv_weight_gradient input=10x2x1000000 out=9 kernel=2 bias"
            "conv_weight_gradient input=10x2x1000x1000 out=2 kernel=2 groups=2")
endforeach()
