find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

add_library(lamina_python MODULE src/call.c src/checksum.c src/context.c src/device.c src/dlpack.c
                                 src/foreign.c src/graph.c src/module.c src/numpy.c src/params.c
                                 src/pool.c src/printing.c src/program.c src/torch.c src/xla.c)
target_compile_definitions(lamina_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(lamina_python PRIVATE lamina::lamina Python::Module Python::NumPy)
set_target_properties(lamina_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lamina)

# With links to the Python sources beside the extension, the build folder is itself importable.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} lamina/*.py)
foreach(source IN LISTS sources)
  get_filename_component(package ${source} DIRECTORY)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${package})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
       SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${CMAKE_CURRENT_BINARY_DIR}/lamina/bin SYMBOLIC)
