# As tests, the fuzzers run briefly and from a fixed seed. Run by hand, they go on until stopped.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(lamina_add_fuzzer name seconds)
  add_executable(${name}_fuzzer ${name}_fuzzer.c ${ARGN})
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/cli)
  target_link_libraries(${name}_fuzzer PRIVATE lamina_objects)
  target_compile_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  file(GLOB words ${name}.dict)
  list(TRANSFORM words PREPEND -dict=)
  # With so many branches, the entropic schedule would take nine tenths of the time.
  add_test(NAME ${name}_fuzzer COMMAND ${name}_fuzzer -seed=1 -entropic=0 -len_control=0
                                       -max_len=200 -max_total_time=${seconds} ${words})
endfunction()

# Only the core steers them: the kernels branch on little but sizes.
target_compile_options(lamina_core PRIVATE -fsanitize=fuzzer-no-link)
lamina_add_fuzzer(einsum 2)
lamina_add_fuzzer(npy 1 ${PROJECT_SOURCE_DIR}/cli/npy_header.c)
lamina_add_fuzzer(graph 6)
