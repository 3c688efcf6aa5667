add_executable(tune fit.c main.c score.c steering.c timing.c trial.c)
target_include_directories(tune PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(tune PRIVATE polytap_commands)
target_link_options(tune PRIVATE LINKER:--wrap=pt_load_kernel,--wrap=pt_choose_tiling,--wrap=pt_add_tap_gemm
                    LINKER:--wrap=pt_blocked_family)

# The figures in docs/architecture.md.
add_test(NAME cost_model COMMAND sh -c "'$<TARGET_FILE:tune>' score < held_out.times"
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
use_standin(cost_model STANDIN_MULTIPROCESSORS=132)
set_tests_properties(cost_model PROPERTIES PASS_REGULAR_EXPRESSION
                     "288 trials: 36 layers; error [0-7]\\.[0-9]%; the choice is [0-6]\\.[0-9]% slower")

# A fit gives the committed terms, and each of their choices was timed.
add_test(NAME cost_model_fit COMMAND sh test_fit.sh $<TARGET_FILE:tune>
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
use_standin(cost_model_fit STANDIN_MULTIPROCESSORS=132)
