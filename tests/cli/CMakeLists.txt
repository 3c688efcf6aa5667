test_script(command_line -DPOLYTAP=$<TARGET_FILE:polytap_cli>)

find_program(PTXAS ptxas HINTS /usr/local/cuda/bin)
add_executable(write_probe write_probe.c ${PROJECT_SOURCE_DIR}/cli/tensor_probe.c)
target_include_directories(write_probe PRIVATE ${PROJECT_SOURCE_DIR}/cli)
test_script(probe -DWRITE_PROBE=$<TARGET_FILE:write_probe> -DPTXAS=${PTXAS})
set_tests_properties(probe PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")

add_library(timing_driver SHARED timing_driver.c)
target_link_libraries(timing_driver PRIVATE standin_cuda)
test_script(bench_on_standin -DPOLYTAP=$<TARGET_FILE:polytap_cli>)
use_standin(bench_on_standin POLYTAP_LIBCUDA=$<TARGET_FILE:timing_driver>)
