# Instrumented, the reference would take most of a check's time, so the harness has a plain copy.
# The command line's tests run the instrumented one.
set(reference ${PROJECT_SOURCE_DIR}/cli/support/reference.c)
set_source_files_properties(${reference} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_library(test_harness STATIC case.c check_case.c random_case.c ${reference})
target_include_directories(test_harness PUBLIC .)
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

test_program(check_layers check_layers.c)
add_test(NAME cpu_random_layers COMMAND check_layers --device cpu --random 150)
gpu_random_tests(gpu_random_layers check_layers 1 150)
gpu_random_tests(gpu_random_layers_portable check_layers 1001 1100 POLYTAP_PORTABLE=1)
slow_test(cpu_random_layers check_layers --device cpu --random 20000)
slow_test(gpu_random_layers check_layers --device cuda --random 1500)
slow_test(cpu_awkward check_layers --device cpu ${PROJECT_SOURCE_DIR}/bench/awkward.txt)
slow_test(gpu_awkward check_layers --device cuda ${PROJECT_SOURCE_DIR}/bench/awkward.txt)

test_program(test_steps test_steps.c)
add_test(NAME cpu_steps COMMAND test_steps cpu)
add_test(NAME gpu_steps COMMAND test_steps cuda)
set_tests_properties(gpu_steps PROPERTIES SKIP_RETURN_CODE 77)

test_program(faulty_check_layers check_layers.c faulty_run.c faulty_kernels.c)
target_include_directories(faulty_check_layers PRIVATE ${PROJECT_SOURCE_DIR}/src)
test_program(faulty_polytap faulty_run.c ${PROJECT_SOURCE_DIR}/cli/main.c)
target_link_libraries(faulty_polytap PRIVATE polytap_commands)
target_link_options(faulty_check_layers PRIVATE LINKER:--wrap=polytap_run,--wrap=pt_kernels_generic)
target_link_options(faulty_polytap PRIVATE LINKER:--wrap=polytap_run)
test_script(planted_faults -DCHECK_LAYERS=$<TARGET_FILE:faulty_check_layers>
            -DPOLYTAP=$<TARGET_FILE:faulty_polytap>)

# ---- The C API ----

test_program(test_bad_input test_bad_input.c)
add_test(NAME bad_input COMMAND test_bad_input)

file(GLOB layer_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bench/*.txt)
test_program(test_layer_text test_layer_text.c)
add_test(NAME layer_text COMMAND test_layer_text ${layer_files})

add_executable(example_conv ${PROJECT_SOURCE_DIR}/examples/conv.c)
target_link_libraries(example_conv PRIVATE polytap)
test_script(example -DEXAMPLE=$<TARGET_FILE:example_conv>)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  add_executable(test_header test_header.cpp)
  set_target_properties(test_header PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF)
  target_compile_options(test_header PRIVATE -pedantic-errors)
  target_link_libraries(test_header PRIVATE polytap)
  add_test(NAME header_as_cxx COMMAND test_header)
else()
  add_test(NAME header_as_cxx COMMAND ${CMAKE_COMMAND} -E echo "skipped: there is no C++ compiler")
endif()

# ---- The command line ----

test_script(command_line -DPOLYTAP=$<TARGET_FILE:polytap_cli>)

find_program(PTXAS ptxas HINTS /usr/local/cuda/bin)
add_executable(write_probe write_probe.c ${PROJECT_SOURCE_DIR}/cli/tensor_probe.c)
target_include_directories(write_probe PRIVATE ${PROJECT_SOURCE_DIR}/cli)
test_script(probe -DWRITE_PROBE=$<TARGET_FILE:write_probe> -DPTXAS=${PTXAS})
set_tests_properties(header_as_cxx probe PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")

foreach(part standin cuda cpu fuzz faults limits)
  add_subdirectory(${part})
endforeach()

test_script(off_by_one -DCHECK_LAYERS=$<TARGET_FILE:faulty_check_layers>)
use_standin(off_by_one)

set(long_sums --data positive ${CMAKE_CURRENT_SOURCE_DIR}/long_sums.txt)
add_test(NAME cpu_long_sums COMMAND check_layers --device cpu ${long_sums})
add_test(NAME gpu_long_sums COMMAND check_layers --device cuda ${long_sums})
add_test(NAME standin_long_sums COMMAND check_layers --device cuda ${long_sums})
set_tests_properties(gpu_long_sums PROPERTIES SKIP_RETURN_CODE 77)
use_standin(standin_long_sums)

add_library(timing_driver SHARED timing_driver.c)
target_link_libraries(timing_driver PRIVATE standin_cuda)
test_script(bench_on_standin -DPOLYTAP=$<TARGET_FILE:polytap_cli>)
use_standin(bench_on_standin POLYTAP_LIBCUDA=$<TARGET_FILE:timing_driver>)
