/* The steps of matrix nodes that are linear in each complex argument. They need no instruction of
 * their own, since the one for reals serves each plane. */
#include "ops/algebra.h"
#include "ops/primitives/matrix_nodes.h"

/* The step on one plane of its argument `index`. */
static lam_made on_plane(lam_graph *g, const lam_matrix_call *call, size_t index, lam_value plane)
{
    lam_matrix_call own = *call;
    own.args[index] = plane;
    return lam_node_matrix(g, &own);
}

static lam_made on_each_plane(lam_graph *g, const lam_matrix_call *call, size_t index)
{
    lam_made made = on_plane(g, call, index, lam_node_real(g, call->args[index]));
    const lam_value im = on_plane(g, call, index, lam_node_imag(g, call->args[index])).x;
    made.x =
        call->step.opcode == LAM_OP_SQUARES ? plus(g, made.x, im) : lam_node_complex(g, made.x, im);
    return made;
}

static lam_value triangular_product(lam_graph *g, const lam_matrix_call *call)
{
    lam_matrix_call by_plane = *call;
    by_plane.args[0] = lam_node_real(g, call->args[0]);
    const lam_planes straight = lam_planes_of(g, on_each_plane(g, &by_plane, 1).x);
    by_plane.args[0] = lam_node_imag(g, call->args[0]);
    const lam_planes crossed = lam_planes_of(g, on_each_plane(g, &by_plane, 1).x);
    const lam_value re = minus(g, straight.re, crossed.im);
    return lam_node_complex(g, re, plus(g, straight.im, crossed.re));
}

/* As a contraction, which is split into planes only if it is small. */
static lam_value general_product(lam_graph *g, const lam_matrix_call *call)
{
    const lam_matrix_step *step = &call->step;
    const lam_value x =
        lam_node_of(g, &lam_op_matmul, call->args, 2, &(lam_attr){.scalar = step->alpha});
    if (step->options & LAM_DO_ADD) return lam_node_accumulate(g, x, step->beta, call->args[2]);
    if (!(step->options & LAM_DO_SYMMETRIC)) return x;
    return where(g, lam_node_mask(g, x, LAM_FN_LESS_EQUAL, 0), x, transposed(g, x));
}

static lam_value sum_of_logarithms(lam_graph *g, lam_value x)
{
    return lam_node_select(g, reduced(g, &lam_op_sum, apply(g, LAM_FN_LOG, x), 1), -1, 0);
}

lam_made lam_step_by_planes(lam_graph *g, const lam_matrix_call *call)
{
    lam_made made = {{{LAM_NO_VALUE, LAM_NO_VALUE, LAM_NO_VALUE}}, LAM_NO_VALUE};
    switch (call->step.opcode) {
    case LAM_OP_GEMM: made.x = general_product(g, call); break;
    case LAM_OP_TRMM: made.x = triangular_product(g, call); break;
    case LAM_OP_SUMLOG: made.x = sum_of_logarithms(g, call->args[0]); break;
    default: made = on_each_plane(g, call, call->step.opcode == LAM_OP_PERMUTE);
    }
    return made;
}
