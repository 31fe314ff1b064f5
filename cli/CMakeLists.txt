find_package(Threads REQUIRED)

add_executable(lamina_command
  arguments.c bench.c dense.c element.c gemm_trial.c help.c info.c input.c main.c npy_header.c
  operation.c output.c print.c report.c settings.c temporary.c)
set_target_properties(lamina_command PROPERTIES
  OUTPUT_NAME lamina
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(lamina_command PRIVATE lamina::lamina Threads::Threads m)
