# The plug-in is plain C: its kernels are compiled at run time, by NVRTC.
if(LAMINA_CUDA STREQUAL "auto")
  find_package(CUDAToolkit 12.1 QUIET)
elseif(LAMINA_CUDA)
  find_package(CUDAToolkit 12.1 REQUIRED)
endif()
if(NOT (TARGET CUDA::cublas AND TARGET CUDA::cusolver AND TARGET CUDA::nvrtc AND
        TARGET CUDA::cuda_driver))
  if(LAMINA_CUDA AND NOT LAMINA_CUDA STREQUAL "auto")
    message(FATAL_ERROR "The CUDA toolkit lacks cuBLAS, cuSOLVER, NVRTC or the driver's stub")
  endif()
  message(STATUS "Lamina: building without the CUDA plug-in")
  return()
endif()

set(root ${PROJECT_SOURCE_DIR}/src)
file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${root} ${root}/lanes/*.h ${root}/kernel_ir/opcodes.h
     ${root}/kernel_ir/functions.h ${root}/kernel_ir/gather.h device/*.cuh)
list(JOIN embedded "," names)
list(TRANSFORM embedded PREPEND ${root}/)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)
add_custom_command(OUTPUT embedded_headers.inc DEPENDS ${embedded} ${script}
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DNAMES=${names} -DOUTPUT=embedded_headers.inc -P ${script})

add_library(lamina_codegen STATIC codegen/chain.c codegen/compile.c codegen/contract.c
            codegen/disk_cache.c codegen/gather.c codegen/products.c codegen/region.c
            codegen/region_shape.c codegen/via_library.c codegen/statements.c codegen/stretch.c
            codegen/team.c codegen/warp.c ../core/intervals.c ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.inc)
target_include_directories(lamina_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lamina_codegen PUBLIC lamina_internal ${CUDA_nvrtc_LIBRARY} m)
target_include_directories(lamina_codegen SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

add_library(lamina_cuda MODULE arguments.c backend.c capture.c gather.c libraries.c module.c
            region.c routines.c scratch.c via_library.c contract/choice.c contract/copy.c
            contract/gemm.c contract/gemm_layout.c contract/layers.c contract/split.c
            contract/strided.c contract/tiles.c contract/tiling.c contract/walk.c)
# The driver goes by name: by path, a stub's folder would end up on the run-time search path.
get_filename_component(driver_folder ${CUDA_cuda_driver_LIBRARY} DIRECTORY)
target_link_libraries(lamina_cuda PRIVATE lamina_codegen -L${driver_folder} -lcuda
                                          ${CUDA_cublas_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(lamina_cuda PRIVATE LINKER:--no-undefined)
