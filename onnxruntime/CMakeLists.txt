unset(POLYTAP_ONNXRUNTIME_HEADERS CACHE) # the directory may have changed
find_path(POLYTAP_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h PATHS ${POLYTAP_ONNXRUNTIME_INCLUDE} NO_DEFAULT_PATH
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT POLYTAP_ONNXRUNTIME_HEADERS)
  message(FATAL_ERROR "POLYTAP_ONNXRUNTIME_INCLUDE is \"${POLYTAP_ONNXRUNTIME_INCLUDE}\", which "
                      "does not hold the headers of ONNX Runtime 1.24 or later")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(polytap_onnxruntime MODULE ${sources})
target_include_directories(polytap_onnxruntime PRIVATE src)
target_include_directories(polytap_onnxruntime SYSTEM PRIVATE ${POLYTAP_ONNXRUNTIME_HEADERS})
target_link_libraries(polytap_onnxruntime PRIVATE polytap_static)
# Keep this copy of the library apart from any libpolytap.so in the same process.
target_link_options(polytap_onnxruntime PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)

if(SKBUILD)
  install(TARGETS polytap_onnxruntime DESTINATION polytap_onnxruntime COMPONENT onnxruntime)
else()
  include(GNUInstallDirs)
  install(TARGETS polytap_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT library)
endif()
