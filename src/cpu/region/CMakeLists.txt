target_sources(lamina_core PRIVATE compaction.c crossover.c links.c region.c route.c via_library.c
                                   batch_sums.c variants.c walk.c)
target_sources(lamina_core PRIVATE jit/emit.c jit/factors.c jit/grouping.c jit/jit.c jit/moves.c
                                   jit/order.c jit/run.c jit/x86.c)

# The source is vectors already: -O3 would only double the code, and the time to compile it.
set_source_files_properties(chain.c complex.c determinants.c functions.c interpret.c products.c
                            sums.c triangles.c
                            PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2;-fno-tree-vectorize>")
# Unless asked, GCC for x86 does not interleave a block's entries, and each waits on its own series.
set_property(SOURCE chain.c APPEND PROPERTY COMPILE_OPTIONS
             "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# Otherwise GCC copies a whole lane_call, for each tile, into each function that it has inlined.
set_property(SOURCE complex.c interpret.c APPEND PROPERTY COMPILE_OPTIONS
             "$<$<C_COMPILER_ID:GNU>:--param=sra-max-scalarization-size-Ospeed=512>")
set_property(SOURCE determinants.c APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
set(in_any_lanes chain.c complex.c convert.c determinants.c exact_moves.c functions.c gather.c
                 integers.c interpret.c sums.c transfer.c)
lamina_add_variants(vector_lanes SOURCES ${in_any_lanes} products.c triangles.c ELEMENTS f32 f64)
lamina_add_variants(scalar_lanes SOURCES ${in_any_lanes} library_hooks.c ELEMENTS f32 f64
                                 DEFINITIONS LAM_SCALAR_LANES)
lamina_add_variants(complex_hooks SOURCES library_hooks.c ELEMENTS f32 f64
                    DEFINITIONS LAM_SCALAR_LANES LANE_COMPLEX)
