/* Facts about dtypes. All inline, so that the CUDA plug-in can use them too. */
#ifndef LAM_CORE_DTYPE_H
#define LAM_CORE_DTYPE_H

#include <stdbool.h>

#include "lamina/tensor.h"

/* In the order of NumPy's same_kind casting: a kind casts to itself and to those after it. */
typedef enum lam_kind {
    LAM_KIND_BOOL,
    LAM_KIND_UNSIGNED,
    LAM_KIND_SIGNED,
    LAM_KIND_FLOAT,
    LAM_KIND_COMPLEX,
} lam_kind;

typedef struct lam_dtype_facts {
    const char *name;
    int size;
    lam_kind kind;
    lam_dtype accumulator; /* what sums of products are kept in */
} lam_dtype_facts;

static inline bool lam_dtype_is_valid(lam_dtype dtype)
{
    return dtype >= LAM_BOOL && dtype <= LAM_COMPLEX128;
}

/* Integers accumulate unsigned, where wrapping is defined and gives the same low bits. bool counts
 * its true terms in 64 bits, which cannot wrap. */
static inline const lam_dtype_facts *lam_facts(lam_dtype dtype)
{
    static const lam_dtype_facts facts[] = {
        [LAM_NO_DTYPE] = {"none", 1, LAM_KIND_BOOL, LAM_NO_DTYPE},
        [LAM_BOOL] = {"bool", 1, LAM_KIND_BOOL, LAM_UINT64},
        [LAM_INT8] = {"int8", 1, LAM_KIND_SIGNED, LAM_UINT32},
        [LAM_INT16] = {"int16", 2, LAM_KIND_SIGNED, LAM_UINT32},
        [LAM_INT32] = {"int32", 4, LAM_KIND_SIGNED, LAM_UINT32},
        [LAM_INT64] = {"int64", 8, LAM_KIND_SIGNED, LAM_UINT64},
        [LAM_UINT8] = {"uint8", 1, LAM_KIND_UNSIGNED, LAM_UINT32},
        [LAM_UINT16] = {"uint16", 2, LAM_KIND_UNSIGNED, LAM_UINT32},
        [LAM_UINT32] = {"uint32", 4, LAM_KIND_UNSIGNED, LAM_UINT32},
        [LAM_UINT64] = {"uint64", 8, LAM_KIND_UNSIGNED, LAM_UINT64},
        [LAM_FLOAT16] = {"float16", 2, LAM_KIND_FLOAT, LAM_FLOAT32},
        [LAM_BFLOAT16] = {"bfloat16", 2, LAM_KIND_FLOAT, LAM_FLOAT32},
        [LAM_FLOAT32] = {"float32", 4, LAM_KIND_FLOAT, LAM_FLOAT32},
        [LAM_FLOAT64] = {"float64", 8, LAM_KIND_FLOAT, LAM_FLOAT64},
        [LAM_COMPLEX64] = {"complex64", 8, LAM_KIND_COMPLEX, LAM_COMPLEX64},
        [LAM_COMPLEX128] = {"complex128", 16, LAM_KIND_COMPLEX, LAM_COMPLEX128},
    };
    return &facts[dtype];
}

static inline bool lam_is_half(lam_dtype dtype)
{
    return dtype == LAM_FLOAT16 || dtype == LAM_BFLOAT16;
}

static inline bool lam_is_complex(lam_dtype dtype)
{
    return lam_facts(dtype)->kind == LAM_KIND_COMPLEX;
}

/* bool or an integer. */
static inline bool lam_is_exact(lam_dtype dtype)
{
    return lam_facts(dtype)->kind < LAM_KIND_FLOAT;
}

static inline bool lam_is_integer(lam_dtype dtype)
{
    return lam_is_exact(dtype) && lam_facts(dtype)->kind != LAM_KIND_BOOL;
}

/* What a region's reals may be. */
static inline bool lam_is_lane_dtype(lam_dtype dtype)
{
    return dtype == LAM_FLOAT32 || dtype == LAM_FLOAT64;
}

/* The dtype of a complex number's parts; any other dtype is its own. */
static inline lam_dtype lam_real_dtype(lam_dtype dtype)
{
    if (!lam_is_complex(dtype)) return dtype;
    return dtype == LAM_COMPLEX64 ? LAM_FLOAT32 : LAM_FLOAT64;
}

/* What linear algebra computes in, for a matrix of that dtype. */
static inline lam_dtype lam_matrix_dtype(lam_dtype dtype)
{
    return dtype == LAM_FLOAT32 || lam_is_complex(dtype) ? dtype : LAM_FLOAT64;
}

/* Promotes a set of dtypes, with a bit for each. Promotion is not associative: int8 and uint8 give
 * int16, which float16 does not hold, though it holds both. NumPy's answer is that of starting from
 * the inexact dtypes. */
static inline lam_dtype lam_promote_all(uint32_t dtypes)
{
    lam_dtype promoted = LAM_BOOL;
    for (int dtype = LAM_COMPLEX128; dtype >= LAM_NO_DTYPE; dtype--)
        if (dtypes >> dtype & 1) promoted = lam_dtype_promote(promoted, dtype);
    return promoted;
}

/* A plain running sum of like terms in float32 is off by about 1e-8 for each term that it has. One
 * with more than so many must be taken in another way. */
enum { LAM_MOST_FLOAT32_TERMS = 1024 };

/* Whether a dtype, or each of its parts, is summed in float32. */
static inline bool lam_sums_in_float32(lam_dtype dtype)
{
    return lam_real_dtype(lam_facts(dtype)->accumulator) == LAM_FLOAT32;
}

#endif
