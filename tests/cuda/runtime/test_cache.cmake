# The disk cache, through the command line on the stand-in GPU. STANDIN_FLAGS breaks the compiler,
# so that a layer then runs only if its kernel comes from the cache.
include(${CMAKE_CURRENT_LIST_DIR}/../../harness/expect.cmake)
set(root ${CMAKE_CURRENT_BINARY_DIR}/cache-test)
set(cache ${root}/deep/down)
file(REMOVE_RECURSE ${root})
set(ENV{POLYTAP_CACHE_DIR} ${cache})
unset(ENV{POLYTAP_CACHE_MB})

set(layer "conv input=1x2x40 out=2 kernel=3")
function(expect_right layer)
  expect(0 "2 checked.* 0 failed" ${CHECK_LAYERS} --device cuda ${layer})
endfunction()
function(expect_hit layer)
  set(ENV{STANDIN_FLAGS} --broken)
  expect_right(${layer})
  unset(ENV{STANDIN_FLAGS})
endfunction()
function(expect_miss layer)
  set(ENV{STANDIN_FLAGS} --broken)
  expect(1 "could not compile a kernel.*--broken" ${POLYTAP} explain --device cuda ${layer})
  unset(ENV{STANDIN_FLAGS})
  expect_right(${layer})
  expect_hit(${layer})
endfunction()
function(shell command)
  expect(0 ".*" sh -c "${command}")
  set(output "${output}" PARENT_SCOPE)
endfunction()

expect_miss(${layer})
expect_hit("conv input=3x2x77 out=2 kernel=3") # sizes are not part of a kernel
expect_hit("../a\" */ name: ${layer}") # nor is a name, which so reaches no source and no path
file(GLOB entry ${cache}/*.polytap)
expect(0 "^700\n600\n$" stat -c %a ${cache} ${entry})

# A damaged entry, another kernel's, and one that others could have written are all misses.
shell("truncate -s -1 '${entry}'")
expect_miss(${layer})
shell("printf XXXX | dd of='${entry}' bs=1 seek=5000 conv=notrunc")
expect_miss(${layer})
shell("chmod 666 '${entry}'")
expect_miss(${layer})
expect_miss("conv input=1x2x40 out=2 kernel=5")
file(GLOB other ${cache}/*.polytap)
list(REMOVE_ITEM other ${entry})
shell("cp '${other}' '${entry}'")
expect_miss(${layer})

# Sixteen processes that all miss at once leave one whole entry.
file(REMOVE ${entry})
shell("for i in $(seq 16)\ndo '${CHECK_LAYERS}' --device cuda '${layer}' &\ndone | grep -c ' 0 failed'")
expect(0 "^16\n" echo ${output})
expect_hit(${layer})

# Past its limit the cache drops the entry used longest ago.
set(ENV{POLYTAP_CACHE_MB} 4)
set(stale ${cache}/0123456789abcdef.polytap)
shell("truncate -s 4M '${stale}' && touch -d 2001-01-01 '${stale}'")
expect_miss("conv input=1x2x40 out=2 kernel=2")
expect(1 ".*" test -e ${stale})
expect_hit(${layer})

# Clearing takes a killed writer's draft too, and nothing that is not polytap's.
file(WRITE ${cache}/0123456789abcdef.polytap.a1B2c3 "half")
file(WRITE ${cache}/notes.polytap "mine")
expect(0 ".*" ${POLYTAP} cache clear)
expect(0 "^notes.polytap\n$" ls ${cache})

# With nowhere to write, kernels are compiled each time.
set(ENV{POLYTAP_CACHE_DIR} ${cache}/notes.polytap/below-a-file)
expect_right(${layer})
foreach(setting POLYTAP_CACHE_DIR XDG_CACHE_HOME HOME)
  unset(ENV{${setting}})
endforeach()
expect_right(${layer})
