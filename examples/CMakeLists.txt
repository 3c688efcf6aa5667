# Only `make run` and the tests build these.
foreach(name conv vocoder stream_vocoder)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE polytap m)
  if(NOT POLYTAP_TESTS)
    set_target_properties(example_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
