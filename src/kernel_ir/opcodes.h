/* The instructions of a region. Device code includes this too, so it needs no system header.
 *
 * Each works on matrices: a vector is a row, and a number is 1 by 1. The lane algorithm of the same
 * name states its contract in full. */
#ifndef LAM_KERNEL_IR_OPCODES_H
#define LAM_KERNEL_IR_OPCODES_H

#include "kernel_ir/functions.h"

enum { LAM_REGION_MAX_ARGS = 3, LAM_REGION_MAX_RESULTS = 3 };

typedef enum lam_opcode {
    LAM_OP_LOAD,      /* operand -> value */
    LAM_OP_CONVERT,   /* an operand of another dtype -> value */
    LAM_OP_GATHER,    /* the entries of an operand that indices pick -> value */
    LAM_OP_STORE,     /* value -> operand */
    LAM_OP_BATCH_SUM, /* a, b -> operand: alpha times the sum of a b, entry by entry, over the batch
                       */
    LAM_OP_GEMM,      /* a, b, c -> alpha a b + beta c */
    LAM_OP_TRMM,      /* t, b -> alpha t b */
    LAM_OP_TRSM,      /* t, b -> alpha t^-1 b */
    LAM_OP_POTRF,     /* a -> l */
    LAM_OP_LU,        /* a -> lu, order, sign */
    LAM_OP_QR,        /* a -> q, r */
    LAM_OP_EIGH,      /* a -> v, w */
    LAM_OP_SVD,       /* a -> u, s, vt */
    LAM_OP_DET,       /* lu, sign -> det; or its sign and logarithm */
    LAM_OP_SUMLOG,    /* x -> the sum of its logarithms */
    LAM_OP_SQUARES,   /* a -> each column's sum of squares */
    LAM_OP_ASYMMETRY, /* a -> whether its triangles differ */
    LAM_OP_SPECTRAL,  /* v, w -> v diag(f(w)) */
    LAM_OP_PERMUTE,   /* order, b -> b's rows in that order */
    LAM_OP_EYE,       /* order -> the identity's rows in that order */
    LAM_OP_PACK,      /* a -> a triangle of it, as a vector */
    LAM_OP_UNPACK,    /* x -> the matrix with that triangle or diagonal */
    LAM_OP_COFACTOR,  /* lu, b, guess -> adj(u) b */
    LAM_OP_MAP,       /* up to three matrices -> the lam_function in `detail`, of their entries */
    LAM_OP_SUM,       /* a, b, c -> alpha times the sum of a b over the layers, + beta c */
    LAM_OP_INTEGER_MAP, /* as map, for integers */
    LAM_OP_INTEGER_SUM, /* a, b -> the sum of a b over as many layers as `detail` says */
    LAM_OP_CAST,        /* reals or truths -> integers; or the reverse */
    LAM_OP_PICK,        /* indices, a table in the tile -> the entries that they pick */
    LAM_OP_LOOKUP,      /* indices -> the entries of an operand that they pick */
    LAM_OP_CHECK,       /* truths -> a failure where one holds */
    LAM_OP_REDUCE,      /* a -> each row's largest or smallest entry, and its position */
    LAM_OP_ACCUMULATE,  /* a, b -> y, where y[j] = a[j] y[j - 1] + b[j] along each row */
    LAM_OP_SORT,        /* keys, tags, descends -> the keys and the tags, with each row in order */

    /* The same algorithms on complex matrices, whose views are of their real parts: see
     * lanes/scalar.h. These come last, in the order that lam_real_opcode lists. */
    LAM_OP_COMPLEX_TRSM,
    LAM_OP_COMPLEX_POTRF,
    LAM_OP_COMPLEX_LU,
    LAM_OP_COMPLEX_QR,
    LAM_OP_COMPLEX_EIGH,
    LAM_OP_COMPLEX_SVD,
    LAM_OP_COMPLEX_DET,
    LAM_OP_COMPLEX_COFACTOR,
    LAM_OP_COMPLEX_ASYMMETRY,
} lam_opcode;

/* What the entries of a value in the tile are. A truth is a real that is 1 or 0. An integer has 64
 * bits, so in a float32 region it takes the room of two reals. */
typedef enum lam_tile_type { LAM_REALS, LAM_TRUTHS, LAM_INTEGERS } lam_tile_type;

