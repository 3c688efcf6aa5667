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

# The kernels that the benchmarks run on an H100.
test_program(check_benchmarked check_benchmarked.c)
target_include_directories(check_benchmarked PRIVATE ${PROJECT_SOURCE_DIR}/src)
foreach(function pt_begin_search pt_cut_strips pt_add_tap_gemm pt_load_kernel)
  target_link_options(check_benchmarked PRIVATE LINKER:--wrap=${function})
endforeach()
add_test(NAME standin_benchmarked COMMAND check_benchmarked 5 ${PROJECT_SOURCE_DIR}/bench/nearby.txt)
slow_test(standin_benchmarked check_benchmarked 1 ${layer_files})
use_standin(standin_benchmarked STANDIN_MULTIPROCESSORS=132)
use_standin(slow_standin_benchmarked STANDIN_MULTIPROCESSORS=132)
foreach(shift RANGE 5)
  add_test(NAME gpu_benchmarked_${shift} COMMAND check_benchmarked 6+${shift} ${layer_files})
  set_tests_properties(gpu_benchmarked_${shift} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# With the real NVRTC. Keeping track of its allocations would take longer than compiling.
test_program(test_compiler_log test_compiler_log.c)
target_include_directories(test_compiler_log PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(test_compiler_log PRIVATE LINKER:--wrap=pt_compile)
set(for_an_h100 STANDIN_MULTIPROCESSORS=132
    ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=0:poison_heap=0:detect_leaks=0)
add_test(NAME compiler_log COMMAND test_compiler_log ${PROJECT_SOURCE_DIR}/bench/flagship.txt)
set_tests_properties(compiler_log PROPERTIES SKIP_RETURN_CODE 77)
use_standin(compiler_log ${for_an_h100} POLYTAP_LIBNVRTC=)
slow_test(compiler_log test_compiler_log ${layer_files})
use_standin(slow_compiler_log ${for_an_h100} ALL_MODES=1 POLYTAP_LIBNVRTC=)

# `make test-slow` puts NVRTC 12.8 there, which PyTorch's cu128 builds use.
slow_test(compiler_log_12_8 test_compiler_log ${layer_files})
use_standin(slow_compiler_log_12_8 ${for_an_h100} ALL_MODES=1
            POLYTAP_LIBNVRTC=${PROJECT_SOURCE_DIR}/build/nvrtc-12.8/nvidia/cuda_nvrtc/lib/libnvrtc.so.12)
