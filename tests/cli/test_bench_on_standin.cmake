# `polytap bench` on the stand-in GPU, which cannot run the probe's PTX.
include(${CMAKE_CURRENT_LIST_DIR}/../harness/expect.cmake)
expect(0 "device: cuda:0.*first GPU.*\nfused +1\\.000 [0-9. ]+ - +- +[0-9.]+e-0[78]  right\n.*a probe failed"
       ${POLYTAP} bench --fit-cpu
       "fused: conv input=2x2x12x12 out=4 kernel=3 bias then=group_norm(2),max_pool(2),residual")
