/* The host's side of `arguments` in device/arguments.cuh. */
#ifndef LAM_CUDA_ARGUMENTS_H
#define LAM_CUDA_ARGUMENTS_H

#include "cuda/runtime.h"

typedef union lam_word {
    const void *pointer;
    int64_t integer;
    double real;
    float narrow;
} lam_word;

enum {
    LAM_FAILURE_WORD,
    LAM_WORKSPACE_WORD,
    LAM_MATRIX_WORD,
    LAM_SHARES_WORD = LAM_MATRIX_WORD,
    LAM_SEGMENT_WORD,
    LAM_CHECKED_WORD,
    LAM_EARLIER_WORD,
    LAM_ITERATIONS_WORD,
    LAM_BATCH_WORD,
    LAM_OPERAND_WORDS = 7, /* before its batch strides */
    LAM_MOST_WORDS = LAM_BATCH_WORD + 1 + 2 * LAM_MAX_RANK + LAM_REGION_MAX_STRIDES +
                     (LAM_REGION_MAX_OPERANDS + 1) * LAM_OPERAND_WORDS +
                     2 * (LAM_REGION_MAX_SCALARS + 1),
};

/* All that every launch of a region has in common. */
typedef struct lam_arguments {
    int n_operands, n_scalars;
    int operands_at, operand_words, scalars_at;
    lam_word *words;
} lam_arguments;

/* False when out of memory. */
bool lam_arguments_prepare(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                           lam_arguments *arguments);
void lam_arguments_fill(const lam_arguments *arguments, const lam_launch *launch,
                        lam_word words[LAM_MOST_WORDS]);

#endif
