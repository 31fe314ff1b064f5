/* Scalar code: straight-line arithmetic on single entries, in which each node is made once.
 *
 * Building a node folds what is exact, such as a product with 1. So the code rounds as the
 * interpreter does, and a product is never fused with an addition unless it is asked to be. */
#ifndef LAM_KERNEL_IR_UNROLLED_SCALARS_H
#define LAM_KERNEL_IR_UNROLLED_SCALARS_H

#include "core/arena.h"
#include "kernel_ir/region.h"

typedef enum lam_scalar_op {
    LAM_S_CONSTANT, /* `number` */
    LAM_S_INPUT,    /* what lane `detail` of the tile, in `value`, has when the code starts */
    LAM_S_ARGUMENT, /* the launch's scalar `detail` */
    LAM_S_ADD,
    LAM_S_SUBTRACT,
    LAM_S_MULTIPLY,
    LAM_S_DIVIDE,
    LAM_S_LARGER,  /* a > b ? a : b */
    LAM_S_SMALLER, /* a < b ? a : b */
    LAM_S_CLEAR,   /* b without the bits of a, which is -0 */
    LAM_S_FLIP,    /* a with the bits of b flipped, which is -0 */
    LAM_S_SQRT,
    LAM_S_FMA,    /* c + a b, rounded once */
    LAM_S_FNMA,   /* c - a b, likewise */
    LAM_S_SELECT, /* c if a and b are in the relation `detail`, and else d */
    LAM_S_CALL,   /* the lam_function `detail`, of a and b */
    /* Only the CPU makes these; see cpu/region/jit/. */
    LAM_S_LOAD,  /* from its access `detail` */
    LAM_S_STORE, /* of a, likewise */
    LAM_S_EVENS, /* in each chunk, the even entries of a and then those of b */
    LAM_S_ODDS,
    LAM_S_ESTIMATE, /* of 1 / sqrt(a), to 14 bits; it needs AVX-512 */
} lam_scalar_op;

/* As x86 numbers them. Only LAM_IS_UNEQUAL and LAM_IS_UNORDERED hold for NaN. */
typedef enum lam_comparison {
    LAM_IS_EQUAL = 0,
    LAM_IS_UNORDERED = 3,
    LAM_IS_UNEQUAL = 4,
    LAM_IS_LESS = 17,
    LAM_IS_AT_MOST = 18,
} lam_comparison;

enum { LAM_SCALAR_ARGS = 4 };

/* A node's index. Its arguments come before it, and 0 is no node. */
typedef int32_t lam_ref;

typedef struct lam_scalar_node {
    lam_scalar_op op;
    int32_t detail;
    lam_ref args[LAM_SCALAR_ARGS];
    double number;
    lam_ref same_hash;
    lam_ref group; /* the first of some consecutive nodes that are best computed together; or 0 */
    int32_t value;
} lam_scalar_node;

/* A node that must end up in a lane of the tile. */
typedef struct lam_scalar_output {
    lam_ref node;
    int32_t lane, value;
} lam_scalar_output;

typedef struct lam_scalar_code {
    lam_arena *arena;
    lam_dtype dtype;
    lam_scalar_node *nodes;
    int32_t n_nodes;
    lam_ref first; /* of the routine at hand, which shares only constants with earlier ones */
    lam_ref *by_hash;
    bool failed; /* for want of memory; nodes are meaningless from then on */
} lam_scalar_code;

/* False when out of memory. */
bool lam_s_begin(lam_scalar_code *code, lam_arena *arena, lam_dtype dtype);

/* With no folding. */
lam_ref lam_s_node(lam_scalar_code *code, lam_scalar_node node);

lam_ref lam_s_constant(lam_scalar_code *code, double number);
lam_ref lam_s_add(lam_scalar_code *code, lam_ref a, lam_ref b);
lam_ref lam_s_multiply(lam_scalar_code *code, lam_ref a, lam_ref b);
/* c + a b, or c - a b for LAM_S_FNMA. */
lam_ref lam_s_fused(lam_scalar_code *code, lam_scalar_op op, lam_ref a, lam_ref b, lam_ref c);
lam_ref lam_s_select(lam_scalar_code *code, lam_comparison relation, lam_ref a, lam_ref b,
                     lam_ref c, lam_ref d);
/* As `entry_of` in lanes/map.h. */
lam_ref lam_s_apply(lam_scalar_code *code, lam_function function, lam_ref a, lam_ref b, lam_ref c);

static inline bool lam_s_is_constant(const lam_scalar_code *code, lam_ref x)
{
    return x && code->nodes[x].op == LAM_S_CONSTANT;
}

/* Either zero is 0. */
static inline bool lam_s_is(const lam_scalar_code *code, lam_ref x, double number)
{
    return lam_s_is_constant(code, x) && code->nodes[x].number == number;
}

#endif
