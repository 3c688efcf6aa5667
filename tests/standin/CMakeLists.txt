# The real kernel sources, run on the host through the whole GPU back end.
add_library(standin_cuda SHARED driver.c lanes.c)
target_compile_options(standin_cuda PRIVATE -fno-semantic-interposition)
target_include_directories(standin_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(standin_cuda PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)

set(compile "${CMAKE_C_COMPILER} -std=c11 -O0 -g1 -shared -fPIC -pipe -Wall -Werror")
if(POLYTAP_SANITIZE)
  string(APPEND compile " -fsanitize=address,undefined -fno-sanitize-recover=all")
endif()
string(APPEND compile " -I'${CMAKE_CURRENT_SOURCE_DIR}' -Wl,--no-as-needed")
add_library(standin_nvrtc SHARED nvrtc.c)
target_compile_definitions(standin_nvrtc PRIVATE
                           "COMPILE=\"${compile} '$<TARGET_FILE:standin_cuda>' -lm\"")

# Gives a test the stand-in GPU and no cache, and any further settings.
function(use_standin test)
  set(settings POLYTAP_LIBCUDA=$<TARGET_FILE:standin_cuda>
               POLYTAP_LIBNVRTC=$<TARGET_FILE:standin_nvrtc> POLYTAP_CACHE_MB=0
               POLYTAP_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/no-cache ${ARGN})
  set_tests_properties(${test} PROPERTIES ENVIRONMENT "${settings}")
endfunction()

add_test(NAME standin_random_layers COMMAND check_layers --device cuda --random 80 --seed 2001)
use_standin(standin_random_layers)
add_test(NAME standin_random_layers_portable
         COMMAND check_layers --device cuda --random 50 --seed 3001)
use_standin(standin_random_layers_portable POLYTAP_PORTABLE=1)
