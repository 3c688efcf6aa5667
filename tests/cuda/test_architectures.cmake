# Compiles kernels with the real NVRTC for ARCHITECTURE. The stand-in driver only names the GPU.
include(${CMAKE_CURRENT_LIST_DIR}/../harness/expect.cmake)
set(ENV{STANDIN_ARCHITECTURE} ${ARCHITECTURE})
unset(ENV{POLYTAP_LIBNVRTC})
# Keeping track of NVRTC's allocations would take longer than compiling.
set(ENV{ASAN_OPTIONS} malloc_context_size=0:quarantine_size_mb=0:poison_heap=0:detect_leaks=0)
set(explain ${POLYTAP} explain --device cuda)

execute_process(COMMAND ${explain} "matmul m=1 k=1 n=1" OUTPUT_QUIET ERROR_VARIABLE errors)
if(errors MATCHES "needs NVRTC")
  message("skipped: there is no NVRTC")
  return()
endif()

set(multiply "mma.sync")
if(ARCHITECTURE EQUAL 90)
  set(multiply wgmma)
endif()
if(FLAGSHIP)
  expect(0 "tap GEMM on ${multiply}.*max-pool" ${explain} ${FLAGSHIP})
endif()
expect(0 "tap GEMM on ${multiply}" ${explain} --math tf32 "conv input=4x640x3001 out=256 kernel=5")
expect(0 "blocked on ${multiply}" ${explain} --dtype bfloat16
       "conv input=4x64x33x33 out=64 kernel=3 layout=channels_last before=relu")
expect(0 "blocked on ${multiply}" ${explain} --dtype bfloat16
       "conv input=4x64x33x33 out=256 kernel=3 layout=channels_last")
expect(0 "tap GEMM on ${multiply}" ${explain} "conv input=4x64x33x33 out=64 kernel=3 layout=channels_last")
expect(0 "overlap-add" ${explain} --dtype bfloat16
       "conv_transpose input=1x1024x2 out=512 kernel=16 stride=8")
expect(0 "weight gradient on ${multiply}" ${explain} --dtype bfloat16
       "conv_weight_gradient input=4x64x33x33 out=64 kernel=3")
expect(0 "tap GEMM on ${multiply}" ${explain} --dtype float16 "conv input=4x64x999 out=64 kernel=3")
expect(0 "kernel: direct" ${explain} --math fma "conv input=4x8x99 out=8 kernel=3 then=avg_pool(2)")
