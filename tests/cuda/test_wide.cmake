# The kernels that can index with 64 bits, made to do so on tensors that the stand-in can run.
include(${CMAKE_CURRENT_LIST_DIR}/../harness/expect.cmake)
set(ENV{PLANT_IN} .cu)
set(ENV{PLANT_OLD} "#if WIDE")
set(ENV{PLANT_NEW} "#undef WIDE\n#define WIDE 1\n#if WIDE")
expect(0 "kernel: direct\n2 checked.* 0 failed" ${CHECK_LAYERS} --device cuda
       "conv_transpose input=2x4x5x6x7 out=6 kernel=3 stride=2 groups=2 then=group_norm(3),avg_pool(2)")
