/* Source for a region that goes via a library: all that lies between the routines of libraries. */
#include <inttypes.h>

#include "cuda/codegen/statements.h"
#include "kernel_ir/routine.h"

enum { THREADS = 1024, PART_BYTES = 16 };

lam_library_layout lam_lay_out_for_library(const lam_region *region, const lam_gpu *gpu)
{
    int64_t pivots = 0;
    for (int32_t i = 0; i < region->n_instructions; i++)
        if (lam_real_opcode(region->instructions[i].opcode) == LAM_OP_LU)
            pivots = lam_max(pivots, region->instructions[i].args[0].rows);

    lam_library_layout layout = {.blocks = gpu->multiprocessors, .threads = THREADS};
    layout.handover_at = PART_BYTES * (1 + (int64_t)layout.blocks);
    layout.tile_at =
        lam_round_up(layout.handover_at + (int64_t)(sizeof(lam_handover) + pivots * sizeof(int)),
                     LAM_SCRATCH_ALIGNMENT);
    layout.bytes =
        lam_round_up(layout.tile_at + (int64_t)region->tile_size * lam_facts(region->dtype)->size,
                     LAM_SCRATCH_ALIGNMENT);
    return layout;
}

void lam_write_library_segments(FILE *out, const lam_region *region,
                                const lam_library_layout *layout)
{
    const lam_region_shape shape = {layout->blocks * layout->threads, layout->threads,
                                    .block = {2, 1}};
    const lam_writer w = {out, region, &shape};
    lam_write_constants(&w);
    fprintf(out, "constexpr long long HANDOVER_AT = %" PRId64 ", TILE_AT = %" PRId64 ";\n",
            layout->handover_at, layout->tile_at);
    lam_write_opening(out, region,
                      (const char *[]){"cuda/device/via_library.cuh", "lanes/library.h", NULL});
    fprintf(out, "    const lone_matrix g(args);\n"
                 "    lane *const slot = g.tile;\n"
                 "    if (args.segment == 0) {\n");

    for (int32_t i = 0, segment = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        lam_routine routine;
        if (i > 0) fprintf(out, "        team_sync();\n");
        if (in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE) {
            lam_write_move(&w, in, lam_facts_of(in->opcode)->name, *lam_main_view(in), LAM_NONE);
            lam_write_address(&w, *lam_main_view(in));
            fprintf(out, ");\n");
        } else if (lam_routine_of(region, in, &routine)) {
            lam_write_call(&w, in, LAM_HOOK_BEFORE);
            fprintf(out, "    } else if (args.segment == %d) {\n", ++segment);
            lam_write_call(&w, in, LAM_HOOK_AFTER);
        } else {
            lam_write_call(&w, in, LAM_WHOLE_ALGORITHM);
        }
    }
    fprintf(out, "    }\n}\n");
}
