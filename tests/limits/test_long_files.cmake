# A file past a limit is refused without being read to its end.
include(${CMAKE_CURRENT_LIST_DIR}/../harness/expect.cmake)
set(explain ${POLYTAP} explain --device cpu)
set(layer "matmul m=1 k=1 n=1\n")

function(expect_of_file status pattern text)
  file(WRITE long.txt "${text}")
  expect(${status} "${pattern}" ${explain} long.txt)
endfunction()

string(REPEAT ${layer} 4096 layers)
expect_of_file(0 "layer 4096\n" "${layers}")
expect_of_file(2 "line 4097: more than 4096 layers" "${layers}${layer}")
string(REPEAT " " 65537 spaces)
expect_of_file(2 "line 2, the line is longer than 65536 bytes" "${layer}${spaces}\n")
expect(2 "/dev/zero: larger than 1048576 bytes" ${explain} /dev/zero TIMEOUT 20)
