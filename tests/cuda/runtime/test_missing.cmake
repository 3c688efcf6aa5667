# What a machine lacks is said plainly.
include(${CMAKE_CURRENT_LIST_DIR}/../../harness/expect.cmake)
set(explain ${POLYTAP} explain --device cuda "matmul m=8 k=8 n=8")

set(ENV{STANDIN_ARCHITECTURE} 75)
expect(2 "is sm_75, but polytap needs sm_80 or newer" ${explain})
unset(ENV{STANDIN_ARCHITECTURE})
set(ENV{POLYTAP_LIBNVRTC} /nowhere/libnvrtc.so)
expect(2 "needs NVRTC.*/nowhere/libnvrtc.so.*install.*nvidia-cuda-nvrtc-cu12" ${explain})
set(ENV{POLYTAP_LIBCUDA} /nowhere/libcuda.so)
expect(2 "no GPU cuda:0: there is no NVIDIA driver" ${explain})
