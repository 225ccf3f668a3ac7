# Turns a library's code objects into one source per slice. It happens at build time, so that
# another command of the project can make them.

function(_polykern_add_code)
  if(pk_code_inputs)
    # Not isolated like the other steps: reading the objects needs polykern's dependencies.
    add_custom_command(
      OUTPUT ${pk_code_sources}
      COMMAND "${POLYKERN_PYTHON}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run.py" code.generate
              "${pk_folder}/code.json"
      DEPENDS ${pk_code_inputs}
      COMMENT "Reading the code objects of ${name}"
      VERBATIM)
  endif()
endfunction()
