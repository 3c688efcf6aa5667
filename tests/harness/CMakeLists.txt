# The checkers catch faults that are planted for them.
test_program(faulty_check_layers check_layers.c faulty_run.c faulty_kernels.c)
target_include_directories(faulty_check_layers PRIVATE ${PROJECT_SOURCE_DIR}/src)
test_program(faulty_polytap faulty_run.c ${PROJECT_SOURCE_DIR}/cli/main.c)
target_link_libraries(faulty_polytap PRIVATE polytap_commands)
target_link_options(faulty_check_layers PRIVATE LINKER:--wrap=polytap_run,--wrap=pt_kernels_generic)
target_link_options(faulty_polytap PRIVATE LINKER:--wrap=polytap_run)
test_script(planted_faults -DCHECK_LAYERS=$<TARGET_FILE:faulty_check_layers>
            -DPOLYTAP=$<TARGET_FILE:faulty_polytap>)

test_script(off_by_one -DCHECK_LAYERS=$<TARGET_FILE:faulty_check_layers>)
use_standin(off_by_one)
