# cmake -DAIRY=PROGRAM -DVERSION=N -P man_page.cmake writes airy.1, from the program's own help.

function(help_as_roff result)
  execute_process(COMMAND ${AIRY} ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "\n  (--[^ \n]+ ?[^ \n]*)[ \n]+" "\n.TP\n.B \\1\n" text "${text}")
  string(REGEX REPLACE "\n\nExample:\n  " "\n.PP\nExample:\n.IP\n" text "${text}")
  string(REGEX REPLACE "\n  ([a-z_]+)[ \n]+" "\n.TP\n.B \\1\n" text "${text}") # an op
  string(REGEX REPLACE "\n    ([^ \n]+)[ \n]+" "\n.br\n.I \\1\n" text "${text}") # its key
  string(REGEX REPLACE "^Usage: " ".B " text "${text}")
  string(REPLACE "\n\nOptions:" "" text "${text}")
  string(REPLACE "\n\n" "\n.PP\n" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REPLACE "|" "|\\:" text "${text}") # a line may break there
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

set(shared "\n.PP\nOptions of every command:(.*)(\n.PP\nThe precision)")
foreach(command vis relax integrate optics deconvolve image export dirty)
  help_as_roff(help ${command})
  string(REGEX MATCH "${shared}" ignored "${help}")
  set(SHARED_OPTIONS "${CMAKE_MATCH_1}")
  string(REGEX REPLACE "${shared}" "\\2" help "${help}")
  string(APPEND COMMANDS "\n.SS ${command}\n${help}")
  string(STRIP "${COMMANDS}" COMMANDS)
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/airy.1.in airy.1 @ONLY)
file(TOUCH airy.1)
