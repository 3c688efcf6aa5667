# Instrumented, the reference would take most of a check's time, so the harness has a plain copy.
# The command line's tests run the instrumented one.
set(reference ${PROJECT_SOURCE_DIR}/cli/support/reference.c)
set_source_files_properties(${reference} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_library(test_harness STATIC harness/case.c harness/check_case.c harness/random_case.c
            ${reference})
target_include_directories(test_harness PUBLIC . harness)
target_link_libraries(test_harness PUBLIC polytap_support)

function(test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_harness)
endfunction()

# A test that is a CMake script; further arguments are its -D settings.
function(test_script name)
  add_test(NAME ${name}
           COMMAND ${CMAKE_COMMAND} ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.cmake)
endfunction()

# A test that only `ctest -C slow` runs; further arguments are its command.
function(slow_test name)
  add_test(NAME slow_${name} COMMAND ${ARGN} CONFIGURATIONS slow)
  set_tests_properties(slow_${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 7200)
endfunction()

# Each layer costs a compilation, so the seeds are shared out between tests that can run at once.
# Further arguments are their settings.
function(gpu_random_tests name program first_seed last_seed)
  set(each 50)
  foreach(seed RANGE ${first_seed} ${last_seed} ${each})
    add_test(NAME ${name}_${seed} COMMAND ${program} --device cuda --random ${each} --seed ${seed})
    set_tests_properties(${name}_${seed} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
  endforeach()
endfunction()

# ---- Values ----

test_program(check_layers harness/check_layers.c)
add_test(NAME cpu_random_layers COMMAND check_layers --device cpu --random 150)
gpu_random_tests(gpu_random_layers check_layers 1 150)
gpu_random_tests(gpu_random_layers_portable check_layers 1001 1100 POLYTAP_PORTABLE=1)
add_test(NAME cpu_random_gradients COMMAND check_layers --device cpu --gradients --random 60)
slow_test(cpu_random_gradients check_layers --device cpu --gradients --random 5000)
slow_test(gpu_random_gradients check_layers --device cuda --gradients --random 500)
slow_test(cpu_random_layers check_layers --device cpu --random 20000)
slow_test(gpu_random_layers check_layers --device cuda --random 1500)
slow_test(cpu_awkward check_layers --device cpu ${PROJECT_SOURCE_DIR}/bench/awkward.txt)
slow_test(gpu_awkward check_layers --device cuda ${PROJECT_SOURCE_DIR}/bench/awkward.txt)

# ---- The rest mirror the source's folders; the stand-in comes first, since others use it ----

file(GLOB layer_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bench/*.txt)
foreach(part standin harness core pass network stream cuda cpu cli fuzz faults limits)
  add_subdirectory(${part})
endforeach()
