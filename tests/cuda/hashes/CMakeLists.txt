# For kernel_hashes.py. record_launches uses the shared library and its public interface alone, so
# that the library of another commit can take its place.
add_library(recorder SHARED recorder.c)
target_include_directories(recorder PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(recorder PRIVATE standin_cuda)
target_link_options(recorder PRIVATE LINKER:--no-as-needed)

set(support ${PROJECT_SOURCE_DIR}/cli/support)
add_executable(record_launches record_launches.c ../../harness/case.c ../../harness/random_case.c
               ${support}/elements.c ${support}/layer_list.c ${support}/reference.c)
target_include_directories(record_launches PRIVATE ../../harness ${support})
target_link_libraries(record_launches PRIVATE polytap m)
add_dependencies(record_launches recorder)
