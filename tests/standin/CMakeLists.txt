# The real kernel sources, run on the host through the whole GPU back end.
add_library(standin_cuda SHARED driver.c graphs.c lanes.c tensor_cores.c)
target_compile_options(standin_cuda PRIVATE -fno-semantic-interposition)
target_include_directories(standin_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(standin_cuda PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)

set(compile "${CMAKE_C_COMPILER} -std=c11 -O0 -g1 -shared -fPIC -pipe -Wall -Werror")
if(POLYTAP_SANITIZE)
  string(APPEND compile " -fsanitize=address,undefined -fno-sanitize-recover=all")
  # These two are costly, and AddressSanitizer sees any access through such a pointer.
  string(APPEND compile " -fno-sanitize=null,pointer-overflow")
endif()
string(APPEND compile " -I'${CMAKE_CURRENT_SOURCE_DIR}' -I. -Wl,--no-as-needed")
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

# Each layer costs a compilation, so `make test` takes only the first of them.
function(test_random_layers name seed quick_count slow_count)
  set(check check_layers --device cuda --seed ${seed} --random)
  add_test(NAME ${name} COMMAND ${check} ${quick_count})
  slow_test(${name} ${check} ${slow_count})
  use_standin(${name} ${ARGN})
  use_standin(slow_${name} ${ARGN})
endfunction()
test_random_layers(standin_random_layers 2001 40 200)
test_random_layers(standin_random_layers_portable 3001 25 100 POLYTAP_PORTABLE=1)
