# What `cmake --install` gives. Every path in it is relative, so the installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/polytap)

install(TARGETS polytap polytap_static EXPORT polytap
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS polytap_cli)
install(FILES include/polytap.h TYPE INCLUDE)

install(EXPORT polytap NAMESPACE polytap:: FILE polytap-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(polytap-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/polytap-config.cmake ${PROJECT_BINARY_DIR}/polytap-config-version.cmake
        DESTINATION ${package_dir})

set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH to_headers ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_links ${OpenMP_C_LIB_NAMES} pthread ${CMAKE_DL_LIBS} m)
list(REMOVE_DUPLICATES private_links)
list(JOIN private_links " -l" private_links)
configure_file(cmake/polytap.pc.in polytap.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/polytap.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
