# What the command line shares with the tests: the float64 reference, and files of layer text.
add_library(polytap_support STATIC
  support/comparison.c support/elements.c support/layer_list.c support/reference.c)
target_include_directories(polytap_support PUBLIC support)
target_link_libraries(polytap_support PUBLIC polytap_static m)
