/* Sums of elementwise products, with the vectors along the output. */
#include "cpu/contract/variant.h"

enum { CHAINS = 4 }; /* vectors of sums in flight */

INLINE vector multiply_add(bool is_complex, vector a, vector b, vector sum)
{
    if (!is_complex) return sum + a * b;
    vector swapped = vector_swap_parts(b);
    sum += a * vector_join_parts(b, swapped);
    return sum + vector_swap_parts(a) * vector_join_parts(-swapped, b);
}

INLINE vector load(const element *from, int live)
{
    return live == VECTOR_WIDTH ? vector_load(from) : vector_load_first(from, live);
}

/* Does `vectors` vectors from column j on, of which `live` lanes count. */
INLINE void multiply_vectors(bool is_complex, int vectors, int live, const lam_block *block,
                             int64_t j)
{
    vector sum[CHAINS] = {{0}};
    for (int k = 0; k < block->depth; k++) {
        const element *a = (const element *)block->a.data + block->a.lines[k];
        const element *b = (const element *)block->b.data + block->b.lines[k];
        UNROLL
        for (int v = 0; v < vectors; v++) {
            int64_t at = j + v * VECTOR_WIDTH;
            sum[v] = multiply_add(is_complex, load(a + at * block->a.step, live),
                                  load(b + at * block->b.step, live), sum[v]);
        }
    }
    element *c = (element *)block->c + j;
    UNROLL
    for (int v = 0; v < vectors; v++, c += VECTOR_WIDTH) {
        vector result = sum[v] * element_of(block->alpha);
        if (block->beta != 0) result += element_of(block->beta) * load(c, live);
        if (live == VECTOR_WIDTH)
            vector_store(c, result);
        else
            for (int lane = 0; lane < live; lane++) c[lane] = result[lane];
    }
}

INLINE void sweep(bool is_complex, const lam_block *shared)
{
    const lam_block block = {
        /* a copy, which stores to c cannot change */
        .depth = shared->depth, .a = shared->a,         .b = shared->b,
        .c = shared->c,         .alpha = shared->alpha, .beta = shared->beta,
    };
    const int columns = shared->columns;
    int j = 0;
    for (; j + CHAINS * VECTOR_WIDTH <= columns; j += CHAINS * VECTOR_WIDTH)
        multiply_vectors(is_complex, CHAINS, VECTOR_WIDTH, &block, j);
    for (; j + VECTOR_WIDTH <= columns; j += VECTOR_WIDTH)
        multiply_vectors(is_complex, 1, VECTOR_WIDTH, &block, j);
    if (j < columns) multiply_vectors(is_complex, 1, (columns - j) % VECTOR_WIDTH, &block, j);
}

void VARIANT(lam_sweep)(const lam_block *block)
{
    sweep(false, block);
}

#if ELEMENT_IS_FLOAT
void VARIANT(lam_complex_sweep)(const lam_block *block)
{
    sweep(true, block);
}
#endif

void VARIANT(lam_add)(void *total, const void *term, int count)
{
    for (int i = 0; i < count; i++) ((element *)total)[i] += ((const element *)term)[i];
}
