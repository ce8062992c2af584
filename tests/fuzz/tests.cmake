# Every build compiles the fuzzer's targets, and tools/fuzz links them with libFuzzer.
add_library(fuzz_targets OBJECT fuzz/targets.c)
target_link_libraries(fuzz_targets PRIVATE airy_base)
if(AIRY_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz_targets> $<TARGET_OBJECTS:cli>)
  target_link_libraries(fuzzer PRIVATE airy_internal -fsanitize=fuzzer)
endif()
