# Beside the library, so that a test that is linked with its objects finds the CUDA plug-in too.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(lamina_add_test name)
  add_executable(${name}_test ${name}_test.c)
  target_link_libraries(${name}_test PRIVATE ${ARGN} m)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

lamina_add_test(api lamina::lamina)
lamina_add_test(allocation lamina::lamina)
lamina_add_test(graph lamina::lamina)
lamina_add_test(program lamina::lamina)
lamina_add_test(placement lamina_objects)
lamina_add_test(plan lamina_objects)
if(TARGET lamina_codegen)
  lamina_add_test(codegen lamina_objects lamina_codegen)
  lamina_add_test(disk_cache lamina_codegen)
endif()
