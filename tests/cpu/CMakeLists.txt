test_program(test_cpu_paths test_paths.c)
target_link_options(test_cpu_paths PRIVATE LINKER:--wrap=sysconf)
test_program(test_cpu_threads test_threads.c host_run.c)
test_program(test_cpu_numbers test_numbers.c host_run.c)
test_program(test_cpu_limits test_limits.c)
test_program(test_cpu_packed test_packed.c)
test_program(test_cpu_rounds test_rounds.c host_run.c)
test_program(test_cpu_random_panels test_random_panels.c)

# Each instruction set, skipped if the processor lacks it. More threads make smaller tiles, so the
# random layers run with more than the machine may have.
set(seed 0)
foreach(isa avx512 avx2 generic)
  math(EXPR seed "${seed} + 10000")
  add_test(NAME cpu_${isa}_random COMMAND check_layers --device cpu --random 150 --seed ${seed})
  add_test(NAME cpu_${isa}_panels COMMAND test_cpu_random_panels ${seed} 20)
  add_test(NAME cpu_${isa}_paths COMMAND test_cpu_paths)
  add_test(NAME cpu_${isa}_threads COMMAND test_cpu_threads)
  add_test(NAME cpu_${isa}_numbers COMMAND test_cpu_numbers)
  set_tests_properties(cpu_${isa}_random cpu_${isa}_panels cpu_${isa}_threads PROPERTIES
    ENVIRONMENT "POLYTAP_CPU_ISA=${isa};OMP_NUM_THREADS=7;OMP_WAIT_POLICY=passive")
  set_tests_properties(cpu_${isa}_paths cpu_${isa}_numbers PROPERTIES
    ENVIRONMENT "POLYTAP_CPU_ISA=${isa};OMP_NUM_THREADS=1")
  set_tests_properties(cpu_${isa}_random cpu_${isa}_panels cpu_${isa}_paths cpu_${isa}_threads
    cpu_${isa}_numbers PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# These differ from the others only on bfloat16 layers that panel kernels take.
foreach(isa avx512_bf16 generic_bf16)
  add_test(NAME cpu_${isa}_panels COMMAND test_cpu_random_panels 50000 40)
  set_tests_properties(cpu_${isa}_panels PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "POLYTAP_CPU_ISA=${isa};OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive")
endforeach()

foreach(isa avx512_bf16 avx512 avx2 generic_bf16)
  set(check check_layers --device cpu --dtype bfloat16 ${CMAKE_CURRENT_SOURCE_DIR}/bfloat16.txt)
  add_test(NAME cpu_${isa}_bfloat16 COMMAND ${check})
  add_test(NAME cpu_${isa}_bfloat16_non_finite COMMAND ${check} --data non-finite)
  set_tests_properties(cpu_${isa}_bfloat16 cpu_${isa}_bfloat16_non_finite PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT "POLYTAP_CPU_ISA=${isa};OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive")
endforeach()

slow_test(cpu_random_panels test_cpu_random_panels 1 5000)
add_test(NAME cpu_packed COMMAND test_cpu_packed)
add_test(NAME cpu_rounds COMMAND test_cpu_rounds)
set_tests_properties(cpu_rounds PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=1;OMP_WAIT_POLICY=passive")
add_test(NAME cpu_limits COMMAND test_cpu_limits ${PROJECT_SOURCE_DIR}/bench/flagship.txt
         ${PROJECT_SOURCE_DIR}/bench/models.txt ${PROJECT_SOURCE_DIR}/bench/kernelbench.txt)
