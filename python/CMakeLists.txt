find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# Free-threaded Python has no stable ABI.
if(SKBUILD_SABI_VERSION)
  set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()
Python_add_library(polytap_python MODULE WITH_SOABI ${stable_abi}
                   module.c convert.c fingerprint.c launch.c network.c network_run.c prepared.c
                   stream.c)
set_target_properties(polytap_python PROPERTIES OUTPUT_NAME _C)
target_link_libraries(polytap_python PRIVATE polytap_static)
# Keep this copy of the library apart from any libpolytap.so in the same process.
target_link_options(polytap_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
install(TARGETS polytap_python DESTINATION polytap COMPONENT python)

# The command on the PATH is a launcher, which shows the program where NVRTC is.
install(PROGRAMS $<TARGET_FILE:polytap_cli> DESTINATION polytap/bin COMPONENT python)
install(PROGRAMS launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME polytap COMPONENT python)
