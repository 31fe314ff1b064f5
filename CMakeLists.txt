cmake_minimum_required(VERSION 3.21)
project(lamina VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Differentiable, batched linear algebra and tensor contraction")

set(LAMINA_BLAS auto CACHE STRING "CBLAS to use: auto, openblas, mkl, bundled or none")
set(LAMINA_CUDA auto CACHE STRING "Build the CUDA plug-in: auto, ON or OFF")
option(LAMINA_PYTHON "Build the Python package" OFF)
option(LAMINA_TESTS "Build the C tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(LAMINA_WERROR "Treat warnings as errors" OFF)

# Within another project, all of these hold for Lamina's folders alone.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

add_compile_definitions(_GNU_SOURCE=1)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    $<$<BOOL:${LAMINA_WERROR}>:-Werror>)

add_subdirectory(src)
add_subdirectory(cli)
if(LAMINA_PYTHON)
  add_subdirectory(python)
endif()
if(LAMINA_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
  add_subdirectory(examples)
endif()
include(cmake/Install.cmake)
