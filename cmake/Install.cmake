# What `cmake --install` gives. Its parts find one another by relative paths, so the tree can be
# moved. A wheel is the same tree, less what only a C program's build needs.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Lets the installed target find libraries in the given folders, and in those it was linked from.
function(lamina_search_from target)
  list(TRANSFORM ARGN PREPEND "$ORIGIN/" OUTPUT_VARIABLE folders)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${folders})
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
lamina_search_from(lamina_command ${bin_to_lib})
lamina_search_from(lamina .)
install(TARGETS lamina_command)

if(TARGET lamina_cuda)
  if(SKBUILD)
    set(cuda_extra ../../nvidia/cu13/lib) # where NVIDIA's wheels put their libraries
    # NVRTC 13.0 opens its builtins by name. It inherits an RPATH, but not a RUNPATH.
    target_link_options(lamina_cuda PRIVATE LINKER:--disable-new-dtags)
  endif()
  lamina_search_from(lamina_cuda ${cuda_extra})
  install(TARGETS lamina_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

if(LAMINA_BLAS STREQUAL "bundled")
  install(DIRECTORY ${LAMINA_BUNDLED_FOLDER}/ DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

if(SKBUILD)
  # A wheel holds no symbolic links, so each further name of the library would be a copy.
  set_property(TARGET lamina PROPERTY VERSION)
  set_property(TARGET lamina_static PROPERTY EXCLUDE_FROM_ALL ON)
  install(TARGETS lamina LIBRARY NAMELINK_SKIP)
  lamina_search_from(lamina_python ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS lamina_python LIBRARY DESTINATION .)
  return()
endif()

install(TARGETS lamina lamina_static EXPORT lamina INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lamina TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
install(EXPORT lamina NAMESPACE lamina:: FILE laminaConfig.cmake DESTINATION ${package})
write_basic_package_version_file(laminaConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/laminaConfigVersion.cmake DESTINATION ${package})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(static_flags lamina_static INTERFACE_LINK_LIBRARIES)
list(JOIN static_flags " " static_flags)
configure_file(cmake/lamina.pc.in lamina.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
