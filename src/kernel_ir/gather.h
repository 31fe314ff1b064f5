/* The rows that a gather or a scatter moves. Device code includes this too, so it includes nothing.
 */
#ifndef LAM_KERNEL_IR_GATHER_H
#define LAM_KERNEL_IR_GATHER_H

#ifdef __CUDACC__
#define LAM_ROWS_FN __device__ __forceinline__
#else
#define LAM_ROWS_FN static inline
#endif

/* What a scatter does with a value and the entry that it lands on. */
typedef enum lam_update {
    LAM_UPDATE_SET, /* of several values for one entry, the last stays */
    LAM_UPDATE_ADD,
    LAM_UPDATE_MIN, /* NaN if either is, as is the maximum */
    LAM_UPDATE_MAX,
} lam_update;

/* Three dense tensors, of which the first two are made of rows of `width` entries:
 *
 *     table    [outer, extent, abreast, width]
 *     values   [outer, count, abreast, width]
 *     indices  [matched, count, abreast], which repeat: `matched` divides `outer`
 *
 * Each row of the values has an index, which names its row of the table along `extent`. A negative
 * one counts from the end. */
typedef struct lam_rows {
    long long outer, extent, count, abreast, width, matched;
    long long index_size; /* 4 for int32, or 8 for int64 */
} lam_rows;

LAM_ROWS_FN long long lam_table_rows(const lam_rows *rows)
{
    return rows->outer * rows->extent * rows->abreast;
}

LAM_ROWS_FN long long lam_value_rows(const lam_rows *rows)
{
    return rows->outer * rows->count * rows->abreast;
}

LAM_ROWS_FN long long lam_index_count(const lam_rows *rows)
{
    return rows->matched * rows->count * rows->abreast;
}

/* The index at a position, counted from the start; or -1, if it is out of range. */
LAM_ROWS_FN long long lam_index_at(const lam_rows *rows, const void *indices, long long position)
{
    const long long index = rows->index_size == 4 ? ((const int *)indices)[position]
                                                  : ((const long long *)indices)[position];
    if ((unsigned long long)index < (unsigned long long)rows->extent) return index;
    return index < 0 && index >= -rows->extent ? index + rows->extent : -1;
}

/* A GPU's scatter is one kernel, launched for each of these: see cuda/device/scatter.cuh. */
typedef enum lam_scatter_phase {
    LAM_SCATTER_CLEAR,
    LAM_SCATTER_CLAIM,
    LAM_SCATTER_BOUND,
    LAM_SCATTER_COMBINE,
    LAM_SCATTER_FINISH,
    LAM_SCATTER_PHASES
} lam_scatter_phase;

/* The argument of a GPU's kernel, for a gather or a scatter. */
typedef struct lam_gather_job {
    lam_rows rows;
    const void *from, *indices;
    void *to;
    unsigned long long *first_failure; /* or NULL */
    long long checked_before;
    long long items; /* that the launch's threads share out */
    int filler;      /* of a gather: each byte of what an index out of range gives */

    /* The rest is a scatter's. */
    int phase, update;
    int from_size, to_size; /* of an element; a real one of 4 bytes is a float, and of 8 a double */
    int is_real, is_signed, keeps_table;
    int limbs,
        bits;   /* of a real sum: how many words it has, and how many bits a term has in each */
    int copies; /* of the table's slots, a power of two */
    long long n_owners, n_slots;
    long long items_in_row;    /* of the values; they take its entries in turn */
    unsigned long long *words; /* scratch memory */
} lam_gather_job;

#endif
