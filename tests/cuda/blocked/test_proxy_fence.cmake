# The stand-in notices a tile that wgmma reads without a proxy fence.
set(ENV{PLANT_IN} blocked.cu)
set(ENV{PLANT_OLD} "    fence_async_proxy();\n}\n\n#endif")
set(ENV{PLANT_NEW} "}\n#endif")
execute_process(COMMAND ${CHECK_LAYERS} --device cuda --dtype float16
                "conv input=1x16x8x8 out=8 kernel=1x3 layout=channels_last before=silu"
                OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(NOT output MATCHES "a missing proxy fence")
  message(FATAL_ERROR "the missing fence went unnoticed:\n${output}")
endif()
