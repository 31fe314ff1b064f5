/* Drops what nothing reads. */
#include "kernel_ir/builder.h"

/* What is rewritten may be read in a later iteration, by an instruction that comes earlier. */
static bool is_live(const lam_region *region, const lam_instruction *in, const bool *is_read)
{
    bool live = in->check != LAM_NONE ||
                (in->operand != LAM_NONE && lam_is_written(&region->operands[in->operand]));
    for (const lam_tile_view *made = in->results; made < in->results + LAM_REGION_MAX_RESULTS;
         made++)
        live |= made->value != LAM_NONE &&
                (is_read[made->value] || region->values[made->value].is_rewritten);
    return live;
}

lam_status lam_drop_dead_instructions(lam_arena *arena, lam_region *region, const bool *wanted)
{
    bool *is_read = lam_arena_take(arena, region->n_values, sizeof *is_read);
    if (!is_read) return LAM_ERR_NOMEM;
    lam_instruction *const end = region->instructions + region->n_instructions, *kept = end;
    for (int32_t i = region->n_instructions - 1; i >= 0; i--) {
        lam_instruction in = region->instructions[i];
        if (in.operand != LAM_NONE && wanted && !wanted[in.operand]) in.operand = LAM_NONE;
        if (!is_live(region, &in, is_read)) continue;
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++)
            if (in.args[arg].value != LAM_NONE) is_read[in.args[arg].value] = true;
        *--kept = in;
    }
    region->instructions = kept;
    region->n_instructions = (int32_t)(end - kept);
    return LAM_OK;
}

lam_status lam_region_prune(lam_arena *arena, lam_region *region, bool *wanted)
{
    lam_region_operand *kept = region->operands;
    int32_t **users = lam_arena_take(arena, region->n_operands, sizeof *users);
    if (!users || lam_drop_dead_instructions(arena, region, wanted) != LAM_OK) return LAM_ERR_NOMEM;

    /* Each operand belongs to one instruction. */
    for (int32_t i = 0; i < region->n_instructions; i++) {
        lam_instruction *in = &region->instructions[i];
        int32_t *const fields[] = {&in->operand, &in->indices, &in->check};
        for (size_t f = 0; f < sizeof fields / sizeof *fields; f++)
            if (*fields[f] != LAM_NONE) users[*fields[f]] = fields[f];
    }
    for (int32_t i = 0; i < region->n_operands; i++) {
        wanted[i] = users[i];
        if (!users[i]) continue;
        *users[i] = (int32_t)(kept - region->operands);
        *kept++ = region->operands[i];
    }
    region->n_operands = (int32_t)(kept - region->operands);
    return LAM_OK;
}
