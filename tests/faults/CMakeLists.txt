foreach(test no_memory threads cache_writes)
  test_program(test_${test}_faults test_${test}.c life.c)
  add_test(NAME ${test} COMMAND test_${test}_faults)
  use_standin(${test})
endforeach()
target_link_libraries(test_no_memory_faults PRIVATE graph_harness)
target_link_options(test_no_memory_faults PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strndup,--wrap=posix_memalign,--wrap=asprintf,--wrap=newlocale)
target_link_options(test_cache_writes_faults PRIVATE LINKER:--wrap=write)
