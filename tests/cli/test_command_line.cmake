# The command line as a user meets it, on a machine without a GPU.
include(${CMAKE_CURRENT_LIST_DIR}/../harness/expect.cmake)
set(ENV{POLYTAP_LIBCUDA} ./no-such-driver.so)
set(ENV{POLYTAP_CACHE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/command_line_cache)
set(layer "up: conv_transpose input=2x8x50 out=4 kernel=4 stride=2 padding=1 bias")

# Holds a member of the last command's JSON to a pattern.
function(expect_json pattern)
  string(JSON value GET "${output}" ${ARGN})
  if(NOT value MATCHES "^${pattern}$")
    message(SEND_ERROR "${ARGN} is \"${value}\", not \"${pattern}\", in:\n${output}")
  endif()
endfunction()

expect(0 "^polytap [0-9]+\\.[0-9]+\\.[0-9]+\n$" ${POLYTAP} --version)
expect(0 "^usage: polytap bench" ${POLYTAP} --help)
expect(0 "^usage: polytap bench" ${POLYTAP} bench -h)

expect(2 "no command" ${POLYTAP})
expect(2 "unknown command \"run\"" ${POLYTAP} run)
expect(2 "--fast" ${POLYTAP} bench --fast ${layer})
expect(2 "give a layer" ${POLYTAP} bench)
expect(2 "--dtype must be .*\"int8\"" ${POLYTAP} bench --dtype int8 ${layer})
expect(2 "--math must be .*\"fast\"" ${POLYTAP} explain --math=fast ${layer})
expect(2 "--device must be .*\"cuda:x\"" ${POLYTAP} bench --device cuda:x ${layer})
expect(2 "cannot use cuda:1: .*no-such-driver" ${POLYTAP} bench --device cuda:1 ${layer})
expect(2 "missing.txt: No such file" ${POLYTAP} bench missing.txt)
expect(2 "put the whole layer in quotes" ${POLYTAP} explain matmul m=1 k=1 n=1)
expect(2 "column 72: unknown key \"strides=2\"" ${POLYTAP} bench "${layer} strides=2")
expect(2 "the output would be empty" ${POLYTAP} explain "conv input=1x1x2 out=1 kernel=3")
expect(2 "not \"everything\"" ${POLYTAP} cache everything)
expect(2 "--math is not an option of cache" ${POLYTAP} cache --math tf32)

expect(0 "device: cpu.*no GPU can be used: .*no-such-driver.*\nup\n.*output: 2x4x100.*kernel: "
       ${POLYTAP} explain ${layer})
expect(0 "directory: .*command_line_cache\nkernels: +0\n" ${POLYTAP} cache clear)
expect(0 "type: +bfloat16\n.*\nup +[0-9.]+ .*% +[0-9.]+e-03  right\n\n1 of 1 right"
       ${POLYTAP} bench --dtype BFloat16 ${layer})

string(ASCII 239 187 191 byte_order_mark)
file(WRITE layers.txt "${byte_order_mark}# note\r\n\r\n${layer}\r\nmatmul m=2 k=0x3 n=4\rconv\n")
expect(2 "layers.txt, line 4, column 14: k must.*layers.txt, line 5, column 5: conv needs input="
       ${POLYTAP} explain layers.txt)
file(WRITE layers.txt "# nothing\n")
expect(2 "layers.txt: holds no layer" ${POLYTAP} explain layers.txt)

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(STATUS "this CMake cannot read JSON: the rest is skipped")
  return()
endif()

expect(0 "" ${POLYTAP} cache --json)
expect_json(0 entries)

file(WRITE layers.txt "\"é\" \\ %s: matmul m=2 k=3 n=4\nconv input=1x1x2 out=1 kernel=3\n")
expect(2 "layers.txt, line 2: the output would be empty" ${POLYTAP} explain --json layers.txt)
expect_json("\"é\" \\\\ %s" layers 0 name)
expect_json(48 layers 0 flops)
expect_json("output: 2x4 float32\n.*" layers 0 explanation)
expect_json("the output would be empty.*" layers 1 failure)

# Only the first is too large. Its batch goes first, then its length, and its residuals follow.
file(WRITE layers.txt
     "conv input=64x1x100000000 out=1 kernel=9 stride=9000 before=residual "
     "then=max_pool(2),residual\n"
     "conv input=0x3x3x3 out=3 kernel=3\n")
expect(0 "" ${POLYTAP} bench layers.txt --json --fit-cpu --math tf32)
expect_json(cpu device)
expect_json(tf32 math)
expect_json(1 layers 0 input 0)
expect_json(50000000 layers 0 input 2)
expect_json("128(\\.0.*)?" layers 0 shrink_factor)
expect_json("[0-9.]+e-0[78]" layers 0 relative_error)
expect_json("0\\.0*[1-9].*" layers 0 floor_seconds)
expect_json("" layers 0 failure)
expect_json(1 layers 1 shrink_factor)
expect_json(0 layers 1 outputs_checked)
