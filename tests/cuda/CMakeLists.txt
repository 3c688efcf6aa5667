set(polytap -DPOLYTAP=$<TARGET_FILE:polytap_cli>)
file(GLOB arrangements CONFIGURE_DEPENDS */layers.txt)

# Every arrangement, on a real GPU and on the stand-in. Outside the slow tests, the stand-in takes
# only one kind of data: integers where the type's own tolerance would be loose.
function(test_arrangements name options quick_data)
  set(check check_layers --device cuda ${options} ${arrangements})
  add_test(NAME standin_${name} COMMAND ${check} --data ${quick_data})
  slow_test(standin_${name} ${check})
  use_standin(standin_${name} ${ARGN})
  use_standin(slow_standin_${name} ${ARGN})
  foreach(share RANGE 3) # each layer costs a compilation
    add_test(NAME gpu_${name}_${share} COMMAND ${check} --share ${share} --of 4)
    set_tests_properties(gpu_${name}_${share} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
  endforeach()
endfunction()
test_arrangements(fp32 "--math;fp32" signed)
test_arrangements(bfloat16 "--dtype;bfloat16" integers)
test_arrangements(tf32_portable "--math;tf32" integers POLYTAP_PORTABLE=1)

# Like flat_strided, but in place, so that a second write shows whichever block runs first.
set(written_once check_layers --device cuda --random 1 --seed 7159)
add_test(NAME standin_written_once COMMAND ${written_once})
use_standin(standin_written_once)
add_test(NAME gpu_written_once COMMAND ${written_once})
set_tests_properties(gpu_written_once PROPERTIES SKIP_RETURN_CODE 77)

test_program(test_routes test_routes.c)
add_test(NAME standin_routes COMMAND test_routes)
use_standin(standin_routes STANDIN_MULTIPROCESSORS=132)
add_test(NAME gpu_routes COMMAND test_routes)
set_tests_properties(gpu_routes PROPERTIES SKIP_RETURN_CODE 77)

foreach(architecture 80 89 90 100 120)
  set(name compiles_for_sm_${architecture})
  set(compile ${CMAKE_COMMAND} ${polytap} -DARCHITECTURE=${architecture})
  set(script -P ${CMAKE_CURRENT_SOURCE_DIR}/test_architectures.cmake)
  set(flagship -DFLAGSHIP=${PROJECT_SOURCE_DIR}/bench/flagship.txt)
  add_test(NAME ${name} COMMAND ${compile} ${script})
  slow_test(${name} ${compile} ${flagship} ${script})
  foreach(test ${name} slow_${name})
    use_standin(${test})
    set_tests_properties(${test} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
  endforeach()
endforeach()

test_script(wide -DCHECK_LAYERS=$<TARGET_FILE:check_layers>)
use_standin(wide)

add_test(NAME standin_steps COMMAND test_steps cuda)
use_standin(standin_steps)
add_test(NAME cpu_arrangements COMMAND check_layers --device cpu ${arrangements})

test_program(test_reached test_reached.c)
target_include_directories(test_reached PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(test_reached PRIVATE LINKER:--wrap=pt_load_kernel)
foreach(multiprocessors 2 132) # the stand-in's, and an H100's
  add_test(NAME reached_on_${multiprocessors} COMMAND test_reached ${arrangements})
  use_standin(reached_on_${multiprocessors} STANDIN_MULTIPROCESSORS=${multiprocessors})
endforeach()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
  get_filename_component(folder ${file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
