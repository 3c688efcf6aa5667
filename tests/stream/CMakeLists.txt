function(stream_program name)
  add_executable(${name} ${name}.c ${ARGN})
  target_include_directories(${name} PRIVATE ../network)
  target_link_libraries(${name} PRIVATE graph_harness)
endfunction()

stream_program(check_streams random_signal_graph.c)
add_test(NAME cpu_random_streams COMMAND check_streams cpu 1 60 6)
slow_test(cpu_random_streams check_streams cpu 1 3000 8)
add_test(NAME gpu_random_streams COMMAND check_streams cuda 1 12 4)
slow_test(gpu_random_streams check_streams cuda 1 200 6)
set_tests_properties(gpu_random_streams PROPERTIES SKIP_RETURN_CODE 77)
slow_test(standin_random_streams check_streams cuda 1 40 4)
use_standin(slow_standin_random_streams)

stream_program(test_slots)
add_test(NAME cpu_stream_slots COMMAND test_slots cpu)
add_test(NAME gpu_stream_slots COMMAND test_slots cuda)
add_test(NAME standin_stream_slots COMMAND test_slots cuda)
set_tests_properties(gpu_stream_slots PROPERTIES SKIP_RETURN_CODE 77)
use_standin(standin_stream_slots)

# With the real NVRTC, as passes_compile is.
add_test(NAME streams_compile COMMAND test_slots cuda compile)
use_standin(streams_compile POLYTAP_LIBNVRTC= STANDIN_ARCHITECTURE=80
            ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=0:poison_heap=0:detect_leaks=0)
set_tests_properties(streams_compile PROPERTIES SKIP_RETURN_CODE 77)

add_test(NAME example_stream_vocoder COMMAND example_stream_vocoder hiss.wav)
set_tests_properties(example_stream_vocoder PROPERTIES PASS_REGULAR_EXPRESSION
                     "first audio after [0-9.]+ ms\n12288 samples")
