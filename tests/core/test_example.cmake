# The example prints what it says it does, and the manual shows the same program.
include(${CMAKE_CURRENT_LIST_DIR}/../harness/expect.cmake)
expect(0 "^3 5 0 0 3\n$" ${EXAMPLE})
file(READ ${CMAKE_CURRENT_LIST_DIR}/../../examples/conv.c program)
file(READ ${CMAKE_CURRENT_LIST_DIR}/../../docs/c-api.md manual)
string(FIND "${manual}" "${program}" found)
if(found EQUAL -1)
  message(SEND_ERROR "docs/c-api.md does not hold the text of examples/conv.c")
endif()
