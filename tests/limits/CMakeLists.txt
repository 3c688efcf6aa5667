test_program(test_refusals test_refusals.c)
add_test(NAME refusals COMMAND test_refusals)
use_standin(refusals)

test_script(long_files -DPOLYTAP=$<TARGET_FILE:polytap_cli>)

test_program(test_growth test_growth.c ../cpu/host_run.c)
slow_test(growth test_growth)
use_standin(slow_growth)

test_program(test_compile_time test_compile_time.c)
foreach(architecture 80 90)
  slow_test(compile_time_sm_${architecture} test_compile_time
            ${CMAKE_CURRENT_SOURCE_DIR}/hard_to_compile.txt)
  use_standin(slow_compile_time_sm_${architecture} STANDIN_ARCHITECTURE=${architecture}
              STANDIN_MULTIPROCESSORS=132)
endforeach()
