# Finds the CBLAS that LAMINA_BLAS asks for, and defines the target lamina_cblas if there is one.
# CMAKE_PREFIX_PATH or the MKLROOT environment variable points to one in an unusual place.

include(CheckSymbolExists)
include(CMakePushCheckState)

if(NOT LAMINA_BLAS MATCHES "^(auto|openblas|mkl|none)$")
  message(FATAL_ERROR "LAMINA_BLAS is '${LAMINA_BLAS}'; it must be auto, openblas, mkl or none")
endif()

# Takes a library if its header declares `symbol` and a program links: another BLAS's cblas.h, or a
# library for another processor, does not.
function(lamina_try_cblas name header symbol)
  if(NOT LAMINA_${name}_INCLUDE OR NOT LAMINA_${name}_LIBRARY)
    return()
  endif()
  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE=1)
  set(CMAKE_REQUIRED_INCLUDES ${LAMINA_${name}_INCLUDE})
  set(CMAKE_REQUIRED_LIBRARIES ${LAMINA_${name}_LIBRARY})
  check_symbol_exists(${symbol} ${header} LAMINA_${name}_WORKS)
  cmake_pop_check_state()
  if(NOT LAMINA_${name}_WORKS)
    unset(LAMINA_${name}_WORKS CACHE)
    return()
  endif()
  add_library(lamina_cblas INTERFACE)
  target_include_directories(lamina_cblas SYSTEM INTERFACE ${LAMINA_${name}_INCLUDE})
  target_link_libraries(lamina_cblas INTERFACE ${LAMINA_${name}_LIBRARY})
  target_compile_definitions(lamina_cblas INTERFACE LAM_BLAS_${name})
  message(STATUS "Lamina's BLAS: ${LAMINA_${name}_LIBRARY}")
endfunction()

if(LAMINA_BLAS MATCHES "auto|openblas")
  find_path(LAMINA_OPENBLAS_INCLUDE openblas_config.h PATH_SUFFIXES openblas-pthread openblas)
  find_library(LAMINA_OPENBLAS_LIBRARY openblas)
  lamina_try_cblas(OPENBLAS cblas.h openblas_get_corename)
endif()

if(LAMINA_BLAS MATCHES "auto|mkl" AND NOT TARGET lamina_cblas)
  find_path(LAMINA_MKL_INCLUDE mkl.h HINTS ENV MKLROOT PATH_SUFFIXES include mkl)
  # The wheels on PyPI have only the versioned names.
  find_library(LAMINA_MKL_LIBRARY NAMES mkl_rt libmkl_rt.so.3 libmkl_rt.so.2 HINTS ENV MKLROOT
               PATH_SUFFIXES lib lib/intel64)
  lamina_try_cblas(MKL mkl.h MKL_Get_Max_Threads)
endif()

if(NOT TARGET lamina_cblas)
  if(LAMINA_BLAS MATCHES "openblas|mkl")
    message(FATAL_ERROR "LAMINA_BLAS is ${LAMINA_BLAS}, but its header and library were not found")
  endif()
  message(STATUS "Lamina's BLAS: none")
endif()
