set_source_files_properties(pass_reference.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
add_library(pass_harness STATIC pass_case.c pass_reference.c random_pass.c model_passes.c
            check_pass.c)
target_include_directories(pass_harness PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(pass_harness PUBLIC test_harness)
foreach(program check_passes time_passes test_compiles test_far_offsets test_new_lengths)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE pass_harness)
endforeach()

add_test(NAME cpu_random_passes COMMAND check_passes cpu random 1 150 8000)
add_test(NAME cpu_batch_of_passes COMMAND check_passes cpu batch 1001 40 2000)
slow_test(cpu_random_passes check_passes cpu random 1 10000 60000)
slow_test(cpu_model_passes check_passes cpu models 0 100 1)
slow_test(cpu_far_passes test_far_offsets cpu)

# Further arguments are those of check_passes, after the device.
function(test_on_gpu name)
  add_test(NAME gpu_${name} COMMAND check_passes cuda ${ARGN})
  set_tests_properties(gpu_${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
test_on_gpu(random_passes random 1 60 60000)
test_on_gpu(model_passes models 0 100 4)
test_on_gpu(batch_of_passes batch 1001 40 20000)
slow_test(gpu_random_passes check_passes cuda random 1 1500 200000)
slow_test(gpu_model_passes check_passes cuda models 0 100 1)
add_test(NAME gpu_far_passes COMMAND test_far_offsets cuda)
set_tests_properties(gpu_far_passes PROPERTIES SKIP_RETURN_CODE 77)

# On the stand-in, each pass costs a compilation.
add_test(NAME standin_random_passes COMMAND check_passes cuda random 1 12 4000)
add_test(NAME standin_wide_passes COMMAND check_passes cuda random 13 3 2000)
use_standin(standin_wide_passes PLANT_IN=.cu "PLANT_OLD=#if WIDE"
            "PLANT_NEW=#undef WIDE\n#define WIDE 1\n#if WIDE")
add_test(NAME standin_batch_of_passes COMMAND check_passes cuda batch 1001 12 2000)
slow_test(standin_random_passes check_passes cuda random 1 600 30000)
slow_test(standin_model_passes check_passes cuda models 0 100 12)
slow_test(standin_far_passes test_far_offsets cuda)
target_link_options(test_new_lengths PRIVATE LINKER:--wrap=pt_load_kernel)
add_test(NAME passes_at_new_lengths COMMAND test_new_lengths)
foreach(test standin_random_passes standin_batch_of_passes slow_standin_random_passes
        slow_standin_model_passes slow_standin_far_passes passes_at_new_lengths)
  use_standin(${test})
endforeach()

# The real NVRTC, for the oldest architecture. Tracking its allocations would take longer than it.
add_test(NAME passes_compile COMMAND test_compiles)
use_standin(passes_compile POLYTAP_LIBNVRTC= STANDIN_ARCHITECTURE=80
            ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=0:poison_heap=0:detect_leaks=0)
set_tests_properties(passes_compile PROPERTIES SKIP_RETURN_CODE 77)
