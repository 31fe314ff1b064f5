find_package(Threads REQUIRED)

add_executable(lamina_command
  arguments.c bench.c compute.c dense.c element.c gemm_trial.c help.c info.c input.c json.c main.c
  mapping.c npy_header.c operation.c output.c pieces.c print.c progress.c report.c settings.c
  storage.c temporary.c)
set_target_properties(lamina_command PROPERTIES
  OUTPUT_NAME lamina
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(lamina_command PRIVATE lamina::lamina Threads::Threads m)
