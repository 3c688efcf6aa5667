add_executable(tune fit.c main.c steering.c timing.c trial.c)
target_include_directories(tune PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(tune PRIVATE polytap_commands)
target_link_options(tune PRIVATE LINKER:--wrap=pt_load_kernel,--wrap=pt_choose_tiling,--wrap=pt_add_tap_gemm)