/* Of a square matrix, as bits. The diagonal is in every part. */
typedef enum lam_part { LAM_PART_LOWER = 1, LAM_PART_UPPER = 2, LAM_PART_ALL = 3 } lam_part;

/* What a launch of a GPU's region does about its totals. */
typedef enum lam_summing_phase {
    LAM_MAKE_SHARES,
    LAM_SET_BATCH_SUMS,
    LAM_ADD_TO_BATCH_SUMS
} lam_summing_phase;

/* An instruction's options. */
enum {
    LAM_DO_CHECK = 1 << 0,         /* a code other than 0 is a failed matrix */
    LAM_DO_UPPER = 1 << 1,         /* the triangle is the upper one */
    LAM_DO_UNIT_DIAGONAL = 1 << 2, /* of the triangle */
    LAM_DO_ADD = 1 << 3,           /* gemm, or sum, has a c; accumulate has a b */
    LAM_DO_SYMMETRIC = 1 << 4,     /* gemm's result is made so; eigh's argument must be so */
    LAM_DO_VECTORS = 1 << 5,       /* without it, q, v, u and vt are mere workspace */
    LAM_DO_ORIENT_RIGHT = 1 << 6,  /* svd fixes the signs of its right vectors, not its left */
    LAM_DO_LOGARITHM = 1 << 7,     /* of det */
    LAM_DO_REORDER = 1 << 8,       /* eye has an order */
    LAM_DO_DIAGONAL = 1 << 9,      /* unpack fills one diagonal; the triangle is only that */
    LAM_DO_MULTIPLY = 1 << 10,     /* sum, or total, has a b; accumulate has an a */
    LAM_DO_TRUST_FACTOR = 1 << 11, /* trsm's diagonal, or sumlog's, is a Cholesky factor's */
    LAM_DO_FOLD = 1 << 12,         /* total adds up all the entries too, into one number */
    LAM_DO_FACTOR = 1 << 13,       /* a CPU's det is given the matrix itself, and no sign */
    LAM_DO_UNDO = 1 << 14,         /* permute puts rows that are in the order back */
    LAM_DO_MAXIMUM = 1 << 15,      /* reduce takes the largest; so does total, in place of a sum */
    LAM_DO_MINIMUM = 1 << 16,      /* or the smallest */
    LAM_DO_POSITION = 1 << 17,     /* reduce says where that is */
    LAM_DO_MERGE = 1 << 18,        /* sort is given bitonic rows */
    LAM_DO_UNSIGNED = 1 << 19,     /* the integers' dtype has no sign */
    LAM_DO_DROP_BYTE = 1 << 20,    /* times how many of the 8 it does not have; so three bits */
    LAM_DO_KEEP_SIGNS = 1 << 23,   /* qr leaves r's diagonal as its reflectors make it */

    LAM_DO_EXTREME = LAM_DO_MAXIMUM | LAM_DO_MINIMUM,
};

/* The `detail` of spectral, and of eigh, which then checks the function's domain. */
enum { LAM_F_NONE, LAM_F_SQRT, LAM_F_LOG, LAM_F_EXP, LAM_F_PSEUDO_INVERSE };

/* How many tiles a CPU takes together: in eigh and svd, and as a shared matrix's columns. */
enum { LAM_TILES_ABREAST = 4 };

/* The public LAM_INFO_ codes. A positive code is the position of a pivot. */
enum {
    LAM_CODE_NOT_FINITE = -1,
    LAM_CODE_NOT_CONVERGED = -2,
    LAM_CODE_NOT_SYMMETRIC = -3,
    LAM_CODE_OUT_OF_DOMAIN = -4,
};

/* The matrices that a run checks are numbered in the order of the program. Its first failure is one
 * number: that matrix's position times this, plus -code if the code is negative. */
enum { LAM_FAILURE_CAUSES = 8 };

/* Where a library's routine does the work of an instruction, a hook of Lamina's own comes before
 * it and another after (see lanes/library.h). They share this, and a row of int pivots after it. */
typedef struct lam_handover {
    int info;     /* the routine's */
    int declined; /* the first hook would rather have the lane algorithm run */
    double factor, code;
    double asymmetry; /* of eigh's argument */
} lam_handover;

#endif
