/* Packs the arguments of a region's kernel. */
#include "cuda/arguments.h"

#include <string.h>

bool lam_arguments_prepare(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                           lam_arguments *arguments)
{
    *arguments = (lam_arguments){
        .n_operands = region->n_operands,
        .n_scalars = region->n_scalars,
        .operands_at = LAM_BATCH_WORD + 1 + region->batch_rank,
        .operand_words = LAM_OPERAND_WORDS + region->batch_rank,
    };
    arguments->scalars_at =
        arguments->operands_at + (region->n_operands + 1) * arguments->operand_words;
    arguments->words = runtime->host->arena_take(arena, arguments->scalars_at, sizeof(lam_word));
    if (!arguments->words) return false;

    lam_word *next = arguments->words + LAM_ITERATIONS_WORD;
    next++->integer = region->iterations;
    next++->integer = lam_region_batch(region);
    for (int axis = 0; axis < region->batch_rank; axis++)
        next++->integer = region->batch_shape[axis];
    for (int32_t i = 0; i < region->n_operands; i++) {
        const lam_region_operand *operand = &region->operands[i];
        next++->pointer = NULL;
        next++->integer = operand->role == LAM_TABLE ? operand->picks : operand->first_position;
        next++->integer = operand->pick_stride;
        next++->integer = operand->iteration_stride;
        next++->integer = operand->layer_stride;
        next++->integer = operand->row_stride;
        next++->integer = operand->col_stride;
        for (int axis = 0; axis < region->batch_rank; axis++)
            next++->integer = operand->batch_strides[axis];
    }
    return true;
}

void lam_arguments_fill(const lam_arguments *arguments, const lam_launch *launch,
                        lam_word words[LAM_MOST_WORDS])
{
    memcpy(words, arguments->words, arguments->scalars_at * sizeof *words);
    words[LAM_FAILURE_WORD].pointer = launch->first_failure;
    words[LAM_CHECKED_WORD].integer = launch->checked_before;
    words[LAM_EARLIER_WORD].integer = launch->chunk * words[LAM_BATCH_WORD].integer;
    words[LAM_WORKSPACE_WORD].pointer = launch->scratch;
    for (int i = 0; i < arguments->n_operands; i++)
        words[arguments->operands_at + i * arguments->operand_words].pointer = launch->operands[i];
    lam_word *next = words + arguments->scalars_at;
    for (int i = 0; i <= arguments->n_scalars; i++) {
        const double scalar = i < arguments->n_scalars ? launch->scalars[i] : 0;
        next++->real = scalar;
        next++->narrow = (float)scalar;
    }
}
