file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/kernels/[^/]*$")
polytap_part(polytap_cpu ${sources})

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(polytap_cpu PRIVATE OpenMP::OpenMP_C)
  set(library_links ${library_links} ${OpenMP_C_LIBRARIES} PARENT_SCOPE)
endif()

# The kernels are compiled once for each instruction set. They fuse a multiply with an
# add only where they say so, so that a value does not depend on which loop happened to compute it.
function(polytap_cpu_kernels isa)
  polytap_part(polytap_cpu_${isa} kernels/kernels.c kernels/panel_kernels.c kernels/pass_kernels.c)
  target_compile_definitions(polytap_cpu_${isa} PRIVATE PT_ISA=${isa})
  target_compile_options(polytap_cpu_${isa} PRIVATE -ffp-contract=off -fno-trapping-math
                                                    -fno-math-errno ${ARGN})
  # gcc's partial redundancy pass turns a clamp into branches that it then cannot vectorise.
  # On aarch64, its scheduling before register allocation makes the register tiles spill.
  target_compile_options(polytap_cpu_${isa} PRIVATE
                         "$<$<C_COMPILER_ID:GNU>:-fno-tree-pre;-fno-schedule-insns>")
  target_compile_options(polytap_cpu_${isa} PRIVATE $<$<BOOL:${POLYTAP_SANITIZE}>:-O1>)
  if(POLYTAP_SANITIZE AND CMAKE_C_COMPILER_ID MATCHES Clang)
    # clang would take many minutes to instrument the unrolled tiles; gcc's build covers them.
    target_compile_options(polytap_cpu_${isa} PRIVATE -fno-sanitize=all -g0)
  endif()
endfunction()

polytap_cpu_kernels(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  polytap_cpu_kernels(avx2 -mavx2 -mfma -mf16c -mno-avx512f)
  polytap_cpu_kernels(avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma
                      -mprefer-vector-width=512)
  target_compile_definitions(polytap_cpu PRIVATE PT_X86_KERNELS)
endif()
