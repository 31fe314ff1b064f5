find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

# What every source under src/ is compiled with.
add_library(lamina_internal INTERFACE)
target_include_directories(lamina_internal INTERFACE ${PROJECT_SOURCE_DIR}/include
                                                     ${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c contract/*.c region/*.c graph/*.c ops/*.c plan/*.c
     plan/fusion/*.c plan/passes/*.c program/*.c)
add_library(lamina_core OBJECT ${core_sources})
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
