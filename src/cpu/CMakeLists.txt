# -std=c11 alone emits no FMA, and errno would keep sqrt out of vectors.
set(kernel_flags -ffp-contract=fast -fno-math-errno)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets portable avx2 avx512)
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets neon)
else()
  set(instruction_sets portable)
endif()

# Compiles SOURCES once per instruction set and element type (see simd.h), into the library.
function(lamina_add_variants name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;ELEMENTS;DEFINITIONS")
  foreach(isa IN LISTS instruction_sets)
    foreach(element IN LISTS arg_ELEMENTS)
      set(target lamina_${name}_${isa}_${element})
      string(TOUPPER ${element} ELEMENT)
      add_library(${target} OBJECT ${arg_SOURCES})
      target_link_libraries(${target} PRIVATE lamina_internal)
      target_compile_options(${target} PRIVATE ${kernel_flags} ${${isa}_flags})
      target_compile_definitions(${target} PRIVATE LAM_VARIANT=${isa}_${element}
                                 LAM_ELEMENT_${ELEMENT} ${arg_DEFINITIONS})
      target_sources(lamina_objects INTERFACE $<TARGET_OBJECTS:${target}>)
    endforeach()
  endforeach()
endfunction()

target_sources(lamina_core PRIVATE backend.c gather.c scatter.c stack.c team.c workers.c)

include(${PROJECT_SOURCE_DIR}/cmake/Cblas.cmake)
if(TARGET lamina_cblas)
  # Apart from the core, whose objects are then the same with any BLAS, and a cache can share them.
  add_library(lamina_blas OBJECT blas_library.c contract/blas.c region/lapack.c
              region/spread.c region/spread_inversion.c region/spread_lu.c
              region/spread_potrf.c region/spread_triangle.c region/wide_qr.c)
  target_link_libraries(lamina_blas PUBLIC lamina_internal lamina_cblas OpenMP::OpenMP_C)
  target_sources(lamina_objects INTERFACE $<TARGET_OBJECTS:lamina_blas>)
  target_link_libraries(lamina_objects INTERFACE lamina_blas)
else()
  target_sources(lamina_core PRIVATE no_blas.c)
endif()

add_subdirectory(region)
add_subdirectory(contract)
