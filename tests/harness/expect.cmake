# For test scripts. Runs a command, and holds its exit status and its standard output and error
# together to a pattern. Leaves the standard output in `output`.
function(expect status pattern)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE got OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT got STREQUAL status OR NOT "${output}${errors}" MATCHES "${pattern}")
    message(SEND_ERROR "${ARGN}\nexpected ${status} and: ${pattern}\ngot ${got}:\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()
