/* The primitive that runs one instruction of a region on each matrix of a batch, and a builder for
 * each instruction (see kernel_ir/opcodes.h). Arguments have one batch shape and one precision,
 * that of float32 or of float64. Those that may be complex are all so, or none. `options` are
 * LAM_DO_ bits. */
#ifndef LAM_OPS_PRIMITIVES_MATRIX_NODES_H
#define LAM_OPS_PRIMITIVES_MATRIX_NODES_H

#include "graph/graph.h"
#include "kernel_ir/opcodes.h"

/* The last axes of a value. */
typedef struct lam_core {
    bool is_present;
    int rank;
    int64_t rows, cols; /* a vector has only the second */
} lam_core;

#define LAM_NUMBER ((lam_core){true, 0, 1, 1})
#define LAM_VECTOR(length) ((lam_core){true, 1, 1, length})
#define LAM_MATRIX(rows, cols) ((lam_core){true, 2, rows, cols})

/* Of a value's last two axes. */
lam_core lam_core_of(const lam_graph *g, lam_value matrices);
/* The rank must fit. */
lam_type lam_with_core(const lam_type *batch, lam_core core);

typedef struct lam_matrix_step {
    lam_opcode opcode;
    unsigned options;
    int detail;
    lam_scalar alpha, beta;
    lam_core results[LAM_REGION_MAX_RESULTS];
} lam_matrix_step;

/* The node has a value for each possible result, and then one for the int32 codes. */
typedef struct lam_matrix_attrs {
    lam_type batch;
    lam_matrix_step step;
} lam_matrix_attrs;

extern const lam_rules lam_matrix_primitive;

static inline bool lam_matrix_node_checks(const lam_node *node)
{
    return node->origin.checks &&
           ((const lam_matrix_attrs *)node->attrs)->step.options & LAM_DO_CHECK;
}

/* An instruction's results, under their names in each instruction. */
typedef struct lam_made {
    union {
        lam_value results[LAM_REGION_MAX_RESULTS];
        lam_value x;
        struct {
            lam_value lu, order, sign;
        };
        struct {
            lam_value q, r;
        };
        struct {
            lam_value v, w;
        };
        struct {
            lam_value u, s, vt;
        };
    };
    lam_value codes;
} lam_made;

static const lam_scalar lam_one = {.value = 1};

/* A step with its arguments. The batch's dtype is real. */
typedef struct lam_matrix_call {
    lam_type batch;
    lam_matrix_step step;
    lam_value args[LAM_REGION_MAX_ARGS];
    size_t n_args;
} lam_matrix_call;

/* What each builder below ends in. */
lam_made lam_node_matrix(lam_graph *g, const lam_matrix_call *call);

/* complex_steps.c. For a step on complex matrices that has no instruction for those. */
lam_made lam_step_by_planes(lam_graph *g, const lam_matrix_call *call);

/* a b. For a transposed factor, pass lam_node_transpose of it. */
lam_value lam_node_gemm(lam_graph *g, lam_value a, lam_value b, unsigned options);
/* c + alpha a b */
lam_value lam_node_gemm_onto(lam_graph *g, double alpha, lam_value a, lam_value b, lam_value c);
/* alpha a a^T, exactly symmetric. */
lam_value lam_node_syrk(lam_graph *g, lam_scalar alpha, lam_value a);
/* LAM_OP_TRMM or LAM_OP_TRSM, with t transposed first if `transpose`. LAM_DO_UPPER describes t as
 * it is given. */
lam_made lam_node_triangular(lam_graph *g, lam_opcode opcode, lam_scalar alpha, lam_value t,
                             bool transpose, lam_value b, unsigned options);
lam_made lam_node_potrf(lam_graph *g, lam_value a);
/* `order` is a matrix of one row. A value is factored once, however many operations ask. */
lam_made lam_node_lu(lam_graph *g, lam_value a);
lam_made lam_node_det(lam_graph *g, lam_made factors, unsigned options);
/* adj(u) b, given what det(u) u^-1 b came to. */
lam_value lam_node_cofactor(lam_graph *g, lam_value lu, lam_value b, lam_value guess);
lam_value lam_node_permute(lam_graph *g, lam_value order, lam_value b, unsigned options);
/* The identity, as large as the square `like`; in the given order of rows, unless LAM_NO_VALUE. */
lam_value lam_node_eye(lam_graph *g, lam_value like, lam_value order);
lam_made lam_node_qr(lam_graph *g, lam_value a, bool complete, unsigned options);
/* `function` is the LAM_F_ whose domain the values must lie in. */
lam_made lam_node_eigh(lam_graph *g, lam_value a, int function, unsigned options);
/* Of a tall matrix or a wide one. */
lam_made lam_node_svd(lam_graph *g, lam_value a, bool full, unsigned options);
/* v diag(f(w)). For the pseudo-inverse, the codes are the rank; see lanes/entrywise.h. */
lam_made lam_node_spectral(lam_graph *g, lam_value v, lam_value w, int function, lam_scalar cutoff,
                           double default_cutoff);
/* An instruction from one value, whose core has rank `x_rank`, to one other. */
lam_value lam_node_entrywise(lam_graph *g, lam_value x, int x_rank, lam_matrix_step step);

#endif
