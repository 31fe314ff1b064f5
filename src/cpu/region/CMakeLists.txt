target_sources(lamina_core PRIVATE region.c route.c)

# The source is vectors already: -O3 would only double the code, and the time to compile it.
set_source_files_properties(interpret.c PROPERTIES COMPILE_OPTIONS
                            "$<$<CONFIG:Release>:-O2;-fno-tree-vectorize>")
lamina_add_variants(vector_lanes SOURCES interpret.c ELEMENTS f32 f64)
lamina_add_variants(scalar_lanes SOURCES interpret.c ELEMENTS f32 f64 DEFINITIONS LAM_SCALAR_LANES)
