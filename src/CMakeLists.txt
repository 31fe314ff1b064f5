find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

# What every source under src/ is compiled with.
add_library(lamina_internal INTERFACE)
target_include_directories(lamina_internal INTERFACE ${PROJECT_SOURCE_DIR}/include
                                                     ${CMAKE_CURRENT_SOURCE_DIR})

add_library(lamina_core OBJECT
  core/arena.c core/context.c core/device.c core/dtype.c core/error.c core/intervals.c
  core/options.c core/plugin.c core/tensor.c
  contract/equation.c contract/fold.c contract/network.c contract/order.c
  region/builder.c region/layout.c
  graph/graph.c
  ops/batched.c ops/lu.c ops/matrix_nodes.c ops/matrix_products.c ops/packing.c ops/primitives.c
  ops/product.c ops/qr.c ops/shapes.c ops/singular.c ops/symmetric.c ops/table.c
  ops/tensor_products.c ops/triangular.c ops/views.c
  plan/cache.c plan/call.c plan/eager.c plan/fuse.c plan/key.c plan/lane_work.c
  plan/linalg_entries.c plan/memory.c plan/place.c plan/plan.c plan/product_entries.c
  plan/schedule.c)
target_compile_definitions(lamina_core PRIVATE LAM_VERSION="${PROJECT_VERSION}")
target_link_libraries(lamina_core PUBLIC lamina_internal OpenMP::OpenMP_C Threads::Threads m
                                         ${CMAKE_DL_LIBS})

# The whole library as objects, so that tests can reach its hidden symbols.
add_library(lamina_objects INTERFACE)
target_sources(lamina_objects INTERFACE $<TARGET_OBJECTS:lamina_core>)
target_link_libraries(lamina_objects INTERFACE lamina_core)

add_subdirectory(cpu)

add_library(lamina SHARED)
add_library(lamina::lamina ALIAS lamina)
target_link_libraries(lamina PRIVATE lamina_objects)
target_include_directories(lamina INTERFACE ${PROJECT_SOURCE_DIR}/include)
install(TARGETS lamina LIBRARY DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/lamina DESTINATION include)

add_subdirectory(cuda)
