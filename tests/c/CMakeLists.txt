# Beside the library, so that a test that is linked with its objects finds the CUDA plug-in too.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(lamina_add_test name)
  add_executable(${name}_test ${name}_test.c)
  target_link_libraries(${name}_test PRIVATE ${ARGN} m)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

lamina_add_test(api lamina::lamina)
lamina_add_test(allocation lamina::lamina)
lamina_add_test(products lamina::lamina)
lamina_add_test(factorizations lamina::lamina)
lamina_add_test(entrywise lamina::lamina)
lamina_add_test(graph lamina::lamina)
lamina_add_test(program lamina::lamina)
lamina_add_test(explain lamina::lamina)
lamina_add_test(subgraph lamina::lamina)
lamina_add_test(vmap lamina::lamina)
lamina_add_test(derivatives lamina::lamina)
lamina_add_test(caller lamina_objects)
lamina_add_test(convolution lamina_objects)
lamina_add_test(parts lamina_objects)
lamina_add_test(placement lamina_objects)
lamina_add_test(plan lamina_objects)
lamina_add_test(verify lamina_objects)
if(TARGET lamina_codegen)
  lamina_add_test(codegen lamina_objects lamina_codegen)
  add_test(NAME codegen_second_half COMMAND codegen_test 1)
  lamina_add_test(disk_cache lamina_codegen)
  lamina_add_test(gpu_scatter lamina_objects lamina_codegen)

  # It has the driver's name, so it lies in a folder of its own, where only its test looks, and
  # looks first.
  add_library(mock_driver SHARED mock_driver.c)
  target_link_libraries(mock_driver PRIVATE lamina_internal)
  target_include_directories(mock_driver SYSTEM PRIVATE
                             $<TARGET_PROPERTY:lamina_codegen,INTERFACE_INCLUDE_DIRECTORIES>)
  set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock_driver)
  lamina_add_test(driver lamina_objects mock_driver)
  target_link_options(driver_test PRIVATE LINKER:--disable-new-dtags)
  add_dependencies(driver_test lamina_cuda)
endif()
