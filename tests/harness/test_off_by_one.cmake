# An off-by-one planted in each family of kernels is caught.
include(${CMAKE_CURRENT_LIST_DIR}/expect.cmake)
set(caught "outputs are wrong|past the bound|stray write|ERROR: AddressSanitizer")

# ---- The CPU: see faulty_kernels.c ----

set(ENV{POLYTAP_CPU_ISA} generic)
set(ENV{OMP_NUM_THREADS} 1) # more threads make smaller tiles, for which other kernels are chosen
set(check ${CHECK_LAYERS} --device cpu --data signed
    "conv input=2x3x12x12 out=4 kernel=3 padding=1 before=add(1)"
    "conv input=2x3x12x12 out=4 kernel=3 then=group_norm(2),max_pool(2)"
    "conv input=2x5x27x37 out=5 kernel=7x3 groups=5"
    "conv input=2x12x5x5 out=12 kernel=3 groups=12 layout=channels_last")
expect(0 " 0 failed" ${check})
foreach(fault multiply multiply_columns multiply_groups copy step keep measure normalise pool)
  expect(1 ${caught} ${CMAKE_COMMAND} -E env FAULT=${fault} ${check})
endforeach()

# ---- The GPU: the stand-in changes a line of src/cuda/device/ as it compiles one kernel ----

function(expect_caught kernel old new layer)
  set(check ${CHECK_LAYERS} --device cuda --data signed ${layer})
  expect(0 " 0 failed" ${check})
  expect(1 ${caught} ${CMAKE_COMMAND} -E env PLANT_IN=${kernel} "PLANT_OLD=${old}"
         "PLANT_NEW=${new}" ${check})
endfunction()

set(loose_bound "(uint32_t)i < (uint32_t)size" "(uint32_t)i <= (uint32_t)size")
expect_caught(tap_gemm.cu ${loose_bound} "conv input=1x16x9x12 out=16 kernel=3 padding=1")
expect_caught(direct.cu ${loose_bound} "conv input=1x2x9x12 out=3 kernel=3 padding=1")
expect_caught(depthwise.cu ${loose_bound} "conv input=1x4x9x12 out=4 kernel=3 padding=1 groups=4")
expect_caught(depthwise_channels_last.cu ${loose_bound}
              "conv input=1x4x9x12 out=4 kernel=3 padding=1 groups=4 layout=channels_last")
expect_caught(long_depthwise.cu ${loose_bound} "conv input=1x2x90 out=2 kernel=129 padding=30 groups=2")
expect_caught(norm_pool.cu "((float *)data)[i] = v" "((float *)data)[i + 1] = v"
              "conv input=1x2x40 out=2 kernel=3 then=group_norm(1)")
expect_caught(weight_gradient/kernels/gemm.cu ${loose_bound}
              "conv_weight_gradient input=1x4x9x12 out=4 kernel=3 padding=1")
expect_caught(weight_gradient/kernels/direct.cu ${loose_bound}
              "conv_weight_gradient input=1x4x9x12 out=4 kernel=3 padding=1 groups=4")
